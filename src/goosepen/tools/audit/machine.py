"""The extensions and the configs on this machine, as targets."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from goosepen.base.errors import Refused
from goosepen.base.files import read_bounded
from goosepen.base.paths import entries, follow, within
from goosepen.plan.extensions import Configured, census, checkouts, launch, shelf, wrapped
from goosepen.plan.extensions.footprint import Footprint, is_environment, site_packages
from goosepen.plan.extensions.model import Launch
from goosepen.plan.extensions.places import Places
from goosepen.plan.goose import loaded
from goosepen.plan.supply import Installed, Wanted
from goosepen.plan.supply.wanted import GIT, NPM, normal
from goosepen.policy.manifest import Manifest
from goosepen.policy.model import Options
from goosepen.policy.sources import Sources
from goosepen.tools import clients
from goosepen.tools.audit import following
from goosepen.tools.audit.findings import NotExamined
from goosepen.tools.audit.targets import Target

NO_RIGHTS = Manifest(Options("the default for an extension"))
APART = "its dependencies; pass --dependencies to examine them too"
Fetch = Callable[[Wanted], Target]

_OWN = "your hints, skills, recipes and plugins"
_MAX_LIST = 8 << 20
_IN_PACKAGE = re.compile(r".*/node_modules/(?:@[^/]+/)?[^/]+(?=/)")
_ENTRY_POINT = re.compile(r"(?m)^from (\w+)[\w.]* import ")


class Machine:
    def __init__(self, places: Places, fetch: Fetch) -> None:
        """`fetch` is for a package that goosepen has not installed."""
        self._places, self._fetch = places, fetch
        sources = places.sources
        project = sources.project if places.has_project else None
        self._configs = clients.find(sources.folders, sources.environment, project)
        self._servers: list[clients.Server] = []
        for config in self._configs:
            try:
                self._servers += clients.parse(config, clients.read(config))
            except Refused:
                pass  # the audit of the configs says so

    def secrets(self) -> dict[str, str]:
        """The clients' variables and headers, for masking."""
        pairs = (pair for s in self._servers for pair in (*s.variables.items(), *s.headers.items()))
        return {f"{name}_{number}": value for number, (name, value) in enumerate(pairs)}

    def configs(self) -> Iterator[Target]:
        named = {self._places.short(config.path): config for config in self._configs}
        lost = [name for name, config in named.items() if not os.path.isfile(config.path)]
        roots = {follow(c.path)[0]: name for name, c in named.items() if name not in lost}
        if named:
            yield Target(
                "the clients' configs",
                "configs",
                roots,
                configs={name: (config.client, config.project) for name, config in named.items()},
                left_out=tuple(NotExamined(name, "not a regular file") for name in lost),
            )

    def loaded(self) -> Iterator[Target]:
        """The user's own hints, skills, recipes and plugins, and then the project's."""
        sources, short = self._places.sources, self._places.short
        try:
            paths = loaded.of_user(sources.folders, sources.environment)
        except Refused as error:
            yield Target(_OWN, "loaded", left_out=(NotExamined(".", str(error)),))
            paths = []
        # Skills are often linked in one by one, and a pen is shown only real paths.
        inner = {path: entries(path) for path in paths}
        for path in (path for path in inner if any(e.is_symlink() for e in inner[path])):
            paths.remove(path)
            paths += [entry.path for entry in inner[path]]
        if roots := {follow(p)[0]: short(p) for p in paths if os.path.isfile(p) or entries(p)}:
            yield Target(_OWN, "loaded", roots, is_users=True)
        if self._places.has_project:
            listed = {config.path for config in self._configs}
            yield from _of_project(sources, short(sources.project), listed)

    def extensions(self, only: str | None = None) -> Iterator[Target]:
        """Those with a manifest, then those that only a client knows."""
        folders = self._places.sources.folders
        done: set[tuple[object, ...]] = set()
        for name in shelf.names(folders):
            if only in (None, name):
                yield self._target(name, name, None, outside=False)
        for server in self._servers:
            entry = Configured(server.command, server.variables, server.folder)
            inner = wrapped.read(server.command) if server.command else None
            name = inner.name if inner else server.name
            outside = not inner and server.config.client != "goose"
            key = (name, server.command, server.url, outside)
            if only not in (None, name, server.name) or key in done:
                continue
            done.add(key)
            if outside or not self._is_its_manifest(name, entry, server.url):
                label = f"{name} ({clients.CLIENTS[server.config.client]})"
                found = server.url or "" if not server.command else entry
                yield self._target(label, name, found, outside=outside)

    def _is_its_manifest(self, name: str, entry: Configured, url: str | None) -> bool:
        folders = self._places.sources.folders
        try:
            if not shelf.has(name, folders):
                return False
            if not entry.command:
                return shelf.load(name, folders)[0].url == url
            places = Places(self._places.as_in_a_project().sources)
            return launch.choose(name, entry, places).manifest is not None
        except Refused:
            return False

    def _target(
        self, label: str, name: str, entry: Configured | str | None, *, outside: bool
    ) -> Target:
        blank = Target(label, "extension", extension=name, outside=outside)
        try:
            found = self._found("" if outside else name, entry)  # with no name, no manifest
        except Refused as error:
            return replace(blank, left_out=(NotExamined(".", str(error)),))
        manifest = None if outside else found.manifest
        return replace(found, name=label, extension=name, manifest=manifest, outside=outside)

    def _found(self, name: str, entry: Configured | str | None) -> Target:
        try:
            return of_launch(census.launch_of(name, entry, self._places), self._places)
        except census.NotInstalled as missing:
            why = f"{missing.wanted} is not in goosepen's store, so its release is audited alone"
            return replace(
                self._fetch(missing.wanted),
                kind="extension",
                manifest=missing.manifest or NO_RIGHTS,
                left_out=(NotExamined("its dependencies", why),),
            )


def _of_project(sources: Sources, label: str, listed: set[str]) -> Iterator[Target]:
    """Its lists of servers are among the clients' configs."""
    project, left_out = sources.project, []
    names = [
        name
        for name in (*loaded.of_project(project), *loaded.rules_of_project(project))
        if not (name.endswith("mcp.json") and f"{project}/{name}" in listed)
    ]
    names += [name for name in (".git/config", ".git/hooks") if os.path.exists(f"{project}/{name}")]
    try:
        names += loaded.hints_below(project)
    except Refused as error:
        left_out.append(NotExamined(".", str(error)))
    try:
        names += following.reached_from(names, sources)
    except Refused as error:
        left_out.append(NotExamined(".", str(error)))
    real = {name: follow(f"{project}/{name}")[0] for name in loaded.outermost(names)}
    roots = {path: name for name, path in reversed(real.items()) if within(path, project)}
    lost = [name for name, path in real.items() if path not in roots]
    left_out += (NotExamined(name, "a link that leads out of the target") for name in lost)
    if names or left_out:
        yield Target(f"what {label} loads", "loaded", roots, left_out=tuple(left_out))


def of_launch(chosen: Launch, places: Places) -> Target:
    """Raises `Refused` if its code cannot be found."""
    footprint, manifest = Footprint(chosen, places), chosen.manifest
    roots: dict[str, str] = {}
    installed: dict[str, str] = {}
    for root, name in footprint.roots.items():
        if chosen.installed and chosen.installed.ecosystem == NPM:
            own = f"node_modules/{chosen.installed.name}"
            if chosen.installed.name.startswith(GIT):  # only its place tells its name
                found = _IN_PACKAGE.match(footprint.start)
                own = os.path.relpath(found[0], root) if found else "node_modules"
            roots[f"{root}/{own}"], installed[f"{root}/node_modules"] = "", "node_modules"
        elif is_environment(root) or root.endswith("/site-packages"):
            for site in site_packages(root) or [root]:
                installed[site] = "site-packages"
                tops = _own_modules(site, footprint, chosen.installed)
                roots |= {f"{site}/{top}": top for top in tops}
        elif root.endswith("/node_modules"):
            installed[root] = name or "node_modules"
            if within(footprint.start, root) and (package := _IN_PACKAGE.match(footprint.start)):
                roots[package[0]] = ""
        else:
            roots[root] = name if name.strip(".") or os.path.isdir(root) else os.path.basename(root)
    if not (chosen.installed or footprint.module) and not _in_any(footprint.start, roots):
        roots[footprint.start] = os.path.basename(footprint.start)
    # The extension may have made a link of any of these.
    roots = {root: name for root, name in roots.items() if follow(root)[0] == root}
    installed = {r: n for r, n in installed.items() if _in_any(follow(r)[0], footprint.roots)}
    if needed := checkouts.installed_for(chosen.command, places.sources.folders):  # by `uv run`
        sites = (site for site in site_packages(needed.folder) if within(site, needed.folder))
        installed |= dict.fromkeys(sites, "site-packages")
    others = [name for folder, name in installed.items() if _has_others(folder, roots)]
    return Target(
        chosen.name,
        "extension",
        roots,
        installed,
        extension=chosen.name,
        command=manifest.command if manifest else chosen.command,
        manifest=manifest or NO_RIGHTS,
        apart=tuple(NotExamined(name, APART) for name in others),
        python=footprint.python,
    )


def _own_modules(site: str, footprint: Footprint, installed: Installed | None) -> list[str]:
    """The entries of site-packages that came with the package that is started."""
    imported = _ENTRY_POINT.search(_text(footprint.start))
    module = footprint.module or (imported[1] if imported and "/bin/" in footprint.start else "")
    names = [entry.name for entry in entries(site)]
    started = {name for name in names if module and name.partition(".")[0] == module}
    found = set(started)
    for info in (name for name in names if name.endswith(".dist-info")):
        listed = {re.split("[/,]", line)[0] for line in _text(f"{site}/{info}/RECORD").split("\n")}
        named = installed and normal(info.rpartition("-")[0].rpartition("-")[0]) == installed.name
        if named or (listed & started and (not installed or installed.name.startswith(GIT))):
            found |= {info, *listed}
    return [name for name in names if name in found and name != "__pycache__"]


def _has_others(folder: str, roots: dict[str, str]) -> bool:
    notes = (".bin", ".package-lock.json", "__pycache__")
    found = [entry for entry in entries(folder) if entry.name not in notes]
    scoped = [inner for entry in found if entry.name[0] == "@" for inner in entries(entry.path)]
    return any(e.path not in roots for e in (*found, *scoped) if e.name[0] != "@")


def _in_any(path: str, folders: Mapping[str, str]) -> bool:
    return any(within(path, folder) for folder in folders)


def _text(path: str) -> str:
    try:
        return os.fsdecode(read_bounded(path, _MAX_LIST))
    except OSError:
        return ""
