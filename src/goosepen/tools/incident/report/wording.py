"""The lists that end a capture and a report, as lines. Whoever prints them makes them printable."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

EXPOSURES = {
    "memory": "found in memory",
    "environment": "in an environment",
    "disk": "readable on disk",
    "granted": "granted",
}
MOST_SHOWN = 12


def rotation(found: Mapping[str, Any]) -> Iterator[str]:
    yield "Rotate, most exposed first:" if found["rotate"] else "Found nothing to rotate."
    for number, entry in enumerate(found["rotate"], start=1):
        yield f"{number:3}. {entry['name']}"
        for how, places in entry["seen"].items():
            yield f"     {EXPOSURES[how]}: {'; '.join(places)}"
        yield f"     revoke: {entry['revoke']}"
    if found["never_exposed"]:
        yield "Never exposed, since they stayed behind the gate:"
    for entry in found["never_exposed"]:
        yield f"  {entry['name']}: {'; '.join(behind_gate(entry))}"
    for doubt in found["doubts"]:
        yield f"The list may be incomplete: {doubt}."


def behind_gate(entry: Mapping[str, Any]) -> list[str]:
    used, strayed = (", ".join(entry[key]) for key in ("used", "strayed"))
    parts = [f"used on {used}, so review what was done there" if used else "never used"]
    if strayed:
        parts.append(f"its stand-in, which is worthless, went to {strayed}")
    if not entry["sought"]:
        parts.append("its value was not at hand to search for")
    return parts


def missing(entries: Sequence[Mapping[str, str]]) -> Iterator[str]:
    by_reason: dict[str, list[str]] = {}
    for entry in entries:
        by_reason.setdefault(entry["reason"], []).append(entry["what"])
    lines = [f"{_some(whats)}: {why}" for why, whats in by_reason.items()]
    yield from listed("Not captured:", lines)


def listed(title: str, lines: Sequence[str]) -> Iterator[str]:
    if lines:
        yield title
        yield from (f"  {line}" for line in lines[:MOST_SHOWN])
        if len(lines) > MOST_SHOWN:
            yield f"  and {len(lines) - MOST_SHOWN} more"


def _some(names: Sequence[str], most: int = 6) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def lock(versions: Mapping[str, Any] | None) -> str:
    """For where no difference was found."""
    if not versions:
        return "Nothing was compared with a lock: the bundle has no versions."
    unread = [item["name"] for item in versions["items"] if item["state"] == "could not be read"]
    if problems := [*versions["problems"], *(f"{name} could not be read" for name in unread)]:
        return f"Not all was compared with a lock: {_some(problems)}."
    return "Nothing differs from the lock." if versions["locks"] else "There was no lock to go by."
