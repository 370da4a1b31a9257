"""Every extension, its version and its state, as the files on disk have them."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace

from goosepen.base.errors import Refused
from goosepen.plan import supply
from goosepen.plan.extensions import (
    checkouts,
    commands,
    confinement,
    launch,
    logins,
    managed,
    shelf,
    wording,
    wrapped,
)
from goosepen.plan.extensions.configured import Configured
from goosepen.plan.extensions.places import Places
from goosepen.policy.folders import Folders
from goosepen.policy.folders import find as find_folders
from goosepen.policy.manifest import Manifest
from goosepen.policy.model import Options

READY = "ready"
NOT_INSTALLED = "not installed"
NO_MANIFEST = "no manifest"
OTHER_COMMAND = "other command"
UNAPPROVED = "needs approval"
BROKEN = "will not start"
REMOTE = "remote"
NOT_RUN = (UNAPPROVED, BROKEN, REMOTE)  # in any pen

_LISTS = ("read", "write", "hide", "hosts", "sockets", "publish", "env")


@dataclass(frozen=True)
class Entry:
    name: str
    state: str
    detail: str = ""
    manifest: Manifest | None = None
    configured: Configured | str | None = None  # by the client
    package: str | None = None  # as in pypi:NAME
    version: str | None = None
    screened: bool | None = None  # whether OSV answered when it was installed

    @property
    def in_force(self) -> Manifest | None:
        return self.manifest if self.state in (READY, NOT_INSTALLED) else None

    @property
    def is_remote(self) -> bool:
        source = self.in_force or self.configured
        return isinstance(source, str) or bool(source and source.url)

    def sign_in(self, folders: Folders) -> logins.Status | None:
        client = self.configured if isinstance(self.configured, Configured) else Configured(())
        url = self.manifest.url if self.manifest else client.url
        name = launch.wrapped_name(client.command) or self.name
        return logins.status(name, url, folders) if url else None

    def clients_words(self, environment: Mapping[str, str]) -> list[str]:
        """The client's command or URL, without secrets."""
        if isinstance(self.configured, Configured):
            known = {**environment, **self.configured.variables}
            url = self.configured.url
            return wording.command([url] if url else self.configured.command, known)
        return wording.command([self.configured], environment) if self.configured else []

    def as_data(self, environment: Mapping[str, str]) -> dict[str, object]:
        manifest, in_force = self.manifest, self.in_force or Manifest(Options(""))
        options, sign_in = in_force.options, self.sign_in(find_folders(environment))
        return {
            "name": self.name,
            "state": self.state,
            "detail": self.detail or None,
            "package": self.package,
            "version": self.version,
            "screened": self.screened,
            "manifest": manifest.path if manifest else None,
            "command": wording.command(manifest.command, environment) if manifest else None,
            "in_goose": self.clients_words(environment) or None,
            "sign_in": sign_in and sign_in.as_data(),
            "permissions": {
                **{key: getattr(options, key) or () for key in _LISTS},
                "secrets": (*options.secrets, *in_force.revealed),
                "spawn": in_force.spawn,
                "limits": {key: limit for key, limit in vars(options.limits).items() if limit},
            },
        }


def entries(places: Places, client: Mapping[str, Configured | str]) -> list[Entry]:
    names = sorted({*shelf.names(places.sources.folders), *client})
    return [entry(name, client.get(name), places) for name in names]


def entry(name: str, configured: Configured | str | None, places: Places) -> Entry:
    folders = places.sources.folders
    found = Entry(name, NO_MANIFEST, f"grant more with `goosepen ext add {name}`", None, configured)
    if isinstance(configured, Configured) and (inner := wrapped.read(configured.command)):
        within = replace(configured, command=inner.command) if inner.command else None
        return replace(entry(inner.name, within, places), name=name, configured=configured)
    try:
        if configured is None or shelf.has(name, folders):
            manifest, content = shelf.load(name, folders)
            found = _with_package(replace(found, manifest=manifest), manifest.command, folders)
            return _judged(found, manifest, content, places)
        if isinstance(configured, str):
            return replace(found, state=REMOTE, detail="it is behind a socket, and is not checked")
        return _with_package(found, configured.command, folders)
    except Refused as error:
        return replace(found, state=BROKEN, detail=str(error))


def installed_for(
    command: tuple[str, ...], folders: Folders, name: str = ""
) -> supply.Installed | None:
    wanted = commands.package_of(command, name) if command else None
    return supply.find(wanted, folders) if wanted else None


def tidy(
    old: Manifest | None, folders: Folders, client: Mapping[str, Configured | str]
) -> supply.Installed | None:
    """Delete the install of a manifest that is gone, if nothing else uses it. Returns it then."""
    command, name = (old.command, shelf.name_of(old)) if old else ((), "")
    try:
        installed = installed_for(command, folders, name)
        installed = installed or checkouts.installed_for(command, folders)
    except Refused:
        return None
    if installed is None or is_used(installed.folder, folders, client):
        return None
    supply.remove(installed)
    return installed


def is_used(install: str, folders: Folders, client: Mapping[str, Configured | str]) -> bool:
    """By any manifest, or by the client. One that cannot be read is taken to use it."""
    try:
        used = [(name, shelf.load(name, folders)[0].command) for name in shelf.names(folders)]
        unpinned = (each for name, each in client.items() if not shelf.has(name, folders))
        used += [("", each.command) for each in unpinned if isinstance(each, Configured)]
        others = [installed_for(command, folders, name) for name, command in used]
        others += [checkouts.installed_for(command, folders) for _, command in used]
    except Refused:
        return True
    return any(other and other.folder == install for other in others)


def _judged(found: Entry, manifest: Manifest, content: bytes, places: Places) -> Entry:
    folders, configured = places.sources.folders, found.configured
    if not shelf.is_approved(found.name, content, folders):
        return replace(found, state=UNAPPROVED, detail=f"see `goosepen ext approve {found.name}`")
    if isinstance(configured, str) and configured != manifest.url:
        return replace(found, state=OTHER_COMMAND, detail="Goose has a remote one of this name")
    launch.check_enforceable(manifest)
    if places.has_project:  # its paths can only be judged in one
        list(confinement.granted_by(manifest, places))
    places = places.as_in_a_project()
    if isinstance(configured, Configured) and not launch.is_for(manifest, configured, places):
        detail = "Goose has another command under this name, which gets none of these rights"
        mend = f"; to mend that: goosepen ext sync {found.name}"
        if configured.url:
            raise Refused(
                f"{manifest.path} is not for the URL that Goose has under this name{mend}"
            )
        return replace(found, state=OTHER_COMMAND, detail=detail + mend)
    managed.check(manifest.command and launch.of_manifest(manifest, places)[0], manifest.url)
    if manifest.url:
        return replace(found, state=READY, detail="")
    if found.package and not installed_for(manifest.command, folders, found.name):
        return replace(found, state=NOT_INSTALLED, detail="its first start installs it")
    program = launch.of_manifest(manifest, places)[0][0]
    if not found.package and not (program.startswith("/") and os.path.exists(program)):
        raise Refused(f"{manifest.origin('command')}: {program}: command not found")
    unscreened = "OSV could not be asked about malware when it was installed"
    return replace(found, state=READY, detail=unscreened if found.screened is False else "")


def _with_package(found: Entry, command: tuple[str, ...], folders: Folders) -> Entry:
    wanted = commands.package_of(command, found.name) if command else None
    if wanted is None:
        return found
    installed = supply.find(wanted, folders)
    version = installed.version if installed else wanted.version
    found = replace(found, screened=installed.screened if installed else None)
    return replace(found, package=f"{wanted.ecosystem}:{wanted.name}", version=version)
