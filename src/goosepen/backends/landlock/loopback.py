"""A closed pen's network, with no namespace: two addresses of its own on the host's loopback.

All of 127.0.0.0/8 is loopback. The pen's servers are bound to its own addresses, whatever they
ask for, and its connections go there. So it neither reaches a server on 127.0.0.1 nor poses as one.

Any local program can find those addresses. So the gate's ports take only segments that are signed
with a key (RFC 2385), which the supervisor puts on the pen's sockets. Nobody can read it back.
"""

from __future__ import annotations

import _socket
import errno
import os
import struct

from goosepen.backends.linux import kernel, listeners
from goosepen.backends.linux.sockets import addresses, direct
from goosepen.base.errors import Refused, reason

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.backends.interface import GateLine
    from goosepen.backends.linux.listening import Listening

_V4, _V6 = _socket.AF_INET, _socket.AF_INET6
_ANY = bytes(4)
_TCP_MD5SIG_EXT, _WITH_PREFIX = 32, 1
_SYN_SENT = b"\2"


class Loopback(direct.Loopback):
    def __init__(self, pen_id: bytes) -> None:
        chosen = pen_id or os.urandom(3)
        network = b"\x7f" + bytes([1 + chosen[0] % 254]) + chosen[1:3]
        last = network[3] & 0xFC
        # In place of 127.0.0.1, in place of ::1, and one at which nothing is ever bound.
        self._first, self._second, self.vacant = (network[:3] + bytes([last + n]) for n in range(3))
        self._gate_ports: dict[tuple[bytes, int], int] = {}  # the real port for each of the gate's
        self._key = b""
        self._reserved: dict[int, _socket.socket] = {}

    def listen_for(self, gate: GateLine) -> None:
        own = b" ".join(_socket.inet_ntoa(each).encode() for each in (self._first, self._second))
        self._key = os.urandom(16) if can_seal() else b""
        try:
            listeners.hand_over(gate, listeners.LOOPBACK + own, _socket.socket())
            for address, port in gate.addresses:
                listener = self.new_listener()
                packed = _socket.inet_pton(_V6 if ":" in address else _V4, address)
                self._gate_ports[packed, port] = listener.getsockname()[1]
                listeners.hand_over(
                    gate, listeners.LISTENER + f"{address} {port}".encode(), listener
                )
        except OSError as error:
            raise Refused(f"cannot open the pen's ports to the gate: {reason(error)}") from None

    def new_listener(self) -> _socket.socket:
        listener = _socket.socket()
        _bind(listener, self._first, 0)
        self.admit(listener)
        listener.listen(listeners.BACKLOG)
        return listener

    def admit(self, end: _socket.socket) -> None:
        if self._key:
            _seal(end, self._key)

    def is_served(self, host: bytes, port: int, listening: Listening) -> bool:
        if (host, port) in self._gate_ports or host in (self._first, self._second):
            return True
        own = self.own(host)
        return own is not None and listening.at(own, port) == own

    def bind(self, server: _socket.socket, address: bytes) -> None:
        host, port = addresses.parse(server, address)
        if (own := self.own(host)) is None:
            raise OSError(errno.EADDRNOTAVAIL, "not the pen's")
        if host == bytes(16) and not server.getsockopt(_socket.IPPROTO_IPV6, _socket.IPV6_V6ONLY):
            own = self._first  # it takes IPv4 too, which is what most clients try
        _bind(server, own, port)

    def check_place(self, server: _socket.socket) -> None:
        """Before it listens. A socket that was never bound would do so on every address."""
        host, port = server.getsockname()[:2]
        packed = _socket.inet_pton(server.family, host.partition("%")[0]).removeprefix(
            addresses.MAPPED
        )
        if port == 0:
            _bind(server, self._first, 0)
        elif packed not in (self._first, self._second):
            raise OSError(errno.EACCES, "not the pen's")

    def connect(self, client: _socket.socket, address: bytes) -> int:
        """To the pen's own address, in place of the one asked for. Returns the errno, or 0."""
        if address[:2] == bytes(2):
            return addresses.connect(client, address)  # AF_UNSPEC only disconnects
        host, port = addresses.parse(client, address)
        if (own := self.own(host)) is None or client.type != _socket.SOCK_STREAM:
            return errno.ENETUNREACH
        meant = addresses.meant(host)
        if (meant, port) in self._gate_ports:
            own, port = self._first, self._gate_ports[meant, port]
            self.admit(client)
        if port in self._reserved:
            return addresses.connect(client, addresses.of_ipv4(client, own, port))
        reservation = self._reserve(port)
        try:
            return addresses.connect(client, addresses.of_ipv4(client, own, port))
        finally:
            # The kernel goes on trying by itself, for as long as the pen likes.
            if client.getsockopt(_socket.IPPROTO_TCP, _socket.TCP_INFO, 1) == _SYN_SENT:
                self._reserved[port] = reservation
            else:
                reservation.close()

    def _reserve(self, port: int) -> _socket.socket:
        """An outside server on every address has the pen's too. It and this exclude each other."""
        reservation = _socket.socket()
        try:
            reservation.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEADDR, 1)
            _bind(reservation, self.vacant, port)
            reservation.listen(0)
        except OSError:
            reservation.close()
            raise OSError(errno.ECONNREFUSED, "not the pen's") from None
        return reservation

    def own(self, host: bytes) -> bytes | None:
        """The pen's address that stands for a local one."""
        if host in (self._second, addresses.LOCAL_V6, bytes(16)):
            return self._second
        return self._first if len(host) == 4 and (host == _ANY or host[0] == 127) else None


def can_seal() -> bool:
    """A kernel may be built without these signatures, or refuse them in FIPS mode."""
    probe = _socket.socket()
    try:
        _seal(probe, b"key")
    except OSError:
        return False
    finally:
        probe.close()
    return True


def _seal(end: _socket.socket, key: bytes) -> None:
    """For every IPv4 peer: the prefix has no length."""
    peers = struct.pack("H", end.family) + (
        bytes(6) + addresses.MAPPED if end.family == _V6 else b""
    )
    request = struct.pack("128sBBHi80s", peers, _WITH_PREFIX, 0, len(key), 0, key)
    end.setsockopt(_socket.IPPROTO_TCP, _TCP_MD5SIG_EXT, request)


def _bind(server: _socket.socket, host: bytes, port: int) -> None:
    address = addresses.of_ipv4(server, host, port)
    kernel.check(kernel.libc.bind(server.fileno(), address, len(address)), "bind")
