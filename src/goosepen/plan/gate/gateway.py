"""Starts the gate, hears its events, and ends it."""

from __future__ import annotations

import _socket  # `socket` takes 4 ms to import
import os
import select
import sys
import time

from goosepen.backends.interface import Door
from goosepen.base.errors import Refused, reason
from goosepen.base.portable import message_pair
from goosepen.base.signals import signal
from goosepen.base.spawning import spawn_apart
from goosepen.helpers.gate import config, limits, upstream, wire
from goosepen.helpers.journal.network import DIED, Summary
from goosepen.plan.gate import authorities, ports, standins
from goosepen.plan.gate.clients import prepared

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from goosepen.policy.model import Policy

_START_SECONDS, _END_SECONDS = 30, 2
_MOST_EVENTS_AT_END = 1 << 15
_GLANCE_SECONDS = 0.25
_STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
# -I leaves out the user's site folder, which may be where goosepen and its libraries are.
_BOOT = (
    "import sys; sys.path.append(sys.argv[1]); from goosepen.helpers.gate.entry import main; main()"
)


class Gateway:
    def __init__(self, policy: Policy) -> None:
        self._reader, self._summary = wire.Reader(), Summary()
        self._early: list[wire.Event] = []  # what came in one read with "ready"
        self._pid, self._gone = 0, False
        self._deadline = 0.0  # for its end
        # Asked now, before the session takes them over: under nohup, a hang-up stops nothing.
        self._stopping = [n for n in _STOPPING if signal.getsignal(n) != signal.SIG_IGN]
        self._secrets = secrets = standins.make(policy)
        proxies = upstream.from_environment(policy.given)
        verifies = secrets or any(
            p and p.scheme == "https" for p in (proxies.plain, proxies.tunnels)
        )
        trusted = authorities.trusted(policy) if verifies else ()
        addresses = ports.in_pen(policy)
        listeners = ports.publish(policy)
        self._control, control = _socket.socketpair()
        self._channel, channel = message_pair()
        settings = config.Config(
            rules=policy.hosts or (),
            proxy_port=addresses[0][1],
            channel=channel.fileno(),
            published=tuple((listener.fileno(), port) for listener, port in listeners),
            secrets=secrets,
            upstream=proxies,
            trusted=trusted,
            any_host=policy.any_host,
        )
        try:
            self._spawn(control, [channel, *(listener for listener, _ in listeners)])
            own = self._configure(settings)
            bundle = authorities.bundle(own, trusted) if own else None
            self.policy = prepared(policy, settings.proxy_port, secrets, bundle)
        except BaseException:
            self._end()
            raise
        self.door = Door(addresses, self._channel.fileno())

    @property
    def pid(self) -> int:
        return self._pid

    def for_command(self, command: Sequence[str]) -> list[str]:
        """`command` with stand-ins for the secrets that the user's shell has expanded in it."""
        return [standins.replaced(word, self._secrets) for word in command]

    def fileno(self) -> int:
        """Readable when `events` will not block."""
        return self._control.fileno()

    def events(self) -> list[wire.Event] | None:
        """None once the gate is gone."""
        if self._gone:
            return None
        if (events := self._read()) is None:
            events = [self._death("ended early, and the pen had no network from then on")]
        return [event for event in events if self._take(*event)]

    def close(self, *, drain: bool = True) -> tuple[list[wire.Event], list[str]]:
        """End the gate. Returns its last events, and what to tell the user.

        With `drain`, it first passes on what the pen sent last, unless a signal says to stop.
        """
        self._deadline = time.monotonic() + limits.DRAIN_SECONDS + _END_SECONDS
        before = {n: signal.signal(n, lambda *_: self._hurry()) for n in self._stopping}
        try:
            if drain:
                try:
                    self._control.send(wire.DRAIN)
                except OSError:
                    pass  # it is gone, as the next read will show
            else:
                self._hurry()
            events = self._last_events()
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
            self._end()
        return events, self._summary.lines()

    def _hurry(self) -> None:
        self._deadline = min(self._deadline, time.monotonic() + _END_SECONDS)
        self._control.shutdown(_socket.SHUT_WR)

    def _last_events(self) -> list[wire.Event]:
        events: list[wire.Event] = []
        while not self._gone:
            if time.monotonic() > self._deadline or len(events) > _MOST_EVENTS_AT_END:
                self._take(
                    *(death := self._death("did not end when it was told to, and was killed"))
                )
                events.append(death)
            elif self._readable(_GLANCE_SECONDS):
                events += self.events() or []
        return events

    def _death(self, why: str) -> wire.Event:
        self._gone = True
        return DIED, {"reason": f"the gate {why}"}

    def _spawn(self, control: _socket.socket, more: list[_socket.socket]) -> None:
        package = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
        command = [sys.executable, "-I", "-c", _BOOT, os.path.dirname(package)]
        try:
            for passed in more:
                os.set_inheritable(passed.fileno(), True)
            self._pid = spawn_apart(command, {}, (control.fileno(), None))
        except OSError as error:
            raise Refused(f"cannot start the gate: {reason(error)}") from None
        finally:
            for passed in (control, *more):
                passed.close()

    def _configure(self, settings: config.Config) -> str:
        """Wait until the gate is confined. Returns its authority's certificate, if it has one."""
        data = config.dump(settings)
        try:
            self._control.sendall(len(data).to_bytes(4) + data)
        except OSError:
            pass  # it may have said why
        events: list[wire.Event] | None = []
        while events == [] and self._readable(_START_SECONDS):
            events = self._read()
        kind, fields = events[0] if events else ("failed", {})
        if kind != "ready":
            raise Refused(f"cannot start the gate: {fields.get('reason', 'it gave no answer')}")
        self._early = (events or [])[1:]
        return str(fields.get("certificate", ""))

    def _readable(self, seconds: float) -> bool:
        poll = select.poll()
        poll.register(self._control, select.POLLIN)
        return bool(poll.poll(seconds * 1000))

    def _read(self) -> list[wire.Event] | None:
        early, self._early = self._early, []
        try:
            if data := self._control.recv(wire.LONGEST_LINE):
                return early + self._reader.feed(data)
        except (OSError, ValueError):
            os.kill(self._pid, signal.SIGKILL)  # a gate that errs is not trusted further
        return early or None

    def _take(self, kind: str, fields: wire.Fields) -> bool:
        """Returns whether this is an event for the journal."""
        self._summary.add(kind, fields)
        self._gone |= kind == "finished"
        return kind not in ("ready", "failed", "finished")

    def _end(self) -> None:
        if self._pid:
            try:
                os.kill(self._pid, signal.SIGKILL)
                os.waitpid(self._pid, 0)
            except (ProcessLookupError, ChildProcessError):
                pass  # goosepen was started with SIGCHLD ignored, so the kernel has reaped it
            self._pid = 0
        self._control.close()
        self._channel.close()
