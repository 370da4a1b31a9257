"""Many refusals in a few lines: one entry for each rule, and one flag for each busy folder."""

import os
from collections.abc import Iterable

from goosepen.base.messages import quoted
from goosepen.base.paths import within
from goosepen.helpers.denials import places
from goosepen.helpers.denials.denial import Denial, Grant
from goosepen.helpers.denials.offers import Offers
from goosepen.policy.model import HIDE, PROTECT, Rule

MAX_ENTRIES = 12
MAX_FLAGS = 6  # in one entry
_NAMED = 3  # subjects in one entry
_NO_FLAG = "  no flag allows this"


def lines(refusals: Iterable[Denial], offers: Offers) -> list[str]:
    groups: dict[tuple[str, str, Rule | None, str], list[Denial]] = {}
    for refusal in refusals:
        flag = refusal.grant.flag if refusal.grant else refusal.withheld
        groups.setdefault((refusal.what, refusal.reason, refusal.rule, flag), []).append(refusal)
    # What ended a command is usually the last thing that it was refused.
    shown = list(groups.values())[-MAX_ENTRIES:]
    found = [line for group in shown for line in _entry(group, offers)]
    if earlier := sum(map(len, groups.values())) - sum(map(len, shown)):
        found.append(f"and {earlier} earlier refusals")
    return found


def _entry(group: list[Denial], offers: Offers) -> list[str]:
    first, subjects = group[0], [refusal.subject for refusal in group]
    show = str if first.field == "call" else quoted
    named = ", ".join(map(show, subjects[:_NAMED]))
    if len(subjects) > _NAMED and first.field == "path":
        named = f"{len(subjects)} paths in {quoted(os.path.commonpath(subjects))}"
    elif len(subjects) > _NAMED:
        named += f" and {len(subjects) - _NAMED} more"
    heading = f"{first.what} {named}: {first.reason}"
    grants = _merged(group, offers)
    if not grants:
        return [heading, f"  not advised: {first.withheld}" if first.withheld else _NO_FLAG]
    shown = grants[:MAX_FLAGS]
    found = [
        heading,
        *(f"  first run: {grant.preparation}" for grant in shown if grant.preparation),
    ]
    label = "to use your agent instead" if first.withheld else "to allow"
    found.append(f"  {label}: {' '.join(map(str, shown))}")
    if len(grants) > MAX_FLAGS:
        found.append(f"  and {len(grants) - MAX_FLAGS} more flags")
    return found


def _merged(group: list[Denial], offers: Offers) -> list[Grant]:
    grants = {refusal.grant.value: refusal.grant for refusal in group if refusal.grant}
    flag, rule = next((grant.flag for grant in grants.values()), ""), group[0].rule
    if flag not in (places.READ, places.WRITE):
        return list(grants.values())
    inside = rule.path if rule and rule.kind in (HIDE, PROTECT) else "/"
    merged = []
    for path in offers.places.collapse(grants, inside):
        if path in grants or not offers.why_not(flag, path):
            merged.append(grants.get(path, Grant(flag, path)))
        else:
            merged += [grant for grant in grants.values() if within(grant.value, path)]
    return merged
