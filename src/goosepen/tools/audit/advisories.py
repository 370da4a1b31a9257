"""What OSV knows about a target and its dependencies. It is told their names and versions."""

import json
from collections.abc import Iterator, Sequence

from goosepen.plan.supply import order, osv
from goosepen.plan.supply.wanted import PYPI, Package, Wanted
from goosepen.policy.sources import Sources
from goosepen.tools.audit.findings import Dependency, Finding, NotExamined, Severity

MOST = 5000  # dependencies that are asked about

_SEVERITIES: dict[str, Severity] = {"CRITICAL": "high", "HIGH": "high", "LOW": "low"}
_SUBJECT = Wanted(PYPI, (Package("advisories"),))  # it only names the pen in the journal


def known(dependencies: Sequence[Dependency], sources: Sources) -> Iterator[Finding | NotExamined]:
    exact = list({(d.ecosystem, d.name, d.version): d for d in dependencies if d.version}.values())
    for each in dependencies:
        if not each.version:
            yield NotExamined(f"advisories for {each.name}", "no exact version of it is named")
    if len(exact) > MOST:
        yield NotExamined("advisories", f"OSV is asked about at most {MOST} dependencies")
    if not (exact := exact[:MOST]):
        return
    packages = [(each.ecosystem, each.name, each.version) for each in exact]
    lines, failure = osv.advisories(order.of(_SUBJECT, sources), packages)
    try:
        rows = [_row(line, len(exact)) for line in lines]
    except (ValueError, TypeError, RecursionError):
        rows, failure = [], "its answer was not understood"
    told: set[tuple[int, str]] = set()
    for number, texts in sorted(rows, key=_rank):
        names = {(number, name) for name in (texts[0], *texts[1].split())}
        if not names & told:
            yield _finding(exact[number], *texts)
        told |= names
    if failure:
        yield NotExamined("advisories", f"could not ask OSV: {failure}")


def _row(line: bytes, count: int) -> tuple[int, list[str]]:
    number, *texts = json.loads(line)
    if type(number) is not int or number not in range(count) or list(map(type, texts)) != [str] * 5:
        raise ValueError
    return number, texts


def _rank(row: tuple[int, list[str]]) -> tuple[int, bool, bool, str]:
    """Several databases list one fault. One that calls it malware is kept, or else GitHub's, which
    has its severity.
    """
    number, (name, aliases, _, severity, _) = row
    return number, not _malware(name, aliases), not severity, name


def _malware(name: str, aliases: str) -> str | None:
    return next((each for each in (name, *aliases.split()) if each.startswith("MAL-")), None)


def _finding(
    dependency: Dependency, name: str, aliases: str, summary: str, severity: str, fixed: str
) -> Finding:
    package = f"{dependency.name} {dependency.version}"
    if malware := _malware(name, aliases):
        message = f"{package} is listed as malware in {malware} ({summary})."
        return Finding("known-malware", "high", 506, message, dependency.place, "Do not run it.")
    names = ", ".join([name, *(each for each in aliases.split() if each.startswith("CVE-"))])
    return Finding(
        "known-advisory",
        _SEVERITIES.get(severity.upper(), "medium"),
        1395,
        f"{package} has {names} ({summary}).",
        dependency.place,
        f"Upgrade it; this is mended in {fixed}." if fixed else "No release is known to mend it.",
    )
