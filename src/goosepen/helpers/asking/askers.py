"""One pen's side of asking, for as long as the session lasts, however often the pen is started.

An asker knows what the person has allowed and refused. It decides whether a want is worth a
question, so that questions stay few.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from goosepen.base.errors import Refused
from goosepen.base.messages import quoted
from goosepen.base.paths import follow, within
from goosepen.helpers.asking.explaining import Explainer, as_flags
from goosepen.helpers.asking.question import (
    ALWAYS,
    MOST_IN_A_COMMAND,
    MOST_NOES,
    MOST_NOES_IN_A_ROW,
    NO,
    NOBODY,
    ONCE,
    OTHER,
    REQUEST,
    SECONDS,
    SESSION,
    SILENCE,
    WITHDRAWN,
    Question,
)
from goosepen.helpers.asking.waiting import Waiting
from goosepen.policy import allowed, hosts, telemetry
from goosepen.policy.cautions import caution
from goosepen.policy.hosts import HostRule, Target
from goosepen.policy.model import OFF, Policy

if TYPE_CHECKING:
    from goosepen.helpers.flows.holds import Hold
    from goosepen.helpers.journal.pens import Pen
    from goosepen.policy.allowed import Right

    Wants = Callable[[], bool]

PAUSE_SECONDS = 60  # after the noes in a row, unless the next command comes sooner
_LONGEST_COMMAND = 300
_ELSEWHERE = "to be asked, the user runs `goosepen ask` in another terminal"
_WHY_NOT = {
    NO: "the user said no",
    OTHER: "the user said no",
    SILENCE: f"nobody answered in {SECONDS:g} s",
    NOBODY: f"nobody is there to ask; {_ELSEWHERE}",
    WITHDRAWN: "the command ended first",
}
_TOO_MANY = "there have been too many questions"


class Asker:
    def __init__(self, waiting: Waiting, pen: Pen) -> None:
        self._waiting, self.pens, self.label = waiting, [pen], pen.report.label
        self._first = pen
        self.rules: tuple[HostRule, ...] = ()  # that the person has added
        self._rights: set[Right] = set(pen.report.always)
        self._for_this_command: tuple[HostRule, ...] = ()
        self._under_way: object = None  # tells one command from the next
        self._passed: set[Right] = set()  # by the flow guard, for this command
        self._for_held_call: tuple[str, tuple[HostRule, ...]] | None = None  # see `call_began`
        self._refusals: dict[object, str] = {}  # the answer, by what was asked
        self._refused_hosts: set[Right] = set()
        self.explainer = Explainer(self)
        self.during, self._held_since = "", pen.started
        self._asked = self._noes_in_a_row = self._noes = 0
        self.swapped: set[str] = set()  # the secrets that its gates have put into a request
        self._last_no = 0.0
        if not (self.label or pen.report.brokered):
            self.during = " ".join(map(quoted, pen.mask.words(pen.report.command, 1000)))

    @property
    def pen(self) -> Pen:
        """The latest, which has the most rights."""
        return next((pen for pen in reversed(self.pens) if not pen.is_over), self.pens[-1])

    @property
    def policy(self) -> Policy:
        assert self.pen.report.policy
        return self.pen.report.policy

    def begin(self, command: str) -> None:
        """A shell command or a tool call. The person may be back, so only a firm no stands."""
        self.during, self._for_this_command, self._under_way = command, (), object()
        self._passed = set()
        self._refusals = {key: said for key, said in self._refusals.items() if said == NO}
        self._asked = self._noes_in_a_row = 0

    def call_began(self, tool: str) -> None:
        """A call begins anew when it is let go, and only then gets a host that it may use once."""
        promised, self._for_held_call = self._for_held_call, None
        if promised and promised[0] == tool and self.pen.broker:
            self._for_this_command = promised[1]
            self.pen.broker.await_idleness()

    def end(self) -> None:
        """Of the command or call. What it has left running is asked about anew."""
        self._for_this_command, self._under_way = (), None

    def granted(self, rights: Sequence[Right], rules: Sequence[HostRule], scope: str) -> None:
        """By an answer, or by `goosepen allow`."""
        if scope != ONCE:
            self._rights |= set(rights)
            self.rules += tuple(rules)
            if flows := self.pen.session.flows:
                flows.allow(v for flag, v in rights if flag in (allowed.DESTINATION, allowed.HOST))
            for gate in (pen.gate for pen in self.pens if pen.gate and rules):
                gate.grant(rules)
        for flag, value in rights:
            if flag in (allowed.READ, allowed.WRITE) and self.pen.broker:
                self.pen.broker.may_name(value)
            self.pen.record("grant", {"flag": f"{flag} {quoted(value)}", "scope": scope})

    def was_given(self, flag: str, path: str) -> bool:
        """Whether the person has allowed it, at least for the rest of the session."""
        real = follow(path)[0]
        return any(kind == flag and within(real, top.rstrip("/")) for kind, top in self._rights)

    async def host(
        self, target: Target, name: str, address: str, wants: Wants, why: Sequence[str] = ()
    ) -> tuple[tuple[HostRule, ...], str]:
        """The rules for the connections that wait, or why there are none. See `Control.ask`."""

        def is_granted() -> bool:
            return hosts.granting(target, self.rules + self._for_this_command) is not None

        if self.pen.report.brokered and telemetry.has(target.host):
            return self.rules, "it only collects reports of use, so the user is not asked"
        rights, rules, details = self._offer(target, name, address)
        details = [*(f"why:      {each}" for each in why), *details]
        return await self._grant(rights, rules, details, wants, is_granted)

    async def request(self, text: str, wants: Wants) -> tuple[tuple[HostRule, ...], str]:
        """As `host`, for a request that needs the rule `text` at a host that is granted."""
        try:
            rule = hosts.parse(text, allowed.LIVE_ORIGIN)
        except Refused:
            return (), "no rule can be offered for it"

        def is_granted() -> bool:
            return rule in self.rules + self._for_this_command

        details = ["", "The host is granted, but not for this request."]
        if hosts.ANY_LOGIN in rule.access:
            details = ["", "The request has a login that is not yours, and may be a stranger's."]
        elif names := {s.name for s in self.policy.secrets if s.host.covers(rule)}:
            details.append(f"It can then use your secret {', '.join(sorted(names))} for it.")
        return await self._grant([(allowed.HOST, str(rule))], (rule,), details, wants, is_granted)

    async def _grant(
        self,
        rights: Sequence[Right],
        rules: tuple[HostRule, ...],
        details: Sequence[str],
        wants: Wants,
        is_granted: Wants,
    ) -> tuple[tuple[HostRule, ...], str]:
        question, command = self._question(rights, details), self._under_way
        unit = "call" if self.pen.report.brokered else "command"
        question = question.replace(once=f"once, for this {unit}" if command else "once")
        scope, why_not = await self._ask(question, lambda: wants() and not is_granted())
        if why_not == _WHY_NOT[NO]:
            self._refused_hosts.update(rights)
        if scope and not is_granted():
            self.granted(rights, rules, scope)
            if scope == ONCE and command and command is self._under_way:
                self._for_this_command += rules
                if broker := self.pen.broker:
                    broker.await_idleness()
        return self.rules + self._for_this_command + (rules if scope else ()), why_not

    async def tool(self, name: str, arguments: str, wants: Wants) -> str:
        """Why the call is denied; empty for a yes."""
        from goosepen.helpers.broker import spelling

        if (right := (allowed.TOOL, name)) in self._rights:
            return ""
        question = self._question([right], ["arguments:", *spelling.listed(arguments)])
        question = question.replace(during="", once="once, this call")
        # Each call needs its own yes, so no two are one question.
        scope, why_not = await self._ask(
            question, lambda: wants() and right not in self._rights, key=object()
        )
        if scope and scope != ONCE:
            self.granted([right], (), scope)
        return "" if scope or right in self._rights else why_not

    async def flow(self, hold: Hold, right: Right | None, wants: Wants, arguments: str = "") -> str:
        """Why an action that the flow guard holds is refused; empty for a yes.

        `right` lets all of its kind pass, though not to any destination: a tool, or the host of a
        connection. A command has none. Only a tool has `arguments`.
        """
        from goosepen.helpers.broker import spelling

        is_connection = bool(right and right[0] == allowed.DESTINATION)
        rights = [(allowed.DESTINATION, target) for target, _, _ in hold.doubts]
        if right and hold.cause and hold.can_last:
            if right in self._rights:
                hold = hold.replace(cause="")
            else:
                rights = list(dict.fromkeys([right, *rights]))
        if not hold.reasons() or right in self._passed:
            return ""
        reasons = [self.pen.mask.message(each, 2 * _LONGEST_COMMAND) for each in hold.reasons()]
        details = [f"why:      {spelling.shown(each)}" for each in reasons]
        rules: tuple[HostRule, ...] = ()
        if right and arguments:
            to_reach, rules, about = self._offer_to_fetch(right[1], arguments, hold)
            rights += to_reach
            details += ["arguments:", *spelling.listed(arguments), *about]
        question = self._question(rights, details)
        question = question.replace(during="") if arguments else question
        scope, why_not = await self._ask(question, wants, None if is_connection else object())
        if scope:
            self.granted(rights, rules, scope)
            if right and rules and scope == ONCE:
                self._for_held_call = right[1], rules
            self._passed |= {right} if right and is_connection else set()
        why = "; ".join(reasons)
        what = self.pen.mask.ends(self.during, _LONGEST_COMMAND)
        what = what if self.label or not is_connection else "a connection of the agent's own"
        self.pen.record("flow", {"what": what, "reason": why, "allowed": bool(scope)})
        if scope:
            return ""
        if why_not == _WHY_NOT[NO]:
            return f"{why}, and {why_not}. {self.how('--flows', why_not)}"
        is_required = self.policy.ceiling and self.policy.ceiling.flows != OFF
        now = later = "be there to answer" if is_required else "pass --flows off"
        if rights:
            flags = f"{self._extension} {as_flags(rights)}"
            now = f"run `goosepen allow {self.policy.session}{flags}` meanwhile, or {now}"
            later = f"run `goosepen allow --always{flags}`, or {later}"
        # An agent's pens are reported on when its session is over.
        self.pen.tell(f"held an action, since {why}. To allow it, {later if self.label else now}")
        advice = f"If the user did not ask for this, do not do it. If they did, they can {now}"
        return f"{why}, and {why_not}. {advice}"

    async def held(self, since: float) -> None:
        question = self._question([]).replace(held_since=self._held_since)
        self._held_since = since
        await self._ask(question, lambda: True)

    def has(self, flag: str, value: str) -> bool:
        """For the rest of the session. The latest pen may have more, but for one command."""
        from goosepen.policy import verdict

        first, path = self._first.report.policy, value.rstrip("/") or "/"
        assert first
        if flag not in (allowed.READ, allowed.WRITE):
            is_set = flag == allowed.ENV and value in first.environment
            return (flag, value) in self._rights or (is_set and value not in first.removed)

        def gives(policy: Policy) -> bool:
            seen = verdict.on(path, policy)
            return seen.write if flag == allowed.WRITE else seen.read

        above = [top.rstrip("/") for kind, top in self._rights if kind in (flag, allowed.WRITE)]
        return gives(self.policy) and (gives(first) or any(within(path, top) for top in above))

    async def widen(self, rights: Sequence[Right], command: str, wants: Wants) -> str:
        """Why not; empty once the monitor has a new pen with them."""
        question = self._question(rights).replace(once="once, for its next command")
        if self.label != "shell":
            restart = (
                "A yes restarts the extension, which then loses what it has in memory and in /tmp."
            )
            question = question.replace(once="", details=("", restart))
        elif command:
            question = question.replace(during=self.pen.mask.ends(command, _LONGEST_COMMAND))
        return (await self._ask(question, wants))[1]

    def why_forbidden(self, rights: Sequence[Right]) -> str:
        if (ceiling := self.policy.ceiling) is None:
            return ""
        try:
            is_allowed = all(ceiling.allows(flag, value, self.policy) for flag, value in rights)
        except Refused:
            return "that is not a host"
        return "" if is_allowed else ceiling.forbids

    @property
    def _extension(self) -> str:
        """How `goosepen allow` is told which pen is meant."""
        return f" --extension {quoted(self.label.split()[1])}" if " " in self.label else ""

    def how(self, flags: str, why_not: str = "") -> str:
        """How it can be allowed."""
        if not flags:
            return ""
        if why_not.endswith(_WHY_NOT[NO]):
            return "Do not ask again, or look for a way round it."
        by_user = f"`goosepen allow {self.policy.session}{self._extension} {flags}`"
        if self.label == "shell" and not why_not and not flags.startswith(allowed.HOST):
            return f"To ask the user, run `{REQUEST} {flags}`. They can also allow it by {by_user}."
        return f"The user can allow it, with no restart, by running {by_user} in another terminal."

    def _offer(
        self, target: Target, name: str, address: str
    ) -> tuple[list[Right], tuple[HostRule, ...], list[str]]:
        """What to ask for, so that the next connection needs no second question."""

        rules = [HostRule(target.host, target.port, allowed.LIVE_ORIGIN)]
        if target.port in hosts.WEB_PORTS and not (name or hosts.is_loopback(target.host)):
            rules = [rules[0].replace(port=None)]
        rights = [(allowed.HOST, str(rules[0]))]
        details = [f"The name {name} leads there, into your machine or network."] if name else []
        details += filter(None, [caution(target.host)])
        registries = self.pen.report.registries
        presets = [each for each, its in registries.items() if hosts.granting(target, its)]
        if len(presets) == 1 and not name:  # a mirror of several is offered by its own name
            rights, rules = [(allowed.HOST, presets[0])], list(registries[presets[0]])
            details = [f"{presets[0]} is {', '.join(map(str, rules))}."]
        if address and _needs_a_rule(address):
            rules.append(
                HostRule(address, target.port, allowed.LIVE_ORIGIN, access=rules[0].access)
            )
            rights.append((allowed.HOST, str(rules[-1])))
            details.append(f"Your /etc/hosts puts {target.host} at {address}.")
        return rights, tuple(rules), ["", *details] if details else []

    def _offer_to_fetch(
        self, tool: str, arguments: str, hold: Hold
    ) -> tuple[list[Right], tuple[HostRule, ...], list[str]]:
        """What the gate would ask next. An extension with a secret probably uses its own API."""
        from goosepen.helpers.asking import fetching

        policy, report = self.policy, self.pen.report
        has_secrets = policy.secrets or (report.brokered and report.brokered.secrets)
        may_ask = policy.asks and report.renewable and not (policy.any_host or has_secrets)
        target = fetching.target_of(tool, arguments, [each for each, _, _ in hold.doubts])
        if may_ask and target and not telemetry.has(target.host):
            rights, rules, details = self._offer(target, "", "")
            is_new = not hosts.granting(target, (*(policy.hosts or ()), *self.rules))
            if is_new and self._refused_hosts.isdisjoint(rights):
                if not self.why_forbidden(rights):
                    return rights, rules, details
        return [], (), []

    def _question(self, rights: Sequence[Right], details: Sequence[str] = ()) -> Question:
        policy, during = self.policy, self.pen.mask.ends(self.during, _LONGEST_COMMAND)
        where = (policy.session, self.label, policy.project, self.pen.report.owner)
        return Question(*where, tuple(rights), during, tuple(details))

    async def _ask(self, question: Question, wants: Wants, key: object = None) -> tuple[str, str]:
        """For how long it is allowed, or else why it is not."""
        if why := self.why_forbidden(question.rights):
            return "", why
        subject = (self.label, question.rights, question.details, question.held_since)
        if said := self._refusals.get(subject):
            return "", _WHY_NOT[said]
        counts = key is None and not self._waiting.has(subject)

        def is_flood() -> bool:
            lately = time.monotonic() < self._last_no + PAUSE_SECONDS
            noes = (lately and self._noes_in_a_row >= MOST_NOES_IN_A_ROW) or self._noes >= MOST_NOES
            return key is None and (noes or self._asked >= MOST_IN_A_COMMAND)

        entry = await self._waiting.ask(
            key or subject, question, lambda: wants() and not is_flood()
        )
        if entry.answer in (ONCE, SESSION, ALWAYS):
            self._asked += counts
            self._noes_in_a_row = 0
            return entry.answer, ""
        if entry.answer in (NO, OTHER, SILENCE):
            self._refusals[subject] = entry.answer
            self._noes_in_a_row += counts
            self._noes, self._last_no = self._noes + counts, time.monotonic()
        if entry.answer == WITHDRAWN and is_flood():
            return "", _TOO_MANY
        return "", _WHY_NOT.get(
            entry.answer
        ) or f"allowing it failed: {entry.problem or 'no answer'}"


def _needs_a_rule(address: str) -> bool:
    from goosepen.helpers.gate import addresses

    return addresses.special(address, lambda _: False) in addresses.OFFERED
