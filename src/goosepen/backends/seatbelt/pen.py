"""Entering a `seatbelt` pen. The command's process takes on the profile, and so do its children.

The first process has a profile of its own, which lets it only find and signal processes.
"""

import os

from goosepen.backends import family, interface
from goosepen.backends.seatbelt import confinement, listeners, machine, profile, system
from goosepen.base.signals import signal


class Pen(interface.Pen):
    def enter(self) -> list[int]:
        launch = self.launch
        if launch.gate and not launch.gate.is_shared:
            self._listeners = listeners.listen_for(launch.gate)
        ports = (launch.proxy_port, *launch.setup.direct_ports) if launch.gate else ()
        paths = {fd: path for fd in (0, 1, 2) if (path := system.path_of(fd))}
        terminals = tuple(path for fd, path in paths.items() if os.isatty(fd))
        others = tuple(path for path in paths.values() if path not in terminals)
        around = profile.Surroundings(launch.mark, ports, terminals, others)
        self._profile = profile.make(launch.policy, around)
        return []

    def confine(self) -> None:
        system.enter(self._profile)

    def adapt(self, command: list[str], variables: dict[str, str]) -> None:
        machine.add_variables(variables, self.launch.policy)
        for name in [name for name in variables if name.lower() == "no_proxy"]:
            if self.launch.gate:  # so that HTTP clients ask the gate for the loopback too
                del variables[name]

    def started(self, pid: int) -> None:
        self._command = pid
        system.enter(confinement.for_first_process())

    def signal_all(self, number: int) -> None:
        for pid in system.marked(self.launch.mark):
            family.send(pid, number)

    def end(self) -> list[str]:
        family.send(-self._command, signal.SIGKILL)  # even before it has taken on the profile
        ended = system.end_marked(self.launch.mark, family.send)
        return [] if ended else ["some of the pen's processes could not be ended"]
