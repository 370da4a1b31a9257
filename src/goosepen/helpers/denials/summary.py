"""Many refusals in a few lines: one entry for each rule, and one flag for each busy folder."""

import os
from collections.abc import Iterable

from goosepen.base.messages import quoted
from goosepen.helpers.denials import places
from goosepen.helpers.denials.denial import Denial, Grant
from goosepen.policy.model import HIDE, PROTECT, Rule

MAX_ENTRIES = 12
MAX_FLAGS = 6  # in one entry
_NAMED = 3  # subjects in one entry


def lines(refusals: Iterable[Denial], where: places.Places) -> list[str]:
    groups: dict[tuple[str, str, Rule | None, str | None], list[Denial]] = {}
    for refusal in refusals:
        flag = refusal.grant.flag if refusal.grant else None
        groups.setdefault((refusal.what, refusal.reason, refusal.rule, flag), []).append(refusal)
    # What ended a command is usually the last thing that it was refused.
    shown = list(groups.values())[-MAX_ENTRIES:]
    found = [line for group in shown for line in _entry(group, where)]
    if earlier := sum(map(len, groups.values())) - sum(map(len, shown)):
        found.append(f"and {earlier} earlier refusals")
    return found


def _entry(group: list[Denial], where: places.Places) -> list[str]:
    first, subjects = group[0], [refusal.subject for refusal in group]
    show = str if first.field == "call" else quoted
    named = ", ".join(map(show, subjects[:_NAMED]))
    if len(subjects) > _NAMED and first.field == "path":
        named = f"{len(subjects)} paths in {quoted(os.path.commonpath(subjects))}"
    elif len(subjects) > _NAMED:
        named += f" and {len(subjects) - _NAMED} more"
    heading = f"{first.what} {named}: {first.reason}"
    grants = _merged(group, where)
    if not grants:
        return [heading, "  no flag allows this"]
    shown = grants[:MAX_FLAGS]
    found = [heading, *(f"  first run: {grant.preparation}" for grant in shown if grant.new)]
    found.append(f"  to allow: {' '.join(map(str, shown))}")
    if len(grants) > MAX_FLAGS:
        found.append(f"  and {len(grants) - MAX_FLAGS} more flags")
    return found


def _merged(group: list[Denial], where: places.Places) -> list[Grant]:
    grants = {refusal.grant.value: refusal.grant for refusal in group if refusal.grant}
    flag, rule = next((grant.flag for grant in grants.values()), ""), group[0].rule
    if flag not in (places.READ, places.WRITE):
        return list(grants.values())
    inside = rule.path if rule and rule.kind in (HIDE, PROTECT) else "/"
    return [grants.get(path, Grant(flag, path)) for path in where.collapse(grants, inside)]
