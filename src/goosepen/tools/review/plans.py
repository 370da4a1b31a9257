"""What the user wants taken back, and what will be done about it."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from goosepen.helpers.checkpoints import changes, trees, undone
from goosepen.helpers.checkpoints.changes import Trail
from goosepen.helpers.checkpoints.repository import Repository
from goosepen.helpers.checkpoints.store import Store
from goosepen.helpers.checkpoints.trees import Change
from goosepen.tools.review.opening import Opened


@dataclass
class Wish:
    """What to take back."""

    trails: dict[str, Trail]
    before: str  # a checkpoint of what to go back to
    after: str  # one of what was left
    ended: int  # when that was, in nanoseconds
    outside: Collection[str] = ()  # the paths that were changed from outside meanwhile
    even_if_gone: Collection[str] = ()  # the paths that were named, or whose redo had to wait
    begun: Collection[str] = ()  # those of an undo or a redo that was interrupted
    was_there: bool = False  # for a redo, which brings back only what the user had before the undo


@dataclass
class Plan:
    now: str  # a checkpoint
    changes: dict[str, Change] = field(default_factory=dict)  # from what is there, by path
    left: dict[str, str] = field(default_factory=dict)  # why, by path
    notes: list[str] = field(default_factory=list)
    doubtful: list[Change] = field(default_factory=list)  # the changes that a pen may have written


def to_undo(
    opened: Opened, step: int | None, paths: Sequence[str], *, only_calls: bool = False
) -> Wish:
    """`paths` are as checkpoints name them. To name a file takes back any change of it.

    With `only_calls`, all that changed between an agent's tool calls counts as the user's.
    """
    chosen = []
    for each in _from_step(opened, step):
        part = each
        if only_calls and not part.label:
            part = part.replace(changes=[], outside=[*part.changes, *part.outside])
        taken = [
            change
            for change in part.outside
            if change.path in paths
            or is_refresh(opened.store, change.path, part.before, part.after)
        ]
        outside = [change for change in part.outside if change not in taken]
        chosen.append(part.replace(changes=[*part.changes, *taken], outside=outside))
    trails = changes.trails(chosen)
    if paths:
        trails = {path: trail for path, trail in trails.items() if _is_wanted(path, trail, paths)}
    last = opened.session.checkpoints[-1]
    before = chosen[0].before if chosen else last.tree
    outside_paths = {change.path for part in chosen for change in part.outside}
    interrupted = unfinished(opened)
    begun = {change.path for change in interrupted.changes} if interrupted else set()
    named = trails.keys() if paths else set()
    return Wish(trails, before, last.tree, last.time, outside_paths, named, begun)


def between_calls(opened: Opened, step: int | None) -> list[str]:
    """The paths that count as the pen's, and changed while no tool call was under way."""
    found = set()
    for part in (each for each in _from_step(opened, step) if not each.label):
        for change in part.changes:
            above, in_git, name = change.path.partition("/.git/")
            if not in_git:
                found.add(change.path)
            elif name == "HEAD" or name.startswith(("refs/heads/", "refs/stash", "reftable/")):
                found.add(f"{above}/.git")
    return sorted(found)


def _from_step(opened: Opened, step: int | None) -> Sequence[changes.Part]:
    return changes.from_step(opened.parts, step) if step else opened.parts


def to_redo(opened: Opened, undo: undone.Undo, now: str) -> Wish:
    trails = {}
    for change in undo.changes:
        trails[change.path] = Trail(change.old)
        trails[change.path].versions.append(change.new)
    waiting, begun = trails.keys() if undo.left else (), () if undo.after else trails.keys()
    before = opened.session.checkpoints[-1].tree
    return Wish(trails, before, undo.after or now, 0, (), waiting, begun, was_there=True)


def next_to_redo(store: Store, project: str) -> undone.Undo | None:
    """The latest undo. What a redo had to leave does not block earlier ones until it has room."""
    every = undone.listed(store)
    for undo in every:
        paths = (trees.real_path(change.path, project) for change in undo.changes)
        if not (undo.left and all(map(os.path.lexists, paths))):
            return undo
    return next(iter(every), None)


def not_redone(store: Store, undo: undone.Undo, now: str) -> list[Change]:
    """The files whose version in `undo` did not come back. Git's own are no use by themselves."""
    return [
        change
        for change in undo.changes
        if change.old
        and change.old.kind in (trees.FILE, trees.LINK)
        and "/.git/" not in change.path
        and trees.look_up(store.tree, now, change.path) != change.old
    ]


def unfinished(opened: Opened) -> undone.Undo | None:
    latest = next(iter(undone.listed(opened.store)), None)
    return latest if latest and latest.session == opened.session.name and not latest.after else None


def is_refresh(store: Store, path: str, before: str, after: str) -> bool:
    """Whether `path` is an index that differs only as it does after any `git status`."""
    folder, _, name = path.rpartition("/")
    if name != "index" or ".git" not in folder:
        return False
    one, other = Repository(store, before, folder), Repository(store, after, folder)
    return one.exists and other.exists and one.staged() == other.staged()


def _is_wanted(path: str, trail: Trail, wanted: Sequence[str]) -> bool:
    """A folder on the way is wanted too, if the pen removed it or put something in its place."""
    gone = trees.is_folder(trail.versions[0]) and not trees.is_folder(trail.versions[-1])
    return any(
        f"{path}/".startswith(f"{each}/") or (gone and each.startswith(f"{path}/"))
        for each in wanted
    )
