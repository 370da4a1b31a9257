"""Seccomp user notification: system calls that wait for an answer, and the answers."""

import ctypes
import os
import struct

from goosepen.backends.linux import kernel
from goosepen.backends.linux.seccomp.numbers import CALLS
from goosepen.base.record import Record

_RECEIVE, _SEND, _ID_VALID = 0xC0502100, 0xC0182101, 0x40082102
_ADD_FD, _SET_FLAGS = 0x40182103, 0x40082104
_CONTINUE = _AT_NUMBER = 1
_ERESTARTSYS = 512
_SYNC_WAKE_UP = 1
_NOTIFICATION = struct.Struct("QI4xi12x6Q")  # id, thread, call number, arguments


class Call(Record):
    id: int
    thread: int
    name: str
    arguments: tuple[int, ...]

    def integer(self, index: int) -> int:
        """An argument as the kernel reads an `int`."""
        return ctypes.c_int(self.arguments[index]).value


class Listener:
    """A caller can be killed or interrupted at any moment, so each of these may find it gone."""

    def __init__(self, fd: int) -> None:
        self.fd = fd
        self._names = {number: name for name, number in CALLS[os.uname().machine].items()}
        self._ioctl(_SET_FLAGS, ctypes.c_ulong(_SYNC_WAKE_UP))  # faster, from Linux 6.6

    def receive(self) -> Call | None:
        buffer = ctypes.create_string_buffer(_NOTIFICATION.size)
        if self._ioctl(_RECEIVE, buffer) < 0:
            return None
        identity, thread, number, *arguments = _NOTIFICATION.unpack(buffer.raw)
        return Call(identity, thread, self._names[number], tuple(arguments))

    def is_waiting(self, call: Call) -> bool:
        """If so, its thread id has named the same thread all along."""
        return self._ioctl(_ID_VALID, struct.pack("Q", call.id)) == 0

    def answer(self, call: Call, error: int) -> None:
        """End the call with this errno, or with success for 0."""
        self._ioctl(_SEND, struct.pack("QqiI", call.id, 0, -error, 0))

    def answer_number(self, call: Call, number: int) -> None:
        self._ioctl(_SEND, struct.pack("QqiI", call.id, number, 0, 0))

    def answer_with(self, call: Call, fd: int, flags: int) -> None:
        """End the call with a copy of `fd` as its result. Closes `fd`."""
        try:
            number = self.give(call, fd, flags & os.O_CLOEXEC)
        finally:
            os.close(fd)
        self.answer_number(call, number)

    def interrupt(self, call: Call) -> None:
        """End a call that has a signal pending: with EINTR or a restart, as its handler asks."""
        self.answer(call, _ERESTARTSYS)

    def let_through(self, call: Call) -> None:
        """Have the kernel run the call. Its arguments may have changed, so any must be safe."""
        self._ioctl(_SEND, struct.pack("QqiI", call.id, 0, 0, _CONTINUE))

    def give(self, call: Call, fd: int, flags: int, *, number: int | None = None) -> int:
        """Copy a descriptor into the caller, perhaps in place of another. Returns its number."""
        how = 0 if number is None else _AT_NUMBER
        request = struct.pack("QIIII", call.id, how, fd, number or 0, flags)
        return kernel.check(self._ioctl(_ADD_FD, request), "seccomp")

    def _ioctl(self, request: int, argument: object) -> int:
        result: int = kernel.libc.ioctl(self.fd, ctypes.c_ulong(request), argument)
        return result
