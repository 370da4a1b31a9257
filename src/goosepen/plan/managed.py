"""Applying the administrator's policy. Every pen's policy passes `held`, in `pens.pen`."""

from __future__ import annotations

from goosepen.base.paths import follow, within
from goosepen.policy import allowed
from goosepen.policy.model import HIDE, READ, SHOWN, SOCKET, USERS, WRITE, Policy, rule_for
from goosepen.policy.rules import named
from goosepen.policy.sockets import PRESETS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.policy.managed import Ceiling

_FLAGS = {READ: allowed.READ, WRITE: allowed.WRITE}


def held(policy: Policy, ceiling: Ceiling) -> Policy:
    """With no more than the ceiling allows, whoever planned it."""
    policy = _with_hidden(policy.replace(ceiling=ceiling), ceiling)
    for rule in policy.of_kind(READ, WRITE):
        is_granted = rule.asked or (rule.path == policy.project and rule.kind == WRITE)
        if is_granted and rule.source is None:
            if not ceiling.allows(_FLAGS[rule.kind], rule.path, policy):
                raise ceiling.refusal(f"{rule.origin}: cannot {rule.kind} {rule.path}")
    for rule in policy.of_kind(SOCKET):
        socket = rule.purpose if rule.purpose in PRESETS else rule.path
        if not ceiling.allows(allowed.SOCKET, socket, policy):
            raise ceiling.refusal(f"{rule.origin}: cannot connect to {socket}")
    return policy if ceiling.hosts is None else _with_hosts(policy, ceiling)


def _with_hidden(policy: Policy, ceiling: Ceiling) -> Policy:
    """Most pens hide these already. This is for the rest, and for rules that were added later."""
    rules = dict(policy.rules)
    for path in ceiling.hidden(policy):
        real = follow(path)[0]
        for rule in list(rules.values()):
            if rule.kind in (*SHOWN, SOCKET) and rule.source is None and within(rule.path, real):
                del rules[rule.path]
        if (above := rule_for(real, rules)) and above.kind in SHOWN and above.source is None:
            rules[real] = named(HIDE, path, ceiling.path, USERS)
    return policy.replace(rules=rules)


def _with_hosts(policy: Policy, ceiling: Ceiling) -> Policy:
    if policy.shares_network:  # its gate lets through all that the ceiling does
        return policy.replace(hosts=(), any_host=True)
    if policy.hosts is None:
        return policy
    left = tuple(part for rule in policy.hosts for part in ceiling.part_of(rule))
    presets = {rule.preset for rule in left if rule.preset}  # few need all of a preset's hosts
    notes = [
        f"left out {rule} ({rule.origin}), since {ceiling.forbids}"
        for rule in policy.hosts
        if not (ceiling.part_of(rule) or rule.preset in presets)
    ]
    return policy.replace(hosts=left, notes=(*policy.notes, *notes))
