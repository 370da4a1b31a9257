"""The two processes above a `landlock` pen's command.

    keeper          time limit, the guard, cleaning up
     └─ init        supervises the pen's calls; signals
         └─ command

Each adopts the orphans below it, and ends them all when the other dies.
"""

from __future__ import annotations

import os
import select

from goosepen.backends import command
from goosepen.backends import scratch as scratches
from goosepen.backends.init import Waiter
from goosepen.backends.interface import FAILED, NOTE
from goosepen.backends.landlock import access, calls, family
from goosepen.backends.landlock.devices import Memory
from goosepen.backends.landlock.ipc import Objects
from goosepen.backends.landlock.supervisor import Deputy
from goosepen.backends.linux import kernel, landlock, seccomp, sockets, watch
from goosepen.backends.linux.pen import drop_rights
from goosepen.backends.linux.setup import Setup
from goosepen.backends.linux.sockets import caller
from goosepen.backends.linux.sockets.servers import Servers
from goosepen.base.errors import Refused
from goosepen.base.files import close_all_but, to_null
from goosepen.base.signals import signal
from goosepen.policy.model import SOCKET

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

_YAMA, _YAMA_ADMINS_ONLY = "/proc/sys/kernel/yama/ptrace_scope", 2


def keep(setup: Setup, grants: Mapping[str, int], scratch: str) -> None:
    kernel.set_name(b"pen-keeper")
    family.adopt_orphans()
    myself = kernel.pidfd_open(os.getpid())
    pid = setup.fork(lambda: _be_init(setup, grants, scratch, myself))
    os.setsid()
    setup.guard.started(pid)
    cgroup = setup.cgroup.descriptors if setup.cgroup else ()
    own = (2, setup.reports, setup.orders[1], *setup.owners, *setup.guard.descriptors)
    close_all_but((*own, *cgroup), first=0)
    ends = select.poll()
    for fd in (init := kernel.pidfd_open(pid), *setup.owners):
        ends.register(fd, select.POLLIN)
    try:
        watch.until_the_end(setup, ends, lambda wanted: True)
    except Refused as error:
        setup.report(FAILED, error)
    finally:
        family.ask_to_end(pid, init, setup.orders[1])
        family.end_all()
        for note in scratches.remove(scratch):
            setup.report(NOTE, note)
        watch.clean_up(setup)


def _be_init(setup: Setup, grants: Mapping[str, int], scratch: str, keeper: int) -> None:
    policy, abi = setup.policy, setup.landlock_abi
    kernel.set_name(b"pen-init")
    kernel.set_arguments(b"pen-init")
    _check_yama()
    family.adopt_orphans()
    ruleset = landlock.Ruleset(abi)
    access.allow(ruleset, grants)
    setup.streams.install_in_place(ruleset)
    loopback = None
    if not policy.shares_network:
        from goosepen.backends.landlock.loopback import Loopback

        loopback = Loopback()
        if setup.door:
            loopback.open_door(setup.door)
    if setup.door:
        from goosepen.backends.linux import listeners as door
    own = [keeper, setup.reports, setup.orders[0], *setup.streams.kept_by_init]
    own += [setup.job.terminal] if setup.job.terminal is not None else []
    own += [setup.door.channel] if setup.door else []
    cgroup = setup.cgroup.descriptors if setup.cgroup else ()
    for_command = [ruleset.fd, *setup.streams.named, *cgroup]
    close_all_but(own + for_command)

    drop_rights(keep=0, fully=kernel.may_drop_capabilities())
    signal_all = family.signaller(abi)
    can_take = caller.can_take_sockets()
    # Both look up paths now, before the command can change where those lead.
    granted = [rule.path for rule in policy.of_kind(SOCKET)]
    servers = Servers(granted, False, lambda: list(family.members()))
    memory = Memory(f"{scratch}/shm", policy)
    objects = Objects()
    verdicts, saving = calls.verdicts(abi, closed=loopback is not None, can_take=can_take), None
    if files := access.granted_files(policy):
        from goosepen.backends.landlock.saving import Saving

        saving = Saving(files, f"{memory.path}/.drafts")
        verdicts = saving.added_to(verdicts)
    guard = sockets.Guard(
        verdicts,
        lambda listener: Deputy(
            listener, setup, servers, memory, loopback, can_take, objects, saving
        ),
    )
    seccomp.install(seccomp.build(os.uname().machine, abi))
    try:
        pid = setup.fork(lambda: command.run(setup, ruleset, guard, None))
        command.join_from_outside(setup.job, pid)
        guard.serve()
        to_null(0, 1, 2)
        for fd in for_command:
            os.close(fd)
        Waiter(setup, pid, None, signal_all).wait(door.answer if setup.door else None, [keeper])
        for note in saving.notes() if saving else ():
            setup.report(NOTE, note)
    finally:
        signal_all(signal.SIGKILL)
        family.end_all()
        objects.remove_all()


def _check_yama() -> None:
    try:
        with open(_YAMA, "rb") as file:
            scope = int(file.read())
    except (OSError, ValueError):
        return
    if scope >= _YAMA_ADMINS_ONLY:
        raise Refused(
            "the landlock method reads its pen's system calls, which kernel.yama.ptrace_scope="
            f"{scope} forbids. Use --sandbox=linux; `goosepen doctor` says how to get that"
        )
