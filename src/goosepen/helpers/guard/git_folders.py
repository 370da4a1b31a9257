"""What the guard checks in git's folders, apart from the watched files there.

It enters new tips in the ledger, tells when git is at work, and has the indexes and the state of
other work trees checked. It also removes the symbolic links that a pen leaves among git's own
files, since git writes through a link. With one at `COMMIT_EDITMSG` or `logs/HEAD`, the user's next
commit would put text of the pen's choice in any file of theirs. git makes no such link by itself.
"""

from __future__ import annotations

import os
import time

from goosepen.base.errors import Refused, reason
from goosepen.base.paths import entries, follow, parent, read_link
from goosepen.helpers import activity
from goosepen.helpers.guard import files
from goosepen.helpers.guard.indexes import Indexes
from goosepen.helpers.guard.ledger import Ledger
from goosepen.helpers.guard.other_trees import OtherTrees

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterable, Iterator

    from goosepen.helpers.activity import Command
    from goosepen.helpers.guard.interface import Brief
    from goosepen.helpers.guard.witness import Witness

_TIPS_SECONDS = 1
PRE_COMMIT, PREK, OUTSIDE = "pre-commit", "prek", "either of them, outside the pens"
_PRE_COMMITS = ("/bin/pre-commit", "/pre_commit", "/-mpre_commit")
# The folders that git writes in. Any other may be a work tree, as in a bare repository.
_GITS_FOLDERS = """
    info lfs logs objects rebase-apply rebase-merge refs reftable rr-cache sequencer
    NOTES_MERGE_WORKTREE"""
_JUDGED_ELSEWHERE = ("hooks", "config", "config.worktree", "commondir")


class GitFolders:
    """`folders` grows as repositories are found. What there is to say is added to `notes`."""

    def __init__(
        self,
        brief: Brief,
        state: str | None,
        witness: Witness,
        folders: Collection[str],
        notes: list[str],
    ) -> None:
        self._witness, self._folders, self._notes = witness, folders, notes
        self._ledger = Ledger(state) if state else None
        self._other_trees = OtherTrees(brief)
        self._indexes = Indexes(() if witness.peers else folders)
        # By their target and their place in a git folder, which may move.
        self._users_links = {
            key
            for path, key, changed in _links(folders)
            if changed / 1e9 < witness.since or witness.vouches_for(path, changed)
        }
        self._stamps: dict[str, object] = {}
        self._next_tips = 0.0
        self._is_committing = False
        self.last_worked = 0.0  # when git was last seen at work
        self.missed_tips = False  # the ledger could not be written

    def check_other_trees(self) -> None:
        self._notes += self._other_trees.check()

    def check(self, *, at_end: bool = True) -> None:
        """Every check of every folder is made, whatever the others do. Then raises Refused."""
        problems = []
        for folder in self._folders:
            for check in (self._remove_new_links(folder), self._indexes.check(folder, at_end)):
                try:
                    for note in check:
                        self._notes.append(note)
                except Exception as error:
                    problems.append(reason(error))
        if problems:
            raise Refused("; ".join(problems))

    def follow(self, *, busy: bool, is_awaited: bool) -> None:
        """Note new tips, and whether git is at work. Processes count only if it `is_awaited`."""
        stamps = {folder: _stamp(folder) for folder in self._folders}
        moved = any(stamp != self._stamps.get(folder) for folder, stamp in stamps.items())
        at_work = moved and bool(self._stamps)
        self._stamps = stamps
        if busy:
            self.note_tips(by_user=False)
        elif moved or time.monotonic() >= self._next_tips:  # a fetch moves neither stamp
            self.note_tips(by_user=True)
            self._next_tips = time.monotonic() + _TIPS_SECONDS
        if at_work or (is_awaited and any(map(_is_git, self._witness.commands()))):
            self.last_worked = time.monotonic()

    def look_for_commit(self) -> None:
        """Note whether the user's git runs a hook manager here, which counts as git at work."""
        managers = filter(_stasher, activity.commands_anywhere(b"python", b"pre"))
        self._is_committing = any(map(self._may_be_our_hook, managers))
        if self._is_committing:
            self.last_worked = time.monotonic()

    def stasher_of(self, path: str) -> str | None:
        """The hook manager that may have checked this file out, if it is still running."""
        try:
            written = os.lstat(path).st_mtime
        except OSError:
            return None
        inside = list(filter(_stasher, self._witness.commands()))
        if self._is_committing and not inside:
            return OUTSIDE
        return next((_stasher(command) for command in inside if command.began < written), None)

    def note_tips(self, *, by_user: bool) -> None:
        if self._ledger is None:
            return

        def vouched() -> bool:
            running = bool(self._stamps)
            return by_user and not (running and self._witness.suspects())

        try:
            for folder in self._folders:
                self._ledger.note(folder, vouched)
        except OSError as error:
            self._notes.append(f"cannot note which commits are a pen's: {reason(error)}")
            self.missed_tips = True

    def _may_be_our_hook(self, manager: Command) -> bool:
        """An outside process's folder cannot be read, but most hooks say where they lie."""
        words = (word.removeprefix("--hook-dir=") for word in manager.words)
        named = [follow(parent(word))[0] for word in words if word.endswith("/hooks")]
        return "hook-impl" in manager.words and all(each in self._folders for each in named)

    def _remove_new_links(self, folder: str) -> Iterator[str]:
        problem = None
        for path, key, changed in _links([folder]):
            if key in self._users_links or self._witness.vouches_for(path, changed):
                self._users_links.add(key)
                continue
            try:
                files.replace(path, None)
            except OSError as error:
                problem = f"cannot remove the new link {path}: {reason(error)}"
            else:
                yield f"removed the new link {path}, by which your git would write to {key[1]}"
        if problem:
            raise Refused(problem)


def _is_git(command: Command) -> bool:
    return command.name == "git" or _stasher(command) is not None


def _stasher(command: Command) -> str | None:
    """These keep all unstaged edits in one patch while hooks run, and must then apply it again."""
    if command.name == PREK:
        return PREK
    first = command.words[:3]  # after Python and its -m, perhaps
    return PRE_COMMIT if any(f"/{word}".endswith(_PRE_COMMITS) for word in first) else None


def _stamp(folder: str) -> object:
    try:
        return [os.stat(f"{folder}/{name}").st_ctime_ns for name in (".", "refs/heads")]
    except OSError:
        return None


def _links(git_folders: Iterable[str]) -> Iterator[tuple[str, tuple[str, str | None], int]]:
    for top in git_folders:
        waiting = [top]
        while waiting:
            folder = waiting.pop()
            files.make_listable(folder)
            for entry in entries(folder):
                if entry.is_dir(follow_symlinks=False):
                    waiting += [entry.path] if _is_written_in(entry.path[len(top) + 1 :]) else []
                elif entry.is_symlink() and not (folder == top and entry.name in _JUDGED_ELSEWHERE):
                    try:
                        changed = os.lstat(entry.path).st_ctime_ns
                    except OSError:
                        continue
                    yield entry.path, (entry.path[len(top) :], read_link(entry.path)), changed


def _is_written_in(folder: str) -> bool:
    """The many files of objects are left out, since a rename replaces each of them."""
    if folder == "worktrees":  # each folder in it is a git folder, which git may prune
        return True
    above, _, name = folder.rpartition("/")
    is_of_objects = above in ("objects", "lfs/objects") and len(name) == 2
    return folder.partition("/")[0] in _GITS_FOLDERS.split() and not is_of_objects
