"""Which OCSF class each kind of record becomes, and where its fields go.

The numbers are those of OCSF 1.8.0. A field that has no place here, or whose value does not suit
its place, stays in the event's `unmapped`.
"""

import ipaddress
import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

VERSION = "1.8.0"
ALTERED = "journal_altered"  # the one kind that the export adds
CATEGORIES = {
    0: "Uncategorized",
    1: "System Activity",
    2: "Findings",
    3: "Identity & Access Management",
    4: "Network Activity",
    6: "Application Activity",
}
INFORMATIONAL, LOW, MEDIUM, HIGH = (1, "Informational"), (2, "Low"), (3, "Medium"), (4, "High")
OTHER = 99  # an activity that OCSF has no number for

ALLOWED = {"action_id": 1, "action": "Allowed", "disposition_id": 1, "disposition": "Allowed"}
DENIED = {"action_id": 2, "action": "Denied", "disposition_id": 2, "disposition": "Blocked"}
DROPPED = DENIED | {"disposition_id": 6, "disposition": "Dropped"}
WAITING = {"action_id": 3, "action": "Observed", "disposition_id": 14, "disposition": "Delayed"}
SUCCESS = {"status_id": 1, "status": "Success"}
FAILURE = {"status_id": 2, "status": "Failure"}
ALERT = {"is_alert": True}


def _text(value: object) -> str | None:
    return value if isinstance(value, str) and value else None


def _number(value: object) -> int | None:
    return value if type(value) is int and 0 <= value < 1 << 53 else None


def _port(value: object) -> int | None:
    return value if type(value) is int and 0 <= value <= 65535 else None


def _command(value: object) -> str | None:
    if isinstance(value, list) and all(isinstance(word, str) for word in value):
        return shlex.join(value)
    return None


def _list_of_one(value: object) -> list[str] | None:
    return [value] if isinstance(value, str) else None


@lru_cache(maxsize=256)
def _is_address(text: str) -> bool:
    try:
        return bool(ipaddress.ip_address(text)) and "%" not in text and len(text) <= 40
    except ValueError:
        return False


def _address(value: object) -> str | None:
    return value if isinstance(value, str) and _is_address(value) else None


_HOSTNAME = re.compile(r"(?:[A-Za-z0-9-]{1,63}\.){0,20}[A-Za-z][A-Za-z0-9-]{0,62}")


def _hostname(value: object) -> str | None:
    return value if isinstance(value, str) and _HOSTNAME.fullmatch(value) else None


# A record's field, the object that takes it ("" for the event), the attribute, and its check.
# Of several places for one field, the first that suits it is taken.
Place = tuple[str, str, str, Callable[[object], object]]
_REASON: Place = ("reason", "", "status_detail", _text)
_ENDPOINT: tuple[Place, ...] = (
    ("address", "dst_endpoint", "ip", _address),
    ("address", "dst_endpoint", "name", _text),
    ("host", "dst_endpoint", "hostname", _hostname),
    ("host", "dst_endpoint", "ip", _address),
    ("host", "dst_endpoint", "name", _text),
    ("port", "dst_endpoint", "port", _port),
)


@dataclass(frozen=True)
class Class:
    uid: int
    name: str
    places: tuple[Place, ...] = (_REASON,)
    # The objects that OCSF requires, as they are until a field says more.
    required: Mapping[str, Mapping[str, object]] = field(default_factory=dict)


BASE = Class(0, "Base Event")
FILE = Class(
    1001,
    "File System Activity",
    (("path", "file", "path", _text), _REASON),
    {"file": {"name": "unknown", "type_id": 0}},
)
KERNEL = Class(
    1003,
    "Kernel Activity",
    (("call", "kernel", "name", _text), _REASON),
    {"kernel": {"name": "unknown", "type_id": 2, "type": "System Call"}},
)
PROCESS = Class(
    1007,
    "Process Activity",
    (
        ("command", "process", "cmd_line", _command),
        ("text", "process", "cmd_line", _text),
        ("folder", "process", "working_directory", _text),
        ("pid", "process", "pid", _number),
        ("status", "", "exit_code", _number),
        _REASON,
    ),
    {"process": {}},
)
FINDING = Class(
    2004, "Detection Finding", (("reason", "finding_info", "desc", _text),), {"finding_info": {}}
)
SIGN_IN = Class(
    3002, "Authentication", (*_ENDPOINT, _REASON), {"user": {}, "dst_endpoint": {"name": "server"}}
)
RIGHTS = Class(3003, "Authorize Session", (("flag", "", "privileges", _list_of_one),), {"user": {}})
POLICY = Class(
    3004,
    "Entity Management",
    (("profile", "entity", "name", _text),),
    {"entity": {"name": "policy", "type_id": 5, "type": "Policy"}},
)
PINS = Class(3004, "Entity Management", (), {"entity": {"name": "pins"}})
NETWORK = Class(
    4001,
    "Network Activity",
    (
        *_ENDPOINT,
        ("sent", "traffic", "bytes_out", _number),
        ("received", "traffic", "bytes_in", _number),
        ("lost", "traffic", "bytes_missed", _number),
        _REASON,
    ),
    {"src_endpoint": {"name": "pen"}},
)
# A connection to a published port: what the pen sent went from the destination to the source.
INBOUND = Class(
    4001,
    "Network Activity",
    (
        ("port", "dst_endpoint", "port", _port),
        ("sent", "traffic", "bytes_in", _number),
        ("received", "traffic", "bytes_out", _number),
        ("lost", "traffic", "bytes_missed", _number),
        _REASON,
    ),
    {"dst_endpoint": {"name": "pen"}},
)
LIFECYCLE = Class(6002, "Application Lifecycle", (), {"app": {"name": "goosepen"}})
API = Class(
    6003,
    "API Activity",
    (("tool", "api", "operation", _text), ("what", "api", "operation", _text), _REASON),
    {"api": {"operation": "unknown"}, "src_endpoint": {"name": "pen"}},
)
ERROR = Class(6008, "Application Error")


@dataclass(frozen=True)
class Row:
    of: Class
    activity: tuple[int, str]
    severity: tuple[int, str] = INFORMATIONAL
    outcome: Mapping[str, object] = field(default_factory=dict)
    when: Callable[[Mapping[str, Any]], object] | None = None


def _is_inbound(record: Mapping[str, Any]) -> bool:
    return "port" in record and "host" not in record


def _is_of_the_network(record: Mapping[str, Any]) -> bool:
    return "host" in record or "address" in record or record.get("what") == "connection"


def _either_way(
    activity: tuple[int, str], severity: tuple[int, str], outcome: Mapping[str, object]
) -> list[Row]:
    inbound = Row(INBOUND, activity, severity, outcome, _is_inbound)
    return [inbound, Row(NETWORK, activity, severity, outcome)]


_LAUNCH, _CREATE, _ERROR, _CALL = (
    (1, "Launch"),
    (1, "Create"),
    (1, "General Error"),
    (OTHER, "Call"),
)
_ACTIVATE, _TRAFFIC = (10, "Activate"), (6, "Traffic")

UNKNOWN = Row(BASE, (0, "Unknown"))  # a kind from a later goosepen
# Of a kind's rows, the first whose `when` holds is taken. The last has none.
KINDS: dict[str, list[Row]] = {
    "start": [Row(PROCESS, _LAUNCH)],
    "pen": [Row(PROCESS, _LAUNCH)],
    "command": [Row(PROCESS, _LAUNCH)],
    "exit": [Row(PROCESS, (2, "Terminate"))],
    "pen_exit": [Row(PROCESS, (2, "Terminate"))],
    "failure": [Row(PROCESS, _LAUNCH, LOW, FAILURE)],
    "pen_failure": [Row(PROCESS, _LAUNCH, LOW, FAILURE)],
    "end": [Row(LIFECYCLE, (4, "Stop"))],
    "policy": [Row(POLICY, _ACTIVATE)],
    "pen_policy": [Row(POLICY, _ACTIVATE)],
    "pinned": [Row(PINS, _CREATE)],
    "grant": [Row(RIGHTS, (1, "Assign Privileges"), LOW, ALLOWED | {"privileges": []})],
    "connection": [Row(NETWORK, (1, "Open"), outcome=ALLOWED)],
    "published": [Row(INBOUND, (1, "Open"), outcome=ALLOWED)],
    "closed": _either_way((2, "Close"), INFORMATIONAL, {}),
    "cut": _either_way((3, "Reset"), LOW, FAILURE),
    "unreached": _either_way((4, "Fail"), INFORMATIONAL, FAILURE),
    "secret": [Row(NETWORK, _TRAFFIC, outcome=ALLOWED)],
    "unswapped": [Row(NETWORK, _TRAFFIC, LOW)],
    "renewed": [Row(SIGN_IN, (OTHER, "Renew"), outcome=SUCCESS)],
    "unsigned": [Row(SIGN_IN, (1, "Logon"), LOW, FAILURE)],
    "refusal": [
        Row(NETWORK, (5, "Refuse"), LOW, DENIED, _is_of_the_network),
        Row(FILE, (2, "Read"), LOW, DENIED, lambda r: "path" in r and r.get("what") == "read"),
        Row(FILE, (3, "Update"), LOW, DENIED, lambda r: "path" in r and r.get("what") == "write"),
        Row(FILE, (14, "Open"), LOW, DENIED, lambda r: "path" in r),
        Row(KERNEL, (4, "Invoke"), LOW, DENIED, lambda r: "call" in r),
        Row(API, _CALL, LOW, DENIED),
    ],
    "call": [Row(API, _CALL)],
    "ask": [Row(API, _CALL, outcome=WAITING)],
    "answer": [
        Row(API, _CALL, LOW, DENIED, lambda r: r.get("reason")),
        Row(API, _CALL, outcome=ALLOWED),
    ],
    "flow": [
        Row(FINDING, _CREATE, LOW, ALLOWED, lambda r: r.get("allowed")),
        Row(FINDING, _CREATE, MEDIUM, DENIED | ALERT),
    ],
    "flag": [Row(FINDING, _CREATE, MEDIUM, ALERT)],
    "stray": [Row(FINDING, _CREATE, HIGH, ALERT)],
    "alarm": [Row(FINDING, _CREATE, HIGH, ALERT)],
    ALTERED: [Row(FINDING, _CREATE, HIGH, ALERT)],
    "bad_message": [Row(ERROR, _ERROR, LOW, DROPPED)],
    "gate_died": [Row(ERROR, _ERROR, MEDIUM)],
    "dropped": [Row(ERROR, _ERROR, MEDIUM)],
    "note": [Row(BASE, (OTHER, "Note"))],
}


def row_of(record: Mapping[str, Any]) -> Row:
    for row in KINDS.get(record["kind"], ()):
        if row.when is None or row.when(record):
            return row
    return UNKNOWN
