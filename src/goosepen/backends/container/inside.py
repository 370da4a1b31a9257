"""The container's pid 1. It checks the pen, locks it further, starts the command and waits.

It ends when the keeper's socket closes, and the kernel then kills all else in the container.
"""

from __future__ import annotations

import _socket
import fcntl
import os
import stat

from goosepen.backends import command
from goosepen.backends.container import checks, handover
from goosepen.backends.container.handover import Handover
from goosepen.backends.init import Waiter
from goosepen.backends.interface import FAILED, NOTE
from goosepen.backends.linux import kernel, landlock, seccomp
from goosepen.backends.linux import listeners as door
from goosepen.backends.linux.setup import Setup
from goosepen.base.errors import Refused, reason
from goosepen.base.files import close_all_but, to_null
from goosepen.base.signals import signal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_TIOCSCTTY = 0x540E
_THREADS_TOO = 0x40000000  # __WALL
_KEPT_FLAGS = os.O_ACCMODE | os.O_APPEND | os.O_NONBLOCK
# A terminal sends these to a whole job, and the host cannot tell who sent one.
_FOR_THE_JOB = (signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP, signal.SIGWINCH, signal.SIGHUP)


def main() -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    with open("/proc/self/environ", "rb") as file:
        pairs = (os.fsdecode(pair).partition("=") for pair in file.read().split(b"\0") if pair)
    of_image = {name: value for name, _, value in pairs}
    channel = _socket.socket(_socket.AF_UNIX)
    try:
        channel.connect(handover.KEEPER)
        ways_in = [
            os.open(path, os.O_RDONLY) for path in ("/proc/self/ns/user", "/proc/self/ns/mnt")
        ]
        handover.send(channel, b"", [*ways_in, os.open("/", os.O_PATH)])
        given, keeper = handover.take(channel)
    except PermissionError:
        os._exit(handover.SHUT_OUT)
    except (ConnectionError, EOFError):
        os._exit(0)  # the run was given up
    streams = _Streams()
    setup = _setup(given, streams, of_image)
    try:
        _run(given, setup, streams, keeper)
    except Refused as error:
        setup.report(FAILED, error)
    except Exception as error:
        setup.report(FAILED, f"cannot make the pen: {reason(error)}")
    os._exit(0)


def _run(given: Handover, setup: Setup, streams: _Streams, keeper: int) -> None:
    kernel.set_name(b"pen-init")
    kernel.set_arguments(b"pen-init")
    checks.privilege()
    if own_network := not given.policy.shares_network:
        checks.own_network()
    limits = checks.limits(given.policy.limits)
    if landlock.abi() < (abi := given.landlock_abi):
        raise Refused("the engine keeps Landlock from the pen; use a runtime such as crun or runc")
    ruleset = landlock.Ruleset(abi)
    for path, rights in (("/", landlock.READ), ("/dev", landlock.USE), ("/proc", landlock.USE)):
        ruleset.allow(os.open(path, os.O_PATH), rights)
    ruleset.allow(os.open("/dev/shm", os.O_PATH), landlock.WRITE)
    checks.mounts(given.mounts, ruleset)
    streams.reopen(given)
    if given.door:
        door.open_door(given.door)
    own = [keeper, given.reports, given.orders, *streams.kept_by_init]
    own += [given.job.terminal] if given.job.terminal is not None else []
    own += [given.door.channel] if given.door else []
    close_all_but([*own, ruleset.fd, *given.inherited])

    guard = None
    if abi < landlock.UNIX_SOCKETS_ABI:
        from goosepen.backends.linux import sockets

        guard = sockets.guard(list(given.policy.rules), own_network)
    if limits:
        from goosepen.backends.linux.cgroups.controllers import reached
    kernel.prctl(kernel.PR_SET_DUMPABLE, 0)
    kernel.prctl(kernel.PR_SET_NO_NEW_PRIVS, 1)
    seccomp.install(seccomp.build(os.uname().machine, abi))
    pid = setup.fork(lambda: command.run(setup, ruleset, guard, None))
    command.join_from_outside(setup.job, pid)
    if guard:
        guard.serve()
    to_null(0, 1, 2)
    for fd in (ruleset.fd, *given.inherited):
        os.close(fd)
    waiter = _Waiter(setup, pid, None, lambda number: os.kill(-1, number))
    waiter.wait(door.answer if given.door else None, [keeper])
    for name, amount, folder, version in limits:
        asked = amount - given.spare_pids if name == "pids" else amount
        if sentence := reached(name, asked, folder, version):
            setup.report(NOTE, sentence)
    try:
        _end_all()
        os.write(keeper, handover.EMPTY)
    except OSError:
        pass  # the keeper has gone on, or the user's own `exec` runs here


def _end_all() -> None:
    """As the kernel would, but sooner: the keeper can then clean up while the engine does."""
    try:
        while True:
            os.kill(-1, signal.SIGKILL)
            os.waitpid(-1, _THREADS_TOO)
    except ProcessLookupError:
        pass


def _setup(given: Handover, streams: _Streams, of_image: dict[str, str]) -> Setup:
    """The part of a `linux` pen's setup that its command and its waiter read."""
    environment = {
        name: value
        for name, value in of_image.items()  # engines add the user's proxies, passwords and all
        if name not in given.policy.removed and not name.lower().endswith("_proxy")
    } | dict(given.policy.environment)
    paths = f"{of_image.get('PATH', '')}:{given.policy.environment.get('PATH', '')}".split(":")
    environment["PATH"] = ":".join(dict.fromkeys(filter(None, paths)))
    unused: Any = None
    return Setup(
        policy=given.policy.replace(environment=environment),
        plan=unused,
        command=given.command,
        job=given.job,
        door=given.door,
        streams=streams,  # type: ignore[arg-type]
        guard=unused,
        cgroup=None,
        landlock_abi=given.landlock_abi,
        owners=(),
        reports=given.reports,
        orders=(given.orders, -1),
    )


class _Streams:
    """Opens devices and an input file again, where the command cannot change their modes."""

    kept_by_init: tuple[int, ...] = ()

    def reopen(self, given: Handover) -> None:
        for fd, path in given.reopened.items():
            is_file = stat.S_ISREG(os.fstat(fd).st_mode)
            flags = os.O_RDONLY if is_file else fcntl.fcntl(fd, fcntl.F_GETFL) & _KEPT_FLAGS
            fresh = os.open(path, flags | os.O_NOCTTY)
            if is_file:
                if not os.path.sameopenfile(fd, fresh):
                    raise Refused("the input file was replaced while the pen was being made")
                os.lseek(fresh, os.lseek(fd, 0, os.SEEK_CUR), os.SEEK_SET)
                self.kept_by_init = (os.dup(fd), os.dup(fresh))
            os.dup2(fresh, fd)
        if given.job.terminal is not None:
            os.dup2(os.open(handover.CONSOLE, os.O_RDWR), given.job.terminal, inheritable=False)
            if os.getsid(0) != 1:
                os.setsid()
            fcntl.ioctl(given.job.terminal, _TIOCSCTTY, 0)

    def give_back_input(self) -> None:
        if self.kept_by_init:
            original, fresh = self.kept_by_init
            os.lseek(original, os.lseek(fresh, 0, os.SEEK_CUR), os.SEEK_SET)


class _Waiter(Waiter):
    def _pass_on(self, number: int) -> None:
        group = self._group()
        os.kill(-group if group and number in _FOR_THE_JOB else self._pid, number)
        self._typed &= number != signal.SIGINT
