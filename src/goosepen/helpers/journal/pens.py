"""One pen, as the journal's process sees it: what it reports, and what is said about it."""

from __future__ import annotations

import time

from goosepen.base.loop import until
from goosepen.base.messages import quoted, say, text_of
from goosepen.helpers.journal.masking import Mask
from goosepen.policy.model import HIDE, PROTECT, Policy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from goosepen.helpers.asking.askers import Asker
    from goosepen.helpers.denials import Denials
    from goosepen.helpers.denials.denial import Denial
    from goosepen.helpers.journal.brokers import BrokerEvents
    from goosepen.helpers.journal.entry import Session
    from goosepen.helpers.journal.interface import Report
    from goosepen.helpers.journal.network import GateEvents
    from goosepen.helpers.journal.writer import Fields
    from goosepen.policy.plans import Outcome

LONGEST_TEXT, _LONGEST_LINE, _MOST_LINES = 4096, 1024, 24
_MOST_HOSTS_TOLD, _MOST_WRITES_TOLD = 5, 10
_BESIDE = ("name", "address")  # what a gate may know of a target
# The journal's last `exit` or `failure` is the session's own.
_OF_A_SIBLING = {"exit": "pen_exit", "failure": "pen_failure"}


class Pen:
    def __init__(self, session: Session, number: int, report: Report) -> None:
        self.session, self.number, self.report = session, number, report
        policy = report.policy
        secrets = {secret.name for secret in policy.secrets} if policy else set()
        self.mask = Mask(policy.given if policy else {}, secrets)
        self.notes: dict[str, None] = {}  # for when it has ended
        self.gate: GateEvents | None = None
        self.broker: BrokerEvents | None = None
        self._denials: Denials | None = None
        self._refused_hosts: set[str] = set()
        self._refused_writes: dict[str, None] = {}
        self._offering = 0
        self.started, self.is_over = time.time(), False

    @property
    def asker(self) -> Asker:
        return self.session.asker_of(self)

    def begin(self, fds: dict[str, int]) -> None:
        report, policy = self.report, self.report.policy
        if report.label and policy and not report.records:
            self.record("pen_policy", self._summary(policy))
        for kind, fields in report.records:
            self.record(kind, fields)
        for lines in report.messages:
            self.tell(*lines)
        if "gate" in fds:
            from goosepen.helpers.journal.network import GateEvents

            self.gate = GateEvents(self.session.loop, fds["gate"], self._at_gate)
        if policy and (report.label or report.renewable):  # it may have been allowed more
            if (rules := self.asker.rules) and self.gate:
                self.gate.grant(rules)
        if report.brokered and policy and "broker" in fds:
            from goosepen.helpers.journal.brokers import BrokerEvents

            self.broker = BrokerEvents(self, fds["broker"], report.brokered, policy)
        if policy and policy.trace and not self.session.forwards:
            from goosepen.helpers.denials import Denials

            self._denials = Denials(policy)

    def record(self, kind: str, fields: Fields) -> None:
        """The session's own mask may not know a sibling's secrets, so they are taken out here."""
        if label := self.report.label:
            masks = {"host": self.mask.host, "text": self.mask.ends}
            clean = {
                name: masks.get(name, self.mask.text)(value, LONGEST_TEXT)
                if isinstance(value, str)
                else value
                for name, value in fields.items()
            }
            kind, fields = _OF_A_SIBLING.get(kind, kind), {"pen": label, **clean}
        self.session.record(kind, fields)

    def tell(self, *lines: str, unless: Callable[[], bool] | None = None) -> None:
        if not (label := self.report.label):
            if lines:
                say(*lines)
        elif lines:
            if label.startswith("extension") and label not in lines[0]:
                lines = (f"{label}: {lines[0]}", *lines[1:])
            masked = [self.mask.message(line, _LONGEST_LINE) for line in lines[:_MOST_LINES]]
            if label.startswith("extension"):  # an agent shows its stderr if it fails
                self.session.monitor.send("say to", self.number, masked)
            self.session.say_at_the_end(masked, unless)

    def traced(self, text: str) -> None:
        if self._denials and (refusal := self._denials.add(text)) and not self.report.advice:
            self.record("refusal", refusal)

    def refused(self, denial: Denial) -> None:
        """One that an error message has shown."""
        self.record("refusal", denial.record())
        if denial.what != "read" and len(self._refused_writes) < _MOST_WRITES_TOLD:
            self._refused_writes[denial.subject] = None
            how = f"; to allow it, pass {denial.grant}" if denial.grant else ""
            if denial.grant and self.report.advice:
                how = f"; to allow it: {self.report.advice.granting(str(denial.grant))}"
            who = f"{self.report.label}: " if self.report.advice and self.report.label else ""
            line = f"{who}refused to {denial.what} {quoted(denial.subject)}: {denial.reason}{how}"
            grant = denial.grant
            self.session.say_at_the_end(
                [self.mask.message(line, _LONGEST_LINE)],
                unless=lambda: bool(grant and self.asker.was_given(grant.flag, grant.value)),
            )

    async def explain(
        self, command: str, output: str, wants: Callable[[], bool], *, failed: bool
    ) -> str:
        """For the model, after a command or a tool call."""
        for gate in filter(None, (pen.gate for pen in self.asker.pens)):
            gate.catch_up()
        lines = await self.asker.explainer.explain(
            command, output, self._while(wants), failed=failed
        )
        return "".join(text_of(self.mask.message(line, _LONGEST_LINE)).decode() for line in lines)

    def offer_held(self) -> None:
        """Only with `--ask`, since nothing waits for a held change."""

        async def offer() -> None:
            await self.asker.held(time.time())
            self._offering -= 1

        if self.report.policy and self.report.policy.asks and not self.report.advice:
            self._offering += 1
            self.session.loop.start(offer())

    def _while(self, wants: Callable[[], bool]) -> Callable[[], bool]:
        return lambda: wants() and not self.session.is_over

    async def _ask_about_host(self, gate: GateEvents, kind: str, fields: Fields) -> None:
        from goosepen.policy.hosts import BadHost, canonical, join, parse_target

        try:
            target = parse_target(join(str(fields.get("host")), int(fields.get("port") or 0)))
            name, address = (canonical(str(fields[k])) if k in fields else "" for k in _BESIDE)
        except BadHost:
            return  # a gate that errs gets no answer
        if self.broker:
            self.broker.catch_up()
        wants = self._while(lambda: not self.is_over)
        if rule := str(fields.get("rule", "")):
            gate.answer(rule, *await self.asker.request(rule, wants))
        elif kind == "ask":
            why = await self.session.flows.origin(target) if self.session.flows else []
            gate.answer(target, *await self.asker.host(target, name, address, wants, why))
        elif self.session.flows:
            gate.answer(target, (), await self.session.flows.host(self, target, wants))

    async def end(self, outcome: Outcome, ran: bool) -> None:
        report, summary, self.is_over = self.report, [], True
        await until(lambda: not self._offering)
        if self.broker:
            await self.broker.close()
        if self.gate:  # only a command that ended of its own accord is waited for
            drain = outcome.code >= 0 and not outcome.out_of_time
            # A flag gives an extension nothing, and it has had advice of its own.
            summary = await self.gate.close(drain=drain, with_flags=not report.advice)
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
        if kind in ("ask", "check") and self.gate:
            self.session.loop.start(self._ask_about_host(self.gate, kind, fields))
            return
        self.record(kind, {"what": "connection", **fields} if kind == "refusal" else fields)
        if self.session.forwards:
            self.session.monitor.send("event", kind, fields)
        if kind == "secret" and self.report.brokered:
            self.asker.swapped.add(str(fields.get("name")))
        if kind == "refusal" and "host" in fields:
            from goosepen.helpers.journal.network import target_of
            from goosepen.policy import telemetry
            from goosepen.policy.hosts import granting, join

            host, flag = join(str(fields["host"]), int(fields.get("port") or 0)), fields.get("flag")
            if self.report.brokered and telemetry.has(str(fields["host"])):
                return  # nothing needs mending
            self.asker.explainer.refused_host(host, str(fields.get("reason")), str(flag or ""))
            is_new = host not in self._refused_hosts and len(self._refused_hosts) < _MOST_HOSTS_TOLD
            if self.report.advice and flag and is_new:
                self._refused_hosts.add(host)
                target = target_of(fields)
                self.tell(
                    self.report.advice.refused_host(host),
                    unless=lambda: bool(target and granting(target, self.asker.rules)),
                )

    def _summary(self, policy: Policy) -> Fields:
        asked = [r for r in policy.rules.values() if r.asked and r.kind not in (HIDE, PROTECT)]
        hosts = " ".join(map(str, policy.hosts or ["closed"]))
        return {
            "command": " ".join(self.mask.words(self.report.command, LONGEST_TEXT)),
            "paths": ", ".join(f"{rule.kind} {rule.path}" for rule in asked),
            "network": "open" if policy.shares_network else hosts,
            "uses": " ".join(map(str, policy.secrets)),
            "spawn": policy.spawn,
        }
