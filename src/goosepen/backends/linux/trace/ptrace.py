"""The few ptrace requests that watching takes. They are the same on every architecture."""

import ctypes
import signal
import struct
import sys

from goosepen.backends.linux import kernel

FORK, VFORK, CLONE, EXEC, STOP = 1, 2, 3, 4, 128  # events, in the third byte of a status
AT_CALL = signal.SIGTRAP | 0x80
ENTRY, EXIT = 1, 2

_CONT, _SYSCALL = 7, 24
_GETEVENTMSG, _SEIZE, _LISTEN, _GET_SYSCALL_INFO = 0x4201, 0x4206, 0x4208, 0x420E
_MARK_CALLS = 1  # PTRACE_O_TRACESYSGOOD
_OPTIONS = _MARK_CALLS | 1 << FORK | 1 << VFORK | 1 << CLONE | 1 << EXEC

_PAGE = 4096  # every page size is a multiple of it
_LONGEST_PATH = 4096
_INFO = struct.Struct("=B3xI16xq6Q")  # struct ptrace_syscall_info, less the two pointers

# Declared once, since a traced pen waits for two of these at each end of every call.
_ptrace = kernel.libc["ptrace"]
_ptrace.argtypes = (ctypes.c_int, ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
_ptrace.restype = ctypes.c_long
if sys.platform == "linux":  # a Mac imports this module, and calls nothing in it
    _read = kernel.libc["process_vm_readv"]
    _read.argtypes = (ctypes.c_int, *(ctypes.c_char_p, ctypes.c_ulong) * 2, ctypes.c_ulong)
    _read.restype = ctypes.c_long
_buffer = ctypes.create_string_buffer(_LONGEST_PATH)
_BUFFER = ctypes.addressof(_buffer)


def seize(pid: int) -> None:
    """Trace a process, and every thread and process that it starts."""
    kernel.check(_ptrace(_SEIZE, pid, 0, _OPTIONS), "ptrace")


def resume(thread: int, number: int, *, to_next_call: bool) -> None:
    """Let a thread go on, with a signal or 0. Fails only if it was killed, which wait will say."""
    _ptrace(_SYSCALL if to_next_call else _CONT, thread, 0, number)


def listen(thread: int) -> None:
    """Leave a thread stopped, as an untraced one would be, until SIGCONT."""
    _ptrace(_LISTEN, thread, 0, 0)


def call(thread: int) -> tuple[int, ...]:
    """ENTRY, the architecture, the number and six arguments; or EXIT, that, and the result."""
    kernel.check(_ptrace(_GET_SYSCALL_INFO, thread, _INFO.size, _BUFFER), "ptrace")
    return _INFO.unpack_from(_buffer)


def former_id(thread: int) -> int:
    """At an exec, which gives the thread that made it the id of its process."""
    kernel.check(_ptrace(_GETEVENTMSG, thread, 0, _BUFFER), "ptrace")
    return int.from_bytes(_buffer[:8], "little")  # type: ignore[arg-type]


def read(thread: int, pointer: int, size: int) -> bytes:
    """At most a page of memory. Raises OSError if not even the first byte is there."""
    size = min(size, _PAGE)
    first = min(size, _PAGE - pointer % _PAGE)  # an unmapped second page then loses only itself
    there = struct.pack("4Q", pointer, first, (pointer + first) % 2**64, size - first)
    count = _read(thread, struct.pack("2Q", _BUFFER, size), 1, there, 2, 0)
    return ctypes.string_at(_BUFFER, kernel.check(count, "process_vm_readv"))


def read_path(thread: int, pointer: int) -> bytes:
    return read(thread, pointer, _LONGEST_PATH).partition(b"\0")[0]
