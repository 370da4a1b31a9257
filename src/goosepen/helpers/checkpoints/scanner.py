"""Making a checkpoint: a walk of the covered folders that reads only what has changed.

A file counts as unchanged if its change time, inode and size are the same as before. A pen can set
a file's modification time, but only the kernel sets the change time. That has two gaps. A write in
the same tick of the clock leaves it as it was, so a file that was fresh when it was read is read
again. So does a later write through a memory map, so the last checkpoint of a session reads again
all that changed during it.

Every name is opened from its folder's descriptor and through no link, since a pen may be running.
"""

from __future__ import annotations

import errno
import os
import stat
import sys
import time
from _operator import attrgetter

from goosepen.base.paths import open_folder, parent
from goosepen.base.record import Record
from goosepen.helpers.checkpoints import rebuildable, trees
from goosepen.helpers.checkpoints.cache import NEVER, Cache
from goosepen.helpers.checkpoints.store import MOST_BYTES, Damaged, Store
from goosepen.helpers.checkpoints.trees import BUILT, FOLDER, SKIPPED, UNHELD, Entry

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection

    from goosepen.helpers.checkpoints.cache import Folder, Plain, Stamp
    from goosepen.helpers.checkpoints.messages import Cover

LARGEST_FILE = 2 << 30
DEEPEST = 200
MOST_ENTRIES = 1_000_000
GRANTED = (20_000, 512 << 20)  # entries and bytes, of a folder outside the project
SMALL = (2_000, 32 << 20)  # the same, of a rebuildable folder that a pen may have made
NO_ROOM = "there is no room for it in the store"
_LARGE = 16 << 20  # bytes; such a file must leave room for the small ones
_TICK, _COARSE_TICK = 20 * 10**6, 2 * 10**9  # nanoseconds
_IN_MEMORY_OR_FAT = (0x01021994, 0x858458F6, 0x4D44, 0x2011BAB0)  # as statfs names them
_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
_GONE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENXIO)
_stamp: Callable[[os.stat_result], Stamp] = attrgetter("st_ctime_ns", "st_ino", "st_size")


class Scan(Record):
    """How one checkpoint is to be made."""

    by_user: bool = False  # no pen has run since the last, so what is new is the user's
    doubt_since: int = NEVER  # read again whatever has changed since this time
    hold: Collection[str] = ()  # rebuildable folders to hold all the same


class Scanner:
    def __init__(
        self, store: Store, cache: Cache, cover: Cover, progress: Callable[[int], None]
    ) -> None:
        self.uncovered: dict[str, str] = {}  # why each path is not in the last checkpoint
        self.shortfall = 0  # the fewest bytes to free for one more of them to fit, if any would
        self._store, self._cache, self._cover, self._progress = store, cache, cover, progress
        self.project = cover.project  # it may be renamed meanwhile
        self._handle = open_folder(cover.project) if trees.PROJECT in cover.roots else None
        self._left_out = frozenset(cover.left_out)
        self._above_left_out = {path.rpartition("/")[0] for path in cover.left_out}
        self._scan, self._started, self._doubt_since, self._count = Scan(), 0, NEVER, 0
        self._found: dict[str, Folder] = {}
        self._found_before: dict[str, Folder] = {}
        self._by_inode: dict[int, str] | None = None

    def checkpoint(self, scan: Scan) -> str:
        """Returns its hash. The caller holds the store, and loads and saves the cache."""
        self._scan, self._started, self._count = scan, time.time_ns(), 0
        self._found_before, self.shortfall = self._found, 0
        self.uncovered, self._found, self._by_inode = {}, {}, None
        if self._handle is not None:
            os.fchdir(self._handle)
            self.project = os.getcwd()
        found = {root: entry for root in self._cover.roots if (entry := self._root(root))}
        os.chdir("/")
        scanned = tuple(f"{root}/" for root in self._cover.roots)
        known = self._cache.folders
        others = {
            p: known[p] for p in known.keys() - self._found if not f"{p}/".startswith(scanned)
        }
        self._cache.changed |= len(known) != len(others) + len(self._found)
        self._cache.folders = others | self._found
        return self._store.put_tree(found)

    def was_replaced(self, path: str) -> bool:
        """Whether another folder took this one's place between this scanner's last two walks."""
        before, now = self._found_before.get(path), self._found.get(path)
        return bool(before and now and before[0][1] != now[0][1])

    def _root(self, root: str) -> Entry | None:
        real = trees.real_path(root, self.project)
        name = real.rpartition("/")[2] or "."
        try:
            above = open_folder(parent(real))
        except OSError as error:  # a pen can replace what lies between one root and another
            if error.errno in _GONE:
                return None
            raise
        try:
            info = os.stat(name, dir_fd=above, follow_symlinks=False)
            doubt = self._scan.doubt_since
            self._doubt_since = 0 if doubt != NEVER and has_weak_times(real) else doubt
            if not stat.S_ISDIR(info.st_mode):
                return self._file(above, name, root, None)
            # One that was covered at the start stays so, however much the pen adds.
            unknown = root in self._cover.bounded and root not in self._cache.folders
            if unknown and not is_within(GRANTED, above, name):
                why = f"it has over {GRANTED[0]:,} files or {GRANTED[1] >> 20} MiB"
                self.uncovered[root] = why
                return Entry((UNHELD, 0, 0, "large"))
            return self._subfolder(above, name, root, (FOLDER, 0, 0, ""), 0)
        except FileNotFoundError:
            return None
        finally:
            os.close(above)

    def _subfolder(
        self, above: int, name: str, path: str, before: Plain | None, depth: int
    ) -> Entry | None:
        try:
            if depth > DEEPEST:
                raise OSError(errno.E2BIG, f"it is over {DEEPEST} folders deep")
            if self._count > MOST_ENTRIES:
                raise OSError(errno.E2BIG, f"there are over {MOST_ENTRIES:,} files")
            try:
                fd = os.open(name, _READ | os.O_DIRECTORY, dir_fd=above)
                try:
                    return self._folder(fd, os.fstat(fd), name, path, before, depth)
                finally:
                    os.close(fd)
            except PermissionError:
                if before is None or before[0] == UNHELD:
                    raise
                with Unlocked(above, name) as (fd, info):
                    return self._folder(fd, info, name, path, before, depth)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise
            return self._unheld(above, name, path, error)

    def _folder(
        self, fd: int, info: os.stat_result, name: str, path: str, before: Plain | None, depth: int
    ) -> Entry:
        own, mode = _stamp(info), stat.S_IMODE(info.st_mode)
        skipped = Entry((SKIPPED, 0, 0, str(info.st_ino)))
        stays_skipped = before == skipped and path not in self._scan.hold
        if stays_skipped and name in rebuildable.BY_NAME:
            return skipped
        known = self._cache.folders.get(path)
        if known and known[0][1] != own[1]:
            known = None  # another folder has taken its place
        if partial := path in self._above_left_out:
            own = (0, own[1], 0)  # a session that hides less must not trust this list of names
        settled = bool(known and known[0] == own and self._is_settled(known[3], known[2]))
        if known and settled and not partial:
            files, folders = known[4], known[6]
        else:
            files, folders = self._list(fd, path)
        kind = FOLDER
        if (before is None or before[0] != FOLDER) and rebuildable.looks_so(name, files + folders):
            kind = SKIPPED if stays_skipped else self._treatment(fd, path, own[1], before)
        if kind == SKIPPED:
            return skipped

        self._count += len(files) + len(folders)
        self._progress(self._count)
        os.fchdir(fd)  # a bare name is the quickest to look up
        try:
            stamps = list(map(_stamp, map(os.lstat, files)))
        except FileNotFoundError:
            stamps = [_stamp_if_there(each) for each in files]
        earlier = dict(zip(known[6], known[7], strict=True)) if known and folders else {}
        below = {}
        for each in folders:
            if entry := self._subfolder(fd, each, f"{path}/{each}", earlier.get(each), depth + 1):
                below[each] = entry
        if known and settled and (files, stamps, below) == (known[4], known[5], earlier):
            self._found[path] = known
            return Entry((kind, mode, 0, known[1]))

        held = self._files(fd, path, dict(zip(files, stamps, strict=True)), known)
        ref = self._store.put_tree(held | below)
        latest = max([own[0], *(stamp[0] for stamp in stamps)])
        if len(below) < len(folders) or any(entry[0] == UNHELD for entry in held.values()):
            latest = NEVER
        plain: list[Plain] = [(*entry,) for entry in below.values()]
        self._found[path] = (own, ref, self._started, latest, files, stamps, list(below), plain)
        self._cache.changed = True
        return Entry((kind, mode, 0, ref))

    def _list(self, fd: int, path: str) -> tuple[list[str], list[str]]:
        files: list[str] = []
        folders: list[str] = []
        filtered = path in self._above_left_out
        with os.scandir(fd) as listing:
            for entry in listing:
                if not (filtered and f"{path}/{entry.name}" in self._left_out):
                    (folders if entry.is_dir(follow_symlinks=False) else files).append(entry.name)
        return files, folders

    def _treatment(self, fd: int, path: str, inode: int, before: Plain | None) -> str:
        """For a folder that looks rebuildable, and was not an ordinary one at this path."""
        if path in self._scan.hold:
            return BUILT
        if before is None or before[0] != BUILT:
            if self._was_ordinary(fd, inode) or self._is_tracked(path):
                return FOLDER
            if self._scan.by_user:
                return SKIPPED
        return BUILT if is_within(SMALL, fd, ".") else SKIPPED

    def _was_ordinary(self, fd: int, inode: int) -> bool:
        """Under another name. Inodes are reused, so it must still hold something that it did."""
        if self._by_inode is None:
            self._by_inode = {known[0][1]: path for path, known in self._cache.folders.items()}
        if (path := self._by_inode.get(inode)) is None:
            return False
        known = self._cache.folders[path]
        above, _, name = path.rpartition("/")
        beside = self._cache.folders.get(above)
        if beside and name in beside[6] and beside[7][beside[6].index(name)][0] != FOLDER:
            return False
        return not {*known[4], *known[6]}.isdisjoint(os.listdir(fd))

    def _is_tracked(self, path: str) -> bool:
        if not path.startswith("./") or path.endswith("/__pycache__"):
            return False
        top = path
        while top := top.rpartition("/")[0]:
            index = rebuildable.index_of(trees.real_path(top, self.project))
            if rebuildable.is_tracked(path[len(top) + 1 :], index):
                return True
        return False

    def _files(
        self, fd: int, path: str, stamps: dict[str, Stamp], known: Folder | None
    ) -> dict[str, Entry]:
        earlier = dict(zip(known[4], known[5], strict=True)) if known else {}
        try:
            entries = self._store.tree(known[1]) if known else {}
        except Damaged:
            entries = {}
        held = {}
        for name, stamp in stamps.items():
            entry = entries.get(name)
            same = known and earlier.get(name) == stamp and self._is_settled(stamp[0], known[2])
            if not (same and entry and entry[0] != UNHELD):
                entry = self._file(fd, name, f"{path}/{name}", entry)
            if entry:
                held[name] = entry
        return held

    def _file(self, above: int, name: str, path: str, before: Entry | None) -> Entry | None:
        try:
            info = os.stat(name, dir_fd=above, follow_symlinks=False)
            if stat.S_ISLNK(info.st_mode):
                target = os.readlink(os.fsencode(name), dir_fd=above)
                return Entry((trees.LINK, 0, len(target), self._store.put(target)))
            if stat.S_ISFIFO(info.st_mode):
                return Entry((trees.FIFO, stat.S_IMODE(info.st_mode), 0, "-"))
            if not stat.S_ISREG(info.st_mode):
                return None  # a socket means nothing once its server has gone
            try:
                fd = os.open(name, _READ, dir_fd=above)
            except PermissionError:
                if before is None or before.kind != trees.FILE:
                    raise
                with Unlocked(above, name) as (fd, _):
                    return self._content(fd, info)
            try:
                return self._content(fd, info)
            finally:
                os.close(fd)
        except OSError as error:
            return self._unheld(above, name, path, error)

    def _content(self, fd: int, info: os.stat_result) -> Entry:
        if info.st_size > LARGEST_FILE:
            raise OSError(errno.EFBIG, f"it is larger than {LARGEST_FILE >> 30} GiB")
        over = self._store.size + info.st_size - MOST_BYTES * 4 // 5 if info.st_size > _LARGE else 0
        try:
            if over > 0:
                raise OSError(errno.ENOSPC, "")
            ref, size = self._store.put_file(fd, info.st_size)
        except OSError:
            lacking = max(1, over, info.st_size - self._store.room)
            self.shortfall = min(lacking, self.shortfall or lacking)
            raise
        if size > _LARGE:
            self._progress(self._count)
        return Entry((trees.FILE, stat.S_IMODE(info.st_mode), size, ref))

    def _unheld(self, above: int, name: str, path: str, error: OSError) -> Entry | None:
        if error.errno in _GONE:
            return None
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        self.uncovered[path] = NO_ROOM if full else error.strerror or "it cannot be read"
        try:
            return unheld(os.stat(name, dir_fd=above, follow_symlinks=False))
        except OSError:
            return Entry((UNHELD, 0, 0, "unknown"))

    def _is_settled(self, changed: int, seen: int) -> bool:
        return changed < self._doubt_since and changed < seen - tick(changed)


class Unlocked:
    """Opens what was held before and whose mode now shuts its owner out, and locks it again.

    Else `chmod 000` would get a folder left out of the next checkpoint.
    """

    def __init__(self, above: int, name: str) -> None:
        self._above, self._name = above, name

    def __enter__(self) -> tuple[int, os.stat_result]:
        self._info = info = os.stat(self._name, dir_fd=self._above, follow_symlinks=False)
        rights = 0o500 if stat.S_ISDIR(info.st_mode) else 0o400
        self._fd = open_with_rights(self._above, self._name, rights)
        return self._fd, info

    def __exit__(self, *_: object) -> None:
        try:
            os.fchmod(self._fd, stat.S_IMODE(self._info.st_mode))
        finally:
            os.close(self._fd)


def open_with_rights(above: int, name: str, rights: int) -> int:
    """Add `rights` to the mode of a file or folder, and open it, through no link."""
    if sys.platform == "darwin":
        mode = os.stat(name, dir_fd=above, follow_symlinks=False).st_mode
        os.chmod(name, stat.S_IMODE(mode) | rights, dir_fd=above, follow_symlinks=False)
        return os.open(name, _READ, dir_fd=above)
    handle = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=above)
    try:
        if stat.S_ISLNK(mode := os.fstat(handle).st_mode):
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), name)
        os.chmod(f"/proc/self/fd/{handle}", stat.S_IMODE(mode) | rights)
        return os.open(f"/proc/self/fd/{handle}", _READ & ~os.O_NOFOLLOW)
    finally:
        os.close(handle)


def unheld(info: os.stat_result) -> Entry:
    size = info.st_size if stat.S_ISREG(info.st_mode) else 0
    return Entry((UNHELD, 0, size, f"{info.st_ctime_ns}-{info.st_ino}"))


def tick(change_time: int) -> int:
    """How far the clock may have gone on while the file system still gave this time."""
    return _TICK if change_time % 10**7 else _COARSE_TICK


def has_weak_times(path: str) -> bool:
    """FAT keeps no change time, and tmpfs does not set it for a write through a memory map."""
    if sys.platform != "linux":
        return False
    import ctypes

    found = (ctypes.c_long * 16)()
    ctypes.CDLL(None).statfs(os.fsencode(path), found)
    return found[0] in _IN_MEMORY_OR_FAT


def is_within(bounds: tuple[int, int], above: int, name: str, before: int = NEVER) -> bool:
    """Whether a folder has no more entries and bytes than `bounds`, all changed `before` then."""
    entries, size = bounds
    try:
        for _, folders, files, fd in os.fwalk(name, dir_fd=above):
            entries -= len(folders) + len(files)
            if entries < 0 or os.fstat(fd).st_ctime_ns >= before:
                return False
            for each in files:
                info = os.stat(each, dir_fd=fd, follow_symlinks=False)
                size -= info.st_size
                if size < 0 or info.st_ctime_ns >= before:
                    return False
    except RecursionError:
        return False
    except OSError:
        pass  # it is changing, or locked; the scan will tell
    return True


def _stamp_if_there(name: str) -> Stamp:
    try:
        return _stamp(os.lstat(name))
    except FileNotFoundError:
        return 0, 0, 0
