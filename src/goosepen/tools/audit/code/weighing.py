"""Lowers the findings that would bury the others. Each stays in the report."""

import re
from collections.abc import Iterable
from dataclasses import replace

from goosepen.tools.audit.findings import Finding

_PACKAGE = re.compile(r"(?:.*/)?(?:node_modules|(?:site|dist)-packages)/(?:@[^/]+/)?[^/]+")
_WHOLE_PROCESS = ("`NODE_TLS_REJECT_UNAUTHORIZED`", "`PYTHONHTTPSVERIFY`")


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
