"""What makes a manifest mean the same on a teammate's machine, and how one is made so."""

import os
import re
from collections.abc import Mapping

from goosepen.base.errors import Refused
from goosepen.base.paths import follow, parent, within
from goosepen.plan.extensions import commands, footprint, launch, managed, variables, wording
from goosepen.plan.extensions.configured import Configured
from goosepen.plan.extensions.places import PROJECT, Places
from goosepen.plan.extensions.team import Member
from goosepen.policy import manifest as manifests
from goosepen.policy.manifest import Manifest
from goosepen.policy.toolchains import SYSTEM_FOLDERS
from goosepen.policy.variables import looks_secret

_IN_A_HOME = re.compile(r"(?:^|[=:,\s]|file://)/(?:home/(?!linuxbrew/)|Users/|root(?:/|$))")


def read(member: Member, places: Places) -> Manifest:
    """As it applies on this machine, where a file of the home folder may be absent."""
    if member.problem:
        raise Refused(member.problem)
    manifest = manifests.parse(member.content, member.path)
    check(manifest, {})
    launch.check_enforceable(manifest)
    managed.check(manifest.command and launch.of_manifest(manifest, places)[0], manifest.url)
    present = tuple(
        text
        for text in manifest.options.read
        if not text.startswith(("~/", "$HOME/")) or os.path.exists(places.expand(text, ""))
    )
    return manifest.replace(options=manifest.options.replace(read=present))


def check(manifest: Manifest, environment: Mapping[str, str]) -> None:
    """`environment` has the values that are known to be secrets."""
    options = manifest.options
    paths = {
        "command": manifest.command,
        "folder": (manifest.folder or "",),
        "variables": (*manifest.variables.values(),),
        "files.read": options.read,
        "files.write": options.write,
        "files.hide": options.hide,
        "network.sockets": options.sockets,
        "arguments": tuple(path for rule in manifest.arguments for path in rule.paths or ()),
    }
    for key, texts in paths.items():
        for text in texts:
            if _IN_A_HOME.search(text):
                raise Refused(
                    f"{manifest.origin(key)}: names one person's home folder. Begin that path "
                    "with $PROJECT or ~, as a word of its own"
                )
            if ".." in text.split("/"):  # or "in the project" could be anywhere
                raise Refused(f"{manifest.origin(key)}: write its paths without `..`")
    settings = [f"{name}={value}" for name, value in manifest.variables.items()]
    for key, words in (
        ("command", [*manifest.command]),
        ("url", [re.sub(r"\$\{\w+\}", "", manifest.url or "")]),
        ("variables", settings),
    ):
        if wording.command(words, environment) != words:
            raise Refused(
                f"{manifest.origin(key)}: a part of this looks like a secret, which a project "
                "must not hold. Name the secret under [secrets] instead"
            )
    if manifest.command:
        _check_code(manifest)


def _check_code(manifest: Manifest) -> None:
    """Its pen can read its code, which no line of its rights says."""
    command, origin = manifest.command, manifest.origin("command")
    if wanted := commands.package_of(command):
        if not all(package.version for package in wanted.packages):
            raise Refused(f"{origin}: name an exact version, so that an upgrade is seen")
        return
    for word in _code_of(manifest):
        is_systems = any(within(word, folder) for folder in SYSTEM_FOLDERS)
        if word.startswith(("/", "~", "$")) and not (word.startswith(PROJECT) or is_systems):
            raise Refused(
                f"{origin}: {word} is outside the project, so teammates do not have it. Share a "
                "package, or code that is in $PROJECT"
            )


def _code_of(manifest: Manifest) -> list[str]:
    """The words that say where its code is, if that is no package."""
    if not (command := manifest.command) or commands.package_of(command):
        return []
    at = commands.script_at(command)
    named = [command[0], *([command[at]] if at else []), manifest.folder or ""]
    if commands.is_runner(command[0]):  # `uv run` has several ways to name a folder
        named += [word.rpartition("=")[2] for word in command[1:]]
    return named


def check_locked(member: Member, manifest: Manifest) -> None:
    """Any pen, and any pull, can change code that is in the project."""
    names = [*manifest.secret_names, *manifest.options.env]
    if names and not member.locked and any(w.startswith(PROJECT) for w in _code_of(manifest)):
        raise Refused(
            f"its code is in the project and in no lock, so whoever changes it would get your "
            f"{names[0]}. Lock it first: goosepen lock {member.label} --lock goosepen.lock"
        )


def portable(manifest: Manifest, client: Configured | None, places: Places) -> Manifest:
    """With the plain variables of the user's entry in Goose's config, which teammates lack."""

    def path(text: str) -> str:
        full, project = places.expand(text, manifest.path), places.sources.project
        if full.startswith("/") and within(real := follow(full)[0], project):
            return PROJECT[0] + (full if within(full, project) else real).removeprefix(project)
        return places.short(full) if full.startswith("/") else full

    def paths(texts: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(map(path, texts))

    options, command = manifest.options, [*paths(manifest.command)]
    if command and commands.runs_other_code(command[0]) and not command[0].startswith(PROJECT):
        prefix = parent(parent(places.expand(command[0], manifest.path)))
        # The first Python on PATH may be a virtual environment's, which would count as its code.
        if not (footprint.is_environment(prefix) or command[0] == "/usr/bin/python3"):
            command[0] = os.path.basename(command[0])  # each machine has its own npx or Node
    given = {
        name: value
        for name, value in (client.variables if client else {}).items()
        if value and name not in manifest.secret_names and not looks_secret(name, value)
        if name in options.env or not variables.loads_code(name)
    }
    return manifest.replace(
        command=tuple(command),
        folder=manifest.folder and path(manifest.folder),
        variables={name: path(value) for name, value in {**given, **manifest.variables}.items()},
        arguments=tuple(r.replace(paths=r.paths and paths(r.paths)) for r in manifest.arguments),
        options=options.replace(
            env=tuple(name for name in options.env if name not in given),
            **{key: paths(getattr(options, key)) for key in ("read", "write", "hide", "sockets")},
        ),
    )
