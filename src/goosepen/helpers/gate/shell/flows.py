"""Moves bytes from one stream to another, reading no more until the last are written."""

import fcntl
import os
from collections.abc import Callable, Sequence

from goosepen.helpers.gate import limits
from goosepen.helpers.gate.shell.stream import READ, WRITE, Stream, wait

# The kernel counts pipes against their user, and shrinks all of that user's new ones past 64 MiB.
# A flow that finds none spare copies instead.
_PIPES, _PIPE_BYTES = 4, 512 * 1024
_ENDLESS = 1 << 80
_NO_WAIT = getattr(os, "SPLICE_F_NONBLOCK", 0)
_spare_pipes: list[tuple[int, int]] = []  # a flow has one only while it has bytes in it


def make_pipes() -> None:
    for _ in range(_PIPES if hasattr(os, "splice") else 0):
        _spare_pipes.append(pipe := os.pipe())
        try:
            fcntl.fcntl(pipe[0], fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        except OSError:
            pass  # it works at any size


class Flow:
    """One direction. `change` gets each piece, and no bytes at the end.

    With `length`, it is done after that many bytes, and leaves both streams open.
    """

    def __init__(
        self,
        source: Stream,
        sink: Stream,
        change: Callable[[bytes], bytes] | None = None,
        length: int = _ENDLESS,
    ) -> None:
        self.source, self.sink, self._change = source, sink, change
        self._splices = not (change or source.layers or sink.layers)
        self._pipe: tuple[int, int] | None = None
        self._piped = 0
        self._left = length
        self._drained = False
        self.whole = False  # all of `length` has been written
        self.done = False

    @property
    def writing(self) -> bool:
        return bool(self._piped or self.sink.backlog)

    @property
    def awaited(self) -> tuple[int, int]:
        return (self.sink.fd, WRITE) if self.writing else (self.source.fd, READ)

    def step(self) -> None:
        """A sink that fails ends this flow alone: its peer's last words may still be unread."""
        if not self.writing:
            self._read()
        try:
            if self._write() and (self._drained or not self._left):
                self.done, self.whole = True, not self._left
                if self._drained:
                    self.sink.finish()
        except OSError as error:
            self.sink.failed(error)
            self.done, self.sink.backlog = True, memoryview(b"")
            self.close()

    def close(self) -> None:
        if pipe := self._pipe:
            self._pipe = None
            while self._piped:  # or another connection would get these bytes
                self._piped -= len(os.read(pipe[0], self._piped))
            _spare_pipes.append(pipe)

    def _read(self) -> None:
        if self._splices and not self.source.has_news and (pipe := self._borrow()):
            try:
                most = min(self._left, _PIPE_BYTES)
                self._piped = os.splice(self.source.fd, pipe[1], most, flags=_NO_WAIT)
            except BlockingIOError:
                return
            except OSError as error:
                self.source.failed(error)
                raise
            self._left -= self._piped
            self.source.received += self._piped
            if not self._piped:
                self.source.at_end()
                self._drained = True
        elif (data := self.source.receive()) is not None:
            data, self.source.unread = data[: self._left], data[self._left :]
            self._left -= len(data)
            self._drained = not data
            self.sink.queue(self._change(data) if self._change else data)

    def _borrow(self) -> tuple[int, int] | None:
        try:
            self._pipe = _spare_pipes.pop()
        except IndexError:
            return None
        return self._pipe

    def _write(self) -> bool:
        if self._pipe and self._piped:
            try:
                moved = os.splice(self._pipe[0], self.sink.fd, self._piped, flags=_NO_WAIT)
            except BlockingIOError:
                return False
            self._piped -= moved
            self.sink.sent += moved
        if self._piped:
            return False
        self.close()
        return self.sink.flush()


def is_quiet(flows: Sequence[Flow], seconds: float) -> bool:
    """Whether none of these could move within that time."""
    has_news = any(not flow.writing and flow.source.has_news for flow in flows)
    return not (has_news or wait((flow.awaited for flow in flows), seconds))


def advance(flows: Sequence[Flow], *, half_closed: bool = False) -> None:
    """Wait until some of these can move, and move them."""
    movable = [flow for flow in flows if not flow.writing and flow.source.has_news]
    if not movable:
        ready = wait(
            (f.awaited for f in flows), limits.HALF_CLOSED_SECONDS if half_closed else None
        )
        if not ready:
            raise TimeoutError
        movable = [flow for flow in flows if flow.awaited[0] in ready]
    for flow in movable:
        flow.step()


def tunnel(client: Stream, server: Stream, change: Callable[[bytes], bytes] | None = None) -> None:
    """Both directions, until both have ended. `change` applies to what the server sends.

    Raises OSError unless both ended in order.
    """
    flows = [Flow(client, server), Flow(server, client, change)]
    try:
        while live := [flow for flow in flows if not flow.done]:
            advance(live, half_closed=len(live) == 1)
        if fault := client.fault or server.fault:
            raise fault
    finally:
        for flow in flows:
            flow.close()
