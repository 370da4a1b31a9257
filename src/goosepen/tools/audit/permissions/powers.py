"""What the tools' powers add to the inferred manifest."""

import re
from collections.abc import Iterator, Sequence

from goosepen.tools.audit.findings import Power, Tool, Use
from goosepen.tools.audit.permissions.limits import PROJECT

_NAME = re.compile(r"[\w./:-]{1,128}", re.ASCII)
_MOST_NAMED = 50


def uses(tools: Sequence[Tool]) -> Iterator[Use]:
    """A tool that is given whole paths is given those of the project. A bug earns no right."""
    for power in (power for tool in tools for power in tool.powers if power.extent == "any"):
        if power.reach in ("read", "write"):
            yield Use("write" if power.reach == "write" else "read", PROJECT, power.place)
        elif power.reach in ("command", "host"):
            yield Use("host" if power.reach == "host" else "program", "", power.place)


def effects(tools: Sequence[Tool]) -> tuple[str, ...]:
    """Patterns for the tools that the flow guard must not believe if they claim only to read.

    A server may put a prefix before a tool's name. If a tool has no known name, it may be any.
    """
    names = [tool.name for tool in tools if any(map(_is_an_effect, tool.powers))]
    if len(names) > _MOST_NAMED or not all(map(_NAME.fullmatch, names)):
        return ("*",)
    return tuple(f"*{name}" for name in names)


def _is_an_effect(power: Power) -> bool:
    """A checked value in a query or a page's script leaves it as harmless as it was written."""
    is_open = power.extent != "some"
    return power.reach in ("command", "code", "write") or (
        is_open and power.reach in ("page", "sql")
    )
