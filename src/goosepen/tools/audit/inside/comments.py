"""Comments that ask for a finding to be left out. They count only if the user says so."""

import re
from collections.abc import Sequence
from functools import lru_cache

from goosepen.tools.audit.code import MAX_BYTES
from goosepen.tools.audit.findings import File, Finding

_LONGEST_LINE = 1000  # in minified code, one comment would speak for the whole file
_COMMENT = re.compile(rb"(?:#|//|/\*)\s*(?:nosec\b|goosepen:\s*ignore\b(?:\[([^\]]*)\])?)")


def silence(finding: Finding, files: Sequence[File]) -> bool:
    number = finding.place.line
    file = next((file for file in files if file.path == finding.place.path), None)
    line = b"".join(_lines(file)[number - 1 : number]) if file and number else b""
    found = _COMMENT.search(line) if len(line) <= _LONGEST_LINE else None
    if found is None:
        return False
    return found[1] is None or finding.rule.encode() in re.split(rb"[\s,]+", found[1])


@lru_cache(maxsize=8)
def _lines(file: File) -> list[bytes]:
    try:
        return file.read(MAX_BYTES).split(b"\n")
    except OSError:
        return []
