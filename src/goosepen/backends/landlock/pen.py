"""Entering a `landlock` pen. Its first process adopts every orphan, and supervises its calls."""

from __future__ import annotations

import os

from goosepen.backends import family
from goosepen.backends.landlock import access, calls, members
from goosepen.backends.landlock.devices import Memory
from goosepen.backends.landlock.git import GitSettings
from goosepen.backends.landlock.ipc import Objects
from goosepen.backends.landlock.supervisor import CallSupervisor
from goosepen.backends.linux import common, kernel, landlock, seccomp, sockets
from goosepen.backends.linux.sockets import caller
from goosepen.backends.linux.sockets.direct import Direct
from goosepen.backends.linux.sockets.servers import Servers
from goosepen.backends.linux.streams import Streams
from goosepen.base.errors import Refused
from goosepen.base.signals import signal
from goosepen.policy.model import SOCKET

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.backends.landlock.saving import Saving

_YAMA, _YAMA_ADMINS_ONLY = "/proc/sys/kernel/yama/ptrace_scope", 2


class Pen(common.LinuxPen):
    _saving: Saving | None = None

    def enter(self) -> list[int]:
        policy, abi, gate = self.policy, self.abi, self.launch.gate
        _check_yama()
        if policy.unlisted:
            from goosepen.backends.linux.sockets import listing  # noqa: F401, while it is in sight
        kernel.prctl(kernel.PR_SET_DUMPABLE, 1)  # for the next line
        self.be_first_to_go()
        family.become_reaper()
        access.allow(self.ruleset, access.grants(policy))
        self._git = git = GitSettings(policy, f"{self.launch.scratch}/git")
        access.allow(self.ruleset, {git.folder: landlock.READ})
        self.streams = Streams(watched=self.launch.setup.watches_errors)
        self.streams.install_in_place(self.ruleset)
        loopback = None
        if not policy.shares_network:
            from goosepen.backends.landlock.loopback import Loopback

            loopback = Loopback(policy.pen_id)
            if gate:
                loopback.listen_for(gate)
        self.give_up_rights(fully=kernel.may_drop_capabilities())
        self._signal_all = members.signaller(abi)
        can_take = caller.can_take_sockets()

        # These look up paths now, before the command can change where those lead.
        granted = [rule.path for rule in policy.of_kind(SOCKET)]
        servers = Servers(granted, False, lambda: list(members.groups()))
        memory = Memory(f"{self.launch.scratch}/shm", policy)
        self._objects = objects = Objects()
        verdicts = calls.verdicts(abi, closed=loopback is not None, can_take=can_take)
        if files := access.granted_files(policy):
            from goosepen.backends.landlock.saving import Saving

            self._saving = Saving(files, policy)
            verdicts = self._saving.added_to(verdicts)
        direct = Direct(gate, loopback) if gate and loopback else None
        parts = (policy, servers, memory, loopback, can_take, objects, self._saving, direct)
        self.interceptor = sockets.Interceptor(verdicts, lambda it: CallSupervisor(it, *parts))
        if policy.unlisted:
            self.interceptor.refuse_listing(policy.unlisted)
        seccomp.install(seccomp.build(os.uname().machine, abi))
        return []

    def adapt(self, command: list[str], variables: dict[str, str]) -> None:
        super().adapt(command, variables)
        self._git.lead_to_it(variables)

    def look(self) -> list[str]:
        return super().look() + self._git.look()

    def signal_all(self, number: int) -> None:
        self._signal_all(number)

    def empty(self) -> None:
        self.signal_all(signal.SIGKILL)
        members.end_all()
        self._objects.remove_all()

    def end(self) -> list[str]:
        notes = super().end()
        if self._saving:
            self._saving.finish()
        return notes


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
