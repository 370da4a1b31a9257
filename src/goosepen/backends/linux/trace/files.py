"""The calls that name a file: where the name is among their arguments, and what they do to it."""

import os
from collections.abc import Sequence

from goosepen.backends.events import (
    ADD,
    CHANGE,
    LOOK,
    MAKE,
    MAY_WRITE,
    READ,
    REMOVE,
    RUN,
    WRITE,
)
from goosepen.backends.linux.trace import ptrace
from goosepen.base.paths import child, follow
from goosepen.base.record import Record

# Actions that depend on the argument after the name.
_OPEN, _OPEN_HOW, _ACCESS = "open", "open-how", "access"
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW = -100, 0x100


class Name(Record):
    """Each number is the place of an argument."""

    action: str
    start: int | None  # the descriptor that a relative path starts from
    path: int | None
    follows: bool = True  # a link at its end
    flags: int | None = None  # which may say not to


class Use(Record):
    action: str
    path: str  # absolute, but otherwise as the program spelled it
    follows: bool


_CALLS = {
    "open": [Name(_OPEN, None, 0)],
    "openat": [Name(_OPEN, 0, 1)],
    "openat2": [Name(_OPEN_HOW, 0, 1)],
    "creat": [Name(WRITE, None, 0)],
    "execve": [Name(RUN, None, 0)],
    "execveat": [Name(RUN, 0, 1)],
    "access": [Name(_ACCESS, None, 0)],
    "faccessat faccessat2": [Name(_ACCESS, 0, 1)],
    "stat statfs chdir": [Name(LOOK, None, 0)],
    "lstat readlink": [Name(LOOK, None, 0, False)],
    "newfstatat": [Name(LOOK, 0, 1, flags=3)],
    "statx": [Name(LOOK, 0, 1, flags=2)],
    "readlinkat": [Name(LOOK, 0, 1, False)],
    "inotify_add_watch": [Name(LOOK, None, 1)],
    "truncate chmod chown utime utimes setxattr removexattr": [Name(CHANGE, None, 0)],
    "lchown lsetxattr lremovexattr": [Name(CHANGE, None, 0, False)],
    "fchmod fchown fsetxattr fremovexattr": [Name(CHANGE, 0, None)],
    "fchmodat futimesat": [Name(CHANGE, 0, 1)],
    "fchmodat2 utimensat": [Name(CHANGE, 0, 1, flags=3)],
    "fchownat file_setattr": [Name(CHANGE, 0, 1, flags=4)],
    "setxattrat removexattrat": [Name(CHANGE, 0, 1, flags=2)],
    "mkdir": [Name(MAKE, None, 0, False)],
    "mkdirat": [Name(MAKE, 0, 1, False)],
    "mknod": [Name(ADD, None, 0, False)],
    "mknodat": [Name(ADD, 0, 1, False)],
    "symlink": [Name(ADD, None, 1, False)],
    "symlinkat": [Name(ADD, 1, 2, False)],
    "unlink rmdir": [Name(REMOVE, None, 0, False)],
    "unlinkat": [Name(REMOVE, 0, 1, False)],
    "link": [Name(LOOK, None, 0, False), Name(ADD, None, 1, False)],
    "linkat": [Name(LOOK, 0, 1, False), Name(ADD, 2, 3, False)],
    "rename": [Name(REMOVE, None, 0, False), Name(ADD, None, 1, False)],
    "renameat renameat2": [Name(REMOVE, 0, 1, False), Name(ADD, 2, 3, False)],
}
NAMES = {call: names for calls, names in _CALLS.items() for call in calls.split()}
OPENING = ("open", "openat", "openat2")
# Once these have succeeded, the memory or the folder that their path starts from is another.
READ_ON_ENTRY = ("execve", "execveat", "chdir")


def uses(thread: int, call: str, arguments: Sequence[int]) -> list[Use]:
    """Raises OSError if the thread's memory or descriptors cannot be read."""
    found = []
    for name in NAMES[call]:
        pointer = 0 if name.path is None else arguments[name.path]
        path = os.fsdecode(ptrace.read_path(thread, pointer)) if pointer else ""
        if not path and name.action not in (CHANGE, RUN):
            continue  # about a descriptor, whose opening was seen
        fd = _AT_FDCWD if name.start is None else _signed(arguments[name.start])
        follows = name.follows and not (name.flags and arguments[name.flags] & _AT_SYMLINK_NOFOLLOW)
        if (path := absolute(thread, path, fd)).startswith("/"):  # else a pipe, or the like
            found.append(Use(_action(thread, name, arguments), path, follows))
    return found


def absolute(thread: int, path: str, fd: int = _AT_FDCWD) -> str:
    if path.startswith("/"):
        return path
    start = os.readlink(f"/proc/{thread}/cwd" if fd == _AT_FDCWD else f"/proc/{thread}/fd/{fd}")
    return child(start, path) if path else start


def resolve(thread: int, use: Use) -> str:
    """Where a path leads in the pen, whose view of the files pid 1 shares."""
    path = use.path
    for own, meant in ("/proc/self/", ""), ("/proc/thread-self/", ""), ("/dev/fd/", "fd/"):
        if path.startswith(own):
            path = f"/proc/{thread}/{meant}{path[len(own) :]}"
    folder, _, last = path.rstrip("/").rpartition("/")
    if use.follows or last in ("", ".", ".."):
        return follow(path)[0]
    return child(follow(folder)[0], last)


def _action(thread: int, name: Name, arguments: Sequence[int]) -> str:
    if name.path is None or name.action not in (_OPEN, _OPEN_HOW, _ACCESS):
        return name.action
    flags = arguments[name.path + 1]
    if name.action == _ACCESS:
        return MAY_WRITE if flags & os.W_OK else LOOK
    if name.action == _OPEN_HOW:
        flags = int.from_bytes(ptrace.read(thread, flags, 8), "little")
    if flags & os.O_PATH:
        return LOOK
    if flags & os.O_CREAT:
        return WRITE
    return CHANGE if flags & (os.O_WRONLY | os.O_RDWR | os.O_TRUNC) else READ


def _signed(argument: int) -> int:
    """The kernel reads a descriptor from the low 32 bits."""
    return (argument + 2**31) % 2**32 - 2**31
