"""Where each client keeps its list of servers, on Linux and on macOS."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from goosepen.base.errors import Refused, reason
from goosepen.base.files import read_bounded
from goosepen.base.paths import entries, follow
from goosepen.plan.goose import places as goose
from goosepen.policy.folders import Folders, absolute

CLIENTS = {
    "goose": "Goose",
    "claude-desktop": "Claude Desktop",
    "claude-code": "Claude Code",
    "cursor": "Cursor",
    "vscode": "VS Code",
    "codex": "Codex",
    "gemini": "Gemini CLI",
    "zed": "Zed",
    "windsurf": "Windsurf",
}
MAX_BYTES = {
    "json": 64 << 20,  # Claude Code keeps the history of every project in the same file
    "toml": 256 << 10,
    "yaml": 256 << 10,
}
MAC_SETTINGS = "Library/Application Support"

_IN_PROJECT = (
    ("claude-code", ".mcp.json"),
    ("cursor", ".cursor/mcp.json"),
    ("vscode", ".vscode/mcp.json"),
    ("vscode", ".vscode/settings.json"),
    ("codex", ".codex/config.toml"),
    ("gemini", ".gemini/settings.json"),
    ("zed", ".zed/settings.json"),
)
_VSCODE_BUILDS = ("Code", "Code - Insiders", "Code - OSS", "VSCodium")


@dataclass(frozen=True)
class Config:
    client: str  # a key of CLIENTS
    path: str  # as the client names it, symbolic links and all
    project: str | None = None  # the project that it came with; such a file is untrusted

    @property
    def syntax(self) -> str:
        return {"goose": "yaml", "codex": "toml"}.get(self.client, "json")


def find(folders: Folders, environment: Mapping[str, str], project: str | None) -> list[Config]:
    """The files that are there, each once: the user's own, then those of `project`."""
    named = [Config(client, path) for client, path in _of_user(folders, environment)]
    if project:
        named += [Config(client, f"{project}/{name}", project) for client, name in _IN_PROJECT]
    found: dict[tuple[str, str], Config] = {}
    for config in named:
        if os.path.lexists(config.path):
            found.setdefault((config.client, follow(config.path)[0]), config)
    return list(found.values())


def read(config: Config) -> bytes:
    try:
        return read_bounded(config.path, MAX_BYTES[config.syntax])
    except OSError as error:
        raise Refused(f"cannot read {reason(error)}") from None


def _of_user(folders: Folders, environment: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    def moved(variable: str, usual: str) -> str:
        return absolute(environment, variable) or usual

    home = folders.home
    desktops = (folders.config, f"{home}/{MAC_SETTINGS}")
    yield "goose", f"{goose.find(folders, environment).config}/config.yaml"
    for top in desktops:
        yield "claude-desktop", f"{top}/Claude/claude_desktop_config.json"
    yield "claude-code", f"{moved('CLAUDE_CONFIG_DIR', home)}/.claude.json"
    yield "cursor", f"{home}/.cursor/mcp.json"
    for user in vscode_users(desktops, home, environment):
        profiles = sorted(entry.path for entry in entries(f"{user}/profiles"))
        for folder in (user, *profiles):
            yield from (("vscode", f"{folder}/{name}") for name in ("mcp.json", "settings.json"))
    yield "vscode", f"{moved('COPILOT_HOME', f'{home}/.copilot')}/mcp-config.json"
    yield "codex", f"{moved('CODEX_HOME', f'{home}/.codex')}/config.toml"
    yield "gemini", f"{moved('GEMINI_CLI_HOME', home)}/.gemini/settings.json"
    for top in (folders.config, f"{home}/.config"):  # on macOS it ignores XDG_CONFIG_HOME
        yield "zed", f"{top}/zed/settings.json"
    for folder in ("/windsurf", "/windsurf-next", ""):  # the last is for its plugins
        yield "windsurf", f"{home}/.codeium{folder}/mcp_config.json"


def vscode_users(
    desktops: tuple[str, ...], home: str, environment: Mapping[str, str]
) -> Iterator[str]:
    if portable := absolute(environment, "VSCODE_PORTABLE"):
        yield f"{portable}/user-data/User"
    for top in filter(None, (absolute(environment, "VSCODE_APPDATA"), *desktops)):
        yield from (f"{top}/{build}/User" for build in _VSCODE_BUILDS)
    yield f"{home}/.vscode-server/data/User"
