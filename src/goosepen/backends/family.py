"""Waiting for children and adopting orphans, for the watchdog and for a pen's first process."""

from __future__ import annotations

import os
import sys

from goosepen.base.signals import signal

if sys.platform == "linux":
    from goosepen.backends.linux import kernel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

_PR_SET_CHILD_SUBREAPER = 36
_to_watchdog: list[int] = []  # the pipe of `hand_over`


def set_name(name: str) -> None:
    if sys.platform == "linux":
        kernel.set_name(name.encode())
        kernel.set_arguments(name.encode())


def send(pid: int, number: int) -> bool:
    try:
        os.kill(pid, number)
    except (ProcessLookupError, PermissionError):  # macOS gives the latter for a group of zombies
        return False
    return True


def child_signals() -> int:
    """A descriptor that is readable when a child has ended or stopped."""
    arrived, wakeup = os.pipe()
    os.set_blocking(arrived, False)
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda number, frame: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
    return arrived


def read_all(fd: int) -> bytes:
    try:
        return os.read(fd, 1 << 16)
    except BlockingIOError:
        return b""


def reaped(signals: int, known: Callable[[], list[int]]) -> Iterator[tuple[int, int]]:
    """Each child that has ended, with its status or minus its signal.

    A `known` one that has gone unseen counts as killed. Its id must be forgotten before another
    process gets it, or that one would be signalled in its place.
    """
    read_all(signals)
    try:
        while (found := os.waitpid(-1, os.WNOHANG))[0]:
            yield found[0], os.waitstatus_to_exitcode(found[1])
    except ChildProcessError:
        pass
    for pid in known():
        try:
            os.getpgid(pid)
        except ProcessLookupError:
            yield pid, -signal.SIGKILL


def become_reaper() -> None:
    if sys.platform == "linux":
        kernel.prctl(_PR_SET_CHILD_SUBREAPER, 1)


def adopt_orphans() -> int:
    """In the watchdog. Returns the pipe for `successors`."""
    become_reaper()
    reader, writer = os.pipe()
    os.set_blocking(reader, False)
    _to_watchdog.append(writer)
    return reader


def descriptors(is_pen: bool) -> list[int]:
    """Those of this module's that a child of the watchdog keeps."""
    return _to_watchdog if is_pen else []


def hand_over() -> None:
    """Fork, and return in the child, which takes this process's place with the watchdog."""
    ended, living = os.pipe()
    if successor := os.fork():
        os.write(_to_watchdog[0], b"%d %d\n" % (os.getpid(), successor))
        os.close(living)
        os._exit(0)
    os.close(living)
    os.read(ended, 1)  # from now on, the watchdog can know of it
    os.close(ended)


def successors(fd: int) -> list[tuple[int, ...]]:
    return [tuple(map(int, line.split())) for line in read_all(fd).splitlines()]


def end_pen(method: str, mark: str, spared: Callable[[], list[int]]) -> None:
    """In the watchdog, for a pen whose first process was killed. A pid namespace ends by itself."""
    if method == "landlock":
        from goosepen.backends.landlock import members

        members.end_all(spared)
    elif method == "seatbelt":
        from goosepen.backends.seatbelt import system

        system.end_marked(mark, send)
