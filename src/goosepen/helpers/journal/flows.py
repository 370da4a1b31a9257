"""The journal's side of the flow guard.

It starts the guard, gives each broker a line to it, and tells it what the person typed or allowed.
For the shell it does what a broker does for an extension. It is the only one that can add trust.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from goosepen.base import wire
from goosepen.base.loop import until
from goosepen.base.messages import text_of
from goosepen.helpers.checkpoints import steps
from goosepen.helpers.flows import addresses, calls, holds, messages, readings
from goosepen.helpers.flows.calls import Action
from goosepen.helpers.flows.commands import Commands
from goosepen.helpers.flows.core import MENTIONED, OWN, Doubt
from goosepen.helpers.flows.holds import Hold
from goosepen.helpers.journal.pens import LONGEST_TEXT
from goosepen.policy import allowed, hosts
from goosepen.policy.model import ASK

if TYPE_CHECKING:
    from goosepen.helpers.flows.order import Order
    from goosepen.helpers.journal.entry import Session
    from goosepen.helpers.journal.pens import Pen

    Wants = Callable[[], bool]

_PATIENCE_SECONDS = 10
_LONGEST_SOURCE = 60
_RUNS_PROGRAMS = "computercontroller__"
_BRING_NOTHING = ("shell", "write", "edit", "todo__todo_write")  # a command is heard otherwise


class Flows:
    def __init__(self, session: Session, order: Order) -> None:
        self._session, self._mode = session, order.mode
        self._line = wire.ask_for_line(session.monitor, "flows")
        self._line.socket.settimeout(_PATIENCE_SECONDS)
        self._commands = Commands(order.branch, has_gate=order.has_gate)
        self._hears_hooks, self.is_gone = True, False
        self._verdicts: dict[str, tuple[str, list[Doubt]]] = {}
        self._numbers = self._unfinished = 0
        self._brokered: set[str] = set()
        session.loop.readers[self._line.fileno()] = self._receive
        self._trust(readings.mentions("\n".join(order.typed)))
        self.allow(order.known)
        if order.has_history:
            self._send(messages.read("an earlier session", readings.of_text("", readings.UNSEEN)))

    def line_for(self, name: str, *, may_vouch: bool) -> int:
        """A broker's end. If the guard has gone, that finds it closed."""
        ours, theirs = wire.pair()
        for fd in (ours, theirs):
            os.set_blocking(fd, False)  # neither of them can
        frame = wire.frame(messages.LINE, f"{name}.", may_vouch, descriptors=1)
        try:
            wire.send(self._line.socket, frame, [ours])
        except OSError:
            self._end()
        self.let_go(ours)
        return theirs

    def let_go(self, sent: int) -> None:
        """macOS may shut a socket that is closed while it is on its way."""

        async def close() -> None:
            await until(lambda: sys.platform != "darwin", 0.05)
            os.close(sent)

        self._session.loop.start(close())

    def typed(self, text: str) -> None:
        if self._hears_hooks:
            self._trust(readings.mentions(text))

    def saw_call(self, tool: str) -> None:
        """By the agent's hooks. What a tool in the agent's own pen returns is not seen."""
        self._catch_up()
        if steps.may_start_an_agent(tool) or tool.startswith(_RUNS_PROGRAMS):
            self._hears_hooks = False  # what the model chose could now speak as a hook
        if tool not in _BRING_NOTHING and tool.partition("__")[0] not in self._brokered:
            self.saw(tool)

    def allow(self, destinations: Iterable[str]) -> None:
        keys = []
        for text in destinations:
            keys.append(addresses.plain(text))
            keys += [each.key for each in addresses.find(text)[:1] if " " not in text]
        self._trust(map(readings.digest, keys))

    def begin(self, pen: Pen) -> None:
        """A host that the person has granted by its name is one that they know."""
        self._brokered.add(pen.report.label.removeprefix("extension "))
        rules = pen.report.policy.hosts or () if pen.report.policy else ()
        names = [rule.host for rule in rules if "*" not in rule.host]
        self.allow(name for name in names if not hosts.is_loopback(name))
        self.allow(value for flag, value in pen.report.always if flag == allowed.DESTINATION)

    def saw(self, source: str) -> None:
        self._send(messages.read(source, readings.of_text("")))

    def saw_output(self, pen: Pen, command: str, output: str) -> None:
        self._unfinished = max(self._unfinished - 1, 0)
        if output.strip():
            shown = pen.mask.text(" ".join(command[:1000].split()), _LONGEST_SOURCE)
            reading = readings.of_text(output)
            reading.mentions.difference_update(readings.mentions(command))
            self._send(messages.read(f"`{shown}`", reading))

    async def command(self, pen: Pen, text: str, wants: Wants) -> str:
        """What the model is told in its place; empty if it may run."""
        self._catch_up()
        why_not, policy = "", pen.report.policy
        assert policy
        rules = [*(policy.hosts or ()), *(each.host for each in policy.secrets), *pen.asker.rules]
        self._commands.granted = [pattern for rule in rules for pattern in rule.branches]
        if hold := await self._judge(self._commands.copy().action(text), self._mode):
            pen.asker.begin(text)
            why_not = hold if isinstance(hold, str) else await pen.asker.flow(hold, None, wants)
        if not why_not:
            self._commands.action(text)  # which follows its checkouts
            self._unfinished += 1
            if (written := readings.of_effect(text)).mentions:
                self._send(messages.read("a command", written))
            return ""
        pen.record("refusal", {"what": "a command", "reason": why_not})
        return text_of(pen.mask.message(f"refused the command: {why_not}", LONGEST_TEXT)).decode()

    async def host(self, pen: Pen, target: hosts.Target, wants: Wants) -> str:
        """Why a connection that a rule grants is refused; empty if it is not.

        The agent's own pen has business of its own, so only a host from outside text is held.
        """
        assert pen.report.policy
        (found,) = calls.of_address(addresses.url(str(target)), posts=False)
        rules = [*(pen.report.policy.hosts or ()), *pen.asker.rules]
        named = [rule for rule in rules if rule.host != hosts.ANY_PUBLIC]
        named += [rule for listed in pen.report.registries.values() for rule in listed]
        granting = [rule for rule in named if rule.grants(target)]
        targets = [found.under(OWN) if granting or not pen.report.label else found]
        if any("*" not in rule.host for rule in granting):
            targets = []
        hold = await self._judge(Action(True, targets=targets), pen.report.policy.flows)
        if not isinstance(hold, Hold):
            return hold or ""
        why = await pen.asker.flow(hold, (allowed.DESTINATION, found.text), wants)
        if why and pen.gate:  # the person has said no, or is told of it with better advice
            pen.gate.summary.leave_out(target)
        return why

    async def origin(self, target: hosts.Target) -> list[str]:
        """For a question about a host that no rule grants."""
        (found,) = calls.of_address(addresses.url(str(target)), posts=False)
        hold = await self._judge(Action(True, targets=[found]), ASK)
        is_mentioned = isinstance(hold, Hold) and hold.doubts[0][1] == MENTIONED
        return hold.reasons() if isinstance(hold, Hold) and is_mentioned else []

    async def _judge(self, action: Action, mode: str) -> Hold | str | None:
        """A text says why there is no verdict."""
        if not holds.needs_verdict(action, mode):
            return holds.GONE if action.is_effect and self.is_gone else None
        self._numbers += 1
        self._send(messages.judge(number := str(self._numbers), action))
        if not await until(lambda: number in self._verdicts or self.is_gone, _PATIENCE_SECONDS):
            self._end()
        if number not in self._verdicts:
            return holds.GONE
        return holds.of(action, mode, *self._verdicts.pop(number))

    def _catch_up(self) -> None:
        """An agent that kills a slow command shows the model an output that was never reported."""
        if self._unfinished:
            self._unfinished = 0
            self.saw("a command that had not ended")

    def _trust(self, digests: Iterable[int]) -> None:
        self._send(wire.frame(messages.TRUST, readings.packed(digests)))

    def _send(self, frame: bytes) -> None:
        try:
            self._line.socket.sendall(frame)
        except OSError:
            self._end()

    def _receive(self) -> None:
        try:
            while (message := self._line.receive())[0]:
                number, last_source, doubts = messages.verdict(message[1])
                self._verdicts[number] = last_source, doubts
                if not self._line.waiting:
                    return
        except (OSError, ValueError, TypeError):
            pass  # a guard that errs is not trusted further
        self._end()

    def _end(self) -> None:
        if not self.is_gone:
            self.is_gone = True
            self._session.loop.readers.pop(self._line.fileno(), None)
            self._line.socket.close()
            self._session.record("note", {"text": holds.GONE})
            self._session.say_at_the_end([holds.GONE])
