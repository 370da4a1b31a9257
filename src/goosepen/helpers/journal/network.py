"""Listens to a pen's gate, ends it, and sums up the pen's use of the network for the user."""

from __future__ import annotations

import _socket
import select

from goosepen.base import wire as lines
from goosepen.base.loop import Loop, until
from goosepen.helpers.gate import limits, wire
from goosepen.helpers.gate.wire import Fields
from goosepen.policy import hosts
from goosepen.policy.hosts import HostRule, Target

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

DIED = "gate_died"  # the one kind of event that is not the gate's own
_END_SECONDS = 2
_MOST_LINES = 10
_WORDING = {
    "refusal": "refused {where}: {why}",
    "unreached": "could not reach {where}: {why}",
    "cut": "reset the connection to {where} before all that the pen sent had arrived: {why}",
    "stray": "the stand-in for {name} was sent to {where}, which is not its host",
    "unsigned": "{where} asks for a sign-in; {why}",
    "unswapped": (
        "{where} got only the stand-in for {name}: "
        "the real value goes only into headers, over HTTPS or the loopback"
    ),
}


class GateEvents:
    """The gate ends when this line to it is closed."""

    def __init__(self, loop: Loop, fd: int, record: Callable[[str, Fields], None]) -> None:
        self._loop, self._socket, self._record = loop, _socket.socket(fileno=fd), record
        self._reader, self.summary = wire.Reader(), Summary()
        self._heard = self._gone = self._hurried = False
        self._socket.settimeout(_END_SECONDS)
        loop.readers[fd] = self._receive

    async def close(self, *, drain: bool, with_flags: bool = True) -> list[str]:
        """With `drain`, it first passes on what the pen sent last. Returns what to say."""
        try:
            if drain and not self._gone:
                self._socket.send(lines.frame(wire.DRAIN))
                await until(lambda: self._gone or self._hurried, limits.DRAIN_SECONDS)
            if not self._gone:
                self._socket.shutdown(_socket.SHUT_WR)
        except OSError:
            pass  # it is gone, as the next read will show
        if not await until(lambda: self._gone, _END_SECONDS):
            self._end("did not end when it was told to, and was killed")
        return self.summary.lines(with_flags=with_flags)

    def grant(self, rules: Sequence[HostRule]) -> None:
        self.summary.forget(rules)
        self._tell(wire.GRANT, rules)

    def answer(self, target: Target | str, rules: Sequence[HostRule], why_not: str) -> None:
        self._tell(wire.ANSWER, target, rules, why_not)

    def catch_up(self) -> None:
        """The gate tells of a refusal before the pen hears of it, but it may not have been read."""
        for _ in range(_MOST_LINES):
            self._receive()

    def _tell(self, kind: str, *values: object) -> None:
        try:
            self._socket.sendall(lines.frame(kind, *values))
        except OSError:  # it has gone, or reads nothing
            self._end("")

    def hurry(self) -> None:
        self._hurried = True

    def _receive(self) -> None:
        if self._gone or not select.select([self._socket], [], [], 0)[0]:
            return  # `catch_up` may have taken what the loop saw
        try:
            data = self._socket.recv(wire.LONGEST_LINE)
            events = self._reader.feed(data)
        except (OSError, ValueError):  # a gate that errs is not trusted further
            data, events = b"", []
        for kind, fields in events:
            self._heard = True
            if kind == "finished":
                self._end("")
            elif kind != "ready":
                self._take(kind, fields)
        if not data:  # if it never started, the monitor has said why
            self._end("ended early, and the pen had no network from then on" if self._heard else "")

    def _take(self, kind: str, fields: Fields) -> None:
        self.summary.add(kind, fields)
        self._record(kind, fields)

    def _end(self, why: str) -> None:
        if why and not self._gone:
            self._take(DIED, {"reason": f"the gate {why}"})
        self._gone = True
        self._loop.readers.pop(self._socket.fileno(), None)
        self._socket.close()


def target_of(refusal: Mapping[str, object]) -> Target | None:
    """What was refused, if a rule for its host and port is all that it lacked."""
    if "host" not in refusal:
        return None
    where = hosts.join(str(refusal["host"]), int(str(refusal.get("port") or 0)))
    plain = (hosts.flag(where), hosts.flag(str(refusal["host"])))
    try:
        return hosts.parse_target(where) if refusal.get("flag") in plain else None
    except hosts.BadHost:
        return None


class Summary:
    def __init__(self) -> None:
        self._targets: dict[tuple[str, str], Target | None] = {}
        self._counts: dict[tuple[str, str], int] = {}  # by what happened, and what to do about it
        self._held: set[str] = set()
        self._more = 0
        self._death = ""

    def add(self, kind: str, fields: Fields) -> None:
        if kind == DIED:
            self._death = str(fields["reason"])
        if kind not in _WORDING or (
            kind == "unreached" and "port" in fields and "host" not in fields
        ):
            return  # the latter: a published server that is not up yet, an everyday thing
        host = str(fields.get("host", ""))
        where = hosts.join(host, int(fields.get("port", 0))) if host else "a request"
        if kind == "refusal" and "flag" not in fields and where in self._held:
            self._held.remove(where)
            return
        if kind == "cut" and not host:
            where = f"a client of port {fields.get('port')}"
        text = _WORDING[kind].format(where=where, why=fields.get("reason"), name=fields.get("name"))
        advice = f"; to allow it, pass {fields['flag']}" if "flag" in fields else ""
        if advice:
            from goosepen.policy.cautions import caution

            text += f" ({caution(host)})" if caution(host) else ""
        most = 2 * _MOST_LINES if kind == "cut" else _MOST_LINES  # refusals must not hide a loss
        if (text, advice) in self._counts or len(self._counts) < most:
            self._counts[text, advice] = self._counts.get((text, advice), 0) + 1
            self._targets[text, advice] = target_of(fields) if kind == "refusal" else None
        else:
            self._more += 1

    def leave_out(self, target: Target) -> None:
        """The next refusal there, which is the flow guard's."""
        self._held.add(hosts.join(target.host, target.port))

    def forget(self, rules: Sequence[HostRule]) -> None:
        """The refusals that the person has since mended with these."""
        for key, target in self._targets.items():
            if target and hosts.granting(target, rules):
                self._counts.pop(key, None)

    def lines(self, *, with_flags: bool = True) -> list[str]:
        lines = [
            f"{text}{f' ({count} times)' if count > 1 else ''}{advice if with_flags else ''}"
            for (text, advice), count in self._counts.items()
        ]
        if self._more:
            lines.append(f"and {self._more} more; `goosepen log` lists them")
        if self._death:
            lines.append(self._death)
        return lines
