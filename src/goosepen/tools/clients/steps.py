"""The difference between two entries, as the smallest steps that lead from one to the other."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

ADD, REMOVE, RENAME, SET, PREPEND, DROP = "add", "remove", "rename", "set", "prepend", "drop"


@dataclass(frozen=True)
class Step:
    action: str
    table: tuple[str, ...]  # the way from the entry to the table that it changes
    key: str
    value: Any = None  # for RENAME the new key, for DROP a count of leading items
    after: str | None = None  # for ADD, the key that it follows


def between(
    old: dict[str, Any], new: dict[str, Any], table: tuple[str, ...] = ()
) -> Iterator[Step]:
    """Additions come before removals, so no table is ever empty on the way."""
    gone = [key for key in old if key not in new]
    previous = None
    for key, value in new.items():
        if key in old:
            yield from _changes(old[key], value, table, key)
        elif alike := [each for each in gone if _is_alike(old[each], value)]:
            gone.remove(alike[0])
            yield Step(RENAME, table, alike[0], key)
            yield from _changes(old[alike[0]], value, table, key)
        else:
            yield Step(ADD, table, key, value, previous)
        previous = key
    yield from (Step(REMOVE, table, key) for key in gone)


def _is_alike(old: Any, new: Any) -> bool:
    """One table is made into another, so that the comments in it stay."""
    return bool(old == new or (isinstance(old, dict) and isinstance(new, dict)))


def _changes(old: Any, new: Any, table: tuple[str, ...], key: str) -> Iterator[Step]:
    if old == new:
        return
    if old and new and isinstance(old, dict) and isinstance(new, dict):
        yield from between(old, new, (*table, key))
    elif isinstance(old, list) and isinstance(new, list) and (kept := _common_end(old, new)):
        if len(old) > kept:
            yield Step(DROP, table, key, len(old) - kept)
        if len(new) > kept:
            yield Step(PREPEND, table, key, new[:-kept])
    else:
        yield Step(SET, table, key, new)


def _common_end(old: list[Any], new: list[Any]) -> int:
    pairs = list(zip(reversed(old), reversed(new), strict=False))
    return next((count for count, (a, b) in enumerate(pairs) if a != b), len(pairs))
