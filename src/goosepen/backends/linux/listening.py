"""Whether anything listens at a TCP address, asked of the kernel so that no server hears of it."""

import _socket
import struct

_NETLINK, _SOCK_DIAG, _BY_FAMILY, _REQUEST = 16, 4, 20, 1
_LISTENING, _NO_COOKIE = 10, b"\xff" * 8
_MAPPED = bytes(10) + b"\xff\xff"
# struct nlmsghdr, then struct inet_diag_req_v2: see sock_diag(7).
_QUESTION = struct.Struct("=IHH8x BB2xI 2s2x16s20x8s")
_ANSWER = struct.Struct("=4xH10x BB2x 4x16s")


class Listening:
    """For the network that it was made in. Make it before a filter forbids its kind of socket."""

    def __init__(self) -> None:
        try:
            self._kernel: _socket.socket | None = _socket.socket(
                _NETLINK, _socket.SOCK_DGRAM, _SOCK_DIAG
            )
        except OSError:
            self._kernel = None

    def at(self, host: bytes, port: int) -> bytes | None:
        """The packed address of the listener that a connection would reach; it may be all zeros."""
        if self._kernel is None:
            return None
        family = _socket.AF_INET if len(host) == 4 else _socket.AF_INET6
        which = (family, _socket.IPPROTO_TCP, 1 << _LISTENING, port.to_bytes(2), host, _NO_COOKIE)
        self._kernel.send(_QUESTION.pack(_QUESTION.size, _BY_FAMILY, _REQUEST, *which))
        kind, family, state, bound = _ANSWER.unpack_from(self._kernel.recv(4096))
        if kind != _BY_FAMILY or state != _LISTENING:
            return None
        return bytes(bound[:4] if family == _socket.AF_INET else bound.removeprefix(_MAPPED))
