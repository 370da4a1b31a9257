"""What the formats for people have in common."""

from goosepen.policy.manifest_text import render
from goosepen.tools.audit.sections import Section

CONTAINED = {"yes": "contained", "partly": "partly contained", "no": "not contained"}


def not_examined(section: Section) -> dict[str, list[str]]:
    """The paths, by reason."""
    found: dict[str, list[str]] = {}
    for each in section.not_examined:
        found.setdefault(each.reason, []).append(each.path)
    return found


def facts(section: Section) -> dict[str, dict[str, str]]:
    found: dict[str, dict[str, str]] = {}
    for fact in section.facts:
        found.setdefault(fact.path, {})[fact.name] = fact.value
    return found


def least_manifest(section: Section) -> str | None:
    return render(section.inference.manifest).decode() if section.inference else None


def about(section: Section) -> str:
    files = f"{section.files} file" + ("s" if section.files != 1 else "")
    return section.target.kind if section.target.pid else f"{section.target.kind}, {files}"
