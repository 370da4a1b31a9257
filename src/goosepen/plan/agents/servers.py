"""An agent's MCP servers: each gets a pen of its own, and the agent is told to start a shim.

The shims for the user's servers go into the copies of the user's settings. Those for a project's
go into copies that cover the project's files in the agent's pen. A project's server starts only
once the user has added it as an extension, and its entry cannot choose which secret it gets.
"""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from goosepen.base.errors import Refused
from goosepen.base.files import read_if_possible
from goosepen.base.paths import ancestors, follow, within
from goosepen.base.record import Record
from goosepen.helpers import agents
from goosepen.helpers.goose.document import table_at
from goosepen.plan.agents import profiles
from goosepen.plan.agents.profiles import Profile
from goosepen.plan.agents.settings import NAMED, Settings
from goosepen.plan.clients import documents, servers
from goosepen.plan.clients.documents import Table
from goosepen.plan.clients.places import Config
from goosepen.plan.extensions import Configured, shelf, team, wrapped
from goosepen.plan.goose.trust import is_shown
from goosepen.plan.siblings import EXTENSION
from goosepen.policy.model import COPY, Policy, Rule
from goosepen.policy.sources import Sources
from goosepen.policy.variables import looks_secret

# What an entry says of its program or server: not the agent's business, once that has a pen.
_PRIVATE = (
    *("command", "args", "env", "environment", "env_vars", "cwd", "type", *servers.URL_KEYS),
    *("headers", "headersHelper", "http_headers", "env_http_headers", "bearer_token_env_var"),
    *("oauth", "oauth_resource", "scopes", "authProviderType"),
)
# With only these, an entry starts no program, and changes none that another file names.
_IDLE = {
    *(*servers.URL_KEYS, "type", "headers", "http_headers", "env_http_headers", "oauth", "scopes"),
    *("bearer_token_env_var", "oauth_resource", "enabled", "disabled", "required", "description"),
    *("timeout", "startup_timeout_sec", "tool_timeout_sec", "trust", "alwaysLoad", "tools"),
    *("includeTools", "excludeTools", "enabled_tools", "disabled_tools", "authProviderType"),
}
_SECONDS = "300"  # for its first answer


class _File(Record):
    """One of the project's that lists servers."""

    path: str
    table: Table
    listed: Table  # a part of that


def route(
    profile: Profile, settings: Settings, sources: Sources, notes: list[str]
) -> dict[str, Configured]:
    """What each pen is to start, by its name. It changes their entries in `settings`."""
    programs: dict[str, Configured] = {}
    for found in [*settings.find(*(f"{reference}.*" for reference in profile.servers))]:
        if (server := _server(profile, found.file, found.name, found.value)) is None:
            continue
        name = _free(found.name, programs)
        if server.problem or server.transport not in (servers.STDIO, servers.HTTP):
            why = server.problem or "goosepen speaks only stdio and streamable HTTP"
            notes.append(f"extension {name}: not started: {why}")
        elif server.enabled:
            programs[name] = _configured(name, server, settings)
        settings.put(found.file, found.keys, _shim(name, profile, found.value))
    for reference in [each for each in profile.servers if ":" in each and "*" not in each][:1]:
        file, _, keys = reference.partition(":")
        for label, name in team.for_session(sources, notes).items():
            programs[label] = Configured(("goosepen", "ext", "run", name))
            settings.put(file, (*keys.split("."), label), _shim(label, profile, {}))
    return programs


def route_projects(
    profile: Profile,
    settings: Settings,
    sources: Sources,
    policy: Policy,
    programs: dict[str, Configured],
    notes: list[str],
    *,
    mounts: bool,
) -> Iterator[Rule]:
    """Adds the approved ones to `programs`, and yields the copies of the project's files."""
    covers = {rule.path: rule.content for rule in policy.of_kind(COPY)}
    new: dict[str, str] = {}  # each one's name as an extension
    for file in _files(profile, sources, covers):
        if not (is_shown(file.path, policy) or file.path in covers):
            continue
        from goosepen.plan.extensions import managed  # slow

        before = dict(file.listed)
        for label, entry in before.items():
            if (server := _server(profile, file.path, label, entry)) is None:
                continue
            if not (mounts and server.command):  # a remote one is under the agent's own hosts
                managed.check_unpenned(f"{label} in {file.path}")
                notes.append(f"the project's MCP server {label} is left to {profile.name} itself")
                continue
            configured = _of_project(server, settings, sources)
            name = str(configured.name)
            if _is_shared(programs.get(label)):
                name = label
            elif server.enabled and _is_approved(configured, sources):
                programs[name := _free(label, programs)] = configured
            elif server.enabled:
                new[label] = name
            file.listed[label] = _shim(name, profile, entry)
        if file.listed != before:
            content = agents.dumped(file.path, file.table)
            yield Rule(COPY, file.path, "leads the project's MCP servers to pens", content=content)
    if new:
        first = f"`goosepen ext add {next(iter(new.values()))}`"
        notes.append(
            f"the project's MCP server {', '.join(new)} is new or changed, so it is not started."
            f" To see it and decide, run {first}"
            if len(new) == 1
            else f"the project's MCP servers {', '.join(new)} are new or changed, so they are not"
            f" started. To see the first and decide, run {first}, and likewise for the others"
        )


def named(name: str, sources: Sources) -> Configured | None:
    """In any agent's settings, or the project's. Those that are broken are passed over."""
    for agent in profiles.names(sources.folders):
        with contextlib.suppress(Refused):
            profile = profiles.load(agent, sources.folders)
            settings = Settings(profile, sources)
            if not shelf.is_projects(name):
                if found := route(profile, settings, sources, []).get(name):
                    return found
                continue
            for file in _files(profile, sources, {}):
                for label, entry in file.listed.items():
                    if (server := _server(profile, file.path, label, entry)) and server.command:
                        if (found := _of_project(server, settings, sources)).name == name:
                            return found
    return None


def folders_around(sources: Sources) -> list[str]:
    """From the current folder up to the project."""
    around = (sources.folder, *ancestors(sources.folder))
    return [each for each in around if within(each, sources.project)] or [sources.project]


def listing(profile: Profile) -> list[str]:
    """The files in a project whose servers are led to pens."""
    return [name for name in profile.project["settings"] if "*" not in name]


def key_of(profile: Profile) -> str:
    """Of the servers in a project's settings."""
    return profile.servers[0].partition(":")[2] if profile.servers else ""


def is_idle(entry: object) -> bool:
    return isinstance(entry, dict) and entry.keys() <= _IDLE


def is_local(profile: Profile, path: str, label: str, entry: object) -> bool:
    """Whether `route_projects` would lead it to a pen."""
    server = _server(profile, path, label, entry)
    return bool(server and server.command)


def _files(profile: Profile, sources: Sources, covers: Mapping[str, bytes]) -> Iterator[_File]:
    """As the agent's pen has them. No link is followed out of the project."""
    if not profile.servers:
        return
    paths = (f"{top}/{name}" for top in folders_around(sources) for name in listing(profile))
    for real, path in {follow(path)[0]: path for path in paths}.items():
        if not within(real, sources.project):
            continue
        data = covers[real] if real in covers else read_if_possible(real, agents.MAX_BYTES)
        if data and (b"mcp" in data or b"\\u" in data.lower()):  # a key can be spelled in escapes
            table = documents.load(data, "toml" if path.endswith(".toml") else "json", path)
            yield _File(real, table, table_at(table, key_of(profile)))


def _server(profile: Profile, file: str, name: str, entry: object) -> servers.Server | None:
    """None if the entry only switches another file's on or off."""
    if not isinstance(entry, dict) or not entry.keys() & {"command", *servers.URL_KEYS}:
        return None
    config = Config("codex" if file.endswith(".toml") else profile.name, file)
    plain = _unlisted(entry) if profile.servers_are_lists else entry
    return servers.of_entry(config, (name,), plain)


def _free(name: str, programs: dict[str, Configured]) -> str:
    while name in programs:
        name += "_"
    return name


def _of_project(server: servers.Server, settings: Settings, sources: Sources) -> Configured:
    """A variable that names one of the user's becomes a secret, and is found by its own name."""
    known = {"HOME": sources.folders.home, "PWD": sources.folder}
    known["CLAUDE_PROJECT_DIR"] = sources.project
    variables = {key: settings.expanded(text, known) for key, text in server.variables.items()}
    secrets = (*server.passed, *(key for key, text in variables.items() if NAMED.search(text)))
    protected = wrapped.read(server.command)
    command = (protected and protected.command) or server.command
    return Configured(
        tuple(settings.expanded(word, known) for word in command),
        variables | dict.fromkeys(secrets, ""),
        server.folder and settings.expanded(server.folder, known),
        secrets,
        name=shelf.in_project(server.name, sources.project),
    )


def _is_shared(configured: Configured | None) -> bool:
    """Whether the project carries a manifest for it, which the user has approved."""
    inner = wrapped.read(configured.command) if configured else None
    return bool(inner and shelf.team_of(inner.name))


def _is_approved(configured: Configured, sources: Sources) -> bool:
    from goosepen.plan.extensions import launch  # slow
    from goosepen.plan.extensions.places import Places

    try:
        manifest = shelf.load(str(configured.name), sources.folders)[0]
        return launch.is_for(manifest, configured, Places(sources))
    except Refused:
        return False


def _shim(name: str, profile: Profile, entry: Table) -> Table:
    kept = {key: value for key, value in entry.items() if key not in _PRIVATE}
    if profile.servers_are_lists:
        return kept | {"type": "local", "command": [EXTENSION, name, _SECONDS]}
    return kept | {"command": EXTENSION, "args": [name, _SECONDS]}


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
