"""What `ext protect` and `ext restore` have in common: flags, showing, asking and writing."""

import os
from argparse import Namespace

from goosepen.base.errors import Refused
from goosepen.base.inheritance import current_folder
from goosepen.cli import flags, output
from goosepen.cli.parser import Parser
from goosepen.plan.extensions.places import Places
from goosepen.policy.sources import gather
from goosepen.tools.clients import changes, wording
from goosepen.tools.clients.changes import Change, Choice, Plan


def read(arguments: list[str], text: str, about_project: str) -> Namespace:
    parser = Parser(text)
    parser.add_policy_flag("--project FOLDER", about_project)
    parser.add_repeated("--client", "CLIENT", f"only {', '.join(wording.TITLES)}; may be repeated")
    parser.add_switch("--dry-run", "show the change, and make none")
    parser.add_switch("--yes", "make it without asking")
    return parser.read(arguments)


def places_of(args: Namespace) -> Places:
    return Places(gather(flags.options(args.policy), os.environ, current_folder()))


def choice_of(args: Namespace) -> Choice:
    clients = tuple(client.lower() for client in args.client)
    for client in clients:
        if client not in wording.TITLES:
            raise Refused(f"--client: {client!r} is not one of {', '.join(wording.TITLES)}")
    return Choice(tuple(args.operands), clients)


def check_all_seen(choice: Choice, plan: Plan, problem: str) -> None:
    if missing := [name for name in choice.names if name not in plan.seen]:
        unread = "".join(f"; {reason}" for reason in plan.left)
        raise Refused(f"{problem} a server named {missing[0]!r}{unread}")


def carry_out(plan: Plan, args: Namespace, here: Places, *, left: str) -> tuple[list[Change], int]:
    """The changes that were made, and the exit status."""
    for change in plan.changes:
        for text in wording.lines(change, here):
            output.line(text)
        output.line()
    for reason in plan.left:
        output.line(f"{left}: {reason}")
    if args.dry_run or not plan.changes:
        return [], int(bool(plan.left))
    if not (args.yes or output.agrees("Make these changes?", "make these changes")):
        output.line("nothing was changed")
        return [], 1
    made = []
    for change in plan.changes:
        try:
            changes.apply(change, here.sources.folders)
            made.append(change)
        except Refused as error:
            output.line(f"{left}: {error}")
    return made, int(bool(plan.left) or made != plan.changes)
