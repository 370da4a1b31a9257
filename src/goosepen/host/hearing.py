"""Hears what a running pen, its gate, broker and siblings report, for the journal and user."""

from __future__ import annotations

import errno
import os
import select
import time

from goosepen.backends import interface
from goosepen.base.errors import NOT_EXECUTABLE, NOT_FOUND, TIMED_OUT, Refused, shell_status
from goosepen.base.messages import debug, say
from goosepen.base.record import Record
from goosepen.base.signals import signal
from goosepen.helpers.checkpoints.entry import Checkpoints, cover_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence

    from goosepen.backends.interface import Method, Pen, Start
    from goosepen.helpers.denials import Denials
    from goosepen.helpers.journal.brokers import Broker
    from goosepen.helpers.journal.writer import Journal
    from goosepen.host.siblings import Siblings
    from goosepen.host.siblings.link import Link
    from goosepen.monitor.jobs import JobControl
    from goosepen.plan.gate import Gateway
    from goosepen.policy.model import Policy

    Fields = dict[str, str | int]

_LAST_MESSAGES_SECONDS = 2  # for a client to read them, unless the command ended by itself


class Outcome(Record):
    code: int  # the exit status, or minus the signal that killed the command
    not_started: int  # the errno from exec, or 0
    out_of_time: bool
    interrupted: bool  # by Ctrl-C at the terminal

    @property
    def status(self) -> int:
        """As a shell would give it."""
        if self.not_started:
            return NOT_FOUND if self.not_started == errno.ENOENT else NOT_EXECUTABLE
        if self.out_of_time:
            return TIMED_OUT
        return shell_status(self.code)


class Hearing:
    def __init__(
        self,
        journal: Journal | Link,
        siblings: Siblings | None,
        on_trace: Callable[[str], None] | None,
        on_event: Callable[[str, Fields], None] | None,
    ) -> None:
        self.journal, self._on_trace, self._on_event = journal, on_trace, on_event
        self.tell_now: Callable[[str], None] = say
        self.gateway: Gateway | None = None
        self.broker: Broker | None = None
        self.checkpoints: Checkpoints | None = None
        self._siblings = siblings
        self._denials: Denials | None = None
        self._heard: dict[str, str] = {}  # the pen's first report of each kind
        self._notes: list[str] = []
        self._summary: list[str] = []
        self._told: list[tuple[str, ...]] = []  # by the siblings

    def prepare(self, policy: Policy) -> Policy:
        if policy.trace and not self._on_trace:
            from goosepen.helpers.denials import Denials

            self._denials = Denials(policy)
        if policy.hosts is None:
            return policy
        from goosepen.plan.gate import Gateway

        self.gateway = Gateway(policy)
        return self.gateway.policy

    def start_checkpoints(self, policy: Policy, command: Sequence[str]) -> None:
        siblings = self._siblings
        if cover := cover_of(policy, siblings.writable if siblings else ()):
            self.checkpoints = Checkpoints(policy, cover, self.journal.record)
            self.checkpoints.start(command, siblings.hooks if siblings else None)
        if siblings and siblings.hooks:
            os.close(siblings.hooks)  # with no helper, a hook then does not wait

    def start(self, method: Method, start: Start) -> Pen:
        if self.broker is None:
            return method.start(start)
        self.broker.lend_streams()
        try:
            return method.start(start)
        finally:
            self.broker.take_back_streams()

    def follow(self, pen: Pen, control: JobControl) -> None:
        """Until the pen is gone."""
        self.journal.record("pen", {"pid": pen.pid})
        ready = select.poll()
        for source in (pen, control, self.gateway, self._siblings, self.checkpoints):
            if source is not None and source.fileno() >= 0:
                ready.register(source.fileno(), select.POLLIN)
        while True:
            for fd in self._wait(ready, pen):
                if fd == control.fileno():
                    control.pass_on(pen)
                elif fd == pen.fileno():
                    if (reports := pen.reports()) is None:
                        self._hear(pen.close())
                        self._let_broker_finish(control)
                        return
                    self._hear(reports)
                    stops = [r for r in reports if r[0] in (interface.STOPPED, interface.ENDED)]
                    if stops and stops[-1][0] == interface.STOPPED:
                        control.stop_too(pen, int(stops[-1][1]))
                elif self._siblings and fd == self._siblings.fileno():
                    if not self._siblings.hear(self.journal.record):
                        ready.unregister(fd)
                elif self.checkpoints and fd == self.checkpoints.fileno():
                    if not self.checkpoints.hear():
                        ready.unregister(fd)
                elif self.gateway and (events := self.gateway.events()) is not None:
                    self._record(events)
                else:
                    ready.unregister(fd)

    def end_the_rest(self) -> None:
        """The broker, the siblings, the checkpoints and the gate."""
        if self.broker:
            self.broker.close()
        siblings, self._siblings = self._siblings, None
        if siblings:
            self._told = siblings.close(self.journal.record)
        if self.checkpoints:
            self.checkpoints.finish()
        gateway, self.gateway = self.gateway, None
        if gateway:
            # Only a command that ended of its own accord is waited for.
            exited = int(self._heard.get(interface.ENDED, -1)) >= 0
            drain = exited and interface.OUT_OF_TIME not in self._heard
            events, self._summary = gateway.close(drain=drain)
            self._record(events)

    def outcome(self) -> Outcome:
        heard = self._heard
        if interface.FAILED in heard:
            raise Refused(heard[interface.FAILED])
        if self.broker and self.broker.failure:
            raise Refused(self.broker.failure)
        if not heard.keys() & {interface.ENDED, interface.NOT_STARTED, interface.OUT_OF_TIME}:
            self._notes.append("the session ended early: a process that held its pen was killed")
        outcome = Outcome(
            code=int(heard.get(interface.ENDED, -signal.SIGKILL)),
            not_started=int(heard.get(interface.NOT_STARTED, 0)),
            out_of_time=interface.OUT_OF_TIME in heard,
            interrupted=interface.INTERRUPTED in heard,
        )
        killed_by = -outcome.code if outcome.code < 0 else None
        ending = {"status": outcome.status, "signal": killed_by, "out_of_time": outcome.out_of_time}
        self.journal.record("exit", ending)
        return outcome

    def messages(self) -> list[tuple[str, ...]]:
        """What to tell the user, each once. Nothing is recorded after this."""
        for note in self._notes:
            self.journal.record("note", {"text": note})
        summaries = [self._summary, self._denials.summary() if self._denials else []]
        said = [*((note,) for note in self._notes), *map(tuple, summaries), *self._told]
        return [*filter(None, dict.fromkeys(said)), *((note,) for note in self.journal.close())]

    def _wait(self, ready: select.poll, pen: Pen | None, until: float | None = None) -> list[int]:
        """For any of `ready`. The broker is heard meanwhile, and its failure ends the pen."""
        if (broker := self.broker) is None:
            return [fd for fd, _ in ready.poll()]
        own, failed = broker.descriptors(), broker.failure
        for fd in own:
            ready.register(fd, select.POLLIN)
        until = min(filter(None, (until, broker.deadline)), default=None)
        found = [fd for fd, _ in ready.poll(until and max(until - time.monotonic(), 0) * 1000)]
        for fd in own:
            ready.unregister(fd)
        for kind, fields in broker.hear(found):
            self.journal.record(kind, fields)
        if pen and broker.failure and not failed:
            pen.send_signal(signal.SIGKILL)
        return [fd for fd in found if fd not in own]

    def _let_broker_finish(self, control: JobControl) -> None:
        """Until the client has the command's last messages, or a signal comes."""
        ready, until = select.poll(), None
        ready.register(control.fileno(), select.POLLIN)
        if int(self._heard.get(interface.ENDED, -1)) < 0 or interface.OUT_OF_TIME in self._heard:
            until = time.monotonic() + _LAST_MESSAGES_SECONDS
        while self.broker and not self.broker.gone and not (until and until < time.monotonic()):
            if self._wait(ready, None, until):
                ready.unregister(control.fileno())
                until = until or time.monotonic() + _LAST_MESSAGES_SECONDS

    def _hear(self, reports: Iterable[tuple[str, str]]) -> None:
        for kind, text in reports:
            if kind == interface.NOTE:
                self._notes.append(text)
            elif kind == interface.GUARDED:
                self.journal.record("note", {"text": text})
                self.tell_now(text)
            elif kind != interface.TRACED:
                debug(f"the pen reports: {kind} {text}")
                self._heard.setdefault(kind, text)
            elif self._on_trace:
                self._on_trace(text)
            elif self._denials and (refusal := self._denials.add(text)):
                self.journal.record("refusal", refusal)

    def _record(self, events: Iterable[tuple[str, Fields]]) -> None:
        for kind, fields in events:
            self.journal.record(
                kind, {"what": "connection", **fields} if kind == "refusal" else fields
            )
            if self._on_event:
                self._on_event(kind, fields)
