"""The pen's pid 1. It builds the pen, gives up its rights, starts the command and waits.

When it ends, for whatever reason, the kernel kills everything else in the pen.
"""

from __future__ import annotations

import os
import select

from goosepen.backends import command
from goosepen.backends.init import Waiter
from goosepen.backends.interface import NOTE
from goosepen.backends.linux import kernel, landlock, seccomp
from goosepen.backends.linux.mounts import View
from goosepen.backends.linux.setup import Setup
from goosepen.base.errors import Refused, reason
from goosepen.base.files import close_all_but, to_null
from goosepen.base.signals import signal
from goosepen.policy.model import SOCKET

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.backends.linux.sockets import Guard as SocketGuard

# Root gains no capability by exec or setuid, none can be ambient, and all that is locked. Asking to
# keep capabilities is not: there are none to keep, and ping gives up if it may not ask.
_SECUREBITS = 0b11001111


def run(setup: Setup, keeper: int, building: int, seen: tuple[int, int]) -> None:
    os.close(seen[1])
    policy, abi = setup.policy, setup.landlock_abi
    kernel.prctl(kernel.PR_SET_PDEATHSIG, signal.SIGKILL)
    gone = select.poll()
    gone.register(keeper)
    if gone.poll(0):
        return  # it died before that was set
    kernel.set_name(b"pen-init")
    kernel.set_arguments(b"pen-init")  # goosepen's may hold what is meant for another pen
    program = seccomp.build(os.uname().machine, abi, only_ids=(os.geteuid(), os.getegid()))
    # Nothing can be imported once the root has changed.
    if abi < landlock.UNIX_SOCKETS_ABI:
        from goosepen.backends.linux import sockets
    # A tracer would not see the calls that a listener has let through.
    if files := () if policy.trace else setup.plan.granted_files:
        from goosepen.backends.linux.saving import Saving
    if setup.door:
        from goosepen.backends.linux import listeners as door
    if policy.trace:
        from goosepen.backends.linux import trace

    # Until `drop_rights`, this process has every capability over the pen's namespaces.
    network = 0 if policy.shares_network else kernel.CLONE_NEWNET
    try:
        kernel.unshare(kernel.CLONE_NEWNS | kernel.CLONE_NEWIPC | kernel.CLONE_NEWUTS | network)
        if network:
            kernel.raise_loopback()
            _allow_ping()
        umask = os.umask(0)
        ruleset = landlock.Ruleset(abi)
        view = View(ruleset)
    except OSError as error:
        raise Refused(
            f"cannot set up the pen's namespaces ({reason(error)}); `goosepen doctor` says more"
        ) from None
    os.write(building, b".")
    if setup.door:
        door.open_door(setup.door)
    view.build(setup.plan)
    setup.streams.install(view, ruleset)
    sealed = {folder: view.writable(folder) for folder in setup.plan.sealed}
    view.enter()
    os.umask(umask)
    os.close(building)
    os.read(seen[0], 1)
    own = [setup.reports, setup.orders[0], *setup.streams.kept_by_init]
    own += [setup.job.terminal] if setup.job.terminal is not None else []
    own += [setup.door.channel] if setup.door else []
    cgroup = setup.cgroup.descriptors if setup.cgroup else ()
    for_command = [ruleset.fd, *setup.streams.named, *cgroup]
    close_all_but([*own, *for_command, *sealed.values()])

    guard: SocketGuard | None = None
    granted = [rule.path for rule in policy.of_kind(SOCKET)]
    with_sockets = abi < landlock.UNIX_SOCKETS_ABI
    if saving := Saving(files, sealed) if files else None:
        guard = saving.guard(granted, bool(network), with_sockets=with_sockets)
    elif with_sockets:
        guard = sockets.guard(granted, own_network=bool(network))
    tracer = trace.Tracer(setup) if policy.trace else None
    kernel.drop_bounding_set()
    drop_rights(keep=(guard.capabilities if guard else 0) | (tracer.capabilities if tracer else 0))
    seccomp.install(program)
    pid = setup.fork(lambda: command.run(setup, ruleset, guard, tracer))
    command.join_from_outside(setup.job, pid)
    if tracer:
        tracer.attach(pid)
    if guard:
        guard.serve()
    # Holding the command's streams would keep their other ends from seeing them closed.
    to_null(0, 1, 2)
    for fd in for_command:
        os.close(fd)
    Waiter(setup, pid, tracer, lambda number: os.kill(-1, number)).wait(
        door.answer if setup.door else None
    )
    for note in saving.notes() if saving else ():
        setup.report(NOTE, note)


def _allow_ping() -> None:
    """This setting belongs to the pen's own network namespace, where it starts out as nobody."""
    try:
        with open("/proc/sys/net/ipv4/ping_group_range", "wb", buffering=0) as file:
            file.write(b"%d %d" % (os.getegid(), os.getegid()))
    except OSError:
        pass  # only ping misses it


def drop_rights(keep: int, *, fully: bool = True) -> None:
    """It takes a capability to do so `fully`. no_new_privs alone keeps any from coming back.

    The bounding set is left: with it empty, a program that has file capabilities, as ping has,
    starts only from a nosuid mount.
    """
    # Not dumpable: this process's memory holds the variables that the command does not get.
    kernel.prctl(kernel.PR_SET_DUMPABLE, 0)
    kernel.prctl(kernel.PR_SET_NO_NEW_PRIVS, 1)
    if fully:
        kernel.prctl(kernel.PR_SET_SECUREBITS, _SECUREBITS)
    kernel.capset(keep)
