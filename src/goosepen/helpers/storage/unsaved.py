"""Keeps what a pen leaves of its saves to a file that is granted by itself.

`backends.linux.saving` puts the pen's temporary files in a folder that is made here, and the old
content of the granted file while it writes the new. The folder is empty after every finished save.
Whatever content it has when the pen has ended stays there, and the person is told.

    projects/ID/unsaved/           locked, shared, for as long as any of those pens runs
    projects/ID/unsaved/NAME.open  the folder of one pen
    projects/ID/unsaved/NAME       the same, once the person has been told
"""

from __future__ import annotations

import fcntl
import os
import time

from goosepen.backends.linux.plan import DRAFTS, OLD, PARTIAL
from goosepen.base import projects
from goosepen.base.erasing import erase
from goosepen.base.errors import reason
from goosepen.base.paths import entries
from goosepen.policy.model import TEMP, WRITE, Policy, Rule

_OPEN = ".open"
_MOST_TOLD = 5  # of one folder's files


class Unsaved:
    def __init__(self, policy: Policy) -> None:
        """Raises OSError if the folder cannot be made."""
        self._top = f"{projects.claim(policy.folders.own_state, policy.project)}/unsaved"
        os.makedirs(self._top, mode=0o700, exist_ok=True)
        self._lock = os.open(self._top, os.O_RDONLY)
        fcntl.flock(self._lock, fcntl.LOCK_SH)
        self._own = f"{self._top}/{time.strftime('%Y-%m-%d')}-{os.urandom(4).hex()}{_OPEN}"
        os.mkdir(self._own, 0o700)

    def rule(self, *, mounts: bool) -> Rule:
        kind, path = (TEMP, DRAFTS) if mounts else (WRITE, self._own)
        return Rule(kind, path, "this pen's temporary files", source=self._own, purpose=DRAFTS)

    def close(self) -> list[str]:
        """Returns what to say. The last pen to end also speaks for those that were killed."""
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            folders = [entry.path for entry in entries(self._top) if entry.name.endswith(_OPEN)]
        except BlockingIOError:
            fcntl.flock(self._lock, fcntl.LOCK_SH)  # a change that fails has dropped the old lock
            folders = [self._own]
        notes = [note for folder in folders for note in _settle(folder)]
        os.close(self._lock)
        return notes


def _settle(folder: str) -> list[str]:
    kept = folder.removesuffix(_OPEN)
    try:
        for entry in entries(folder):
            is_empty = not entry.stat(follow_symlinks=False).st_size  # such as a lock
            if entry.name == PARTIAL or (is_empty and not entry.name.startswith(OLD)):
                erase(entry.path)
        if not (names := os.listdir(folder)):
            os.rmdir(folder)
            return []
        os.rename(folder, kept)
    except FileNotFoundError:
        return []  # another pen has spoken for it
    except OSError as error:
        return [f"a pen may have left unsaved files in {folder}: {reason(error)}"]
    notes = [
        f"a save was cut short, and may have damaged its file. The old content is in {kept}/{name}"
        for name in names
        if name.startswith(OLD)
    ]
    notes += [
        f"a temporary file that the pen never renamed is kept as {kept}/{name}"
        for name in sorted(names)
        if not name.startswith(OLD)
    ]
    if len(notes) > _MOST_TOLD:
        notes[_MOST_TOLD:] = [f"{kept} has {len(notes) - _MOST_TOLD} more"]
    return notes
