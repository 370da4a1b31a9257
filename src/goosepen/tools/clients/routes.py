"""The entry that makes a client start a program through `ext run`.

A client sets a server's variables for whatever it starts, which is now goosepen, outside any pen.
So those that could steer it (all of them, if a project wrote them) travel under another name.
"""

import os
import re
import sys
import sysconfig
from collections.abc import Mapping
from dataclasses import dataclass

from goosepen.base.errors import Refused
from goosepen.base.paths import follow, within
from goosepen.plan.clients.documents import Table
from goosepen.plan.clients.servers import Server, program_key
from goosepen.plan.extensions import wrapped
from goosepen.plan.extensions.configured import CARRIER
from goosepen.policy.folders import XDG, Folders

_STEERS_GOOSEPEN = re.compile(r"HOME|GOOSE_SANDBOX|SEATBELT_PROFILE|(XDG|LD|DYLD)_.*")
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]*")
_READ_ENV_FILES = ("cursor", "vscode")
_WORKSPACE = "${workspaceFolder}/"
_CONTAINERS = ("docker", "podman", "nerdctl")


@dataclass(frozen=True)
class Starter:
    """How a program with no useful PATH, and few of the user's variables, starts this goosepen."""

    program: str
    variables: Mapping[str, str]  # those that say where its folders are, if not in the usual places


def starter(folders: Folders) -> Starter:
    ours = os.path.abspath(sys.argv[0]).removesuffix("-main")
    for path in (ours, f"{sysconfig.get_path('scripts')}/goosepen"):
        if os.path.basename(path) == "goosepen" and os.access(path, os.X_OK):
            used = (folders.config, folders.data, folders.state, folders.cache)
            places = zip(XDG.items(), used, strict=True)
            moved = {v: at for (v, usual), at in places if at != os.path.join(folders.home, usual)}
            return Starter(path, moved)
    raise Refused("cannot tell where the goosepen command is; run this as `goosepen ext protect`")


def real_command(server: Server) -> tuple[str, ...]:
    """What runs in the end. Empty if that is up to a manifest."""
    command = server.command
    while command and (inner := wrapped.read(command)):
        command = inner.command
    return command


def through_goosepen(server: Server, name: str, start: Starter) -> Table:
    """For an entry that has been through here before, only what is out of date changes."""
    command, project = real_command(server), server.config.project
    _check(server, command)
    inner = wrapped.read(server.command)
    flags = dict(inner.flags) if inner else {}
    entry = dict(server.entry)
    if project:
        flags = {"--hide": flags.get("--hide", []), "--project": [project]}
    if server.env_file:
        del entry["envFile"]  # or the client would load it for goosepen
    flags["--env-file"] = [*filter(None, env_files(server).values())]

    given = [n for n, value in server.variables.items() if start.variables.get(n) != value]
    names = [*flags.pop("--env", ()), *(n.removeprefix(CARRIER) for n in given), *server.passed]
    if not all(map(_VARIABLE.fullmatch, names)):
        raise Refused("one of its variables has a name that is not letters, digits and _")
    for key in ("envs", "env"):
        if isinstance(table := entry.get(key), dict):
            entry[key] = {_on_the_way(n, v, project, start): v for n, v in table.items()}
    if start.variables:
        key = variables_key(server)
        entry[key] = {**(entry.get(key) or {}), **start.variables}

    flags["--env"] = list(dict.fromkeys(names))
    words = ["ext", "run", name]
    words += [word for flag in sorted(flags) for value in flags[flag] for word in (flag, value)]
    if "--trace" in server.command[: -len(command) or None]:
        words.append("--trace")
    if command:
        words += ["--", *command]
    return _with_command(entry, server, start.program, words)


def env_files(server: Server) -> dict[str, str | None]:
    """Those that it asks for, and the path that goosepen is given for each, if any.

    goosepen reads them outside the pen, so a project gets only its own.
    """
    inner, project = wrapped.read(server.command), server.config.project
    asked = inner.flags.get("--env-file", []) if inner else []
    if server.env_file and server.config.client in _READ_ENV_FILES:
        relative = not server.env_file.startswith(("/", "$", "~"))
        asked = [_WORKSPACE + server.env_file if relative else server.env_file]
    return {text: _in_project(text, project) if project else text for text in asked}


def _in_project(text: str, project: str) -> str | None:
    rest = text.removeprefix(_WORKSPACE).removeprefix(f"{project}/")
    path = os.path.normpath(os.path.join(project, rest))
    is_fixed = not (rest.startswith("~") or {"$", "%", "\0"} & {*rest})
    return path if is_fixed and within(path, project) and within(follow(path)[0], project) else None


def variables_key(server: Server) -> str:
    return "envs" if server.config.client == "goose" and "env" not in server.entry else "env"


def _on_the_way(name: str, value: object, project: str | None, start: Starter) -> str:
    is_ours = name in start.variables and start.variables[name] == value
    if is_ours or not (project or _STEERS_GOOSEPEN.fullmatch(name)):
        return name
    return CARRIER + name.removeprefix(CARRIER)


def _check(server: Server, command: tuple[str, ...]) -> None:
    entry = server.entry
    if command and os.path.basename(command[0]) in _CONTAINERS:
        raise Refused("it starts a container, which no pen would hold")
    if entry.get("sandboxEnabled") is True:
        raise Refused("the client has a sandbox of its own for it, and a pen cannot start in that")
    if (
        entry.get("experimental_environment", entry.get("environment_id", "local")) != "local"
        or entry.get("remote") is True
    ):
        raise Refused("the client starts it on another machine")
    if any(not isinstance(entry.get(key) or {}, dict) for key in ("env", "envs")):
        raise Refused("env is not a table")


def _with_command(entry: Table, server: Server, program: str, arguments: list[str]) -> Table:
    key = program_key(server.config)
    new = {} if key in entry else {key: program, "args": arguments}
    for each, value in entry.items():
        new[each] = value
        if each == key and "args" not in entry:
            new["args"] = arguments
    return new | {key: program, "args": arguments}
