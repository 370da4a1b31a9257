"""Findings that the user has accepted, by fingerprints that hold when lines move."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from goosepen.base.errors import Refused, reason
from goosepen.base.files import read_bounded
from goosepen.plan.clients import documents
from goosepen.tools.audit.findings import SEVERITIES, Finding, Step

VERSION = 1
MAX_BYTES = 16 << 20
_ONCE_LOW = ("ssrf", "path-traversal")  # stored baselines have some of their medium ones as low


def fingerprints(findings: Sequence[Finding], extension: str) -> list[str]:
    """`findings` are without secrets, and in the order of their lines. A second copy of a faulty
    line, or a new way for data to reach it, is a new finding.
    """
    seen: Counter[str] = Counter()
    found = []
    for finding in findings:
        code = finding.place.snippet or re.sub(r"\b(line|pid) \d+", "", finding.message)
        source = finding.steps[0].place.snippet if finding.steps else ""
        texts = ("".join(text.split()) for text in (code, source))
        key = json.dumps([extension, finding.rule, finding.severity, finding.place.path, *texts])
        seen[key] += 1
        found.append(hashlib.sha256(f"{key}{seen[key]}".encode()).hexdigest()[:32])
    return found


def accepts(accepted: Collection[str], findings: Sequence[Finding], extension: str) -> list[bool]:
    """A finding stays accepted if it is rated lower than it was, but not if it is rated higher.
    A stored baseline may also know it by an argument that is now taken for a power.
    """
    found = [mark in accepted for mark in fingerprints(findings, extension)]
    for rank, severity in enumerate(SEVERITIES if accepted else ()):
        rated = [replace(each, severity=severity) for each in findings]
        marks = fingerprints(rated, extension)
        for number, (each, mark) in enumerate(zip(findings, marks, strict=True)):
            was_low = (severity, each.severity) == ("low", "medium") and each.rule in _ONCE_LOW
            if rank <= SEVERITIES.index(each.severity) or was_low:
                others = (replace(rated[number], steps=(Step(at, ""),)) for at in each.meant)
                known = [mark, *(fingerprints([other], extension)[0] for other in others)]
                found[number] |= any(one in accepted for one in known)
    return found


def render(accepted: Iterable[tuple[str, Finding]]) -> bytes:
    """The rule and the path are there for whoever reviews the file."""
    rows = sorted((finding.place.path, finding.rule, mark) for mark, finding in accepted)
    findings = [{"path": path, "rule": rule, "fingerprint": mark} for path, rule, mark in rows]
    return json.dumps({"version": VERSION, "accepted": findings}, indent=2).encode() + b"\n"


def read(path: str) -> frozenset[str]:
    try:
        document = documents.load(read_bounded(path, MAX_BYTES), "json", "its text")
        if document["version"] != VERSION:
            raise ValueError(f"its version is not {VERSION}; a later goosepen may have written it")
        return frozenset(entry["fingerprint"] for entry in document["accepted"])
    except OSError as error:
        raise Refused(f"cannot read the baseline: {reason(error)}") from None
    except (Refused, ValueError, TypeError, KeyError) as error:
        is_told = isinstance(error, Refused | ValueError)
        cause = error if is_told else "it is not what --write-baseline writes"
        raise Refused(f"{path} is not a usable baseline: {cause}") from None
