"""The journal's process. It hears all that a session's pens, gates and brokers report.

It takes the secrets out of that, writes the journal, and words what the user is told. Since it has
both secrets and a pen's text, it can write nothing but the journal and the pins. What concerns the
main pen is said at once. What concerns a sibling is said at the end, since the agent has the
terminal until then.
"""

from __future__ import annotations

import os

from goosepen.base import wire
from goosepen.base.errors import Refused
from goosepen.base.loop import Loop, until
from goosepen.base.messages import say
from goosepen.base.version import __version__
from goosepen.helpers.journal.interface import Report
from goosepen.helpers.journal.masking import Mask
from goosepen.helpers.journal.writer import Journal
from goosepen.policy.model import HIDE, PROTECT, Policy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from goosepen.helpers.denials import Denials
    from goosepen.helpers.journal.brokers import BrokerEvents
    from goosepen.helpers.journal.network import GateEvents
    from goosepen.helpers.journal.writer import Fields
    from goosepen.policy.plans import Outcome

_LONGEST_TEXT, _LONGEST_LINE, _MOST_LINES, _MOST_TOLD = 4096, 1024, 24, 60
_MOST_ALARMS, _MOST_HOSTS_TOLD = 1000, 5
# The journal's last `exit` or `failure` is the session's own.
_OF_A_SIBLING = {"exit": "pen_exit", "failure": "pen_failure"}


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
        self._for_the_end: dict[Sequence[str], None] = {}
        self._alarms: set[str] | None = None  # those heard, if the session freezes on one
        self._closed = False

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

    def say_at_the_end(self, lines: Sequence[str]) -> None:
        if len(self._for_the_end) < _MOST_TOLD:
            self._for_the_end[tuple(lines)] = None

    def on_begin(self, number: int, sealed: str, rules: str, names: list[str]) -> None:
        report: Report = wire.loads(sealed, trusted=True)
        if report.policy:
            report = report.replace(
                policy=report.policy.replace(rules=wire.loads(rules, trusted=True))
            )
        pen = self._pens[number] = Pen(self, number, report)
        try:
            if report.policy and not report.label:
                self._journal = Journal(
                    report.policy,
                    report.command,
                    _free_name(report, report.policy, self._pid),
                    __version__,
                    own_work=report.own_work,
                    pid=self._pid,
                )
                self._alarms = set() if report.policy.freeze_on_alarm else None
            pen.begin(dict(zip(names, self._fds, strict=True)))
        except Refused as error:
            self.monitor.send("refused", number, str(error))
        else:
            self.monitor.send("begun", number)

    def on_record(self, number: int, kind: str, fields: Fields) -> None:
        (self._pens.get(number) or self).record(kind, fields)

    def on_command(self, number: int, text: str) -> None:
        self.record("command", {"pen": "shell", "text": text})

    def on_request(self, number: int, why: str, at_the_end: str) -> None:
        """One of the agent's, which was refused."""
        self._agent.record("refusal", {"what": "request", "reason": why})
        if at_the_end:
            self._agent.tell(at_the_end)

    def on_call(self, number: int, tool: str, subject: str, refusal: dict[str, str]) -> None:
        if tool != "shell" and "__" not in tool:  # those are heard as requests, and by a broker
            self.record("call", {"pen": "agent", "tool": tool, "arguments": subject})
        if refusal:
            from goosepen.helpers.goose.refusals import Refusal

            self._agent.record("refusal", Refusal(**refusal).denial().record())

    def on_tell(self, number: int, text: str) -> None:
        self._pens[number].tell(text)

    def on_held(self, number: int, text: str) -> None:
        self._pens[number].record("note", {"text": text})
        say(self._pens[number].mask.message(text, _LONGEST_TEXT))

    def on_note(self, number: int, text: str) -> None:
        self._pens[number].notes[text] = None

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
        for lines in self._for_the_end:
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


class Pen:
    def __init__(self, session: Session, number: int, report: Report) -> None:
        self.session, self.number, self._report = session, number, report
        policy = report.policy
        secrets = {secret.name for secret in policy.secrets} if policy else set()
        self.mask = Mask(policy.given if policy else {}, secrets)
        self.notes: dict[str, None] = {}  # for when it has ended
        self.gate: GateEvents | None = None
        self._broker: BrokerEvents | None = None
        self._denials: Denials | None = None
        self._refused_hosts: set[str] = set()

    def begin(self, fds: dict[str, int]) -> None:
        report, policy = self._report, self._report.policy
        if report.label and policy and not report.records:
            self.record("pen_policy", self._summary(policy))
        for kind, fields in report.records:
            self.record(kind, fields)
        for lines in report.messages:
            self.tell(*lines)
        if "gate" in fds:
            from goosepen.helpers.journal.network import GateEvents

            self.gate = GateEvents(self.session.loop, fds["gate"], self._at_gate)
        if report.brokered and policy and "broker" in fds:
            from goosepen.helpers.journal.brokers import BrokerEvents

            self._broker = BrokerEvents(self, fds["broker"], report.brokered, policy)
        if policy and policy.trace and not self.session.forwards:
            from goosepen.helpers.denials import Denials

            self._denials = Denials(policy)

    def record(self, kind: str, fields: Fields) -> None:
        """The session's own mask may not know a sibling's secrets, so they are taken out here."""
        if label := self._report.label:
            masks = {"host": self.mask.host, "text": self.mask.ends}
            clean = {
                name: masks.get(name, self.mask.text)(value, _LONGEST_TEXT)
                if isinstance(value, str)
                else value
                for name, value in fields.items()
            }
            kind, fields = _OF_A_SIBLING.get(kind, kind), {"pen": label, **clean}
        self.session.record(kind, fields)

    def tell(self, *lines: str) -> None:
        if not (label := self._report.label):
            if lines:
                say(*lines)
        elif lines:
            if label.startswith("extension") and label not in lines[0]:
                lines = (f"{label}: {lines[0]}", *lines[1:])
            masked = [self.mask.message(line, _LONGEST_LINE) for line in lines[:_MOST_LINES]]
            if label.startswith("extension"):  # an agent shows its stderr if it fails
                self.session.monitor.send("say to", self.number, masked)
            self.session.say_at_the_end(masked)

    def traced(self, text: str) -> None:
        if self._denials and (refusal := self._denials.add(text)) and not self._report.advice:
            self.record("refusal", refusal)

    async def end(self, outcome: Outcome, ran: bool) -> None:
        report, summary = self._report, []
        if self._broker:
            await self._broker.close()
        if self.gate:  # only a command that ended of its own accord is waited for
            summary = await self.gate.close(drain=outcome.code >= 0 and not outcome.out_of_time)
        if outcome.failure:
            self.record("failure", {"reason": outcome.failure})
        else:
            killed_by = -outcome.code if outcome.code < 0 else None
            how = {
                "status": outcome.status,
                "signal": killed_by,
                "out_of_time": outcome.out_of_time,
            }
            self.record("exit", how)
        for note in self.notes:
            self.record("note", {"text": note})
            self.tell(note)
        self.tell(*summary)
        if outcome.failure or outcome.status or self._denials:
            from goosepen.helpers.journal import endings

            for lines in endings.messages(report, outcome, ran, self._denials):
                self.tell(*lines)

    def _at_gate(self, kind: str, fields: Fields) -> None:
        self.record(kind, {"what": "connection", **fields} if kind == "refusal" else fields)
        if self.session.forwards:
            self.session.monitor.send("event", kind, fields)
        if (advice := self._report.advice) and kind == "refusal" and "flag" in fields:
            from goosepen.policy.hosts import join

            host = join(str(fields.get("host")), int(fields.get("port") or 0))
            if host not in self._refused_hosts and len(self._refused_hosts) < _MOST_HOSTS_TOLD:
                self._refused_hosts.add(host)
                self.tell(advice.refused_host(host))

    def _summary(self, policy: Policy) -> Fields:
        asked = [r for r in policy.rules.values() if r.asked and r.kind not in (HIDE, PROTECT)]
        hosts = " ".join(map(str, policy.hosts or ["closed"]))
        return {
            "command": " ".join(self.mask.words(self._report.command, _LONGEST_TEXT)),
            "paths": ", ".join(f"{rule.kind} {rule.path}" for rule in asked),
            "network": "open" if policy.shares_network else hosts,
            "uses": " ".join(map(str, policy.secrets)),
            "spawn": policy.spawn,
        }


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
