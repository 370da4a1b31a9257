"""What the monitor makes sure of before it applies a plan, or a helper's change to one.

These few checks do not work out a policy again. They keep a planner or a helper that has been
misled from opening goosepen's own folders, and from widening a pen behind the plan's back.
"""

from __future__ import annotations

import os

from goosepen.base.errors import Refused
from goosepen.base.paths import follow, within
from goosepen.policy import folders as user_folders
from goosepen.policy.model import (
    CACHE,
    COPY,
    HIDE,
    PROTECT,
    SHOWN,
    SOCKET,
    TEMP,
    WRITE,
    Rule,
    kind_at,
    rule_for,
)
from goosepen.policy.plans import Changes, Cover, Entry, PenPlan

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

# The parts of goosepen's own folders that hold what is lent to pens.
_LENT_STATE = ("projects", "pens", "goose-config")
_LENT_DATA = ("installs", "homes", "goose")
_SCRATCH = ("/tmp", "/var/tmp")  # where a scratch folder goes if the state folder will not do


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
            self._require(self._rules[path].kind != HIDE, path)
        for source in changes.sources.values():
            self._require(self._is_lent(source), source)
        self._require(not changes.scratch or self._is_lent(changes.scratch), changes.scratch)
        for rule in changes.rules:
            for folder in vars(rule.layer).values() if rule.layer else ():
                self._require(self._is_lent(folder), folder)
            if rule.source and rule.kind != HIDE:
                self._require(self._allows(rule.kind, rule.source), rule.source)
            if rule.kind in (*SHOWN, SOCKET) and (rule.kind == CACHE or not rule.source):
                kind = PROTECT if rule.kind == CACHE else rule.kind
                self._require(self._allows(kind, rule.path), rule.path)

    def cover(self, cover: Cover) -> None:
        self._require(cover.source is None or self._is_lent(cover.source), cover.path)

    def entries(self, entries: list[Entry]) -> None:
        for entry in entries:
            if entry.shown:
                kind = WRITE if entry.writable else PROTECT
                self._require(self._allows(kind, entry.path), entry.path)

    def _allows(self, kind: str, real: str) -> bool:
        if self._is_lent(real):
            return True
        if os.path.normpath(real) != real:
            return False
        rule = rule_for(real, self._rules)
        if any(each.source == real and each.kind == kind for each in self._rules.values()):
            return True
        if kind in (WRITE, TEMP, CACHE):
            return rule is not None and rule.kind in (WRITE, PROTECT) and not rule.source
        return kind_at(real, self._rules) in ((SOCKET,) if kind == SOCKET else (*SHOWN, COPY))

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
