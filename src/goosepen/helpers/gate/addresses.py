"""Which addresses a granted name may lead to."""

from collections.abc import Callable, Iterable
from ipaddress import ip_address

from goosepen.helpers.gate.refusal import Refusal
from goosepen.policy import hosts
from goosepen.policy.addresses import delivered_to, kind_of
from goosepen.policy.hosts import ANY_PUBLIC, HostRule, Target, granting, is_address

_OWN = "an address of this machine"
OFFERED = ("a loopback address", "a private address", _OWN)  # no question offers another kind
_UNSPECIFIED = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def meant(host: str) -> str:
    """Servers print 0.0.0.0 as their address, and a connection to it goes to the loopback."""
    return _UNSPECIFIED.get(host, host)


def special(address: str, is_own: Callable[[str], bool]) -> str | None:
    """What kind of address this is, unless it is an ordinary one of another machine."""
    if kind := kind_of(address):
        return kind
    return _OWN if is_own(str(delivered_to(ip_address(address)))) else None


def may_ask_about(host: str) -> bool:
    """Cloud libraries try the metadata address unbidden, and a yes would give away a role."""
    return not is_address(host) or kind_of(host) in (None, *OFFERED)


def permitted(
    target: Target, found: Iterable[tuple[str, str | None]], rules: Iterable[HostRule]
) -> list[str]:
    """Of the addresses found for `target`, each with its kind, those that may be connected to."""
    allowed, refusals = [], []
    rules = [rule for rule in rules if rule.host != ANY_PUBLIC]  # it cannot tell this machine's
    own = [rule for rule in rules if rule.grants(target)]
    for address, kind in found:
        exact = Target(address, target.port)
        if kind is None or granting(exact, rules):
            allowed.append(address)
        else:
            flag = None if address == "::" or address.startswith("0.") else exact.flag
            if flag and all(rule.is_narrow for rule in own):  # or the pen could go by the address
                flag = hosts.flag(exact.rule + own[0].scope) if own else flag
            refusals.append(Refusal(f"it leads to {address}, {kind}", target, flag))
    if refusals and not allowed:
        raise refusals[0]
    return allowed
