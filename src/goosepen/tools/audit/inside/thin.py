"""A server in which no tool was found. Its tools may be in a dependency that it only starts."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from goosepen.base.errors import Refused
from goosepen.base.paths import follow
from goosepen.tools.audit.checks import reading
from goosepen.tools.audit.checks.reading import Text, table_at
from goosepen.tools.audit.findings import File
from goosepen.tools.audit.inside import folders, languages

NO_TOOL = "no tool was found, so no argument was followed; they may be in a dependency"
FOLLOWED = "its tools were followed into the dependency that it imports; the rest was left out"
MOST_LEVELS = 3

_THIN = 20_000  # bytes of source
_MCP = re.compile(r"(?i)(?<![a-z])(?:fast)?mcp(?![a-z])|modelcontextprotocol")
_IMPORTS = re.compile(
    rb"""(?m)\b(?:require|import|from|resolve)[ (]{1,2}"""
    rb"""["']((?:@[\w.-]+/)?\w[\w.-]*)([\w./-]*)["']"""
    rb"""|^[ \t]*(?:from|import) (\w+)"""
)
_RELATIVE = re.compile(rb"""(?:require|import|from)[ (]{1,2}["'](\.\.?/[\w./-]+)["']""")
_ENDINGS = ("", ".js", ".cjs", ".mjs", "/index.js")
# The protocol's own libraries have handlers, but none of this server's tools.
_PROTOCOL = re.compile(r"@modelcontextprotocol/(?:sdk|server|core)|mcp|fastmcp|zod|pydantic")


def is_a_server(files: Sequence[File]) -> bool:
    """Whether its package says so, or is a small program that has dependencies."""
    for file in (file for file in files if file.path.count("/") < 2):
        with suppress(Refused, OSError):
            name, needs, is_program = _package(file)
            if _MCP.search(f"{name} {needs}") or (is_program and needs and is_thin(files)):
                return True
    return False


def is_thin(files: Sequence[File]) -> bool:
    return sum(file.size for file in _sources(files)) < _THIN


def imported(files: Sequence[File], installed: Mapping[str, str]) -> Iterator[File]:
    """The source of what they import. `installed` has the names of folders of dependencies."""
    wanted: dict[str, set[str]] = {}
    for file in _sources(files):
        with suppress(OSError):
            for package, inner, module in _IMPORTS.findall(file.read(_THIN)):
                wanted.setdefault((package or module).decode(), set()).add(inner.decode())
    for name in sorted(name for name in wanted if not _PROTOCOL.fullmatch(name)):
        for folder, label in installed.items():
            for entry in (name, f"{name}.py"):
                if os.path.exists(path := follow(f"{folder}/{entry}")[0]):
                    found = folders.walk(path, f"{label}/{entry}", dependencies=False)
                    sources = _sources([each for each in found if type(each) is File])
                    yield from _reached(sources, [path + inner for inner in wanted[name]])


def _reached(sources: list[File], starts: list[str]) -> list[File]:
    """All of a package, unless it is imported only by the paths of files in it."""
    by_location, found = {file.location: file for file in sources}, []

    def at(path: str) -> list[File]:
        ends = (os.path.normpath(path) + ending for ending in _ENDINGS[:-1])
        return [by_location[each] for each in ends if each in by_location][:1]

    if not all(map(at, starts)):
        return sources
    while starts:
        path = starts.pop()
        for file in at(path) or at(path + _ENDINGS[-1]):
            found.append(by_location.pop(file.location))
            with suppress(OSError):
                named = _RELATIVE.findall(file.read(reading.MAX_BYTES))
                starts += (f"{os.path.dirname(file.location)}/{n.decode()}" for n in named)
    return found


def _sources(files: Sequence[File]) -> list[File]:
    kept = (f for f in files if not (f.path.endswith(".d.ts") or reading.is_test(f.path)))
    return list(filter(languages.is_read, kept))


def _package(file: File) -> tuple[str, str, bool]:
    """Its name, its dependencies, and whether it has a command."""
    name = reading.name_of(file)
    if name not in ("package.json", "pyproject.toml", "metadata", "pkg-info"):
        return "", "", False
    text = Text(file.path, file.read(reading.MAX_BYTES))
    if name == "package.json":
        table = text.table()
        return str(table.get("name")), " ".join(table_at(table, "dependencies")), "bin" in table
    if name == "pyproject.toml":
        table = table_at(text.table("toml"), "project")
        needs = " ".join(reading.strings_at(table, "dependencies"))
        return str(table.get("name")), needs, "scripts" in table
    head = text.data.partition(b"\n\n")[0].decode(errors="replace")
    names, needed = (
        re.findall(rf"(?m)^{key}: ([^;\n]*)$", head) for key in ("Name", "Requires-Dist")
    )
    has_commands = os.path.exists(f"{os.path.dirname(file.location)}/entry_points.txt")
    return " ".join(names), " ".join(needed), has_commands
