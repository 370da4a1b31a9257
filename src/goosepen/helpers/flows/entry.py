"""The guard's process. It has a line to the journal, which hands it one to each broker.

A broker tells of a result before it passes that on. So once every line has been read to its end,
the guard knows all that the model could have seen, and only then does it judge.
"""

import array  # noqa: F401 - `recv_fds` could not import it later
import gc
import os
import select
import socket
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from goosepen.backends import confinement
from goosepen.base import wire
from goosepen.helpers.flows import messages, readings
from goosepen.helpers.flows.core import Guard

MEMORY = 512 << 20
_READ_BYTES = 64 * 1024
_MOST_ROUNDS = 64  # of reading before a verdict, which is more than a socket holds
_BAD_INPUT = (ValueError, TypeError, LookupError, OSError)


def main(monitor: wire.Channel, job: None, fds: list[int]) -> None:
    server = Server(fds[0])
    confinement.to_descriptors(MEMORY)
    monitor.socket.close()
    gc.disable()  # it makes no cycles, and a search of its tables would stall a call
    server.run()


class Server:
    def __init__(self, journal: int) -> None:
        self._guard, self._poll = Guard(), select.poll()
        self._journal = socket.socket(fileno=journal)
        self._lines: dict[int, tuple[wire.Reader, messages.Line]] = {}
        self._asked: list[tuple[int, messages.Line, Sequence[Any]]] = []
        self._add(journal, "", may_vouch=False)

    def run(self) -> None:
        while self._journal.fileno() in self._lines:
            for turn in range(_MOST_ROUNDS):
                ready = self._poll.poll(0 if turn else None)
                for fd, _ in ready:
                    self._hear(fd)
                if not (ready and self._asked):
                    break
            asked, self._asked = self._asked, []
            for fd, line, values in asked:
                if fd in self._lines and self._lines[fd][1] is line:
                    self._answer(fd, line, values)

    def _add(self, fd: int, prefix: str, *, may_vouch: bool) -> None:
        line = messages.Line(self._guard, prefix, may_vouch=may_vouch)
        self._lines[fd] = wire.Reader(messages.LONGEST), line
        self._poll.register(fd, select.POLLIN)

    def _hear(self, fd: int) -> None:
        (reader, line), is_journal = self._lines[fd], fd == self._journal.fileno()
        try:
            if is_journal:
                data, fds, _, _ = socket.recv_fds(self._journal, _READ_BYTES, 1)
            else:
                data, fds = os.read(fd, _READ_BYTES), []
            for kind, values, given in reader.feed(data, fds):
                if kind == messages.READ:
                    line.read(values)
                elif kind == messages.JUDGE:
                    self._asked.append((fd, line, values))
                elif kind == messages.TRUST and is_journal:
                    self._guard.trust(readings.unpacked(values[0]))
                elif kind == messages.LINE and is_journal:
                    self._add(given[0], values[0], may_vouch=values[1])
                else:
                    raise ValueError("no such message")
        except _BAD_INPUT:
            data = b""
        if not data:
            self._drop(fd)

    def _answer(self, fd: int, line: messages.Line, values: Sequence[Any]) -> None:
        """It never waits for a broker to read."""
        with suppress(*_BAD_INPUT):
            answer = line.judge(values)
            if os.write(fd, answer) == len(answer):
                return
        self._drop(fd)

    def _drop(self, fd: int) -> None:
        """Its broker refuses every effect from then on."""
        del self._lines[fd]
        self._poll.unregister(fd)
        if fd != self._journal.fileno():
            os.close(fd)
