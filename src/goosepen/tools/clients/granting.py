"""From a protected server's name to its command, so that `ext add NAME` can grant it rights."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace

from goosepen.base.errors import Refused
from goosepen.plan.clients import places, servers
from goosepen.plan.clients.servers import Server
from goosepen.plan.extensions import Configured, drafting, env_files, wrapped
from goosepen.plan.extensions.configured import CARRIER
from goosepen.plan.extensions.places import Places
from goosepen.policy.manifest import Manifest
from goosepen.policy.variables import looks_secret
from goosepen.tools.clients import ledger, naming, routes

_BRACED = r"\$\{(?:env:)?(?P<name>[^}]*?)(?::-(?P<default>[^}]*))?\}"
_REFERENCES = {
    **dict.fromkeys(("claude-code", "cursor", "vscode", "windsurf"), re.compile(_BRACED)),
    "gemini": re.compile(rf"{_BRACED}|\$(?P<bare>\w+)"),
}
_OF_EDITORS = ("userHome", "workspaceFolder", "workspaceFolderBasename", "pathSeparator", "/")


def references(server: Server) -> list[str]:
    """The variables that the client takes for it from the user's environment."""
    texts = (*server.command, *server.variables.values())
    pattern = _REFERENCES.get(server.config.client)
    found = [_name(match) for text in texts for match in pattern.finditer(text)] if pattern else []
    names = (name for name in (*server.passed, *found) if name not in _OF_EDITORS)
    return list(dict.fromkeys(name for name in names if name.isidentifier()))


def as_configured(server: Server, here: Places, *, strict: bool = True) -> Configured:
    """As `ext run` will be given it. Unless `strict`, what only the client can fill in stays."""
    words = tuple(_filled(word, server, here, strict) for word in routes.real_command(server))
    given = {name.removeprefix(CARRIER): value for name, value in server.variables.items()}
    inner = wrapped.read(server.command)
    names = inner.flags.get("--env", ()) if inner else (*given, *server.passed)
    folder = server.folder and _filled(server.folder, server, here, strict)
    if folder and not folder.startswith(("/", "$")):
        folder = os.path.join(server.project or here.sources.folder, folder)
    return Configured(
        words, {name: given.get(name, "") for name in names}, folder or server.project
    )


def draft(name: str, asked: Manifest, here: Places) -> Manifest | None:
    """The manifest to start from, if `protect` has routed a program under this name."""
    server = next(routed(name, here), None)
    return _drafted(server, asked, here) if server else None


def routed(name: str, here: Places) -> Iterator[Server]:
    for path in ledger.paths(here.sources.folders):
        try:
            receipt = ledger.load(path, here.sources.folders, here.sources.project)
            config = receipt.config
            found = servers.parse(config, places.read(config))
        except Refused:
            continue
        if config.project and not _is_its_own(name, receipt, config.project):
            continue
        for server in found:
            inner = wrapped.read(server.command) if server.command else None
            if inner and inner.name == name and inner.command:
                yield server


def _is_its_own(name: str, receipt: ledger.Receipt, project: str) -> bool:
    """Whether `protect` gave this name to a server of that project, wherever it was then."""
    for keys, entry in receipt.entries.items():
        command = servers.of_entry(receipt.config, keys, entry).command
        if command and (inner := wrapped.read(command)) and inner.name == name:
            return True
    return name.endswith(naming.mark_of(project))


def given(server: Server, here: Places) -> Configured:
    """With the variables of its files too."""
    configured = as_configured(server, here)
    inner = wrapped.read(server.command)
    for text in inner.flags.get("--env-file", ()) if inner else ():
        in_file = env_files.read(_filled(text, server, here), here)
        configured = replace(configured, variables={**in_file, **configured.variables})
    return configured


def _drafted(server: Server, asked: Manifest, here: Places) -> Manifest:
    manifest = drafting.of_command(given(server, here), asked, here)
    return without_secrets(manifest) if server.config.project else manifest


def without_secrets(manifest: Manifest) -> Manifest:
    """For a project's server, or an empty value would be made up for from `goosepen secret`."""
    options = manifest.options.replace(env=(*manifest.options.env, *manifest.revealed))
    return manifest.replace(options=options, revealed=())


def _name(match: re.Match[str]) -> str:
    return match["name"] or match.groupdict().get("bare") or ""


def _filled(word: str, server: Server, here: Places, strict: bool = True) -> str:
    sources = here.sources

    def value(match: re.Match[str]) -> str:
        name = _name(match)
        known = {"userHome": sources.folders.home, "pathSeparator": "/", "/": "/"}
        if server.project:
            known["workspaceFolder"] = server.project
            known["workspaceFolderBasename"] = os.path.basename(server.project)
        elif match.start() == 0 and word[match.end() : match.end() + 1] in ("", "/"):
            known["workspaceFolder"] = "$PROJECT"
        found = known.get(name) or sources.environment.get(name) or match["default"]
        if found is None or looks_secret(name, found):
            if not strict:
                return match[0]
            raise Refused(
                f"its command has ${{{name}}} in it, which is unset, secret or only known to the "
                "client. Rights are for one fixed command, so have it take that from a variable"
            )
        return found

    pattern = _REFERENCES.get(server.config.client)
    return pattern.sub(value, word) if pattern else word
