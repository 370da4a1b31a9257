"""The descriptors that a command inherits.

A descriptor is a way around the pen's mounts: through one to an outside file, the command could
change that file's mode, times and attributes, and one to a network socket could be connected
anew. So only pipes and unix streams pass as they are. Devices and an input file are opened again
through a read-only mount. Everything else is copied through a pipe by the host.
"""

from __future__ import annotations

import _thread
import fcntl
import os
import select
import stat

from goosepen.backends.linux import landlock, mounts
from goosepen.base.errors import Refused
from goosepen.base.paths import read_link

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

_MEMORY_DEVICES = {os.makedev(1, minor) for minor in (3, 5, 7, 8, 9)}  # null, zero, full, random
_MASTER, _CONTROLLING = os.makedev(5, 2), os.makedev(5, 0)
_KEPT_FLAGS = os.O_ACCMODE | os.O_APPEND | os.O_NONBLOCK
_CHUNK = 1 << 16


class Streams:
    """Made in the host. Each method says which process calls it."""

    def __init__(self, command: Sequence[str], passed: Sequence[int]) -> None:
        self.reopened: dict[int, str] = {}
        self.piped: dict[int, int] = {}  # the command's descriptor: its end of the pipe
        self._copies: list[tuple[int, int, int]] = []  # descriptor, from, to
        self._running: list[_thread.LockType] = []
        self._problems: list[str] = []
        self._input_file: tuple[int, int] | None = None
        for fd in (0, 1, 2):
            self._sort(fd)
        self.named = [*_pipes_named_in(command), *passed]
        for fd in passed:
            os.set_inheritable(fd, True)

    def _sort(self, fd: int) -> None:
        info, path = os.fstat(fd), read_link(f"/proc/self/fd/{fd}") or ""
        if path.startswith("pipe:") or (stat.S_ISSOCK(info.st_mode) and _is_unix_stream(fd)):
            return
        if stat.S_ISDIR(info.st_mode):
            raise Refused(f"descriptor {fd} is a folder, which would be a way out of the pen")
        terminal = os.isatty(fd) and info.st_rdev != _MASTER
        if terminal and info.st_uid != os.geteuid() and info.st_rdev != _CONTROLLING:
            return  # another user's, as after `su`: it can be neither opened nor changed
        device = terminal or (stat.S_ISCHR(info.st_mode) and info.st_rdev in _MEMORY_DEVICES)
        if (device or (fd == 0 and stat.S_ISREG(info.st_mode))) and _leads_to(path, info):
            self.reopened[fd] = path
        elif terminal and _is_controlling(fd):
            self.reopened[fd] = "/dev/tty"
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
            if path != "/dev/tty" and not os.path.samestat(os.fstat(mount), os.fstat(fd)):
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
    def kept_by_init(self) -> tuple[int, ...]:
        return self._input_file or ()

    def give_back_input(self) -> None:
        """In the pen's first process, at the end: the next reader goes on where this one left."""
        if self._input_file:
            original, fresh = self._input_file
            os.lseek(original, os.lseek(fresh, 0, os.SEEK_CUR), os.SEEK_SET)

    def start_copying(self) -> None:
        """In the host, once it has forked."""
        for fd in {*self.piped.values(), *self.named}:
            os.close(fd)
        for fd, source, sink in self._copies:
            running = _thread.allocate_lock()
            running.acquire()
            _thread.start_new_thread(self._copy, (fd, source, sink, running))
            self._running += [running] if fd else []

    def finish_copying(self) -> list[str]:
        """In the host, once the pen is gone. Returns what went wrong."""
        for running in self._running:
            running.acquire()
        return self._problems

    def _copy(self, fd: int, source: int, sink: int, running: _thread.LockType) -> None:
        try:
            while select.select([source], [], []) and (data := os.read(source, _CHUNK)):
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


def _pipes_named_in(command: Sequence[str]) -> list[int]:
    """A shell's `<(...)` is an inherited pipe, with an argument that names it."""
    found = set()
    for argument in command[1:]:
        number = argument.rpartition("/fd/")[2] if "/fd/" in argument else ""
        if number.isascii() and number.isdigit() and len(number) < 8 and int(number) > 2:
            link = read_link(f"/proc/self/fd/{number}") or ""
            if link.startswith("pipe:") and os.get_inheritable(int(number)):
                found.add(int(number))
    return sorted(found)


def _leads_to(path: str, info: os.stat_result) -> bool:
    try:
        return os.path.samestat(os.lstat(path), info) and os.access(path, os.R_OK)
    except OSError:
        return False


def _is_controlling(fd: int) -> bool:
    try:
        os.tcgetpgrp(fd)
    except OSError:
        return False
    return True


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
