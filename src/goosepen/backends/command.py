"""The last steps before exec, in the process that becomes the command."""

from __future__ import annotations

import errno
import os

from goosepen.backends.interface import NOT_STARTED
from goosepen.backends.linux import forks, kernel, seccomp
from goosepen.backends.linux.seccomp.bpf import ALLOW, Argument, Verdict, fail
from goosepen.base.errors import Refused
from goosepen.base.signals import signal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from goosepen.backends.interface import Job
    from goosepen.backends.linux.landlock import Ruleset
    from goosepen.backends.linux.setup import Setup
    from goosepen.backends.linux.sockets import Guard as SocketGuard
    from goosepen.backends.linux.trace import Tracer

_CLONE_THREAD = 0x10000
_THREADS_ONLY: dict[str, Verdict] = {  # clone3 is refused in every pen
    "fork": fail(errno.EPERM),
    "vfork": fail(errno.EPERM),
    "clone": ((ALLOW, Argument(0, (_CLONE_THREAD,), _CLONE_THREAD)), (fail(errno.EPERM),)),
}


def run(setup: Setup, ruleset: Ruleset, guard: SocketGuard | None, tracer: Tracer | None) -> None:
    kernel.capset(0)
    try:
        os.chdir(setup.policy.folder)
    except OSError as error:
        raise Refused(f"cannot start in {setup.policy.folder}: {error.strerror}") from None
    ruleset.restrict_self()
    if guard:
        guard.enter()
    if not setup.policy.spawn:
        seccomp.install(seccomp.translate(os.uname().machine, _THREADS_ONLY, ALLOW))
    _join(setup.job)
    if setup.cgroup:
        setup.cgroup.join()
    forks.Limit(setup).apply()
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, signal.SIG_IGN if number in setup.job.ignored else signal.SIG_DFL)
    if tracer:
        tracer.enter()
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    setup.report(NOT_STARTED, _exec(setup.command, setup.policy.environment))


def _join(job: Job) -> None:
    """Take the place that a shell would have given the command."""
    if job.own_group:
        os.setpgid(0, 0)
        # In a pid namespace all outside groups look alike, so the host's word is needed too.
        if job.foreground and job.terminal is not None:
            if os.tcgetpgrp(job.terminal) == os.getpgid(os.getppid()):
                os.tcsetpgrp(job.terminal, os.getpid())


def join_from_outside(job: Job, pid: int) -> None:
    """As a shell does, on both sides of the fork, so that no signal finds it ungrouped."""
    if job.own_group:
        try:
            os.setpgid(pid, pid)
        except OSError:
            pass  # it got there first


def _exec(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Search PATH as a shell does. Returns only with the errno of a failure."""
    name, arguments = command[0], list(command)
    places = [""] if "/" in name else environment.get("PATH", os.defpath).split(":")
    failure = errno.ENOENT
    for place in places if name else ():
        path = os.path.join(place or ".", name) if "/" not in name else name
        try:
            os.execve(path, arguments, environment)
        except OSError as error:
            if error.errno == errno.ENOEXEC and _is_text(path):
                os.execve("/bin/sh", ["/bin/sh", path, *arguments[1:]], environment)
            if error.errno != errno.ENOENT and os.path.exists(path):
                failure = error.errno or failure
    return failure


def _is_text(path: str) -> bool:
    with open(path, "rb") as file:
        return b"\0" not in file.read(256).partition(b"\n")[0]
