"""Which unix sockets the pen may connect to: those it listens on itself, and those granted.

A place proves nothing, since an outside program's socket may lie in the project and the pen
can move it. So a socket file counts by its inode, and an abstract name by who holds it.
"""

from __future__ import annotations

import _socket
import errno
import os
import select
import struct

from goosepen.backends.linux.sockets import addresses, caller
from goosepen.base.paths import entries, read_link, within

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

_FEW = 64  # socket files that are kept before any is checked for having closed
_BLIND_SEARCH = 1024  # descriptors tried in a process that does not let them be listed


class Servers:
    def __init__(
        self, granted: Sequence[str], own_network: bool, processes: Callable[[], list[int]]
    ) -> None:
        self._own_network, self._processes = own_network, processes
        self._granted_folders = [path for path in granted if os.path.isdir(path)]
        # Files stay open, so that their inode numbers cannot pass to another socket.
        self._granted = {_identity(os.open(p, os.O_PATH)) for p in granted if os.path.exists(p)}
        self._own: dict[tuple[int, int], tuple[int, int]] = {}  # descriptor and socket type
        self._sweep_at = _FEW

    def connect(self, client: _socket.socket, address: bytes, thread: int) -> int:
        """Connect a unix socket as `thread` asked, if it may. Returns the errno, or 0."""
        name = addresses.unix_name(address)
        if not name:
            return errno.EINVAL
        if addresses.is_abstract(name):
            return self._connect_abstract(client, address, name)
        file = caller.open_path(thread, name)
        try:
            if self._is_allowed(file):
                return addresses.connect(client, addresses.of_file(file))
            # Programs remove a stale socket only on ECONNREFUSED.
            vacant = addresses.is_vacant(addresses.of_file(file), client.type)
            return errno.ECONNREFUSED if vacant else errno.EACCES
        finally:
            os.close(file)

    def adopt(self, server: _socket.socket, path: str) -> None:
        """Start `server` listening, and allow the file at `path` if that proves to be its own."""
        if len(self._own) >= self._sweep_at:
            self._forget_closed()
        file = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        try:
            identity, address = _identity(file), addresses.of_file(file)
            if addresses.is_vacant(address, server.type) and _answers(server, address):
                self._own[identity] = os.dup(file), server.type
        finally:
            os.close(file)

    def _is_allowed(self, file: int) -> bool:
        identity = _identity(file)
        if identity in self._own or identity in self._granted:
            return True
        place = os.readlink(f"/proc/self/fd/{file}")
        return any(within(place, folder) for folder in self._granted_folders)

    def _connect_abstract(self, client: _socket.socket, address: bytes, name: bytes) -> int:
        if self._own_network:  # abstract names belong to a network namespace
            return addresses.connect(client, address)
        if addresses.is_vacant(address, client.type):
            return errno.ECONNREFUSED
        for server in _sockets_of(self._processes()):
            try:  # while we hold it, the name cannot pass to anyone outside
                kind = server.family, server.type
                if kind == (client.family, client.type) and _listens_on(server, name):
                    return addresses.connect(client, address)
            finally:
                server.close()
        return errno.EPERM

    def _forget_closed(self) -> None:
        for identity, (file, kind) in list(self._own.items()):
            if addresses.is_vacant(addresses.of_file(file), kind):
                del self._own[identity]
                os.close(file)
        self._sweep_at = _FEW + 2 * len(self._own)


def is_listening(server: _socket.socket) -> bool:
    return bool(server.getsockopt(_socket.SOL_SOCKET, _socket.SO_ACCEPTCONN))


def _listens_on(server: _socket.socket, name: bytes) -> bool:
    return is_listening(server) and server.getsockname() == name


def _identity(file: int) -> tuple[int, int]:
    found = os.fstat(file)
    return found.st_dev, found.st_ino


def _answers(server: _socket.socket, address: bytes) -> bool:
    """Start `server` listening, and see whether a connection to `address` arrives at it.

    A client learns which process called `listen`, and we call it only on the pen's sockets.
    """
    probe = _socket.socket(_socket.AF_UNIX, server.type)
    try:
        server.listen(0)  # room for one, so the connection that we take back is our own
        error = addresses.connect(probe, address)
        alone = not error
        if error == errno.EAGAIN:  # an outside client came first, and must not be dropped
            server.listen(_socket.SOMAXCONN)
            error = addresses.connect(probe, address)
        if error:
            return False
        credentials = probe.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)
        ours: bool = struct.unpack("iII", credentials)[0] == os.getpid()
        if ours and alone:
            _drop_connection(server)
        return ours
    finally:
        probe.close()


def _drop_connection(server: _socket.socket) -> None:
    arrivals = select.poll()
    arrivals.register(server, select.POLLIN)
    if arrivals.poll(0):
        os.close(server._accept()[0])  # type: ignore[attr-defined]


def _sockets_of(processes: list[int]) -> Iterator[_socket.socket]:
    for process in processes:
        listed = entries(f"/proc/{process}/fd")
        numbers = [int(e.name) for e in listed if (read_link(e.path) or "").startswith("socket:")]
        try:
            if not listed:
                slots = int(caller.status(process, b"FDSize"))
                numbers = list(range(min(slots, _BLIND_SEARCH)))
        except OSError:
            continue
        for fd in numbers:
            try:
                yield caller.take_socket(process, fd)
            except OSError:
                pass  # closed since, or never a socket
