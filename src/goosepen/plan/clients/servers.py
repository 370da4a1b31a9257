"""The servers in a config file, in one form for all clients. Nothing here opens a file."""

import json
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from goosepen.base.errors import Refused
from goosepen.helpers.goose.document import list_at, table_at, text_at
from goosepen.plan.clients import documents
from goosepen.plan.clients.documents import Keys, Table
from goosepen.plan.clients.places import Config

STDIO, HTTP, SSE, OTHER = "stdio", "http", "sse", "other"
URL_KEYS = ("httpUrl", "serverUrl", "url", "uri")
MAX_SERVERS = 1000
_LONGEST_LINE = 8192

_LISTS: dict[str, list[Keys]] = {
    "goose": [("extensions",)],
    "vscode": [("servers",), ("mcp", "servers"), ("mcpServers",)],
    "codex": [("mcp_servers",)],
    "zed": [("context_servers",)],
}
_TRANSPORTS = {"stdio": STDIO, "local": STDIO, "http": HTTP, "streamablehttp": HTTP, "sse": SSE}
_LOOKED_UP = {"goose": "env_keys", "codex": "env_vars"}
_INSIDE_GOOSE = ("builtin", "platform", "frontend")


@dataclass(frozen=True)
class Server:
    """Every text is as the file has it: `${env:X}` and the like are not filled in."""

    config: Config
    keys: tuple[str, ...]  # the way to its entry in the file; the last is its name
    entry: Table
    transport: str
    command: tuple[str, ...] = ()
    url: str | None = None
    variables: Mapping[str, str] = field(default_factory=dict)
    passed: tuple[str, ...] = ()  # variables that the client looks up for it
    headers: Mapping[str, str] = field(
        default_factory=dict
    )  # Codex's references to variables are written as ${NAME}
    folder: str | None = None
    env_file: str | None = None
    enabled: bool = True
    problem: str | None = None  # why the fields above may not tell all

    @property
    def name(self) -> str:
        return self.keys[-1]

    @property
    def project(self) -> str | None:
        """The one project that it is for, be it in that project's file or in the user's."""
        return self.config.project or (self.keys[1] if self.keys[0] == "projects" else None)

    def __repr__(self) -> str:  # its arguments and variables may hold secrets
        return f"<Server {self.name} of {self.config.client}>"


def parse(config: Config, data: bytes) -> list[Server]:
    """Raises Refused for a file that cannot be understood."""
    table = documents.load(data, config.syntax, config.path)
    found = [
        of_entry(config, (*keys, name), entry)
        for keys, listed in _lists(config, table)
        for name, entry in listed.items()
        if not (config.client == "goose" and table_at(listed, name).get("type") in _INSIDE_GOOSE)
    ]
    if config.client == "gemini" and (line := text_at(table_at(table, "mcp"), "serverCommand")):
        problem = "it is one line for a shell; make it an entry of mcpServers"
        keys = ("mcp", "serverCommand")
        found.append(Server(config, keys, {}, OTHER, tuple(line.split()), problem=problem))
    if len(found) > MAX_SERVERS:
        raise Refused(f"{config.path}: has more than {MAX_SERVERS} servers")
    return found


def _lists(config: Config, table: Table) -> Iterator[tuple[Keys, Table]]:
    ways = [*_LISTS.get(config.client, [("mcpServers",)])]
    if config.client == "claude-code" and not config.project:
        ways += [("projects", folder, "mcpServers") for folder in table_at(table, "projects")]
    for keys in ways:
        holder = table
        for key in keys[:-1]:
            holder = table_at(holder, key)
        listed = holder.get(keys[-1])
        if listed and not isinstance(listed, dict):
            raise Refused(f"{config.path}: {'.'.join(keys)} must have its servers by name")
        yield keys, listed or {}


def of_entry(config: Config, keys: tuple[str, ...], entry: Any) -> Server:
    if not isinstance(entry, dict):
        return Server(config, keys, {}, OTHER, problem="its entry is not a table")
    program = text_at(entry, program_key(config))
    arguments = entry.get("args") or []
    url = next(filter(None, (text_at(entry, key) for key in URL_KEYS)), None)
    transport, problem = _transport(config, entry, bool(program), url), None
    if not (isinstance(arguments, list) and all(isinstance(word, str) for word in arguments)):
        problem = "args is not a list of strings"
    elif config.client == "zed" and isinstance(entry.get("command"), dict):
        problem = "its command is in Zed's old form; let Zed update its settings"
    elif config.client == "zed" and not (program or url):
        problem = "one of Zed's own extensions chooses its command"
    elif program and url:
        problem = "it has both a command and a URL"
    elif (transport == STDIO and not program) or (transport in (HTTP, SSE) and not url):
        problem = "it has no command or URL for its type"
    looked_up = list_at(entry, _LOOKED_UP[config.client]) if config.client in _LOOKED_UP else []
    of_goose = _texts(entry, "envs") if config.client == "goose" else {}
    passed = (each.get("name") if isinstance(each, dict) else each for each in looked_up)
    switched_off = entry.get("enabled") in (False, "false") or entry.get("disabled") is True
    return Server(
        config,
        keys,
        entry,
        transport,
        command=(*_words(config, program), *map(_text, list_at(entry, "args"))) if program else (),
        url=url,
        variables=of_goose | _texts(entry, "env"),
        passed=tuple(name for name in passed if isinstance(name, str)),
        headers=_codex_headers(entry) if config.client == "codex" else _texts(entry, "headers"),
        folder=text_at(entry, "cwd") or None,
        env_file=text_at(entry, "envFile") or None,
        enabled=not switched_off,
        problem=problem,
    )


def program_key(config: Config) -> str:
    return "cmd" if config.client == "goose" else "command"


def _words(config: Config, program: str) -> list[str]:
    """Cursor takes a whole line, and install links give it one. A path with a space stays whole."""
    if config.client != "cursor" or len(program) > _LONGEST_LINE:
        return [program]
    try:
        first, *more = shlex.split(program)
    except ValueError:
        return [program]
    is_line = "/" not in first or any(word.startswith(("-", "/", "@", "$")) for word in more)
    return [first, *more] if more and is_line else [program]


def _transport(config: Config, entry: Table, has_program: bool, url: str | None) -> str:
    if named := text_at(entry, "type"):
        return _TRANSPORTS.get(named.lower().replace("-", "").replace("_", ""), OTHER)
    if url and not has_program:
        return SSE if url.partition("?")[0].rstrip("/").endswith("/sse") else HTTP
    return STDIO if has_program and not url else OTHER


def _codex_headers(entry: Table) -> dict[str, str]:
    headers = _texts(entry, "http_headers")
    headers |= {key: f"${{{name}}}" for key, name in _texts(entry, "env_http_headers").items()}
    if name := text_at(entry, "bearer_token_env_var"):
        headers["Authorization"] = f"Bearer ${{{name}}}"
    return headers


def _texts(entry: Table, key: str) -> dict[str, str]:
    return {name: _text(value) for name, value in table_at(entry, key).items() if value is not None}


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str)
