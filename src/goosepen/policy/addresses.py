"""Which addresses are public.

The table is spelled out because `ipaddress.is_global` differs between Python's patch releases.
"""

from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

# What names resolve to in a pen. Programs that fetch URLs refuse every range that is set aside, so
# these are public in form, from a block with no public services. The gate counts them as reserved.
STAND_INS = ip_network("28.198.0.0/15")
_SPECIAL = {
    "a loopback address": "127.0.0.0/8 ::1/128",
    "a private address": "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 100.64.0.0/10 fc00::/7",
    "a link-local address": "169.254.0.0/16 fe80::/10",
    "a cloud's metadata address": "168.63.129.16/32",  # Azure's; the others' are in those above
    "a reserved address": f"""
        0.0.0.0/8 192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 198.18.0.0/15 198.51.100.0/24
        203.0.113.0/24 224.0.0.0/3 2001::/23 2001:db8::/32 3fff::/20 {STAND_INS}
        ::/3 4000::/2 8000::/1""",  # the last three: all of IPv6 but global unicast
}
_NETWORKS = [(ip_network(net), kind) for kind, nets in _SPECIAL.items() for net in nets.split()]
# IPv6 addresses that deliver to an IPv4 address, and how far from the right that sits.
_CARRIERS = [
    (ip_network("::ffff:0:0/96"), 0),  # mapped
    (ip_network("64:ff9b::/96"), 0),  # NAT64
    (ip_network("2002::/16"), 80),  # 6to4
]


def kind_of(address: str) -> str | None:
    """In words. None for a public one."""
    parsed = delivered_to(ip_address(address))
    return next((kind for network, kind in _NETWORKS if parsed in network), None)


def delivered_to(address: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    for network, shift in _CARRIERS:
        if address in network:
            return IPv4Address(int(address) >> shift & 0xFFFFFFFF)
    return address
