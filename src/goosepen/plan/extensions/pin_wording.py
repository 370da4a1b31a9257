"""An extension's pins in words, and what it has changed."""

import difflib
from collections.abc import Iterator, Sequence

from goosepen.base.errors import Refused
from goosepen.base.messages import quoted
from goosepen.helpers.journal import pins
from goosepen.helpers.journal.pins import Pins, subject
from goosepen.policy.folders import Folders

_MOST_LINES_COMPARED = 2000  # comparing takes the square of this; longer texts are shown whole


def as_data(name: str, folders: Folders) -> dict[str, object]:
    try:
        found = pins.of_name(name, folders)
    except Refused as error:
        return {"error": str(error)}
    withheld = (key for each in found for key in each.withheld)
    return {
        "tools": _tools(found),
        "withheld": [{"kind": kind, "name": tool} for kind, tool in withheld],
        "flags": [
            dict(zip(("kind", "name", "reason"), flag, strict=True))
            for each in found
            for flag in each.flags
        ],
    }


def summary(name: str, folders: Folders, *, only_warnings: bool = False) -> list[str]:
    try:
        found = pins.of_name(name, folders)
    except Refused as error:
        return [str(error)]
    lines = [f"pinned tools: {', '.join(_tools(found))}"] if _tools(found) else []
    lines = [] if only_warnings else lines
    if withheld := [subject(*key) for each in found for key in each.withheld]:
        how = f"`goosepen ext approve {quoted(name)}`"
        lines.append(f"withheld until {how}: {', '.join(dict.fromkeys(withheld))}")
    flags = (f"{subject(kind, tool)} {why}" for each in found for kind, tool, why in each.flags)
    return [*lines, *dict.fromkeys(flags)]


def difference(of: Pins) -> Iterator[str]:
    """Each line of the extension's own is indented, so that it cannot pass for one of ours."""
    for key, new in of.withheld.items():
        old = of.pinned.get(key)
        yield f"{subject(*key)} {'has changed' if old else 'is new'}:"
        lines = _compared(old.text.splitlines() if old else [], new.text.splitlines())
        yield from (f"  {line}" for line in lines or ["(only where a secret is masked)"])
        yield from (f"warning: it {why}" for *flagged, why in of.flags if (*flagged,) == key)


def _compared(old: list[str], new: list[str]) -> list[str]:
    if not old or max(len(old), len(new)) > _MOST_LINES_COMPARED:
        return [*(f"-{line}" for line in old), *(f"+{line}" for line in new)]
    lines = list(difflib.unified_diff(old, new))[3:]
    return ["..." if line.startswith("@@") else line for line in lines]


def _tools(found: Sequence[Pins]) -> list[str]:
    return sorted({name for each in found for kind, name in each.pinned if kind == "tool"})
