"""On cgroup v2, a cgroup other than the root has either processes or limited children.

So goosepen steps down into a leaf of its own, and only out of a cgroup that it has to itself:

    the caller's cgroup
     ├─ goosepen-host-PID     goosepen's own processes
     └─ goosepen-RANDOM       a pen
         └─ command           its processes and its limits

The kernel lets nobody take a controller from a cgroup that passes it on. The level above
`command` thus keeps the limits in force whatever happens to the caller's cgroup.
"""

from __future__ import annotations

import fcntl
import os
import time

from goosepen.backends.linux.cgroups.files import read, write
from goosepen.base.paths import parent

leader = 0  # the session's monitor, if this process is not that
_ATTEMPTS = 20  # at moving processes, any of which may fork meanwhile


class Turn:
    """Several pens may be starting, and only one at a time may move the session."""

    def __init__(self, monitor: int) -> None:
        self._fd = os.open(f"/proc/{monitor}", os.O_RDONLY)  # what all of them have in common

    def __enter__(self) -> Turn:
        fcntl.flock(self._fd, fcntl.LOCK_EX)
        return self

    def __exit__(self, *_: object) -> None:
        fcntl.flock(self._fd, fcntl.LOCK_UN)


def own_processes(folder: str) -> list[str]:
    """The session's, in that cgroup. They are moved together."""
    return [pid for pid in _processes(folder) if _is_own(pid)]


def home(folder: str) -> str:
    """The cgroup that this process was given, when it is now in `folder`."""
    above = parent(folder)
    return above if folder == _leaf(above) else folder


def offered(folder: str) -> list[str]:
    return read(f"{folder}/cgroup.controllers").split()


def is_shared(folder: str) -> bool:
    """Whether other processes keep `folder` from having limited children."""
    if is_root(folder):
        return False
    doubtful = {pid for pid in _processes(folder) if not _is_own(pid)}
    # Those that were just ending, or changing their parent, are not counted.
    return any(not _is_own(pid) for pid in doubtful.intersection(_processes(folder)))


def step_down(folder: str) -> None:
    for _ in range(0 if is_root(folder) else _ATTEMPTS):
        if not _processes(folder):
            return
        os.makedirs(leaf := _leaf(folder), 0o755, exist_ok=True)
        _move(own_processes(folder), leaf)


def step_back(folder: str) -> None:
    """Undo `step_down`, since no process could enter `folder` again until that is done.

    The kernel refuses the first step while another pen is in `folder`.
    """
    leaf = _leaf(folder)
    if os.path.isdir(leaf):
        _switch(folder, "-", read(f"{folder}/cgroup.subtree_control").split())
        for _ in range(_ATTEMPTS):
            if not (pids := _processes(leaf)):
                break
            _move(pids, folder)
        os.rmdir(leaf)


def pass_on(folder: str, controllers: list[str]) -> None:
    """Give the children of `folder` these controllers."""
    passed = read(f"{folder}/cgroup.subtree_control").split()
    _switch(folder, "+", [name for name in controllers if name not in passed])


def _switch(folder: str, sign: str, controllers: list[str]) -> None:
    if controllers:
        write(f"{folder}/cgroup.subtree_control", " ".join(sign + name for name in controllers))


def _processes(folder: str) -> list[str]:
    return read(f"{folder}/cgroup.procs").split()


def _is_own(pid: str) -> bool:
    top = str(leader or os.getpid())
    try:
        while pid not in (top, "0"):
            pid = read(f"/proc/{pid}/stat").rpartition(")")[2].split()[1]
    except (OSError, IndexError):
        return False
    return pid == top


def _move(pids: list[str], folder: str) -> None:
    for pid in pids:
        try:
            write(f"{folder}/cgroup.procs", pid)
        except ProcessLookupError:
            pass
    time.sleep(0.001)  # one that is ending cannot be moved, and is still counted


def _leaf(folder: str) -> str:
    return f"{folder}/goosepen-host-{leader or os.getpid()}"


def is_root(folder: str) -> bool:
    """The machine's root, which alone has no type; the root of a namespace is not exempt."""
    return not os.path.exists(f"{folder}/cgroup.type")
