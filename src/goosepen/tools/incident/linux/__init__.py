"""Incident response with /proc, ptrace and cgroups. This module is a `system.System`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from goosepen.backends.linux import kernel
from goosepen.tools.incident.linux import procfs
from goosepen.tools.incident.linux.freezer import Freezer

if TYPE_CHECKING:
    from goosepen.tools.incident.scene import Collector, Scene

NAME = "linux"
freezer = Freezer


def started(pid: int) -> int | None:
    stat = procfs.stat(pid)
    return stat.started if stat and not (stat.is_thread or stat.is_dead) else None


def parent_of(pid: int) -> int:
    return stat.parent if (stat := procfs.stat(pid)) else 0


def is_monitor(pid: int, journal: str) -> bool:
    """The journal's process is not dumpable, so only its lock shows which file it has."""
    try:
        inode = f":{os.stat(journal).st_ino}"
        locks = [line.split() for line in procfs.read("/proc/locks").decode().splitlines()]
    except OSError:
        return False
    writers = (int(lock[4]) for lock in locks if lock[3] == "WRITE" and lock[5].endswith(inode))
    return any(parent_of(parent_of(writer)) == pid for writer in writers)


def leave_no_core() -> None:
    """A size limit would not bind a program that cores are piped to."""
    kernel.prctl(kernel.PR_SET_DUMPABLE, 0)


def examine(scene: Scene) -> Sequence[Collector]:
    from goosepen.tools.incident.linux import processes

    return processes.examine(scene)
