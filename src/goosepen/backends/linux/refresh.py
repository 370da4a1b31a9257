"""Keeps a running pen's view of the user's files up to date. It can only read.

A mount holds one file, and not a name. So a file that is mounted by itself goes stale when an
editor saves it by a rename, and a rebuilt folder never gets a new entry. Here each such folder is
watched. When a name in it comes, goes or leads to another file, it has the mounter make the same
change in the pen.

Nothing that was hidden may come to show. An entry is left out if it is a hidden one under another
name, or if a pen that started now would not be shown it. A new one must also have stood for a
moment, which an editor's temporary copy of a hidden file does not, and must not be a dot-file.
A dot-file that is edited in place is judged again, since that is how a secret is added to one.
"""

from __future__ import annotations

import os
import select
import stat
import time

from goosepen.backends.linux import aliases, plan
from goosepen.backends.linux.inotify import Watcher
from goosepen.backends.linux.plan import Plan, Step
from goosepen.base import projects, wire
from goosepen.base.paths import ancestors, entries, follow, parent, read_link, within
from goosepen.policy.model import COPY, HIDE, READ, Policy, Rule
from goosepen.policy.plans import Entry

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from typing import Any

    Version = tuple[int, int, int]  # device, inode, and the time of change if edits count

_PAUSE_SECONDS = 0.002  # lets the changes of a busy folder gather
_SWEEP_SECONDS = 0.5  # between looks at every folder, since inotify can miss a change
_SETTLE_SECONDS = 0.3
_STARTING_NS = 5_000_000_000  # a change this recent may have come after the view was built
_TICK_NS = 20_000_000  # of the clock that stamps files
_UNKNOWN = (-1, -1, -1)
_MOST_ENTRIES = 5000  # of one folder; each is a mount, and a change takes a descriptor


def main(monitor: wire.Channel, job: list[Any], fds: list[int]) -> None:
    """Until the monitor hangs up."""
    watcher = Watcher()
    view = Refresher(job[0], job[1], watcher.watch)
    sources = [fd for fd in (monitor.fileno(), watcher.fd) if fd >= 0]
    while (
        monitor.fileno()
        not in select.select(sources, [], [], max(0, view.due - time.monotonic()))[0]
    ):
        if news := view.look(folder for folder, _ in watcher.changes()):
            wire.ask_for_line(monitor, "show", news).receive()  # if it fails, the view is stale
        time.sleep(_PAUSE_SECONDS)


class Refresher:
    """Call `look` when the clock reaches `due`, and whenever a folder given to `watch` changes."""

    def __init__(self, policy: Policy, wanted: Plan, watch: Callable[[str], object]) -> None:
        self._policy, self.due = policy, 0.0
        started = time.time_ns() - _STARTING_NS
        self._open = wanted.open_folders
        self._planned = {step.path for step in wanted.steps}
        # What is followed in each folder, by path.
        self._steps: dict[str, dict[str, Step]] = {folder: {} for folder in self._open}
        for step in wanted.followed:
            self._steps.setdefault(parent(step.path), {})[step.path] = step
        for folder in self._steps:
            watch(folder)
        self._looked = dict.fromkeys(self._steps, started)
        self._shown: dict[str, Version | None] = {}
        for step in wanted.followed:
            info = _lstat(step.path)
            if info and (stat.S_ISDIR(info.st_mode) or info.st_ctime_ns < started):
                self._shown[step.path] = _version(step, info)
            else:
                self._shown[step.path] = _UNKNOWN
        self._settling: dict[str, dict[str, float]] = {}  # when each new entry was first seen
        self._copies = {s.path: s.content for s in wanted.followed if s.kind == plan.FILE}
        self._hidden: set[str] = set()
        self._note_hidden()

    def look(self, changed: Iterable[str]) -> list[Entry]:
        folders = self._steps.keys() & set(changed)
        if (now := time.monotonic()) >= self.due:
            self.due = now + _SWEEP_SECONDS
            folders |= set(filter(self._may_have_changed, self._steps))
        changes = [change for folder in folders for change in self._changes_in(folder)]
        if not changes:
            return []
        self._note_hidden()
        judged = [(step.path, info and self._judged(step, info), info) for step, info in changes]
        return [_entry(*change) for change in judged if self._is_news(change[0], change[1])]

    def _is_news(self, path: str, step: Step | None) -> bool:
        """A copy is mounted again only if its content differs."""
        before = self._copies.pop(path, None)
        if step is None or step.kind != plan.FILE:
            return True
        self._copies[path] = step.content
        return step.content != before

    def _may_have_changed(self, folder: str) -> bool:
        files = [path for path, step in self._steps[folder].items() if _edits_count(step)]
        found = filter(None, map(_lstat, (folder, *files)))
        return bool(self._settling.get(folder)) or any(
            info.st_ctime_ns >= self._looked[folder] for info in found
        )

    def _changes_in(self, folder: str) -> Iterator[tuple[Step, os.stat_result | None]]:
        self._looked[folder] = time.time_ns() - _TICK_NS
        if folder in self._open:
            self._add_settled(folder)
        for path, step in list(self._steps[folder].items()):
            info = _lstat(path)
            if (now := info and _version(step, info)) != self._shown.get(path):
                self._shown[path] = now
                yield step, info
            if info is None and path not in self._planned:  # if it comes back, it is new
                del self._steps[folder][path]
                self._shown.pop(path, None)

    def _add_settled(self, folder: str) -> None:
        steps, earlier, now = self._steps[folder], self._settling.get(folder, {}), time.monotonic()
        self._settling[folder] = waiting = {}
        for entry in entries(folder):
            path, name = entry.path, entry.name
            if path in steps or path in self._planned or path in self._policy.rules:
                continue
            if name.startswith((".", "#")) or name.endswith("~") or len(steps) >= _MOST_ENTRIES:
                continue
            if now - earlier.get(path, now) < _SETTLE_SECONDS:
                waiting[path] = earlier.get(path, now)
            else:
                steps[path] = Step(plan.READ, path, path, optional=True)

    def _note_hidden(self) -> None:
        """What each hidden path is now, and each folder that holds one."""
        paths = {
            rule.path for rule in self._policy.of_kind(HIDE, COPY) if os.path.exists(rule.path)
        }
        above = {folder for path in paths for folder in ancestors(path)}
        for path in paths | above:
            if identity := _identity(path):
                self._hidden.add(identity)

    def _judged(self, step: Step, info: os.stat_result) -> Step | None:
        """What the pen is to find at the path of `step`, now that it is another file."""
        path, rules = step.path, self._policy.rules
        if stat.S_ISLNK(info.st_mode):
            target = read_link(path)
            return Step(plan.LINK, path, target) if target and path not in rules else None
        if step.kind != plan.FILE and _identity(path) in self._hidden:
            return None
        if stat.S_ISDIR(info.st_mode):
            below = (*rules, *_mount_points())
            if any(other != path and within(other, path) for other in below):
                return None
            if step.kind not in (plan.READ, plan.LINK) or os.path.ismount(path):
                return None
        elif not stat.S_ISREG(info.st_mode):
            return None
        rule = rules.get(path)
        if step.kind == plan.WRITE or (rule and rule.kind != COPY and not rule.searched):
            return step  # a start would show it whatever it holds
        shown = _as_searched(path, self._policy)
        if shown and shown.kind == plan.FILE:  # from now on, any edit makes the copy stale
            self._steps[parent(path)][path], self._shown[path] = shown, _version(shown, info)
        return shown


def _entry(path: str, step: Step | None, info: os.stat_result | None) -> Entry:
    entry = Entry(path, info and (info.st_dev, info.st_ino, stat.S_IFMT(info.st_mode)))
    if step is None:
        return entry
    if step.kind == plan.LINK:
        return entry.replace(link=step.source)
    if step.kind == plan.FILE:
        return entry.replace(copy=step.content, mode=step.mode)
    return entry.replace(shown=True, writable=step.kind == plan.WRITE)


def _as_searched(path: str, policy: Policy) -> Step | None:
    """The verdict of the search for secrets that each start makes."""
    from goosepen.policy.home import index, search, ways

    shown = Step(plan.READ, path, path)
    homes = [follow(home)[0] for home in policy.folders.homes]
    how = policy.rules[path].examined if path in policy.rules else None
    if how is None and not any(within(path, home) for home in homes):
        return shown
    rules = {**policy.rules, path: Rule(READ, path, "")}
    seeker = search.Search(rules, (), index.Index(policy.folders))
    is_setting = any(path.startswith(f"{home}/.") for home in homes)
    if os.path.isdir(path):
        seeker.folder(path, ways.SETTINGS if is_setting else ways.DOCUMENTS, search.DEPTH - 1)
    elif how:
        seeker.file(path, how, trusted=False)
    elif is_setting:
        seeker.file(path, ways.SHELL if _is_for_a_shell(path, policy) else ways.SETTINGS)
    else:
        seeker.folder(parent(path), ways.DOCUMENTS, 0)
    if rules[path].kind == COPY:
        return Step(plan.FILE, path, content=rules[path].content, mode=0o400)
    found = [rule for rule in rules.values() if rule.kind != READ and within(rule.path, path)]
    return None if found else shown


def _is_for_a_shell(path: str, policy: Policy) -> bool:
    from goosepen.policy.home import harmless

    places = [f"{home}/{name}" for home in policy.folders.homes for name in harmless.SHELL.split()]
    places += [f"{policy.folders.config}/{name}" for name in harmless.SHELL_IN_CONFIG.split()]
    return any(within(path, follow(place)[0]) for place in places)


def _edits_count(step: Step) -> bool:
    is_dot_file = step.kind == plan.READ and os.path.basename(step.path).startswith(".")
    return step.kind == plan.FILE or is_dot_file


def _version(step: Step, info: os.stat_result) -> Version:
    counts = _edits_count(step) and not stat.S_ISDIR(info.st_mode)
    return info.st_dev, info.st_ino, info.st_ctime_ns if counts else 0


def _lstat(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:
        return None


def _identity(path: str) -> str | None:
    try:
        return projects.identity(path)
    except OSError:
        return None


def _mount_points() -> list[str]:
    with open("/proc/self/mountinfo", "rb") as file:
        return [mount[2] for mount in aliases.parse(file.read())]
