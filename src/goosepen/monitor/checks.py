"""What the monitor makes sure of before it applies a plan, or a helper's change to one.

These few checks do not work out a policy again. They keep a planner or a helper that has been
misled from opening goosepen's own folders, and from widening a pen behind the plan's back. They are
no defence against a planner that has been taken over, since it chooses all the rest of the policy.
"""

from __future__ import annotations

import os

from goosepen.base.errors import Refused
from goosepen.base.paths import follow, parent, within
from goosepen.policy import folders as user_folders
from goosepen.policy.model import (
    CACHE,
    COPY,
    HIDE,
    PROTECT,
    READ,
    SHOWN,
    SOCKET,
    TEMP,
    WRITE,
    Rule,
    is_writable,
    rule_for,
)
from goosepen.policy.plans import Changes, Cover, Entry, PenPlan

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

# The parts of goosepen's own folders that hold what is lent to pens.
_LENT_STATE = ("projects", "pens", "goose-config", "tmp")
_LENT_DATA = ("installs", "homes", "goose")
_SCRATCH = ("/tmp", "/var/tmp")  # where a scratch folder goes if the state folder will not do
# For each kind of rule that shows the user's files, the kinds that already give as much.
_AT_LEAST = {WRITE: (WRITE,), SOCKET: (SOCKET,)} | dict.fromkeys(
    (READ, PROTECT, CACHE), (*SHOWN, COPY)
)


class Checks:
    def __init__(self, rules: Mapping[str, Rule]) -> None:
        self._rules, found = rules, user_folders.find(os.environ)
        self._own = [follow(p)[0] for p in (found.own_config, found.own_data, found.own_state)]
        self._lent = (
            *(f"{self._own[1]}/{name}/" for name in _LENT_DATA),
            *(f"{self._own[2]}/{name}/" for name in _LENT_STATE),
        )

    def plan(self, plan: PenPlan) -> None:
        """goosepen's own folders are hidden, and each granted folder is still the one planned."""
        for rule in self._rules.values():
            if rule.kind not in SHOWN and not (rule.kind == TEMP and rule.source):
                continue
            real = rule.source or rule.path
            for own in self._own:
                if within(own, real):
                    seen_at = rule.path.rstrip("/") + own[len(real.rstrip("/")) :]
                    shown = rule_for(seen_at, self._rules) is rule
                else:
                    shown = within(real, own) and not real.startswith(self._lent)
                if shown:
                    raise Refused(f"no pen may have {own}, which its rule for {rule.path} shows")
        for path, (device, inode) in plan.identities.items():
            try:
                info = os.lstat(path)
            except OSError as error:
                raise Refused(f"{path}: {error.strerror}") from None
            if (info.st_dev, info.st_ino) != (device, inode):
                raise Refused(f"{path} was replaced after the session began; start it again")

    def changes(self, changes: Changes) -> None:
        """The guard may lend a pen goosepen's stores and copies. It may not show or open more."""
        for path in changes.removed:
            self._require(path in self._rules and _may_go(self._rules[path]), path)
        for source in changes.sources.values():
            self._require(self._is_lent(source), source)
        self._require(not changes.scratch or self._is_lent(changes.scratch), changes.scratch)
        for rule in changes.rules:
            for folder in vars(rule.layer).values() if rule.layer else ():
                self._require(self._is_lent(folder), folder)
            if rule.source:
                self._require(self._is_lent(rule.source), rule.source)
            if rule.kind not in (HIDE, COPY, TEMP):
                self._require(self._allows(rule.kind, rule.path), rule.path)

    def cover(self, cover: Cover) -> None:
        self._require(cover.source is None or self._is_lent(cover.source), cover.path)

    def entries(self, entries: list[Entry]) -> None:
        """Each takes the place of a mount. None may be a cover, or have one below it."""
        for entry in entries:
            path, kind = entry.path, WRITE if entry.writable else READ
            self._require(os.path.normpath(path) == path, path)
            self._require(not is_writable(parent(path), self._rules), path)
            if entry.shown:
                has_below = any(other.startswith(f"{path}/") for other in self._rules)
                self._require(self._allows(kind, path) and path != "/" and not has_below, path)

    def _allows(self, kind: str, real: str) -> bool:
        """Whether the plan gives the pen the user's own `real` in that way, or a wider one."""
        if self._is_lent(real):
            return True
        if any(each.source == real and each.kind == kind for each in self._rules.values()):
            return True
        rule = rule_for(real, self._rules)
        if os.path.normpath(real) != real or rule is None or rule.source not in (None, rule.path):
            return False
        return rule.kind in _AT_LEAST.get(kind, ())

    def _is_lent(self, path: str) -> bool:
        if os.path.normpath(path) != path:
            return False
        return path.startswith(self._lent) or any(
            path.startswith(f"{follow(folder)[0]}/goosepen-") for folder in _SCRATCH
        )

    @staticmethod
    def _require(allowed: bool, path: str) -> None:
        if not allowed:
            raise Refused(f"a helper asked for {path}, which the pen's plan does not have")


def _may_go(rule: Rule) -> bool:
    """A cache; or what a method cannot mount, and so is guarded or put in the scratch folder."""
    if rule.kind == PROTECT:
        return rule.path.endswith(("/config", "/hooks"))
    if rule.kind == COPY:
        return rule.path.startswith("/run/goosepen") or rule.path.endswith("/info/exclude")
    return rule.kind != HIDE and bool(rule.store)
