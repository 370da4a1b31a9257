"""Which processes are the pen's: those that descend from this one, which adopts every orphan."""

from __future__ import annotations

import os
import select

from goosepen.backends.linux import landlock
from goosepen.base.paths import entries
from goosepen.base.signals import signal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_ANY_CHILD = 0x40000000  # __WALL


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
        return group in groups().values()


def groups(spared: Callable[[], list[int]] = list) -> dict[int, int]:
    """Each one's process group. Those that are `spared` are left out, with all below them."""
    children: dict[int, list[tuple[int, int]]] = {}
    for pid in (int(entry.name) for entry in entries("/proc") if entry.name.isdigit()):
        try:
            above, group = _place(pid)
        except OSError:
            continue
        children.setdefault(above, []).append((pid, group))
    found, waiting, left_out = {}, [os.getpid()], spared()
    while waiting:
        for pid, group in children.pop(waiting.pop(), ()):
            if pid not in left_out:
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
    return lambda number: signal_each(list(groups()) if _has_children() else [], number)


def end_all(spared: Callable[[], list[int]] | None = None) -> None:
    """Kill every descendant but those `spared`, and wait until none is left."""
    while found := groups(spared or list) if spared or _has_children() else {}:
        for group in {*found.values()} & found.keys():  # at one stroke, however fast it forks
            signal_each([-group], signal.SIGKILL)
        signal_each(list(found), signal.SIGKILL)
        select.select([], [], [], 0.001)
        for pid in found:
            try:
                os.waitpid(pid, os.WNOHANG | _ANY_CHILD)
            except ChildProcessError:
                pass  # it is a grandchild still


def _has_children() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG | _ANY_CHILD)[0]:
            pass
    except ChildProcessError:
        return False
    return True
