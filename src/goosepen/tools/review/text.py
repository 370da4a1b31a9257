"""A report as lines for a terminal. Each has a style, and whatever it quotes stays text."""

from collections.abc import Iterator

from goosepen.base.messages import printable
from goosepen.helpers.checkpoints.history import History
from goosepen.helpers.checkpoints.overview import count, shown
from goosepen.helpers.journal.wording import local_time
from goosepen.tools.review.report import DELETED, OTHER, RUNS_LATER, File, Listing, Report

Line = tuple[str, str]  # a style, and the text

HEADINGS = {RUNS_LATER: "What will run later", DELETED: "Deleted", OTHER: "Other changes"}
STYLES = {"+": "added", "-": "removed", "@": "hunk"}
_COLOURS = {"heading": "1;4", "file": "1", "added": "32", "removed": "31", "hunk": "36", "dim": "2"}
_MOST_COMMITS, _MOST_MOVES = 20, 50
_LONGEST_LABEL = 160


def render(report: Report, *, stat: bool, colour: bool) -> Iterator[str]:
    for style, text in _lines(report, stat):
        yield f"\x1b[{_COLOURS[style]}m{visible(text)}\x1b[m" if colour and style else visible(text)


def visible(text: str) -> str:
    """Tabs and a Windows line ending are ordinary in a file."""
    return "\t".join(map(printable, text.removesuffix("\r").split("\t")))


def totals(listing: Listing) -> str:
    changes = [file.change for file in listing.files]
    counts = [
        f"{changes.count(verb):,} {verb}"
        for verb in ("changed", "added", "moved", "deleted")
        if verb in changes
    ]
    if any(history.moves for history in listing.repositories):
        counts.append("branches")
    return ", ".join(counts) or (
        "only git's own records or rebuildable folders" if listing.rebuildable else "no file"
    )


def about(file: File) -> str:
    patch = file.patch
    lines = f"+{patch.added} -{patch.removed}" if patch.added or patch.removed else ""
    return ", ".join(filter(None, (file.detail, patch.note, lines)))


def of_history(history: History) -> Iterator[Line]:
    name = shown(history.folder)
    if history.created:
        yield "added", f"the repository {name} was made"
    for loss in history.losses:
        yield "removed", loss
    where = "" if name == ".git" else f"in {name}, "
    for move in history.moves[:_MOST_MOVES]:
        if move.old and move.new:
            yield "", f"{where}{move.name} moved from {move.old} to {move.new}"
        elif move.new:
            yield "", f"{where}{move.name} was made at {move.new}"
        else:
            yield "", f"{where}{move.name} was deleted; it was at {move.old}"
    if len(history.moves) > _MOST_MOVES:
        yield "dim", f"and {len(history.moves) - _MOST_MOVES:,} more like these"
    kinds = (("removed", "lost", history.lost), ("dim", "rewritten", history.rewritten))
    for style, what, commits in (*kinds, ("added", "new", history.gained)):
        for commit in commits[:_MOST_COMMITS]:
            yield style, f"{what} commit {commit.id} {commit.subject}"
        if len(commits) > _MOST_COMMITS:
            yield "dim", f"and {count(len(commits) - _MOST_COMMITS, f'more {what} commit')}"


def _lines(report: Report, stat: bool) -> Iterator[Line]:
    started = local_time(report.started, "%Y-%m-%d %H:%M")
    state = {"running": ", still running", "killed": ", killed"}.get(report.state, "")
    yield "file", f"session {report.session} ({started}{state}): {short(report.command)}"
    if [step.label for step in report.steps] != [report.command]:
        for step in report.steps:
            yield "", f"  step {step.number}: {short(step.label)}  ({totals(step.listing)})"
    for note in report.notes:
        yield "dim", f"  {note}"
    listing = report.listing
    for group, heading in HEADINGS.items():
        if files := listing.group(group):
            yield from _heading(heading)
            for file in files:
                yield from _file(file, stat)
    if listing.rebuildable:
        yield from _heading("Rebuildable folders")
        yield from (("", f"  {line}") for line in listing.rebuildable)
    if git := [line for history in listing.repositories for line in of_history(history)]:
        yield from _heading("Branches and commits")
        yield from ((style, f"  {text}") for style, text in git)
    if report.outside:
        yield from _heading("Changed from outside the pen, which undo leaves alone")
        yield from (("", f"  {path}") for path in report.outside)


def _heading(text: str) -> Iterator[Line]:
    yield "", ""
    yield "heading", text


def _file(file: File, stat: bool) -> Iterator[Line]:
    detail = about(file)
    title = f"{file.change:8}{file.path}" + (f"  ({detail})" if detail else "")
    yield ("", f"  {title}") if stat else ("file", title)
    if not stat:
        yield from ((STYLES.get(line[0], ""), line) for line in file.patch.lines)


def short(label: str) -> str:
    """Both ends, since what matters in a command often comes last."""
    label, half = label.replace("\n", " \u21b5 "), _LONGEST_LABEL // 2
    return label if len(label) <= _LONGEST_LABEL else f"{label[:half]} [...] {label[-half:]}"
