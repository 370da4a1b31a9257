"""Making and removing the cgroups of pens, and clearing away those that dead runs left.

A run holds a lock on each of its cgroups for as long as it lives. A process id in the name would
not do: it means nothing to a run in another pid namespace.
"""

import errno
import fcntl
import os

from goosepen.base.paths import entries

LEAF = "command"  # on v2, the one child of a pen's cgroup

_PREFIX = "goosepen-"
_DIGITS = 16
_ATTEMPTS = 8


def new_name() -> str:
    return _PREFIX + os.urandom(_DIGITS // 2).hex()


def is_ours(name: str) -> bool:
    digits = name.removeprefix(_PREFIX)
    return digits != name and len(digits) == _DIGITS and not digits.strip("0123456789abcdef")


def make(parent: str) -> tuple[str, int]:
    """A new cgroup in `parent`, and the descriptor that holds its lock."""
    for _ in range(_ATTEMPTS):
        folder = f"{parent}/{new_name()}"
        os.mkdir(folder, 0o755)
        # Until it is locked, another run's sweep may take it for stale.
        lock = _lock(folder)
        if lock is not None:
            if os.path.isdir(folder):
                return folder, lock
            os.close(lock)
        remove(folder)
    raise OSError(errno.EAGAIN, "a new cgroup could not be locked", parent)


def remove(folder: str) -> bool:
    """Remove a pen's cgroup. False while a process is in it, which the kernel decides."""
    for path in (f"{folder}/{LEAF}", folder):
        try:
            os.rmdir(path)
        except OSError as error:
            if error.errno == errno.EBUSY:
                return False
    return True


def sweep(parent: str) -> None:
    for entry in entries(parent):
        if is_ours(entry.name) and (lock := _lock(entry.path)) is not None:
            remove(entry.path)
            os.close(lock)


def _lock(folder: str) -> int | None:
    try:
        fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except OSError:
        return None
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(fd)
        return None
    return fd
