"""Finds the files in a pen's writable folders that also have a name outside them.

A file's link count says how many names it has. If fewer are found in the writable folders, the rest
are outside. That takes a `stat` of each file, which is too slow for a large `node_modules`. So once
`EXACT_FILES` have been looked at, a folder of installed packages or of git's objects is taken from
an earlier listing if its change time is the same; after `_MOST_EXACT_FILES`, any folder is. A link
made from outside changes no folder, so one file in each, its witness, is still looked at: `git
clone` and `cp -al` link all of a folder.
"""

from __future__ import annotations

import errno
import marshal
import os
import stat
import time

from goosepen.base.paths import child, parent, within
from goosepen.base.record import Record
from goosepen.policy.model import PROTECT, WRITE, Rule

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    Identity = tuple[int, int]  # device and inode
    # A folder's inode and change time, its folders, its witness with that one's link count, and
    # each file that has several names, with its identity and link count.
    Listing = tuple[int, int, list[str], str, int, list[tuple[str, Identity, int]]]

EXACT_FILES = 1000
STAGING = ".goosepen-copies-"  # how the folders begin in which `separation` makes its copies

_VERSION = 1
_MOST_EXACT_FILES = 20_000
_OF_TOOLS = ("/node_modules", "/site-packages", "/.git/objects", "/.pnpm-store")
_CACHE_TAG = "CACHEDIR.TAG"  # cargo, uv and others put this in a folder that they manage
_NOT_FILES = ("/dev", "/proc", "/sys")
_GONE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENOTCONN, errno.ESTALE)
# In nanoseconds: a second change this soon after the first may leave the change time as it was.
_TICK, _COARSE_TICK = 50_000_000, 2_000_000_000


class Shared(Record):
    """One file that has a name outside."""

    identity: Identity
    root: str  # the writable folder that holds the first of `paths`
    paths: tuple[str, ...]  # its names inside, which are to stay one file
    protected: bool  # these names are, so they must not be one file with a writable name


class Search:
    """`cache` gives the file in which listings last from run to run. It is seldom called."""

    def __init__(self, rules: Mapping[str, Rule], cache: Callable[[], str | None]) -> None:
        self._rules, self._cache = rules, cache
        granted = [r.path for r in rules.values() if r.kind == WRITE and r.source in (None, r.path)]
        self.roots = [path for path in granted if os.path.isdir(path) and _holds_files(path)]
        self._granted_files = [path for path in granted if path not in self.roots]
        self.abandoned: list[str] = []  # staging folders
        self._known: dict[str, Listing] = {}
        self._stored: dict[str, Listing] | None = None
        self._lasting: dict[str, Listing] = {}
        self._files = 0

    def find(self, *, exact: bool = False, brief: bool = False) -> list[Shared]:
        """With `exact`, no earlier listing is used. With `brief`, any folder's is."""
        earlier, self._known, self._lasting = self._known, {}, {}
        self._files, self.abandoned = 0, []
        names: dict[tuple[Identity, bool], list[str]] = {}
        counts: dict[Identity, int] = {}
        seen: set[Identity] = set()  # a folder that is mounted twice must not count twice
        waiting = [(root, False, False) for root in self.roots]
        while waiting:
            folder, protected, of_tool = waiting.pop()
            listing, may_last = None, of_tool or self._files >= _MOST_EXACT_FILES
            if brief:
                listing = earlier.get(folder)
            elif may_last and not exact and self._files >= EXACT_FILES:
                listing = self._load().get(folder)
            if (listing := self._look(folder, listing, seen)) is None:
                continue
            of_tool = of_tool or listing[3] == _CACHE_TAG
            if may_last and listing[1]:
                self._lasting[folder] = listing
            for name in listing[2]:
                path = child(folder, name)
                rule = self._rules.get(path)
                if name.startswith(STAGING) and folder in self.roots:
                    self.abandoned.append(path)
                elif rule is None or rule.kind == PROTECT:
                    is_tools = of_tool or path.endswith(_OF_TOOLS)
                    waiting.append((path, protected or rule is not None, is_tools))
            for name, identity, count in listing[5]:
                path = child(folder, name)
                rule = self._rules.get(path)
                if rule is None or rule.kind == PROTECT:
                    names.setdefault((identity, protected or rule is not None), []).append(path)
                    counts[identity] = max(count, counts.get(identity, 0))
        self._discount_granted(counts)
        return [
            Shared(identity, self.root_of(paths[0]), tuple(sorted(paths)), protected)
            for (identity, protected), paths in names.items()
            if len(paths) < counts[identity]
        ]

    def root_of(self, path: str) -> str:
        while path not in self.roots:
            path = parent(path)
        return path

    def save(self) -> None:
        """Keep the last search's listings, if they would spare the next run enough."""
        if self._files < EXACT_FILES or not self._lasting or self._lasting == self._load():
            return
        from goosepen.base.files import write_atomically

        try:
            if path := self._cache():
                write_atomically(path, marshal.dumps((_VERSION, self._lasting)))
                self._stored = self._lasting
        except OSError:
            pass  # the next run looks at every file

    def _load(self) -> dict[str, Listing]:
        if self._stored is None:
            self._stored = {}
            try:
                with open(self._cache() or os.devnull, "rb") as file:
                    version, listings = marshal.loads(file.read())
                if version == _VERSION:
                    self._stored = listings
            except (OSError, EOFError, ValueError, TypeError):
                pass
        return self._stored

    def _discount_granted(self, counts: dict[Identity, int]) -> None:
        """A file that is granted by its own name is meant to change, so that name is inside."""
        for path in self._granted_files if counts else ():
            try:
                info = os.lstat(path)
            except OSError:
                continue
            if (identity := (info.st_dev, info.st_ino)) in counts:
                counts[identity] -= 1

    def _look(self, folder: str, listing: Listing | None, seen: set[Identity]) -> Listing | None:
        """None for a folder that is gone, counted already, or closed to the user."""
        try:
            info = os.lstat(folder)
            if (identity := (info.st_dev, info.st_ino)) in seen:
                return None
            seen.add(identity)
            if listing is None or not _still_holds(listing, folder, info):
                listing = self._list(folder, info)
        except OSError as error:
            if error.errno in (*_GONE, errno.EACCES, errno.EPERM, errno.ENAMETOOLONG):
                return None
            raise
        self._known[folder] = listing
        return listing

    def _list(self, folder: str, own: os.stat_result) -> Listing:
        tick = _TICK if own.st_ctime_ns % 10**9 else _COARSE_TICK
        changed = own.st_ctime_ns if own.st_ctime_ns + tick < time.time_ns() else 0
        folders, linked, witness, witness_count = [], [], "", 0
        fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            with os.scandir(fd) as found:
                for entry in found:
                    name = entry.name
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(name)
                        continue
                    try:
                        info = entry.stat(follow_symlinks=False)
                    except FileNotFoundError:
                        continue
                    self._files += 1
                    if not witness or name == _CACHE_TAG:
                        witness, witness_count = name, info.st_nlink
                    if info.st_nlink > 1 and _can_be_changed(info):
                        linked.append((name, (info.st_dev, info.st_ino), info.st_nlink))
        finally:
            os.close(fd)
        return own.st_ino, changed, folders, witness, witness_count, linked


def _still_holds(listing: Listing, folder: str, info: os.stat_result) -> bool:
    inode, changed, _, witness, count, _ = listing
    if (inode, changed) != (info.st_ino, info.st_ctime_ns):
        return False
    try:
        return not witness or os.lstat(f"{folder}/{witness}").st_nlink == count
    except FileNotFoundError:
        return False


def _can_be_changed(info: os.stat_result) -> bool:
    """By a pen, which has no privilege. An access list that lets it shows in the group's bits."""
    if stat.S_ISREG(info.st_mode):
        return info.st_uid == os.geteuid() or bool(info.st_mode & 0o022)
    return stat.S_ISLNK(info.st_mode) and info.st_uid == os.geteuid()


def _holds_files(folder: str) -> bool:
    return within(folder, "/dev/shm") or not any(within(folder, top) for top in _NOT_FILES)
