"""Replaces the inside names of shared files by copies. The outside names are never touched.

The copies are made in a staging folder at the top of the writable folder, and put on disk. Each is
then swapped for its original in one step, so a name always leads to a whole file. What comes out of
the swap is checked: if it is not the file that was copied, or someone is about to write it, it is
swapped back. A staged name holds the inodes of the copy and of the original. So after a kill, the
next run knows that any other file found there is someone's save, and keeps it.

Another pen may be changing the folder meanwhile, so no symbolic link is followed.
"""

import errno
import fcntl
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from goosepen.base.paths import child, parent
from goosepen.helpers.hardlinks import copying
from goosepen.helpers.hardlinks.search import STAGING, Shared

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_SEARCH = _FOLDER | getattr(os, "O_PATH", 0)  # a folder on the way may not be readable
_FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
_UNFINISHED, _IGNORE = "unfinished", ".gitignore"
_BATCH_BYTES = 256 << 20
_FEW = 16  # so many copies are put on disk one by one, and wait for nobody else's writes
_FILES_PER_PROCESS, _MOST_PROCESSES = 500, 8
_SPARE_BYTES, _SPARE_SHARE = 256 << 20, 20  # the lesser of this and a twentieth stays free

Failures = dict[Shared, OSError]


class _Copy(NamedTuple):
    shared: Shared
    original: os.stat_result
    inode: int

    def name(self, index: int) -> str:
        return f"{self.inode}-{self.original.st_ino}-{index}"


def separate(files: Sequence[Shared], stopped: Callable[[], bool] = lambda: False) -> Failures:
    """Returns why each file that is still shared could not be replaced."""
    failures: Failures = {}
    by_root: dict[str, list[Shared]] = {}
    for shared in files:
        by_root.setdefault(shared.root, []).append(shared)
    for root, those in by_root.items():
        try:
            with ExitStack() as cleanup:
                _Separation(root, cleanup, failures, stopped).run(those)
        except OSError as error:
            failures |= dict.fromkeys(those, error)
    return failures


def separate_in_parallel(files: Sequence[Shared]) -> bool:
    """In child processes, if there are enough files. Only a new search tells what is left."""
    count = min(len(files) // _FILES_PER_PROCESS, os.cpu_count() or 1, _MOST_PROCESSES)
    if count < 2 or not all(_has_room(root, files) for root in {each.root for each in files}):
        return False
    host, children = os.getpid(), []
    with suppress(OSError):  # at a limit on processes
        for index in range(count):
            if (pid := os.fork()) == 0:
                try:
                    share = files[index * len(files) // count : (index + 1) * len(files) // count]
                    separate(share, lambda: os.getppid() != host)
                finally:
                    os._exit(0)
            children.append(pid)
    for pid in children:
        with suppress(ChildProcessError):
            os.waitpid(pid, 0)
    return True


def lasts(failure: OSError) -> bool:
    """Whether it is more than the file having been changed or moved meanwhile."""
    return failure.errno not in (errno.EAGAIN, errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


def sweep(staging: str, top: int | None = None) -> list[str]:
    """Remove a staging folder that nobody is using. Returns where any saves in it are now."""
    saves = []
    with suppress(OSError), ExitStack() as cleanup:
        top = _opened(cleanup, parent(staging), _FOLDER) if top is None else top
        folder = _opened(cleanup, os.path.basename(staging), _FOLDER, top)
        _lock(folder)
        for name in sorted(os.listdir(folder), reverse=True):  # git's file last
            inode = os.stat(name, dir_fd=folder, follow_symlinks=False).st_ino
            if name in (_UNFINISHED, _IGNORE) or str(inode) in name.split("-")[:2]:
                os.unlink(name, dir_fd=folder)
            else:
                kept = f"goosepen-saved-{os.urandom(4).hex()}"
                os.rename(name, kept, src_dir_fd=folder, dst_dir_fd=top)
                saves.append(child(parent(staging), kept))
        os.rmdir(os.path.basename(staging), dir_fd=top)
    return saves


class _Separation:
    def __init__(
        self, root: str, cleanup: ExitStack, failures: Failures, stopped: Callable[[], bool]
    ) -> None:
        self._root, self._failures, self._stopped = root, failures, stopped
        self._folders = _Folders()
        cleanup.callback(self._folders.close)
        top, name = os.dup(self._folders.open(root)), STAGING + os.urandom(6).hex()
        cleanup.callback(os.close, top)
        os.mkdir(name, 0o700, dir_fd=top)
        cleanup.callback(sweep, child(root, name), top)
        self._staging = _opened(cleanup, name, _FOLDER, top)
        _lock(self._staging)
        with ExitStack() as stack:
            os.write(self._create(stack, _IGNORE), b"*\n")
        self._clones = True
        self._has_room: bool | None = None
        self._files: Sequence[Shared] = ()

    def run(self, files: Sequence[Shared]) -> None:
        self._files = files
        batch: list[_Copy] = []
        size = 0
        for shared in files:
            if self._stopped():
                return
            try:
                batch.append(copy := self._copy(shared))
                size += copy.original.st_size
            except OSError as error:
                self._failures[shared] = error
                with suppress(FileNotFoundError):
                    os.unlink(_UNFINISHED, dir_fd=self._staging)
            if size >= _BATCH_BYTES:
                self._swap_in(batch)
                batch, size = [], 0
        self._swap_in(batch)

    def _copy(self, shared: Shared) -> _Copy:
        staging = self._staging
        folder, name = self._folders.place(shared.paths[0])
        info = os.stat(name, dir_fd=folder, follow_symlinks=False)
        if stat.S_ISLNK(info.st_mode):
            os.symlink(os.readlink(name, dir_fd=folder), _UNFINISHED, dir_fd=staging)
            times = (info.st_atime_ns, info.st_mtime_ns)
            os.utime(_UNFINISHED, ns=times, dir_fd=staging, follow_symlinks=False)
            made = os.stat(_UNFINISHED, dir_fd=staging, follow_symlinks=False)
        else:
            with ExitStack() as stack:
                source = _opened(stack, name, _FILE, folder)
                if (info := os.fstat(source)).st_ino != shared.identity[1]:
                    raise _changed()
                target = self._create(stack, _UNFINISHED)
                self._fill(source, target)
                copying.copy_metadata(source, target, info, made := os.fstat(target))
                if len(self._files) <= _FEW:
                    os.fsync(target)
        if (info.st_dev, info.st_ino) != shared.identity:
            raise _changed()
        copy, both = _Copy(shared, info, made.st_ino), staging
        for index in range(1, len(shared.paths)):
            os.link(
                _UNFINISHED,
                copy.name(index),
                src_dir_fd=both,
                dst_dir_fd=both,
                follow_symlinks=False,
            )
        os.rename(_UNFINISHED, copy.name(0), src_dir_fd=both, dst_dir_fd=both)
        return copy

    def _create(self, stack: ExitStack, name: str) -> int:
        return _opened(stack, name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, self._staging)

    def _fill(self, source: int, target: int) -> None:
        self._clones = self._clones and copying.clone(source, target)
        if self._clones:
            return
        if self._has_room is None:
            self._has_room = _has_room(self._root, self._files)
        if not self._has_room:
            raise OSError(errno.ENOSPC, "the disk has too little room for the copies")
        copying.copy_content(source, target)

    def _swap_in(self, batch: Sequence[_Copy]) -> None:
        if batch and len(self._files) > _FEW:
            copying.flush(self._staging)
        for copy in batch:
            if self._stopped():
                return
            try:
                self._replace(copy)
            except OSError as error:
                self._failures[copy.shared] = error

    def _replace(self, copy: _Copy) -> None:
        with ExitStack() as stack:
            folder, name = self._folders.place(copy.shared.paths[0])
            lease = None
            if not stat.S_ISLNK(copy.original.st_mode):
                source = _opened(stack, name, _FILE, folder)
                lease = source if copying.hold(source) else None
            now = os.stat(name, dir_fd=folder, follow_symlinks=False)
            if (_state(now), now.st_ctime_ns) != (_state(copy.original), copy.original.st_ctime_ns):
                raise _changed()
            for index, path in enumerate(copy.shared.paths):
                folder, name = self._folders.place(path)
                try:
                    self._swap(copy, copy.name(index), folder, name, lease)
                except PermissionError:  # Go and Bazel make their folders read-only
                    with _writable(folder):
                        self._swap(copy, copy.name(index), folder, name, lease)

    def _swap(self, copy: _Copy, staged: str, folder: int, name: str, lease: int | None) -> None:
        staging = self._staging

        def is_original(folder: int, name: str) -> bool:
            info = os.stat(name, dir_fd=folder, follow_symlinks=False)
            wanted = lease is not None and copying.is_wanted(lease)
            return _state(info) == _state(copy.original) and not wanted

        def is_faithful(place: tuple[int, str], original: tuple[int, str]) -> bool:
            return not copy.shared.protected or _is_untouched(copy, place, original)

        here, there = (staging, staged), (folder, name)
        if not is_faithful(here, there):
            raise _changed()
        if not copying.exchange(staging, staged, folder, name):
            if not is_original(folder, name):
                raise _changed()
            os.rename(staged, name, src_dir_fd=staging, dst_dir_fd=folder)
        elif is_original(staging, staged) and is_faithful(there, here):
            os.unlink(staged, dir_fd=staging)
        else:
            copying.exchange(staging, staged, folder, name)
            came_back = os.stat(staged, dir_fd=staging, follow_symlinks=False).st_ino
            if came_back != copy.inode and not copy.shared.protected:
                copying.exchange(staging, staged, folder, name)  # a still later save
            raise _changed()


class _Folders:
    """Opens folders through no link, and keeps the way to the last one open."""

    def __init__(self) -> None:
        self._way = [("/", os.open("/", _SEARCH))]

    def open(self, folder: str) -> int:
        way = self._way
        while way[-1][0] not in ("/", folder) and not folder.startswith(way[-1][0] + "/"):
            os.close(way.pop()[1])
        for name in filter(None, folder[len(way[-1][0]) :].split("/")):
            way.append((child(way[-1][0], name), os.open(name, _SEARCH, dir_fd=way[-1][1])))
        return way[-1][1]

    def place(self, path: str) -> tuple[int, str]:
        folder, _, name = path.rpartition("/")
        return self.open(folder or "/"), name

    def close(self) -> None:
        for _, fd in self._way:
            os.close(fd)


def _is_untouched(copy: _Copy, place: tuple[int, str], original: tuple[int, str]) -> bool:
    """Another pen can write in the staging folder, but must not so reach a protected file."""
    try:
        info = os.stat(place[1], dir_fd=place[0], follow_symlinks=False)
        expected = (copy.inode, copy.original.st_mode, len(copy.shared.paths))
        if (info.st_ino, info.st_mode, info.st_nlink) != expected:
            return False
        if stat.S_ISLNK(info.st_mode):
            return len({os.readlink(name, dir_fd=at) for at, name in (place, original)}) == 1
        with ExitStack() as stack:
            one, other = (_opened(stack, name, _FILE, at) for at, name in (place, original))
            copying.hold(one)
            while (data := os.read(one, 1 << 20)) == os.read(other, 1 << 20):
                if not data:
                    return True
    except OSError:
        pass
    return False


def _has_room(root: str, files: Sequence[Shared]) -> bool:
    disk, needed = os.statvfs(root), 0
    for shared in files:
        with suppress(OSError):
            needed += os.lstat(shared.paths[0]).st_size + disk.f_frsize
    spare = min(_SPARE_BYTES, disk.f_blocks * disk.f_frsize // _SPARE_SHARE)
    return not disk.f_blocks or needed + spare <= disk.f_bavail * disk.f_frsize


def _state(info: os.stat_result) -> tuple[int, ...]:
    """All that a swap leaves as it was."""
    return info.st_dev, info.st_ino, info.st_mode, info.st_size, info.st_mtime_ns


def _changed() -> OSError:
    return OSError(errno.EAGAIN, "it keeps changing")


def _lock(folder: int) -> None:
    """Raises if another process has it. Some file systems have no locks for folders."""
    try:
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno == errno.EWOULDBLOCK:
            raise


def _opened(stack: ExitStack, name: str, flags: int, folder: int | None = None) -> int:
    fd = os.open(name, flags, 0o600, dir_fd=folder)
    stack.callback(os.close, fd)
    return fd


@contextmanager
def _writable(folder: int) -> Iterator[None]:
    with ExitStack() as stack:
        fd = _opened(stack, ".", _FOLDER, folder)
        mode = stat.S_IMODE(os.fstat(fd).st_mode)
        os.fchmod(fd, mode | stat.S_IWUSR)
        stack.callback(os.fchmod, fd, mode)
        yield
