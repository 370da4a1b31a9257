"""For a terminal. Whatever comes from the target stays text."""

from collections.abc import Callable, Iterator

from goosepen.base.messages import printable
from goosepen.tools.audit.formats import grouping
from goosepen.tools.audit.report import Report, where
from goosepen.tools.audit.sections import Judged, Section

_STYLES = {"high": "1;31", "medium": "1;33", "low": "36", "info": "2", "bold": "1", "dim": "2"}
_STYLES |= {"findings": "1;31", "incomplete": "1;33", "clean": "1;32"}
_MOST_PATHS = 4  # for one reason
_MOST_BINARIES = 3

Paint = Callable[[str, str], str]


def render(report: Report, *, colour: bool = False) -> str:
    def paint(text: str, style: str) -> str:
        text = printable(text)
        return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if colour and style else text

    lines = [line for section in report.sections for line in _section(section, paint)]
    return "\n".join([*lines, paint(report.summary, report.result)]) + "\n"


def _section(section: Section, paint: Paint) -> Iterator[str]:
    yield f"{paint(section.target.name, 'bold')} ({grouping.about(section)})"
    yield ""
    for judged in section.counted:
        yield from _finding(judged, paint)
    for title, lines in (
        ("facts", _facts(section)),
        ("least manifest", _manifest(section)),
        ("its manifest", _comparison(section)),
        ("not examined", _not_examined(section)),
    ):
        if body := [f"  {paint(line, '')}".rstrip() for line in lines]:
            yield from (paint(title, "bold"), *body, "")


def _finding(judged: Judged, paint: Paint) -> Iterator[str]:
    finding = judged.finding
    rule = finding.rule + (f", CWE-{finding.cwe}" if finding.cwe else "")
    severity = paint(f"{finding.severity:6}", finding.severity)
    yield f"{severity}  {paint(where(finding.place), 'bold')}  {paint(rule, 'dim')}"
    lines = [(finding.message, "")]
    for number, step in enumerate(finding.steps, 1):
        lines.append((f"{number}. {where(step.place)}  {step.note}", ""))
        lines.append((f"     {step.place.snippet}", "dim"))
    if not (finding.steps and finding.steps[-1].place.snippet == finding.place.snippet):
        lines.append((f"  {finding.place.snippet}", "dim"))
    lines.append((f"fix: {finding.fix}", ""))
    if held := judged.containment:
        lines.append((f"{grouping.CONTAINED[held.verdict]}: {held.why}", ""))
    yield from (f"        {paint(text, style)}" for text, style in lines if text.strip())
    yield ""


def _facts(section: Section) -> Iterator[str]:
    files = list(grouping.facts(section).items())
    for path, facts in files[:_MOST_BINARIES]:
        width = max(map(len, facts))
        yield path
        yield from (f"  {name:{width}}  {value}" for name, value in facts.items())
    if len(files) > _MOST_BINARIES:
        yield f"and {len(files) - _MOST_BINARIES} more files, which the other formats list"


def _manifest(section: Section) -> Iterator[str]:
    if section.inference and section.inference.uses:
        yield from filter(None, (grouping.least_manifest(section) or "").split("\n")[2:])
        yield from (f"# {note}" for note in section.inference.notes)


def _comparison(section: Section) -> Iterator[str]:
    if compared := section.comparison:
        yield from (f"lacks what the code uses: {entry}" for entry in compared.missing)
        yield from (f"grants what the code is not seen to use: {one}" for one in compared.unused)


def _not_examined(section: Section) -> Iterator[str]:
    for reason, paths in grouping.not_examined(section).items():
        more = f" and {len(paths) - _MOST_PATHS} more" if len(paths) > _MOST_PATHS else ""
        yield reason
        if paths != ["."]:
            yield f"  {', '.join(paths[:_MOST_PATHS])}{more}"
