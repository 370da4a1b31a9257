"""Incident response with /proc, ptrace and cgroups. This module is a `system.System`."""

from __future__ import annotations

import os

from goosepen.backends.linux import kernel
from goosepen.tools.incident.linux import procfs
from goosepen.tools.incident.linux.freezer import Freezer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from goosepen.tools.incident.scene import Collector, Scene

NAME = "linux"
freezer = Freezer


def started(pid: int) -> int | None:
    stat = procfs.stat(pid)
    return stat.started if stat and not (stat.is_thread or stat.is_dead) else None


def parent_of(pid: int) -> int:
    return stat.parent if (stat := procfs.stat(pid)) else 0


def has_open(pid: int, path: str) -> bool:
    try:
        wanted = os.stat(path)
        descriptors = os.listdir(f"/proc/{pid}/fd")
    except PermissionError:  # it is not dumpable. This way takes the kernel some 10 ms
        locks = (line.split() for line in procfs.read("/proc/locks").decode().splitlines())
        inode = f":{os.stat(path).st_ino}"
        return any(lock[4] == str(pid) and lock[5].endswith(inode) for lock in locks)
    except OSError:
        return False
    for fd in descriptors:
        try:
            if os.path.samestat(os.stat(f"/proc/{pid}/fd/{fd}"), wanted):
                return True
        except OSError:
            pass
    return False


def leave_no_core() -> None:
    """A size limit would not bind a program that cores are piped to."""
    kernel.prctl(kernel.PR_SET_DUMPABLE, 0)


def examine(scene: Scene) -> Sequence[Collector]:
    from goosepen.tools.incident.linux import processes

    return processes.examine(scene)
