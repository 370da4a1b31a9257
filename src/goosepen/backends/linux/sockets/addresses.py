"""Socket addresses as the kernel takes them, and `connect` with one that never waits."""

import _socket
import ctypes
import errno
import os
import struct

from goosepen.backends.linux import kernel

_UNIX = struct.pack("H", _socket.AF_UNIX)
_LONGEST = 110  # struct sockaddr_un
INTERNET = (_socket.AF_INET, _socket.AF_INET6)
MAPPED = bytes(10) + b"\xff\xff"  # how an IPv6 socket names an IPv4 address
LOCAL_V4, LOCAL_V6 = b"\x7f\0\0\1", bytes(15) + b"\1"
_UNSPECIFIED = {bytes(4): LOCAL_V4, bytes(16): LOCAL_V6}


def parse(of: _socket.socket, address: bytes) -> tuple[bytes, int]:
    """The packed host and the port of an internet address."""
    shortest, start, end = (16, 4, 8) if of.family == _socket.AF_INET else (24, 8, 24)
    if len(address) < shortest or struct.unpack_from("H", address)[0] != of.family:
        raise OSError(errno.EAFNOSUPPORT, "not an address for this socket")
    return address[start:end].removeprefix(MAPPED), int.from_bytes(address[2:4])


def meant(host: bytes) -> bytes:
    """A connection to the unspecified address goes to the loopback."""
    return _UNSPECIFIED.get(host, host)


def of_ipv4(of: _socket.socket, host: bytes, port: int) -> bytes:
    """An IPv6 socket is made able to use it."""
    start = struct.pack("H", of.family) + port.to_bytes(2)
    if of.family == _socket.AF_INET:
        return start + host + bytes(8)
    if of.getsockopt(_socket.IPPROTO_IPV6, _socket.IPV6_V6ONLY):
        of.setsockopt(_socket.IPPROTO_IPV6, _socket.IPV6_V6ONLY, 0)
    return start + bytes(4) + MAPPED + host + bytes(4)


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
