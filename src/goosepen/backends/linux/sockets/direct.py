"""Takes to the gate a connection that names no proxy, and that nothing in the pen would answer.

The supervisor sees the address in `connect`, and asks the gate whether it takes that one. If so,
the caller's socket is connected to a listener of the supervisor's instead, and the accepted end is
sent to the gate with the address. This all happens within the one call, and keeps no state.

Nothing rests on it but convenience. The gate judges each connection that it is sent, and a call
that gets past this finds no route.
"""

from __future__ import annotations

import _socket
import errno
import os
import struct

from goosepen.backends.linux import listeners
from goosepen.backends.linux.listening import Listening
from goosepen.backends.linux.sockets import addresses

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.backends.interface import GateLine

_PATIENCE = 5.0  # seconds; the gate answers at once, unless it has been stopped
_UNCONNECTED = b"\7"  # TCP_CLOSE, the state that TCP_INFO starts with


class Loopback:
    """That of a pen with a network namespace of its own."""

    def new_listener(self) -> _socket.socket:
        listener = _socket.socket()
        listener.bind((b"127.0.0.1", 0))
        listener.listen(listeners.BACKLOG)
        return listener

    def admit(self, end: _socket.socket) -> None:
        """Let a socket connect to such a listener."""

    def is_served(self, host: bytes, port: int, listening: Listening) -> bool:
        """Whether something in the pen listens there."""
        return listening.at(host, port) is not None


class Direct:
    """`name_port` is where the gate's name server takes datagrams, if it does."""

    def __init__(self, gate: GateLine, loopback: Loopback, name_port: int = 0) -> None:
        self._loopback, self._name_port, self._listening = loopback, name_port, Listening()
        self._listener: _socket.socket | None = None
        self._gate, theirs = _socket.socketpair(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
        self._gate.settimeout(_PATIENCE)
        listeners.hand_over(gate, listeners.DIRECT, theirs)

    def connect(self, client: _socket.socket, address: bytes) -> int | None:
        """Returns the errno, or 0. None if the call is not for the gate."""
        if client.family not in addresses.INTERNET:
            return None
        try:
            host, port = addresses.parse(client, address)
        except OSError:
            return None
        host = addresses.meant(host)
        if client.type != _socket.SOCK_STREAM:
            if self._name_port and port == listeners.NAME_SERVER_PORT:  # whichever it would ask
                return _connect(client, addresses.LOCAL_V4, self._name_port)
            return None
        is_local = host == addresses.LOCAL_V6 or (len(host) == 4 and host[0] == 127)
        if not port or (is_local and self._loopback.is_served(host, port, self._listening)):
            return None
        if client.getsockopt(_socket.IPPROTO_TCP, _socket.TCP_INFO, 1) != _UNCONNECTED:
            return None if is_local else errno.EISCONN
        family = _socket.AF_INET if len(host) == 4 else _socket.AF_INET6
        place = f"{_socket.inet_ntop(family, host)} {port}".encode()
        try:
            if self._gate_takes(place):
                return self._divert(client, place)
        except OSError:  # the gate is gone
            return None
        return None if is_local else errno.ENETUNREACH

    def _gate_takes(self, place: bytes) -> bool:
        self._gate.send(place)
        while answer := self._gate.recv(128):
            about, _, verdict = answer.rpartition(b" ")
            if about == place:  # any other came too late
                return verdict == b"yes"
        raise ConnectionError

    def _divert(self, client: _socket.socket, place: bytes) -> int:
        if self._listener is None:
            self._listener = self._loopback.new_listener()
            self._listener.settimeout(_PATIENCE)
        own_host, own_port = self._listener.getsockname()
        self._loopback.admit(client)
        own = (_socket.inet_aton(own_host), own_port)
        if (error := _connect(client, *own)) not in (0, errno.EINPROGRESS):
            return error
        host, port = client.getsockname()[:2]
        while True:
            fd, peer = self._listener._accept()  # type: ignore[attr-defined]
            try:
                if peer == (host.removeprefix("::ffff:"), port):  # any other found it by a scan
                    rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", fd))
                    _connect(client, *own)  # only a second call marks the socket as connected
                    self._gate.sendmsg([place], [rights])
                    return 0
            finally:
                os.close(fd)


def _connect(client: _socket.socket, host: bytes, port: int) -> int:
    return addresses.connect(client, addresses.of_ipv4(client, host, port))
