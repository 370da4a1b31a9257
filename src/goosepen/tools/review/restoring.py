"""Carrying out a plan. Every name is reached from its folder's descriptor, through no link."""

import contextlib
import errno
import os
import stat
import time
from collections.abc import Iterable, Iterator

from goosepen.base.paths import open_folder, parent
from goosepen.helpers.checkpoints import trees
from goosepen.helpers.checkpoints.messages import Cover
from goosepen.helpers.checkpoints.scanner import open_with_rights
from goosepen.helpers.checkpoints.store import Damaged, Store
from goosepen.helpers.checkpoints.trees import Change, Entry, is_folder

DRAFT = ".goosepen-restoring"  # always the same, so that the next try removes one that was left
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class Restorer:
    def __init__(self, store: Store, cover: Cover) -> None:
        """Make it before the checkpoint from which the plan is made."""
        self._store, self._cover, self._planned = store, cover, time.time_ns()

    def apply(self, changes: Iterable[Change]) -> dict[str, str]:
        """Returns why each path that failed did."""
        ordered = sorted(changes, key=lambda change: change.path.split("/"))
        work = [
            *((self._remove, c) for c in reversed(ordered) if _must_go(c)),
            *((self._make, c) for c in ordered if c.new),
        ]
        failed: dict[str, str] = {}
        for act, change in work:
            try:
                if change.path not in failed:
                    with self._folder_of(change.path) as (folder, name):
                        act(folder, name, change)
            except OSError as error:
                failed[change.path] = error.strerror or "it cannot be written"
            except Damaged:
                failed[change.path] = "its copy in the store is damaged"
        return failed

    def remove_drafts(self, paths: Iterable[str]) -> None:
        """Those that a kill has left beside `paths`. They would pass for the user's later work."""
        for path in {path.rpartition("/")[0]: path for path in paths}.values():
            with contextlib.suppress(OSError), self._folder_of(path) as (folder, _):
                os.unlink(DRAFT, dir_fd=folder)

    def _remove(self, folder: int, name: str, change: Change) -> None:
        if is_folder(change.old):
            os.rmdir(name, dir_fd=folder)
        else:
            self._check_unchanged(folder, name, change.old)
            os.unlink(name, dir_fd=folder)

    def _make(self, folder: int, name: str, change: Change) -> None:
        assert change.new
        if is_folder(change.new):
            if not is_folder(change.old):
                os.mkdir(name, change.new.mode, dir_fd=folder)
            fd = open_with_rights(folder, name, 0o500)
            try:
                os.fchmod(fd, change.new.mode)
            finally:
                os.close(fd)
            return
        draft = _free_name(folder)
        try:
            self._draft(folder, draft, change.new)
            self._check_unchanged(folder, name, None if _must_go(change) else change.old)
            os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
        except BaseException:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=folder)
            raise

    def _draft(self, folder: int, draft: str, entry: Entry) -> None:
        """It gets the present time, as from git, so that build tools see that it has changed."""
        if entry.kind == trees.LINK:
            os.symlink(self._store.get(entry.ref), draft, dir_fd=folder)
            return
        if entry.kind == trees.FIFO:
            os.mkfifo(draft, 0o600, dir_fd=folder)
            fd = os.open(draft, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW, dir_fd=folder)
        else:
            fd = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
        try:
            if entry.kind == trees.FILE:
                self._store.write_to(entry.ref, fd)
            os.fchmod(fd, entry.mode)
        finally:
            os.close(fd)

    def _check_unchanged(self, folder: int, name: str, expected: Entry | None) -> None:
        """An editor may have saved it since the plan was made."""
        try:
            info = os.stat(name, dir_fd=folder, follow_symlinks=False)
        except FileNotFoundError:
            return
        if expected is None and stat.S_ISSOCK(info.st_mode):
            return
        if expected is None or self._planned <= info.st_mtime_ns <= time.time_ns():
            raise OSError(errno.EEXIST, "it was changed just now")

    @contextlib.contextmanager
    def _folder_of(self, path: str) -> Iterator[tuple[int, str]]:
        """The open folder that holds `path`. Locked folders on the way are unlocked meanwhile."""
        root = max((r for r in self._cover.roots if f"{path}/".startswith(f"{r}/")), key=len)
        real = trees.real_path(root, self._cover.project)
        *way, name = [os.path.basename(real) or ".", *path[len(root) :].split("/")[1:]]
        with contextlib.ExitStack() as stack:
            fd = open_folder(parent(real))
            stack.callback(os.close, fd)
            for at, each in enumerate(way, start=1):
                needed = 0o700 if at == len(way) else 0o500
                info = os.stat(each, dir_fd=fd, follow_symlinks=False)
                locked = stat.S_ISDIR(info.st_mode) and info.st_mode & needed != needed
                fd = (
                    open_with_rights(fd, each, needed)
                    if locked
                    else os.open(each, _FOLDER, dir_fd=fd)
                )
                stack.callback(os.close, fd)
                if locked:
                    stack.callback(os.fchmod, fd, stat.S_IMODE(info.st_mode))
            yield fd, name


def _free_name(folder: int) -> str:
    try:
        os.unlink(DRAFT, dir_fd=folder)
    except FileNotFoundError:
        pass
    except OSError:  # a pen has made a folder of that name
        return f".{os.urandom(6).hex()}{DRAFT}"
    return DRAFT


def _must_go(change: Change) -> bool:
    """A file takes the place of another in one step, but not that of a folder."""
    old, new = change.old, change.new
    return old is not None and (new is None or is_folder(old) != is_folder(new))
