"""Clients whose configs goosepen does not edit, so that `protect` can say which it passed over."""

import os
from collections.abc import Iterator, Mapping

from goosepen.base.files import read_if_possible
from goosepen.plan.clients import places
from goosepen.policy.folders import Folders

# Each file, and a word that it has if it lists servers. None stands for a folder of servers.
_IN_HOME = (
    ("Amazon Q", ".aws/amazonq/mcp.json", "command|url"),
    ("Antigravity", ".gemini/antigravity/mcp_config.json", "command|Url"),
    ("Cline", ".cline/data/settings/cline_mcp_settings.json", "command|url"),
    ("Continue", ".continue/config.yaml", "mcpServers"),
    ("Continue", ".continue/config.json", "modelContextProtocol|mcpServers"),
    ("Continue", ".continue/mcpServers", None),
    ("Junie", ".junie/mcp/mcp.json", "command|url"),
    ("Kiro", ".kiro/settings/mcp.json", "command|url"),
    ("LM Studio", ".lmstudio/mcp.json", "command|url"),
    ("Qwen Code", ".qwen/settings.json", "mcpServers"),
)
_IN_SETTINGS = (
    ("Amp", "amp/settings.json", "mcpServers"),
    ("Claude Desktop's bundles", "Claude/Claude Extensions", None),
    ("Crush", "crush/crush.json", '"mcp"'),
    ("OpenCode", "opencode/opencode.json", '"mcp"'),
    ("OpenCode", "opencode/opencode.jsonc", '"mcp"'),
    ("Trae", "Trae/User/mcp.json", "command|url"),
)
_IN_EDITORS = (
    ("Cline", "saoudrizwan.claude-dev/settings/cline_mcp_settings.json", "command|url"),
    ("Kilo Code", "kilocode.kilo-code/settings/mcp_settings.json", "command|url"),
    ("Roo Code", "rooveterinaryinc.roo-cline/settings/mcp_settings.json", "command|url"),
)
_IN_PROJECT = (
    ("Amazon Q", ".amazonq/mcp.json", "command|url"),
    ("Continue", ".continue/mcpServers", None),
    ("Kiro", ".kiro/settings/mcp.json", "command|url"),
    ("OpenCode", "opencode.json", '"mcp"'),
    ("Roo Code", ".roo/mcp.json", "command|url"),
)
_MAX_BYTES = 4 << 20


def find(
    folders: Folders, environment: Mapping[str, str], project: str | None
) -> Iterator[tuple[str, str]]:
    """The title and the path of each that seems to have a server."""
    desktops = (folders.config, f"{folders.home}/{places.MAC_SETTINGS}")
    users = [*places.vscode_users(desktops, folders.home, environment)]
    users += [f"{top}/{editor}/User" for top in desktops for editor in ("Cursor", "Windsurf")]
    for tops, table in (
        ([folders.home], _IN_HOME),
        (desktops, _IN_SETTINGS),
        ([f"{user}/globalStorage" for user in users], _IN_EDITORS),
        ([project] if project else [], _IN_PROJECT),
    ):
        for title, name, words in table:
            paths = (f"{top}/{name}" for top in tops)
            yield from ((title, path) for path in paths if _has_servers(path, words))


def _has_servers(path: str, words: str | None) -> bool:
    if words is None:
        return os.path.isdir(path) and os.access(path, os.R_OK) and bool(os.listdir(path))
    content = read_if_possible(path, _MAX_BYTES) or b""
    return any(word.encode() in content for word in words.split("|"))
