"""What every pen on Linux does, whether namespaces, Landlock alone or an engine make it."""

from __future__ import annotations

import errno
import os

from goosepen.backends import interface
from goosepen.backends.linux import forks, kernel, landlock, seccomp
from goosepen.backends.linux.seccomp.bpf import ALLOW, Argument, Verdict, fail
from goosepen.base.errors import Refused
from goosepen.base.files import close_all_but
from goosepen.base.signals import signal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.backends.interface import Launch
    from goosepen.backends.linux.sockets import Interceptor
    from goosepen.backends.linux.streams import Streams
    from goosepen.backends.linux.trace import Tracer

_CLONE_THREAD, _THREADS_TOO = 0x10000, 0x40000000
_THREADS_ONLY: dict[str, Verdict] = {  # clone3 is refused in every pen
    "fork": fail(errno.EPERM),
    "vfork": fail(errno.EPERM),
    "clone": ((ALLOW, Argument(0, (_CLONE_THREAD,), _CLONE_THREAD)), (fail(errno.EPERM),)),
}
# Root gains no capability by exec or setuid, none can be ambient, and all that is locked. Asking to
# keep capabilities is not: there are none to keep, and ping gives up if it may not ask.
_SECUREBITS = 0b11001111


class LinuxPen(interface.Pen):
    """Nothing can be imported once `enter` has changed the root, so that is all done first."""

    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        self.policy, self.abi = launch.policy, launch.setup.landlock_abi
        self.ruleset = landlock.Ruleset(self.abi)
        self.streams: Streams | None = None
        self.interceptor: Interceptor | None = None
        self.tracer: Tracer | None = None
        if launch.gate:
            from goosepen.backends.linux import listeners

            self._answer = listeners.answer
        if "terminal" in launch.fds:
            from goosepen.backends.linux import readers

            self._is_reading = readers.is_reading
        if "cpus" in launch.in_cgroup or self.policy.default_limits:
            import resource

            self._resource = resource

    def give_up_rights(self, *kept: int, capabilities: int = 0, fully: bool = True) -> None:
        """It takes a capability to do so `fully`. no_new_privs alone keeps any from coming back.

        The bounding set is left: with it empty, a program that has file capabilities, as ping has,
        starts only from a nosuid mount.
        """
        launch, streams = self.launch, self.streams.descriptors if self.streams else ()
        close_all_but(
            [launch.monitor.fileno(), *launch.fds.values(), self.ruleset.fd, *streams, *kept]
        )
        self._limit = forks.Limit(launch)
        kernel.prctl(kernel.PR_SET_DUMPABLE, 0)  # it has descriptors that the command must not
        kernel.prctl(kernel.PR_SET_NO_NEW_PRIVS, 1)
        if fully:
            kernel.prctl(kernel.PR_SET_SECUREBITS, _SECUREBITS)
        kernel.capset(capabilities)

    def confine(self) -> None:
        kernel.capset(0)
        self._join_cgroup()
        self.ruleset.restrict_self()
        if self.interceptor:
            self.interceptor.enter()
        if not self.policy.spawn:
            seccomp.install(seccomp.translate(os.uname().machine, _THREADS_ONLY, ALLOW))
        self._limit.apply()
        if self.tracer:
            self.tracer.enter()

    def adapt(self, command: list[str], variables: dict[str, str]) -> None:
        memory = self.policy.limits.memory
        if memory and "memory" in self.policy.default_limits:
            if "memory" not in self.launch.in_cgroup:
                resource = self._resource
                if not 0 <= resource.getrlimit(resource.RLIMIT_DATA)[0] <= memory:
                    resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))

    def started(self, pid: int) -> None:
        if self.tracer:
            self.tracer.attach(pid)
        if self.interceptor:
            self.interceptor.serve()
        if self.streams:
            self.streams.start_copying()
        os.close(self.ruleset.fd)

    def status_of(self, pid: int, status: int) -> int | None:
        return self.tracer.handle(pid, status) if self.tracer else status

    def answer_gate(self) -> bool:
        assert self.launch.gate
        return self._answer(self.launch.gate)

    def is_reading(self, terminal: int) -> bool:
        return self._is_reading(terminal)

    def look(self) -> list[str]:
        note = self._limit.newly_reached()
        return [note] if note else []

    def signal_all(self, number: int) -> None:
        """As pid 1."""
        try:
            os.kill(-1, number)
        except ProcessLookupError:
            pass

    def end(self) -> list[str]:
        self.empty()
        to_say = self.streams.finish() if self.streams else []
        if self.streams and (kept := self.streams.complaints.kept):
            self.launch.monitor.send("errors", os.fsdecode(kept))
        if to_say:
            raise Refused(to_say[0])
        return []

    def empty(self) -> None:
        """As the kernel would when pid 1 ends, but sooner, so that the monitor need not wait."""
        try:
            while True:
                self.signal_all(signal.SIGKILL)
                os.waitpid(-1, _THREADS_TOO)
        except ChildProcessError:
            pass

    def be_first_to_go(self) -> None:
        """When memory runs out, the kernel ends an extension before the user's work."""
        try:
            if self.policy.default_limits:
                with open("/proc/self/oom_score_adj", "wb", buffering=0) as file:
                    file.write(b"1000")
        except OSError:
            pass  # only a preference

    def _join_cgroup(self) -> None:
        for name, fd in self.launch.fds.items():
            if name.startswith("cgroup"):
                os.write(fd, b"0")
        if "cpus" in self.launch.in_cgroup:  # a quota does not bind a real-time process
            self._resource.setrlimit(self._resource.RLIMIT_RTPRIO, (0, 0))
            if os.sched_getparam(0).sched_priority:
                os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))


def namespaces() -> list[int]:
    """This process's own, for the mounter."""
    return [os.open(f"/proc/self/ns/{name}", os.O_RDONLY) for name in ("user", "mnt")]
