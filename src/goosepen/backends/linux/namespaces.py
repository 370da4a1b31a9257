"""Whether this process may have the namespaces of a `linux` pen."""

import ctypes
import os

from goosepen.backends.linux import kernel

_CLONE_VM, _CLONE_VFORK, _ANY_CHILD = 0x100, 0x4000, 0x40000000  # the last is __WALL
_STACK_BYTES = 1 << 16


def are_usable() -> bool:
    """Ubuntu lets a user namespace be made, but gives it no capability; so one is tried.

    The child shares this process's memory and runs one C function, which is far quicker than a
    fork. A container that masks part of /proc keeps a pen from mounting its own.
    """
    try:
        if os.statvfs("/proc/sys").f_flag & os.ST_RDONLY:
            return False
    except OSError:
        return False
    stack = ctypes.create_string_buffer(_STACK_BYTES)
    top = ctypes.c_void_p(ctypes.addressof(stack) + _STACK_BYTES - 64 & ~15)
    flags = _CLONE_VM | _CLONE_VFORK | kernel.CLONE_NEWUSER
    wanted = ctypes.c_void_p(kernel.CLONE_NEWUTS)
    pid = kernel.libc.clone(kernel.libc.unshare, top, flags, wanted)
    return bool(pid > 0 and os.waitpid(pid, _ANY_CHILD)[1] == 0)
