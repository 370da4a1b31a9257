"""Reaching into one of the pen's threads: its memory, its sockets, and paths as it sees them."""

import _socket
import ctypes
import errno
import os
import struct

from goosepen.backends.linux import kernel
from goosepen.backends.linux.seccomp.numbers import CALLS

_LONGEST_ADDRESS = 128  # struct sockaddr_storage
_PAGE, HERE = 4096, -100  # the second is AT_FDCWD
_CALLS = CALLS.get(os.uname().machine, {})


def read_address(thread: int, pointer: int, length: int) -> bytes:
    """One copy of a socket address, which the pen can no longer change."""
    if not 0 <= length <= _LONGEST_ADDRESS:
        raise OSError(errno.EINVAL, "not the length of an address")
    return read(thread, pointer, length)


def read(thread: int, pointer: int, length: int) -> bytes:
    buffer = ctypes.create_string_buffer(length)
    _transfer("process_vm_readv", thread, pointer, buffer)
    return buffer.raw


def read_text(thread: int, pointer: int) -> bytes:
    """Up to its zero byte, a page at a time, since the next may not be mapped."""
    text = b""
    while len(text) < _PAGE:
        at = pointer + len(text)
        part, end, _ = read(thread, at, _PAGE - at % _PAGE).partition(b"\0")
        text += part
        if end:
            return text
    raise OSError(errno.ENAMETOOLONG, "longer than a path")


def write(thread: int, pointer: int, data: bytes) -> None:
    _transfer("process_vm_writev", thread, pointer, ctypes.create_string_buffer(data, len(data)))


def take_socket(thread: int, fd: int) -> _socket.socket:
    """The very socket that the thread has under this number. The result must be closed."""
    try:
        process = kernel.pidfd_open(thread)
    except OSError:  # it is not its process's first thread
        process = kernel.pidfd_open(int(status(thread, b"Tgid")))
    try:
        copy = _call("pidfd_getfd", process, fd, 0)
    finally:
        os.close(process)
    try:
        return _socket.socket(fileno=copy)
    except OSError:
        os.close(copy)
        raise


def can_take_sockets() -> bool:
    myself = kernel.pidfd_open(os.getpid())
    try:
        os.close(_call("pidfd_getfd", myself, myself, 0))
    except OSError:
        return False
    finally:
        os.close(myself)
    return True


def open_path(thread: int, path: bytes, start: int = HERE, *, follow: bool = True) -> int:
    """An O_PATH descriptor for `path`. The root is ours too, since a pen cannot change its own."""
    # Programs go through these to shorten an address, which holds only 108 bytes.
    for own, meant in (b"/proc/self/", b""), (b"/proc/thread-self/", b""), (b"/dev/fd/", b"fd/"):
        if path.startswith(own):
            path = b"/proc/%d/%b%b" % (thread, meant, path[len(own) :])
    if not path.startswith(b"/"):
        folder = b"/proc/%d/%b" % (thread, b"cwd" if start == HERE else b"fd/%d" % start)
        path, follow = (folder + b"/" + path, follow) if path else (folder, True)
    return os.open(path, os.O_PATH | (0 if follow else os.O_NOFOLLOW))


def is_signalled(thread: int) -> bool:
    """Whether a signal waits for a thread whose call we hold.

    Such a thread sleeps interruptibly until a signal picks it, and from then on only killably.
    The pending sets would not tell which of a process's threads was picked.
    """
    try:
        return status(thread, b"State").startswith(b"D")
    except OSError:
        return False


def status(thread: int, field: bytes) -> bytes:
    """A value from /proc/THREAD/status."""
    with open(f"/proc/{thread}/status", "rb") as file:
        for line in file:
            name, _, value = line.partition(b":")
            if name == field:
                return value.strip()
    raise OSError(errno.ESRCH, "the thread has ended")


def _transfer(name: str, thread: int, pointer: int, buffer: ctypes.Array[ctypes.c_char]) -> None:
    here = struct.pack("QQ", ctypes.addressof(buffer), len(buffer))
    there = struct.pack("QQ", pointer, len(buffer))
    if _call(name, thread, here, 1, there, 1, 0) != len(buffer):
        raise OSError(errno.EFAULT, "partly unmapped")


def _call(name: str, *arguments: object) -> int:
    return kernel.syscall(name, _CALLS[name], *arguments)
