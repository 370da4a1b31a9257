"""The descriptors that a command inherits.

A descriptor is a way around the pen's mounts: through one to an outside file, the command could
change that file's mode, times and attributes, and one to a network socket could be connected
anew. So only pipes and unix streams pass as they are. Devices and an input file are opened again
through a read-only mount. Everything else is copied through a pipe, by threads of the
process that made the `Streams`. So is a pipe for errors that are `watched` for refused writes.
"""

import _thread
import fcntl
import os
import select
import stat

from goosepen.backends.linux import feeding, landlock, mounts
from goosepen.base.complaints import Complaints
from goosepen.base.errors import Refused
from goosepen.base.paths import read_link

_MEMORY_DEVICES = {os.makedev(1, minor) for minor in (3, 5, 7, 8, 9)}  # null, zero, full, random
_MASTER = os.makedev(5, 2)
_KEPT_FLAGS = os.O_ACCMODE | os.O_APPEND | os.O_NONBLOCK
_CHUNK, _INPUT_SECONDS = 1 << 16, 1


class Streams:
    def __init__(self, *, watched: bool = False) -> None:
        self.complaints = Complaints()
        self._watched = [fd for fd in (1, 2) if watched and os.path.sameopenfile(fd, 2)]
        self.reopened: dict[int, str] = {}
        self.piped: dict[int, int] = {}  # the command's descriptor: its end of the pipe
        self._copies: list[tuple[int, int, int]] = []  # descriptor, from, to
        self._running: list[tuple[_thread.LockType, int]] = []  # and how long to wait for it
        self._problems: list[str] = []
        self._input_file: tuple[int, int] | None = None
        for fd in (0, 1, 2):
            self._sort(fd)

    def _sort(self, fd: int) -> None:
        info, path = os.fstat(fd), read_link(f"/proc/self/fd/{fd}") or ""
        is_plain_pipe = path.startswith("pipe:") and fd not in self._watched
        if is_plain_pipe or (stat.S_ISSOCK(info.st_mode) and _is_unix_stream(fd)):
            return
        if stat.S_ISDIR(info.st_mode):
            raise Refused(f"descriptor {fd} is a folder, which would be a way out of the pen")
        terminal = os.isatty(fd) and info.st_rdev != _MASTER
        if terminal and info.st_uid != os.geteuid():
            return  # another user's, as after `su`: it can be neither opened nor changed
        device = terminal or (stat.S_ISCHR(info.st_mode) and info.st_rdev in _MEMORY_DEVICES)
        if (device or (fd == 0 and stat.S_ISREG(info.st_mode))) and _leads_to(path, info):
            self.reopened[fd] = path
        elif fd == 2 and 1 in self.piped and os.path.samestat(info, os.fstat(1)):
            self.piped[2] = self.piped[1]  # one pipe keeps the two in order
        else:
            reader, writer = os.pipe()
            self.piped[fd] = reader if fd == 0 else writer
            self._copies.append((fd, os.dup(0), writer) if fd == 0 else (fd, reader, os.dup(fd)))

    def install(self, view: mounts.View, ruleset: landlock.Ruleset) -> None:
        """In the pen's first process, while the old root is still there."""
        for fd, pipe in self.piped.items():
            os.dup2(pipe, fd)
        terminal: dict[str, int] = {}
        for fd, path in self.reopened.items():
            if not terminal and os.isatty(fd):
                terminal[path] = view.show_terminal(path)
            mount = terminal.get(path) or mounts.bind(path, mounts.DEVICE)
            if not os.path.samestat(os.fstat(mount), os.fstat(fd)):
                raise Refused(f"{path} was replaced while the pen was being made")
            is_file = stat.S_ISREG(os.fstat(fd).st_mode)
            flags = os.O_RDONLY if is_file else fcntl.fcntl(fd, fcntl.F_GETFL) & _KEPT_FLAGS
            fresh = os.open(f"/proc/self/fd/{mount}", flags | os.O_NOCTTY)
            ruleset.allow(mount, landlock.READ if is_file else landlock.USE)  # for /dev/stdin
            if is_file:
                os.lseek(fresh, os.lseek(fd, 0, os.SEEK_CUR), os.SEEK_SET)
                self._input_file = (os.dup(fd), os.dup(fresh))
            os.dup2(fresh, fd)
            os.close(fresh)

    def install_in_place(self, ruleset: landlock.Ruleset) -> None:
        """The same for a pen with no mounts, whose supervisor refuses changes of metadata."""
        for fd, pipe in self.piped.items():
            os.dup2(pipe, fd)
        for fd in self.reopened:
            is_file = stat.S_ISREG(os.fstat(fd).st_mode)
            ruleset.allow(fd, landlock.READ if is_file else landlock.USE)
            if is_file:
                fresh = os.open(f"/proc/self/fd/{fd}", os.O_RDONLY)
                os.lseek(fresh, os.lseek(fd, 0, os.SEEK_CUR), os.SEEK_SET)
                self._input_file = (os.dup(fd), fresh)
                os.dup2(fresh, fd)

    @property
    def descriptors(self) -> list[int]:
        """Those that it still needs."""
        copied = [fd for _, *ends in self._copies for fd in ends]
        return [*(self._input_file or ()), *copied, *self.piped.values()]

    def start_copying(self) -> None:
        """Once the command has its ends of the pipes."""
        for fd in set(self.piped.values()):
            os.close(fd)
        for fd, source, sink in self._copies:
            running, waits = _thread.allocate_lock(), fd or feeding.can_feed(source)
            running.acquire()
            _thread.start_new_thread(self._copy, (fd, source, sink, running))
            self._running += [(running, -1 if fd else _INPUT_SECONDS)] if waits else []

    def finish(self) -> list[str]:
        """Once the pen is empty. Returns what went wrong."""
        if self._input_file:  # the next reader goes on where this one left off
            original, fresh = self._input_file
            os.lseek(original, os.lseek(fresh, 0, os.SEEK_CUR), os.SEEK_SET)
        for running, seconds in self._running:
            running.acquire(timeout=seconds)
        return self._problems

    def _copy(self, fd: int, source: int, sink: int, running: _thread.LockType) -> None:
        try:
            if fd == 0 and feeding.can_feed(source):
                feeding.feed(source, sink)
                return
            while select.select([source], [], []) and (data := os.read(source, _CHUNK)):
                if fd in self._watched:
                    self.complaints.look_at(data)
                while data:
                    select.select([], [sink], [])  # either may be set not to block
                    data = data[os.write(sink, data) :]
        except OSError as error:
            if fd and not isinstance(error, BrokenPipeError):
                self._problems.append(f"cannot write the command's output: {error.strerror}")
        finally:
            os.close(source)
            os.close(sink)
            running.release()


def _leads_to(path: str, info: os.stat_result) -> bool:
    try:
        return os.path.samestat(os.lstat(path), info) and os.access(path, os.R_OK)
    except OSError:
        return False


def _is_unix_stream(fd: int) -> bool:
    import _socket

    socket = _socket.socket(fileno=os.dup(fd))
    try:
        socket.getpeername()
    except OSError:
        return False
    else:
        return socket.family == _socket.AF_UNIX and socket.type == _socket.SOCK_STREAM
    finally:
        socket.close()
