"""The one path from a target to a connection: rule, lookup, address rules, connect."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING

from goosepen.helpers.gate import addresses
from goosepen.helpers.gate.config import Config
from goosepen.helpers.gate.credentials import Credentials
from goosepen.helpers.gate.refusal import Failure, Forbidden, Refusal
from goosepen.helpers.gate.shell import dial
from goosepen.helpers.gate.shell.control import Control
from goosepen.helpers.gate.shell.logins import Logins
from goosepen.helpers.gate.shell.lookup import Found, Resolver, in_hosts_file
from goosepen.helpers.gate.shell.stream import Stream
from goosepen.helpers.gate.swapping import USED
from goosepen.helpers.gate.upstream import Proxy
from goosepen.policy import hosts
from goosepen.policy.hosts import HostRule, Target
from goosepen.policy.model import OFF, STRICT

if TYPE_CHECKING:
    from goosepen.helpers.gate.shell.tls import Tls


class Link:
    """A connection to a granted target."""

    def __init__(self, target: Target, stream: Stream) -> None:
        self.target, self.stream = target, stream
        self.rules: tuple[HostRule, ...] = ()  # that held when it was opened
        self.answered: tuple[HostRule, ...] = ()  # that the person has allowed for it since
        self.private = False  # nobody on a network can read it
        self.secured = False  # the gate speaks TLS with the target
        self.forwarder: Proxy | None = None  # the proxy that takes its plain requests
        self.reused = False  # it has carried a request before
        self.notices: set[tuple[str, str]] = set()  # about secrets, already told to the journal


class Links:
    def __init__(self, config: Config, control: Control, tls: Tls) -> None:
        self.config, self.control, self.tls = config, control, tls
        self._resolver, self.logins = Resolver(), Logins(config, control)
        self.credentials = Credentials(config.own_logins)
        self._open: set[Link] = set()
        self._closing = threading.Lock()  # so that the gate's end loses no link's last event

    @property
    def rules(self) -> tuple[HostRule, ...]:
        return self.config.rules + self.control.granted

    def open(self, target: Target, *, plain: bool = False) -> Link:
        """With `plain`, it is for HTTP requests that the pen sent to the gate as its proxy."""
        proxy = self.config.upstream.proxy_for(target, plain=plain)
        if why := self.why_forbidden(target, proxy):
            raise Forbidden(why, target)
        rule, rules = self._rules_for(target)
        # Behind a proxy, this machine may be unable to look up outside names at all.
        found = self._resolver.find(target.host, keep_failure=proxy is not None)
        found = self._below_ceiling(target, found, all_needed=proxy is not None)
        if self.config.any_host:
            found = [(each, None) for each, _ in found]
        rules, address = self._with_address(target, found, rules), None
        if proxy:
            for each in found:  # the proxy may choose any of them
                addresses.permitted(target, [each], rules)
            link = self._through(proxy, target, plain)
        elif not (allowed := addresses.permitted(target, found, rules)):
            raise Failure("its name was not found")
        else:
            stream, address = dial.connect(allowed, target.port)
            link = Link(target, stream)
            link.private = hosts.is_loopback(address)
        link.rules = rules
        self._open.add(link)
        through = repr(proxy) if proxy else None
        self.control.tell("connection", target, address=address, rule=rule, proxy=through)
        return link

    def why_forbidden(self, target: Target, proxy: Proxy | None = None) -> str:
        """By the administrator's policy. It is judged first, so nobody is asked in vain."""
        if (ceiling := self.config.ceiling) is None:
            return ""
        if not ceiling.reaches(target):
            return ceiling.forbids
        if proxy and not ceiling.goes_through(Target(proxy.host, proxy.port)):
            return f"it would go through your proxy {proxy}, and {ceiling.forbids}"
        return ""

    def must_read(self, link: Link) -> bool:
        """Whether only requests that the gate has checked may go to its target."""
        if any(secret.is_for(link.target) for secret in self.config.secrets):
            return True
        whole = (rule for rule in link.rules + self.control.granted if not rule.is_narrow)
        return not (self.config.any_host or hosts.granting(link.target, whole))

    def secure(self, link: Link) -> None:
        self.tls.connect(link.stream, link.target.host)
        link.private = link.secured = True

    def close(self, link: Link, reason: str | None = None) -> None:
        """`reason` is why it did not end in order."""
        link.stream.close()
        self.tell_closed(link, reason)

    def tell_closed(self, link: Link, reason: str | None) -> None:
        """Once for each link."""
        used = ",".join(sorted(name for kind, name in link.notices.copy() if kind == USED))
        sent, received = link.stream.sent, link.stream.received
        with self._closing:
            if link in self._open:
                self._open.remove(link)
                self.control.tell(
                    "closed", link.target, sent=sent, received=received, secrets=used, reason=reason
                )

    def _rules_for(self, target: Target) -> tuple[str, tuple[HostRule, ...]]:
        """The rule that grants it, and all that hold for this connection."""
        if rule := hosts.granting(target, rules := self.rules):
            self._check_flow(target, is_named="*" not in rule.host)
            return str(rule), rules
        if self.config.any_host:
            self._check_flow(target, is_named=hosts.is_loopback(target.host))
            return "the open profile", rules
        why_not = hosts.why_not(target, rules)
        if self.config.asks and addresses.may_ask_about(target.host):
            answer = self.control.ask(target, address=in_hosts_file(target.host))
            if rule := hosts.granting(target, rules := self.rules + answer.rules):
                return str(rule), rules
            why_not = f"{why_not}, and {answer.why_not}"
        raise Refusal(why_not, target, target.flag)

    def _below_ceiling(self, target: Target, found: Found, *, all_needed: bool) -> Found:
        """As under any list of hosts, an address that is not public must be listed itself."""
        if (ceiling := self.config.ceiling) is None or ceiling.hosts is None:
            return found
        named = [rule for rule in ceiling.hosts if rule.host != hosts.ANY_PUBLIC]
        left = [e for e in found if not e[1] or hosts.granting(Target(e[0], target.port), named)]
        if len(left) < len(found) and (all_needed or not left):
            address, kind = next(each for each in found if each not in left)
            why = f"it leads to {address}, {kind}, and {ceiling.forbids}"
            raise Forbidden(f"{why} until that address is listed too", target)
        return left

    def _check_flow(self, target: Target, *, is_named: bool) -> None:
        if self.config.flows == STRICT or not (self.config.flows == OFF or is_named):
            if why_held := self.control.check(target):
                raise Refusal(why_held, target)

    def _with_address(
        self, target: Target, found: Found, rules: tuple[HostRule, ...]
    ) -> tuple[HostRule, ...]:
        """A name that leads only into the user's own machine or network takes a second yes."""
        if not (self.config.asks and found and found[0][1] in addresses.OFFERED):
            return rules
        for address, kind in found:
            if kind is None or hosts.granting(Target(address, target.port), rules):
                return rules
        return rules + self.control.ask(Target(found[0][0], target.port), name=target.host).rules

    def _through(self, proxy: Proxy, target: Target, plain: bool) -> Link:
        found = [address for address, _ in self._resolver.find(proxy.host)]
        if not found:
            raise Failure(f"your proxy, {proxy}, was not found")
        try:
            link = Link(target, dial.connect(found, proxy.port)[0])
        except Failure as failure:
            raise Failure(f"your proxy, {proxy}: {failure.reason}") from None
        try:
            if proxy.scheme == "https":
                self.tls.connect(link.stream, proxy.host)
            if plain and not proxy.is_socks:  # many proxies allow CONNECT to port 443 alone
                link.forwarder = proxy
            else:
                dial.tunnel_through(link.stream, proxy, target)
        except BaseException:
            link.stream.socket.close()
            raise
        return link
