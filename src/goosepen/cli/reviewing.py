"""What `diff`, `undo` and `redo` share: choosing a session, and showing and applying a plan."""

import os
from argparse import Namespace
from collections.abc import Callable

from goosepen.base.errors import Refused
from goosepen.base.inheritance import current_folder
from goosepen.cli import output
from goosepen.helpers.checkpoints import overview
from goosepen.helpers.checkpoints.overview import count, shown
from goosepen.helpers.checkpoints.trees import Change, is_folder
from goosepen.policy import folders
from goosepen.tools.review import opening, undoing, watching
from goosepen.tools.review.opening import Opened
from goosepen.tools.review.plans import Plan, Wish
from goosepen.tools.review.restoring import Restorer

_MOST_LISTED = 25  # of each kind of change, unless the user asks for a dry run


def open_session(args: Namespace, command: str) -> Opened:
    if len(args.operands) > 1:
        hint = "; name a path with --path" if command == "undo" else ""
        raise Refused(f"{command} takes one session{hint}")
    here = folders.find(os.environ)
    return Opened(opening.find(here, current_folder(), next(iter(args.operands), None)), here)


def step(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise Refused(f"--step takes a step's number, as `goosepen diff` shows it, not {text!r}")
    return int(text)


def propose(opened: Opened, wish: Wish, *, dry: bool = False) -> Plan:
    """The caller holds the store."""
    if not dry:
        Restorer(opened.store, opened.cover).remove_drafts(wish.begun)
    return undoing.plan(opened, wish)


def show(opened: Opened, wish: Wish, plan: Plan, *, everything: bool = False) -> None:
    found = overview.of(
        opened.store, sorted(plan.changes.values(), key=_path), plan.now, wish.before
    )
    rows: dict[str, list[str]] = {"restore": [], "bring back": [], "remove": []}
    for change in found.files:
        slash = "/" if is_folder(change.new or change.old) else ""
        rows[_verb(change)].append(shown(change.path) + slash)
    for folder, below in (*found.rebuildable.items(), *found.git.items()):
        verb = _verb(below[0]) if below[0].path == folder else "restore"
        rows[verb].insert(0, f"{shown(folder)}/ ({count(len(below), 'path')})")
    table = []
    for verb, paths in rows.items():
        most = len(paths) if everything else _MOST_LISTED
        table += [[verb, path] for path in paths[:most]]
        if len(paths) > most:
            table.append([verb, f"and {len(paths) - most:,} more, which --dry-run lists"])
    table += [["leave", f"{shown(path)}: {why}"] for path, why in plan.left.items()]
    output.table(table)
    for note in plan.notes:
        output.line(note)


def carry_out(
    opened: Opened,
    wish: Wish,
    agreed: Plan,
    record: Callable[[list[Change], str], None],
) -> bool:
    """Returns whether all went well. `record` gets the changes first, and then a checkpoint too.

    The plan is made anew, since the user may have gone on working while the question was open.
    """
    with opened.store:
        restorer = Restorer(opened.store, opened.cover)
        plan = undoing.plan(opened, wish, only=agreed.changes.keys())
        changes = list(plan.changes.values())
        record(changes, "")
        # Git's settings and hooks decide what else is watched, so they come back first.
        last = {change.path: change for change in plan.doubtful if "/.git/" not in change.path}
        failed = restorer.apply(change for change in changes if change.path not in last)
        left = watching.objections(opened, list(last.values()), wish.before)
        failed |= restorer.apply(change for change in last.values() if change.path not in left)
        changes = [change for change in changes if change.path not in left]
        if not failed:
            record(changes, opened.now())
    failed |= {path: why for path, why in plan.left.items() if path not in agreed.left}
    output.table([["left", f"{shown(path)}: {why}"] for path, why in left.items()])
    output.table([["failed", f"{shown(path)}: {why}"] for path, why in failed.items()])
    return not failed


def _verb(change: Change) -> str:
    return "remove" if change.new is None else "bring back" if change.old is None else "restore"


def _path(change: Change) -> str:
    return change.path
