"""The monitor: one session, from its plan to its outcome.

The monitor is the process that the user started. It has the user's rights and terminal, and does as
little as it can with them: it checks each plan, has the watchdog start the processes that the plan
names, joins them by descriptors, and passes on what they say. It takes over this process's signals.
"""

from __future__ import annotations

import os
import time

from goosepen.base import wire
from goosepen.base.errors import Refused
from goosepen.base.loop import Loop, until
from goosepen.base.signals import signal
from goosepen.monitor.peers import Watchdog
from goosepen.monitor.planner import Planner

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    from goosepen.monitor.peers import Peer, Table
    from goosepen.monitor.pens import Pen
    from goosepen.monitor.planner import Planning
    from goosepen.monitor.terminal import Terminal
    from goosepen.policy.plans import Job, Outcome, PenPlan, SessionPlan

    # Takes "traced" and the tracer's text, or one of the gate's events and its fields.
    Listener = Callable[[str, object], None]

_FROM_JOURNAL: Table = {
    "begun": (int,),  # here and below, the number is a pen's
    "refused": (int, str),  # that pen must not start, or must end
    "say to": (int, list),
    "event": (str, dict),  # for the listener
    "question": (),  # with a socket, for the process that asks the person
    "flows": (),  # with a socket, for the flow guard
    "granted": (),
    "renewed": (int,),  # that pen's broker has let go of it
    "alarm": (str,),
    "reported": (int,),
    "done": (),
}
_FROM_CHECKPOINTS: Table = {
    "progress": (str,),
    "warning": (str,),
    "summary": (str,),
    "call": (str, str, dict),
    "typed": (str,),
    "ready": (str,),
    "done": (str,),
}
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
_MOST_WARNINGS = 20


class NoSession(Exception):
    """The command line asks for something else, such as its help."""


def run(
    planning: Planning,
    *,
    last_act: bool = False,
    preload: bool = False,
    owner: int | None = None,
    listener: Listener | None = None,
) -> Outcome:
    """Raises Refused if there can be no plan, and NoSession if none was wanted.

    The command runs on descriptors 0, 1 and 2. With `last_act`, only it keeps stdin and stdout.
    The session ends if the process `owner` does.
    With `preload`, no helper starts before `planning` calls `planner.preload`, or returns.
    """
    session = Session(planning, listener, preload)
    try:
        if owner:
            from goosepen.base.portable import watch_end

            session.loop.readers[watch_end(owner)] = lambda: os._exit(1)
        session.loop.run(session.run(last_act))
    finally:
        session.close()
    if session.outcome is None:
        raise NoSession
    return session.outcome


class Session:
    def __init__(self, planning: Planning, listener: Listener | None, preload: bool) -> None:
        ignored = (n for n in signal.valid_signals() if signal.getsignal(n) == signal.SIG_IGN)
        self.ignored_signals = [n for n in ignored if n not in _IGNORED_BY_PYTHON]
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        self.id, self.loop, self._listener = os.urandom(6).hex(), Loop(), listener
        self.watchdog = Watchdog(self.loop)
        self._planner = Planner(self.loop, self.watchdog, planning, self.id)
        self._early: dict[str, Peer] = {}
        if preload:
            self._planner.on["preload"] = self._preload
        else:
            self._start_early()
        self.journal: Peer  # once there is a plan
        self.pens: dict[int, Pen] = {}
        self.plans: dict[str, PenPlan] = {}  # for each next start of a pen, by its label
        self.terminal: Terminal | None = None
        self.outcome: Outcome | None = None
        self._plan: SessionPlan | None = None
        self._checkpoints: Peer | None = None
        self._steps: list[int] = []
        self._warnings: list[str] = []
        self._count = 0

    def _preload(self) -> None:
        del self._planner.on["preload"]
        self.watchdog.send("preload")
        self._start_early()

    def _start_early(self) -> None:
        """These load their code while the planner works."""
        for name in ("guard", "pen", "journal", "checkpoints"):
            self._early[name] = self.watchdog.start(name, {})

    async def run(self, last_act: bool) -> None:
        refusal = None
        try:
            await self._run(last_act)
        except Refused as error:
            refusal = error
        for helper in self._planner.helpers:
            helper.send("finish")
        await until(lambda: all(helper.closed for helper in self._planner.helpers))
        if refusal:
            raise refusal

    async def _run(self, last_act: bool) -> None:
        from goosepen.base.files import to_null
        from goosepen.monitor.jobs import JobControl
        from goosepen.monitor.pens import Pen

        if (plan := await self._planner.plan()) is None:
            return
        self._plan, siblings = plan, filter(None, (plan.shell, *plan.extensions.values()))
        self.plans = {each.label: each for each in (plan.main, *siblings)}
        self._start_journal(plan)
        fds = self._streams() | {str(fd): fd for fd in plan.main.inherited}
        if last_act:
            to_null(0, 1)
        main, agent = Pen(self, plan.main, fds), None
        if plan.shell:
            from goosepen.monitor.requests import Agent

            fds[str(plan.descriptors[0])], requests = self.message_pair()
            if plan.checkpoints:
                fds[str(plan.descriptors[1])], *self._steps = self.message_pair()
            agent = Agent(self, plan, requests, main)
        starting = [main.start(), *([agent.start()] if agent else [])]
        await self.loop.all_of(starting)
        await self._hear_checkpoints("ready")
        for helper in self._planner.helpers:
            helper.send("agent", main.first.heard.get("held", [0])[0] if main.first else 0)

        self._planner.end()
        while self._early:  # one that has had no job has not been confined
            self.watchdog.kill(self._early.popitem()[1])
        jobs, grants = JobControl(self, main), None
        if plan.main.gate or plan.main.recipe or agent:
            from goosepen.monitor.grants import Grants

            grants = Grants(self, agent)
        main.go(in_front=jobs.begin())
        await main.follow()
        if grants:
            grants.close()
        self.journal.send("over", 0)  # so it withdraws its questions
        outcome = await main.end()
        await until(lambda: not (self.terminal and self.terminal.lent))
        outcome = outcome.replace(interrupted=jobs.end(outcome))
        if self.terminal and self.terminal.complaints.kept:
            self.journal.send("errors", 1, os.fsdecode(self.terminal.complaints.kept))
        if agent:
            await agent.end()
        if self._checkpoints:
            self._checkpoints.send("end")
            await self._hear_checkpoints("done")
        self.outcome = await main.report(outcome)
        self.journal.send("close")
        await until(lambda: self.journal.closed or "done" in self.journal.heard)
        self._say_warnings()

    def close(self) -> None:
        if self.terminal:
            self.terminal.close()
        self.watchdog.close_all()
        self._planner.end()
        if self._plan is None:  # this process may go on to become another program
            os.waitpid(self.watchdog.pid, 0 if "plan" in self._planner.heard else os.WNOHANG)

    def enrol(self, pen: Pen) -> int:
        self._count += 1
        self.pens[self._count] = pen
        return self._count

    def started(self, name: str, table: Table, beside: Peer | None = None) -> Peer:
        peer = self._early.pop(name, None) or self.watchdog.start(name, table, beside)
        peer.table = table
        return peer

    def record(self, pen: Pen, kind: str, fields: Mapping[str, object]) -> None:
        self.journal.send("record", pen.number, kind, fields)

    def tracing(self, pen: Pen) -> Callable[[str], None]:
        if listener := self._listener:
            return lambda text: listener("traced", text)
        return lambda text: self.journal.send("traced", pen.number, text)

    def files_are_ready(self, pen: Pen) -> None:
        """The first checkpoint is taken while the backend builds the main pen."""
        if self._plan and self._plan.checkpoints and pen.number == 1 and not self._checkpoints:
            self._start_checkpoints(self._plan.checkpoints, self._steps)

    async def cover(self, paths: list[str], rules: str = "") -> None:
        """Have checkpoints cover these too. `rules` are those of the pen that is to write them."""
        if (old := self._checkpoints) and self._plan and (job := self._plan.checkpoints):
            job = job.replace(read=(*job.read, *map(os.path.dirname, paths)))  # it narrows this
            self._plan, (first, second) = self._plan.replace(checkpoints=job), wire.pair()
            old.send("hand over", fds=[first])
            new = self._start_checkpoints(job, [second], paths, rules or self._plan.main.rules)
            await until(lambda: "ready" in new.heard or new.closed)

    def _start_checkpoints(self, job: Job, fds: list[int], *more: object) -> Peer:
        peer = self._checkpoints = self.started("checkpoints", _FROM_CHECKPOINTS)
        peer.on["call"] = lambda *call: self.journal.send("call", 1, *call)
        peer.on["typed"] = lambda text: self.journal.send("typed", 1, text)
        peer.on["warning"] = self._warn
        peer.on["progress"] = self._show_progress
        return self.watchdog.give(peer, job, *more, fds=fds)

    @staticmethod
    def message_pair() -> tuple[int, int]:
        from goosepen.base.portable import message_pair

        first, second = message_pair()
        return first.detach(), second.detach()

    def _streams(self) -> dict[str, int]:
        """No pen gets the user's terminal. In its place, it has one of its own."""
        fds = {str(fd): os.dup(fd) for fd in (0, 1, 2)}
        if (outer := _users_terminal()) is not None:
            from goosepen.monitor.terminal import Terminal

            self.terminal = Terminal(self.loop, self.watchdog, outer)
            fds["terminal"] = os.dup(self.terminal.inner)
            for fd in filter(self.terminal.is_outer, (0, 1, 2)):
                os.dup2(self.terminal.inner, fds[str(fd)], inheritable=False)
        return fds

    def _start_journal(self, plan: SessionPlan) -> None:
        journal = self.journal = self.started("journal", _FROM_JOURNAL)
        journal.on |= {
            "begun": lambda number: setattr(self.pens[number], "begun", True),
            "refused": self._refuse,
            "say to": self._say_to,
            "event": lambda kind, fields: self._listener and self._listener(kind, fields),
            "question": lambda: self.loop.start(self._ask(journal.take_fds()[:1], plan)),
            "flows": lambda: self._start_flows(plan.journal.replace(helper="flows")),
            "renewed": lambda number: setattr(self.pens[number], "is_let_go", True),
            "alarm": self._freeze,
            "reported": lambda number: setattr(self.pens.pop(number), "reported", True),
        }
        self.watchdog.give(journal, plan.journal, os.getpid(), self._listener is not None)

    def _start_flows(self, job: Job) -> None:
        self.watchdog.give(self.watchdog.start("flows", {}), job, fds=self.journal.take_fds()[:1])

    def _refuse(self, number: int, why: str) -> None:
        self.pens[number].failure = self.pens[number].failure or why

    def _say_to(self, number: int, lines: list[str]) -> None:
        """On an extension's stderr, which its agent shows if it fails, and may not be reading."""
        import select

        from goosepen.base.messages import text_of

        try:
            if select.select([], [fd := self.pens[number].stderr], [], 0)[1]:
                os.write(fd, text_of(*map(str, lines))[: select.PIPE_BUF])
        except OSError:
            pass  # the agent has closed it

    async def _ask(self, fds: list[int], plan: SessionPlan) -> None:
        """A client that starts an extension or an ACP agent keeps its terminal to itself."""
        from goosepen.policy.plans import Job

        def prompt(outer: int = -1, own_screen: bool = True) -> Peer:
            peer, given = self.watchdog.start("prompt", {"done": ()}), [outer] if outer >= 0 else []
            return self.watchdog.give(peer, Job("prompt", wire.dumps(own_screen)), fds=fds + given)

        terminal = None if plan.main.filters or plan.main.inherited else self.terminal
        await until(lambda: not (terminal and terminal.lent))
        if terminal and terminal.can_ask and terminal.in_front():
            await terminal.lend(prompt)
        else:
            prompt()

    def _freeze(self, what: str) -> None:
        from goosepen.monitor.alarms import freeze

        self.journal.send("record", 0, "note", {"text": freeze(self.id, what)})

    def _show_progress(self, count: str) -> None:
        if self.terminal:
            self.terminal.show_progress(f"taking a checkpoint, {int(count):,} files so far")

    def _warn(self, text: str) -> None:
        self.journal.send("record", 1, "note", {"text": text})
        self._warnings.append(text)

    async def _hear_checkpoints(self, kind: str) -> None:
        """No failure of theirs stops the command, but the user hears of it before that starts."""
        if peer := self._checkpoints:
            await until(lambda: kind in peer.heard or peer.closed)
            if self.terminal:
                self.terminal.show_progress("")
            if kind == "ready":
                if kind not in peer.heard:
                    self._checkpoints = None
                    self._warn("undo does not cover this session: its first checkpoint failed")
                self._say_warnings()
            elif kind not in peer.heard:
                for mark in peer.fds:  # its time says until when a change may be the pens'
                    os.utime(mark, (time.time(),) * 2)
                self._warnings.append("the last checkpoint was not taken; `goosepen diff` takes it")
            elif os.isatty(2):
                self._warnings += filter(None, peer.heard.get("summary", ()))

    def _say_warnings(self) -> None:
        from goosepen.base.messages import say

        for text in self._warnings[:_MOST_WARNINGS]:
            say(text)
        self._warnings = []


def _users_terminal() -> int | None:
    """The controlling one, or else one that a standard stream leads to."""
    flags = os.O_RDWR | os.O_NONBLOCK | os.O_NOCTTY
    try:
        return os.open("/dev/tty", flags)
    except OSError:
        pass
    for fd in filter(os.isatty, (0, 1, 2)):
        try:
            if not (name := os.ttyname(fd)).endswith("/ptmx"):
                return os.open(name, flags)
        except OSError:  # another user's, as after `su`
            return os.dup(fd)
    return None
