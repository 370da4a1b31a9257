"""The protected and hidden paths in writable folders.

A mount can cover only what exists, and falls off when an outside program replaces the file. So what
is replaced is covered again, and what must not appear is watched for while it is absent.
"""

from __future__ import annotations

import os
import time

from goosepen.base import projects
from goosepen.base.errors import Refused
from goosepen.base.paths import follow, parent, within
from goosepen.policy.model import (
    COPY,
    HIDE,
    OTHER_WORK_TREE,
    OWN_INSTALL,
    PROTECT,
    UNSEARCHED,
    WRITE,
    Rule,
    is_writable,
    rule_above,
)
from goosepen.policy.plans import Cover
from goosepen.policy.watched import FIXED, STORE, Watch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Mapping

    from goosepen.helpers.guard.interface import Brief

SAVE_SECONDS = 2  # for an editor to have a file away, and for every pen to cover it again


class _Place:
    def __init__(self, rule: Rule, guarded: bool) -> None:
        self.rule, self.guarded = rule, guarded
        self.first = self.stamp = _stamp(rule.path)
        self.identity = _identity(rule.path) if self.stamp else None
        self.seen = time.monotonic()
        self.replaced = float("-inf")
        self.watched = False  # it is left to the judge


class Covers:
    """Make it before planning the pen's mounts, so that it knows of no file that they missed."""

    def __init__(self, brief: Brief, rules: Mapping[str, Rule]) -> None:
        self._brief, self._rules = brief, rules
        self.sources: dict[str, str] = {}  # what is mounted where the pen has its own copy
        self._places = {
            rule.path: _Place(rule, rule.kind == PROTECT or rule.guarded)
            for rule in rules.values()
            if rule.kind in (PROTECT, HIDE, COPY) and _is_in_writable(rule, rules)
        }

    def sealed(self) -> list[str]:
        found = [path for path, place in self._places.items() if place.stamp]
        return found if self._brief.means.protects else []

    def folders(self) -> set[str]:
        return {parent(path) for path in self._places}

    def concerns(self, path: str) -> bool:
        return any(within(place, path) for place in self._places)

    def is_steady(self, path: str) -> bool:
        """Whether it lies in a covered folder that has not been replaced lately."""
        return self._brief.means.protects and any(
            within(path, top) and place.identity and place.replaced < place.seen - SAVE_SECONDS
            for top, place in self._places.items()
        )

    def effective_rules(self) -> dict[str, Rule]:
        """Without the hidden paths that no mount kept the pen from making."""
        made = {
            path
            for path, place in self._places.items()
            if place.rule.kind == HIDE and (not place.first or _inode(path) != place.first[0])
        }
        return {path: rule for path, rule in self._rules.items() if path not in made}

    def first_watches(self, others: Collection[Watch]) -> list[Watch]:
        """For the paths that are absent, and for all that the method cannot keep the pen from."""
        means, found = self._brief.means, []
        for place in self._places.values():
            rule = place.rule
            place.guarded = place.guarded or any(within(w.path, rule.path) for w in others)
            if rule.kind == PROTECT and not means.protects:
                if rule.purpose == OWN_INSTALL:
                    raise Refused(
                        f"goosepen is installed in {rule.path}, which a {self._brief.method} pen "
                        "could change. Install it outside the project"
                    )
                # Another work tree's state is the user's to change at any moment.
                left = rule.purpose in (OTHER_WORK_TREE, UNSEARCHED)
                if not left or rule.path.endswith(("/gitdir", "/commondir")):
                    found.append(_watch(place))
            elif place.guarded and not place.stamp:
                found.append(_watch(place))
        for rule in () if means.pins_links else self._rules.values():
            links = (link for link in rule.links if is_writable(parent(link), self._rules))
            found += [Watch(link, FIXED, rule.origin) for link in links]
        return found

    def release(self, present: Collection[str]) -> list[str]:
        """The watched places that the user has made, which are covered from now on."""
        made = [
            path
            for path, place in self._places.items()
            if place.watched and (self._brief.means.protects or place.rule.kind != PROTECT)
            if any(within(each, path) for each in present)
        ]
        for path in made:
            self._places[path].watched = False
        return made

    def check(self) -> tuple[list[Cover], list[Watch]]:
        """What to cover again, and what has gone and must now be watched for."""
        covers, watches, now = [], [], time.monotonic()
        for path, place in self._places.items():
            if place.watched:
                continue
            before, place.stamp = place.stamp, _stamp(path)
            if place.stamp is None:
                place.identity = None
                if place.guarded and now - place.seen > SAVE_SECONDS and path not in self.sources:
                    watches.append(_watch(place))
                continue
            place.seen = now
            if place.stamp != before:
                if (identity := _identity(path)) != place.identity:
                    place.identity, place.replaced = identity, now
                if self._brief.means.protects or place.rule.kind != PROTECT:
                    covers.append(self._cover(place.rule, place.stamp[0]))
        return covers, watches

    def _cover(self, rule: Rule, inode: int) -> Cover:
        path, note = rule.path, None
        if not self._brief.means.protects:
            note = f"{path} ({rule.origin}) appeared, and this pen could read it"
        elif path not in self.sources and rule.purpose != OTHER_WORK_TREE:
            exposed = "changed" if rule.kind == PROTECT else "read or changed"
            note = (
                f"{path} was written anew while the pen ran. It was covered again at once, but in "
                f"that moment the pen could have {exposed} it"
            )
        return Cover(path, inode, rule.kind != PROTECT, self.sources.get(path), note)


def _watch(place: _Place) -> Watch:
    place.watched, rule = True, place.rule
    return Watch(rule.path, FIXED if rule.kind == PROTECT else STORE, rule.origin)


def _is_in_writable(rule: Rule, rules: Mapping[str, Rule]) -> bool:
    above = rule_above(rule.path, rules)
    while above and above.kind == PROTECT and rule.kind != PROTECT:
        above = rule_above(above.path, rules)
    return above is not None and above.kind == WRITE and above.source is None


def _stamp(path: str) -> tuple[int, int] | None:
    """Inode and change time, since inode numbers are reused. None behind a link."""
    try:
        info = os.lstat(path)
    except OSError:
        return None
    return None if follow(parent(path))[1] else (info.st_ino, info.st_ctime_ns)


def _inode(path: str) -> int | None:
    stamp = _stamp(path)
    return stamp[0] if stamp else None


def _identity(path: str) -> str | None:
    """Of a folder."""
    try:
        return projects.identity(path) if os.path.isdir(path) else None
    except OSError:
        return None
