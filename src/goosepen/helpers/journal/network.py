"""What the user is told about the network when the run ends."""

from __future__ import annotations

from goosepen.policy import hosts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.helpers.gate.wire import Fields

DIED = "gate_died"  # the one kind of event that the host makes itself
_MOST_LINES = 10
_WORDING = {
    "refusal": "refused {where}: {why}",
    "unreached": "could not reach {where}: {why}",
    "cut": "reset the connection to {where} before all that the pen sent had arrived: {why}",
    "stray": "the stand-in for {name} was sent to {where}, which is not its host",
    "unswapped": (
        "{where} got only the stand-in for {name}: "
        "the real value goes only into headers, over HTTPS or the loopback"
    ),
}


class Summary:
    def __init__(self) -> None:
        self._counts: dict[tuple[str, str], int] = {}  # by what happened, and what to do about it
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
        if kind == "cut" and not host:
            where = f"a client of port {fields.get('port')}"
        text = _WORDING[kind].format(where=where, why=fields.get("reason"), name=fields.get("name"))
        advice = f"; to allow it, pass {fields['flag']}" if "flag" in fields else ""
        most = 2 * _MOST_LINES if kind == "cut" else _MOST_LINES  # refusals must not hide a loss
        if (text, advice) in self._counts or len(self._counts) < most:
            self._counts[text, advice] = self._counts.get((text, advice), 0) + 1
        else:
            self._more += 1

    def lines(self) -> list[str]:
        lines = [
            f"{text}{f' ({count} times)' if count > 1 else ''}{advice}"
            for (text, advice), count in self._counts.items()
        ]
        if self._more:
            lines.append(f"and {self._more} more; `goosepen log` lists them")
        if self._death:
            lines.append(self._death)
        return lines
