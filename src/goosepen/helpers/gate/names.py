"""The pen's name server (RFC 1035). It looks nothing up, and so can answer for any name.

Each name gets an address that stands for it, and leads nowhere. When a program connects to that
address, the gate knows the name and the port, and only then judges them.
"""

import struct
import threading
from collections.abc import Callable
from ipaddress import IPv4Address

from goosepen.helpers.gate import limits
from goosepen.policy import hosts
from goosepen.policy.addresses import STAND_INS

PORT = 53
LONGEST_QUERY = 4096

_HEADER = struct.Struct("!2sHH6x")  # its id, its flags, and how many questions it has
_RESPONSE, _OPCODE, _RECURSION_WANTED, _RECURSION_OFFERED = 0x8000, 0x7800, 0x100, 0x80
_SERVED, _NO_SUCH_NAME = 0, 3
_IPV4_QUESTION = b"\0\1\0\1"  # type A, class IN
_SAME_NAME, _KEPT_SECONDS = b"\xc0\x0c", 60


class Names:
    def __init__(self) -> None:
        self._addresses: dict[str, str] = {}  # the name that was last asked for is last
        self._names: dict[str, str] = {}
        self._given = 0
        self._changing = threading.Lock()

    def address_of(self, name: str) -> str:
        with self._changing:
            address = self._addresses.pop(name, None) or self._vacant()
            self._addresses[name], self._names[address] = address, name
            return address

    def name_at(self, address: str) -> str | None:
        return self._names.get(address)

    def _vacant(self) -> str:
        if len(self._addresses) >= limits.NAMES:
            del self._names[self._addresses.pop(next(iter(self._addresses)))]
        while True:  # in turn, so that a program is unlikely to remember its last name
            self._given = self._given % (STAND_INS.num_addresses - 2) + 1
            if (address := str(STAND_INS[self._given])) not in self._names:
                return address


def answer(query: bytes, address_of: Callable[[str], str]) -> bytes | None:
    """None for what is not one plain question. A name has an IPv4 address, and no other record."""
    if len(query) < _HEADER.size:
        return None
    number, flags, questions = _HEADER.unpack_from(query)
    labels, at = [], _HEADER.size
    while at < len(query) and 0 < query[at] < 64:
        labels.append(query[at + 1 : at + 1 + query[at]].decode("latin-1"))
        at += 1 + query[at]
    kind = query[at + 1 : at + 5]
    if flags & (_RESPONSE | _OPCODE) or questions != 1 or len(kind) < 4 or query[at]:
        return None
    name, record = _name(labels), b""
    if name and kind == _IPV4_QUESTION:
        packed = IPv4Address(address_of(name)).packed
        record = _SAME_NAME + kind + struct.pack("!IH", _KEPT_SECONDS, len(packed)) + packed
    flags = _RESPONSE | flags & _RECURSION_WANTED | _RECURSION_OFFERED
    flags |= _SERVED if name else _NO_SUCH_NAME
    header = struct.pack("!2sHHH4x", number, flags, 1, 1 if record else 0)
    return header + query[_HEADER.size : at + 5] + record


def _name(labels: list[str]) -> str | None:
    if any("." in label for label in labels):
        return None
    try:
        name = hosts.canonical(".".join(labels))
    except hosts.BadHost:
        return None
    return None if hosts.is_address(name) else name
