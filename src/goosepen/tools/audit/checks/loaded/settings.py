"""The commands in an agent's, an editor's or a hook manager's settings.

The guard says which entries are harmless. Every other one is listed: by its command if it has a key
that usually holds one, and otherwise by its name.
"""

import json
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from goosepen.helpers.guard import formats
from goosepen.policy import watched

_HOLDS_A_COMMAND = re.compile(
    r"cmd|run|entry|script|bash|program|runtimeExecutable|repo|enter|cd|\w*(?:[Cc]ommand|Helper)"
)
_WHEN_ASKED = ("tasks", "configurations", "compounds", "inputs", "[]")
_SERVERS = ("mcpServers", "servers", "mcp_servers", "context_servers", "mcp")


@dataclass(frozen=True)
class Entry:
    key: tuple[str, ...]
    name: str
    commands: tuple[str, ...]
    texts: tuple[str, ...]  # every string in it, since a key that is not known may be run too
    is_server: bool
    is_elsewhere: bool  # it is a remote server, or a plugin that an agent downloads
    is_asked_for: bool  # it is a task that waits until someone starts it


def entries(form: str, name: str, content: bytes) -> Iterator[Entry]:
    """Raises ValueError for a file that cannot be understood."""
    items = sorted(formats.items(form, name, content))
    kept = [
        (item[0], json.loads(item[1]))
        for item in items
        if not formats.is_harmless(form, item) and item[1] not in ("false", "null", '"off"')
    ]
    automatic = _automatic([value for _, value in kept])
    for key, value in kept:
        label = _label(value) or next((part for part in reversed(key) if part != "[]"), "")
        kind = "server" if key[0] in _SERVERS else {"hooks": "hook", "tasks": "task"}.get(key[0])
        if form == watched.LEFTHOOK:
            kind, label = "hook", key[0]
        elif form == watched.PRE_COMMIT:
            label = "hook"
        elif key[0] in ("env", "enabledPlugins"):
            kind = "variable" if key[0] == "env" else "plugin"
        elif form == watched.DEVCONTAINER and key[0].endswith("Command"):
            label += "" if key[0] == "initializeCommand" else ", in the container"
        is_task = key[0] in _WHEN_ASKED and form in (watched.TASKS, watched.MISE)
        commands = tuple(dict.fromkeys(_commands(key[-1], value)))
        yield Entry(
            key,
            f"{kind} {label}" if kind else label,
            commands,
            tuple(_texts(value)),
            key[0] in _SERVERS,
            key[0] in (*_SERVERS, "enabledPlugins") and not commands,
            is_task and not any(value is each for each in automatic),
        )


def _label(value: Any) -> str:
    named = value.get("label") or value.get("name") if isinstance(value, dict) else ""
    return named if isinstance(named, str) else ""


def _automatic(values: list[Any]) -> list[Any]:
    """The tasks that run when the folder is opened, and those that they depend on."""
    tasks = [each for each in values if isinstance(each, dict)]
    found = [t for t in tasks if "folderopen" in str(t.get("runOptions")).lower()]
    waiting = {_label(task): task for task in tasks}
    for task in found:
        found += [waiting.pop(name) for name in _texts(task.get("dependsOn")) if name in waiting]
    return found


def _commands(key: str, value: Any, arguments: Any = None) -> Iterator[str]:
    holds_one = bool(_HOLDS_A_COMMAND.fullmatch(key))
    if isinstance(value, dict) and value.get("type") == "npm" and "script" in value:
        yield f"npm run {value['script']}"
    elif isinstance(value, dict):
        for name, member in value.items():
            inner = key if key.endswith("Command") else name  # a dev container names each of many
            yield from _commands(inner, member, value.get("args"))
    elif holds_one and isinstance(value, str) and value not in ("", "local"):
        words = (w if re.fullmatch(r"[|&;<>]+", w) else shlex.quote(w) for w in _texts(arguments))
        yield " ".join([value, *words])
    elif holds_one and isinstance(value, list) and all(isinstance(w, str) for w in value):
        yield from value if key == "run" else [shlex.join(value)]
    elif isinstance(value, list):
        for member in value:
            yield from _commands("", member)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _texts(member)
