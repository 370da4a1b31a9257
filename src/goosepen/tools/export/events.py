"""A record as one line of OCSF: printable ASCII, and short enough for syslog."""

import json
import os
import pwd
import re
from datetime import UTC, datetime, timedelta
from typing import Any

import orjson

from goosepen.base.messages import printable
from goosepen.base.version import __version__
from goosepen.helpers.journal import lines, wording
from goosepen.tools.export import classes

# By default rsyslog cuts or splits a message at 8,096 bytes, which include its header.
LONGEST_EVENT = 7700
_LONGEST_MESSAGE = 300  # characters
_DEEPEST = 6  # levels that an event keeps when it is cut
_PRODUCT = {"name": "goosepen", "vendor_name": "goosepen", "version": __version__}
_PROFILES = ["host", "security_control"]
_EPOCH, _MILLISECOND = datetime.fromtimestamp(0, UTC), timedelta(milliseconds=1)
_NOT_PLAIN = re.compile("[^ -~]+")


class Events:
    """Those of one session. `owner` is the user whose journal it is."""

    def __init__(self, session: str, owner: int) -> None:
        self._session = session
        self._user = {"uid": str(owner)}
        try:
            self._user["name"] = pwd.getpwuid(owner).pw_name
        except KeyError:
            pass  # a user needs no account
        self._device = {"type_id": 0, "hostname": os.uname().nodename}
        self._actor = {"user": self._user, "session": {"uid": session}}

    def line(self, record: dict[str, Any]) -> bytes:
        event = self._event(record)
        try:
            text = _encode(event)
        except orjson.JSONEncodeError:  # a value that goosepen's journals never hold
            text = ""
        if not 0 < len(text) <= LONGEST_EVENT:
            text = _cut_to_fit(event)
        return f"{text}\n".encode()

    def altered(self, number: int, why: str, evidence: str) -> bytes:
        """The finding that the journal is not as goosepen wrote it, at or before that line."""
        uid = lines.sha256(ascii((self._session, number, why, evidence)).encode()).hexdigest()
        envelope = {"seq": number - 1, "time": lines.now(), "kind": classes.ALTERED, "hash": uid}
        return self.line(envelope | {"reason": f"line {number} {why}"})

    def _event(self, record: dict[str, Any]) -> dict[str, Any]:
        row = classes.row_of(record)
        of, category = row.of, row.of.uid // 1000
        event: dict[str, Any] = {
            "time": _milliseconds(record["time"]),
            "category_uid": category,
            "category_name": classes.CATEGORIES[category],
            "class_uid": of.uid,
            "class_name": of.name,
            "activity_id": row.activity[0],
            "activity_name": row.activity[1],
            "type_uid": of.uid * 100 + row.activity[0],
            "severity_id": row.severity[0],
            "severity": row.severity[1],
            **row.outcome,
            "message": _message(record),
            "metadata": {
                "version": classes.VERSION,
                "product": _PRODUCT,
                "profiles": _PROFILES,
                "uid": record["hash"],
                "correlation_uid": self._session,
                "sequence": record["seq"] if 0 <= record["seq"] < 1 << 53 else -1,
                "event_code": record["kind"],
                "original_time": record["time"],
            },
            "device": self._device,
            "actor": self._actor,
        }
        for name, attributes in of.required.items():
            event[name] = dict(attributes)
        rest = {name: value for name, value in record.items() if name not in lines.ENVELOPE}
        taken = set()
        for field, name, attribute, suited in of.places:
            if field in rest and (name, attribute) not in taken:
                if (value := suited(rest[field])) is not None:
                    (event.setdefault(name, {}) if name else event)[attribute] = value
                    taken.add((name, attribute))
                    del rest[field]
        self._complete(event, record)
        if rest:
            event["unmapped"] = rest
        return event

    def _complete(self, event: dict[str, Any], record: dict[str, Any]) -> None:
        """What OCSF requires of an object, and no field gives."""
        if "dst_endpoint" in event and event["dst_endpoint"].keys() == {"port"}:
            event["dst_endpoint"]["name"] = "unknown"
        if "process" in event:
            is_sessions_own = record["kind"] in ("start", "exit", "failure")
            event["process"]["uid"] = self._session if is_sessions_own else record["hash"]
        elif "finding_info" in event:
            event["finding_info"] |= {"uid": record["hash"], "title": event["message"]}
        elif "user" in event:
            event["user"] = self._user
        elif "path" in event.get("file", ()):
            event["file"]["name"] = os.path.basename(event["file"]["path"].rstrip("/")) or "/"


def _encode(value: object) -> str:
    """orjson is much quicker than json, but leaves what is not ASCII unescaped."""
    text = orjson.dumps(value).decode()
    if text.isascii() and "\x7f" not in text:
        return text
    return _NOT_PLAIN.sub(lambda found: json.dumps(found[0])[1:-1], text)


def _message(record: dict[str, Any]) -> str:
    text = f"{record['kind']}: {wording.describe(record)[0]}".removesuffix(": ")
    return printable(_cut_text(text, _LONGEST_MESSAGE))


def _milliseconds(when: str) -> int:
    try:
        return (datetime.fromisoformat(when) - _EPOCH) // _MILLISECOND
    except (ValueError, TypeError):  # only in a journal that was tampered with
        return 0


def _cut_to_fit(event: dict[str, Any]) -> str:
    """Shortens the longest texts and lists first, and as little as will do."""
    event["metadata"]["is_truncated"] = True
    for limit in (6000, 4500, 3000, 2000, 1400, 1000, 700, 500, 350, 250, 150, 100):
        if len(text := _encode(_cut(event, limit, _DEEPEST))) <= LONGEST_EVENT:
            return text
    event.pop("unmapped", None)
    return _encode(_cut(event, 64, _DEEPEST))  # which leaves a hash whole


def _cut(value: object, limit: int, depth: int) -> object:
    if isinstance(value, str):
        return _cut_text(value.encode(errors="backslashreplace").decode(), limit)
    if isinstance(value, int | float):
        return value if abs(value) < 1 << 53 else "[out of range]"
    if isinstance(value, list | dict) and not depth:
        return "[too deep]"
    if isinstance(value, dict):
        return {printable(name): _cut(each, limit, depth - 1) for name, each in value.items()}
    if isinstance(value, list):
        kept = [_cut(each, limit, depth - 1) for each in value[: limit // 20]]
        return kept if len(kept) == len(value) else [*kept, f"[{len(value) - len(kept)} more]"]
    return value


def _cut_text(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}[{len(text) - 2 * half} characters left out]{text[-half:]}"
