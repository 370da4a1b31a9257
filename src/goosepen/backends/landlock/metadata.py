"""Changes of mode, owner, times and attributes, made in the caller's place on writable files."""

from __future__ import annotations

import errno
import os
import struct

from goosepen.backends.linux import kernel
from goosepen.backends.linux.sockets import caller
from goosepen.base.paths import entries, within

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from goosepen.backends.linux.sockets.listener import Call, Listener

_NO_FOLLOW, _EMPTY_PATH = 0x100, 0x1000
_NAMELESS = ("pipe:", "socket:", "/memfd:")
_LONGEST_ATTRIBUTE = 1 << 16
# The calls that take a folder and a path, and where each has its flags.
_AT = {"fchmodat": None, "fchmodat2": 3, "fchownat": 4, "futimesat": None, "utimensat": 3}


class Metadata:
    def __init__(self, listener: Listener, writable: Sequence[str]) -> None:
        self._listener = listener
        self._writable = [p for p in writable if not within(p, "/dev") or within(p, "/dev/shm")]

    def change(self, call: Call) -> None:
        file = _target(call)
        try:
            self._check(file, call.thread)
            if self._listener.is_waiting(call):
                rest = call.arguments[2 if call.name in _AT else 1 :]
                _apply(call, b"/proc/self/fd/%d" % file, rest)
        finally:
            os.close(file)
        self._listener.answer(call, 0)

    def _check(self, file: int, thread: int) -> None:
        """The pen can move nothing out of a writable folder, so the answer stays true.

        A path through /proc can lead this process to another's file, which may have been deleted,
        or have the same path in another mount namespace.
        """
        place, info = os.readlink(f"/proc/self/fd/{file}"), os.fstat(file)
        inside = any(within(place, folder) for folder in self._writable)
        if inside and _is(info, place, follow=False):
            return
        if inside or place.startswith(_NAMELESS):
            if any(_is(info, held.path, follow=True) for held in entries(f"/proc/{thread}/fd")):
                return
        raise OSError(errno.EACCES, "not writable")


def _is(info: os.stat_result, path: str, *, follow: bool) -> bool:
    try:
        return os.path.samestat(info, os.stat(path, follow_symlinks=follow))
    except OSError:
        return False


def _target(call: Call) -> int:
    name, thread = call.name, call.thread
    if name not in _AT:
        if name.startswith("f"):
            return _descriptor(call)
        start, path = caller.HERE, call.arguments[0]
        flags = _NO_FOLLOW if name.startswith("l") else 0
    else:
        at = _AT[name]
        start, path, flags = call.integer(0), call.arguments[1], call.integer(at) if at else 0
        if path == 0 and "utime" in name:
            return _descriptor(call)
    text = caller.read_text(thread, path)
    if not text and not flags & _EMPTY_PATH:
        raise OSError(errno.ENOENT, "no path")
    return caller.open_path(thread, text, start, follow=not flags & _NO_FOLLOW)


def _descriptor(call: Call) -> int:
    try:
        return os.open(f"/proc/{call.thread}/fd/{call.integer(0)}", os.O_PATH)
    except FileNotFoundError:
        raise OSError(errno.EBADF, "no such descriptor") from None


def _apply(call: Call, path: bytes, rest: Sequence[int]) -> None:
    """`path` leads to exactly the file that was checked, even if that is a link."""
    name, thread = call.name, call.thread
    if "chmod" in name:
        os.chmod(path, rest[0] & 0o7777)
    elif "chown" in name:
        owner, group = struct.unpack("ii", struct.pack("II", *(n & 0xFFFFFFFF for n in rest[:2])))
        os.chown(path, owner if owner == -1 else rest[0], group if group == -1 else rest[1])
    elif "utime" in name:
        times = _times(name, thread, rest[0]) if rest[0] else None
        kernel.check(kernel.libc.utimensat(caller.HERE, path, times, 0), name)
    elif "setxattr" in name:
        if rest[2] > _LONGEST_ATTRIBUTE:
            raise OSError(errno.E2BIG, "too long for an attribute")
        value = caller.read(thread, rest[1], rest[2])
        os.setxattr(path, caller.read_text(thread, rest[0]), value, rest[3] & 0xFFFF)
    elif "removexattr" in name:
        os.removexattr(path, caller.read_text(thread, rest[0]))
    else:
        os.truncate(path, rest[0])


def _times(name: str, thread: int, pointer: int) -> bytes:
    """As utimensat takes them."""
    if name == "utime":
        accessed, changed = struct.unpack("qq", caller.read(thread, pointer, 16))
        return struct.pack("4q", accessed, 0, changed, 0)
    given = caller.read(thread, pointer, 32)
    if name == "utimensat":
        return given
    first, micro, second, more = struct.unpack("4q", given)
    if not (0 <= micro < 10**6 and 0 <= more < 10**6):
        raise OSError(errno.EINVAL, "not a time")
    return struct.pack("4q", first, micro * 1000, second, more * 1000)
