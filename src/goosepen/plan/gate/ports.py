"""The ports that the gate has on the pen's loopback."""

from goosepen.base.errors import Refused
from goosepen.policy import hosts
from goosepen.policy.model import Policy

LOOPBACK = "127.0.0.1"
_PROXY_PORT = 61080  # above the range that Linux hands out, and no known server's
_LONGEST_RANGE, _FIRST_HANDED_OUT = 1000, 49152  # on macOS


def granted(policy: Policy) -> tuple[tuple[str, int], ...]:
    """Each port of the host's loopback that is granted by itself, and so is not the pen's."""
    found = [
        (address, port)
        for rule in policy.hosts or ()
        if hosts.is_loopback(rule.host) and not rule.last_port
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
        _check_ranges(policy)
        return 0
    return next(port for port in range(_PROXY_PORT, 65536) if port not in taken)


def _check_ranges(policy: Policy) -> None:
    """A Seatbelt profile names each port, and other pens' gates have those that macOS hands out."""
    for rule in policy.hosts or ():
        if len(rule.ports) > _LONGEST_RANGE or (rule.last_port or 0) >= _FIRST_HANDED_OUT:
            raise Refused(
                f"{rule.origin}: cannot grant {rule}: on macOS a range has at most "
                f"{_LONGEST_RANGE} ports, all below {_FIRST_HANDED_OUT}"
            )
