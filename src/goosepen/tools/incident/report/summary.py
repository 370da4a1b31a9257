"""A report for the terminal. Whoever prints its lines makes them printable."""

from collections.abc import Iterator

from goosepen.tools.incident.freezing.members import SUSPECT
from goosepen.tools.incident.report import wording
from goosepen.tools.incident.report.facts import Facts, moment
from goosepen.tools.review import text
from goosepen.tools.review.report import Report


def lines(facts: Facts) -> Iterator[str]:
    head = facts.head
    when = moment(head["frozen"] or "")
    yield f"{head['target']['label']}, frozen {when} UTC on {head['machine']}"
    yield f"The bundle is {facts.verdict.state}: {facts.verdict.detail}."
    alarms = [f"{moment(e.time)}  {e.text}" for e in facts.timeline if e.is_alarm]
    yield from wording.listed("Alarms:", alarms)
    suspects = [each for each in facts.processes or () if each["role"] == SUSPECT]
    commands = [
        f"{p['pid']:<8}{p['pen']}{': ' if p['pen'] else ''}"
        f"{' '.join(p['command'])[:100] or p['name']}"
        for p in suspects
    ]
    yield from wording.listed("Processes:", commands)
    connections = [
        f"pid {s['pid']}: {s['protocol']} {s['remote'] or s['local']} {s['state']}"
        + (f", cut with {s['unsent']} B unsent" if s["cut"] else "")
        for s in facts.sockets or ()
    ]
    connections += [f"{pen}: {host} {outcome} ({n})" for pen, host, outcome, n in facts.gate]
    yield from wording.listed("Connections:", connections)
    if facts.sockets is None:
        yield "The bundle has no list of sockets."
    calls = [f"{moment(each.time)}  {text.short(each.text)}" for each in reversed(facts.calls)]
    yield from wording.listed("Tool calls, the latest first:", calls)
    if facts.review:
        yield from _changes(facts.review)
    elif facts.changes:
        files = [row["path"] for row in facts.changes["files"] if row["mode"][0] != "d"]
        yield from wording.listed(f"Changed in {facts.changes['folder']}:", files)
    yield from wording.listed("Differs from the lock:", facts.mismatches)
    if not facts.mismatches:
        yield wording.lock(facts.versions)
    yield from wording.missing(facts.missing)
    if facts.rotation:
        yield from wording.rotation(facts.rotation)
    else:
        yield "The bundle has no rotation list."


def _changes(review: Report) -> Iterator[str]:
    listing = review.listing
    for group, heading in text.HEADINGS.items():
        files = [f"{file.change:8}{file.path}" for file in listing.group(group)]
        yield from wording.listed(f"{heading}, in {review.project}:", files)
    yield from wording.listed("Rebuildable folders:", listing.rebuildable)
    git = [line for history in listing.repositories for _, line in text.of_history(history)]
    yield from wording.listed("Branches and commits:", git)
    yield from wording.listed("Changed from outside the pen:", review.outside)
    yield from wording.listed("Notes:", review.notes)
