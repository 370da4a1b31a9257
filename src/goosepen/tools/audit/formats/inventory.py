"""The head of a report, in words: what was audited, and what each tool's arguments can reach."""

from goosepen.tools.audit.findings import Reach, Tool
from goosepen.tools.audit.sections import Section

UNNAMED = "(some tool)"
# If an argument can choose anything of that kind, and if it is limited.
_WORDS: dict[Reach, tuple[str, str]] = {
    "command": ("runs any command", "gives arguments to a program"),
    "code": ("runs any code", "puts checked text into code"),
    "page": ("runs any script in a page", "puts checked text into a page's script"),
    "write": ("writes any file", "writes files, within limits"),
    "read": ("reads any file", "reads files, within limits"),
    "host": ("requests any host", "requests hosts, within limits"),
    "api": ("", "chooses a path at a fixed host"),
    "sql": ("runs any SQL", "puts checked text into SQL"),
}
_UNKNOWN = "unknown: its arguments could not be followed to the end"
_MOST_ARGUMENTS = 3


def head(section: Section) -> list[tuple[str, str]]:
    if not (identity := section.identity):
        return []
    missed = f"{len(section.not_examined)} not examined" if section.not_examined else "all examined"
    named = sum(1 for tool in section.tools if tool.name)
    counts = [_counted(section.files, "file"), missed, f"{_counted(named, 'tool')} named"]
    partial = sum(not tool.is_complete for tool in section.tools)
    caveat = f"incomplete: {_counted(partial, 'tool')} may reach more than is listed"
    package = [("package", f"{identity.package} {identity.version}")] if identity.package else []
    lines = [*package, ("sha256", identity.sha256), ("coverage", ", ".join(counts))]
    return [*lines, ("powers", caveat)] if partial else lines


def rows(section: Section) -> list[tuple[list[str], str]]:
    """Tools that can do the same share a row, and the widest powers come first."""
    found: dict[str, list[str]] = {}
    for tool in sorted(section.tools, key=_width):
        found.setdefault(_powers(tool), []).append(tool.name or UNNAMED)
    return [(names, powers) for powers, names in found.items()]


def _powers(tool: Tool) -> str:
    parts = []
    for is_limited in (False, True):
        for reach, words in _WORDS.items():
            alike = (power for power in tool.powers if power.reach == reach)
            names = [power.argument for power in alike if (power.extent == "some") == is_limited]
            shown = [f"`{name}`" for name in names[:_MOST_ARGUMENTS] if name]
            shown += ["..."] if names[_MOST_ARGUMENTS:] else []
            if names:
                parts.append(words[is_limited] + (f" ({', '.join(shown)})" if shown else ""))
    if not tool.is_complete:
        parts.append("perhaps more" if parts else _UNKNOWN)
    return "; ".join(parts) or "no argument was seen to reach a command, a file, a host or SQL"


def _width(tool: Tool) -> tuple[bool, int]:
    ranks = ((power.extent == "some", list(_WORDS).index(power.reach)) for power in tool.powers)
    return min(ranks, default=(True, len(_WORDS) + tool.is_complete))


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}" + ("s" if count != 1 else "")
