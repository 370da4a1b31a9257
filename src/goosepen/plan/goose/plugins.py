"""Which plugins a sandboxed Goose loads.

Goose never loads a plugin from the project itself. It is told that each one there is disabled, and
its pen cannot list that folder, which covers those that arrive later. An approved plugin is shown
among the user's own, as a copy in which each hook runs in the shell's pen and each server in a pen
of its own. The files that name programs are written anew, so Goose starts only what was listed.
"""

import json
import os
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from goosepen.base.errors import Refused
from goosepen.base.paths import entries, follow
from goosepen.helpers.goose import brought, document
from goosepen.helpers.goose.brought import File, Item
from goosepen.helpers.goose.document import Table, list_at, table_at
from goosepen.plan.extensions import Configured, shelf
from goosepen.plan.goose import extensions, trust
from goosepen.plan.goose.places import Places
from goosepen.plan.goose.settings import Settings
from goosepen.policy.model import Policy

SETTING = "PLUGINS"  # takes the place of `plugins` in config.yaml
_ROOT = "${PLUGIN_ROOT}"
_REWRITTEN = (brought.HOOKS, brought.SERVERS, *brought.MANIFESTS)
_STARTS_PROGRAMS = (brought.HOOKS, brought.SERVERS)


@dataclass(frozen=True)
class Copy:
    files: Mapping[str, File]
    servers: Mapping[str, Table]  # by the names of their pens
    has_hooks: bool

    def configured(self, place: str) -> dict[str, Configured]:
        """`place` is where the copy has been stored."""
        found = {}
        for name, entry in self.servers.items():
            given = extensions.as_configured({**entry, "cwd": None}, {})
            variables = {n: value.replace(_ROOT, place) for n, value in given.variables.items()}
            found[name] = replace(
                given,
                command=tuple(word.replace(_ROOT, place) for word in given.command),
                variables={"PLUGIN_ROOT": place, **variables},
                folder=document.text_at(entry, "cwd").replace(_ROOT, place) or None,
                code=place,
            )
        return found


def wanted(folder: str, places: Places, settings: Settings) -> list[Item]:
    """The plugins in `folder` that have not been disabled."""
    if follow(f"{folder}/{brought.PLUGINS}")[0] == follow(f"{places.agents}/plugins")[0]:
        return []
    off = _disabled(places.plugin_settings)
    off |= _disabled(*(f"{folder}/.config/goose/settings{end}.json" for end in ("", ".local")))
    paths = brought.plugin_paths(folder)
    return [brought.plugin(path) for path in paths if _is_on(path, off, settings)]


def copies(places: Places, settings: Settings, policy: Policy, notes: list[str]) -> dict[str, Copy]:
    """Of the project's plugins that may be loaded, by the names that they are to have."""
    taken = {entry.name for entry in entries(f"{places.agents}/plugins")}
    found, refused = dict[str, Copy](), []
    for item in wanted(policy.folder, places, settings):
        if not trust.may_load(item, policy.folders):
            refused.append(item)
        elif trust.in_reach(f"{places.agents}/plugins", policy):
            notes.append(f"{item.path} is not loaded, since a pen may write {places.agents}")
        else:
            name = extensions.unique(shelf.as_name(item.name), {*taken, *found})
            found[name] = _copy(name, item, policy)
    if refused:
        notes.append(trust.not_loaded(refused))
    return found


def switches(
    places: Places, settings: Settings, folder: str, seen_in: str, ours: Iterable[str]
) -> str:
    """The value of SETTING. Goose's pen has the user's plugins, and `ours`, in `seen_in`."""
    table = dict.fromkeys(brought.plugin_paths(folder), False)
    table |= {f"{seen_in}/{name}": on for name, on in _users(places, settings).items()}
    table |= {f"{seen_in}/{name}": True for name in ours}
    return json.dumps({path: {"enabled": on} for path, on in table.items()})


def starting_programs(
    places: Places, settings: Settings, files: Iterable[str] = _STARTS_PROGRAMS
) -> list[str]:
    """The names of the user's own plugins that have hooks or servers."""
    return sorted(
        name
        for name, on in _users(places, settings).items()
        if on and any(os.path.exists(f"{places.agents}/plugins/{name}/{f}") for f in files)
    )


def _users(places: Places, settings: Settings) -> dict[str, bool]:
    off = _disabled(places.plugin_settings)
    return {e.name: _is_on(e.path, off, settings) for e in entries(f"{places.agents}/plugins")}


def _is_on(path: str, off: set[str], settings: Settings) -> bool:
    entry = table_at(settings.get_table(SETTING), path)
    return os.path.basename(path) not in off and str(entry.get("enabled")).lower() != "false"


def _disabled(*paths: str) -> set[str]:
    """A later file overrides an earlier one."""
    off: set[str] = set()
    for path in paths:
        try:
            table = document.json_table(document.read(path) or b"{}", path)
        except Refused:
            continue  # as Goose does
        off -= {*map(str, list_at(table, "enabledPlugins"))}
        off |= {*map(str, list_at(table, "disabledPlugins"))}
    return off


def _copy(name: str, item: Item, policy: Policy) -> Copy:
    top, hooks, servers, shims = follow(item.path)[0], dict[str, list[Table]](), {}, {}
    files = {
        path: file
        for path, file in item.files.items()
        # A file system may take another spelling for the same name.
        if path.casefold() not in _REWRITTEN and trust.is_shown(f"{top}/{path}", policy)
    }
    for number, program in enumerate(item.programs):
        if program.kind == brought.HOOK:
            action = program.entry["hooks"][0] | {"command": _in_shells_pen(program.command)}
            hooks.setdefault(program.name, []).append(program.entry | {"hooks": [action]})
            continue
        pen = shelf.in_project(f"{name}-{program.name}", policy.project)
        pen = shelf.in_project(f"{number}-{name}", policy.project) if pen in servers else pen
        servers[pen], shim = program.entry, extensions.by_shim(pen, {})
        shims[program.name] = {"command": shim["cmd"], "args": shim["args"]}
    written = {brought.HOOKS: {"hooks": hooks}, brought.SERVERS: {"mcpServers": shims}}
    for path in filter(item.files.__contains__, brought.MANIFESTS):
        written[path] = brought.json_in(item.files, path) | {"mcpServers": {"paths": []}}
    files |= {path: File(json.dumps(table).encode()) for path, table in written.items()}
    return Copy(files, servers, bool(hooks))


def _in_shells_pen(command: str) -> str:
    """Goose fills in the plugin's folder, wherever that is named."""
    inner = f'export PLUGIN_ROOT="{_ROOT}"; exec /bin/sh -c {shlex.quote(command)}'
    return f'exec "$GOOSE_SHELL" -c {shlex.quote(inner)}'
