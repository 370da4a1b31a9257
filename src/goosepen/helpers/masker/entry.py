"""The process that overwrites secrets on their way to the client.

It knows the values, which the broker must not. So it comes after the broker, parses nothing, and
gives up the same rights.
"""

import os
import select
from typing import Any

from goosepen.backends import confinement
from goosepen.base import wire
from goosepen.helpers.broker import limits
from goosepen.helpers.masker import masking, spellings

Mask = masking.Text | masking.Messages | masking.Frames
Streams = dict[int, tuple[Mask, int]]  # by source; with the sink

_CHUNK = 64 * 1024
_MEMORY = 16 * limits.MESSAGE_BYTES


def main(monitor: wire.Channel, job: list[Any], fds: list[int]) -> None:
    """The job has the secrets, and whether stdout carries native messaging and not lines."""
    (secrets, framed), (stdout, stderr, output, errors) = job, fds
    covers = spellings.in_text(secrets)
    messages = (masking.Frames if framed else masking.Messages)(spellings.in_messages(covers))
    confinement.to_descriptors(_MEMORY)
    monitor.socket.close()
    _copy({errors: (masking.Text(covers), stderr), output: (messages, stdout)})


def _copy(streams: Streams) -> None:
    ready = select.poll()
    for source in streams:
        ready.register(source, select.POLLIN)
    taken = 0
    while streams:
        found = ready.poll(limits.IDLE_SECONDS * 1000 if taken > limits.BUSY_BYTES else None)
        if not found:
            taken = 0
            confinement.give_back_memory()
        for source, _ in found:
            mask, sink = streams[source]
            data = os.read(source, _CHUNK)
            taken += len(data)
            if not (all(_write(sink, piece) for piece in mask.feed(data)) and data):
                ready.unregister(source)
                del streams[source]
                os.close(source)
                os.close(sink)


def _write(sink: int, data: bytes) -> bool:
    """Returns whether anybody is still reading."""
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(sink, rest) :]
        except BlockingIOError:
            room = select.poll()
            room.register(sink, select.POLLOUT)
            room.poll()
        except OSError:
            return False
    return True
