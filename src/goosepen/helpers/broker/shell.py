"""Moves bytes between a few descriptors and a core, on one thread.

Once made, a Shell calls only read, write, poll and close, reads the clock, and allocates memory. It
can also take from the journal the descriptors of a new start of its server.
"""

from __future__ import annotations

import array  # noqa: F401 - `recv_fds` could not import it later
import gc
import os
import select
import socket
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import cache
from typing import TYPE_CHECKING

from goosepen.helpers.broker import canonical, limits, wire
from goosepen.helpers.broker.canonical import LargeLine

if TYPE_CHECKING:
    from goosepen.helpers.broker.core import Core, Messages

READ_BYTES = 64 * 1024  # a pipe's usual size; a larger buffer would be mapped anew for each read
BACKLOG_BYTES = 1 << 20  # with more than this waiting, whoever sent it is not read
BACKLOG_REPLIES = 32 * 1024  # nor is a side with this many messages waiting for itself


class _Outlet:
    """What waits to be written to one descriptor."""

    def __init__(self, descriptor: int, fresh: Messages) -> None:
        self.descriptor, self._fresh = descriptor, fresh
        self.waiting: deque[bytes | LargeLine] = deque()
        self.size = 0
        self.open = True
        self._pieces: Iterator[bytes] | None = None  # of the first message
        self._piece: bytes | memoryview | None = None

    def flush(self) -> None:
        waiting = self.waiting
        for message in self._fresh:
            waiting.append(message)
            self.size += len(message)
        self._fresh.clear()
        while waiting:
            if self.open and not self._write(waiting[0]):
                return
            self._pieces = self._piece = None
            self.size -= len(waiting.popleft())

    def _write(self, message: bytes | LargeLine) -> bool:
        """Returns whether it is done with."""
        if self._pieces is None:
            self._pieces = iter((message,) if isinstance(message, bytes) else message)
        while piece := self._piece or next(self._pieces, None):
            try:
                written = os.write(self.descriptor, piece)
            except BlockingIOError:
                written = 0
            except OSError:
                self.open = False
                break
            if written < len(piece):
                self._piece = memoryview(piece)[written:]
                return False
            self._piece = None
        return True


class Shell:
    """`server_out` is a pipe, or else the only descriptor of its socket: closing it ends the input.

    `control` and `guard` are stream sockets. Make the Shell before the process is confined.
    `on_idle` is called at the first pause after much input.
    """

    def __init__(
        self,
        core: Core,
        *,
        client_in: int,
        client_out: int,
        server_in: int,
        server_out: int,
        control: int,
        guard: int | None = None,
        on_idle: Callable[[], None] = lambda: None,
    ) -> None:
        for descriptor in (client_in, client_out, server_in, server_out, control):
            os.set_blocking(descriptor, False)
        self._core = core
        self._client_in, self._server_in, self._control = client_in, server_in, control
        self._client = _Outlet(client_out, core.to_client)
        self._server = _Outlet(server_out, core.to_server)
        self._journal = _Outlet(control, core.to_journal)
        self._guard = _Outlet(guard or -1, core.to_guard)  # it came non-blocking
        self._guard.open = self._hears_guard = guard is not None
        self._answers = wire.Reader(wire.FROM_JOURNAL)
        self._socket = socket.socket(fileno=os.dup(control))
        self._next_server: list[int] = []
        self._client_ended = self._awaits_idleness = False
        self._deadline: float | None = None
        self._on_idle, self._taken = on_idle, 0

    def run(self) -> None:
        """Until the core has finished and the client has all, or it or the journal is gone."""
        core, client, server, journal = self._core, self._client, self._server, self._journal
        while True:
            if self._next_server and not (server.waiting or core.to_server) and core.renew():
                self._change_server()
            if self._awaits_idleness and core.is_idle():
                self._awaits_idleness = False
                core.tell("idle")
            journal.flush()
            if not journal.open:
                return  # what cannot be journaled is not passed on
            self._guard.flush()  # it knows of a result before the model does
            if not (journal.waiting or self._guard.waiting):
                server.flush()
                client.flush()
                if not client.open or (core.finished and not client.waiting):
                    return
                if self._client_ended and server.open and not (server.waiting or core.holding):
                    server.open = False
                    os.close(server.descriptor)
            for descriptor in self._readable():
                self._read(descriptor)

    def _change_server(self) -> None:
        """The old one sees its input end, which is how a server is asked to stop."""
        server, old = self._server, self._server_in
        for descriptor in (old, *([server.descriptor] if server.open else [])):
            os.close(descriptor)
        server.descriptor, self._server_in, *self._next_server = self._next_server
        server.open = True
        self._core.tell("renewed")

    def _readable(self) -> list[int]:
        client, server, journal = self._client, self._server, self._journal
        sources: tuple[int, ...] = (self._control,)
        sinks: tuple[int, ...] = ()
        if self._hears_guard:
            sources += (self._guard.descriptor,)
        is_telling = journal.waiting or self._guard.waiting
        if not (is_telling or self._core.finished):
            if not (self._client_ended or self._core.paused or _is_behind(client, server)):
                sources += (self._client_in,)
            if not _is_behind(server, client):
                sources += (self._server_in,)
        for outlet in (journal, self._guard) if is_telling else (client, server):
            if outlet.waiting:
                sinks += (outlet.descriptor,)
        poll = _poll(sources, sinks)
        patience = self._patience(listening=self._server_in in sources)
        if self._taken > limits.BUSY_BYTES and not (client.waiting or server.waiting):
            patience = 0  # to look at the alarm again
            if not poll.poll(limits.IDLE_SECONDS * 1000):
                self._rest()
        found = poll.poll(patience)
        return [ready for ready, events in found if ready in sources and events != select.POLLOUT]

    def _rest(self) -> None:
        """A few objects that are kept for reuse would each hold on to a large block."""
        self._taken = 0
        canonical.forget_keys()
        gc.collect()
        self._on_idle()

    def _patience(self, *, listening: bool) -> float | None:
        """Milliseconds until the core's alarm. It starts over if the server is not being read."""
        if self._core.alarm is None or not listening:
            self._deadline = None
            return None
        now = time.monotonic()
        self._deadline = self._deadline or now + self._core.alarm
        if now < self._deadline:
            return (self._deadline - now) * 1000
        self._core.alarm = self._deadline = None
        self._core.woken()
        return 0

    def _read(self, descriptor: int) -> None:
        core = self._core
        try:
            if descriptor == self._control:
                data, fds, _, _ = socket.recv_fds(self._socket, READ_BYTES, 2)
                self._next_server += fds
            else:
                data = os.read(descriptor, READ_BYTES)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        self._taken += len(data)
        if descriptor == self._control:
            self._journal.open &= bool(data)
            for kind, fields in self._answers.feed(data):
                if kind == "await_idleness":
                    self._awaits_idleness = True
                elif kind != "renew":
                    core.from_journal(kind, fields)
        elif descriptor == self._guard.descriptor:
            self._hears_guard = bool(data)
            core.from_guard(data)
        elif core.finished:
            return
        elif data:
            gc.disable()  # it would go through a large message's values again and again
            try:
                (core.from_client if descriptor == self._client_in else core.from_server)(data)
            finally:
                gc.enable()
        elif descriptor == self._client_in:
            self._client_ended = True
            core.client_ended()
        else:
            core.server_ended()


@cache  # there are only a few combinations
def _poll(sources: tuple[int, ...], sinks: tuple[int, ...]) -> select.poll:
    poll = select.poll()
    for fd in {*sources, *sinks}:
        reading = select.POLLIN if fd in sources else 0
        poll.register(fd, reading | (select.POLLOUT if fd in sinks else 0))
    return poll


def _is_behind(own: _Outlet, other: _Outlet) -> bool:
    """A side may write much before it reads, so its own backlog is allowed to be long."""
    return other.size > BACKLOG_BYTES or len(own.waiting) > BACKLOG_REPLIES
