"""`goosepen redo`: reverse the latest undo."""

import os
from dataclasses import replace

from goosepen.base.errors import Refused
from goosepen.base.inheritance import current_folder
from goosepen.cli import output, reviewing
from goosepen.cli.parser import Parser
from goosepen.helpers.checkpoints import undone
from goosepen.helpers.checkpoints.trees import Change
from goosepen.policy import folders
from goosepen.tools.review import opening, plans, undoing

HELP = """\
usage: goosepen redo [--yes]

Reverses the latest `goosepen undo` in this project, after showing what it will do. A file that you
have changed since is named and left; move it away and run this again to get the session's version.
Otherwise a second run reverses the undo before.

{flags}

examples:
  goosepen redo"""


def main(arguments: list[str]) -> int:
    parser = Parser(HELP)
    parser.add_switch("--yes", "do not ask")
    args = parser.read(arguments)
    if args.operands:
        raise Refused("redo takes no operand; it reverses the latest undo in this project")
    here = folders.find(os.environ)
    found = opening.of_project(here, current_folder())
    undo = plans.next_to_redo(*found) if found else None
    if found is None or undo is None:
        raise Refused("there is no undo to reverse in this project")
    opened = opening.Opened(opening.Found(*found, undo.session), here)
    opened.confine(to_write=True)
    opened.load()
    with opened.store:
        wish = plans.to_redo(opened, undo, opened.now())
        plan = reviewing.propose(opened, wish)
    output.line(f"Redo session {opened.session.id}")
    reviewing.show(opened, wish, plan)
    if plan.changes and not args.yes and not output.agrees("Go ahead?"):
        output.line("Nothing was changed.")
        return 1

    def record(changes: list[Change], after: str) -> None:
        if not after:
            undone.save(opened.store, replace(undo, after=""))
        elif left := plans.not_redone(opened.store, undo, after):
            undone.save(opened.store, replace(undo, changes=left, after=after, left=True))
        else:
            undone.forget(opened.store, undo)

    if not reviewing.carry_out(opened, wish, plan, record):
        output.line("The rest is redone. Mend what failed, and run this again.")
        return 1
    output.line("Redone." if plan.changes else "There was nothing left to redo.")
    return int(any(why in undoing.FAILURES for why in plan.left.values()))
