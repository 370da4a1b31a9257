"""The host's side of a `linux` pen.

host         the user's rights
 └─ keeper   outside the pen's mounts: time limit, the guard, cleaning up
     └─ init          the pen's pid 1: builds the view, then drops its rights; signals
         └─ command   Landlock, cgroup, exec
"""

from __future__ import annotations

import os

from goosepen.backends.interface import FAILED, GUARDED, STOPPED
from goosepen.backends.linux import aliases, forks, keeper, kernel, landlock, plan, setup
from goosepen.backends.linux.setup import Setup
from goosepen.backends.linux.streams import Streams
from goosepen.base.messages import debug, debugging
from goosepen.base.signals import signal
from goosepen.helpers.guard import Guard
from goosepen.helpers.guard.interface import Means, adapted, brief

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.backends.interface import Start
    from goosepen.policy.model import Policy


def prepare(policy: Policy) -> tuple[Policy, plan.Plan]:
    """The policy with what this machine's mounts add to it, and the plan for that."""
    policy = aliases.hidden_everywhere(policy)
    return policy, plan.make(policy)


def own_copies(guard: Guard) -> list[plan.Step]:
    """The mounts of the pen's own copy of git's hooks, and of the link to its config."""
    return [
        plan.Step(plan.READ if os.path.islink(source) else plan.WRITE, path, source)
        for path, source in guard.sources.items()
    ]


class LinuxPen:
    means = Means(mounts_hooks=True, mounts_config=True)

    def __init__(self, start: Start) -> None:
        guard = Guard(brief(start.policy, self.means))
        try:
            self._launch(
                start.replace(policy=adapted(start.policy, guard.rules, guard.lent)), guard
            )
        except BaseException:
            guard.abandon()
            raise

    def _launch(self, start: Start, guard: Guard) -> None:
        command, job, door, owners = start.command, start.job, start.door, start.owners
        abi, streams = landlock.abi(), Streams(command, start.passed)
        self._streams = streams
        policy, mounts = self._prepare(start.policy, guard)
        if debugging(os.environ.get("RUST_LOG", "")):
            debug(f"Landlock ABI {abi}")
            for step in mounts.steps:
                debug(step.describe())
        pidfds = tuple(kernel.pidfd_open(pid) for pid in (os.getpid(), *owners))
        self._reports, reporting = os.pipe()
        orders = os.pipe()
        cgroup = forks.make_cgroup(policy)
        self._setup = Setup(
            policy,
            mounts,
            command,
            job,
            door,
            streams,
            guard,
            cgroup,
            abi,
            pidfds,
            reporting,
            orders,
        )
        self._unread, self._swept, self._resumed = b"", False, 0
        # goosepen's other processes take no signal but SIGKILL and SIGSTOP.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            self.pid = self._setup.fork(self._keep)
            streams.start_copying()
        except OSError:
            if cgroup:
                cgroup.remove()
            raise
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        for fd in (reporting, orders[0], *pidfds):
            os.close(fd)
        os.set_blocking(orders[1], False)

    def _prepare(self, policy: Policy, guard: Guard) -> tuple[Policy, plan.Plan]:
        policy, mounts = prepare(policy)
        own = {step.path: step for step in own_copies(guard)}
        return policy, mounts.replace(steps=tuple(own.get(s.path, s) for s in mounts.steps))

    def _keep(self) -> None:
        keeper.run(self._setup)

    def fileno(self) -> int:
        return self._reports

    def reports(self) -> list[tuple[str, str]] | None:
        if not (data := os.read(self._reports, 1 << 16)):
            return None
        *whole, self._unread = (self._unread + data).split(b"\0")
        parts = (report.decode("utf-8", "surrogateescape").partition(" ") for report in whole)
        reports = []
        for kind, _, text in parts:
            self._swept |= kind == setup.SWEPT
            if kind != STOPPED:
                reports.append((kind, text))
            elif text.endswith(f" {self._resumed}"):
                reports.append((kind, text.partition(" ")[0]))
        return reports

    def send_signal(self, number: int) -> None:
        self._order(number)

    def resume(self, *, foreground: bool) -> None:
        self._resumed += 1
        self._order(setup.RESUME_IN_FOREGROUND if foreground else setup.RESUME)

    def close(self) -> list[tuple[str, str]]:
        # The kernel can take 15 ms to free the keeper's watches and the pen's mounts.
        os.waitpid(self.pid, os.WNOHANG if self._swept else 0)
        failures, notes = self._setup.streams.finish_copying(), []
        if not self._swept:  # the keeper was killed, and the kernel ended the pen with it
            notes += self._setup.guard.finish()
        self._setup.guard.close()
        if self._setup.cgroup:
            self._setup.cgroup.remove()
        os.close(self._reports)
        os.close(self._setup.orders[1])
        return [(GUARDED, note) for note in notes] + [(FAILED, failure) for failure in failures]

    def _order(self, order: int) -> None:
        try:
            os.write(self._setup.orders[1], bytes([order]))
        except OSError:
            pass  # the pen has ended, which its reports will say
