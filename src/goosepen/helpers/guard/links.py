"""Removing the symbolic links that a pen leaves among git's own files.

git writes through a link. With one at `COMMIT_EDITMSG` or `logs/HEAD`, the user's next commit would
put text of the pen's choice in any file of theirs. git makes no such link by itself.
"""

from __future__ import annotations

import os

from goosepen.base.errors import Refused, reason
from goosepen.base.paths import entries, read_link
from goosepen.helpers.guard import files

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from goosepen.helpers.guard.witness import Witness

# The folders that git writes in. Any other may be a work tree, as in a bare repository.
_GITS_FOLDERS = """
    info lfs logs objects rebase-apply rebase-merge refs reftable rr-cache sequencer
    NOTES_MERGE_WORKTREE"""
_JUDGED_ELSEWHERE = ("hooks", "config", "config.worktree", "commondir")


class Links:
    """The user's are known by their target and their place in a git folder, which may move."""

    def __init__(self, git_folders: Iterable[str], witness: Witness) -> None:
        self._witness = witness
        self._users = {
            key
            for path, key, changed in _found(git_folders)
            if changed / 1e9 < witness.since or witness.vouches_for(path, changed)
        }

    def check(self, git_folders: Iterable[str]) -> list[str]:
        """Returns what to say."""
        notes = []
        for path, key, changed in _found(git_folders):
            if key in self._users or self._witness.vouches_for(path, changed):
                self._users.add(key)
                continue
            try:
                files.replace(path, None)
            except OSError as error:
                raise Refused(f"cannot remove the new link {path}: {reason(error)}") from None
            notes.append(f"removed the new link {path}, by which your git would write to {key[1]}")
        return notes


def _found(git_folders: Iterable[str]) -> Iterator[tuple[str, tuple[str, str | None], int]]:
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
