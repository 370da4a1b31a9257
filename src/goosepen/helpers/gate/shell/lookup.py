"""Name lookup, by the system's resolver, and the kind of each address that it gives."""

import errno
import socket
import time
from collections.abc import Iterator
from contextlib import suppress

from goosepen.base.files import read_if_possible
from goosepen.helpers.gate import addresses, limits
from goosepen.policy import hosts

Found = list[tuple[str, str | None]]

_ANY_PORT = 9
_LONGEST_HOSTS_FILE = 16 << 20
_NOT_HERE = (errno.EADDRNOTAVAIL, errno.ENETUNREACH, errno.EHOSTUNREACH, errno.EAFNOSUPPORT)
_NO_ROUTE = (errno.EINVAL, errno.EACCES)  # a blackhole or a prohibit route


class Resolver:
    def __init__(self) -> None:
        self._kept: dict[str, tuple[float, Found]] = {}

    def find(self, host: str, *, keep_failure: bool = False) -> Found:
        """Nothing if the lookup fails."""
        until, found = self._kept.get(host, (0.0, []))
        if time.monotonic() < until:
            return found
        found = [(address, addresses.special(address, is_own)) for address in _look_up(host)]
        if len(self._kept) >= limits.REMEMBERED:
            self._kept.clear()
        if found or keep_failure:
            self._kept[host] = (time.monotonic() + limits.LOOKUP_KEPT_SECONDS, found)
        return found


def _look_up(host: str) -> list[str]:
    if hosts.is_address(host):
        return [host]
    if host == hosts.LOCALHOST:
        return list(hosts.LOCALHOST_ADDRESSES)
    try:  # as bytes, so that no IDNA codec reads the name a second time
        answers = socket.getaddrinfo(host.encode(), None, type=socket.SOCK_STREAM)
    except OSError:
        return []
    found = (hosts.canonical(str(answer[4][0]).partition("%")[0]) for answer in answers)
    return list(dict.fromkeys(found))[: limits.ADDRESSES]


def in_hosts_file(name: str) -> str:
    """The address that the machine's own list gives a name, if any. No name server is asked."""
    return next((address for address, listed in hosts_file(name) if listed == name), "")


def hosts_file(text: str) -> Iterator[tuple[str, str]]:
    """Each address and name on those lines of the machine's own list that have this text."""
    content, sought = (
        (read_if_possible("/etc/hosts", _LONGEST_HOSTS_FILE) or b"").lower(),
        text.encode(),
    )
    for line in content.splitlines() if sought in content else ():
        words = line.partition(b"#")[0].decode(errors="replace").split() if sought in line else []
        for name in words[1:]:
            if name != hosts.LOCALHOST:
                with suppress(hosts.BadHost):
                    yield hosts.canonical(words[0]), hosts.canonical(name)


def family(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def is_own(address: str) -> bool:
    """Whether this machine would route from the address to itself. No packet is sent."""
    try:
        with socket.socket(family(address), socket.SOCK_DGRAM) as probe:
            if probe.family == socket.AF_INET:  # left to choose, IPv4 prefers a primary address
                probe.bind((address, 0))
            probe.connect((address, _ANY_PORT))
            return bool(probe.getsockname()[0] == address)
    except OSError as error:
        if error.errno in _NOT_HERE + _NO_ROUTE:
            return False
        raise
