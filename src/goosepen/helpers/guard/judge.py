"""Whether a pen's change to a watched file may stand. Nothing here changes anything.

It stands if all that it adds is harmless or was in a version that the user had, and it takes away
no restraint. A file that its conflict markers make unreadable is judged side by side.
"""

import os
import re
from collections.abc import Iterable, Iterator
from typing import Protocol

from goosepen.helpers.guard import formats, git
from goosepen.helpers.guard.files import Entry
from goosepen.policy import watched

_MARKERS = (b"<<<<<<< ", b"||||||| ", b"=======", b">>>>>>> ")


class Past(Protocol):
    def versions(self, path: str) -> Iterator[Entry]:
        """What the user had at `path`, the cheapest to find first."""


def objection(form: str, path: str, old: Entry | None, new: Entry | None, past: Past) -> str | None:
    """Why the change from `old` to `new` must be held. None if it may stand."""
    name = os.path.basename(path)
    if form == watched.PROMPTS and name in ("opencode.json", "opencode.jsonc"):
        form = watched.AGENT  # OpenCode adds "$schema" to it
    if old and new and old.essence == new.essence:
        return None
    if lost := _lost_restraints(form, name, old, new):
        # goosepen's own restraints hold even against an older version of the user's.
        if form == watched.SETTINGS or not (new and had(new, past.versions(path))):
            return f"it takes away {lost}"
    if new is None:
        return None
    if new.is_file and form in formats.FORMATS:
        return _new_items(form, name, new, [old] if old else [], past.versions(path))
    if new.is_file and _is_harmless(form, name, new.content):
        return None
    if had(new, past.versions(path)):
        return None
    if new.is_file and (sides := _sides(new.content)):
        known = {version.content for version in past.versions(path) if version.is_file}
        if known.issuperset(sides) and _has_plain_markers(new.content):
            return None
    if new.is_link:
        return "it is a new link"
    if new.is_file and form == watched.LOCK:
        return "it decides which code may start"
    return "it can run a program" if new.is_file else "it is too large, or cannot be read"


def had(new: Entry, versions: Iterable[Entry]) -> bool:
    """git may have changed the ends of its lines, and a file that cannot be run does no more."""
    essences = {new.essence}
    if new.is_file:
        essences |= {b"x" + new.content, new.essence.replace(b"\r\n", b"\n")}
    return any(version.essence in essences for version in versions)


def _is_harmless(form: str, name: str, content: bytes) -> bool:
    if form == watched.GIT_HOOK:
        return git.is_lfs_hook(name, content)
    if form == watched.GIT_STEPS:
        return True  # `steps` then keeps its commands to the pens
    if form == watched.GIT_OPTIONS:
        return git.has_plain_options(name, content)
    if form == watched.PROMPTS:
        return formats.is_plain_prompt(name, content) or formats.is_agents_own(name, content)
    return form == watched.TOOL_VERSIONS and formats.is_plain_tool_versions(content)


def _lost_restraints(form: str, name: str, old: Entry | None, new: Entry | None) -> str | None:
    if old is None:
        return None
    if form in (watched.LOCK, watched.FIXED):
        return None if new else "the file"
    if form not in formats.FORMATS:
        return None
    if old.is_link:
        return "the link to the settings" if form == watched.SETTINGS else None
    before = _items_if_valid(form, name, old.content)
    after: set[formats.Item] = set()
    for side in (
        (_conflict(form, name, new.content) or [new.content]) if new and new.is_file else ()
    ):
        after |= _items_if_valid(form, name, side)
    lost = [item for item in before - after if formats.is_restraint(form, item)]
    return _named(lost) or None


def _new_items(
    form: str, name: str, new: Entry, known: list[Entry], versions: Iterable[Entry]
) -> str | None:
    sides = _conflict(form, name, new.content)
    try:
        added = set().union(*(formats.items(form, name, side) for side in sides or [new.content]))
    except ValueError:
        if form == watched.PREK_TABLE and not re.search(rb"prek|\\[uUx]", new.content):
            return None
        return None if had(new, versions) else "it cannot be read as settings"
    doubtful = {item for item in added if not formats.is_harmless(form, item)}
    # A forgiving reader takes both sides of a conflict at once, so no line may be a surprise.
    lines = {line for line in _lines(new.content) if sides and not _is_plain(form, name, line)}
    remaining = iter(versions)
    while doubtful or lines:
        if (version := known.pop() if known else next(remaining, None)) is None:
            return f"it sets {_named(doubtful)}" if doubtful else "it has a conflict with new lines"
        if version.is_file:
            doubtful -= _items_if_valid(form, name, version.content)
            lines -= _lines(version.content)
    return None


def _lines(content: bytes) -> set[bytes]:
    return {line.strip().rstrip(b",") for line in content.splitlines()}


def _is_plain(form: str, name: str, line: bytes) -> bool:
    """Whether a line of a conflicted file is harmless by itself."""
    if line.startswith(_MARKERS):
        return _has_plain_markers(line)
    try:
        found = formats.items(form, name, b"{%b}" % line if ".json" in name else line)
    except ValueError:
        return line in (b"{", b"}")
    return all(formats.is_harmless(form, item) for item in found)


def _has_plain_markers(content: bytes) -> bool:
    """A marker's label is a commit's subject, and must not be a command or a setting."""
    labels = (line[7:] for line in content.splitlines() if line.startswith(_MARKERS))
    return not any(re.search(rb'["`$;&|<>{}\\]|/\*|\*/', label) for label in labels)


def _conflict(form: str, name: str, content: bytes) -> list[bytes]:
    """Its sides, unless it can be read as it is: a marker can stand in a string, or be a key."""
    try:
        formats.items(form, name, content)
    except ValueError:
        return _sides(content)
    return []


def _sides(content: bytes) -> list[bytes]:
    """The file as each side of its conflicts has it. Nothing if it has none."""
    ours, base, theirs, end = _MARKERS
    sides: dict[bytes, list[bytes]] = {ours: [], base: [], theirs: []}
    side, seen = end, set()
    for line in content.splitlines(keepends=True):
        if line.startswith(ours) or (side != end and line.startswith(_MARKERS)):
            seen.add(side := next(marker for marker in _MARKERS if line.startswith(marker)))
        else:
            for lines in sides.values() if side == end else [sides[side]]:
                lines.append(line)
    return [b"".join(lines) for marker, lines in sides.items() if marker in seen]


def _items_if_valid(form: str, name: str, content: bytes) -> set[formats.Item]:
    try:
        sides = _conflict(form, name, content) or [content]
        return set().union(*(formats.items(form, name, side) for side in sides))
    except ValueError:
        return set()


def _named(items: Iterable[formats.Item]) -> str:
    return git.listed(".".join(key).removesuffix("[]").rstrip(".") or "a task" for key, _ in items)
