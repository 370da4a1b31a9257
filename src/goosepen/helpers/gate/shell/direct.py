"""Serves programs that know of no proxy: their lookups, and the addresses that they connect to.

The pen's supervisor (`linux.sockets.direct`) asks whether the gate takes a connection before it is
made. That only lets a refused one fail at once: each that is taken is judged again, by `Links`.
"""

import os
import socket
import sys
from contextlib import suppress

from goosepen.helpers.gate import addresses, names
from goosepen.helpers.gate.refusal import Refusal
from goosepen.helpers.gate.shell.drain import Passage
from goosepen.helpers.gate.shell.links import Links
from goosepen.helpers.gate.shell.lookup import family, hosts_file, in_hosts_file
from goosepen.helpers.gate.shell.stream import Stream, opening_deadline
from goosepen.helpers.gate.shell.visit import Visit
from goosepen.policy import hosts
from goosepen.policy.hosts import Target

if sys.platform == "linux":
    from goosepen.backends.linux.listening import Listening

_QUICK_ANSWER_SECONDS = 0.45  # no person is that quick, and the pen's other connections wait


class Direct:
    """A `place` is an address and a port, as a program in the pen has named them."""

    def __init__(self, links: Links) -> None:
        self._links, self._names = links, names.Names()
        self._machine = os.uname().nodename.lower()
        self._listening = Listening() if sys.platform == "linux" else None
        self._published = set()
        for fd, _ in links.config.published:
            with socket.socket(fileno=os.dup(fd)) as listener:
                self._published.add(listener.getsockname()[1])

    def takes(self, place: Target) -> bool | None:
        """None if that is for `takes_on_asking` to say."""
        if self._is_lookup(place):
            return True
        target, config, rules = self._target(place), self._links.config, self._links.rules
        # With nothing outside either, the program is only waiting for a server of its own.
        if hosts.is_loopback(place.host) and not self._is_served_outside(target, place):
            return False
        if why := self._links.why_forbidden(target):
            self._links.control.tell("refusal", target, reason=why)
            return False
        if config.any_host or hosts.granting(target, rules):
            return True
        if config.asks and addresses.may_ask_about(target.host):
            return self._links.control.is_asking or None
        self._refuse(target)
        return False

    def takes_on_asking(self, place: Target) -> bool:
        """With nobody there, or after a no, the program's `connect` itself is to fail."""
        target = self._target(place)
        address = in_hosts_file(target.host)
        answer = self._links.control.ask(target, address=address, seconds=_QUICK_ANSWER_SECONDS)
        if answer.given.is_set() and not hosts.granting(target, self._links.rules + answer.rules):
            self._refuse(target, f", and {answer.why_not}")
            return False
        return True

    def _refuse(self, target: Target, more: str = "") -> None:
        why = hosts.why_not(target, self._links.rules) + more
        self._links.control.tell("refusal", target, reason=why, flag=target.flag)

    def passage(self, place: Target, client: Stream) -> Passage:
        if self._is_lookup(place):
            return _Lookups(self, client)
        address = "" if self._names.name_at(place.host) else place.host
        return Visit(self._links, self._target(place), client, address)

    def answer_lookup(self, server: socket.socket) -> None:
        with suppress(OSError):  # the program has gone, or will ask again
            query, asker = server.recvfrom(names.LONGEST_QUERY, socket.MSG_DONTWAIT)
            if answer := self.answer(query):
                server.sendto(answer, socket.MSG_DONTWAIT, asker)

    def answer(self, query: bytes) -> bytes | None:
        return names.answer(query, self._address_of)

    def _address_of(self, name: str) -> str:
        """Servers look up their machine's name in order to listen there."""
        is_own = name == self._machine or name.rpartition(".")[2] == hosts.LOCALHOST
        is_granted = name != hosts.LOCALHOST and any(r.host == name for r in self._links.rules)
        return "127.0.0.1" if is_own and not is_granted else self._names.address_of(name)

    def _is_lookup(self, place: Target) -> bool:
        """Whichever name server the program believes in, unless that one is granted."""
        if place.port != names.PORT or self._names.name_at(place.host):
            return False
        return not hosts.granting(place, self._links.rules)

    def _target(self, place: Target) -> Target:
        if name := self._names.name_at(place.host):
            return Target(name, place.port)
        rules = self._links.rules
        if hosts.granting(place, (rule for rule in rules if rule.host == hosts.LOCALHOST)):
            return Target(hosts.LOCALHOST, place.port)  # its server may be at either address
        if hosts.is_loopback(place.host) or hosts.granting(place, rules):
            return place
        # The program may have found the address in the hosts file, which the pen can read.
        listed = [Target(n, place.port) for at, n in hosts_file(place.host) if at == place.host]
        granted = [target for target in listed if hosts.granting(target, rules)]
        return (*granted, *listed, place)[0]

    def _is_served_outside(self, target: Target, place: Target) -> bool:
        if self._listening is None or place.port in self._published:
            return False
        found = hosts.LOCALHOST_ADDRESSES if target.host == hosts.LOCALHOST else [place.host]
        packed = (socket.inet_pton(family(address), address) for address in found)
        return any(self._listening.at(each, place.port) is not None for each in packed)


class _Lookups:
    """A connection to the name server. Each message on it starts with its length."""

    ends = (None, None)  # it has nothing to pass on once the pen has ended

    def __init__(self, direct: Direct, client: Stream) -> None:
        self._direct, self._client = direct, client

    def serve(self) -> None:
        client = self._client
        with suppress(OSError, Refusal):
            while answer := self._direct.answer(client.take(_length, opening_deadline())[2:]):
                client.write(len(answer).to_bytes(2) + answer, opening_deadline())
        client.close()

    def give_up(self, lost: int, reason: str) -> None:
        pass


def _length(data: bytes) -> int | None:
    length = 2 + int.from_bytes(data[:2])
    return length if len(data) >= length else None
