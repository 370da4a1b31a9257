"""Socket addresses as the kernel takes them, and `connect` with one that never waits."""

import _socket
import ctypes
import errno
import os
import struct

from goosepen.backends.linux import kernel

_UNIX = struct.pack("H", _socket.AF_UNIX)
_LONGEST = 110  # struct sockaddr_un


def unix_name(address: bytes) -> bytes:
    """The path in an address, or the abstract name with its leading zero. Empty for neither."""
    if not address.startswith(_UNIX) or len(address) > _LONGEST:
        return b""
    name = address[len(_UNIX) :]
    return name if is_abstract(name) else name.partition(b"\0")[0]


def is_abstract(name: bytes) -> bool:
    return name.startswith(b"\0")


def of_file(fd: int) -> bytes:
    """An address for exactly this file, whatever has since happened to its name."""
    return _UNIX + b"/proc/self/fd/%d" % fd


def connect(client: _socket.socket, address: bytes) -> int:
    """Connect without waiting, and return the errno, or 0."""
    fd = client.fileno()
    blocking = os.get_blocking(fd)
    if blocking:
        os.set_blocking(fd, False)
    try:
        return ctypes.get_errno() if kernel.libc.connect(fd, address, len(address)) else 0
    finally:
        if blocking:
            os.set_blocking(fd, True)


def is_vacant(address: bytes, kind: int) -> bool:
    """Whether nothing listens there, found out without the listener hearing of it.

    The kernel looks for the listener first, and only then sees that the client is already
    connected and gives up.
    """
    client, peer = _socket.socketpair(_socket.AF_UNIX, kind)
    try:
        return connect(client, address) == errno.ECONNREFUSED
    finally:
        client.close()
        peer.close()
