"""Lowers the findings that would bury the others. Each stays in the report."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import replace

from goosepen.tools.audit.findings import Finding, Place

_PACKAGE = re.compile(r"(?:.*/)?(?:node_modules|(?:site|dist)-packages)/(?:@[^/]+/)?[^/]+")
_WHOLE_PROCESS = ("`NODE_TLS_REJECT_UNAUTHORIZED`", "`PYTHONHTTPSVERIFY`")
_BY_DESIGN = 20  # calls that take any path, from which on that is no slip


def _package(path: str) -> str:
    return match[0] if (match := _PACKAGE.match(path)) else ""


class Libraries:
    """The files of installed packages that have no handler, if there are handlers elsewhere."""

    def __init__(self, with_handlers: Iterable[str]) -> None:
        self._servers = set(map(_package, with_handlers))

    def __contains__(self, path: object) -> bool:
        package = _package(str(path))
        return bool(package and self._servers) and package not in self._servers

    def weigh(self, finding: Finding) -> Finding:
        """For a finding that no argument reaches."""
        if finding.place.path in self and not finding.message.startswith(_WHOLE_PROCESS):
            return replace(finding, severity="low")
        return finding


def open_paths(findings: Sequence[Finding], places: Set[Place]) -> Iterator[Finding]:
    """Where a server takes any path by design, a file's first read and write speak for the rest."""
    alike = {
        one: (one.place.path, one.right)
        for one in findings
        if one.rule == "path-traversal" and one.severity == "medium" and one.place in places
    }
    counts = Counter(alike.values())
    for one in findings:
        if len(alike) < _BY_DESIGN or one not in alike:
            yield one
        elif not (count := counts.pop(alike[one], 0)):
            yield replace(one, severity="low")
        elif count > 1:
            more = f"{count} such calls are in this file, and the others are listed as low"
            yield replace(one, message=f"{one.message.removesuffix('.')}; {more}.")
        else:
            yield one
