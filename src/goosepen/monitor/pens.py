"""The life of one pen, which is the same under every method.

    start   check the plan; start the gate and the filters; have the guard prepare the pen's files;
            have the backend build the pen; then give the command to its process
    follow  until the pen's first process says that the pen is empty. An extension that is given
            more rights is ended and entered anew here, behind the filters that it has
    end     have the guard judge what is left; let the filters pass on the last messages
    report  have the journal sum up

The pen's first process never sees the command or its variables. They go over a socket of their
own to the process that becomes the command.
"""

from __future__ import annotations

import os

from goosepen.base import wire
from goosepen.base.errors import Refused, reason
from goosepen.base.files import make_without_links, private_copy
from goosepen.base.loop import until
from goosepen.base.messages import debug, say
from goosepen.base.signals import signal
from goosepen.monitor.checks import Checks
from goosepen.monitor.peers import Peer
from goosepen.policy.plans import Changes, Cover, Job, Outcome

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    from goosepen.monitor.peers import Table
    from goosepen.monitor.session import Session
    from goosepen.policy.plans import Entry, PenPlan

FROM_PEN: Table = {
    "entered": (int,),  # with its namespaces; and its first process, if an engine started that
    "ready": (),
    "stopped": (int, int),  # by this signal, after so many orders to resume
    "reading": (bool,),  # whether anything in it waits for the terminal
    "mounts": (str,),  # sealed, for the helper that keeps its view up to date
    "traced": (str,),
    "note": (str,),
    "errors": (str,),  # the parts of its output that may tell of a refused write
    "not started": (int,),  # the errno from exec
    "out of time": (),
    "ended": (int,),  # the exit status, or minus a signal
}
FROM_GUARD: Table = {
    "ready": (Changes, str),  # and the command, sealed
    "tell": (str,),
    "held": (str,),
    "note": (str,),
    "cover": (Cover,),
    "done": (),
}
_FROM_GATE: Table = {"ready": (int, str)}  # its port in the pen, and its certificate
_FROM_LIMITS: Table = {"ready": (list,), "note": (str,)}  # with the limits that its cgroup holds
_FROM_VIEW: Table = {"show": (list,)}
_FILTERED = {"broker": (0, 1), "acp": (0, 1), "masker": (1, 2)}  # the streams that each takes
_GATE_SECONDS, _GRACE_SECONDS = 30, 2
_VIEW_AFTER_SECONDS = 0.05  # a command that is over by then pays nothing for it
_NO_JOURNAL = "the journal's process has ended, and no pen runs without it"
_UNCHECKED = "the pen's last changes were not checked; the next pen in this project does that"


class Pen:
    """It owns `fds`: what the command gets under each number, and a "terminal" if it has one.

    It shares the network and the gate of an `earlier` pen, so that it reaches that one's servers.
    """

    def __init__(
        self, session: Session, plan: PenPlan, fds: dict[str, int], earlier: Pen | None = None
    ) -> None:
        self._session, self._plan, self._fds = session, plan, fds
        self._earlier = earlier if plan.gate else None
        self._next: PenPlan | None = None
        self._kept: dict[str, int] = {}  # descriptors for a later start
        self.is_let_go = False
        self._watchdog = session.watchdog
        self.number = session.enrol(self)
        self.stderr = os.dup(fds["2"])  # for what goosepen says about it
        self.first: Peer | None = None  # the pen's first process
        self.failure = plan.refusal
        self.begun = self.running = self.reported = self._cut_short = False
        self.hurried = False  # a signal has come since the pen ended
        self.filters_keys = False  # its terminal is read by a filter, which is not in the pen
        self._guard: Peer | None = None
        self._limits: Peer | None = None
        self._helpers: list[Peer] = []
        self._filters: list[Peer] = []
        self._command: Peer | None = None
        self._sealed_command = ""
        self._gate: list[int | str] = [0, ""]

    @property
    def is_over(self) -> bool:
        return bool(self.failure) or self.first is None or self.first.closed

    @property
    def has_gate(self) -> bool:
        return "gate" in self._kept

    async def start(self) -> None:
        """Up to the moment before the command runs. A failure is noted, and not raised."""
        try:
            await self._start()
        except (Refused, OSError) as error:
            if not (self.first and "out of time" in self.first.heard):  # an engine can be slow
                self.failure = self.failure or reason(error)

    def go(self, *, in_front: bool = False) -> None:
        if self.first and self._command and not self.is_over:
            self.running = True
            self.first.send("go", in_front)
            self._command.send("command", self._sealed_command)

    def renew(self, plan: PenPlan) -> None:
        """The broker changes over to the new pipes once the old server has answered every call."""
        if plan.label == self._plan.label and self.running:
            if not self._next:
                (self._kept["0"], to_it), (from_it, self._kept["1"]) = os.pipe(), os.pipe()
                for fd in (to_it, from_it):
                    os.set_blocking(fd, False)  # the broker cannot
                self._session.journal.send("renew", self.number, fds=[to_it, from_it])
            self._next = plan

    async def follow(self) -> None:
        await self._follow()
        while self._next and not self.hurried:
            await until(lambda: self.is_let_go or self._broken_filter(), _GRACE_SECONDS)
            if self.failure or not self.is_let_go:
                return
            if not await until(lambda: self.is_over, _GRACE_SECONDS):  # its input has ended
                self.signal(signal.SIGTERM)
                await until(lambda: self.is_over, _GRACE_SECONDS)
            await self._end_processes()
            await self._end_guard()
            if self.hurried:
                return
            self._plan, self._next = self._next.replace(filters=self._next.filters[2:]), None
            self._fds = {n: self._kept.pop(n) for n in "01"} | {"2": os.dup(self._kept["2"])}
            self.begun = self.is_let_go = False
            await self.start()
            self.go()
            await self._follow()

    async def _follow(self) -> None:
        if not (self.first and self._guard and self.running):
            return
        first, guard, journal = self.first, self._guard, self._session.journal

        def over() -> bool:
            lost = guard.closed or guard.failure or first.code is not None  # as with the watchdog
            if journal.closed:
                self.failure = self.failure or journal.failure or _NO_JOURNAL
            return self.is_over or bool(lost) or self.is_let_go or self._broken_filter()

        if not await until(over, _VIEW_AFTER_SECONDS):
            first.on["mounts"] = self._start_view
            first.send("mounts")
            await until(over)
        self.failure = self.failure or guard.failure
        self._cut_short = not first.closed and first.code != 0

    def signal(self, number: int, *, to_group: bool = False) -> None:
        if self.first:
            self.first.send("signal", number, to_group)

    async def stop(self) -> None:
        """Ask the command to end, and a moment later end the pen."""
        self.signal(signal.SIGTERM)
        self.hurried = True
        if self.first and not await until(lambda: self.is_over, _GRACE_SECONDS):
            self.first.send("end")

    async def end(self) -> Outcome:
        for fd in (*self._fds.values(), *self._kept.values()):
            os.close(fd)
        heard = await self._end_processes()
        await self._end_guard()
        ended = heard.get("ended", [-signal.SIGKILL])[0]
        killed = (self._cut_short and ended < 0) or not heard.keys() & {"ended", "out of time"}
        if (self.running or not self._plan.label) and killed and not self.failure:
            self._pass("note")("the session ended early: a process that held its pen was killed")
        by_itself = ended >= 0 and "out of time" not in heard

        def passed_on() -> bool:
            return all(each.code is not None for each in self._filters)

        await until(lambda: passed_on() or self.hurried or self.failure or not by_itself)
        await until(passed_on, _GRACE_SECONDS if self.running else 0)
        self._broken_filter()
        return Outcome(ended, heard.get("not started", [0])[0], "out of time" in heard)

    async def report(self, outcome: Outcome) -> Outcome:
        """The gate is left to pass on what the pen sent last, unless a signal comes."""
        journal = self._session.journal
        journal.send("end", self.number, outcome.replace(failure=self.failure), self.running)
        self.hurried = False
        if await until(lambda: self.reported or journal.closed or self.hurried) and self.hurried:
            journal.send("hurry", self.number)
            await until(lambda: self.reported or journal.closed)
        for helper in (*self._helpers, *self._filters):
            self._watchdog.kill(helper)
        if self.failure and not (self.reported or self._plan.label):
            say(self.failure)  # in the journal's place
        os.close(self.stderr)
        return outcome.replace(failure=self.failure)

    async def _start(self) -> None:
        session, plan, watchdog = self._session, self._plan, self._watchdog
        lines = {name: wire.pair() for name in self._reporting()}
        theirs = [pair[0] for pair in lines.values()]
        session.journal.send("begin", self.number, plan.report, plan.rules, [*lines], fds=theirs)
        if plan.refusal:
            return
        self._fds |= {f"{name} events": pair[1] for name, pair in lines.items()}
        if plan.check:
            await self._check_lock(plan.check)
        for path in plan.to_make:
            make_without_links(path)
        earlier = self._earlier
        first = self.first = session.started("pen", FROM_PEN, earlier.first if earlier else None)
        watchdog.give(first, Job("pen", plan.setup), plan.rules)
        mark = f"goosepen.pen.{os.urandom(12).hex()}"  # by which macOS knows its processes
        watchdog.send("pen", first.number, plan.method, mark, plan.ending_seconds, not plan.label)
        if plan.limits:
            self._limits = self._start_limits()
        first.on |= {kind: self._pass(kind) for kind in ("note", "errors")}
        first.on["traced"] = session.tracing(self)
        for job in plan.filters:
            self._start_filter(job)
        if plan.filters and plan.recipe and "2" not in self._kept:
            self._kept["2"] = os.dup(self._fds["2"])
        if earlier:
            self._gate, self._fds["earlier gate"] = earlier._gate, os.dup(earlier._kept["gate"])
        elif plan.gate:
            self._gate = await self._start_gate(plan.gate)
        guard = self._start_guard()
        self._checks = Checks(wire.loads(plan.rules))
        self._checks.plan(plan)
        changes, self._sealed_command = await guard.expect("ready")
        self._checks.changes(changes)
        session.files_are_ready(self)

        limited = []
        if self._limits:
            (limited,) = await self._limits.expect("ready")
            self._fds |= {f"cgroup {n}": fd for n, fd in enumerate(self._limits.take_fds())}
        ours, self._fds["command"] = wire.pair()
        self._command = Peer(session.loop, ours, "command")
        self._helpers.append(self._command)
        self._command.code = 0
        fds, self._fds = self._fds, {}
        how = (changes, self._gate[0], mark, limited, session.ignored_signals, [*fds])
        first.send("enter", *how, fds=[*fds.values()])
        (inner,) = await first.expect("entered")
        watchdog.send("hold", first.number, fds=first.take_fds())
        (pid,) = await first.expect("held")
        guard.send("started", inner or pid, pid)
        if self._limits:
            self._limits.send("started", pid)
        session.record(self, "pen", {"pid": pid})
        await first.expect("ready")
        await until(lambda: self.begun or self.failure or session.journal.closed)
        if not self.begun:
            raise Refused(session.journal.failure or _NO_JOURNAL)

    def _reporting(self) -> list[str]:
        """The helpers that tell the journal, each on a line of its own, what they see."""
        jobs = (None if self._earlier else self._plan.gate, *self._plan.filters)
        return [job.helper for job in jobs if job and job.helper in ("gate", "broker")]

    async def _check_lock(self, job: Job) -> None:
        check = self._watchdog.give(self._watchdog.start("lock", {"checked": (str, str, str)}), job)
        name, why, advice = await check.expect("checked")
        if why:
            self._session.record(self, "alarm", {"what": "lock", "extension": name, "reason": why})
            raise Refused(f"{why}. {advice}")

    def _start_filter(self, job: Job) -> None:
        """It gets the outer end of each of its streams, and then its end of a pipe to the pen."""
        outer, inner = [], []
        for number in _FILTERED[job.helper]:
            reader, writer = os.pipe()
            outer.append(self._fds[str(number)])
            self._fds[str(number)] = writer if number else reader
            self.filters_keys |= number == 0 and os.isatty(outer[-1])
            inner.append(reader if number else writer)
        events = [self._fds.pop("broker events")] if job.helper == "broker" else []
        helper = self._watchdog.start(job.helper, {})
        self._filters.append(self._watchdog.give(helper, job, fds=outer + inner + events))

    async def _start_gate(self, job: Job) -> list[int | str]:
        self._fds["gate"], theirs = self._session.message_pair()
        if self._plan.label == "shell":
            self._kept["gate"] = os.dup(self._fds["gate"])
        gate = self._watchdog.start("gate", _FROM_GATE)
        self._helpers.append(gate)
        fds = [self._fds.pop("gate events"), theirs]
        if keeper := self._plan.keeper:  # it ends by itself, once the gate has
            fds += wire.pair()
            self._watchdog.give(self._watchdog.start("keeper", {}), keeper, fds=[fds.pop()])
        self._watchdog.give(gate, job, fds=fds)
        return await gate.expect("ready", _GATE_SECONDS)

    def _start_limits(self) -> Peer:
        limits = self._watchdog.start("limits", _FROM_LIMITS)
        limits.on["note"] = self._pass("note")
        job = Job("limits", wire.dumps(self._plan.limits))
        return self._watchdog.give(limits, job, os.getpid())

    def _start_guard(self) -> Peer:
        guard = self._guard = self._session.started("guard", FROM_GUARD)
        guard.on |= {kind: self._pass(kind) for kind in ("tell", "held", "note")}
        guard.on["cover"] = lambda cover: self._mount(guard, cover, self._checks.cover)
        job = self._plan.guard.replace(helper="guard")
        last_words = private_copy(2)  # for when this process has been killed
        return self._watchdog.give(guard, job, self._plan.rules, *self._gate, fds=[last_words])

    def _start_view(self, mounts: str) -> None:
        assert self.first
        del self.first.on["mounts"]
        view = self._watchdog.start("view", _FROM_VIEW)
        view.on["show"] = lambda entries: self._mount(view, entries, self._checks.entries)
        self._helpers.append(self._watchdog.give(view, Job("view", mounts, read=("/",))))

    def _mount(self, asker: Peer, wanted: Cover | list[Entry], check: Callable[..., None]) -> None:
        """The mounter answers on the descriptor that came with the request."""
        try:
            check(wanted)
        except Refused as error:
            self.failure = self.failure or str(error)
            self._watchdog.kill(asker)
            return
        mounter = self._watchdog.start("mounter", {}, beside=self.first)
        self._watchdog.give(mounter, Job("mounter", wire.dumps(wanted)), fds=asker.take_fds()[:1])

    def _pass(self, kind: str) -> Callable[[str], None]:
        return lambda text: self._session.journal.send(kind, self.number, text)

    def _broken_filter(self) -> bool:
        for helper in self._filters:
            if helper.failure:
                self.failure = self.failure or f"the {helper.name} failed: {helper.failure}"
            elif helper.code and helper.closed:
                number = -helper.code
                how = f"status {helper.code}"
                how = f"signal {number} ({signal.strsignal(number)})" if number > 0 else how
                self.failure = self.failure or f"the {helper.name} ended with {how}"
        return bool(self.failure)

    async def _end_processes(self) -> Mapping[str, list[int]]:
        """Returns what the first process has said. Nothing in the pen runs after this."""
        if (first := self.first) is None:
            return {}
        first.send("end")
        if not await until(lambda: first.closed, self._plan.ending_seconds):
            await until(lambda: first.closed or "ended" not in first.heard)  # it is still copying
        if not (first.closed and "ended" in first.heard):
            self._watchdog.kill(first)
            await until(lambda: first.code is not None)
        if limits := self._limits:
            if limits.closed and limits.code and self.running:
                limits = self._start_limits()  # to clear up after the one that was killed
            limits.send("finish")
            await until(lambda: limits.closed)
        self.failure = self.failure or first.failure
        debug(f"the pen reports: {', '.join(first.heard)}")
        return first.heard

    async def _end_guard(self) -> None:
        """A guard that was killed leaves its notes behind, by which a new one finishes for it."""
        for is_second in (False, True):
            if (guard := self._guard) is None:
                return
            guard.send("finish")
            await until(lambda: guard.closed or "done" in guard.heard)
            guard.close()
            if "done" in guard.heard or not self.running:
                return
            if is_second or self._watchdog.closed:
                self._pass("held")(f"{_UNCHECKED} ({guard.failure or 'its guard was killed'})")
                return
            self._watchdog.kill(guard)
            await until(lambda: guard.code is not None)  # until then, it still holds its locks
            self._start_guard()
