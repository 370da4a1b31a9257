"""The host's side of a `podman` or `docker` pen."""

from __future__ import annotations

import os
import select
import stat

from goosepen.backends import guarantees, scratch
from goosepen.backends.container import OWN, engine, handover, runtime, view
from goosepen.backends.container import pen as keeper
from goosepen.backends.container.engine import Engine
from goosepen.backends.container.handover import Handover
from goosepen.backends.container.layout import Layout
from goosepen.backends.flat import Flat
from goosepen.backends.interface import ENDED, INTERRUPTED, NOTE, STOPPED, Job
from goosepen.backends.linux import landlock, plan
from goosepen.backends.linux import method as linux
from goosepen.backends.linux.launch import LinuxPen, own_copies
from goosepen.backends.linux.plan import Plan, Step
from goosepen.base.errors import Refused, reason
from goosepen.base.paths import ancestors, parent
from goosepen.base.signals import signal
from goosepen.helpers.guard.interface import Means
from goosepen.policy.model import READ, TEMP, WRITE, Limits, is_writable, kind_above

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.backends.interface import Method, Pen, Start
    from goosepen.helpers.guard import Guard
    from goosepen.monitor.terminal import Relay
    from goosepen.policy.model import Policy

_INPUT = f"{OWN}/input"


def method(name: str) -> Method:
    engine.require(name)
    return _Container(name)


class _Container:
    mounts, traces = True, False

    def __init__(self, name: str) -> None:
        self.name = name

    def lacks(self, policy: Policy | None) -> dict[str, str]:
        lacks = {}
        if policy is None or any(r.origin == view.TOOL_CACHE for r in policy.rules.values()):
            lacks[guarantees.SCRATCH] = "tool caches start without your content"
        if policy is None or _has_links(policy) or policy.survey.changes_git:
            lacks[guarantees.PROTECTED] = (
                "git's config or a protected link can change until it is put back"
            )
        if policy is None or _shows_in_private_folder(policy):
            lacks[guarantees.FIFOS] = "a FIFO can be written in a folder shown below a private one"
        return lacks | linux.method("linux").lacks(policy)

    def plan(self, policy: Policy) -> tuple[Policy, list[str]]:
        Engine(self.name, policy)
        _scratch_for(policy)
        policy = view.adapted(policy.replace(method=self.name))
        steps = Layout(policy, runtime.prepare(policy)[0]).steps
        return policy, [f"{'image':10} {policy.image}", *(step.describe() for step in steps)]

    def start(self, start: Start) -> Pen:
        return _ContainerPen(Engine(self.name, start.policy), start)


def _scratch_for(policy: Policy) -> str:
    """It holds the keeper's socket, and the other side of the pen's read-only files."""
    place = scratch.name(policy.folders)
    if is_writable(parent(place), policy.rules):
        raise Refused(
            f"a pen's own files would lie in {parent(place)}, which this pen may write. Set "
            "XDG_STATE_HOME to a folder of yours whose path has no space or quote in it"
        )
    return place


def _has_links(policy: Policy) -> bool:
    return any(
        kind_above(path, policy.rules) == WRITE and os.path.islink(path)
        for rule in policy.rules.values()
        for path in (rule.path, *rule.links)
    )


def _shows_in_private_folder(policy: Policy) -> bool:
    """Landlock's leave to write a private folder reaches all that is mounted below it."""
    rules = list(map(view.uncached, policy.rules.values()))
    private = {rule.path for rule in rules if rule.kind == TEMP}
    return any(
        not private.isdisjoint(ancestors(rule.path)) and os.path.isdir(rule.source or rule.path)
        for rule in rules
        if rule.kind == READ
    )


class _ContainerPen(LinuxPen):
    means = Means(pins_links=False, mounts_hooks=True)  # no engine mounts a link, or on one

    def __init__(self, engine: Engine, start: Start) -> None:
        self._engine, self._start = engine, start
        self._scratch = _scratch_for(start.policy)
        self._events = select.epoll()
        self._relay: Relay | None = None
        self._asked: set[int] = set()  # the signals that came through the host
        timed = start.policy.replace(limits=Limits(timeout=start.policy.limits.timeout))
        scratch.fill(self._scratch, Flat(timed, start.command, (), {}))
        try:
            super().__init__(start.replace(policy=timed))
        except BaseException:
            scratch.remove(self._scratch)
            raise
        self._listener.close()
        self._events.register(super().fileno(), select.EPOLLIN)
        if self._relay:
            self._relay.take()

    def _prepare(self, policy: Policy, guard: Guard) -> tuple[Policy, Plan]:
        policy = view.adapted(policy)
        steps, self._first = runtime.prepare(policy)
        try:
            self._listener = keeper.listen(f"{self._scratch}/keeper")
        except OSError as error:
            raise Refused(f"cannot make the pen's socket: {reason(error)}") from None
        steps.append(Step(plan.READ, handover.KEEPER, f"{self._scratch}/keeper"))
        layout = Layout(policy, steps + own_copies(guard) + self._sort_streams())
        self._mounts, self._links = layout.build(f"{self._scratch}/root"), layout.links
        return policy, Plan(tuple(layout.steps), {})

    def _sort_streams(self) -> list[Step]:
        """Decide where the first process opens each stream again. Returns the mounts for that."""
        job, paths = self._start.job, self._streams.reopened
        self._given = {fd: self._streams.piped.get(fd, fd) for fd in (0, 1, 2)}
        self._reopened: dict[int, str] = {}
        shown: dict[str, str] = {}
        ours = [fd for fd in (0, 1, 2) if _is_controlling(fd)]
        # In a pipeline, another program may be the one that reads the keys.
        typing = 0 in ours and (job.own_group or 1 in ours)
        if job.terminal is not None and (typing or "/dev/tty" in paths.values()):
            from goosepen.monitor.terminal import Relay

            self._relay = Relay(job.terminal, self._events, typing=0 in ours)
            self._given |= dict.fromkeys(ours, self._relay.inner)
            shown[self._relay.path] = handover.CONSOLE
            paths = paths | dict.fromkeys(ours, self._relay.path)
        for fd, path in paths.items():
            if os.isatty(fd):
                self._reopened[fd] = shown.setdefault(path, handover.CONSOLE + "2" * len(shown))
            elif stat.S_ISREG(os.fstat(fd).st_mode):
                self._reopened[fd] = _INPUT
            else:
                self._reopened[fd] = f"/dev/{os.path.basename(path)}"
        if self._reopened.get(0) == _INPUT:
            shown[paths[0]] = _INPUT
        return [Step(plan.READ, path, source) for source, path in shown.items()]

    def _keep(self) -> None:
        setup, limits = self._setup, self._start.policy.limits
        abi = setup.landlock_abi
        spare = 1 if abi >= landlock.UNIX_SOCKETS_ABI else 2  # the first process, and its thread
        limits = limits.replace(pids=limits.pids and limits.pids + spare)
        given = Handover(
            command=runtime.for_command(setup.command, self._first),
            policy=handover.for_inside(setup.policy).replace(limits=limits),
            spare_pids=spare,
            mounts=self._mounts,
            landlock_abi=abi,
            job=Job(True, self._relay.inner if self._relay else None, True, setup.job.ignored),
            door=setup.door,
            reports=setup.reports,
            orders=setup.orders[0],
            inherited=setup.streams.named,
            reopened=self._reopened,
        )
        keeping = keeper.Keeper(setup, self._engine, self._scratch, self._links)
        keeping.run(self._listener, given, self._given, self._first)

    def fileno(self) -> int:
        return self._events.fileno()

    def reports(self) -> list[tuple[str, str]] | None:
        ready = dict(self._events.poll(0))
        if self._relay:
            self._relay.move(ready)
        reports = super().reports() if super().fileno() in ready else []
        for kind, text in list(reports or ()):
            if kind == ENDED and int(text) == -signal.SIGINT and reports is not None:
                if signal.SIGINT in self._asked and self._start.job.terminal is not None:
                    reports.append((INTERRUPTED, ""))
            if self._relay and kind in (STOPPED, ENDED):
                self._relay.give_back()
            self._tell_the_job(kind, text)
        return reports

    def _tell_the_job(self, kind: str, text: str) -> None:
        """The keys that the pen's terminal took were meant for the script around goosepen too."""
        if self._relay and not self._start.job.own_group:
            if kind == INTERRUPTED:
                os.killpg(0, signal.SIGINT)
            elif (kind, text) == (STOPPED, str(signal.SIGTSTP)):
                if signal.SIGTSTP not in self._asked:
                    os.killpg(0, signal.SIGTSTP)

    def send_signal(self, number: int) -> None:
        self._asked.add(number)
        if self._relay and number == signal.SIGWINCH:
            self._relay.resize()  # and the kernel signals the command
        else:
            super().send_signal(number)

    def resume(self, *, foreground: bool) -> None:
        self._asked.discard(signal.SIGTSTP)
        if self._relay:
            self._relay.take()
        super().resume(foreground=False)  # the command never lost its own terminal

    def close(self) -> list[tuple[str, str]]:
        if self._relay:
            self._relay.close()
        self._events.close()
        return super().close() + [(NOTE, note) for note in scratch.remove(self._scratch)]


def _is_controlling(fd: int) -> bool:
    try:
        return os.tcgetpgrp(fd) >= 0 and os.fstat(fd).st_rdev != os.makedev(5, 2)  # not a master
    except OSError:
        return False
