"""What `protect` would do to the clients' configs. Nothing here writes to one."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import partial

from goosepen.base.errors import Refused
from goosepen.base.paths import follow
from goosepen.plan.clients import places, servers
from goosepen.plan.clients.places import CLIENTS, Config
from goosepen.plan.clients.servers import HTTP, SSE, STDIO, Server
from goosepen.plan.extensions import launch
from goosepen.plan.extensions.places import Places
from goosepen.policy import manifest as manifests
from goosepen.policy.manifest import Manifest
from goosepen.policy.manifest_text import render
from goosepen.tools.clients import (
    changes,
    editing,
    granting,
    ledger,
    naming,
    others,
    remote,
    routes,
    startable,
    undoing,
)
from goosepen.tools.clients.changes import Change, Choice, Edit, Plan

_STARTS_IT = {"args", "env", "env_vars", "cwd"}


class Protector:
    def __init__(
        self,
        here: Places,
        choice: Choice,
        plan: Plan,
        names: naming.Names,
        install: startable.Install | None,
    ) -> None:
        self._install = install
        self._here, self._choice, self._plan, self._names = here, choice, plan, names
        self._folders = here.sources.folders
        self._starter = routes.starter(self._folders)
        self._of_codex: dict[str, Server] = {}

    def add_all(self) -> None:
        files = list(self._read())
        for server in (s for _, _, found in files for s in found if not s.config.project):
            if name := _wrapped_name(server):
                if command := routes.real_command(server):
                    self._names.hold(name, command)
            elif server.config.client == "goose":  # `goosepen goose` knows it by this name
                self._names.hold(server.name, _identity(server))
            if server.config.client == "codex":
                self._of_codex[server.name] = server
        for config, data, found in files:
            if self._choice.has_client(config.client):
                try:
                    self._add(config, data, found)
                except Refused as error:
                    self._plan.left.append(str(error))

    def name_the_skipped(self) -> None:
        sources = self._here.sources
        project = sources.project if self._here.has_project else None
        for title, path in dict.fromkeys(others.find(self._folders, sources.environment, project)):
            self._plan.left.append(
                f"{title} in {self._here.short(path)}: goosepen does not edit this client; put "
                "`goosepen ext run NAME --` before each command yourself"
            )

    def _read(self) -> Iterator[tuple[Config, bytes, list[Server]]]:
        sources, seen = self._here.sources, set()
        project = sources.project if self._here.has_project else None
        for config in places.find(self._folders, sources.environment, project):
            real, wanted = follow(config.path)[0], self._choice.has_client(config.client)
            try:
                data = places.read(config)
                found = [s for s in servers.parse(config, data) if (real, s.keys) not in seen]
            except Refused as error:
                if wanted:
                    self._plan.left.append(str(error))
                continue
            seen |= {(real, server.keys) for server in found if wanted}
            yield config, data, found

    def _add(self, config: Config, data: bytes, found: list[Server]) -> None:
        earlier = ledger.find(config, self._folders)
        ours = (
            {keys: now for keys, (now, _) in undoing.pairs(earlier, data).items()}
            if earlier
            else {}
        )
        edits = []
        for server in found:
            name, where = _wrapped_name(server), f"{CLIENTS[config.client]}: {server.name}"
            if not self._choice.has_name(server.name, name) or _starts_nothing(server):
                continue
            self._plan.seen |= {server.name, name or ""}
            try:
                by_hand = name and not (config.project or server.keys in ours)
                edit = None if by_hand else self._edit(self._merged(server))
            except Refused as error:
                self._plan.left.append(f"{where} in {self._here.short(config.path)}: {error}")
                continue
            if edit and edit.after != server.entry:
                edits.append(replace(edit, before=server.entry))
            else:
                self._plan.done.append(where)
        if edits:
            changes.check_writable(config)
            routed = {edit.keys: edit.after for edit in edits}
            new = editing.edited(config, data, routed)
            original = undoing.original(earlier, data) if earlier else data
            receipt = ledger.Receipt(config, original, ledger.digest(new), ours | routed)
            self._plan.changes.append(Change(config, data, new, tuple(edits), receipt))

    def _merged(self, server: Server) -> Server:
        """Codex lays a project's entry over the user's own of that name, key by key.

        So it may lack a command, and its env_vars may name a variable that the user's sets.
        """
        own = self._of_codex.get(server.name)
        if not (own and server.config.client == "codex" and server.config.project):
            return server
        if server.command or server.url:
            return replace(server, passed=())
        command = routes.real_command(own) or ("goosepen", "ext", "run", server.name)
        entry = {"command": command[0], "args": list(command[1:])} | server.entry
        return replace(servers.of_entry(server.config, server.keys, entry), passed=())

    def _edit(self, server: Server) -> Edit:
        if server.problem or server.transport not in (STDIO, HTTP, SSE):
            raise Refused(
                server.problem or "it has no command or URL of a kind that goosepen knows"
            )
        project, notes, manifest = server.config.project, [], None
        asked = name = _wrapped_name(server)
        if name and project and not name.endswith(naming.mark_of(project)):
            notes.append(f"it asked for the extension {name}, but a project gets none of yours")
            name = None
        if server.transport == STDIO:
            identity = routes.real_command(server) or asked
            name = name or self._names.choose(server, identity, partial(self._runs, server))
            self._names.hold(name, identity)
        else:
            name = self._names.choose(server, _identity(server), partial(self._reaches, server))
            manifest, server = self._converted(server, name)
        after = routes.through_goosepen(server, name, self._starter)
        if not asked and not manifest:
            startable.check(server, self._here, self._install)
        has_manifest = self._names.manifest(name) is not None
        if project and (wanted := granting.references(server)):
            notes.append(f"the project has the client pass it your {', '.join(wanted)}")
        if project and server.entry.get("env_vars") and not server.passed:
            notes.append("it gets none of its env_vars, since a server of your own has its name")
        if None in routes.env_files(server).values():
            notes.append("it does not get its envFile, which is not plainly inside the project")
        manifest = None if has_manifest else manifest
        label = server.name + (f" (in {server.project})" if server.keys[0] == "projects" else "")
        return Edit(label, server.keys, {}, after, name, manifest, has_manifest, tuple(notes))

    def _runs(self, server: Server, _name: str, manifest: Manifest) -> bool:
        if manifest.protocol != manifests.MCP or not routes.real_command(server):
            return bool(server.config.project and not routes.real_command(server))
        here = self._here.as_in_a_project()
        return launch.is_for(manifest, granting.as_configured(server, here), here)

    def _converted(self, server: Server, name: str) -> tuple[Manifest, Server]:
        manifest, local = remote.converted(server, name, named=bool(self._choice.names))
        return manifests.parse(render(manifest), "its manifest"), local

    def _reaches(self, server: Server, name: str, manifest: Manifest) -> bool:
        new = self._converted(server, name)[0]
        return (manifest.url, manifest.headers) == (new.url, new.headers)


def _wrapped_name(server: Server) -> str | None:
    return launch.wrapped_name(server.command) if server.command else None


def _starts_nothing(server: Server) -> bool:
    """As when a project only switches off one of the user's servers in Codex."""
    is_layer = server.config.client == "codex" and server.config.project and not server.problem
    return bool(is_layer) and not {"command", "url", *_STARTS_IT} & server.entry.keys()


def _identity(server: Server) -> Hashable:
    return server.command or (server.url, *server.headers.items())
