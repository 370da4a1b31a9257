"""An agent's MCP servers: each gets a pen of its own, and the agent is told to start a shim."""

from typing import Any

from goosepen.helpers.goose.document import table_at
from goosepen.plan.agents.profiles import Profile
from goosepen.plan.agents.settings import Settings
from goosepen.plan.clients import servers
from goosepen.plan.clients.places import Config
from goosepen.plan.extensions import Configured, remote
from goosepen.plan.siblings import EXTENSION
from goosepen.policy.variables import looks_secret

# What an entry says of its program or server: not the agent's business, once that has a pen.
_PRIVATE = (
    *("command", "args", "env", "environment", "env_vars", "cwd", "type", *servers.URL_KEYS),
    *("headers", "headersHelper", "http_headers", "env_http_headers", "bearer_token_env_var"),
    *("oauth", "oauth_resource", "scopes", "authProviderType"),
)
_SECONDS = "300"  # for its first answer


def route(profile: Profile, settings: Settings, notes: list[str]) -> dict[str, Configured]:
    """What each pen is to start, by its name. It changes their entries in `settings`."""
    programs: dict[str, Configured] = {}
    for found in [*settings.find(*(f"{reference}.*" for reference in profile.servers))]:
        entry, name = found.value, found.name
        if not isinstance(entry, dict) or not entry.keys() & {"command", *servers.URL_KEYS}:
            continue  # it only switches another file's entry on or off
        while name in programs:
            name += "_"
        is_listed = isinstance(entry.get("command"), list) or entry.get("type") == "remote"
        syntax = "codex" if found.file.endswith(".toml") else profile.name
        server = servers.of_entry(
            Config(syntax, found.file), found.keys, _unlisted(entry) if is_listed else entry
        )
        if server.problem or server.transport == servers.OTHER:
            why = server.problem or "goosepen does not know its type"
            notes.append(f"extension {name}: not started: {why}")
        elif server.enabled:
            programs[name] = _configured(name, server, settings)
        shim: dict[str, Any] = {"command": EXTENSION, "args": [name, _SECONDS]}
        if is_listed:
            shim = {"type": "local", "command": [EXTENSION, name, _SECONDS]}
        kept = {key: value for key, value in entry.items() if key not in _PRIVATE}
        settings.put(found.file, found.keys, kept | shim)
    return programs


def _unlisted(entry: dict[str, Any]) -> dict[str, Any]:
    """From the form in which a command is one list."""
    words = entry["command"] if isinstance(entry.get("command"), list) else []
    changed = {"command": next(iter(words), ""), "args": words[1:], "type": ""}
    return entry | changed | {"env": table_at(entry, "environment")}


def _configured(name: str, server: servers.Server, settings: Settings) -> Configured:
    if server.url:
        headers = {key: settings.expanded(text) for key, text in server.headers.items()}
        return remote.configured(name, settings.expanded(server.url), headers, {})
    variables = {n: found.value for n in server.passed for found in settings.texts(f"${n}")}
    variables |= {key: settings.expanded(text) for key, text in server.variables.items()}
    secrets = tuple(key for key, value in variables.items() if looks_secret(key, value))
    folder = server.folder and settings.expanded(server.folder)
    return Configured(tuple(map(settings.expanded, server.command)), variables, folder, secrets)
