"""Entering a `linux` pen: new namespaces, a new root, and then no rights.

Until `give_up_rights`, the process has every capability over the pen's namespaces, and still sees
the user's files. When it ends, for whatever reason, the kernel kills everything else in the pen.
"""

from __future__ import annotations

import errno
import os

from goosepen.backends import family
from goosepen.backends.choice import OFF
from goosepen.backends.linux import common, kernel, landlock, plan, seccomp
from goosepen.backends.linux.mounts import View
from goosepen.backends.linux.streams import Streams
from goosepen.base.errors import Refused, reason
from goosepen.base.messages import debug, debugging
from goosepen.policy.model import SOCKET

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.backends.linux.saving import Saving


class Pen(common.LinuxPen):
    _saving: Saving | None = None

    def enter(self) -> list[int]:
        policy, abi, gate = self.policy, self.abi, self.launch.gate
        self.be_first_to_go()
        self.streams = Streams(watched=self.launch.setup.watches_errors)
        self._plan = self._planned()
        program = seccomp.build(os.uname().machine, abi, only_ids=(os.geteuid(), os.getegid()))
        with_sockets = abi < landlock.UNIX_SOCKETS_ABI
        # A tracer would not see the calls that a listener has let through.
        files = () if policy.trace else self._plan.granted_files
        if with_sockets or gate or policy.unlisted:
            from goosepen.backends.linux import sockets
        if policy.unlisted:
            from goosepen.backends.linux.sockets import listing  # noqa: F401, while it is in sight
        if files:
            from goosepen.backends.linux.saving import Saving
        if gate:
            from goosepen.backends.linux import listeners
            from goosepen.backends.linux.sockets.direct import Direct, Loopback
        if policy.trace:
            from goosepen.backends.linux import trace

        joins = bool(gate and gate.is_shared)
        if joins:
            kernel.setns(self.launch.fds["earlier 0"], kernel.CLONE_NEWUSER)
            kernel.setns(self.launch.fds["earlier 2"], kernel.CLONE_NEWNET)
            kernel.unshare(kernel.CLONE_NEWPID)
        else:
            _unshare_ids()
        family.hand_over()  # this returns in a child, which is pid 1
        umask = os.umask(0)
        view = self._new_view(own_network=not (joins or policy.shares_network))
        if gate:
            name_port = listeners.NAME_SERVER_PORT if joins else listeners.listen_for(gate)
        view.build(self._plan)
        self.streams.install(view, self.ruleset)
        sealed = {folder: view.writable(folder) for folder in self._plan.sealed}
        view.enter()
        os.umask(umask)
        ways_in = common.namespaces()
        if gate:  # for a later pen to join
            ways_in.append(os.open("/proc/self/ns/net", os.O_RDONLY))

        kernel.drop_bounding_set()
        watched = with_sockets or bool(gate or files or policy.trace or policy.unlisted)
        needed = kernel.CAP_SYS_PTRACE if watched else 0  # for callers that are not dumpable
        self.give_up_rights(*ways_in, *sealed.values(), capabilities=needed)
        granted, own_network = [r.path for r in policy.of_kind(SOCKET)], not policy.shares_network
        servers = sockets.servers_of(granted, own_network) if with_sockets else None
        direct = Direct(gate, Loopback(), name_port) if gate else None
        if files:
            self._saving = saving = Saving(files, sealed, policy)
            self.interceptor = saving.interceptor(servers, direct)
        elif servers or direct or policy.unlisted:
            self.interceptor = sockets.interceptor(servers, direct)
        if self.interceptor and policy.unlisted:
            self.interceptor.refuse_listing(policy.unlisted)
        self.tracer = trace.Tracer(self.launch) if policy.trace else None
        seccomp.install(program)
        return ways_in

    def mounts(self) -> object:
        return [self.policy, self._plan] if self._plan.followed or self._plan.open_folders else None

    def end(self) -> list[str]:
        notes = super().end()
        if self._saving:
            self._saving.finish()
        return notes

    def _planned(self) -> plan.Plan:
        wanted, own = plan.make(self.policy), plan.own_copies(self.launch.sources)
        wanted = wanted.replace(steps=tuple(own.get(step.path, step) for step in wanted.steps))
        if debugging(os.environ.get("RUST_LOG", "")):
            debug(f"Landlock ABI {self.abi}")
            for step in wanted.steps:
                debug(step.describe())
        return wanted

    def _new_view(self, *, own_network: bool) -> View:
        network = kernel.CLONE_NEWNET if own_network else 0
        try:
            kernel.unshare(kernel.CLONE_NEWNS | kernel.CLONE_NEWIPC | kernel.CLONE_NEWUTS | network)
            if network:
                kernel.raise_loopback()
                _allow_ping()
            return View(self.ruleset)
        except OSError as error:
            raise Refused(
                f"cannot set up the pen's namespaces ({reason(error)}); `goosepen doctor` says more"
            ) from None


def _unshare_ids() -> None:
    """New process ids, and a user namespace in which only the user's own ids are mapped."""
    uid, gid = os.geteuid(), os.getegid()
    kernel.prctl(kernel.PR_SET_DUMPABLE, 1)  # else the files below are root's
    try:
        kernel.unshare(kernel.CLONE_NEWUSER | kernel.CLONE_NEWPID)
        for name, text in (
            ("setgroups", "deny"),
            ("uid_map", f"{uid} {uid} 1"),
            ("gid_map", f"{gid} {gid} 1"),
        ):
            fd = os.open(f"/proc/self/{name}", os.O_WRONLY)
            os.write(fd, text.encode())
            os.close(fd)
    except OSError as error:
        cause = "none is left" if error.errno == errno.ENOSPC else error.strerror
        raise Refused(
            f"cannot make a user namespace ({cause}). They are blocked inside a pen, in most "
            "containers and by some distributions. Use --sandbox=landlock, or see `goosepen "
            f"doctor`. {OFF}"
        ) from None


def _allow_ping() -> None:
    """This setting belongs to the pen's own network namespace, where it starts out as nobody."""
    try:
        with open("/proc/sys/net/ipv4/ping_group_range", "wb", buffering=0) as file:
            file.write(b"%d %d" % (os.getegid(), os.getegid()))
    except OSError:
        pass  # only ping misses it
