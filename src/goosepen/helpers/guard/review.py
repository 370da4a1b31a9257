"""The user's side of what is held: seeing it, and applying or discarding it."""

import difflib
import errno
import os
import stat
from dataclasses import dataclass

from goosepen.base.errors import Refused, reason
from goosepen.base.paths import parent
from goosepen.helpers.guard import files, lending
from goosepen.helpers.guard.files import Entry
from goosepen.helpers.guard.lock import Turn
from goosepen.helpers.guard.own_git import OwnGit
from goosepen.helpers.guard.store import Held, Store
from goosepen.helpers.guard.tracking import Marks


@dataclass(frozen=True)
class Proposal:
    held: Held  # the latest
    current: Entry | None
    proposed: Entry | None
    earlier: tuple[Held, ...]  # other versions of the same file, which the latest replaced

    @property
    def changes_nothing(self) -> bool:
        return (self.current and self.current.essence) == (self.proposed and self.proposed.essence)

    def difference(self) -> list[str]:
        """Every line is shown, since whatever is left out could be what runs."""
        both = (self.current, self.proposed)
        now, then = map(_kind, both)
        heading = [f"now {now}; would be {then}"] if now != then else []
        texts = (os.fsdecode(entry.content) if entry and entry.whole else "" for entry in both)
        before, after = (text.removesuffix("\n").split("\n") if text else [] for text in texts)
        return heading + list(difflib.unified_diff(before, after, lineterm=""))[2:]


def _kind(entry: Entry | None) -> str:
    if entry is None:
        return "absent"
    if stat.S_ISLNK(entry.mode):
        return "a link"
    return "an executable file" if entry.mode & 0o111 else "a file"


class Review:
    """What is applied is what was shown, whatever a running pen does meanwhile."""

    def __init__(self, project_state: str, project: str) -> None:
        self._state, self._project = project_state, project
        self._store = Store(project_state, project)
        self._marks = Marks(project_state, project, lambda path: True)

    def proposals(self) -> list[Proposal]:
        """One for each file. Each change to a git config is one of its own."""
        versions: dict[str, list[Held]] = {}
        for held in self._store.held():
            versions.setdefault(held.record if held.change else held.path, []).append(held)
        found = []
        for *earlier, held in versions.values():
            try:
                current = files.read_at(held.path)
                kept = tuple(each for each in earlier if each.mode is not None)
                proposal = Proposal(held, current, self._result(held, current), kept)
                if proposal.changes_nothing and not kept:  # the user has done the same meanwhile
                    with Turn(self._state):
                        self._forget(proposal)
                else:
                    found.append(proposal)
            except (OSError, ValueError) as error:
                raise Refused(
                    f"cannot read what is held for {held.path}: {reason(error)}"
                ) from None
        return found

    def apply(self, proposal: Proposal) -> None:
        """Raises OSError."""
        held = proposal.held
        with Turn(self._state):
            current = files.read_at(held.path)
            if current != proposal.current and not held.change:
                raise OSError(errno.EAGAIN, "it has changed since it was shown; look again")
            new = self._result(held, current) if held.change else proposal.proposed
            for version in filter(None, (current, new)):  # so that a running guard lets it stand
                self._store.remember(held.path, version)
            files.replace(held.path, new)
            self._forget(proposal)

    def discard(self, proposal: Proposal) -> None:
        """Raises OSError."""
        path = proposal.held.path
        with Turn(self._state):
            if proposal.held.in_copy:
                git_folder = parent(path) if proposal.held.change else path.rpartition("/hooks/")[0]
                OwnGit(self._state, self._project, git_folder).drop(path)
            self._forget(proposal)

    def _forget(self, proposal: Proposal) -> None:
        held = proposal.held
        for each in self._store.held(held.path):
            if each.record == held.record or not (held.change or each.time > held.time):
                self._store.forget(each)
        self._marks.release(held.path)
        lending.lend(self._store, self._state)

    def _result(self, held: Held, current: Entry | None) -> Entry | None:
        if held.change is None:
            entry = self._store.entry_of(held)
            return entry and entry.replace(owner=current.owner if current else entry.owner)
        text = current.content if current and current.is_file else b""
        return files.regular(held.change.applied_to(text), current)
