"""Entering a container's pen, as its pid 1. It checks the engine's work, and locks it further."""

import _socket
import fcntl
import os
import stat

from goosepen.backends import init
from goosepen.backends.container import checks, handover
from goosepen.backends.container.handover import Handover
from goosepen.backends.interface import Launch
from goosepen.backends.linux import common, landlock, listeners, seccomp
from goosepen.base import wire
from goosepen.base.errors import Refused, reason
from goosepen.base.signals import signal

_KEPT_FLAGS = os.O_ACCMODE | os.O_APPEND | os.O_NONBLOCK


def main() -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    launcher = wire.Channel(_socket.socket(_socket.AF_UNIX).detach())
    try:
        launcher.socket.connect(handover.SOCKET)
    except PermissionError:
        os._exit(handover.SHUT_OUT)
    except ConnectionError:
        os._exit(0)  # the run was given up
    kind, values, fds = launcher.receive()
    if kind:
        monitor = wire.Channel(fds[0])
        try:
            launch, given, pid, names = wire.loads(_recoded(*values), trusted=True)
            passed = init.take_streams(dict(zip(names, fds[1:], strict=True)))
            launcher.send("taken")
            pen = Pen(launch.replace(monitor=monitor, fds=passed), given, launcher.fileno())
            init.run(pen, pid)
        except Exception as error:
            monitor.send("failed", reason(error))
    os._exit(0)


def _recoded(encoding: str, text: str) -> str:
    """Paths and variables keep their bytes, though this Python reads them as UTF-8."""
    if encoding == "utf-8":
        return text
    import json

    return os.fsdecode(
        json.dumps(json.loads(text), ensure_ascii=False).encode(encoding, "surrogateescape")
    )


class Pen(common.LinuxPen):
    def __init__(self, launch: Launch, given: Handover, launcher: int) -> None:
        if landlock.abi() < launch.setup.landlock_abi:
            raise Refused(
                "the engine keeps Landlock from the pen; use a runtime such as crun or runc"
            )
        super().__init__(launch.replace(in_cgroup=["memory"] if given.limits.memory else []))
        self._given, self._launcher = given, launcher
        self._input_file: tuple[int, ...] = ()
        with open("/proc/self/environ", "rb") as file:
            pairs = (os.fsdecode(pair).partition("=") for pair in file.read().split(b"\0") if pair)
        self._of_image = {name: value for name, _, value in pairs}

    def enter(self) -> list[int]:
        ruleset, own_network = self.ruleset, not self.policy.shares_network
        checks.privilege()
        if own_network:
            checks.own_network()
        self._limits = checks.limits(self._given.limits)
        for path, rights in (("/", landlock.READ), ("/dev", landlock.USE), ("/proc", landlock.USE)):
            ruleset.allow(os.open(path, os.O_PATH), rights)
        ruleset.allow(os.open("/dev/shm", os.O_PATH), landlock.WRITE)
        checks.mounts(list(self._given.mounts), ruleset)
        self._reopen_streams()
        if gate := self.launch.gate:
            name_port = listeners.listen_for(gate)
        ways_in = [*common.namespaces(), os.open("/", os.O_PATH)]
        self.give_up_rights(self._launcher, *ways_in, *self._input_file, fully=False)
        with_sockets = self.abi < landlock.UNIX_SOCKETS_ABI
        if with_sockets or gate:
            from goosepen.backends.linux import sockets
            from goosepen.backends.linux.sockets.direct import Direct, Loopback

            granted = list(self.policy.rules)
            self.interceptor = sockets.interceptor(
                sockets.servers_of(granted, own_network) if with_sockets else None,
                Direct(gate, Loopback(), name_port) if gate else None,
            )
        seccomp.install(seccomp.build(os.uname().machine, self.abi))
        return ways_in

    def decode(self, sealed: str) -> str:
        return _recoded(self._given.encoding, sealed)

    def adapt(self, command: list[str], variables: dict[str, str]) -> None:
        super().adapt(command, variables)
        # goosepen's own Python is in any image, if only its standard library is wanted.
        bare = command[1:3] == ["-I", "-S"] or command[1:2] == ["-IS"]
        if bare and command[0] in self._given.own_python:
            command[:1] = self._given.python
        paths = f"{self._of_image.get('PATH', '')}:{variables.get('PATH', '')}".split(":")
        for name, value in self._of_image.items():
            # Engines add the user's proxies, passwords and all.
            if name not in self.policy.removed and not name.lower().endswith("_proxy"):
                variables.setdefault(name, value)
        variables["PATH"] = ":".join(dict.fromkeys(filter(None, paths)))

    def end(self) -> list[str]:
        from goosepen.backends.linux.cgroups.controllers import reached

        self.empty()
        if self._input_file:  # the next reader goes on where this one left off
            original, fresh = self._input_file
            os.lseek(original, os.lseek(fresh, 0, os.SEEK_CUR), os.SEEK_SET)
        spare = self._given.spare_pids
        notes = (
            reached(name, amount - spare if name == "pids" else amount, folder, version)
            for name, amount, folder, version in self._limits
        )
        return [note for note in notes if note]

    def _reopen_streams(self) -> None:
        """Devices and an input file, where the command cannot change their modes."""
        for number, path in self._given.reopened.items():
            is_file = stat.S_ISREG(os.fstat(fd := int(number)).st_mode)
            flags = os.O_RDONLY if is_file else fcntl.fcntl(fd, fcntl.F_GETFL) & _KEPT_FLAGS
            fresh = os.open(path, flags | os.O_NOCTTY)
            if is_file:
                if not os.path.sameopenfile(fd, fresh):
                    raise Refused("the input file was replaced while the pen was being made")
                os.lseek(fresh, os.lseek(fd, 0, os.SEEK_CUR), os.SEEK_SET)
                self._input_file = (os.dup(fd), os.dup(fresh))
            os.dup2(fresh, fd)
