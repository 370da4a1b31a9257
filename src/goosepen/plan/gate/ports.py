"""The ports that the gate has on the pen's loopback."""

from goosepen.base.errors import Refused
from goosepen.policy import hosts
from goosepen.policy.model import Policy

LOOPBACK = "127.0.0.1"
_PROXY_PORT = 61080  # above the range that Linux hands out, and no known server's


def granted(policy: Policy) -> tuple[tuple[str, int], ...]:
    """Each granted address of the host's loopback."""
    found = [
        (address, port)
        for rule in policy.hosts or ()
        if hosts.is_loopback(rule.host)
        for address in (hosts.LOCALHOST_ADDRESSES if rule.host == hosts.LOCALHOST else [rule.host])
        for port in rule.ports
    ]
    return tuple(dict.fromkeys(found))


def of_proxy(policy: Policy) -> int:
    taken = {port for _, port in granted(policy)}
    for each in policy.published:
        if both := taken & {each.port, each.host_port}:
            raise Refused(
                f"{each.origin}: port {both.pop()} cannot be both published and granted as a host"
            )
    taken |= {each.port for each in policy.published}
    if policy.method == "seatbelt":  # it has the host's own loopback, where other gates are too
        return 0
    return next(port for port in range(_PROXY_PORT, 65536) if port not in taken)
