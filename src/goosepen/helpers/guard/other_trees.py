"""Keeping the user's other work trees usable, where no mount protects their state.

A work tree outside the project has its HEAD and index in the project's git folder. When a pen runs
`git worktree remove`, git fails to delete the tree, and then deletes that state all the same. The
user's own git deletes the tree first. So state that has gone while its tree stands is put back, as
it was last seen. A mere change is left, since the user may make one at any moment.
"""

from __future__ import annotations

import os
import time

from goosepen.base.errors import reason
from goosepen.base.paths import entries, parent
from goosepen.helpers.guard import files
from goosepen.policy.hidden import MAX_INDEX_BYTES
from goosepen.policy.model import OTHER_WORK_TREE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.helpers.guard.interface import Brief

_POINTERS = ("gitdir", "commondir")  # only as they were before the pen started
_STATE = ("HEAD", "index", "logs/HEAD")
_DELETING_SECONDS = 1  # git may go on to delete more after a look
_MOST_FILES = 100  # of one work tree; git keeps only a few reftables


class OtherTrees:
    def __init__(self, brief: Brief) -> None:
        rules = () if brief.means.protects else brief.rules.values()
        paths = [rule.path for rule in rules if rule.purpose == OTHER_WORK_TREE]
        self._trees = [_Tree(parent(path)) for path in paths if path.endswith("/gitdir")]

    def check(self) -> list[str]:
        """Returns what to say."""
        return [note for tree in self._trees if (note := tree.check())]


class _Tree:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._kept: dict[str, files.Entry] = {}  # by path
        self._stamps: dict[str, tuple[int, int]] = {}
        self._damaged: float | None = None  # when that was last seen
        self._remember([f"{folder}/{name}" for name in _POINTERS] + self._state())
        named = self._kept.get(f"{folder}/gitdir")
        self._dot_git = os.path.join(folder, os.fsdecode(named.content).strip()) if named else ""

    def check(self) -> str | None:
        needed = (f"{self._folder}/{name}" for name in ("HEAD", *_POINTERS))
        if not all(map(os.path.lexists, needed)):
            self._damaged = time.monotonic()
        elif self._damaged is None:
            self._remember(self._state())
            return None
        elif time.monotonic() > self._damaged + _DELETING_SECONDS:
            self._damaged = None
        if not os.path.isfile(self._dot_git):
            return None
        what = f"git's record of the work tree {os.path.normpath(parent(self._dot_git))}"
        try:
            for path, entry in self._kept.items():
                if not os.path.lexists(path):
                    files.replace(path, entry)
        except OSError as error:
            return f"cannot put back {what}: {reason(error)}. `goosepen undo` has it"
        return f"put back {what}, which a pen had deleted. Remove that work tree outside the pen"

    def _state(self) -> list[str]:
        tables = [entry.path for entry in entries(f"{self._folder}/reftable")]
        return [f"{self._folder}/{name}" for name in _STATE] + tables[:_MOST_FILES]

    def _remember(self, paths: list[str]) -> None:
        """What is missing keeps its last version, since a deletion may be under way."""
        for path in paths:
            try:
                stamp = (info := os.lstat(path)).st_ino, info.st_ctime_ns
                if self._stamps.get(path) == stamp or path.endswith(".lock"):
                    continue
                folder = files.open_folder(parent(path))
            except OSError:
                continue
            try:
                entry = files.read(os.path.basename(path), folder, MAX_INDEX_BYTES)
            finally:
                os.close(folder)
            if entry and entry.is_file and (path in self._kept or len(self._kept) < _MOST_FILES):
                self._kept[path], self._stamps[path] = entry, stamp
