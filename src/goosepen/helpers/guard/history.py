"""The versions of a file that the user's own commits hold.

The ledger's lines are taken in the order of time. Each leads to the commits that no earlier line
reached, and a version belongs to whoever's commits held it first. So a pen's version stays a pen's
when the user commits on top of it, and the user's stays the user's when a pen rebases it.
"""

from __future__ import annotations

import os
import stat
import time
from collections import deque
from collections.abc import Iterable, Iterator
from enum import Enum

from goosepen.base import projects
from goosepen.helpers.guard import ledger, refs
from goosepen.helpers.guard.files import Entry
from goosepen.helpers.guard.objects import Objects
from goosepen.policy.repositories import checkout_of

MAX_COMMITS = 3000  # behind the tips of one line
MAX_VERSIONS, MAX_REMEMBERED = 200, 100_000
MAX_SECONDS = 5  # of processor time, for one file; what was not reached by then is not the user's

Version = tuple[int, str]  # a mode, and the name of a blob


class Absence(Enum):
    """Why the commit that is checked out lacks a file."""

    USERS = "the user's own commit, or the one that it builds on, lacks it"
    PENS = "a pen's commit removed it"


class Memo:
    """What has been read of commits and trees. It lasts, since a name fixes its content."""

    def __init__(self) -> None:
        self.commits: dict[str, tuple[str, list[str]]] = {}
        self.members: dict[tuple[str, bytes], Version | None] = {}


class History:
    """Make a new one for each look, since the ledger and the repository change."""

    def __init__(self, own_state: str, project_state: str, memo: Memo) -> None:
        if len(memo.commits) + len(memo.members) > MAX_REMEMBERED:
            memo.commits.clear()
            memo.members.clear()
        self._memo = memo
        self._own_state, self._project_state = own_state, project_state
        self._repositories: dict[str, _Repository] = {}

    def versions(self, path: str, *, pens_too: bool = False) -> Iterator[Entry]:
        if (checkout := checkout_of(path)) and "/.git/" not in path.removeprefix(checkout.tree):
            relative = os.path.relpath(path, checkout.tree)
            yield from self._of(checkout.common).versions(relative, pens_too)

    def absence(self, path: str) -> Absence | None:
        """None if the commit that is checked out has the file, or if that cannot be told."""
        checkout = checkout_of(path)
        head = checkout and refs.head(checkout.git_folder, checkout.common)
        if not checkout or not head:
            return None
        return self._of(checkout.common).absence(head, os.path.relpath(path, checkout.tree))

    def close(self) -> None:
        for repository in self._repositories.values():
            repository.objects.close()

    def _of(self, git_folder: str) -> _Repository:
        if git_folder not in self._repositories:
            lines = self._lines(git_folder)
            self._repositories[git_folder] = _Repository(git_folder, lines, self._memo)
        return self._repositories[git_folder]

    def _lines(self, git_folder: str) -> list[ledger.Line]:
        """Other projects' pens may have worked in this repository too, as from a worktree."""
        lines = ledger.read(f"{self._project_state}/commits")
        for other in projects.listed(self._own_state).keys() - {self._project_state}:
            found = ledger.read(f"{other}/commits")
            lines += [line for line in found if line.git_folder == git_folder]
        return sorted(lines, key=lambda line: line.time)


class _Repository:
    def __init__(self, folder: str, lines: list[ledger.Line], memo: Memo) -> None:
        self.objects, self._lines = Objects(folder), lines
        self._commits, self._found = memo.commits, memo.members
        self._deadline = time.process_time() + MAX_SECONDS

    def versions(self, relative: str, pens_too: bool) -> Iterator[Entry]:
        names = os.fsencode(relative).split(b"/")
        owners: dict[Version, bool] = {}
        reached: dict[str, bool] = {}
        given = 0
        for line in self._lines:
            for commit, tree, parents in self._walk(line.commits, reached, line.by_user):
                version = self._find(tree, names)
                if version is None or version in owners:
                    continue
                # A pen may have removed its own commit, to pass its version off as the next one's.
                pens = (name for name in parents if reached.get(name) is False and name != commit)
                owners[version] = line.by_user and all(self._is_whole(p, names) for p in pens)
                if (owners[version] or pens_too) and (blob := self.objects.read(version[1])):
                    yield Entry(version[0], blob[1])
                    if (given := given + 1) >= MAX_VERSIONS:
                        return

    def absence(self, commit: str, relative: str) -> Absence | None:
        names = os.fsencode(relative).split(b"/")
        if not self._lacks(commit, names):
            return None
        reached: dict[str, bool] = {}
        for line in self._lines:
            deque(self._walk(line.commits, reached, line.by_user), maxlen=0)
            if reached.get(commit):
                break
        for _ in range(MAX_COMMITS):
            if reached.get(commit):
                return Absence.USERS if self._lacks(commit, names) else Absence.PENS
            if not (found := self._commit(commit)) or not found[1]:
                break
            commit = found[1][0]
        return Absence.PENS

    def _lacks(self, commit: str, names: list[bytes]) -> bool:
        found = self._commit(commit)
        return bool(found and self._is_whole(commit, names) and not self._find(found[0], names))

    def _walk(
        self, tips: Iterable[str], reached: dict[str, bool], by_user: bool
    ) -> Iterator[tuple[str, str, list[str]]]:
        waiting = deque(tip for tip in tips if tip not in reached)
        reached.update(dict.fromkeys(waiting, by_user))
        room = MAX_COMMITS
        while waiting and time.process_time() < self._deadline:
            if found := self._commit(name := waiting.popleft()):
                if found[0]:
                    yield name, *found
                for earlier in found[1]:
                    if earlier not in reached and (room := room - 1) > 0:
                        reached[earlier] = by_user
                        waiting.append(earlier)

    def _commit(self, name: str) -> tuple[str, list[str]] | None:
        """Its tree and its parents. A tag has no tree, and what it names is its parent."""
        if name not in self._commits:
            if (found := self.objects.read(name)) and found[0] in (b"commit", b"tag"):
                head = found[1].partition(b"\n\n")[0].decode("latin-1").split("\n")
                fields = [line.partition(" ")[::2] for line in head]
                named = [(key, value) for key, value in fields if value.isalnum()]
                tree = next((value for key, value in named if key == "tree"), "")
                self._commits[name] = tree, [v for key, v in named if key in ("parent", "object")]
        return self._commits.get(name)

    def _is_whole(self, commit: str, names: list[bytes]) -> bool:
        """Whether it is known what this commit holds at the path."""
        if (found := self._commit(commit)) is None:
            return False
        tree = found[0]
        for name in names:
            if self.objects.read(tree) is None:
                return False
            if (member := self._member(tree, name)) is None:
                break
            tree = member[1]
        return True

    def _find(self, tree: str, names: list[bytes]) -> Version | None:
        member = self._member(tree, names[0])
        if member is None or stat.S_ISDIR(member[0]) != (len(names) > 1):
            return None
        return self._find(member[1], names[1:]) if len(names) > 1 else member

    def _member(self, tree: str, name: bytes) -> Version | None:
        if (tree, name) not in self._found:
            if (found := self.objects.read(tree)) is None:
                return None
            content = found[1] if found[0] == b"tree" else b""
            self._found[tree, name] = _member_of(content, name, len(tree) // 2)
        return self._found[tree, name]


def _member_of(tree: bytes, name: bytes, name_size: int) -> Version | None:
    at = 0 if b" %b\0" % name in tree else len(tree)
    while (end := tree.find(b"\0", at)) > 0:
        mode, _, found = tree[at:end].partition(b" ")
        at = end + 1 + name_size
        if found == name and len(mode) <= 6 and mode and not mode.strip(b"01234567"):
            return int(mode, 8), tree[end + 1 : at].hex()
    return None
