"""What a report says, from the items of a bundle. One that was cut short may lack any of them."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from goosepen.base.errors import Refused
from goosepen.helpers.journal import wording
from goosepen.helpers.journal.reader import parse
from goosepen.tools.incident.bundle import layout, reader
from goosepen.tools.review import data
from goosepen.tools.review.report import Report

_PARSED = (
    *(layout.HEAD, layout.SOCKETS, layout.PROCESSES),
    *(layout.CHANGES, layout.VERSIONS, layout.ROTATION, layout.REVIEW),
)
_MOST_EVENTS = 1000  # the latest; alarms are counted apart
_MOST_CALLS = 5000
_MOST_CHANGES = 200  # to one extension
_ALARMS = ("alarm", "stray")
_CALLS = ("command", "call", "ask", "answer")
_OUTCOMES = {"connection": "allowed", "refusal": "refused", "unreached": "not reached"}
_DIFFERS = ("changed", "added", "removed")
_DEEPEST = 12

Row = dict[str, Any]


@dataclass(frozen=True)
class Event:
    time: str
    kind: str
    text: str

    @property
    def is_alarm(self) -> bool:
        return self.kind in _ALARMS


@dataclass(frozen=True)
class Facts:
    """None stands for what the bundle lacks."""

    verdict: reader.Verdict
    head: Row
    timeline: list[Event]
    left_out: int  # of the timeline
    processes: list[Row] | None  # parents first, each with its depth
    sockets: list[Row] | None
    gate: list[tuple[str, str, str, int]]  # pen, host, outcome, count
    changes: Row | None  # by the files' times
    review: Report | None  # from the checkpoints
    calls: list[Event]
    earlier_calls: int
    versions: Row | None
    mismatches: list[str]
    rotation: Row | None
    missing: list[dict[str, str]]


def gather(path: str, identities: Sequence[Any], seal: str | None) -> Facts:
    items: dict[str, Any] = {}
    journal = _Journal()

    def take(name: str, size: int, content: Iterator[bytes]) -> None:
        if name == layout.JOURNAL and size <= reader.MOST_LOADED:
            journal.read(b"".join(content))
        elif name in _PARSED and size <= reader.MOST_LOADED:
            items[name] = reader.load(b"".join(content), name)

    verdict = reader.read(path, identities, take, seal)
    if layout.HEAD not in items:
        raise Refused(f"nothing in {path} can be read: {verdict.detail}")
    head, manifest = items[layout.HEAD], verdict.manifest or {}
    cut = sum(each["cut"] for each in items.get(layout.SOCKETS, ()))
    own = {"frozen": head["target"]["label"], "cut": f"connections reset: {cut}"}
    events = [Event(head[kind], kind, text) for kind, text in own.items() if head[kind]]
    events += [Event(manifest["finished"], "sealed", f"then: {head['then']}")] if manifest else []
    kept = [*journal.alarms, *journal.events]
    processes, versions = items.get(layout.PROCESSES), items.get(layout.VERSIONS)
    sockets = items.get(layout.SOCKETS)
    return Facts(
        verdict,
        head,
        sorted([*kept, *events], key=lambda event: event.time),
        journal.count - len(kept),
        processes and _as_tree(processes),
        sockets and [each for each in sockets if each["protocol"] != "unix" or each["remote"]],
        [(*key, count) for key, count in journal.gate.most_common(_MOST_EVENTS)],
        items.get(layout.CHANGES),
        data.load(items[layout.REVIEW]) if layout.REVIEW in items else None,
        list(journal.calls),
        journal.call_count - len(journal.calls),
        versions,
        list(_mismatches(versions)) if versions and versions["locks"] else [],
        items.get(layout.ROTATION),
        manifest.get("missing", []),
    )


def moment(when: str | float) -> str:
    try:
        parsed = datetime.fromisoformat(when) if isinstance(when, str) else None
        return f"{parsed or datetime.fromtimestamp(float(when), UTC):%Y-%m-%d %H:%M:%S.%f}"[:-3]
    except (ValueError, OverflowError, OSError):
        return "?"


class _Journal:
    def __init__(self) -> None:
        self.events: deque[Event] = deque(maxlen=_MOST_EVENTS)
        self.alarms: deque[Event] = deque(maxlen=_MOST_EVENTS)
        self.gate: Counter[tuple[str, str, str]] = Counter()
        self.calls: deque[Event] = deque(maxlen=_MOST_CALLS)
        self.count = self.call_count = 0

    def read(self, content: bytes) -> None:
        for record in filter(None, map(parse, content.split(b"\n"))):
            event = Event(record["time"], record["kind"], wording.describe(record)[0])
            (self.alarms if event.is_alarm else self.events).append(event)
            self.count += 1
            if event.kind in _CALLS:
                self.calls.append(event)
                self.call_count += 1
            if event.kind in _OUTCOMES and "host" in record:
                host = f"{record['host']}:{record.get('port')}"
                self.gate[str(record.get("pen", "agent")), host, _OUTCOMES[event.kind]] += 1


def _as_tree(processes: list[Row]) -> list[Row]:
    pids = {each["pid"] for each in processes}
    below: dict[int | None, list[Row]] = {}
    for each in reversed(processes):
        below.setdefault(each["parent"] if each["parent"] in pids else None, []).append(each)
    ordered, waiting = [], [(each, 0) for each in below.pop(None, [])]
    while waiting:
        each, depth = waiting.pop()
        ordered.append({**each, "depth": min(depth, _DEEPEST)})
        waiting += [(child, depth + 1) for child in below.pop(each["pid"], [])]
    return ordered


def _mismatches(versions: Row) -> Iterator[str]:
    for item in versions["items"]:
        changes = list(dict.fromkeys(f"{each['how']} {each['what']}" for each in item["changes"]))
        if more := changes[_MOST_CHANGES:]:
            changes[_MOST_CHANGES:] = [f"and {len(more)} more"]
        if item["state"] in _DIFFERS:
            state = "not in the lock" if item["state"] == "added" else item["state"]
            yield from (f"{item['name']}: {change}" for change in changes or [state])
