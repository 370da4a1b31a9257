"""A session's changes, by step and by path."""

from __future__ import annotations

import os
from itertools import pairwise

from goosepen.base.record import Record
from goosepen.helpers.checkpoints import trees
from goosepen.helpers.checkpoints.trees import Change, Entry

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from goosepen.helpers.checkpoints.sessions import Session
    from goosepen.helpers.checkpoints.store import Store


class Part(Record):
    """What changed between two checkpoints."""

    step: int  # as people count: only those that changed something. It is 0 if the pen made none
    label: str  # empty where no tool call was under way
    started: int  # nanoseconds
    ended: int
    before: str  # the two checkpoints
    after: str
    changes: list[Change]  # the pen's
    outside: list[Change]


class Trail:
    """What became of one path, since it was last changed from outside."""

    def __init__(self, found: Entry | None) -> None:
        self.versions = [found]  # the first is what the pen found, and the last what it left
        self.overtaken = False  # it was changed from outside after that


def parts(store: Store, session: Session) -> list[Part]:
    found: list[Part] = []
    number, call = 0, None
    for earlier, later in pairwise(session.checkpoints):
        marked = set(os.fsdecode(store.get(later.outside)).split("\0")) if later.outside else ()
        own: list[Change] = []
        outside: list[Change] = []
        both = (earlier.tree, later.tree)
        for change in trees.compare_checkpoints(store.tree, *both, session.left_out):
            (outside if change.path in marked else own).append(change)
        if own:
            number, call = number + (later.step != call), later.step
        if own or outside:
            span = (earlier.time, later.time, earlier.tree, later.tree)
            found.append(Part(number if own else 0, later.label, *span, own, outside))
    return found


def from_step(every: Sequence[Part], step: int) -> Sequence[Part]:
    return every[next((at for at, part in enumerate(every) if part.step >= step), len(every)) :]


def trails(chosen: Iterable[Part]) -> dict[str, Trail]:
    found: dict[str, Trail] = {}
    for part in chosen:
        for change in part.outside:
            if change.path in found:
                found[change.path].overtaken = True
        for change in part.changes:
            trail = found.get(change.path)
            if trail is None or trail.overtaken:
                trail = found[change.path] = Trail(change.old)
            trail.versions.append(change.new)
    return found


def net(chosen: Iterable[Part]) -> list[Change]:
    """From what the pen found at each path to what it left."""
    ends = ((path, t.versions[0], t.versions[-1]) for path, t in sorted(trails(chosen).items()))
    return [Change(path, old, new) for path, old, new in ends if not trees.alike(old, new)]
