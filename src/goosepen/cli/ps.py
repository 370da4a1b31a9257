"""`goosepen ps`: the sessions that are running, or all that have a journal."""

import os
from dataclasses import replace

from goosepen.base.errors import Refused
from goosepen.cli import output
from goosepen.cli.parser import Parser
from goosepen.helpers.journal import lines, sessions, wording
from goosepen.policy import folders
from goosepen.tools.incident.freezing import hold

HELP = """\
usage: goosepen ps [--all] [--json]

Lists the sessions that are running or frozen, latest first.

{flags}

`goosepen log SESSION` shows what one of them did.

examples:
  goosepen ps
  goosepen ps --all --json"""
_LONGEST_COMMAND = 60
_FROZEN = "frozen"


def main(arguments: list[str]) -> int:
    parser = Parser(HELP)
    parser.add_switch("--all", "also list those that have stopped")
    parser.add_switch("--json", "print JSON, with whole commands and the path of each journal")
    args = parser.read(arguments)
    if args.operands:
        raise Refused("ps takes no operand; for one session, use `goosepen log SESSION`")
    here = folders.find(os.environ)
    frozen = hold.frozen_keys(here)
    found = [
        replace(s, state=_FROZEN) if s.state == sessions.RUNNING and s.session in frozen else s
        for s in sessions.listed(lines.folder_of(here), only_running=not args.all)
    ]
    if args.json:
        output.as_json([vars(session) for session in found])
    elif rows := [_row(session) for session in found]:
        heading = ["SESSION", "NAME", "STARTED", "PID", "STATE", "PROJECT", "COMMAND"]
        output.table([heading, *rows], "")
    else:
        output.line("no session has a journal" if args.all else "no session is running")
    return 0


def _row(session: sessions.Session) -> list[str]:
    ending = wording.ending(dict(session.exit or {})) if session.state == sessions.ENDED else ""
    cells = [
        session.session,
        session.name,
        session.started and wording.local_time(session.started, "%Y-%m-%d %H:%M:%S"),
        session.pid,
        ending or session.state,
        session.project,
    ]
    command = wording.command(session.command)
    if len(command) > _LONGEST_COMMAND:
        command = command[: _LONGEST_COMMAND - 3] + "..."
    return [*(str(cell or "-") for cell in cells), command]
