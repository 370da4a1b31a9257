"""What the formats for people have in common."""

import re

from goosepen.policy.manifest_text import render
from goosepen.tools.audit.sections import Section

CONTAINED = {"yes": "contained", "partly": "partly contained", "no": "not contained"}
_AT_LINE = re.compile(r" at line (\d+)")


def not_examined(section: Section) -> dict[str, list[str]]:
    """The paths, by reason. A line's number goes with the path, so that it splits no group."""
    found: dict[str, list[str]] = {}
    for each in section.not_examined:
        line = _AT_LINE.search(each.reason)
        path = f"{each.path}:{line[1]}" if line else each.path
        found.setdefault(_AT_LINE.sub("", each.reason), []).append(path)
    return found


def spans(text: str) -> list[tuple[str, bool]]:
    """The parts of a sentence, each with whether it stood between backticks."""
    parts = re.split("`([^`]+)`", text)
    return [(part, number % 2 == 1) for number, part in enumerate(parts)]


def facts(section: Section) -> dict[str, dict[str, str]]:
    found: dict[str, dict[str, str]] = {}
    for fact in section.facts:
        found.setdefault(fact.path, {})[fact.name] = fact.value
    return found


def least_manifest(section: Section) -> str | None:
    return render(section.inference.manifest).decode() if section.inference else None


def about(section: Section) -> str:
    files = f"{section.files} file" + ("s" if section.files != 1 else "")
    if section.target.kind == "loaded":
        return files
    return section.target.kind if section.target.pid else f"{section.target.kind}, {files}"
