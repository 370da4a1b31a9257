"""What the journal must know beforehand to put a pen's questions."""

from contextlib import suppress

from goosepen.base.errors import Refused
from goosepen.policy import presets
from goosepen.policy.hosts import HostRule
from goosepen.policy.model import WRITE, Policy


def registries(policy: Policy) -> dict[str, tuple[HostRule, ...]]:
    """The hosts of each preset, so that one question can offer them together."""
    found, writable = {}, [rule.path for rule in policy.of_kind(WRITE)]
    for name in presets.PRESETS:
        with suppress(Refused):  # broken settings of one tool: its hosts are offered one by one
            rules = presets.expand(
                f"@{name}", "your answer", policy.folders, policy.given, writable
            )
            if not policy.ceiling or all(map(policy.ceiling.part_of, rules)):
                found[f"@{name}"] = tuple(rules)
    return found
