"""The socket addresses that calls name, and who listens in the caller's network namespace."""

import os
import socket
import struct
from collections.abc import Sequence

from goosepen.backends.linux.trace import ptrace
from goosepen.policy.hosts import Target

CALLS = ("connect", "bind", "sendto", "sendmsg", "sendmmsg")
NAME_SERVER_PORT = 53

_LONGEST_ADDRESS = 110  # struct sockaddr_un
_MAPPED = bytes(10) + b"\xff\xff"
_LISTENING = b"0A"


def address(thread: int, call: str, arguments: Sequence[int]) -> Target | str | None:
    """An internet address, a path, or an abstract name with its leading zero."""
    if call in ("sendmsg", "sendmmsg"):  # both begin with a struct msghdr
        pointer, size = struct.unpack("QI", ptrace.read(thread, arguments[1], 12).ljust(12, b"\0"))
    else:
        pointer, size = arguments[4:6] if call == "sendto" else arguments[1:3]
    if not pointer:
        return None
    raw = ptrace.read(thread, pointer, min(size & 0xFFFFFFFF, _LONGEST_ADDRESS))
    family, port = int.from_bytes(raw[:2], "little"), int.from_bytes(raw[2:4], "big")
    if family == socket.AF_UNIX and len(raw) > 2:
        return os.fsdecode(raw[2:] if raw[2] == 0 else raw[2:].partition(b"\0")[0])
    if family == socket.AF_INET and len(raw) >= 8:
        return Target(socket.inet_ntop(family, raw[4:8]), port)
    if family == socket.AF_INET6 and len(raw) >= 24:
        if raw[8:].startswith(_MAPPED):
            return Target(socket.inet_ntop(socket.AF_INET, raw[20:24]), port)
        return Target(socket.inet_ntop(family, raw[8:24]), port)
    return None


def has_listener(port: int) -> bool:
    """Whether any TCP socket listens on this port."""
    rows = [row.split() for table in ("tcp", "tcp6") for row in _table(table)]
    return any(row[1].endswith(b":%04X" % port) and row[3] == _LISTENING for row in rows)


def has_abstract(name: str) -> bool:
    return any(row.endswith(b" @" + os.fsencode(name)) for row in _table("unix"))


def _table(name: str) -> list[bytes]:
    try:
        with open(f"/proc/net/{name}", "rb") as file:
            return file.read().split(b"\n")[1:-1]
    except OSError:
        return []  # such as a kernel with no IPv6
