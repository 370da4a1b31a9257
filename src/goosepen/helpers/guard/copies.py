"""Keeping the pens' own copies of git's config and hooks merged, while a pen runs."""

from __future__ import annotations

import os
import time

from goosepen.base.errors import Refused, reason
from goosepen.base.files import read_if_possible, write_atomically
from goosepen.base.paths import entries
from goosepen.helpers.guard.changes import BRIEF_SETTLE_SECONDS
from goosepen.helpers.guard.git import Reach
from goosepen.helpers.guard.own_git import BusyError, Kept, OwnGit, Side
from goosepen.policy import protected
from goosepen.policy.model import PROTECT, READ, WRITE, Rule

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from goosepen.helpers.guard.holding import Quarantine
    from goosepen.helpers.guard.interface import Brief


class Copies:
    def __init__(self, brief: Brief) -> None:
        self._brief = brief
        self._copies: list[OwnGit] = []
        self._merged: dict[str, tuple[Side, Side]] = {}
        self._unsettled: dict[str, tuple[tuple[Side, Side], float]] = {}
        self.rules = dict(brief.rules)  # as the method is to enforce them
        self.sources: dict[str, str] = {}
        self.lent: str | None = None  # a git config for the pen to include; see `lending`
        self._lent_hooks: str | None = None
        self._lent_stamp: list[tuple[str, int]] = []

    @property
    def unsettled(self) -> bool:
        return bool(self._unsettled)

    def folders(self) -> list[str]:
        return [copy.hooks for copy in self._copies]

    def make(self, state: str | None) -> None:
        """Where no copy can be mounted, the pen works on the real files, and those are judged."""
        brief, rules, means = self._brief, self.rules, self._brief.means
        if means.protects and not brief.survey.own_git:
            return
        tops = [path for path, rule in rules.items() if rule.kind == WRITE]
        for folder in protected.main_repositories(tops, brief.survey):
            config, hooks = f"{folder}/config", f"{folder}/hooks"
            if config not in rules or rules[config].kind != PROTECT or rules[config].links:
                continue  # the user has granted it, or keeps it elsewhere
            if not means.mounts_config:
                del rules[config]
            if hooks in rules and rules[hooks].kind != PROTECT:
                continue
            if not means.mounts_hooks:
                rules.pop(hooks, None)
            elif state and (copy := _made(state, brief.project, folder)):
                self._copies.append(copy)
                rules[hooks] = Rule(PROTECT, hooks, protected.GIT_HOOKS)
                self.sources[hooks] = copy.hooks
                if means.mounts_config:
                    self.sources[config] = copy.link
        mounted = [folder for folder in brief.survey.git_folders if f"{folder}/config" in rules]
        shared = [folder for folder in brief.survey.git_folders if "/worktrees/" not in folder]
        if state and brief.survey.own_git and set(shared) - set(mounted):
            self._lend(f"{state}/lent")

    def _lend(self, folder: str) -> None:
        try:
            os.makedirs(hooks := f"{folder}/hooks", mode=0o700, exist_ok=True)
            os.close(os.open(f"{folder}/config", os.O_WRONLY | os.O_CREAT, 0o600))
        except OSError:
            return  # what is held then works nowhere
        self.rules[folder] = Rule(READ, folder, "git settings and hooks that are held")
        self.rules[hooks] = Rule(WRITE, hooks, "git hooks that are held", source=hooks)
        self.lent, self._lent_hooks = f"{folder}/config", hooks

    def lent_hooks_changed(self) -> bool:
        """Since the last call. An installer writes there, as git names that folder."""
        folders = entries(self._lent_hooks) if self._lent_hooks else ()
        hooks = (hook for folder in folders for hook in entries(folder.path))
        try:
            now = [(hook.path, hook.stat(follow_symlinks=False).st_ctime_ns) for hook in hooks]
        except OSError:
            return False  # one is being replaced; the next check sees it
        before, self._lent_stamp = self._lent_stamp, now
        return now != before

    def due(self, *, at_once: bool) -> list[OwnGit]:
        """The copies of which either side has changed, and then been left alone for a moment."""
        found, now = [], time.monotonic()
        for copy in self._copies:
            try:
                sides = copy.sides()
            except Refused:
                continue  # nothing of a copy that is too large reaches the real files
            if sides == self._merged.get(copy.real) and not at_once:
                self._unsettled.pop(copy.real, None)
                continue
            if self._unsettled.get(copy.real, (None,))[0] != sides:
                self._unsettled[copy.real] = sides, now
            if at_once or now - self._unsettled[copy.real][1] >= BRIEF_SETTLE_SECONDS:
                found.append(copy)
        return found

    def merge(
        self, copy: OwnGit, quarantine: Callable[[], Quarantine], *, alone: bool
    ) -> list[str]:
        """Under the project's lock. Returns what to say."""
        sides = self._unsettled[copy.real][0]
        try:
            kept = copy.merge(Reach(self._brief.rules, self._brief.folders), alone=alone)
            notes = _record(copy, kept, quarantine)
        except BusyError:
            return []  # the next check, or the next pen, tries again
        except (OSError, Refused) as error:
            notes = [f"cannot bring {copy.real} and the pen's copy of it in step: {reason(error)}"]
        self._merged[copy.real] = sides
        del self._unsettled[copy.real]
        return notes


def _made(state: str, project: str, folder: str) -> OwnGit | None:
    """If there is none, the real files stay read-only."""
    copy = OwnGit(state, project, folder)
    try:
        return copy if copy.make() else None
    except OSError:
        return None


def _record(copy: OwnGit, kept: Kept, quarantine: Callable[[], Quarantine]) -> list[str]:
    """A file beside the copy says what was last recorded, so that most runs need no quarantine."""
    path = f"{os.path.dirname(copy.hooks)}/recorded"
    hooks = {name: hook and hook.essence for name, hook in kept.hooks.items()}
    text = ascii((kept.change, hooks)).encode() if kept else b""
    if text == (read_if_possible(path, 1 << 30) or b""):
        return []
    notes = quarantine().hold_in_copy(copy.real, copy.hooks, kept)
    write_atomically(path, text)
    return notes
