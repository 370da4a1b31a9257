"""Which processes are the pen's: those that descend from this one, which adopts every orphan."""

from __future__ import annotations

import os
import select

from goosepen.backends.linux import kernel, landlock
from goosepen.backends.linux.setup import END
from goosepen.base.paths import entries
from goosepen.base.signals import signal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_PR_SET_CHILD_SUBREAPER = 36
_ANY_CHILD = 0x40000000  # __WALL
_PATIENCE_SECONDS = 2


def adopt_orphans() -> None:
    kernel.prctl(_PR_SET_CHILD_SUBREAPER, 1)


def _place(pid: int) -> tuple[int, int]:
    """Its parent and its process group."""
    fd = os.open(f"/proc/{pid}/stat", os.O_RDONLY)
    try:
        fields = os.read(fd, 1024).rpartition(b")")[2].split()
    finally:
        os.close(fd)
    if len(fields) < 3:
        raise ProcessLookupError
    return int(fields[1]), int(fields[2])


def is_member(pid: int) -> bool:
    """Of a process or a thread. Raises OSError if there is none."""
    above, myself = _place(pid)[0], os.getpid()
    while above not in (myself, 0):
        try:
            above = _place(above)[0]
        except OSError:  # it has just ended, and its children have another parent by now
            return _place(pid)[0] != above and is_member(pid)
    return above == myself


def has_group(group: int) -> bool:
    """Whether a process group is the pen's."""
    try:
        return is_member(group)
    except OSError:  # its leader has ended
        return group in members().values()


def members() -> dict[int, int]:
    """Each one's process group."""
    children: dict[int, list[tuple[int, int]]] = {}
    for pid in (int(entry.name) for entry in entries("/proc") if entry.name.isdigit()):
        try:
            above, group = _place(pid)
        except OSError:
            continue
        children.setdefault(above, []).append((pid, group))
    found, waiting = {}, [os.getpid()]
    while waiting:
        for pid, group in children.pop(waiting.pop(), ()):
            found[pid] = group
            waiting.append(pid)
    return found


def signal_each(pids: list[int], number: int) -> None:
    for pid in pids:
        try:
            os.kill(pid, number)
        except ProcessLookupError:
            pass


def signaller(abi: int) -> Callable[[int], None]:
    """What sends a signal to all of the pen. Call it before the pen has any process.

    Where Landlock can scope this process's signals, "all that I may signal" is exactly the pen,
    and no fork can outrun it.
    """
    if abi >= landlock.SCOPES_ABI:
        landlock.scope_signals()
        try:
            os.kill(os.getppid(), 0)
        except PermissionError:
            return lambda number: signal_each([-1], number)
    return lambda number: signal_each(list(members()) if _has_children() else [], number)


def ask_to_end(init: int, ended: int, orders: int) -> None:
    """In the keeper. The pen's first process has the better means, so it gets a moment."""
    try:
        os.write(orders, bytes([END]))
    except OSError:
        pass
    os.kill(init, signal.SIGCONT)
    select.select([ended], [], [], _PATIENCE_SECONDS)


def end_all() -> None:
    """Kill every descendant, and wait until none is left."""
    while _has_children():
        found = members()
        for group in {*found.values()} & found.keys():  # at one stroke, however fast it forks
            signal_each([-group], signal.SIGKILL)
        signal_each(list(found), signal.SIGKILL)
        select.select([], [], [], 0.001)


def _has_children() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG | _ANY_CHILD)[0]:
            pass
    except ChildProcessError:
        return False
    return True
