"""`goosepen log`: what a session did, or whether its journal has been altered."""

import os
import sys

from goosepen.base.errors import Refused, reason
from goosepen.base.inheritance import current_folder
from goosepen.base.messages import say
from goosepen.cli import output
from goosepen.cli.parser import Parser
from goosepen.helpers.checkpoints import sessions as checkpoints
from goosepen.helpers.journal import lines, reader, sessions, wording
from goosepen.policy import folders, project
from goosepen.tools.review import opening

HELP = """\
usage: goosepen log [SESSION] [--follow | --verify] [--json]

Shows a session's policy, commands, connections, refusals and exit. SESSION is an id, a name, the
start of an id, or the path of a journal; the default is the latest in this project, or
the latest of all if the project has none.

{flags}

The status is 0 if all is well, 1 if the journal has been altered, and 2 if it cannot be read.
With --verify it is 2 also for a journal that is sound so far but has no end.

examples:
  goosepen log
  goosepen log nightly --follow
  goosepen log --verify --json"""
SOUND, ALTERED, COULD_NOT_COMPLETE = 0, 1, 2
_MOST_PROBLEMS = 20  # a file that is not a journal has one on every line


def main(arguments: list[str]) -> int:
    try:
        parser = Parser(HELP)
        parser.add_switch("--follow", "keep showing records until the session stops")
        parser.add_switch("--verify", "check the hash chain, and print only the verdict")
        parser.add_switch("--json", "print the stored JSON Lines, or the verdict as JSON")
        args = parser.read(arguments)
        if len(args.operands) > 1:
            raise Refused("log takes one session")
        if args.verify and args.follow:
            raise Refused("log takes --follow or --verify, not both")
        path = _journal(args.operands[0] if args.operands else None)
        if args.verify:
            return _verify(path, args.json)
        return _show(path, args.json, args.follow)
    except BrokenPipeError:
        raise
    except (Refused, OSError) as error:
        say(reason(error))
        return COULD_NOT_COMPLETE


def _journal(wanted: str | None) -> str:
    if wanted and "/" in wanted:
        return wanted
    try:
        here = folders.find(os.environ)
        return (None if wanted is not None else _latest_here(here)) or sessions.find(
            lines.folder_of(here), wanted
        )
    except Refused:
        if wanted and wanted.endswith(lines.SUFFIX):
            return wanted
        raise


def _latest_here(here: folders.Folders) -> str | None:
    """This project's checkpoints name its sessions from before it was moved."""
    folder = current_folder()
    found = opening.of_project(here, folder)
    ids = {checkpoints.id_of(name) for name in checkpoints.names(found[0])} if found else set()
    top = project.find(folder)[0]
    for session in sessions.listed(lines.folder_of(here)):
        if not session.own_work and (session.project == top or session.session in ids):
            return session.path
    return None


def _verify(path: str, as_json: bool) -> int:
    verdict = reader.verify(path)
    if as_json:
        output.as_json({"path": path, **vars(verdict)})
    else:
        output.line(f"{verdict.state}: {verdict.detail}")
        rows = [["journal", path], ["sound records", str(verdict.records)]]
        output.table([*rows, ["last hash", verdict.hash or "-"]])
    return {reader.INTACT: SOUND, reader.ALTERED: ALTERED}.get(verdict.state, COULD_NOT_COMPLETE)


def _show(path: str, as_json: bool, follow: bool) -> int:
    problems, day = 0, ""
    with reader.Reader(path) as journal:
        running = journal.is_running() and not follow
        for line in journal.follow() if follow else journal.read():
            if line.problem:
                sys.stdout.flush()
                say(f"{path}: line {line.number} {line.problem}")
                if (problems := problems + 1) == _MOST_PROBLEMS:
                    say(f"stopped after {problems} bad lines")
                    return ALTERED
            if line.record is not None and as_json:
                sys.stdout.write(line.raw.decode())
            elif line.record is not None:
                day = _print(line.record, day)
            if follow:
                sys.stdout.flush()
    sys.stdout.flush()
    if journal.ended and journal.torn:
        say(f"{path}: there are bytes after the end")
        return ALTERED
    if not (journal.ended or running or problems):
        how = "its last line is torn" if journal.torn else "it has no end"
        say(f"the journal is unfinished ({how}): its host was killed, or could not write")
    return ALTERED if problems else SOUND


def _print(record: wording.Fields, last_day: str) -> str:
    """Returns the record's date, which is shown whenever it changes."""
    day, _, clock = wording.local_time(record["time"], "%Y-%m-%d %Z|%H:%M:%S").rpartition("|")
    if day and day != last_day:
        output.line(day)
    first, *more = wording.describe(record)
    output.line(f"{clock:8}  {record['kind']:10}  {first}".rstrip())
    for text in more:
        output.line(" " * 22 + text)
    return day or last_day
