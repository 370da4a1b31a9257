"""A socket that never blocks, with whatever layers of TLS have been put on it.

Its peer sees a reset unless it is finished or closed in order, even if the gate is killed. So
nothing that was cut short looks whole.
"""

import errno
import fcntl
import select
import socket
import struct
import sys
import time
from collections.abc import Callable, Iterable
from typing import Protocol, TypeVar

from goosepen.helpers.gate import limits
from goosepen.helpers.gate.refusal import TooSlow

READ, WRITE = select.POLLIN, select.POLLOUT
_CHUNK = 128 * 1024
_RESET, _IN_ORDER = struct.pack("ii", 1, 0), struct.pack("ii", 0, 0)  # values of SO_LINGER
_SIOCINQ, _SIOCOUTQ = 0x541B, 0x5411
_TCP_CLOSE = b"\x07"  # the state, which TCP_INFO starts with
# On macOS: SO_NREAD and SO_NWRITE; and TCP_CONNECTION_INFO, which starts with the state too.
_QUEUE_OPTIONS, _MAC_TCP_INFO, _MAC_TCP_CLOSED = {_SIOCINQ: 0x1020, _SIOCOUTQ: 0x1024}, 0x106, b"\0"
_RESET_PAUSE = 0.005

T = TypeVar("T")


class Layer(Protocol):
    ended: bool

    def unwrap(self, data: bytes) -> bytes: ...
    def wrap(self, data: bytes) -> bytes: ...
    def farewell(self) -> bytes: ...


def wait(wanted: Iterable[tuple[int, int]], seconds: float | None) -> set[int]:
    """Which of these descriptors are ready for what is wanted of them. None are, on a timeout."""
    masks: dict[int, int] = {}
    for fd, event in wanted:
        masks[fd] = masks.get(fd, 0) | event
    poll = select.poll()
    for fd, mask in masks.items():
        poll.register(fd, mask)
    return {fd for fd, _ in poll.poll(None if seconds is None else max(seconds, 0) * 1000)}


def _set(of: socket.socket, level: int, option: int, value: int | bytes) -> None:
    try:
        of.setsockopt(level, option, value)
    except OSError as error:
        if error.errno != errno.EINVAL:  # macOS takes no option once both directions have ended
            raise


def opening_deadline() -> float:
    return time.monotonic() + limits.OPENING_SECONDS


class Stream:
    def __init__(self, connected: socket.socket) -> None:
        connected.setblocking(False)
        _set(connected, socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        _set(connected, socket.SOL_SOCKET, socket.SO_LINGER, _RESET)
        self.socket, self.fd = connected, connected.fileno()
        self.layers: list[Layer] = []
        self.unread = b""  # received, and put back
        self.backlog = memoryview(b"")  # what the socket has not taken yet
        self.ended = False  # the peer has finished sending
        self.finished = False  # this side has
        self.fault: OSError | None = None  # the first error in reading or writing
        self.sent = self.received = 0

    @property
    def has_news(self) -> bool:
        """Whether `receive` has something to return that `poll` would not show."""
        return bool(self.unread) or self.ended

    @property
    def incoming(self) -> int:
        """How many bytes have come and wait to be read."""
        return len(self.unread) + self._queued(_SIOCINQ)

    @property
    def outgoing(self) -> int:
        """How many bytes the peer has yet to take."""
        return len(self.backlog) + self._queued(_SIOCOUTQ)

    def failed(self, error: OSError) -> None:
        self.fault = self.fault or error

    def at_end(self) -> None:
        """A read gave no bytes. That is how a reset looks once a write has taken its error."""
        if self.fault and self.fault.errno != errno.EPIPE:  # which follows an orderly end
            raise self.fault
        self.ended = True

    def receive(self) -> bytes | None:
        """None if nothing has come; no bytes at the end."""
        if self.has_news:
            data, self.unread = self.unread, b""
            return data
        try:
            data = self.socket.recv(_CHUNK)
            self.received += len(data)
            if not data:
                self.at_end()
            for layer in self.layers:
                data = layer.unwrap(data)
                self.ended |= layer.ended
        except BlockingIOError:
            return None
        except OSError as error:
            self.failed(error)
            raise
        return data if data or self.ended else None

    def queue(self, data: bytes) -> None:
        for layer in reversed(self.layers):
            data = layer.wrap(data)
        self.backlog = memoryview(bytes(self.backlog) + data)

    def flush(self) -> bool:
        """Returns whether all of the backlog is gone."""
        if self.backlog:
            try:
                taken = self.socket.send(self.backlog)
            except BlockingIOError:
                return False
            except OSError as error:
                self.failed(error)
                raise
            self.sent += taken
            self.backlog = self.backlog[taken:] or memoryview(b"")
        return not self.backlog

    def finish(self) -> None:
        """Tell the peer that no more will come. The backlog must be gone."""
        if not self.finished:
            _set(self.socket, socket.SOL_SOCKET, socket.SO_LINGER, _IN_ORDER)
            self.finished = True
            if self.layers:
                data = self.layers[-1].farewell()
                for layer in reversed(self.layers[:-1]):
                    data = layer.wrap(data)
                self.backlog = memoryview(data)
                self.write(b"", opening_deadline())
            try:
                self.socket.shutdown(socket.SHUT_WR)
            except OSError:
                pass  # the peer is gone, and a read will say how

    def close(self) -> None:
        """In order, unless it has been reset."""
        if self.socket.fileno() >= 0:
            _set(self.socket, socket.SOL_SOCKET, socket.SO_LINGER, _IN_ORDER)
            self.socket.close()

    def _queued(self, request: int) -> int:
        try:
            if request == _SIOCOUTQ and self._is_dead():  # the kernel's count outlives the bytes
                return 0
            if sys.platform == "darwin":
                return self.socket.getsockopt(socket.SOL_SOCKET, _QUEUE_OPTIONS[request])
            return int(struct.unpack("i", fcntl.ioctl(self.socket, request, bytes(4)))[0])
        except (OSError, ValueError):
            return 0  # its own thread has closed it

    def _is_dead(self) -> bool:
        if sys.platform == "darwin":
            return self.socket.getsockopt(socket.IPPROTO_TCP, _MAC_TCP_INFO, 1) == _MAC_TCP_CLOSED
        return self.socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1) == _TCP_CLOSE

    # The rest wait.

    def reset(self) -> None:
        """Once the peer has what was written before: a reset throws away what it has not."""
        started = moved = time.monotonic()
        before = 0
        while left := self._queued(_SIOCOUTQ):
            now = time.monotonic()
            moved, before = moved if left == before else now, left
            if now - moved > limits.STALLED_SECONDS or now - started > limits.DRAIN_SECONDS:
                break
            time.sleep(_RESET_PAUSE)
        if self.socket.fileno() >= 0:
            _set(self.socket, socket.SOL_SOCKET, socket.SO_LINGER, _RESET)
            self.socket.close()

    def read(self, deadline: float) -> bytes:
        """Some bytes. The end of the stream is an error."""
        while (data := self.receive()) is None:
            self._wait(READ, deadline)
        if not data:
            raise ConnectionAbortedError
        return data

    def peek(self, parse: Callable[[bytes], T | None], deadline: float) -> T:
        """What `parse` makes of the coming bytes once it has enough. It must bound their number."""
        data = self.read(deadline)
        while (parsed := parse(data)) is None:
            data += self.read(deadline)
        self.unread = data
        return parsed

    def take(self, length: Callable[[bytes], int | None], deadline: float) -> bytes:
        """One message."""
        size = self.peek(length, deadline)
        message, self.unread = self.unread[:size], self.unread[size:]
        return message

    def write(self, data: bytes, deadline: float | None = None) -> None:
        if data:
            self.queue(data)
        while not self.flush():
            self._wait(WRITE, deadline)

    def _wait(self, event: int, deadline: float | None) -> None:
        left = None if deadline is None else deadline - time.monotonic()
        if (left is not None and left <= 0) or not wait([(self.fd, event)], left):
            raise TooSlow(f"it took over {limits.OPENING_SECONDS:g} s to begin")
