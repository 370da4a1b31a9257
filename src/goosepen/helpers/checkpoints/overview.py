"""Sorting changes into ordinary files, rebuildable folders, and git's own records."""

from __future__ import annotations

from goosepen.base.record import Record
from goosepen.helpers.checkpoints import trees

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from goosepen.helpers.checkpoints.store import Store
    from goosepen.helpers.checkpoints.trees import Change

# What git writes in its folder as it works. Anything else there, such as a hook, is a file.
_RECORDS = frozenset(
    (
        *("objects", "refs", "reftable", "logs", "lfs", "rr-cache", "worktrees", "modules"),
        *("index", "packed-refs", "shallow", "description", "branches", "gc.pid", "gc.log"),
        *("rebase-merge", "rebase-apply", "sequencer", "gitdir", "commondir", "AUTO_MERGE"),
    )
)
_RECORD_ENDINGS = ("HEAD", "MSG", "_MODE", "_RR", ".lock")


class Overview(Record):
    files: list[Change]  # folders among them only where that says something of its own
    rebuildable: dict[str, list[Change]]  # by folder
    git: dict[str, list[Change]]  # by git folder


class Places:
    """Which special folder a path is in, according to any of some checkpoints."""

    def __init__(self, store: Store, checkpoints: Iterable[str]) -> None:
        self._store, self._checkpoints = store, set(checkpoints)
        self._known: dict[str, tuple[str | None, str | None]] = {"": (None, None)}

    def of(self, change: Change) -> tuple[str | None, str | None]:
        """The highest rebuildable folder and the nearest git folder, either of which it may be."""
        kinds = {entry.kind for entry in (change.old, change.new) if entry}
        is_file = kinds.isdisjoint((*trees.FOLDERS, trees.SKIPPED))
        built, git = self._of_folder(change.path.rpartition("/")[0] if is_file else change.path)
        return built, git

    def _of_folder(self, path: str) -> tuple[str | None, str | None]:
        if path not in self._known:
            built, git = self._of_folder(path.rpartition("/")[0])
            load = self._store.tree
            found = [e for c in self._checkpoints if (e := trees.look_up(load, c, path))]
            kinds = {entry.kind for entry in found}
            if not built and kinds and kinds <= {trees.BUILT, trees.SKIPPED}:
                built = path
            if git or path.endswith((".git", "/.bare")):
                listings = [load(entry.ref) for entry in found if trees.is_folder(entry)]
                if any("HEAD" in n and ("objects" in n or "commondir" in n) for n in listings):
                    git = path
            self._known[path] = built, git
        return self._known[path]


def of(store: Store, changes: Sequence[Change], before: str, after: str) -> Overview:
    places, overview = Places(store, (before, after)), Overview([], {}, {})
    parents = {change.path.rpartition("/")[0] for change in changes}
    for change in changes:
        built, git = places.of(change)
        kinds = {entry.kind for entry in (change.old, change.new) if entry}
        if built:
            overview.rebuildable.setdefault(built, []).append(change)
        elif git and is_record(change.path[len(git) + 1 :]):
            overview.git.setdefault(git, []).append(change)
        elif (change.old and change.new) or kinds != {trees.FOLDER} or change.path not in parents:
            overview.files.append(change)
    return overview


def is_record(path: str) -> bool:
    """`path` is relative to the git folder."""
    top = path.partition("/")[0]
    if path in ("", "hooks", "info", "info/refs") or top.startswith(("sharedindex.", "BISECT_")):
        return True
    if path == "objects/info/alternates":
        return False
    is_sample = top == "hooks" and path.endswith(".sample")
    return is_sample or top in _RECORDS or top.endswith(_RECORD_ENDINGS)


def touches_history(folder: str, changes: Iterable[Change]) -> bool:
    """Whether it is worth reading the repository. `git status` rewrites the index all the time."""
    watched = tuple(f"{folder}/{name}" for name in ("HEAD", "refs/", "reftable/", "packed-refs"))
    objects = f"{folder}/objects/"
    return any(
        c.path.startswith(watched) or (c.old and c.path.startswith(objects)) for c in changes
    )


def shown(path: str) -> str:
    return path.removeprefix("./")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"
