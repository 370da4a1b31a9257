"""Answers the pen's socket calls, one at a time, and never waits inside one.

Where it guards unix sockets, `connect` is never let through, whatever its address: another thread
could change the address, or the socket behind the descriptor, between our look and the kernel's.
Where Landlock guards them, any call that is not for the gate is left to the kernel.
"""

from __future__ import annotations

import _socket
import errno
import os
import select
import struct
import time

from goosepen.backends.linux.sockets import addresses, caller
from goosepen.backends.linux.sockets.listener import Call, Listener
from goosepen.backends.linux.sockets.servers import Servers, is_listening
from goosepen.base.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypeVar

    from goosepen.backends.linux.sockets.direct import Direct

    Value = TypeVar("Value")

_TICK = 0.01  # seconds between looks at a blocked connect; nothing signals room in a backlog
_MOST_BLOCKED = 4096  # each holds a descriptor
_MOST_NOTES = 4096  # each is needed only until its thread's next call
_SOCKET_FLAGS = _socket.SOCK_NONBLOCK | _socket.SOCK_CLOEXEC


class _Attempt(Record):
    call: Call
    client: _socket.socket
    address: bytes
    deadline: float  # when the caller stops waiting


class Supervisor:
    """`servers` is None where Landlock guards unix sockets, and `direct` where there is no gate."""

    def __init__(self, listener: Listener, servers: Servers | None, direct: Direct | None) -> None:
        self._listener, self._servers, self._direct = listener, servers, direct
        self._blocked: dict[int, _Attempt] = {}  # by our descriptor for the socket
        self._bound: dict[int, str] = {}  # by socket inode: where `bind` was about to put it
        self._begun: dict[int, bytes] = {}  # by socket inode: the address it was connected to

    def run(self) -> None:
        """Serve until the last process under the filter has ended."""
        next_tick = 0.0
        while True:
            ready = self._wait()
            events = ready.pop(self._listener.fd, 0)
            if events & select.POLLIN:
                if call := self._listener.receive():
                    self._handle(call)
            elif events:
                return
            if due := time.monotonic() >= next_tick:
                next_tick = time.monotonic() + _TICK
            for fd in list(self._blocked if due else ready):
                self._resume(self._blocked.pop(fd))

    def _wait(self) -> dict[int, int]:
        watched = select.poll()
        watched.register(self._listener.fd, select.POLLIN)
        for fd, attempt in self._blocked.items():
            if attempt.client.family != _socket.AF_UNIX:
                watched.register(fd, select.POLLOUT)
        return dict(watched.poll(_TICK * 1000 if self._blocked else None))

    def _handle(self, call: Call) -> None:
        if self._servers is None:
            self._offer_to_gate(call)
            return
        if call.name in ("bind", "listen"):
            try:
                (self._note_place if call.name == "bind" else self._adopt)(call)
            except OSError:
                pass  # the kernel will report it; at worst the pen cannot reach this socket
            self._listener.let_through(call)
            return
        try:
            (self._connect if call.name == "connect" else self._make_pair)(call)
        except OSError as error:
            self._listener.answer(call, error.errno or errno.EIO)

    def _offer_to_gate(self, call: Call) -> None:
        error = None
        try:
            address = caller.read_address(call.thread, call.arguments[1], call.integer(2))
            if self._direct and not addresses.unix_name(address):
                client = self._take(call)
                try:
                    if self._listener.is_waiting(call):
                        error = self._direct.connect(client, address)
                finally:
                    client.close()
        except OSError:
            pass  # the kernel will say what is wrong with the call
        if error is None:
            self._listener.let_through(call)
        else:
            self._listener.answer(call, error)

    def _take(self, call: Call) -> _socket.socket:
        """The socket that a call is about. The result must be closed."""
        return caller.take_socket(call.thread, call.integer(0))

    def _connect_other(self, client: _socket.socket, address: bytes) -> int:
        """For a socket that is no unix socket. Returns the errno, or 0."""
        return addresses.connect(client, address)

    def _note_place(self, call: Call) -> None:
        """By the time of `listen`, a relative address may no longer lead to the file."""
        address = caller.read_address(call.thread, call.arguments[1], call.integer(2))
        path = addresses.unix_name(address)
        if not path or addresses.is_abstract(path):
            return
        above, name = os.path.split(path)
        folder = caller.open_path(call.thread, above + b"/." if above else b".")
        try:
            place = f"{os.readlink(f'/proc/self/fd/{folder}')}/{os.fsdecode(name)}"
        finally:
            os.close(folder)
        server = self._take(call)
        try:
            if not server.getsockname():  # a second bind fails, and moves nothing
                _note(self._bound, _inode(server), place)
        finally:
            server.close()

    def _adopt(self, call: Call) -> None:
        assert self._servers
        server = self._take(call)
        try:
            if not is_listening(server) and (place := self._bound.get(_inode(server))):
                self._servers.adopt(server, place)
        finally:
            server.close()

    def _make_pair(self, call: Call) -> None:
        """Stand in for a datagram pair with one that keeps messages apart too, but has one peer."""
        flags = call.integer(1) & _SOCKET_FLAGS
        if call.integer(1) - flags not in (_socket.SOCK_DGRAM, _socket.SOCK_RAW):
            raise OSError(errno.ESOCKTNOSUPPORT, "not a type of unix socket")
        kind = _socket.SOCK_SEQPACKET | flags
        pair = _socket.socketpair(_socket.AF_UNIX, kind, call.integer(2))
        try:
            numbers = [self._listener.give(call, e.fileno(), flags & os.O_CLOEXEC) for e in pair]
        finally:
            for end in pair:
                end.close()
        caller.write(call.thread, call.arguments[3], struct.pack("ii", *numbers))
        self._listener.answer(call, 0)

    def _connect(self, call: Call) -> None:
        address = caller.read_address(call.thread, call.arguments[1], call.integer(2))
        client = self._take(call)
        self._advance(_Attempt(call, client, address, time.monotonic() + _patience(client)))

    def _resume(self, attempt: _Attempt) -> None:
        if caller.is_signalled(attempt.call.thread):
            attempt.client.close()
            self._listener.interrupt(attempt.call)
        else:
            self._advance(attempt)

    def _advance(self, attempt: _Attempt) -> None:
        call, client = attempt.call, attempt.client
        if not self._listener.is_waiting(call):
            client.close()
            return
        error = self._try(attempt)
        unfinished = errno.EAGAIN if client.family == _socket.AF_UNIX else errno.EINPROGRESS
        has_time = time.monotonic() < attempt.deadline
        if error == unfinished and has_time and len(self._blocked) < _MOST_BLOCKED:
            self._blocked[client.fileno()] = attempt
        else:
            client.close()  # first, so that the caller's own close is the last one
            self._listener.answer(call, error)

    def _try(self, attempt: _Attempt) -> int:
        assert self._servers
        client, address = attempt.client, attempt.address
        try:
            if client.family == _socket.AF_UNIX:
                error = self._servers.connect(client, address, attempt.call.thread)
            elif self._direct and (by_gate := self._direct.connect(client, address)) is not None:
                error = by_gate
            else:
                error = self._connect_other(client, address)
        except OSError as failure:
            return failure.errno or errno.EIO
        inode = _inode(client)
        if error in (0, errno.EINPROGRESS):
            _note(self._begun, inode, address)
        elif self._begun.get(inode) == address:
            # After a signal the kernel may repeat a call that we have already made.
            return {errno.EISCONN: 0, errno.EALREADY: errno.EINPROGRESS}.get(error, error)
        return error


def _patience(client: _socket.socket) -> float:
    """How many seconds the kernel would let a connect on this socket wait."""
    if not os.get_blocking(client.fileno()):
        return 0
    timeout = client.getsockopt(_socket.SOL_SOCKET, _socket.SO_SNDTIMEO, 16)
    seconds, microseconds = struct.unpack("qq", timeout)
    return float(seconds + microseconds / 1e6) or float("inf")


def _inode(of: _socket.socket) -> int:
    return os.fstat(of.fileno()).st_ino


def _note(notes: dict[int, Value], key: int, value: Value) -> None:
    notes[key] = value
    if len(notes) > _MOST_NOTES:
        del notes[next(iter(notes))]
