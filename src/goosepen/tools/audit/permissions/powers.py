"""What the tools' powers add to the inferred manifest."""

import re
from collections.abc import Iterator, Sequence

from goosepen.tools.audit.findings import Power, Tool, Use
from goosepen.tools.audit.permissions.limits import PROJECT

_NAME = re.compile(r"[\w./-]{1,128}", re.ASCII)


def uses(tools: Sequence[Tool]) -> Iterator[Use]:
    """A tool that is given whole paths is given those of the project. A bug earns no right."""
    for power in (power for tool in tools for power in tool.powers if power.extent == "any"):
        if power.reach in ("read", "write"):
            yield Use("write" if power.reach == "write" else "read", PROJECT, power.place)
        elif power.reach in ("command", "host"):
            yield Use("host" if power.reach == "host" else "program", "", power.place)


def effects(tools: Sequence[Tool]) -> tuple[str, ...]:
    """The flow guard must not take these for tools that only read, whatever they declare."""
    return tuple(
        tool.name
        for tool in tools
        if _NAME.fullmatch(tool.name)
        and any(p.reach in ("command", "code", "page", "sql", "write") for p in _open(tool))
    )


def _open(tool: Tool) -> Iterator[Power]:
    return (power for power in tool.powers if power.extent != "some")
