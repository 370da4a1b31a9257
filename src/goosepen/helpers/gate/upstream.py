"""The user's own proxy, from the usual variables, and which targets go through it."""

from __future__ import annotations

from goosepen.base.errors import Refused
from goosepen.base.record import Record
from goosepen.policy import hosts
from goosepen.policy.hosts import Target

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}
_LONGEST_SOCKS_LOGIN = 255


class Proxy(Record):
    scheme: str
    host: str
    port: int
    login: tuple[bytes, bytes] | None = None

    @property
    def is_socks(self) -> bool:
        return self.scheme.startswith("socks")

    def __repr__(self) -> str:
        return f"{self.scheme}://{hosts.join(self.host, self.port)}"


class Upstream(Record):
    plain: Proxy | None = None  # for plain HTTP
    tunnels: Proxy | None = None
    exempt: tuple[str, ...] = ()  # the entries of no_proxy

    def proxy_for(self, target: Target, *, plain: bool) -> Proxy | None:
        proxy = self.plain if plain or target.port == 80 else self.tunnels
        if proxy is None or hosts.is_loopback(target.host):
            return None
        return None if any(_exempts(entry, target) for entry in self.exempt) else proxy


def from_environment(given: Mapping[str, str]) -> Upstream:
    def proxy(kind: str) -> Proxy | None:
        names = (f"{kind}_proxy", f"{kind.upper()}_PROXY", "all_proxy", "ALL_PROXY")
        return next((_parse(name, given[name]) for name in names if given.get(name)), None)

    exempt = given.get("no_proxy") or given.get("NO_PROXY") or ""
    return Upstream(proxy("http"), proxy("https"), tuple(exempt.lower().replace(",", " ").split()))


def _parse(variable: str, url: str) -> Proxy:
    """The URL is never quoted: it may hold a password."""
    scheme, _, rest = url.strip().rpartition("://")
    scheme = scheme.lower() or "http"
    if scheme not in _PORTS:
        raise Refused(f"{variable}: the gate can use an http, https or socks5 proxy, and no other")
    userinfo, _, place = rest.rpartition("@")
    try:
        where = hosts.parse_target(place.partition("/")[0], _PORTS[scheme])
    except hosts.BadHost as error:
        raise Refused(f"{variable}: cannot use this proxy: {error}") from None
    proxy = Proxy(scheme, where.host, where.port)
    if not userinfo:
        return proxy
    from urllib.parse import unquote_to_bytes

    user, _, password = userinfo.encode("utf-8", "surrogateescape").partition(b":")
    login = (unquote_to_bytes(user), unquote_to_bytes(password))
    if proxy.is_socks and max(map(len, login)) > _LONGEST_SOCKS_LOGIN:
        raise Refused(f"{variable}: the login is too long for SOCKS5")
    return proxy.replace(login=login)


def _exempts(entry: str, target: Target) -> bool:
    """An entry is `*`, a name with all below it, an address or a network, maybe with a port."""
    if entry == "*":
        return True
    try:
        if "/" in entry or (entry.count(":") > 1 and "[" not in entry):
            from ipaddress import ip_address, ip_network

            return ip_address(target.host) in ip_network(entry, strict=False)
        written, port = hosts.split(entry.lstrip("*."))
        host = hosts.canonical(written)
    except ValueError:
        return False
    return port in (None, target.port) and (target.host == host or target.host.endswith(f".{host}"))
