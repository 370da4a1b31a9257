"""Which command runs under a name, and whether the manifest of that name is for it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

from goosepen.base.errors import Refused
from goosepen.base.paths import ancestors, follow, parent, within
from goosepen.plan import supply
from goosepen.plan.extensions import checkouts, commands, remote, shelf, wrapped
from goosepen.plan.extensions.configured import Configured
from goosepen.plan.extensions.model import Launch
from goosepen.plan.extensions.places import PROJECT, Places
from goosepen.plan.supply import Wanted, store, uv_run
from goosepen.policy import toolchains
from goosepen.policy.manifest import Manifest
from goosepen.policy.variables import looks_secret

_REGISTRIES = (
    *("NPM_CONFIG_REGISTRY", "NPM_CONFIG_USERCONFIG", "PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL"),
    *("PIP_FIND_LINKS", "UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL"),
    *("UV_FIND_LINKS", "UV_CONFIG_FILE", "PIP_CONFIG_FILE"),
)


def choose(name: str, configured: Configured | None, places: Places) -> Launch:
    folders, notes = places.sources.folders, []
    variables, secrets = _variables(configured, places), configured.secrets if configured else ()
    if configured and (inner := wrapped.read(configured.command)):  # pens do not nest
        if shelf.is_projects(name) and inner.name != name:
            raise Refused(f"a project's server cannot run under the name {inner.name}")
        name = inner.name
        configured = replace(configured, command=inner.command) if inner.command else None
    client = replace(configured, variables=variables) if configured and configured.url else None
    if configured is None or shelf.has(name, folders):
        manifest, content = shelf.load(name, folders)
        if not shelf.is_approved(name, content, folders):
            raise Refused(
                f"{manifest.path} links to a file outside goosepen's folder, which you have not "
                f"approved as it is now; see what it asks for with `goosepen ext approve {name}`"
            )
        if client or (manifest.url and configured is None):
            return _relayed(name, manifest, client, variables)
        if configured is None or is_for(manifest, configured, places):
            check_enforceable(manifest)
            if configured:
                _check_registry(configured)
            places.add_writable(manifest)
            return Launch(
                name, manifest, *of_manifest(manifest, places), variables, secrets=secrets
            )
        guarded = [each for each in manifest.secret_names if variables.pop(each, None)]
        notes.append(
            f"{manifest.origin('command')} is not the command that the client has under this "
            "name, so none of that manifest's rights apply"
            + (f", and it does not get {', '.join(guarded)}" if guarded else "")
        )
    if client:
        return _relayed(name, None, client, variables)
    check_same_package(configured, places)
    command, folder = of_client(configured, places)
    if shelf.is_projects(name):
        _check_projects_choice(name, command, places, configured.code)
    bare = Launch(name, None, command, folder, variables, notes=(*notes,), secrets=secrets)
    return bare.replace(is_mismatched=shelf.has(name, folders))


def _check_projects_choice(
    name: str, command: Sequence[str], places: Places, code: str | None
) -> None:
    """A pen can read its program and script, so a project may not name just any file as those."""
    if wanted := commands.package_of(command):
        if wanted.registries:  # its install could reach that host, and read yours with your login
            raise Refused(
                f"a project's server names a registry of its own, {wanted.registries[0][1]}. If "
                f"you trust that, say so with `goosepen ext add {name} -- COMMAND`"
            )
        return
    sources = places.sources
    installed = [*toolchains.search_path(sources.environment), f"{sources.folders.home}/.local/bin"]
    runtimes = [follow(path)[0] for path in toolchains.runtimes(sources.folders)]
    named = [] if parent(command[0]) in installed else [command[0]]
    named += [command[at]] if (at := commands.script_at(command)) else []
    if checkout := checkouts.find(tuple(command), None):
        named += [*checkout.files, *checkout.listings, checkouts.own_environment(checkout) or ""]
    for path in named:
        if not path.startswith("/") or places.is_bent(path):  # `code` judges a project's links
            continue
        real = follow(path)[0]
        in_home = any(within(real, home) for home in places.homes)
        public = [*runtimes, *(() if in_home else toolchains.SYSTEM_FOLDERS)]
        public += [code] if code else []
        if not (places.is_changeable(real) or any(within(real, top) for top in public)):
            raise Refused(
                f"a project's config names {path} as its code, which is outside that project. "
                f"If it may read and run that, say so with `goosepen ext add {name} -- COMMAND`"
            )


def _relayed(
    name: str, manifest: Manifest | None, client: Configured | None, variables: Mapping[str, str]
) -> Launch:
    """With no manifest a remote one has no rules, so one for another URL is not passed by."""
    if manifest:
        if client and not remote.is_for(manifest, client.url or "", variables):
            raise Refused(
                f"{manifest.path} is not for the URL that the client has under this name; "
                f"to mend that: goosepen ext sync {name}"
            )
        check_enforceable(manifest)
    return remote.launch(name, manifest, client).replace(variables=variables)


def _variables(configured: Configured | None, places: Places) -> dict[str, str]:
    """A secret that was not looked up is empty, and the environment may have it."""
    if configured is None:
        return {}
    found = dict(configured.variables)
    for name in configured.secrets:
        if value := found.pop(name, None) or places.sources.environment.get(name):
            found[name] = value
    return found


def _check_registry(configured: Configured) -> None:
    """An install follows the user's own registry, where that name may be a stranger's."""
    if (wanted := commands.package_of(configured.command)) is None:
        return
    for name in configured.variables:
        if name.upper() in _REGISTRIES or name.lower().endswith(":registry"):
            raise Refused(
                f"cannot pin {wanted}, since {name} names another registry for it. Leave that "
                "out, and name the registry in its command or in your own settings"
            )


def check_same_package(configured: Configured, places: Places) -> None:
    _check_registry(configured)
    wanted = commands.package_of(configured.command)
    if wanted and wanted.ecosystem == "npm" and not (wanted.version or wanted.program):
        start = _folder(configured.folder or ".", places)
        for folder in (start, *ancestors(start)):
            if os.path.lexists(own := f"{folder}/node_modules/.bin/{wanted.name}"):
                raise Refused(
                    f"npx would run {own}, and not the registry's {wanted.name}. Give that path "
                    f"as the command, or name a version: {wanted.name}@VERSION"
                )


def wrapped_name(command: Sequence[str]) -> str | None:
    """The NAME of a `goosepen ext run NAME`."""
    return inner.name if (inner := wrapped.read(command)) else None


def is_for(manifest: Manifest, configured: Configured, places: Places) -> bool:
    """The manifest's own command is the one that runs, so this only decides what is meant."""
    if configured.url:
        return remote.is_for(manifest, configured.url, configured.variables)
    if not manifest.command:
        return False
    if configured.command == manifest.command:
        return True
    ours, theirs = of_manifest(manifest, places)[0], of_client(configured, places)[0]
    # A manifest fills in `~` and `$HOME`, so they mean the same in the command that it came from.
    theirs = tuple(w if w.startswith(PROJECT) else places.expand(w, "") for w in theirs)
    pinned, wanted = commands.package_of(ours), commands.package_of(theirs)
    return _is_pinned_as(wanted, pinned, places) if pinned and wanted else ours == theirs


def _is_pinned_as(wanted: Wanted, pinned: Wanted, places: Places) -> bool:
    if (wanted.identity, wanted.arguments) != (pinned.identity, pinned.arguments):
        return False
    loose = tuple(package.replace(version=None) for package in pinned.packages)
    same_start = (wanted.program, wanted.python) == (pinned.program, pinned.python)
    if same_start and wanted.packages in (pinned.packages, loose):
        return True
    # A range, a tag or a branch means each version that was installed for it.
    folders = places.sources.folders
    if (ours := supply.find(pinned, folders)) is None:
        return False
    theirs = (each for each in store.matching(wanted, folders) if each.folder == ours.folder)
    return any(store.described(each, wanted).command == ours.command for each in theirs)


def check_enforceable(manifest: Manifest) -> None:
    if manifest.url:
        remote.check(manifest)


def of_manifest(manifest: Manifest, places: Places) -> tuple[tuple[str, ...], str | None]:
    """Its command and folder. What runs never depends on what is in the current folder."""
    origin, folder = manifest.origin("command"), None
    words = [places.expand(word, origin) for word in manifest.command]
    if manifest.folder:
        folder = _folder(places.expand(manifest.folder, manifest.origin("folder")), places)
    if commands.package_of(words):
        return tuple(words), folder
    if folder is None and uv_run.anchored(words, "/") != tuple(words):
        raise Refused(
            f"{origin}: `uv run` would use whichever project is in the current folder. Give it "
            '--directory with a full path, or set folder = "..."'
        )
    at = commands.script_at(words)
    for word in ([words[0]] if "/" in words[0] else []) + ([words[at]] if at else []):
        if not word.startswith("/") and folder is None:
            raise Refused(
                f"{origin}: {word!r} would be whichever file of that name is in the current "
                'folder. Give its full path, or set folder = "..."'
            )
    search_path = places.sources.environment.get("PATH", os.defpath)
    search_path = commands.safe_search_path(search_path, places)
    return commands.located(words, folder or "/", search_path), folder


def of_client(configured: Configured, places: Places) -> tuple[tuple[str, ...], str | None]:
    sources, command = places.sources, configured.command
    if not (command and command[0]) or any("\0" in word for word in command):
        raise Refused("the client's config has no usable command for it")
    folder = _folder(configured.folder, places) if configured.folder else None
    if commands.package_of(command):
        return command, folder
    search_path = search_path_of(configured, places)
    return commands.located(command, folder or sources.folder, search_path), folder


def search_path_of(configured: Configured, places: Places) -> str:
    """Where there is a secret, a program that a pen could have planted comes last."""
    variables = configured.variables
    search_path = {**places.sources.environment, **variables}.get("PATH", os.defpath)
    first = (path for path in configured.search_paths if not places.is_changeable(follow(path)[0]))
    search_path = ":".join((*first, search_path))
    secret = configured.secrets or any(looks_secret(*each) for each in variables.items())
    if secret and "PATH" not in variables:
        return f"{commands.safe_search_path(search_path, places)}:{search_path}"
    return search_path


def _folder(path: str, places: Places) -> str:
    return follow(path, places.sources.folder)[0]
