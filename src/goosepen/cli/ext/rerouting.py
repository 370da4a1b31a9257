"""What `ext protect` and `ext restore` have in common: flags, showing, asking and writing."""

import os
import sys

from goosepen.base.errors import Refused
from goosepen.base.inheritance import current_folder
from goosepen.cli import flags, output
from goosepen.plan.extensions.places import Places
from goosepen.policy.sources import gather
from goosepen.tools.clients import changes, wording
from goosepen.tools.clients.changes import Change, Choice, Plan

FLAGS = """\
  --client CLIENT    only goose, claude-desktop, claude-code, cursor, vscode, codex, gemini,
                     chrome, chromium, edge, brave, vivaldi or firefox; may be repeated
  --dry-run          show the change, and make none
  --yes              make it without asking"""


def read(arguments: list[str]) -> flags.Line:
    valued, switches = ["--client", "--project"], ["--yes", "--dry-run"]
    return flags.read(arguments, valued=valued, switches=switches, policy=False)


def places_of(line: flags.Line) -> Places:
    return Places(gather(flags.options(line), os.environ, current_folder()))


def choice_of(line: flags.Line) -> Choice:
    clients = tuple(client.lower() for client in line.values.get("--client", ()))
    for client in clients:
        if client not in wording.TITLES:
            raise Refused(f"--client: {client!r} is not one of {', '.join(wording.TITLES)}")
    return Choice(tuple(line.operands), clients)


def check_all_seen(choice: Choice, plan: Plan, problem: str) -> None:
    if missing := [name for name in choice.names if name not in plan.seen]:
        unread = "".join(f"; {reason}" for reason in plan.left)
        raise Refused(f"{problem} a server named {missing[0]!r}{unread}")


def carry_out(plan: Plan, line: flags.Line, here: Places, *, left: str) -> tuple[list[Change], int]:
    """The changes that were made, and the exit status."""
    for change in plan.changes:
        for text in wording.lines(change, here):
            output.line(text)
        output.line()
    for reason in plan.left:
        output.line(f"{left}: {reason}")
    if "--dry-run" in line.values or not plan.changes:
        return [], int(bool(plan.left))
    if not ("--yes" in line.values or _agrees()):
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


def _agrees() -> bool:
    sys.stdout.flush()
    if not os.isatty(0):
        raise Refused("there is no terminal to ask on; pass --yes to make these changes")
    print("Make these changes? [y/N] ", end="", flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
