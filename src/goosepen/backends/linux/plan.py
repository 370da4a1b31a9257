"""From a policy to the mounts that make a pen's view of the files. Nothing here changes anything.

A folder that holds something hidden is rebuilt: an empty folder takes its place, and each of its
other entries is mounted there. So what is hidden is absent, and stays absent if it is made or
replaced while the pen runs. A writable folder cannot be rebuilt; there a blank covers the path.
"""

from __future__ import annotations

import os

from goosepen.base.paths import ancestors, entries, follow, parent, read_link, within
from goosepen.base.record import Record
from goosepen.policy import model
from goosepen.policy.model import Layer, Policy, Rule, kind_above, rule_above

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

EMPTY = "empty"  # a read-only folder, for other steps to fill
READ = "read-only"
INSULATED = "insulated"  # read-only, through an overlay that cuts off FIFOs and sockets
WRITE = "writable"
SOCKET = "socket"
TEMP = "private"
SHARED = "shared"  # private, but on disk, where other pens of the same owner find it too
CACHE = "overlay"
FILE = "blank"  # a read-only file with `content`
LINK = "link"
FOLDER = "folder"  # only a place to start in
DEVICES = "devices"
PROCESSES = "processes"

DRAFTS = "/dev/.drafts"  # see `saving`; also the purpose of that folder's rule
OLD, PARTIAL = "old-", "partial"  # there: how a file's old content is named, once whole and before
NAME_SERVERS = "/etc/resolv.conf"
_MOST_BESIDE = 1000  # entries of a folder that is rebuilt for a granted file in it

# Their folders are too large to rebuild, and only root replaces what is in them.
STEADY = ("/etc/", "/usr/", "/nix/", "/gnu/", "/sys/", "/var/lib/", "/var/backups/")


class Step(Record):
    kind: str
    path: str
    source: str = ""  # what is mounted, or where a link leads
    content: bytes = b""
    mode: int = 0o755
    without: tuple[str, ...] = ()  # CACHE: the paths below it that are left out
    layer: Layer | None = None  # CACHE: where its changes go, if not to memory
    kept: bool = False  # its changes go to a store, whose paths are chosen as the pen starts
    optional: bool = False  # an entry of a rebuilt folder, which may be gone by now

    def describe(self) -> str:
        detail = f" from {self.source}" if self.source not in ("", self.path) else ""
        if self.kept:
            return f"{'kept':10} {self.path}"
        if self.kind == LINK:
            detail = f" to {self.source}"
        elif self.without:
            detail = f" without {len(self.without)} hidden paths"
        return f"{self.kind:10} {self.path}{detail}"


class Plan(Record):
    steps: tuple[Step, ...]  # each after the steps above it
    pins: Mapping[str, tuple[str, ...]]  # by writable mount: what cannot be renamed or removed
    followed: tuple[Step, ...] = ()  # the user's entries in the pen's own folders; see `refresh`
    open_folders: tuple[str, ...] = ()  # the rebuilt folders that are to show new entries
    granted_files: tuple[str, ...] = ()  # those that are writable by themselves; see `saving`
    sealed: tuple[str, ...] = ()  # those of their folders that are the pen's own, and read-only


def make(policy: Policy) -> Plan:
    return _Planner(policy).plan()


def own_copies(sources: Mapping[str, str]) -> dict[str, Step]:
    """The mounts of the pen's own copy of git's hooks, and of the link to its config."""
    return {
        path: Step(READ if os.path.islink(source) else WRITE, path, source)
        for path, source in sources.items()
    }


def name_server_step(path: str) -> Step:
    """For a pen with a gate. The gate adds the user's search domains when it looks a name up."""
    return Step(FILE, path, content=b"nameserver 127.0.0.1\nsearch .\n", mode=0o444)


class _Planner:
    def __init__(self, policy: Policy) -> None:
        self._rules = rules = policy.rules
        self._start, self._has_gate = policy.folder, policy.hosts is not None
        self._homes = tuple(follow(home)[0] + "/" for home in policy.folders.homes)
        self._steps: dict[str, Step] = {"/": Step(EMPTY, "/")}
        self._rebuilt = {"/"} if "/" in rules else set()
        self._without: dict[str, list[str]] = {}
        self._pinned: set[str] = set()
        self._folders: dict[str, bool] = {}
        self._granted_files: list[str] = []

    def plan(self) -> Plan:
        for rule in self._rules.values():
            if rule.path != "/":
                self._add(rule, rule_above(rule.path, self._rules))
            for link in rule.links:
                self._keep_link(link, rule)
        if self._has_gate:
            self._lead_lookups_to_gate()
        for folder in self._rebuilt:
            self._steps[folder] = Step(EMPTY, folder)
        for folder in self._rebuilt:
            self._refill(folder)
        for path, without in self._without.items():
            self._steps[path] = self._steps[path].replace(without=tuple(without))
        if model.kind_at(self._start, self._rules) in (model.HIDE, model.TEMP):
            self._steps.setdefault(self._start, Step(FOLDER, self._start))
        files = self._granted_files
        steps = sorted(self._steps.values(), key=lambda step: step.path.split("/"))
        return Plan(
            tuple(steps),
            self._pins(),
            tuple(filter(self._is_followed, steps)),
            tuple(filter(self._is_open, self._rebuilt)),
            tuple(files),
            tuple({parent(path) for path in files if self._around(path) == EMPTY}),
        )

    def _lead_lookups_to_gate(self) -> None:
        """Where the pen finds no such file, the C library asks the same address."""
        path = follow(NAME_SERVERS)[0]
        if os.path.isfile(path) and model.kind_at(path, self._rules) == model.READ:
            self._steps[path] = name_server_step(path)
            if kind_above(path, self._rules) == model.READ and not path.startswith(STEADY):
                self._rebuilt.add(parent(path))  # a network manager replaces the file there

    def _around(self, path: str) -> str:
        """The kind of the mount that holds `path`."""
        while (path := parent(path)) not in self._steps or self._steps[path].kind == FOLDER:
            pass
        return self._steps[path].kind

    def _is_followed(self, step: Step) -> bool:
        if step.kind == FILE:
            is_users = step.path in self._rules and self._rules[step.path].cause == model.FOUND
        elif step.kind == LINK:
            is_users = parent(step.path) in self._rebuilt
        elif step.kind == WRITE:
            is_users = step.path in self._granted_files
        elif step.kind == INSULATED:
            is_users = step.source == step.path and not self._is_folder(step.path)
        else:
            is_users = step.kind == READ and step.source == step.path
        if not is_users or step.path.startswith(STEADY):
            return False
        return self._around(step.path) in (EMPTY, TEMP, SHARED)

    def _is_open(self, folder: str) -> bool:
        """Not among application data, where what is unknown is hidden."""
        if any(folder.startswith(home + ".") for home in self._homes):
            return False
        return (
            model.kind_at(folder, self._rules) == model.READ
            and self._read_kind(folder + "/.") == READ
        )

    def _add(self, rule: Rule, above: Rule | None) -> None:
        path, outer = rule.path, above.kind if above else model.HIDE
        if rule.kind == model.HIDE:
            if above is not None and outer in model.SHOWN:
                self._hide(rule, above)
            elif rule.sealed and (outer == model.TEMP or rule.store):
                self._steps[path] = Step(EMPTY, path)
            return
        if rule.kind == outer and rule.kind in (model.READ, model.PROTECT) and not rule.source:
            return
        if rule.kind == model.PROTECT and not os.path.lexists(path):
            return  # the guard watches for it
        if outer == model.WRITE:
            self._pinned.update(ancestors(path))
        if rule.kind == model.WRITE and outer == model.WRITE and rule.source is None:
            # A second mount would only stop renames across it. A file is saved by a rename.
            self._pinned.update([path] if self._is_folder(path) else [])
            return
        if rule.kind in (model.TEMP, model.CACHE) or rule.source:
            if outer == model.READ and not os.path.lexists(path):
                self._rebuilt.add(self._nearest_folder(path))
        elif rule.kind == model.COPY and outer == model.READ:
            self._rebuilt.add(parent(path))
        elif rule.kind == model.WRITE and os.path.isfile(path) and not within(path, "/dev"):
            self._granted_files.append(path)
            if outer == model.READ and not path.startswith(STEADY):
                if len(entries(parent(path))) <= _MOST_BESIDE:
                    self._rebuilt.add(parent(path))
        step = self._step_for(rule)
        self._steps[path] = step.replace(kept=True) if rule.store else step

    def _step_for(self, rule: Rule) -> Step:
        path = rule.path
        if rule.kind == model.OWN:
            return Step(DEVICES if path == "/dev" else PROCESSES, path)
        if rule.kind == model.CACHE and (rule.layer or not rule.source) and self._is_folder(path):
            return Step(CACHE, path, rule.source or path, layer=rule.layer)
        if rule.kind in (model.TEMP, model.CACHE) and rule.source:
            return Step(SHARED, path, rule.source)
        if rule.kind == model.TEMP:
            return Step(TEMP, path, mode=0o1777 if path.endswith(("/tmp", "/shm")) else 0o700)
        if rule.kind == model.CACHE:
            return Step(TEMP, path)
        if rule.kind == model.COPY:
            mode = 0o500 if rule.content.startswith(b"#!") else 0o400
            return Step(FILE, path, content=rule.content, mode=mode)
        if rule.kind == model.WRITE:
            return Step(WRITE, path, rule.source or path)
        if rule.kind == model.SOCKET:
            return Step(SOCKET, path, path)
        if rule.kind == model.PROTECT:
            return Step(READ, path, path)
        return Step(self._read_kind(path), path, rule.source or path)

    def _read_kind(self, path: str) -> str:
        """Landlock's leave to write a private folder reaches all that is mounted below it."""
        rule = rule_above(path, self._rules)
        while rule is not None:
            if rule.kind in (model.TEMP, model.CACHE):
                return INSULATED
            rule = rule_above(rule.path, self._rules)
        return READ

    def _hide(self, rule: Rule, above: Rule) -> None:
        path = rule.path
        if above.kind == model.CACHE:
            if self._step_for(above).kind == CACHE:
                self._without.setdefault(above.path, []).append(path)
        elif above.kind == model.READ and (
            path.startswith(self._homes) or not f"{path}/".startswith(STEADY)
        ):
            folder = self._nearest_folder(path)
            if within(folder, above.path):
                self._rebuilt.add(folder)
        elif os.path.lexists(real := (above.source or above.path) + path[len(above.path) :]):
            if os.path.isdir(real):
                self._steps[path] = Step(EMPTY, path, mode=0 if rule.unreadable else 0o755)
            else:
                self._steps[path] = Step(FILE, path, mode=0 if rule.unreadable else 0o400)
            if above.kind == model.WRITE:
                self._pinned.update(ancestors(path))

    def _keep_link(self, link: str, rule: Rule) -> None:
        outer = kind_above(link, self._rules)
        if outer == model.WRITE:
            self._pinned.update((link, *ancestors(link)))
        elif outer in (model.HIDE, model.TEMP) and rule.kind != model.HIDE:
            if target := read_link(link):
                self._steps.setdefault(link, Step(LINK, link, target))

    def _refill(self, folder: str) -> None:
        writable = model.kind_at(folder, self._rules) == model.WRITE
        kind = WRITE if writable else self._read_kind(folder + "/.")
        for entry in entries(folder):
            path = entry.path
            rule = self._rules.get(path)
            if path in self._steps or (rule is not None and rule.kind == model.HIDE):
                continue
            if entry.is_symlink():
                if target := read_link(path):
                    self._steps[path] = Step(LINK, path, target)
            elif entry.is_dir() or entry.is_file():
                self._steps[path] = Step(kind, path, path, optional=True)

    def _pins(self) -> dict[str, tuple[str, ...]]:
        pins: dict[str, list[str]] = {}
        # Deepest first: a pin covers what is below it.
        for path in sorted(self._pinned - self._steps.keys(), reverse=True):
            mount = next(self._steps[p] for p in ancestors(path) if p in self._steps)
            if mount.kind == WRITE and os.path.lexists(mount.source + path[len(mount.path) :]):
                pins.setdefault(mount.path, []).append(path)
        return {path: tuple(pinned) for path, pinned in pins.items()}

    def _nearest_folder(self, path: str) -> str:
        folder = parent(path)
        while not self._is_folder(folder):
            folder = parent(folder)
        return folder

    def _is_folder(self, path: str) -> bool:
        if path not in self._folders:
            self._folders[path] = os.path.isdir(path)
        return self._folders[path]
