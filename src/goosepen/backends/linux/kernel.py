"""The system calls that Python does not wrap, each under its own name. A failure raises."""

import ctypes
import errno
import os
import struct

CLONE_NEWNS = 0x00020000
CLONE_NEWUTS = 0x04000000
CLONE_NEWIPC = 0x08000000
CLONE_NEWUSER = 0x10000000
CLONE_NEWPID = 0x20000000
CLONE_NEWNET = 0x40000000

PR_SET_PDEATHSIG = 1
PR_SET_DUMPABLE = 4
PR_SET_SECUREBITS = 28
PR_SET_NO_NEW_PRIVS = 38

CAP_SYS_PTRACE = 1 << 19

MOUNT_ATTR_RDONLY = 1
MOUNT_ATTR_NOSUID = 2
MOUNT_ATTR_NODEV = 4
MOUNT_ATTR_NOEXEC = 8

_PR_SET_NAME, _PR_CAPBSET_DROP = 15, 24
_AT_FDCWD = -100
_AT_EMPTY_PATH = 0x1000
_AT_RECURSIVE = 0x8000
_CLOEXEC = 1  # of fsopen and fsmount
_OPEN_TREE_CLONE = 1
_MOVE_MOUNT_EMPTY_PATHS = 0x04 | 0x40
_FSCONFIG_SET_FLAG, _FSCONFIG_SET_STRING, _FSCONFIG_CMD_CREATE = 0, 1, 6
_RESOLVE_NO_SYMLINKS = 0x04
_MS_REC_PRIVATE = 0x4000 | 1 << 18
_MS_REC_BIND = ctypes.c_ulong(0x4000 | 0x1000)
_MNT_DETACH = 2
_CAPABILITY_VERSION_3 = 0x20080522
_AF_INET, _SOCK_DGRAM, _SIOCSIFFLAGS, _IFF_UP = 2, 2, 0x8914, 1

# Calls added since Linux 5.1 have one number on every architecture.
_OPEN_TREE, _MOVE_MOUNT, _FSOPEN, _FSCONFIG, _FSMOUNT = 428, 429, 430, 431, 432
_PIDFD_SEND_SIGNAL, _PIDFD_OPEN, _OPENAT2, _MOUNT_SETATTR = 424, 434, 437, 442
_PIVOT_ROOT = {"x86_64": 155, "aarch64": 41}

_O_PATH = getattr(os, "O_PATH", 0)  # a Mac imports this module, and calls nothing in it

libc = ctypes.CDLL(None, use_errno=True)
libc.syscall.restype = ctypes.c_long


def check(result: int, name: str) -> int:
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number), name)
    return result


def syscall(name: str, number: int, *arguments: object) -> int:
    """Make a call by number. Integers go as longs, as the kernel reads them."""
    words = [ctypes.c_long(a) if isinstance(a, int) else a for a in (number, *arguments)]
    return check(libc.syscall(*words), name)


def prctl(option: int, *arguments: int) -> int:
    words = [ctypes.c_ulong(a) for a in (*arguments, 0, 0, 0, 0)[:4]]
    return check(libc.prctl(option, *words), "prctl")


def set_name(name: bytes) -> None:
    check(libc.prctl(_PR_SET_NAME, name), "prctl")


def set_arguments(name: bytes) -> None:
    """Overwrite the command line that /proc shows for this process."""
    with open("/proc/self/stat", "rb") as file:
        start, end = map(int, file.read().rpartition(b")")[2].split()[45:47])
    ctypes.memmove(start, name.ljust(end - start, b"\0"), end - start)


def drop_bounding_set() -> None:
    """Drop each capability in turn, until the kernel knows no more."""
    capability = 0
    while libc.prctl(_PR_CAPBSET_DROP, ctypes.c_ulong(capability)) == 0:
        capability += 1
    if capability == 0 or ctypes.get_errno() != errno.EINVAL:
        check(-1, "prctl")


def unshare(flags: int) -> None:
    check(libc.unshare(flags), "unshare")


def setns(fd: int, kind: int) -> None:
    check(libc.setns(fd, kind), "setns")


def capset(keep: int) -> None:
    """Give up every capability that is not in the mask `keep`."""
    sets = struct.pack("6I", keep, keep, 0, 0, 0, 0)
    check(libc.capset(struct.pack("Ii", _CAPABILITY_VERSION_3, 0), sets), "capset")


def may_drop_capabilities() -> bool:
    """Whether this process has CAP_SETPCAP."""
    sets = ctypes.create_string_buffer(24)
    check(libc.capget(struct.pack("Ii", _CAPABILITY_VERSION_3, 0), sets), "capget")
    return bool(struct.unpack_from("I", sets.raw)[0] & 1 << 8)


def pidfd_open(pid: int, flags: int = 0) -> int:
    """This and the next are missing from a Python built for old systems, such as conda's."""
    return syscall("pidfd_open", _PIDFD_OPEN, pid, flags)


def pidfd_send_signal(pidfd: int, number: int) -> None:
    syscall("pidfd_send_signal", _PIDFD_SEND_SIGNAL, pidfd, number, None, 0)


def signalfd(number: int) -> int:
    mask = struct.pack("Q", 1 << number - 1).ljust(128, b"\0")
    return check(libc.signalfd(-1, mask, os.O_CLOEXEC | os.O_NONBLOCK), "signalfd")


def raise_loopback() -> None:
    fd = check(libc.socket(_AF_INET, _SOCK_DGRAM, 0), "socket")
    try:
        request = struct.pack("16sH22x", b"lo", _IFF_UP)
        check(libc.ioctl(fd, ctypes.c_ulong(_SIOCSIFFLAGS), request), "loopback")
    finally:
        os.close(fd)


def open_exactly(path: str, root: int | None = None, flags: int = _O_PATH) -> int:
    """Open an absolute path, below `root` if given, through no symbolic link.

    With O_PATH, a link at the very end is opened itself.
    """
    how = struct.pack("QQQ", flags | os.O_NOFOLLOW | os.O_CLOEXEC, 0, _RESOLVE_NO_SYMLINKS)
    start, name = (_AT_FDCWD, path) if root is None else (root, path[1:] or ".")
    return syscall(path, _OPENAT2, start, os.fsencode(name), how, len(how))


def open_tree(fd: int) -> int:
    """A detached bind mount of `fd`, with the mounts below it."""
    flags = _OPEN_TREE_CLONE | os.O_CLOEXEC | _AT_EMPTY_PATH | _AT_RECURSIVE
    return syscall("open_tree", _OPEN_TREE, fd, b"", flags)


def mount_bind(source: str, target: str) -> None:
    """With the mounts below `source`. A third of the cost of `open_tree` and `move_mount`."""
    check(libc.mount(os.fsencode(source), os.fsencode(target), None, _MS_REC_BIND, None), "mount")


def mount_setattr(fd: int, attributes: int, *, clear: int = 0, recursive: bool = True) -> None:
    change = struct.pack("QQQQ", attributes, clear, 0, 0)
    flags = _AT_EMPTY_PATH | (_AT_RECURSIVE if recursive else 0)
    syscall("mount_setattr", _MOUNT_SETATTR, fd, b"", flags, change, len(change))


def move_mount(mount: int, target: int, flags: int = 0) -> None:
    syscall("move_mount", _MOVE_MOUNT, mount, b"", target, b"", _MOVE_MOUNT_EMPTY_PATHS | flags)


def fsmount(filesystem: str, attributes: int, *options: str) -> int:
    """A detached mount of a new file system. Each option is `flag` or `key=value`."""
    context = syscall(filesystem, _FSOPEN, filesystem.encode(), _CLOEXEC)
    try:
        for option in options:
            key, _, value = option.encode().partition(b"=")
            command = _FSCONFIG_SET_STRING if value else _FSCONFIG_SET_FLAG
            syscall(filesystem, _FSCONFIG, context, command, key, value or None, 0)
        syscall(filesystem, _FSCONFIG, context, _FSCONFIG_CMD_CREATE, None, None, 0)
        return syscall(filesystem, _FSMOUNT, context, _CLOEXEC, attributes)
    finally:
        os.close(context)


def make_mounts_private() -> None:
    check(libc.mount(None, b"/", None, ctypes.c_ulong(_MS_REC_PRIVATE), None), "mount")


def pivot_root(new_root: int) -> None:
    """Make `new_root` the root, and drop the old one with everything mounted on it."""
    os.fchdir(new_root)
    syscall("pivot_root", _PIVOT_ROOT[os.uname().machine], b".", b".")
    check(libc.umount2(b".", _MNT_DETACH), "umount")
    os.chdir("/")
