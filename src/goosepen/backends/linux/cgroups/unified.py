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

import os

from goosepen.backends.linux.cgroups.files import read, write
from goosepen.base.paths import parent

leader = 0  # the session's monitor, if this process is not that


def own_processes() -> list[str]:
    """The session's, in this process's cgroup. They are moved together."""
    own, found, waiting = read("/proc/self/cgroup"), [], [str(leader or os.getpid())]
    while waiting:
        pid = waiting.pop()
        try:
            waiting += read(f"/proc/{pid}/task/{pid}/children").split()
            found += [pid] if read(f"/proc/{pid}/cgroup") == own else []
        except OSError:
            continue  # it has just ended
    return found or [str(os.getpid())]


def home(folder: str) -> str:
    """The cgroup that this process was given, when it is now in `folder`."""
    above = parent(folder)
    return above if folder == _leaf(above) else folder


def offered(folder: str) -> list[str]:
    return read(f"{folder}/cgroup.controllers").split()


def is_shared(folder: str) -> bool:
    """Whether other processes keep `folder` from having limited children."""
    others = set(read(f"{folder}/cgroup.procs").split()) - {*own_processes()}
    return bool(others) and not is_root(folder)


def step_down(folder: str) -> None:
    if not is_root(folder) and read(f"{folder}/cgroup.procs"):
        os.makedirs(leaf := _leaf(folder), 0o755, exist_ok=True)
        _move(own_processes(), leaf)


def step_back(folder: str) -> None:
    """Undo `step_down`, since no process could enter `folder` again until that is done.

    The kernel refuses the first step while another pen is in `folder`.
    """
    leaf = _leaf(folder)
    if os.path.isdir(leaf):
        _switch(folder, "-", read(f"{folder}/cgroup.subtree_control").split())
        _move(read(f"{leaf}/cgroup.procs").split(), folder)
        os.rmdir(leaf)


def pass_on(folder: str, controllers: list[str]) -> None:
    """Give the children of `folder` these controllers."""
    passed = read(f"{folder}/cgroup.subtree_control").split()
    _switch(folder, "+", [name for name in controllers if name not in passed])


def _switch(folder: str, sign: str, controllers: list[str]) -> None:
    if controllers:
        write(f"{folder}/cgroup.subtree_control", " ".join(sign + name for name in controllers))


def _move(pids: list[str], folder: str) -> None:
    for pid in pids:
        try:
            write(f"{folder}/cgroup.procs", pid)
        except ProcessLookupError:
            pass


def _leaf(folder: str) -> str:
    return f"{folder}/goosepen-host-{leader or os.getpid()}"


def is_root(folder: str) -> bool:
    """The machine's root, which alone has no type; the root of a namespace is not exempt."""
    return not os.path.exists(f"{folder}/cgroup.type")
