"""Hosts as the user grants them and as a pen asks for them. One parser reads both.

A host has one canonical text, and the gate looks up and connects to that text, never to the one
it was sent. A spelling that two programs could read differently is refused.

A rule is HOST[:PORT][/PATH][:WORDS]. `scopes` reads the last two parts, and matches requests.
"""

from __future__ import annotations

from goosepen.base.errors import Refused
from goosepen.base.record import Record
from goosepen.policy.variables import looks_secret

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

WEB_PORTS = (80, 443)  # what a rule with no port grants
ANY_PUBLIC = "*"  # as the host of a rule
LOCALHOST = "localhost"  # never looked up: it stands for these two
LOCALHOST_ADDRESSES = ("127.0.0.1", "::1")
READ, AUDIT, CLONE, ANY_LOGIN = "read", "audit", "clone", "any-login"  # words of a rule
PUBLISH = "publish"  # after a preset

_LONGEST_NAME, _LONGEST_LABEL = 253, 63
_DIGITS = "0123456789"
_IN_LABEL = frozenset(f"abcdefghijklmnopqrstuvwxyz{_DIGITS}-_")
_IN_IPV6 = frozenset(f"abcdef{_DIGITS}:.")
_MAPPED = bytes(10) + b"\xff\xff"


class BadHost(ValueError):
    """Says what is wrong, and never quotes the text."""


class Target(Record):
    """Where one connection is to go."""

    host: str  # canonical: a name in lower case, or an address with no brackets
    port: int

    def __str__(self) -> str:
        return join(self.host, self.port)

    @property
    def rule(self) -> str:
        """The rule that grants it."""
        plain = self.port in WEB_PORTS and not is_loopback(self.host)
        return join(self.host, None if plain else self.port)

    @property
    def flag(self) -> str:
        return flag(self.rule)


class HostRule(Record):
    host: str  # as in a Target, or `*.suffix`, or ANY_PUBLIC
    port: int | None
    origin: str
    last_port: int | None = None  # of a range, which only the loopback can have
    path: str = ""
    access: tuple[str, ...] = ()  # methods, and words such as READ
    branches: tuple[str, ...] = ()  # the patterns of those that may be pushed to
    preset: str = ""  # the one that holds it to installing

    def __str__(self) -> str:
        last = f"-{self.last_port}" if self.last_port else ""
        return join(self.host, self.port) + last + self.scope

    @property
    def scope(self) -> str:
        """What is written after the host and the port."""
        words = [*self.access, f"push={','.join(self.branches)}"] if self.branches else self.access
        return self.path + (f":{','.join(words)}" if words else "")

    @property
    def is_narrow(self) -> bool:
        """Whether it grants only some requests, so that the gate must read each."""
        return bool(self.path or self.branches or set(self.access) - {ANY_LOGIN})

    @property
    def extends_secrets(self) -> bool:
        """Whether its host's secrets go with it, if the person allowed it after the start."""
        return self.is_narrow and not (self.preset or self.host.startswith("*"))

    def covers(self, other: HostRule) -> bool:
        """Whether it names the other's host, on one of its ports."""
        return any(self.grants(Target(other.host, port)) for port in other.ports)

    @property
    def ports(self) -> Sequence[int]:
        if self.port is None:
            return WEB_PORTS
        return range(self.port, self.last_port + 1) if self.last_port else (self.port,)

    def names(self, host: str) -> bool:
        if self.host == ANY_PUBLIC:  # the gate checks where a name leads
            return host != LOCALHOST and not is_address(host)
        if self.host.startswith("*."):
            return host.endswith(self.host[1:])  # no address ends as a name may
        return same_host(self.host, host)

    def grants(self, target: Target) -> bool:
        if target.port not in self.ports:
            return False
        if self.host == ANY_PUBLIC and is_address(target.host):
            from goosepen.policy.addresses import kind_of

            return kind_of(target.host) is None
        return self.names(target.host)


class LoginFile(Record):
    """Where an agent keeps its own sign-in, and how it renews that."""

    path: str  # of a JSON file, with no symbolic link in it
    table: tuple[str, ...]  # the way to the next three keys
    access: str
    refresh: str
    expires: str  # in milliseconds since 1970. If it is empty, the access token says
    token_url: str
    client_id: str
    sends_json: bool = False
    client_secret: str = ""  # a pattern, which finds it in the scripts of `program`
    program: str = ""  # a folder


class Kept(Record):
    """The sign-in that one of a pen's secrets stands for."""

    folder: str
    audience: str
    advice: str  # what the person should do if there is none
    note: str = ""  # to be left in the folder then, for whatever makes one
    file: LoginFile | None = None  # if it is an agent's. Then `folder` has only the lock


class SecretRule(Record):
    name: str  # of the variable
    host: HostRule
    origin: str
    kept: Kept | None = None  # if its value is a sign-in's token
    reads_only: bool = False  # it is sent only with GET and HEAD
    beside: tuple[str, ...] = ()  # headers' values that the user's settings send there too
    seed: bytes = b""  # for a stand-in that is the same in each session

    def __str__(self) -> str:
        return f"{self.name}@{self.host}"


class Published(Record):
    """A port of the pen's loopback that also answers on the host's."""

    host_port: int
    port: int
    origin: str

    def __str__(self) -> str:
        return str(self.port) if self.host_port == self.port else f"{self.host_port}:{self.port}"


def flag(rule: str, secret: str = "") -> str:
    text = f"{secret}@{rule}" if secret else rule
    quoted = f"'{text}'" if any(c in text for c in "[*$!") else text
    return f"--secret {quoted}" if secret else f"--allow-host {quoted}"


def parse(text: str, origin: str, *, whole: bool = False) -> HostRule:
    """With `whole`, it is for a place where only a host and a port can be checked."""
    try:
        return _host_rule(text, origin) if whole else _rule(text, origin)
    except BadHost as error:
        may_hold_login = any(c in text.replace("push=", "") for c in "@?=")
        quoted = "" if may_hold_login else f" {text[:300]!r}"
        raise Refused(f"{origin}: cannot use the host{quoted}: {error}") from None


def parse_secret(text: str, origin: str) -> SecretRule:
    """No part of `text` is quoted in an error: it may be the value, given by mistake."""
    name, at, host = text.partition("@")
    if not (at and name.isascii() and name.isidentifier()) or looks_secret("", name):
        raise Refused(
            f"{origin}: a secret is written NAME@HOST[:PORT], where NAME is the environment "
            "variable that holds it, not its value"
        )
    try:
        if (rule := _rule(host, origin)).host == ANY_PUBLIC:
            raise BadHost("* would give it to every host; name the one that it is for")
        return SecretRule(name, rule, origin)
    except BadHost as error:
        raise Refused(f"{origin}: cannot use the host of a secret: {error}") from None


def parse_publish(text: str, origin: str) -> Published:
    outside, colon, inside = text.partition(":")
    try:
        return Published(parse_port(outside), parse_port(inside if colon else outside), origin)
    except BadHost:
        raise Refused(
            f"{origin}: cannot publish {text[:40]!r}: write PORT or OUTER:PORT, each from 1 to "
            "65535. It is always published on 127.0.0.1"
        ) from None


def granting(target: Target, rules: Iterable[HostRule]) -> HostRule | None:
    return next((rule for rule in rules if rule.grants(target)), None)


def can_vouch(patterns: Iterable[str], host: str) -> bool:
    """Whether a gate's authority for `patterns`, which are the hosts of rules, covers `host`."""
    return any(each == ANY_PUBLIC or HostRule(each, None, "").names(host) for each in patterns)


def why_not(target: Target, rules: Iterable[HostRule]) -> str:
    """For a target that no rule grants."""
    spans: set[tuple[int, int]] = set()
    for rule in (rule for rule in rules if rule.names(target.host)):
        if rule.last_port:
            spans.add((rule.ports[0], rule.last_port))
        else:
            spans.update((port, port) for port in rule.ports)
    if not spans:
        return "no rule grants this host"
    ports = [str(first) if first == last else f"{first}-{last}" for first, last in sorted(spans)]
    return f"this host is granted only on port {', '.join(ports)}"


def parse_target(text: str, usual_port: int | None = None) -> Target:
    host, port = split(text)
    if (port := port or usual_port) is None:
        raise BadHost("the port is missing")
    return Target(canonical(host), port)


def split(text: str) -> tuple[str, int | None]:
    """The host of HOST[:PORT], not yet checked, and the port."""
    if "/" in text or "@" in text:
        raise BadHost("write HOST or HOST:PORT, with no scheme, login, path or prefix length")
    if text.startswith("["):
        host, bracket, rest = text[1:].partition("]")
        if not bracket or ":" not in host or rest[:1] not in ("", ":"):
            raise BadHost("brackets are for an IPv6 address, as in [::1]:8080")
        return host, parse_port(rest[1:]) if rest else None
    host, colon, port = text.partition(":")
    if ":" in port:
        raise BadHost("an IPv6 address goes in brackets, as in [::1]:8080")
    return host, parse_port(port) if colon else None


def parse_port(text: str) -> int:
    if not (text.isascii() and text.isdigit() and text[0] != "0" and int(text[:6]) < 65536):
        raise BadHost("a port is a number from 1 to 65535")
    return int(text)


def canonical(host: str) -> str:
    if not host.isascii():
        # The two versions of IDNA turn some names into different hosts.
        raise BadHost("write an international name in its ASCII form, which starts with xn--")
    host = host.lower()
    if ":" in host:
        return _ipv6(host)
    labels = host.removesuffix(".").split(".")
    # Resolvers read 127.1, 0x7f000001 and 0177.0.0.1 as addresses, and not all alike.
    if labels[-1].isdigit() or labels[-1].startswith("0x"):
        parts = host.split(".")
        if len(parts) != 4 or not all(_is_octet(part) for part in parts):
            raise BadHost("an IPv4 address is four decimal numbers, with no leading zeros")
        return host
    if not all(_IN_LABEL.issuperset(label) and label[:1] not in ("", "-") for label in labels):
        raise BadHost("a name is letters, digits, - and _, with single dots between its parts")
    name = ".".join(labels)
    if len(name) > _LONGEST_NAME or max(map(len, labels)) > _LONGEST_LABEL:
        raise BadHost(f"a name has at most {_LONGEST_NAME} characters, {_LONGEST_LABEL} in a part")
    return name


def is_address(host: str) -> bool:
    """Here and below, `host` is canonical."""
    return ":" in host or host.rpartition(".")[2].isdigit()


def is_loopback(host: str) -> bool:
    return host in (LOCALHOST, "::1") or (host.startswith("127.") and is_address(host))


def same_host(one: str, other: str) -> bool:
    if LOCALHOST in (one, other):
        return {one, other} <= {LOCALHOST, *LOCALHOST_ADDRESSES}
    return one == other


def join(host: str, port: int | None) -> str:
    text = f"[{host}]" if ":" in host else host
    return text if port is None else f"{text}:{port}"


def _rule(text: str, origin: str) -> HostRule:
    if "://" in text:
        raise BadHost("write HOST[:PORT][/PATH], with no scheme or login")
    rest, colon, words = text.rpartition(":")
    has_words = bool(colon) and words[:1].isalpha() and "]" not in words
    if not has_words or (":" in rest.partition("/")[0].rpartition("]")[2].partition(":")[2]):
        rest, has_words = text, False  # the colons are a port's, or an IPv6 address's
    host, slash, path = rest.partition("/")
    rule = _host_rule(host, origin)
    if not (slash or has_words):
        return rule
    if {22, 9418} & set(rule.ports):
        raise BadHost(
            "the gate cannot read SSH or git://, so it can grant such a port only whole; "
            "use the host's https:// address"
        )
    if is_address(rule.host) and path.isdigit():
        raise BadHost("write one address, with no prefix length")
    from goosepen.policy import narrowing

    known = (READ, AUDIT, CLONE, ANY_LOGIN)
    try:
        path, access, branches = narrowing.parse(slash + path, words if has_words else None, known)
    except ValueError as error:
        raise BadHost(str(error)) from None
    return rule.replace(path=path, access=access, branches=branches)


def _host_rule(text: str, origin: str) -> HostRule:
    before, _, ports = text.rpartition(":")
    first, dash, last = ports.partition("-")
    if before and dash and first.isdigit():
        rule, last_port = _host_rule(f"{before}:{first}", origin), parse_port(last)
        if rule.host.startswith("*") or not is_loopback(rule.host):
            raise BadHost("a range of ports is only for this machine, as in localhost:3000-3999")
        if last_port <= rule.ports[0]:
            raise BadHost("a range goes from the lower port to the higher")
        return rule.replace(last_port=last_port)
    written, port = split(text)
    if written == ANY_PUBLIC:
        return HostRule(written, port, origin)
    star = "*." if written.startswith("*.") else ""
    if "*" in written[len(star) :]:
        raise BadHost("* stands alone, or as the whole first part of a name, as in *.example.com")
    host = canonical(written[len(star) :])
    if star and is_address(host):
        raise BadHost("* goes before a name, not an address")
    if host == "::" or (host.startswith("0.") and is_address(host)):
        raise BadHost("that is no machine's address; for this machine, write 127.0.0.1:PORT")
    if port is None and not star and is_loopback(host):
        raise BadHost(f"this machine is granted by port, as in {join(host, 8080)} or :3000-3999")
    return HostRule(star + host, port, origin)


def _is_octet(text: str) -> bool:
    return text.isdigit() and len(text) <= 3 and str(int(text)) == text and int(text) < 256


def _ipv6(text: str) -> str:
    import socket

    try:
        if not _IN_IPV6.issuperset(text):
            raise OSError
        packed = socket.inet_pton(socket.AF_INET6, text)
    except OSError:
        raise BadHost("that is not an IPv6 address, or it has a zone (%)") from None
    if packed.startswith(_MAPPED):  # the kernel connects to these over IPv4
        return ".".join(map(str, packed[12:]))
    return socket.inet_ntop(socket.AF_INET6, packed)
