"""The process that overwrites secrets on their way to the client.

It knows the values, which the broker must not. So it comes after the broker, parses nothing, and
gives up the same rights.
"""

from __future__ import annotations

import os
import select

from goosepen.base.signals import signal
from goosepen.helpers.broker import limits
from goosepen.helpers.masker import masking, spellings
from goosepen.host.brokers import confinement

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.helpers.masker.spellings import Covers

    Mask = masking.Text | masking.Messages | masking.Frames
    Streams = dict[int, tuple[Mask, int]]  # by source; with the sink

_CHUNK = 64 * 1024


class Masker:
    """Takes what is written to `stdout` and `stderr` to this process's own. One thread only."""

    def __init__(self, covers: Covers, memory: int, *, framed: bool) -> None:
        """`framed` is native messaging on stdout, and not lines."""
        (errors, self.stderr), (output, self.stdout) = os.pipe(), os.pipe()
        messages = (masking.Frames if framed else masking.Messages)(spellings.in_messages(covers))
        streams: Streams = {errors: (masking.Text(covers), 2), output: (messages, 1)}
        self.ended, living = os.pipe()
        host = os.getpid()
        self.pid = os.fork()
        if self.pid == 0:
            status = 1
            try:
                os.setsid()
                signal.signal(signal.SIGPIPE, signal.SIG_IGN)
                sinks = (sink for _, sink in streams.values())
                confinement.withdraw(b"goosepen-masker", host, [living, *streams, *sinks])
                confinement.confine(memory)
                _copy(streams)
                status = 0
            finally:
                os._exit(status)
        for fd in (living, *streams):
            os.close(fd)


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
