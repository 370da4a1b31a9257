"""Locking a package's shelf in the store, and clearing away what no record vouches for."""

import contextlib
import fcntl
import os
import sys
from collections.abc import Callable, Iterator

from goosepen.base.erasing import erase
from goosepen.base.paths import ancestors, entries
from goosepen.plan.supply.records import SUFFIX


@contextlib.contextmanager
def locked(shelf: str, before_waiting: Callable[[], None] | None = None) -> Iterator[None]:
    """The lock is on the folder itself. Whoever holds it removes a folder that is left empty."""
    while (fd := _lock(shelf, before_waiting)) is None:
        pass
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            os.rmdir(shelf)
        os.close(fd)


def _lock(shelf: str, before_waiting: Callable[[], None] | None) -> int | None:
    """None if the last holder removed the folder meanwhile."""
    for folder in reversed(ancestors(shelf)[:3]):  # up to goosepen's own
        os.makedirs(folder, mode=0o700, exist_ok=True)
    with contextlib.suppress(FileExistsError):
        os.mkdir(shelf, 0o700)
    with contextlib.ExitStack() as unless_held, contextlib.suppress(FileNotFoundError):
        fd = os.open(shelf, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        unless_held.callback(os.close, fd)
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if before_waiting:
                before_waiting()
            fcntl.flock(fd, fcntl.LOCK_EX)
        if os.path.samestat(os.fstat(fd), os.stat(shelf)):
            unless_held.pop_all()
            return fd
    return None


def sweep(root: str, held: str) -> None:
    """Remove what killed installs left on the `held` shelf, and on each that is not in use."""

    def give_up() -> None:
        raise BlockingIOError

    for shelf in [each.path for ecosystem in entries(root) for each in entries(ecosystem.path)]:
        with contextlib.suppress(OSError):
            if _unrecorded(shelf):
                with contextlib.nullcontext() if shelf == held else locked(shelf, give_up):
                    for path in _unrecorded(shelf):
                        erase(path)


def flush(folder: str) -> None:
    """Before its record is written, or a power cut could leave a record of empty files."""
    if sys.platform != "linux":
        os.sync()
        return
    from goosepen.backends.linux import kernel

    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        kernel.check(kernel.libc.syncfs(fd), folder)
    finally:
        os.close(fd)


def discard(folder: str) -> None:
    """The record goes first, so that no lookup finds half an install."""
    erase(folder + SUFFIX)
    erase(folder)


def _unrecorded(shelf: str) -> list[str]:
    paths = {entry.path for entry in entries(shelf)}
    return [path for path in paths if not path.endswith(SUFFIX) and path + SUFFIX not in paths]
