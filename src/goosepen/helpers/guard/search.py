"""The repositories in the writable folders: those known at the start, and those that come later.

A pen may make a repository, but may not leave one that runs a program for the user's git, since
`git status` enters every submodule, and editors and prompts enter the rest.
"""

from __future__ import annotations

import os

from goosepen.base import projects
from goosepen.base.files import read_bounded
from goosepen.base.paths import child, entries, follow, parent, within
from goosepen.policy import repositories, watched
from goosepen.policy.hidden import MAX_INDEX_BYTES
from goosepen.policy.model import Rule, is_writable
from goosepen.policy.watched import GIT_POINTER, PROGRAM, Watch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

    from goosepen.helpers.guard.interface import Brief
    from goosepen.helpers.guard.witness import Peer

_MOST_LOCKED_LEVELS = 8  # one inside another; each takes a search
_SUBMODULE_MODE = (0o160000).to_bytes(4)


class Repositories:
    def __init__(self, brief: Brief, peers: Sequence[Peer]) -> None:
        def is_old(path: str) -> bool:
            """One that another pen may have made is new to this one too."""
            return all(path in peer.repositories or not peer.pen.reaches(path) for peer in peers)

        self._brief, survey = brief, brief.survey
        self.work_trees = list(filter(is_old, survey.work_trees))
        self.git_folders = {path: _identity(path) for path in filter(is_old, survey.git_folders)}
        self._first = dict(self.git_folders)
        # Once it is confined, the guard cannot read a file outside that has been replaced.
        self._settings = watched.users_git_settings(brief.folders)
        self._new_trees: list[str] = []
        self._unlisted = set(survey.unlisted)
        self._indexes: dict[str, tuple[int, bool]] = {}  # change time, and whether it has any

    def watches(self, rules: Mapping[str, Rule]) -> list[Watch]:
        """As the repositories' configs and hooks now ask for."""
        brief = self._brief
        tops = [brief.project, brief.folder, *self.work_trees]
        for tree in (*self.work_trees, *self._new_trees):  # a pointer may have been changed
            checkout = repositories.checkout_at(tree)
            if checkout.common in brief.survey.git_folders:
                tops.append(tree)  # the user will open a worktree, unlike a dependency's clone
            for path in (checkout.git_folder, checkout.common):
                if path not in self.git_folders and is_writable(path, rules):
                    self.git_folders[path] = None
        trees = (*self.work_trees, *self._new_trees)
        return watched.find(tops, trees, self.git_folders, rules, brief.folders, self._settings)

    def search(
        self, rules: Mapping[str, Rule], since: float, unlock: Callable[[str], bool] | None
    ) -> tuple[list[Watch], list[tuple[str, str]], list[str]]:
        """The watches for what is new, the folders that were renamed, and what to say."""
        opened: list[str] = []
        for rounds_left in reversed(range(_MOST_LOCKED_LEVELS + 1)):
            found = repositories.survey(rules, since=since)
            if not (unlock and rounds_left and (more := list(filter(unlock, found.unlisted)))):
                break
            opened += more
        unlisted = sorted(set(found.unlisted) - self._unlisted)
        self._unlisted.update(unlisted)
        known = {identity: path for path, identity in self.git_folders.items() if identity}
        watches = [
            Watch(path, PROGRAM, "would lead a submodule elsewhere") for path in found.detours
        ]
        moves = []
        for folder in found.git_folders:
            if self.git_folders.get(folder):
                continue
            self.git_folders[folder] = identity = _identity(folder)
            watches += watched.of_git_folder(folder)
            if identity and (earlier := known.get(identity)):
                if earlier.endswith("/.git") and folder.endswith("/.git"):
                    earlier, folder = parent(earlier), parent(folder)  # noqa: PLW2901
                    self.work_trees += [folder] if earlier in self.work_trees else []
                moves.append((earlier, folder))
        for tree in found.work_trees:
            if tree not in self.work_trees and tree not in self._new_trees:
                self._new_trees.append(tree)
                watches.append(Watch(child(tree, ".git"), GIT_POINTER, "a new repository"))
        notes = [f"{folder} could not be searched for new git repositories" for folder in unlisted]
        if opened:
            others = f" and {len(opened) - 1:,} more" if len(opened) > 1 else ""
            notes.append(
                f"gave you back your rights to {opened[0]}{others}, which the pen had locked"
            )
        return watches, moves, notes

    def git_folder_of(self, path: str) -> str | None:
        return max((each for each in self.git_folders if within(path, each)), key=len, default=None)

    def was_there(self, path: str) -> bool:
        """False for a file of a repository that has been made since the start, in a new place."""
        if (folder := self.git_folder_of(path)) is None:
            return True
        places = {folder, folder.rpartition("/worktrees/")[0] or folder}
        identities = set(filter(None, map(self.git_folders.get, places)))
        return any(at in places or each in identities for at, each in self._first.items())

    def is_nested(self, path: str) -> bool:
        """Whether a pen can remove the repository or work tree that `path` belongs to."""
        return self.git_folder_of(path) is not None or self._nested_tree(path) is not None

    def still_stands(self, path: str) -> bool:
        """Whether that repository or work tree is still there."""
        folder = self.git_folder_of(path)
        if folder is None and (tree := self._nested_tree(path)):
            folder = follow(repositories.git_folder_of(tree))[0]
        if folder is None:
            return True
        own = folder == child(
            self._brief.project, ".git"
        )  # a copy in its place is still the user's
        same = own or self.git_folders.get(folder) == _identity(folder)
        return same and os.path.lexists(f"{folder}/HEAD")

    def could_be_submodules(self) -> bool:
        """Whether an index of the user's lists any submodule. Errs towards yes."""
        return any(
            self._lists_submodule(entry.path)
            for folder in self._brief.survey.git_folders
            for entry in entries(folder)
            if entry.name == "index" or entry.name.startswith("sharedindex.")
        )

    def _nested_tree(self, path: str) -> str | None:
        tree = max((each for each in self.work_trees if within(path, each)), key=len, default=None)
        return None if tree is None or tree in self._brief.rules else tree

    def _lists_submodule(self, index: str) -> bool:
        try:
            changed = os.stat(index).st_ctime_ns
            if self._indexes.get(index, (None,))[0] != changed:
                lists = _SUBMODULE_MODE in read_bounded(index, MAX_INDEX_BYTES)
                self._indexes[index] = (changed, lists)
        except OSError as error:
            return not isinstance(error, FileNotFoundError)
        return self._indexes[index][1]


def _identity(folder: str) -> str | None:
    try:
        return projects.identity(folder)
    except OSError:
        return None
