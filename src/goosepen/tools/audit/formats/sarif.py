"""SARIF 2.1.0. All targets share one run, since GitHub takes one run for each category."""

import json
import posixpath
import re
from urllib.parse import quote

from goosepen.base.messages import printable
from goosepen.base.version import __version__
from goosepen.tools.audit.findings import SEVERITIES, Finding, Place
from goosepen.tools.audit.formats import grouping
from goosepen.tools.audit.inside.archives import is_archive
from goosepen.tools.audit.report import Report
from goosepen.tools.audit.sections import Judged
from goosepen.tools.audit.targets import Target

SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
_LEVELS = {"high": "error", "medium": "warning", "low": "note", "info": "note"}
_SCORES = {"high": "8.0", "medium": "5.5", "low": "2.0", "info": "0.0"}  # as GitHub ranks them
_FINGERPRINTS = ("goosepen/v1", "primaryLocationLineHash")  # GitHub reads only the second
_SUPPRESSIONS = {"baseline": "external", "comment": "inSource"}

Object = dict[str, object]


def render(report: Report) -> str:
    return (
        json.dumps({"$schema": SCHEMA, "version": "2.1.0", "runs": [_run(report)]}, indent=2) + "\n"
    )


def _run(report: Report) -> Object:
    findings = [judged.finding for section in report.sections for judged in section.findings]
    worst: dict[str, Finding] = {}
    for finding in sorted(findings, key=lambda each: SEVERITIES.index(each.severity)):
        worst.setdefault(finding.rule, finding)
    rules = sorted(worst)
    results, missed = [], []
    for section in report.sections:
        folder = _folder(section.target, is_alone=len(report.sections) == 1)
        results += [_result(j, rules.index(j.finding.rule), folder) for j in section.listed]
        missed += [
            {
                "level": "error",
                "message": _message(f"Not examined: {each.reason}"),
                "locations": [_location(Place(each.path), folder)],
            }
            for each in section.not_examined
        ]
    driver = {"name": "goosepen", "version": __version__, "rules": [_rule(worst[r]) for r in rules]}
    targets = [{"name": s.target.name, "facts": grouping.facts(s)} for s in report.sections]
    return {
        "tool": {"driver": driver},
        "invocations": [{"executionSuccessful": not missed, "toolExecutionNotifications": missed}],
        "columnKind": "unicodeCodePoints",
        "results": results,
        "properties": {"targets": targets},
    }


def _rule(finding: Finding) -> Object:
    tags = ["security", *([f"external/cwe/cwe-{finding.cwe}"] if finding.cwe else [])]
    title = finding.rule.replace("-", " ").capitalize()
    weakness = f" (CWE-{finding.cwe})" if finding.cwe else ""
    return {
        "id": finding.rule,
        "shortDescription": {"text": title},
        "fullDescription": {"text": f"{title}{weakness}, as found by `goosepen audit`."},
        "help": _message(finding.fix),
        "defaultConfiguration": {"level": _LEVELS[finding.severity]},
        "properties": {"tags": tags, "security-severity": _SCORES[finding.severity]},
    }


def _result(judged: Judged, index: int, folder: str) -> Object:
    finding = judged.finding
    about: Object = {"severity": finding.severity, "cwe": finding.cwe, "fix": finding.fix}
    if held := judged.containment:
        about["contained"] = {"verdict": held.verdict, "why": held.why}
    result: Object = {
        "ruleId": finding.rule,
        "ruleIndex": index,
        "level": _LEVELS[finding.severity],
        "message": _message(finding.message),
        "locations": [_location(finding.place, folder)],
        "partialFingerprints": dict.fromkeys(_FINGERPRINTS, judged.fingerprint),
        "properties": about,
    }
    if finding.steps:
        steps = [
            {"location": {**_location(step.place, folder), "message": _message(step.note)}}
            for step in finding.steps
        ]
        result["codeFlows"] = [{"threadFlows": [{"locations": steps}]}]
    if judged.also:
        result["relatedLocations"] = [
            {"id": number, **_location(each.finding.place, folder)}
            for number, each in enumerate(judged.also)
        ]
    if judged.accepted:
        result["suppressions"] = [{"kind": _SUPPRESSIONS[judged.accepted]}]
    return result


def _folder(target: Target, *, is_alone: bool) -> str:
    """Code scanning looks for a file from the top of the checkout, where the command was run.

    Any other target is known by its name, since two packages can have files of the same name.
    """
    path = posixpath.normpath(target.name)
    is_plain_file = target.kind == "file" and not is_archive(path)
    if (is_plain_file or target.kind == "folder") and path.partition("/")[0] not in ("", ".."):
        return posixpath.dirname(path) if is_plain_file else "" if path == "." else path
    return "" if is_alone else path.lstrip("./")


def _location(place: Place, folder: str) -> Object:
    uri = quote(posixpath.join(folder, place.path).encode(errors="backslashreplace"))
    region: Object = {"startLine": place.line or 1}  # GitHub needs one for a whole file too
    if place.line:
        region |= {"startColumn": place.column} if place.column else {}
        region |= {"snippet": {"text": place.snippet}} if place.snippet else {}
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}


def _message(text: str) -> Object:
    """In SARIF's plain text, square brackets make a link and braces a placeholder."""
    unlinked = re.sub(r"[\[\]]", r"\\\g<0>", printable(text))
    return {"text": re.sub("[{}]", r"\g<0>\g<0>", unlinked)}
