"""For programs. Keys may be added; `version` changes if one goes or means another thing."""

import json

from goosepen.tools.audit.findings import Place, Power
from goosepen.tools.audit.formats import grouping, starts
from goosepen.tools.audit.report import Report
from goosepen.tools.audit.sections import Judged, Section

VERSION = 1


def render(report: Report) -> str:
    document = {
        "version": VERSION,
        "result": report.result,
        "complete": report.complete,
        "counts": report.counts,
        "targets": list(map(_section, report.sections)),
    }
    return json.dumps(document, indent=2) + "\n"


def _section(section: Section) -> dict[str, object]:
    inference, compared = section.inference, section.comparison
    permissions = inference and {
        "manifest": grouping.least_manifest(section),
        "notes": inference.notes,
        "uses": [{"kind": u.kind, "value": u.value, **_place(u.place)} for u in inference.uses],
        "missing": compared and compared.missing,
        "unused": compared and compared.unused,
    }
    return {
        "name": section.target.name,
        "kind": section.target.kind,
        "identity": section.identity and vars(section.identity),
        "files": section.files,
        "tools": [
            {
                "name": tool.name or None,
                "powers": list(map(_power, tool.powers)),
                "complete": tool.is_complete,
            }
            for tool in section.tools
        ],
        "findings": list(map(_finding, section.listed)),
        "not_examined": [{"path": e.path, "reason": e.reason} for e in section.not_examined],
        "facts": grouping.facts(section),
        "permissions": permissions,
        "starts": [
            {"trigger": s.trigger, "name": s.name, "rights": group.rights, **_place(s.place)}
            for group in starts.groups(section)
            for s in group.starts
        ],
    }


def _finding(judged: Judged) -> dict[str, object]:
    finding, held = judged.finding, judged.containment
    return {
        "rule": finding.rule,
        "severity": finding.severity,
        "cwe": finding.cwe or None,
        "message": finding.message,
        **_place(finding.place),
        "steps": [{"note": step.note, **_place(step.place)} for step in finding.steps],
        "fix": finding.fix,
        "contained": held and {"verdict": held.verdict, "why": held.why},
        "fingerprint": judged.fingerprint,
        "accepted": judged.accepted or None,
        "tools": judged.tools,
        "also": list(map(_finding, judged.also)),
    }


def _power(power: Power) -> dict[str, object]:
    about = {"reach": power.reach, "argument": power.argument or None, "extent": power.extent}
    return {**about, **_place(power.place)}


def _place(place: Place) -> dict[str, object]:
    line, column, snippet = place.line or None, place.column or None, place.snippet or None
    return {"path": place.path, "line": line, "column": column, "snippet": snippet}
