"""Which of the changes to Goose's settings in a pen the user may be offered to keep.

The pen could have written any of them. So only those are offered whose every possible value can be
shown whole, and names no program, address, path or key.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from goosepen.helpers.goose.document import Table, list_at, table_at

CONFIG, PERMISSIONS = "config.yaml", "permission.yaml"
LEVELS = ("always_allow", "ask_before", "never_allow")  # Goose takes the first that lists a tool
MOST = 30
_VALUES = {
    "GOOSE_MODE": ("auto", "approve", "smart_approve", "chat"),
    "GOOSE_CLI_THEME": ("light", "dark", "ansi"),
    "GOOSE_THINKING_EFFORT": ("off", "low", "medium", "high", "max"),
    "GOOSE_TELEMETRY_ENABLED": ("true", "false"),
}
# Goose rewrites these by itself, whenever it saves anything.
_REWRITTEN = (
    "extensions",
    "plugins",
    "providers",
    "active_provider",
    "GOOSE_PROVIDER",
    "GOOSE_MODEL",
)
_TOOL = re.compile(r"[A-Za-z][A-Za-z0-9_.-]{0,127}")


@dataclass(frozen=True)
class Change:
    file: str  # CONFIG or PERMISSIONS
    name: str  # of a setting, or of a tool
    old: str  # empty if it had none that could be offered
    new: str

    @property
    def is_harmless(self) -> bool:
        if self.file == PERMISSIONS:
            return bool(_TOOL.fullmatch(self.name)) and self.new in LEVELS
        return self.file == CONFIG and self.new in _VALUES.get(self.name, ())


def value(file: str, table: Table, name: str) -> str:
    """Of a setting, or a tool's level. Empty if there is none that could be offered."""
    if file == PERMISSIONS:
        listed = table_at(table, "user")
        return next((level for level in LEVELS if name in list_at(listed, level)), "")
    found = table.get(name)
    return str(found) if found in _VALUES.get(name, ()) else ""


def between(file: str, before: Table, after: Table) -> Iterator[Change]:
    """Those that cannot be offered too."""
    if file == CONFIG:
        names = [n for n in before | after if before.get(n) != after.get(n) and n not in _REWRITTEN]
    else:
        tools = (_tools(before), _tools(after))
        names = [n for n in tools[0] | tools[1] if tools[0].get(n) != tools[1].get(n)]
    for name in names[: 2 * MOST]:
        yield Change(file, name, value(file, before, name), value(file, after, name))


def _tools(table: Table) -> dict[str, str]:
    lists = table_at(table, "user")
    return {str(tool): level for level in reversed(LEVELS) for tool in list_at(lists, level)}
