"""Gives the gate sockets of the pen's own network. This runs in the pen's first process.

A socket stays in the namespace that it was made in, whoever holds it. So the pen needs no route
and no relay, and once the gate is gone nothing listens.
"""

from __future__ import annotations

import _socket  # `socket` takes 4 ms to import
import errno
import struct

from goosepen.base.errors import Refused, reason

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.backends.interface import GateLine

# What the gate is sent. A listener's label may go on with the address and port that it stands for.
LISTENER, LOOPBACK, DIRECT, _NAME_SERVER, _FRESH = b"L", b"A", b"D", b"N", b"F"
NAME_SERVER_PORT = 53
BACKLOG = 4096
_NO_IPV6 = (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL)


def listen_for(gate: GateLine) -> int:
    """Returns the port of the gate's name server."""
    for address, port in gate.addresses:
        try:
            _listen(gate, address, port)
        except OSError as error:
            if ":" not in address or error.errno not in _NO_IPV6:
                raise Refused(f"cannot open port {port} to the gate: {reason(error)}") from None
    names = _socket.socket(_socket.AF_INET, _socket.SOCK_DGRAM)
    try:
        names.bind((b"127.0.0.1", NAME_SERVER_PORT))
    except PermissionError:  # in Podman's containers; `sockets.direct` leads lookups here
        names.bind((b"127.0.0.1", 0))
    port = int(names.getsockname()[1])
    hand_over(gate, _NAME_SERVER, names)
    return port


def answer(gate: GateLine) -> bool:
    """The gate's request is one byte, an address family. Returns whether it is still there."""
    channel = _socket.socket(fileno=gate.channel)
    try:
        request = channel.recv(1)
        if not request:
            return False
        family = _socket.AF_INET6 if request[0] == _socket.AF_INET6 else _socket.AF_INET
        try:
            fresh = _socket.socket(family)
        except OSError:
            channel.send(_FRESH, _socket.MSG_DONTWAIT)
        else:
            hand_over(gate, _FRESH, fresh, _socket.MSG_DONTWAIT)
    except OSError:
        return False
    finally:
        channel.detach()
    return True


def _listen(gate: GateLine, address: str, port: int) -> None:
    listener = _socket.socket(_socket.AF_INET6 if ":" in address else _socket.AF_INET)
    try:
        listener.bind((address.encode(), port))  # as bytes, so that no codec is imported
        listener.listen(BACKLOG)
        hand_over(gate, LISTENER, listener)
    finally:
        listener.close()


def hand_over(gate: GateLine, label: bytes, made: _socket.socket, flags: int = 0) -> None:
    channel = _socket.socket(fileno=gate.channel)
    rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", made.fileno()))
    try:
        channel.sendmsg([label], [rights], flags)
    finally:
        channel.detach()
        made.close()
