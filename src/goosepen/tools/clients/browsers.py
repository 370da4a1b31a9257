"""Browsers' native messaging hosts: where their manifests are, and leading each through a pen.

A browser starts one executable and gives it no arguments of ours, so that is a small script.
"""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from goosepen.base.errors import Refused
from goosepen.base.files import read_bounded
from goosepen.base.paths import entries, follow, parent
from goosepen.helpers.goose.document import list_at, text_at
from goosepen.plan.clients import documents, places
from goosepen.plan.clients.documents import Table
from goosepen.plan.clients.places import MAC_SETTINGS, Config
from goosepen.plan.clients.servers import OTHER, Server
from goosepen.plan.extensions.places import Places
from goosepen.policy import manifest as manifests
from goosepen.policy.folders import Folders, absolute
from goosepen.policy.manifest import NATIVE_MESSAGING, Manifest
from goosepen.policy.manifest_text import render
from goosepen.policy.model import Options
from goosepen.tools.clients import changes, editing, ledger, naming, routes, undoing
from goosepen.tools.clients.changes import Change, Choice, Edit, Plan


@dataclass(frozen=True)
class Browser:
    title: str
    linux: tuple[str, ...]  # its folders below the XDG config folder
    mac: tuple[str, ...]
    system: tuple[str, ...]  # where the hosts for all users are


_CHROME = ("/etc/opt/chrome/native-messaging-hosts", "/Library/Google/Chrome/NativeMessagingHosts")
_CHROMIUM = (
    "/etc/chromium/native-messaging-hosts",
    f"/{MAC_SETTINGS}/Chromium/NativeMessagingHosts",
)
_EDGE = ("/etc/opt/edge/native-messaging-hosts", "/Library/Microsoft/Edge/NativeMessagingHosts")
_MOZILLA = (
    *(f"/usr/{lib}/mozilla/native-messaging-hosts" for lib in ("lib", "lib64")),
    f"/{MAC_SETTINGS}/Mozilla/NativeMessagingHosts",
)
_BRAVE = ("BraveSoftware/Brave-Browser",)
BROWSERS = {
    "chrome": Browser(
        "Chrome",
        ("google-chrome", "google-chrome-beta", "google-chrome-unstable"),
        ("Google/Chrome", "Google/Chrome Beta", "Google/Chrome Dev", "Google/Chrome Canary"),
        _CHROME,
    ),
    "chromium": Browser("Chromium", ("chromium",), ("Chromium",), _CHROMIUM),
    "edge": Browser("Edge", ("microsoft-edge",), ("Microsoft Edge",), _EDGE),
    "brave": Browser("Brave", _BRAVE, _BRAVE, (*_CHROME, *_CHROMIUM)),
    "vivaldi": Browser("Vivaldi", ("vivaldi",), ("Vivaldi",), (*_CHROME, *_CHROMIUM)),
    "firefox": Browser("Firefox", (), ("Mozilla",), _MOZILLA),
}
_HOST_FILE = re.compile(r"\w+(\.\w+)*\.json", re.ASCII)


def host_name(config: Config) -> str:
    return os.path.basename(config.path).removesuffix(".json")


def launcher_of(config: Config, folders: Folders) -> str:
    own = ledger.digest(os.fsencode(config.path))[:8]
    return f"{folders.own_data}/native-hosts/{host_name(config)}-{own}"


def find(folders: Folders, environment: Mapping[str, str]) -> Iterator[tuple[Config, Config]]:
    """The user's file for each host, and the one in force, which may be the system's."""
    for client, browser in BROWSERS.items():
        for own in _folders_of(client, folders, environment):
            in_force: dict[str, str] = {}
            for folder in (own, *browser.system):
                for entry in sorted(entries(folder), key=lambda entry: entry.name):
                    if _HOST_FILE.fullmatch(entry.name):
                        in_force.setdefault(entry.name, entry.path)
            for name, path in in_force.items():
                yield Config(client, f"{own}/{name}"), Config(client, path)


def _folders_of(client: str, folders: Folders, environment: Mapping[str, str]) -> Iterator[str]:
    """Only of a browser that has been used."""
    browser, home = BROWSERS[client], folders.home
    moved = absolute(environment, "CHROME_CONFIG_HOME") if client.startswith("chrom") else None
    tops = [f"{moved or folders.config}/{name}" for name in browser.linux]
    tops += [f"{home}/{MAC_SETTINGS}/{name}" for name in browser.mac]
    yield from (f"{top}/NativeMessagingHosts" for top in tops if os.path.isdir(top))
    profiles = (f"{home}/.mozilla", f"{folders.config}/mozilla")
    if client == "firefox" and any(map(os.path.isdir, profiles)):
        yield f"{home}/.mozilla/native-messaging-hosts"  # wherever its profiles are


class Protector:
    def __init__(self, here: Places, choice: Choice, plan: Plan, names: naming.Names) -> None:
        self._here, self._choice, self._plan, self._names = here, choice, plan, names
        self._folders = here.sources.folders
        self._drafted: dict[str, Manifest] = {}

    def add_all(self) -> None:
        seen = set()
        for config, source in find(self._folders, self._here.sources.environment):
            host, real = host_name(config), follow(config.path)[0]
            wanted = self._choice.has_client(config.client) and self._choice.has_name(host)
            if wanted and real not in seen:
                seen.add(real)
                self._plan.seen.add(host)
                where = f"{BROWSERS[config.client].title}: {host}"
                try:
                    if change := self._change(config, source):
                        self._plan.changes.append(change)
                    else:
                        self._plan.done.append(where)
                except Refused as error:
                    self._plan.left.append(f"{where}: {error}")

    def _change(self, config: Config, source: Config) -> Change | None:
        data, created = places.read(source), source != config
        earlier = None if created else ledger.find(config, self._folders)
        original = undoing.original(earlier, data) if earlier else data
        now, host = (documents.load(each, "json", source.path) for each in (data, original))
        if parent(text_at(host, "path")) == parent(launcher := launcher_of(config, self._folders)):
            if not os.path.isfile(text_at(host, "path")):
                raise Refused("it names a launcher of goosepen's that is gone; install it again")
            return None  # a copy of a file that is protected
        offered = _callers(earlier.entries[()]) if earlier else []
        name, manifest = self._manifest(config, host, offered)
        script = _script(name, routes.starter(self._folders))
        after = now | {"path": launcher}
        if after == now and manifest is None and _content(launcher) == script:
            return None
        if not created:
            changes.check_writable(config)
        new = editing.edited(config, data, {(): after})
        is_copy = created or bool(earlier and earlier.created and earlier.original == original)
        receipt = ledger.Receipt(config, original, ledger.digest(new), {(): after}, is_copy)
        notes = (f"a new file, which overrides {source.path}",) if created else ()
        edit = Edit(host_name(config), (), now, after, name, manifest, manifest is None, notes)
        return Change(config, None if created else data, new, (edit,), receipt, {launcher: script})

    def _manifest(
        self, config: Config, host: Table, offered: list[Any]
    ) -> tuple[str, Manifest | None]:
        """None if the one that is there will do. All browsers share one for the same program.

        A caller that was `offered` before, and that the user has taken out, stays out.
        """
        program, callers = text_at(host, "path"), _callers(host)
        if not (program.startswith("/") and os.path.isfile(program)):
            raise Refused("its program is not there")
        if not (callers and all(isinstance(caller, str) for caller in callers)):
            raise Refused("it names no browser extension that may call it")
        new = Manifest(Options(config.path), (program,), folder=parent(program))
        new = new.replace(protocol=NATIVE_MESSAGING, origins=tuple(callers))
        new = manifests.parse(render(new), "its manifest")

        def is_for(_name: str, other: Manifest) -> bool:
            return (other.protocol, other.command) == (new.protocol, new.command)

        server = Server(config, (host_name(config),), host, OTHER)
        name = self._names.choose(server, (NATIVE_MESSAGING, program), is_for)
        known = self._drafted.get(name) or self._names.manifest(name)
        if known:
            seen = offered if self._names.manifest(name) else ()
            added = [each for each in new.origins if each not in (*known.origins, *seen)]
            if not added and name not in self._drafted:
                return name, None
            new = known.replace(origins=(*known.origins, *dict.fromkeys(added)))
        self._drafted[name] = new
        return name, new


def _callers(host: Table) -> list[Any]:
    return [*list_at(host, "allowed_origins"), *list_at(host, "allowed_extensions")]


def _script(name: str, start: routes.Starter) -> bytes:
    lines = ["#!/bin/sh", "# Made by `goosepen ext protect`, for a browser to start."]
    lines += [f"export {each}={shlex.quote(value)}" for each, value in start.variables.items()]
    lines.append(f'exec {shlex.quote(start.program)} ext run {name} --browser -- "$@"\n')
    return os.fsencode("\n".join(lines))


def _content(path: str) -> bytes | None:
    try:
        return read_bounded(path, 1 << 16)
    except OSError:
        return None
