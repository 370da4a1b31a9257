"""The process that keeps one pen's cgroup, from before the pen starts until it has ended.

To make a cgroup it may have to ask systemd. It then gives up all but the cgroups themselves.
"""

from __future__ import annotations

import select

from goosepen.backends import confinement
from goosepen.backends.linux import cgroups, kernel
from goosepen.backends.linux.cgroups import unified

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.base.wire import Channel
    from goosepen.policy.model import Limits

_ORPHANED_SECONDS = 90


def main(monitor: Channel, choices: list[Limits], fds: list[int], monitor_pid: int) -> None:
    with unified.Turn(monitor_pid) as turn:
        cgroup = cgroups.first_of(choices, monitor_pid)
    try:
        if cgroup.folders:
            confinement.to_files(["/proc"], cgroup.trees)
        monitor.send("ready", [*cgroup.folders], fds=cgroup.descriptors)
        if cgroup.folders and (message := monitor.receive())[0] == "started":
            ended = kernel.pidfd_open(message[1][0])
            if not monitor.receive()[0]:  # it has been killed
                select.select([ended], [], [], _ORPHANED_SECONDS)
    except ProcessLookupError:
        pass  # the pen has ended already
    finally:
        for note in cgroup.reached():
            monitor.send("note", note)
        with turn:
            cgroup.remove()
