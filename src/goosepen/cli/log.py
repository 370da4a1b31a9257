"""`goosepen log`: what a session did, or whether its journal has been altered."""

import argparse
import os
import sys
import time
from contextlib import nullcontext

from goosepen.base.errors import Refused, reason
from goosepen.base.inheritance import current_folder
from goosepen.base.messages import say
from goosepen.cli import output
from goosepen.cli.parser import Parser
from goosepen.helpers.checkpoints import sessions as checkpoints
from goosepen.helpers.journal import files, lines, reader, sessions, wording
from goosepen.policy import folders, project
from goosepen.tools.export import copies, following, outputs
from goosepen.tools.review import opening

HELP = """\
usage: goosepen log [SESSION] [--follow | --verify] [--json]
       goosepen log [SESSION | --all [FOLDER]] --format ocsf [--follow] [--output FILE]
       goosepen log [SESSION | --all [FOLDER]] --verify --against COPY [--json]

Shows a session's policy, commands, connections, refusals and exit. SESSION is an id, a name, the
start of an id, or the path of a journal; the default is the latest in this project, or
the latest of all if the project has none.

{flags}

The status is 0 if all is well, 1 if the journal has been altered, and 2 if it cannot be read.
With --verify it is 2 also for a journal that is sound so far but has no end.

examples:
  goosepen log
  goosepen log nightly --follow
  goosepen log --verify --json
  goosepen log --all --format ocsf --follow --output ~/.local/state/goosepen/ocsf.jsonl
  goosepen log --all --verify --against copy.jsonl"""
SOUND, ALTERED, COULD_NOT_COMPLETE = 0, 1, 2
_MOST_PROBLEMS = 20  # a file that is not a journal has one on every line
_PAUSE = 0.5  # seconds between an export's looks at the journals


def main(arguments: list[str]) -> int:
    try:
        parser = Parser(HELP)
        parser.add_switch("--follow", "keep showing records until the session stops")
        parser.add_switch("--verify", "check the hash chain, and print only the verdict")
        parser.add_switch("--json", "print the stored JSON Lines, or the verdict as JSON")
        parser.add_choice("--format", ("text", "json", "ocsf"), None, "ocsf is for a log collector")
        parser.add_switch("--all", "export or compare every session, or every journal in FOLDER")
        parser.add_argument(
            "--output", metavar="FILE", help="append the events that FILE has not had"
        )
        parser.add_argument(
            "--against", metavar="COPY", help="compare with exported events; - is stdin"
        )
        args = parser.read(arguments)
        _check(args)
        args.json = args.json or args.format == "json"
        if args.format == "ocsf":
            return _export(args)
        if args.against is not None:
            return _compare(args)
        path = _journal(args.operands[0] if args.operands else None)
        if args.verify:
            return _verify(path, args.json)
        return _show(path, args.json, args.follow)
    except BrokenPipeError:
        raise
    except (Refused, OSError) as error:
        say(reason(error))
        return COULD_NOT_COMPLETE


def _check(args: argparse.Namespace) -> None:
    exports = args.format == "ocsf"
    if len(args.operands) > 1:
        raise Refused("log takes one session")
    if args.verify and args.follow:
        raise Refused("log takes --follow or --verify, not both")
    if args.json and args.format not in (None, "json"):
        raise Refused(f"log takes --json or --format {args.format}, not both")
    if args.verify and exports:
        raise Refused("log takes --verify or --format ocsf, not both")
    if args.output is not None and not exports:
        raise Refused("--output needs --format ocsf")
    if args.against is not None and not args.verify:
        raise Refused("--against needs --verify")
    if args.all and not exports and args.against is None:
        raise Refused("--all needs --format ocsf, or --verify and --against")


def _journals(args: argparse.Namespace) -> list[str]:
    """Oldest first."""
    wanted = args.operands[0] if args.operands else None
    if not args.all:
        os.close(files.open_regular(path := _journal(wanted)))
        return [path]
    if wanted is not None and not os.path.isdir(wanted):
        raise Refused(f"--all takes a folder of journals, and {wanted} is not a folder")
    return sessions.paths(wanted or lines.folder_of(folders.find(os.environ)))[::-1]


def _export(args: argparse.Namespace) -> int:
    paths = _journals(args)
    export = following.Export(
        outputs.Stdout() if args.output is None else outputs.File(args.output)
    )
    while True:
        # Asked first, so that a session's last lines are not missed.
        goes_on = args.follow and (args.all or files.is_running(paths[0]))
        export.look(paths)
        if not goes_on:
            break
        time.sleep(_PAUSE)
        if args.all:
            paths = _journals(args)
    if export.found_altered:
        return ALTERED
    return COULD_NOT_COMPLETE if export.found_unreadable else SOUND


def _compare(args: argparse.Namespace) -> int:
    paths = _journals(args)
    with nullcontext(sys.stdin.buffer) if args.against == "-" else open(args.against, "rb") as copy:
        found = list(copies.compare(copy, paths, every=args.all))
    if args.json:
        output.as_json([vars(each) for each in found])
    else:
        output.table([[each.session, each.state, each.detail] for each in found], indent="")
    states = {each.state for each in found}
    if reader.ALTERED in states:
        return ALTERED
    return SOUND if states == {copies.SAME} else COULD_NOT_COMPLETE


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
