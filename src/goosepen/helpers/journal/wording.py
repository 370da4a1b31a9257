"""Records in words. A field that has no wording here is shown by name, so nothing goes unseen."""

import json
import shlex
import signal
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any

from goosepen.helpers.journal import lines

Fields = dict[str, Any]  # each function takes out the ones that it has put into words


def describe(record: Fields) -> list[str]:
    """One line, and any that belong under it."""
    fields = {name: value for name, value in record.items() if name not in lines.ENVELOPE}
    rest = dict(fields)
    pen = rest.pop("pen", None)  # a sibling's
    try:
        first, *more = _WORDINGS[record["kind"]](rest)
    except (KeyError, TypeError, ValueError, AttributeError):  # an unknown kind, or odd fields
        first, more, rest = "", [], {n: v for n, v in fields.items() if n != "pen"}
    others = [f"{name}={_plain(value)}" for name, value in rest.items() if not _is_empty(value)]
    return [" ".join(filter(None, [None if _is_empty(pen) else f"[{pen}]", first, *others])), *more]


def local_time(when: str, form: str) -> str:
    try:
        return datetime.fromisoformat(when).astimezone().strftime(form)
    except (ValueError, OverflowError, OSError):
        return "?"


def command(words: Iterable[str]) -> str:
    return shlex.join(words)


def ending(fields: Fields) -> str:
    """How a command ended."""
    status, number = fields.pop("status", None), fields.pop("signal", None)
    parts = [] if status is None else [f"status {status}"]
    if number:
        known = [each.name for each in signal.Signals if each == number]
        parts.append(known[0] if known else f"signal {number}")
    if fields.pop("out_of_time", None):
        parts.append("out of time")
    return ", ".join(parts)


def _start(fields: Fields) -> list[str]:
    session, name = fields.pop("session"), fields.pop("name")
    folder, project = fields.pop("folder"), fields.pop("project")
    whose = ", for its own work" if fields.pop("own_work", False) else ""
    return [
        command(fields.pop("command")),
        f"session {session}{f' ({name})' if name else ''}, "
        f"pid {fields.pop('pid')}, goosepen {fields.pop('goosepen')}{whose}",
        f"in {folder}" + ("" if folder == project else f", project {project}"),
    ]


def _policy(fields: Fields) -> list[str]:
    def rule(item: Fields | str) -> str:
        if isinstance(item, str):  # the count of those left out
            return item
        what = f"host {item['host']}" if "host" in item else f"{item['access']} {item['path']}"
        return f"{what} ({item['origin']})"

    profile, method, network = (fields.pop(name) for name in ("profile", "method", "network"))
    built_in = sum(fields.pop("built_in").values())
    shown = [f"{profile}, method {method}, network {network}, {built_in} built-in path rules"]
    shown += map(rule, [*fields.pop("paths"), *fields.pop("hosts")])
    lists = {
        "limits": [f"{name} {value}" for name, value in fields.pop("limits").items()],
        "secrets": fields.pop("secrets"),
        "published": fields.pop("published"),
        "variables removed": fields.pop("variables_removed"),
        "variables allowed": fields.pop("variables_allowed"),
    }
    return shown + [f"{label}: {', '.join(items)}" for label, items in lists.items() if items]


def _connection(fields: Fields) -> list[str]:
    place = _place(fields)
    forms = {
        "address": "at {}",
        "proxy": "through {}",
        "rule": "allowed by {}",
        "secrets": "with {}",
        "sent": "sent {} B",
        "received": "received {} B",
    }
    values = {form: fields.pop(name, None) for name, form in forms.items()}
    parts = [form.format(value) for form, value in values.items() if not _is_empty(value)]
    line, why = ", ".join([place, *parts]), fields.pop("reason", None)
    return [f"{line}: {why}" if why else line]


def _cut(fields: Fields) -> list[str]:
    lost = f"at least {fields.pop('lost')} B from the pen did not arrive"
    return [f"{_place(fields)}: {lost}: {fields.pop('reason')}"]


def _unswapped(fields: Fields) -> list[str]:
    return [f"{_place(fields)} got only the stand-in for {fields.pop('name')}"]


def _pen_policy(fields: Fields) -> list[str]:
    rights = f"network {fields.pop('network')}"
    rights += "" if fields.pop("spawn") else ", no other processes"
    lists = {"paths": fields.pop("paths"), "secrets": fields.pop("uses")}
    return [str(fields.pop("command")), rights, *(f"{n}: {v}" for n, v in lists.items() if v)]


def _refusal(fields: Fields) -> list[str]:
    subject = [fields.pop("what"), _place(fields) if fields.get("host") else None]
    subject += [fields.pop("path", None), fields.pop("call", None)]
    first = " ".join(filter(None, subject))
    why, flag = fields.pop("reason", None), fields.pop("flag", None)
    return [f"{first}: {why}" if why else first, *([f"to allow: {flag}"] if flag else [])]


def _place(fields: Fields) -> str:
    if "host" not in fields:
        return f"published port {fields.pop('port')}" if "port" in fields else "a request"
    host, port = str(fields.pop("host")), fields.pop("port", None)
    if port is None:
        return host
    return f"[{host}]:{port}" if ":" in host and host[0] != "[" else f"{host}:{port}"


def _end(fields: Fields) -> list[str]:
    counts = [f"{count} {share}" for share, count in fields.pop("dropped").items()]
    return [f"records left out: {', '.join(counts)}" if counts else ""]


def _dropped(fields: Fields) -> list[str]:
    return [f"{fields.pop('what')} records are being left out: {fields.pop('reason')}"]


def _call(fields: Fields) -> list[str]:
    return [f"{fields.pop('tool')} {fields.pop('arguments')}"]


def _answer(fields: Fields) -> list[str]:
    tool, why = fields.pop("tool"), fields.pop("reason")
    return [f"{tool} was denied: {why}" if why else f"{tool} was allowed"]


def _flow(fields: Fields) -> list[str]:
    outcome = "allowed" if fields.pop("allowed") else "refused"
    return [f"held {fields.pop('what')}, and {outcome} it: {fields.pop('reason')}"]


def _alarm(fields: Fields) -> list[str]:
    return [f"{fields.pop('extension')} ({fields.pop('what')}): {fields.pop('reason')}"]


def _is_empty(value: object) -> bool:
    return value is None or value == ""


def _plain(value: object) -> str:
    if isinstance(value, str) and not set(value) & set(' "='):
        return value
    try:
        return json.dumps(value, ensure_ascii=False)
    except RecursionError:
        return "[too deep]"


_WORDINGS: dict[str, Callable[[Fields], list[str]]] = {
    lines.START: _start,
    lines.POLICY: _policy,
    lines.DROPPED: _dropped,
    lines.END: _end,
    "pen": lambda fields: [f"pid {fields.pop('pid')}"],
    "command": lambda fields: [str(fields.pop("text"))],
    "note": lambda fields: [str(fields.pop("text"))],
    "failure": lambda fields: [str(fields.pop("reason"))],
    "exit": lambda fields: [ending(fields)],
    "connection": _connection,
    "closed": _connection,
    "unreached": lambda fields: [f"{_place(fields)}: {fields.pop('reason')}"],
    "secret": lambda fields: [f"{fields.pop('name')} sent to {_place(fields)}"],
    "stray": lambda fields: [f"the stand-in for {fields.pop('name')} went to {_place(fields)}"],
    "unswapped": _unswapped,
    "renewed": lambda fields: [f"{fields.pop('name')}, the sign-in for {_place(fields)}"],
    "unsigned": lambda fields: [f"{_place(fields)} asks for a sign-in; {fields.pop('reason')}"],
    "published": lambda fields: [f"a connection to port {fields.pop('port')} of the pen"],
    "cut": _cut,
    "gate_died": lambda fields: [str(fields.pop("reason"))],
    "pen_policy": _pen_policy,
    "pen_failure": lambda fields: [str(fields.pop("reason"))],
    "pen_exit": lambda fields: [ending(fields)],
    "refusal": _refusal,
    "call": _call,
    "ask": _call,
    "answer": _answer,
    "flow": _flow,
    "grant": lambda fields: [f"{fields.pop('flag')} ({fields.pop('scope')})"],
    "pinned": lambda fields: [f"{fields.pop('count')} at first use"],
    "flag": lambda fields: [f"{fields.pop('what')} {fields.pop('reason')}"],
    "bad_message": lambda fields: [f"from the {fields.pop('sender')}: {fields.pop('reason')}"],
    "alarm": _alarm,
}
