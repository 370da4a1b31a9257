"""The pen's own terminals, shared memory and nameless temporary files.

Landlock could grant only all of /dev/pts and /dev/shm, with the user's other terminals and what
other programs keep there. So it grants neither, and the supervisor opens what is the pen's.
"""

from __future__ import annotations

import errno
import os

from goosepen.backends.landlock import members
from goosepen.backends.linux import kernel
from goosepen.backends.linux.sockets import caller
from goosepen.base.paths import entries, read_link
from goosepen.policy.model import Policy, is_writable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.backends.linux.sockets.listener import Call, Listener

_SHM, _PTS = b"/dev/shm/", b"/dev/pts/"
_MASTERS = ("/dev/ptmx", "/dev/pts/ptmx")  # one in a chroot has terminals with the same numbers
_FOR_MEMORY = os.O_RDWR | os.O_CREAT | os.O_EXCL | os.O_TRUNC
_NAMELESS = 0o20000000 | os.O_DIRECTORY | os.O_RDWR | os.O_EXCL  # O_TMPFILE, never to be linked
_FOR_TERMINALS = os.O_ACCMODE | os.O_NONBLOCK


class Memory:
    """The folder that stands for /dev/shm. No link in it is followed, whoever may write there."""

    def __init__(self, path: str, policy: Policy) -> None:
        os.mkdir(path, 0o700)
        self.path, self.fd, self._rules = path, kernel.open_exactly(path), policy.rules

    def name_for(self, path: bytes) -> bytes | None:
        """None for any other path, and for one that was granted."""
        name = path.removeprefix(_SHM)
        if name == path or b"/" in name or name in (b"", b".", b".."):
            return None
        return None if is_writable(os.fsdecode(path), self._rules) else name


class Devices:
    def __init__(self, listener: Listener, memory: Memory) -> None:
        self._listener, self._folder, self._in_memory = listener, memory.fd, memory.name_for

    def open(self, call: Call) -> None:
        at = int(call.name == "openat")
        path, flags = self._path(call, at), call.integer(at + 1)
        if own := self._in_memory(path):
            fd = os.open(own, flags & _FOR_MEMORY | os.O_NOFOLLOW, 0o600, dir_fd=self._folder)
            self._listener.answer_with(call, fd, flags)
        elif path == b"/tmp" and flags & ~os.O_CLOEXEC == _NAMELESS:  # C's `tmpfile`
            fd = os.open(".", _NAMELESS, 0o600, dir_fd=self._folder)
            self._listener.answer_with(call, fd, flags)
        elif path.startswith(_PTS) and _has_master(call.thread, path[len(_PTS) :]):
            self._open_terminal(call, path[len(_PTS) :], flags)
        else:
            self._listener.let_through(call)

    def open_peer(self, call: Call) -> None:
        if (index := _index(call.thread, str(call.integer(0)))) is None:
            raise OSError(errno.ENOTTY, "not the master of a terminal")
        self._open_terminal(call, index, call.integer(2))

    def name(self, call: Call) -> None:
        """A link or an unlink. The C library makes a semaphore with both."""
        at = int(call.name.endswith("at"))
        if not (first := self._in_memory(self._path(call, at))):
            self._listener.let_through(call)
            return
        if call.name.startswith("unlink"):
            os.unlink(first, dir_fd=self._folder)
        elif second := self._in_memory(self._path(call, 2 * at + 1)):
            folder = self._folder
            os.link(first, second, src_dir_fd=folder, dst_dir_fd=folder, follow_symlinks=False)
        else:
            raise OSError(errno.EXDEV, "out of shared memory's folder")
        self._listener.answer(call, 0)

    def _open_terminal(self, call: Call, index: bytes, flags: int) -> None:
        fd = os.open(_PTS + index, flags & _FOR_TERMINALS | os.O_NOCTTY)
        # While this is open, its number cannot pass to another terminal.
        if not _has_master(call.thread, index):
            os.close(fd)
            raise OSError(errno.EACCES, "no longer the pen's")
        self._listener.answer_with(call, fd, flags)

    @staticmethod
    def _path(call: Call, at: int) -> bytes:
        try:
            return caller.read_text(call.thread, call.arguments[at])
        except OSError:
            return b""  # the kernel will say what is wrong with it


def _has_master(thread: int, index: bytes) -> bool:
    return index.isdigit() and (
        _holds(thread, index) or any(_holds(pid, index) for pid in members.groups())
    )


def _holds(pid: int, index: bytes) -> bool:
    listed = entries(f"/proc/{pid}/fd")
    masters = (entry.name for entry in listed if read_link(entry.path) in _MASTERS)
    return any(_index(pid, fd) == index for fd in masters)


def _index(pid: int, fd: str) -> bytes | None:
    try:
        with open(f"/proc/{pid}/fdinfo/{fd}", "rb") as file:
            lines = [line.split() for line in file if line.startswith(b"tty-index:")]
    except OSError:
        return None
    return lines[0][1] if lines else None
