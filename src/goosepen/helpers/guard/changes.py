"""The watched files as they have been accepted, and the changes that wait to be judged.

A change that no pen can have made is accepted at once. Any other waits until it has settled and
no git is at work, so that a rebase or a stash is not disturbed halfway, but never for longer than
MAX_WAIT_SECONDS. Changes that git itself would obey wait only for the end of a write.
"""

from __future__ import annotations

import os
import time

from goosepen.base.paths import follow, parent, within
from goosepen.helpers.guard.scanner import Found, Scanner
from goosepen.policy import watched
from goosepen.policy.model import PROTECT, Rule, is_writable, kind_at
from goosepen.policy.watched import FIXED, GIT_CONFIG, GIT_HOOK, GIT_POINTER, STORE, Watch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping, Sequence

    from goosepen.helpers.guard.files import Entry
    from goosepen.helpers.guard.witness import Peer

SETTLE_SECONDS, BRIEF_SETTLE_SECONDS, MAX_WAIT_SECONDS = 0.3, 0.05, 5


class Waiting:
    def __init__(self, watch: Watch, entry: Entry | None) -> None:
        self.watch, self.entry = watch, entry
        self.since = self.changed = time.monotonic()
        self.put_off = False  # once, because judging it took so long

    def is_due(self, *, in_git_folder: bool, git_worked: float) -> bool:
        now = time.monotonic()
        if now - self.since >= MAX_WAIT_SECONDS:
            return True
        if self.entry and not self.entry.content and self.watch.form != STORE:
            return False  # its writer may have it open, and would lose what it writes later
        if self.watch.form == GIT_POINTER:
            return True
        if in_git_folder or self.watch.form in (FIXED, STORE):
            return now - self.changed >= BRIEF_SETTLE_SECONDS or now - self.since >= SETTLE_SECONDS
        return now - max(self.changed, git_worked) >= SETTLE_SECONDS


class Changes:
    def __init__(self, roots: Sequence[str]) -> None:
        self._roots, self.scanner = roots, Scanner()
        self.found = Found()
        self.kept: dict[str, Entry] = {}  # what comes back if a change is held
        self.waiting: dict[str, Waiting] = {}
        self._seen: dict[str, Entry] = {}  # the same, or the empty file that has taken its place
        self._gone: dict[str, Entry] = {}  # in case its folder turns up under another name
        self._watches: dict[str, Watch] = {}  # of each path that has been seen
        self._young: set[str] = set()  # the watches that no look has seen yet

    def watch(self, watches: Iterable[Watch], rules: Mapping[str, Rule]) -> bool:
        """Returns whether any was new. Watches are never lost, whatever a pen does to a config."""
        count, known = len(self.scanner.watches), self.scanner.watches
        reach: dict[str, tuple[str | None, bool]] = {}
        for watch in watches:
            path, folder = watch.path, parent(watch.path)
            if path in known:
                continue
            if folder not in reach:
                root = next((root for root in self._roots if within(folder, root)), None)
                open_to_pen = is_writable(folder, rules) or kind_at(folder, rules) == PROTECT
                reach[folder] = root, open_to_pen and not _is_lifted_in(folder, rules)
            root, wanted = reach[folder]
            if path in rules:
                wanted = wanted and (rules[path].kind == PROTECT or watch.form in (FIXED, STORE))
            if root and wanted:
                self.scanner.add(watch, root)
                self._young.add(path)
        return len(known) > count

    def unwatch(self, top: str) -> None:
        if top in self.scanner.watches and self.scanner.watches[top].form in (FIXED, STORE):
            self.scanner.remove(top)
            for path in [path for path in self._seen if within(path, top)]:
                del self._seen[path]
                self.kept.pop(path, None)

    def behind_links(self) -> list[Watch]:
        """The watches for where the accepted links lead."""
        found = []
        for link, entry in self.kept.items():
            if entry.is_link and link not in self.waiting and link in self._watches:
                behind = self.scanner.behind(link)
                if not behind and not os.path.isdir(link):  # a link in a watched folder
                    behind = [self._watches[link].replace(path=link)]
                for watch in behind:
                    real, links = follow(watch.path)
                    if watch.form != GIT_POINTER and not within(link, real):
                        found += [watch.replace(path=path) for path in (real, *links[1:])]
        return found

    def begin(self, peers: Sequence[Peer], vouches_for: Callable[[str, int], bool]) -> None:
        """Take what is there for the user's, except where another pen has changed it."""
        found = self.found = self.scanner.look(afresh=False)
        found.refuse_too_large()
        for path in found.entries.keys() - self._watches.keys():
            self._watches[path] = found.watches[path]
            self.accept(path, found.entries[path])
        for peer in peers:
            for path in found.entries.keys() | peer.kept.keys():
                self._adopt(peer, path, vouches_for)
        self._young.clear()

    def _adopt(self, peer: Peer, path: str, vouches_for: Callable[[str, int], bool]) -> None:
        theirs, entry = peer.kept.get(path), self.found.entries.get(path)
        watch = self.found.watches.get(path) or self._watch_above(path)
        if watch is None or theirs == entry or not peer.pen.reaches(parent(path)):
            return
        on_the_way = watch.path not in self.scanner.watches
        if not (theirs or on_the_way or watch.path in peer.watches):
            return
        if not (peer.pen.killed and entry and vouches_for(path, self.found.changed[path])):
            self._watches[path] = watch
            self.accept(path, theirs)
            self.waiting[path] = Waiting(watch, entry)

    def look(self, *, afresh: bool) -> tuple[list[str], list[str]]:
        """The paths that have changed, and those found under watches that are new."""
        found = self.found = self.scanner.look(afresh=afresh)
        self._watches.update(found.watches)
        changed: list[str] = []
        first_seen: list[str] = []
        for path in found.entries.keys() | self._seen.keys() | self.waiting.keys():
            entry = found.entries.get(path)
            if any(within(path, top) for top in found.too_large):
                self.waiting.pop(path, None)
            elif (waiting := self.waiting.get(path)) is not None:
                if entry == self._seen.get(path):
                    del self.waiting[path]
                elif entry != waiting.entry:
                    waiting.entry, waiting.changed = entry, time.monotonic()
            elif entry != self._seen.get(path) and path in self._watches:
                young = entry is not None and self._watches[path].path in self._young
                (first_seen if young else changed).append(path)
        self._young.clear()
        return changed, first_seen

    def watch_of(self, path: str) -> Watch:
        return self._watches[path]

    def doubt(self, path: str) -> None:
        self.waiting[path] = Waiting(self._watches[path], self.found.entries.get(path))

    def accept(self, path: str, entry: Entry | None, kept: Entry | None = None) -> None:
        """`kept` is what should come back at a later hold, if not `entry`."""
        self.waiting.pop(path, None)
        if entry is None:
            self._seen.pop(path, None)
            if path in self.kept:
                self._gone[path] = self.kept.pop(path)
        else:
            self._seen[path], self.kept[path] = entry, kept or entry

    def moved(self, old: str, new: str) -> None:
        for path, entry in {**self._gone, **self.kept}.items():
            if within(path, old) and (place := new + path[len(old) :]) not in self.kept:
                self.kept[place] = self._seen[place] = entry

    def _watch_above(self, path: str) -> Watch | None:
        while path != "/" and path not in self.scanner.watches:
            path = parent(path)
        return self.scanner.watches.get(path)


def is_gits(watch: Watch) -> bool:
    """Whether a change to it can alter what else must be watched."""
    return watch.form in (GIT_CONFIG, GIT_HOOK, GIT_POINTER)


def _is_lifted_in(folder: str, rules: Mapping[str, Rule]) -> bool:
    return watched.is_lifted(f"{folder}/any name", rules)
