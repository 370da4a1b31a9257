"""For a terminal. Whatever comes from the target stays text."""

import textwrap
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

from goosepen.base.messages import printable
from goosepen.tools.audit.findings import Start
from goosepen.tools.audit.formats import grouping, inventory, starts
from goosepen.tools.audit.report import Report, where
from goosepen.tools.audit.sections import Judged, Section

_STYLES = {"high": "1;31", "medium": "1;33", "low": "36", "info": "2", "bold": "1", "dim": "2"}
_STYLES |= {"findings": "1;31", "incomplete": "1;33", "clean": "1;32"}
_MOST_PATHS = 4  # for one reason
_MOST_BINARIES = 3
# On a project's screen.
_LINES = 21  # with the title, the summary and a prompt, that makes 24
_MORE_ROWS, _FINDINGS, _REASONS = 4, 3, 2
_WIDTH, _PATH, _SHORTEST_PATH = 100, 44, 28  # columns

Paint = Callable[[str, str], str]


def render(report: Report, *, colour: bool = False, is_whole: bool = True) -> str:
    """Unless `is_whole`, a project is cut to about one screen."""

    def paint(text: str, style: str) -> str:
        text = printable(text)
        return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if colour and style else text

    lines: list[str] = []
    for section in report.sections:
        if lines and lines[-1]:
            lines.append("")
        if is_whole or not (section.is_project or starts.is_opened(section)):
            lines += _section(section, paint)
            continue
        if not section.is_project:  # a server's own report comes first, and the screen last
            lines += _section(replace(section, starts=()), paint)
        lines += _screen(section, paint)
    return "\n".join([*lines, paint(report.summary, report.result)]) + "\n"


def _section(section: Section, paint: Paint) -> Iterator[str]:
    yield f"{paint(section.target.name, 'bold')} ({grouping.about(section)})"
    yield from (paint(f"  {name:9}{value}", "") for name, value in inventory.head(section))
    yield ""
    if rows := inventory.rows(section):
        yield paint("tools, and what their arguments reach", "bold")
        for names, powers in rows:
            yield from (paint(line, "") for line in _wrapped(names))
            yield paint(f"      {powers}", "")
        yield ""
    for judged in section.counted:
        yield from _finding(judged, paint)
    for title, lines in (
        ("what would run", _starts(section)),
        ("facts", _facts(section)),
        ("least manifest", _manifest(section)),
        ("its manifest", _comparison(section)),
        ("not examined", _not_examined(section)),
        ("what to do", starts.advice(section)),
    ):
        if body := [f"  {paint(line, '')}".rstrip() for line in lines]:
            yield from (paint(title, "bold"), *body, "")


def _screen(section: Section, paint: Paint) -> Iterator[str]:
    yield f"{paint(section.target.name, 'bold')} ({grouping.about(section)}; --all shows more)"
    groups = starts.groups(section)
    if not groups:
        yield "No hook, server, task, recipe, skill or hint was found that would load by itself."
    verdict = list(_verdict(section, paint))
    # Each group has a heading and one row. The first take the lines that are left.
    spare = max(_LINES - len(verdict) - 2 * len(groups), 0)
    for group in groups:
        most = min(len(group.starts), 1 + min(spare, _MORE_ROWS))
        spare -= most - 1
        more = f" ({most} of {len(group.starts)})" if group.starts[most:] else ""
        yield f"{paint(group.when, 'bold')}: {group.rights}{more}"
        yield from (paint(_cut(f"  {_row(s, _PATH)}"), "") for s in group.starts[:most])
    yield from verdict


def _verdict(section: Section, paint: Paint) -> Iterator[str]:
    grave = [j.finding for j in section.counted if j.finding.severity in ("high", "medium")]
    shown = (grave or [judged.finding for judged in section.counted])[: _FINDINGS if grave else 1]
    yield ""
    for finding in shown:
        severity = paint(f"{finding.severity:6}", finding.severity)
        room = max(_WIDTH - 10 - len(finding.message), _SHORTEST_PATH)
        place = _end(where(replace(finding.place, column=0)), room)
        message = _cut(finding.message, _WIDTH - len(place) - 10)
        yield f"{severity}  {paint(place, 'bold')}  {paint(message, '')}"
    if rest := Counter(j.finding.rule for j in section.counted if j.finding not in shown):
        listed = ", ".join(f"{count} {rule}" for rule, count in rest.items())
        yield _cut(f"        and {listed}")
    reasons = list(grouping.not_examined(section).items())
    for reason, paths in reasons[:_REASONS]:
        more = f" and {len(paths) - 1} more" if paths[1:] else ""
        named = _end(paths[0], max(_WIDTH - 16 - len(more + reason), _SHORTEST_PATH)) + more
        yield paint(f"Not examined: {'' if named == '.' else f'{named}: '}{reason}", "")
    if others := sum(len(paths) for _, paths in reasons[_REASONS:]):
        yield f"Not examined: {others} more, for other reasons"
    if shown or reasons:
        yield ""
    yield paint("What to do", "bold")
    yield from (paint(f"  {step}", "") for step in starts.advice(section))


def _starts(section: Section) -> Iterator[str]:
    for group in starts.groups(section):
        yield f"{group.when}: {group.rights}"
        yield from (f"  {_row(start)}" for start in group.starts)


def _row(start: Start, room: int = 0) -> str:
    command = " ".join(start.place.snippet.split())
    place = where(replace(start.place, column=0))
    if room and command:
        place = _end(place, room)
    return f"{place}  {start.name}: {command}" if command else f"{place}  {start.name}".rstrip()


def _cut(line: str, room: int = _WIDTH) -> str:
    return line if len(line) <= room else f"{line[: room - 3]}..."


def _end(path: str, room: int) -> str:
    return path if len(path) <= room else f"...{path[3 - room :]}"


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
    if judged.also:
        places = [where(each.finding.place) for each in judged.also]
        lines.append((f"the same cause at: {_some(places)}", ""))
    if judged.tools[1:]:
        lines.append((f"tools: {_some(judged.tools)}", ""))
    lines.append((f"fix: {finding.fix}", ""))
    if held := judged.containment:
        lines.append((f"{grouping.CONTAINED[held.verdict]}: {held.why}", ""))
    yield from (f"        {paint(text, style)}" for text, style in lines if text.strip())
    yield ""


def _wrapped(names: list[str]) -> list[str]:
    return [f"  {line}" for line in textwrap.wrap(", ".join(names), 98, break_on_hyphens=False)]


def _some(items: list[str]) -> str:
    more = f" and {len(items) - _MOST_PATHS} more" if items[_MOST_PATHS:] else ""
    return ", ".join(items[:_MOST_PATHS]) + more


def _facts(section: Section) -> Iterator[str]:
    files = list(grouping.facts(section).items())
    for path, facts in files[:_MOST_BINARIES]:
        width = max(map(len, facts))
        yield path
        yield from (f"  {name:{width}}  {value}" for name, value in facts.items())
    if len(files) > _MOST_BINARIES:
        yield f"and {len(files) - _MOST_BINARIES} more files, which the other formats list"


def _manifest(section: Section) -> Iterator[str]:
    if section.inference and section.inference.uses and not section.is_project:
        yield from filter(None, (grouping.least_manifest(section) or "").split("\n")[2:])
        yield from (f"# {note}" for note in section.inference.notes)


def _comparison(section: Section) -> Iterator[str]:
    if compared := section.comparison:
        for words, entries in (
            ("lacks what the code uses", compared.missing),
            ("grants what the code is not seen to use", compared.unused),
        ):
            by_key: dict[str, list[str]] = {}
            for key, _, value in (entry.partition(": ") for entry in entries):
                by_key.setdefault(key, []).append(value)
            yield from (f"{words}: {key}: {', '.join(values)}" for key, values in by_key.items())


def _not_examined(section: Section) -> Iterator[str]:
    for reason, paths in grouping.not_examined(section).items():
        yield reason
        if paths != ["."]:
            yield f"  {_some(paths)}"
