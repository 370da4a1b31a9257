"""`goosepen undo`: take back what a session did to the project."""

import os

from goosepen.base.errors import Refused
from goosepen.base.inheritance import current_folder
from goosepen.base.paths import within
from goosepen.cli import output, reviewing
from goosepen.cli.parser import Parser
from goosepen.helpers.checkpoints import trees, undone
from goosepen.helpers.checkpoints.overview import shown
from goosepen.helpers.checkpoints.trees import Change
from goosepen.tools.review import plans, report, text, undoing
from goosepen.tools.review.opening import Opened

HELP = """\
usage: goosepen undo [SESSION] [--step N] [--path PATH]... [--dry-run] [--yes]

Takes back what a session changed, after showing what it will do. A file that you have changed
since is named and left. SESSION is an id, a name or the start of an id; the default is the latest
in this project. `goosepen redo` reverses an undo.

{flags}

The status is 1 if you say no, or if something could not be restored.

examples:
  goosepen undo
  goosepen undo --step 3 --dry-run
  goosepen undo --path src/app.py --yes"""


def main(arguments: list[str]) -> int:
    parser = Parser(HELP)
    about = "only the steps from N on, as `goosepen diff` numbers them"
    parser.add_argument("--step", metavar="N", type=reviewing.step, help=about)
    parser.add_repeated("--path", "PATH", "only this file or folder; may be repeated")
    parser.add_switch("--dry-run", "list all that would be done, and change nothing")
    parser.add_switch("--yes", "do not ask")
    args = parser.read(arguments)
    step, dry = args.step, args.dry_run
    opened = reviewing.open_session(args, "undo")
    paths = [_as_covered(each, opened) for each in args.path]
    opened.confine(to_write=not dry)
    opened.load()
    opened.check_step(step)
    wish, session = plans.to_undo(opened, step, paths), opened.session
    for path in paths:
        if not any(f"{changed}/".startswith(f"{path}/") for changed in wish.trails):
            raise Refused(f"--path: session {session.id} did not change {shown(path)}")
    which = f"from step {step} of " if step else ""
    output.line(f"Undo {which}session {session.id}: {text.short(session.command)}")
    for note in report.notes(opened):
        output.line(f"Note that {note}.")
    if not (dry or paths or args.yes) and _are_the_users(opened, step):
        wish = plans.to_undo(opened, step, paths, only_calls=True)
    with opened.store:
        plan = reviewing.propose(opened, wish, dry=dry)
    reviewing.show(opened, wish, plan, everything=dry)
    whole = not any(why in undoing.FAILURES for why in plan.left.values())
    if not plan.changes:
        output.line(f"There is nothing to undo{'' if plan.left else opened.earlier_hint('undo')}.")
    if dry or not plan.changes:
        return int(not whole)
    if not args.yes and not output.agrees("Go ahead?"):
        output.line("Nothing was changed.")
        return 1
    earlier = plans.unfinished(opened) or undone.Undo(undone.new_name(), session.name, [])

    def record(changes: list[Change], after: str) -> None:
        merged = {change.path: change for change in earlier.changes}
        for change in changes:  # from what the first attempt found to what this one leaves
            merged[change.path] = merged.get(change.path, change).replace(new=change.new)
        undone.save(
            opened.store, undone.Undo(earlier.name, session.name, [*merged.values()], after)
        )

    if not reviewing.carry_out(opened, wish, plan, record):
        output.line("The rest is undone. Mend what failed and run this again, or `goosepen redo`.")
        return 1
    output.line(f"{'Undone' if whole else 'The rest is undone'}. `goosepen redo` reverses it.")
    return int(not whole)


def _as_covered(text: str, opened: Opened) -> str:
    """No link is followed, since the pen may have made it, or deleted the folder that it was in."""
    path = os.path.normpath(os.path.join(current_folder(), text))
    for each in (
        path,
        os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path)),
    ):
        for root in opened.cover.roots:
            if within(each, real := trees.real_path(root, opened.project)):
                return root + each[len(real.rstrip("/")) :].rstrip("/")
    raise Refused(f"--path: {path} is not among what session {opened.session.id} could change")


def _are_the_users(opened: Opened, step: int | None) -> bool:
    """The user's edits look like the pen's while something runs on in it, such as a dev server."""
    doubts = plans.between_calls(opened, step)
    if not (doubts and report.has_calls(opened) and os.isatty(0)):
        return False
    output.line("These changed between tool calls, while something was running in the pen:")
    output.table([[shown(path)] for path in doubts[:25]])
    if len(doubts) > 25:
        output.line(f"  and {len(doubts) - 25:,} more")
    return not output.agrees("They may be your own edits or commits. Take them back too?")
