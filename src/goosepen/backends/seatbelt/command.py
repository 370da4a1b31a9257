"""The last steps before sandbox-exec, and telling its failures from the command's."""

from __future__ import annotations

import errno
import os

from goosepen.backends.interface import FAILED, NOT_STARTED
from goosepen.base.errors import Refused, reason
from goosepen.base.files import close_all_but
from goosepen.base.paths import follow
from goosepen.base.signals import signal
from goosepen.policy.model import SHOWN, kind_at

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.backends.seatbelt.pen import Launch
    from goosepen.policy.model import Policy

_OF_SANDBOX_EXEC = (os.EX_USAGE, os.EX_DATAERR, os.EX_NOINPUT, os.EX_SOFTWARE, os.EX_OSERR)
_NOTHING = "/usr/bin/true"


def run(launch: Launch) -> None:
    policy, job = launch.policy, launch.job
    try:
        os.chdir(policy.folder)
    except OSError as error:
        raise Refused(f"cannot start in {policy.folder}: {error.strerror}") from None
    if failure := _why_it_cannot_run(launch.command[0], policy):
        launch.report(NOT_STARTED, failure)
        return
    if job.own_group:
        os.setpgid(0, 0)
        if job.foreground and job.terminal is not None:
            if os.tcgetpgrp(job.terminal) == os.getpgid(os.getppid()):
                os.tcsetpgrp(job.terminal, os.getpid())
    close_all_but([launch.reports, *launch.inherited])
    for fd in launch.inherited:
        os.set_inheritable(fd, True)
    signal.set_wakeup_fd(-1)
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, signal.SIG_IGN if number in job.ignored else signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    os.execve(launch.sandbox[0], [*launch.sandbox, *launch.command], policy.environment)


def report_if_never_started(launch: Launch, code: int) -> None:
    """A command may exit with a status of sandbox-exec's. So the profile is tried by itself."""
    if code not in _OF_SANDBOX_EXEC:
        return
    reader, writer = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            os.dup2(writer, 2)
            os.execve(launch.sandbox[0], [*launch.sandbox, _NOTHING], {})
        except OSError as error:
            os.write(2, reason(error).encode())
        finally:
            os._exit(1)
    os.close(writer)
    with open(reader, "rb") as pipe:
        said = " ".join(pipe.read(400).decode(errors="replace").split())
    if os.waitpid(pid, 0)[1] != 0:
        why = f"Seatbelt did not take the pen's profile ({said or 'it gave no reason'})"
        launch.report(FAILED, f"{why}. It cannot be used inside another sandbox")


def _why_it_cannot_run(name: str, policy: Policy) -> int:
    """The errno that a shell in the pen would get, or 0. sandbox-exec has one status for all."""
    places = [""] if "/" in name else policy.environment.get("PATH", os.defpath).split(":")
    failure = errno.ENOENT
    for place in places if name else ():
        if path := _seen(os.path.join(place, name), policy):
            if os.path.isfile(path) and os.access(path, os.X_OK):
                interpreter = _interpreter(path)
                return errno.ENOENT if interpreter and not _seen(interpreter, policy) else 0
            failure = errno.EACCES
    return failure


def _seen(path: str, policy: Policy) -> str | None:
    real = follow(path, follow(policy.folder)[0])[0]
    return real if kind_at(real, policy.rules) in SHOWN and os.path.exists(real) else None


def _interpreter(program: str) -> str | None:
    try:
        with open(program, "rb") as file:
            line = file.readline(512)
    except OSError:
        return None
    words = line[2:].split() if line.startswith(b"#!") and b"\0" not in line else []
    return os.fsdecode(words[0]) if words else None
