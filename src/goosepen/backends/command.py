"""The last steps before exec, in the process that becomes the command."""

from __future__ import annotations

import errno
import fcntl
import os

from goosepen.base import wire
from goosepen.base.errors import REFUSED, Refused, reason
from goosepen.base.signals import signal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import NoReturn

    from goosepen.backends.interface import Pen


def become(pen: Pen) -> NoReturn:
    """It is confined first, and then waits until the monitor gives it the command."""
    launch = pen.launch
    passed = {int(name): fd for name, fd in launch.fds.items() if name.isdigit()}
    monitor = launch.monitor
    try:
        os.setpgid(0, 0)
        try:
            os.chdir(launch.policy.folder)
        except OSError as error:
            raise Refused(f"cannot start in {launch.policy.folder}: {error.strerror}") from None
        pen.confine()
        kind, values, _ = wire.Channel(os.dup(launch.fds["command"])).receive()
        if kind:
            command, variables = wire.loads(pen.decode(values[0]))
            pen.adapt(command, variables)
            for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
                ignored = number in launch.ignored_signals
                signal.signal(number, signal.SIG_IGN if ignored else signal.SIG_DFL)
            monitor = wire.Channel(_above(monitor.fileno(), passed))
            for target, fd in [(target, _above(fd, passed)) for target, fd in passed.items()]:
                os.dup2(fd, target)
            signal.pthread_sigmask(signal.SIG_SETMASK, ())
            monitor.send("not started", _exec(command, variables))
    except BaseException as error:
        own = isinstance(error, Refused)
        monitor.send("failed", str(error) if own else f"cannot make the pen: {reason(error)}")
    finally:
        os._exit(REFUSED)


def _above(fd: int, numbers: Mapping[int, int]) -> int:
    """A copy that is out of the way of those numbers."""
    return fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, max(numbers, default=2) + 1)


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
