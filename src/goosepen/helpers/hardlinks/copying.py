"""Making an exact copy of a file, and swapping it for the original, on Linux and on macOS."""

import ctypes
import errno
import fcntl
import os
import signal
import stat

_libc = ctypes.CDLL(None, use_errno=True)
_FICLONE = 0x40049409
_EXCHANGE = 2  # RENAME_EXCHANGE, and macOS's RENAME_SWAP
_COPYFILE_ALL = 0xF
_SET_SIGNAL, _SET_LEASE, _GET_LEASE = 10, 1024, 1025
_HAS_LEASES = hasattr(fcntl, "F_SETLEASE")
_ON_A_SERVER = (0x6969, 0xFF534D42, 0xFE534D42)  # NFS and SMB refuse most leases
_CHUNK = 1 << 30


def clone(source: int, target: int) -> bool:
    """Share the blocks until either file is written, as btrfs and XFS can."""
    if hasattr(_libc, "fcopyfile"):
        return False
    try:
        fcntl.ioctl(target, _FICLONE, source)
    except OSError:
        return False
    return True


def copy_content(source: int, target: int) -> None:
    if hasattr(_libc, "fcopyfile"):  # macOS's, which takes the attributes along
        _check(_libc.fcopyfile(source, target, None, _COPYFILE_ALL))
        return
    offset = 0
    while sent := os.sendfile(target, source, offset, _CHUNK):
        offset += sent


def copy_metadata(source: int, target: int, info: os.stat_result, made: os.stat_result) -> None:
    """`info` is of the source, and `made` of the target."""
    if (made.st_uid, made.st_gid) != (info.st_uid, info.st_gid):
        os.fchown(target, info.st_uid, info.st_gid)
    wanted, inherited = _attributes(source), _attributes(target)
    for name in inherited.keys() - wanted.keys():
        os.removexattr(target, name)
    for name, value in wanted.items() - inherited.items():
        os.setxattr(target, name, value)
    os.fchmod(target, stat.S_IMODE(info.st_mode))
    os.utime(target, ns=(info.st_atime_ns, info.st_mtime_ns))


def _attributes(fd: int) -> dict[str, bytes]:
    """Access lists are among them."""
    try:
        names = os.listxattr(fd) if hasattr(os, "listxattr") else []
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        names = []
    return {name: os.getxattr(fd, name) for name in names}


def flush(folder: int) -> None:
    """Put all of this file system's writes on disk, which is far quicker than each by itself."""
    if hasattr(_libc, "syncfs"):
        _check(_libc.syncfs(folder))
    else:
        os.sync()


def exchange(folder: int, name: str, other_folder: int, other_name: str) -> bool:
    """Swap two names in one step. False, with nothing done, where the file system cannot."""
    call = getattr(_libc, "renameat2", None) or getattr(_libc, "renameatx_np", None)
    if call is None:
        return False
    try:
        _check(call(folder, os.fsencode(name), other_folder, os.fsencode(other_name), _EXCHANGE))
    except OSError as error:
        if error.errno in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP):
            return False
        raise
    return True


def hold(fd: int) -> bool:
    """Take a lease, so that whoever opens the file for writing waits until `fd` is closed.

    Raises if someone has it open for writing already. False where there are no leases.
    """
    if not _HAS_LEASES:
        return False
    try:
        fcntl.fcntl(fd, _SET_SIGNAL, signal.SIGURG)  # the usual SIGIO would end this process
        fcntl.fcntl(fd, _SET_LEASE, fcntl.F_RDLCK)
    except OSError as error:
        if error.errno == errno.EAGAIN and _file_system(fd) not in _ON_A_SERVER:
            raise OSError(errno.EBUSY, "a program has it open for writing") from None
        return False
    return True


def is_wanted(fd: int) -> bool:
    """Whether someone is waiting to write a file that is held."""
    return fcntl.fcntl(fd, _GET_LEASE) != fcntl.F_RDLCK


def _file_system(fd: int) -> int:
    found = (ctypes.c_ulong * 32)()  # struct statfs begins with the type
    _check(_libc.fstatfs(fd, found))
    return int(found[0])


def _check(result: int) -> None:
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))
