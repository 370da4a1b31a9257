"""The pen's sockets, where `pidfd_getfd` is refused, as it is in a Docker container.

The supervisor then makes each socket itself, and keeps a copy until it is connected or listens.
Any longer would keep it from being closed.
"""

from __future__ import annotations

import _socket
import errno
import os
import struct

from goosepen.backends.landlock import members
from goosepen.base.paths import entries, read_link

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.backends.linux.sockets.listener import Call

_FEW = 64  # copies that are kept before any is checked for having been closed
_TCP_CLOSE = 7


class Held:
    def __init__(self) -> None:
        self._sweep_at = _FEW
        self._copies: dict[str, _socket.socket] = {}  # by what /proc calls the socket

    def keep(self, made: _socket.socket) -> None:
        if len(self._copies) >= self._sweep_at:
            self.sweep()
        self._copies[os.readlink(f"/proc/self/fd/{made.fileno()}")] = made

    def take(self, call: Call) -> _socket.socket:
        name = _name(call)
        if name not in self._copies:
            number = errno.EISCONN if name.startswith("socket:") else errno.ENOTSOCK
            raise OSError(number, "not a socket that waits to be used")
        return _socket.socket(fileno=os.dup(self._copies[name].fileno()))

    def release_used(self) -> None:
        """The caller may have been answered, and have closed it, so all are looked at."""
        for name, copy in list(self._copies.items()):
            if copy.type != _socket.SOCK_DGRAM and _is_used(copy):
                self._copies.pop(name).close()

    def sweep(self) -> None:
        """Close the copies of what the pen has closed, so that their ports are free again."""
        listed = (entry for pid in members.groups() for entry in entries(f"/proc/{pid}/fd"))
        for name in self._copies.keys() - {read_link(entry.path) for entry in listed}:
            self._copies.pop(name).close()
        self._sweep_at = _FEW + 2 * len(self._copies)


def _name(call: Call) -> str:
    return read_link(f"/proc/{call.thread}/fd/{call.integer(0)}") or ""


def _is_used(copy: _socket.socket) -> bool:
    if copy.family != _socket.AF_UNIX:
        (state,) = struct.unpack("B", copy.getsockopt(_socket.IPPROTO_TCP, _socket.TCP_INFO, 1))
        return bool(state != _TCP_CLOSE)
    try:
        return bool(
            copy.getsockopt(_socket.SOL_SOCKET, _socket.SO_ACCEPTCONN) or [copy.getpeername()]
        )
    except OSError:
        return False
