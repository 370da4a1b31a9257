"""An agent's MCP servers: each gets a pen of its own, and the agent is told to start a shim."""

import contextlib
import re
from typing import Any

from goosepen.base.errors import Refused
from goosepen.base.files import read_if_possible
from goosepen.helpers.goose.document import table_at
from goosepen.plan.agents import profiles
from goosepen.plan.agents.profiles import Profile
from goosepen.plan.agents.settings import Settings
from goosepen.plan.clients import servers
from goosepen.plan.clients.places import Config
from goosepen.plan.extensions import Configured, team
from goosepen.plan.siblings import EXTENSION
from goosepen.policy.sources import Sources
from goosepen.policy.variables import looks_secret

# What an entry says of its program or server: not the agent's business, once that has a pen.
_PRIVATE = (
    *("command", "args", "env", "environment", "env_vars", "cwd", "type", *servers.URL_KEYS),
    *("headers", "headersHelper", "http_headers", "env_http_headers", "bearer_token_env_var"),
    *("oauth", "oauth_resource", "scopes", "authProviderType"),
)
_HAS_SERVERS = re.compile(rb'"mcp(?:Servers)?"\s*:\s*\{\s*"|\bmcp_servers\b')
_MAX_BYTES = 1 << 20
_SECONDS = "300"  # for its first answer


def route(
    profile: Profile, settings: Settings, sources: Sources, notes: list[str]
) -> dict[str, Configured]:
    """What each pen is to start, by its name. It changes their entries in `settings`."""
    programs: dict[str, Configured] = {}
    for found in [*settings.find(*(f"{reference}.*" for reference in profile.servers))]:
        entry, name = found.value, found.name
        if not isinstance(entry, dict) or not entry.keys() & {"command", *servers.URL_KEYS}:
            continue  # it only switches another file's entry on or off
        while name in programs:
            name += "_"
        config = Config("codex" if found.file.endswith(".toml") else profile.name, found.file)
        plain = _unlisted(entry) if profile.servers_are_lists else entry
        server = servers.of_entry(config, found.keys, plain)
        if server.problem or server.transport not in (servers.STDIO, servers.HTTP):
            why = server.problem or "goosepen speaks only stdio and streamable HTTP"
            notes.append(f"extension {name}: not started: {why}")
        elif server.enabled:
            programs[name] = _configured(name, server, settings)
        kept = {key: value for key, value in entry.items() if key not in _PRIVATE}
        settings.put(found.file, found.keys, kept | _shim(name, profile))
    for reference in [each for each in profile.servers if ":" in each and "*" not in each][:1]:
        file, _, keys = reference.partition(":")
        for label, name in team.for_session(sources, notes).items():
            programs[label] = Configured(("goosepen", "ext", "run", name))
            settings.put(file, (*keys.split("."), label), _shim(label, profile))
    for name in profile.project_files:
        if _HAS_SERVERS.search(read_if_possible(f"{sources.project}/{name}", _MAX_BYTES) or b""):
            from goosepen.plan.extensions import managed  # slow

            managed.check_unpenned(f"in {name}")
            notes.append(f"{profile.name} starts the MCP servers in {name} itself, in its own pen")
    return programs


def named(name: str, sources: Sources) -> Configured | None:
    """In the settings of any agent. Those that are broken are passed over."""
    for agent in profiles.names(sources.folders):
        with contextlib.suppress(Refused):
            profile = profiles.load(agent, sources.folders)
            if found := route(profile, Settings(profile, sources), sources, []).get(name):
                return found
    return None


def _shim(name: str, profile: Profile) -> dict[str, Any]:
    if profile.servers_are_lists:
        return {"type": "local", "command": [EXTENSION, name, _SECONDS]}
    return {"command": EXTENSION, "args": [name, _SECONDS]}


def _unlisted(entry: dict[str, Any]) -> dict[str, Any]:
    """From the form in which a command is one list."""
    words = entry["command"] if isinstance(entry.get("command"), list) else []
    changed = {"command": next(iter(words), ""), "args": words[1:], "type": ""}
    return entry | changed | {"env": table_at(entry, "environment")}


def _configured(name: str, server: servers.Server, settings: Settings) -> Configured:
    if server.url:
        from goosepen.plan.extensions import remote  # slow

        headers = {key: settings.expanded(text) for key, text in server.headers.items()}
        return remote.configured(name, settings.expanded(server.url), headers, {})
    variables = {n: found.value for n in server.passed for found in settings.texts(f"${n}")}
    variables |= {key: settings.expanded(text) for key, text in server.variables.items()}
    secrets = tuple(key for key, value in variables.items() if looks_secret(key, value))
    folder = server.folder and settings.expanded(server.folder)
    return Configured(tuple(map(settings.expanded, server.command)), variables, folder, secrets)
