"""The system calls that reach into another process. Each needs the right to trace it."""

import ctypes
import os
import struct

from goosepen.backends.linux import kernel

NT_PRSTATUS, NT_PRFPREG = 1, 2
MACHINE = os.uname().machine
_MORE_REGISTERS = {
    "x86_64": (NT_PRFPREG, 0x202),  # XSAVE
    "aarch64": (NT_PRFPREG, 0x401, 0x406),  # TLS, and the mask that unsigns return addresses
}
_DETACH, _SETOPTIONS, _GETSIGINFO, _GETREGSET = 17, 0x4200, 0x4202, 0x4204
_SEIZE, _INTERRUPT = 0x4206, 0x4207
_EXITKILL, _EVENT_STOP = 1 << 20, 128
_ALL_CHILDREN = 0x40000000  # __WALL
_PIDFD_GETFD, _KCMP_FILES = 438, 2
_OPENAT2, _IN_ROOT = 437, 0x10 | 0x02  # and through none of /proc's own links
_KCMP = {"x86_64": 312, "aarch64": 272}
_TGKILL = {"x86_64": 234, "aarch64": 131}

_ptrace = kernel.libc["ptrace"]
_ptrace.argtypes = (ctypes.c_int, ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
_ptrace.restype = ctypes.c_long
_read = kernel.libc["process_vm_readv"]
_read.argtypes = (ctypes.c_int, *(ctypes.c_char_p, ctypes.c_ulong) * 2, ctypes.c_ulong)
_read.restype = ctypes.c_long
_buffer = ctypes.create_string_buffer(16384)
_BUFFER = ctypes.addressof(_buffer)


def seize(thread: int) -> bool:
    """From here on it runs no code of its own. If this process ends, the kernel kills it."""
    seized: bool = _ptrace(_SEIZE, thread, 0, _EXITKILL) == 0
    if seized:
        _ptrace(_INTERRUPT, thread, 0, 0)
    return seized


def is_stopped(thread: int) -> bool:
    """Whether it is in a stop that only this process can end."""
    return bool(_ptrace(_GETSIGINFO, thread, 0, _BUFFER) == 0)


def outlive_tracer(thread: int) -> None:
    _ptrace(_SETOPTIONS, thread, 0, 0)


def detach(thread: int) -> bool:
    """Let a stopped thread go, with the signal that it was about to get."""
    if not is_stopped(thread):
        return False
    number, _, code = struct.unpack_from("3i", _buffer)
    return bool(_ptrace(_DETACH, thread, 0, 0 if code >> 8 == _EVENT_STOP else number) == 0)


def reap() -> None:
    """A traced thread that has ended waits for its tracer."""
    try:
        while os.waitpid(-1, os.WNOHANG | _ALL_CHILDREN)[0]:
            pass
    except ChildProcessError:
        pass


def registers(thread: int, *, everything: bool) -> dict[int, bytes]:
    found = {}
    for kind in (NT_PRSTATUS, *(_MORE_REGISTERS.get(MACHINE, ()) if everything else ())):
        vector = (ctypes.c_size_t * 2)(_BUFFER, len(_buffer))
        if _ptrace(_GETREGSET, thread, kind, ctypes.addressof(vector)) == 0:
            found[kind] = ctypes.string_at(_BUFFER, vector[1])
    return found


def signal_thread(pid: int, thread: int, number: int) -> None:
    kernel.syscall("tgkill", _TGKILL[MACHINE], pid, thread, number)


def copy_descriptor(pidfd: int, fd: int) -> int:
    return kernel.syscall("pidfd_getfd", _PIDFD_GETFD, pidfd, fd, 0)


def open_in_root(root: int, path: str) -> int:
    """A path descriptor, found as if `root` were /."""
    how = struct.pack("3Q", os.O_PATH | os.O_CLOEXEC, 0, _IN_ROOT)
    return kernel.syscall(path, _OPENAT2, root, os.fsencode(path), how, len(how))


def share_descriptors(one: int, other: int) -> bool:
    """Whether two threads have one table of descriptors. Raises OSError if that is not known."""
    return kernel.syscall("kcmp", _KCMP[MACHINE], one, other, _KCMP_FILES, 0, 0) == 0


def read_memory(thread: int, address: int, size: int) -> bytearray:
    """As much as can be read from `address` on, which may be nothing."""
    data = bytearray(size)
    if size:
        here = struct.pack("2Q", ctypes.addressof(ctypes.c_char.from_buffer(data)), size)
        del data[max(0, _read(thread, here, 1, struct.pack("2Q", address, size), 1, 0)) :]
    return data
