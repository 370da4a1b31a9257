"""The journal's process. It hears all that a session's pens, gates and brokers report.

It takes the secrets out of that, writes the journal, and words what the user is told. Since it has
both secrets and a pen's text, it can write only the journal, the pins, and the files that
extensions hand to the agent. What concerns the main pen is said at once. What concerns a sibling is
said at the end, since the agent has the terminal until then.
"""

from __future__ import annotations

import os

from goosepen.base import wire
from goosepen.base.errors import Refused
from goosepen.base.loop import Loop, until
from goosepen.base.messages import say
from goosepen.base.version import __version__
from goosepen.helpers.journal.interface import Report
from goosepen.helpers.journal.pens import LONGEST_TEXT, Pen
from goosepen.helpers.journal.writer import Journal
from goosepen.policy.model import Policy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable, Sequence

    from goosepen.helpers.asking.askers import Asker
    from goosepen.helpers.asking.waiting import Waiting
    from goosepen.helpers.journal.flows import Flows
    from goosepen.helpers.journal.writer import Fields
    from goosepen.policy.allowed import Right
    from goosepen.policy.hosts import HostRule
    from goosepen.policy.plans import Outcome

    Grant = tuple[Sequence[Right], Sequence[HostRule], str]  # and for how long

_MOST_TOLD = 60
_MOST_ALARMS, _MOST_EXPLAINED = 1000, 64


def main(monitor: wire.Channel, job: None, fds: list[int], pid: int, forwards: bool) -> None:
    """With `forwards`, the gate's events also go to the monitor."""
    session = Session(monitor, pid, forwards)
    session.loop.run(session.serve())


class Session:
    """Each `on_` method is a message from the monitor. Its first value is a pen's number."""

    def __init__(self, monitor: wire.Channel, pid: int, forwards: bool) -> None:
        self.monitor, self.loop, self.forwards, self._pid = monitor, Loop(), forwards, pid
        self._journal: Journal | None = None
        self._pens: dict[int, Pen] = {}
        self._agent = Pen(self, 0, Report("agent"))
        self._for_the_end: dict[Sequence[str], Callable[[], bool] | None] = {}
        self._alarms: set[str] | None = None  # those heard, if the session freezes on one
        self._askers: dict[str, Asker] = {}  # by the label of their pens
        self._before_its_start: dict[str, list[Grant]] = {}  # by an extension's label
        self._waiting: Waiting | None = None
        self.flows: Flows | None = None
        self._explaining = 0
        self._handing: Policy | None = None  # of an extension whose /tmp is to be removed
        self._closed = self.is_over = False

    async def serve(self) -> None:
        self.loop.readers[self.monitor.fileno()] = self._receive
        if self.monitor.waiting:
            self._receive()
        await until(lambda: self._closed)

    def record(self, kind: str, fields: Fields) -> None:
        if self._journal:
            self._journal.record(kind, fields)
        # The same alarm again would undo the user's `resume`.
        if self._alarms is not None and kind in ("alarm", "stray"):
            if (alarm := repr(fields)) not in self._alarms:
                if len(self._alarms) < _MOST_ALARMS:
                    self._alarms.add(alarm)
                stray = "a stand-in went to the wrong host"
                what = stray if kind == "stray" else f"a {fields.get('what')} has changed"
                self.monitor.send("alarm", what)

    def say_at_the_end(
        self, lines: Sequence[str], unless: Callable[[], bool] | None = None
    ) -> None:
        if len(self._for_the_end) < _MOST_TOLD:
            self._for_the_end[tuple(lines)] = unless

    def asker_of(self, pen: Pen) -> Asker:
        from goosepen.helpers.asking.askers import Asker
        from goosepen.helpers.asking.waiting import Waiting

        self._waiting = self._waiting or Waiting(
            self.loop, lambda: wire.ask_for_line(self.monitor, "question")
        )
        label = pen.report.label
        asker = self._askers[label] = self._askers.get(label) or Asker(self._waiting, pen)
        if pen not in asker.pens:
            asker.pens = [*(each for each in asker.pens if not each.is_over), pen]
        for grant in self._before_its_start.pop(label, ()):
            asker.granted(*grant)
        return asker

    def on_begin(self, number: int, sealed: str, rules: str, names: list[str]) -> None:
        report: Report = wire.loads(sealed, trusted=True)
        if report.policy:
            report = report.replace(
                policy=report.policy.replace(rules=wire.loads(rules, trusted=True))
            )
        pen = self._pens[number] = self._pens.get(number) or Pen(self, number, report)
        if report.brokered and report.brokered.handover:
            self._handing = report.policy
        pen.report = report  # an extension may be started anew
        try:
            if report.policy and not (report.label or self._journal):
                self._journal = Journal(
                    report.policy,
                    report.command,
                    _free_name(report, report.policy, self._pid),
                    __version__,
                    own_work=report.own_work,
                    pid=self._pid,
                )
                self._alarms = set() if report.policy.freeze_on_alarm else None
            if report.flows and not self.flows:
                from goosepen.helpers.journal.flows import Flows

                self.flows = Flows(self, report.flows)
            if self.flows:
                self.flows.begin(pen)
            pen.begin(dict(zip(names, self._fds, strict=True)))
        except Refused as error:
            self.monitor.send("refused", number, str(error))
        else:
            self.monitor.send("begun", number)

    def on_record(self, number: int, kind: str, fields: Fields) -> None:
        (self._pens.get(number) or self).record(kind, fields)

    def on_command(self, number: int, text: str) -> None:
        self.record("command", {"pen": "shell", "text": text})
        if shell := self._askers.get("shell"):
            shell.begin(text)

    def on_typed(self, number: int, text: str) -> None:
        if self.flows:
            self.flows.typed(text)

    def on_check(self, number: int, text: str) -> None:
        """A shell command is about to start, and its shim waits to hear that it may."""

        async def check(shell: Pen, wants: Callable[[], bool]) -> str:
            return (self.flows and await self.flows.command(shell, text, wants)) or "."

        self.loop.start(self._answer_shim(self._fds[0], check))

    def on_ended(self, number: int, text: str) -> None:
        """A shell command has ended, and its shim waits to hear what it was refused."""
        status, command, output = f"{text}\0\0".split("\0", 2)

        async def explain(shell: Pen, wants: Callable[[], bool]) -> str:
            return await shell.explain(command, output, wants, failed=status != "0")

        if self.flows and (shell := self._askers.get("shell")):
            self.flows.saw_output(shell.pen, command, output.removesuffix("\0\0"))
        self.loop.start(self._answer_shim(self._fds[0], explain))

    async def _answer_shim(
        self, shim: int, answer: Callable[[Pen, Callable[[], bool]], Awaitable[str]]
    ) -> None:
        readers, shell = self.loop.readers, self._askers.get("shell")
        self._explaining += 1
        readers[shim] = lambda: readers.pop(shim)  # it has hung up
        if shell and self._explaining <= _MOST_EXPLAINED:
            told = await answer(shell.pen, lambda: shim in readers and not self.is_over)
            try:
                os.set_blocking(shim, False)
                os.write(shim, told.encode() + b"\0")
            except OSError:
                pass  # it has gone
        self._explaining -= 1
        readers.pop(shim, None)
        os.close(shim)

    def on_granted(
        self, number: int, label: str, rights: list[list[str]], sealed: str, scope: str
    ) -> None:
        """Goose's own pen has the same hosts as its shell."""
        rules = wire.loads(sealed, trusted=True)
        main, given = self._pens[1].asker, [(flag, value) for flag, value in rights]
        if asker := self._askers.get(label):
            asker.granted(given, rules, scope)
        elif given:
            self._before_its_start.setdefault(label, []).append((given, rules, scope))
        if label == "shell":
            main.granted((), rules, scope)
        self.monitor.send("granted")

    def on_renew(self, number: int) -> None:
        if broker := self._pens[number].broker:
            self.loop.start(broker.renew(self._fds))

    def on_over(self, number: int) -> None:
        self.is_over = True

    def on_request(self, number: int, why: str, at_the_end: str) -> None:
        """One of the agent's, which was refused."""
        self._agent.record("refusal", {"what": "request", "reason": why})
        if at_the_end:
            self._agent.tell(at_the_end)

    def on_call(self, number: int, tool: str, subject: str, refusal: dict[str, str]) -> None:
        if tool != "shell" and "__" not in tool:  # those are heard as requests, and by a broker
            self.record("call", {"pen": "agent", "tool": tool, "arguments": subject})
        if self.flows:
            self.flows.saw_call(tool)
        if refusal:
            from goosepen.helpers.goose.refusals import Refusal

            self._agent.refused(Refusal(**refusal).denial())

    def on_tell(self, number: int, text: str) -> None:
        self._pens[number].tell(text)

    def on_held(self, number: int, text: str) -> None:
        self._pens[number].record("note", {"text": text})
        say(self._pens[number].mask.message(text, LONGEST_TEXT))
        self._pens[number].offer_held()

    def on_note(self, number: int, text: str) -> None:
        self._pens[number].notes[text] = None

    def on_errors(self, number: int, text: str) -> None:
        if (report := self._pens[number].report).lists_refusals and report.policy:
            from goosepen.helpers.asking import failures

            said = (text, report.policy, report.command[-1])
            for denial in failures.refused(*said, failed=False, scratch=report.scratch):
                self._pens[number].refused(denial)

    def on_traced(self, number: int, text: str) -> None:
        self._pens[number].traced(text)

    def on_end(self, number: int, outcome: Outcome, ran: bool) -> None:
        async def end() -> None:
            await self._pens[number].end(outcome, ran)
            del self._pens[number]
            self.monitor.send("reported", number)

        self.loop.start(end())

    def on_hurry(self, number: int) -> None:
        if number in self._pens and (gate := self._pens[number].gate):
            gate.hurry()

    def on_close(self) -> None:
        if self._handing:
            from goosepen.helpers.journal import handing

            handing.clear(self._handing.folders, self._handing.session)
        for lines, unless in self._for_the_end.items():
            if not (unless and unless()):
                say(*lines)
        for note in self._journal.close() if self._journal else ():
            say(note)
        self.monitor.send("done")
        self._closed = True

    def _receive(self) -> None:
        while True:
            kind, values, self._fds = self.monitor.receive()
            if not kind:
                os._exit(0)  # the monitor was killed, and the journal shows that by having no end
            if kind in ("begin", "close", "record") or values[0] in (0, *self._pens):
                getattr(self, f"on_{kind}")(*values)
            if not self.monitor.waiting:
                return


def _free_name(report: Report, policy: Policy, pid: int) -> str | None:
    if report.name and report.any_name:
        from goosepen.helpers.journal import lines, names

        try:
            names.Claim(lines.folder_of(policy.folders), report.name).release()
        except Refused:
            return f"{report.name}-{pid}"
        except OSError:
            pass  # there can be no journal, which is said later
    return report.name
