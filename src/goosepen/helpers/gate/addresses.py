"""Which addresses a granted name may lead to.

The table is spelled out because `ipaddress.is_global` differs between Python's patch releases.
"""

from collections.abc import Callable, Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from goosepen.helpers.gate.refusal import Refusal
from goosepen.policy.hosts import HostRule, Target, granting

_SPECIAL = {
    "a loopback address": "127.0.0.0/8 ::1/128",
    "a private address": "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 100.64.0.0/10 fc00::/7",
    "a link-local address": "169.254.0.0/16 fe80::/10",
    "a cloud's metadata address": "168.63.129.16/32",  # Azure's; the others' are in those above
    "a reserved address": """
        0.0.0.0/8 192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 198.18.0.0/15 198.51.100.0/24
        203.0.113.0/24 224.0.0.0/3 2001::/23 2001:db8::/32 3fff::/20
        ::/3 4000::/2 8000::/1""",  # the last three: all of IPv6 but global unicast
}
_OWN = "an address of this machine"
OFFERED = ("a loopback address", "a private address", _OWN)  # no question offers another kind
_NETWORKS = [(ip_network(net), kind) for kind, nets in _SPECIAL.items() for net in nets.split()]
# IPv6 addresses that deliver to an IPv4 address, and how far from the right that sits.
_CARRIERS = [
    (ip_network("::ffff:0:0/96"), 0),  # mapped
    (ip_network("64:ff9b::/96"), 0),  # NAT64
    (ip_network("2002::/16"), 80),  # 6to4
]
_UNSPECIFIED = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def meant(host: str) -> str:
    """Servers print 0.0.0.0 as their address, and a connection to it goes to the loopback."""
    return _UNSPECIFIED.get(host, host)


def special(address: str, is_own: Callable[[str], bool]) -> str | None:
    """What kind of address this is, unless it is an ordinary one of another machine."""
    parsed = _delivered_to(ip_address(address))
    for network, kind in _NETWORKS:
        if parsed in network:
            return kind
    return _OWN if is_own(str(parsed)) else None


def permitted(
    target: Target, found: Iterable[tuple[str, str | None]], rules: Iterable[HostRule]
) -> list[str]:
    """Of the addresses found for `target`, each with its kind, those that may be connected to."""
    allowed, refusals = [], []
    for address, kind in found:
        exact = Target(address, target.port)
        if kind is None or granting(exact, rules):
            allowed.append(address)
        else:
            flag = None if address == "::" or address.startswith("0.") else exact.flag
            refusals.append(Refusal(f"it leads to {address}, {kind}", target, flag))
    if refusals and not allowed:
        raise refusals[0]
    return allowed


def _delivered_to(address: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    for network, shift in _CARRIERS:
        if address in network:
            return IPv4Address(int(address) >> shift & 0xFFFFFFFF)
    return address
