"""What the user is told when a session that changed something ends."""

from __future__ import annotations

from goosepen.helpers.checkpoints import changes, overview, sessions, trees
from goosepen.helpers.checkpoints.overview import count

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from goosepen.helpers.checkpoints.sessions import Session
    from goosepen.helpers.checkpoints.store import Store
    from goosepen.helpers.checkpoints.trees import Change

MANY_DELETED = 25
ENDING = "` takes it back"


def of(store: Store, session: Session) -> tuple[list[str], str]:
    """What must be said in any case, and a line for a terminal. That is empty if nothing counts."""
    before, after = session.checkpoints[0].tree, session.checkpoints[-1].tree
    found = overview.of(store, changes.net(changes.parts(store, session)), before, after)
    losses, commits, moved = [], 0, False
    for folder, records in found.git.items():
        if overview.touches_history(folder, records):
            from goosepen.helpers.checkpoints import history

            happened = history.of(store, folder, records, before, after)
            losses += happened.losses
            commits += 0 if happened.created else len(happened.gained)
            moved |= bool(happened.moves)
    if deleted := _mass_deletion(store, found.files, before):
        losses.append(f"{count(deleted, 'file')} {'was' if deleted == 1 else 'were'} deleted")
    counts = tally(found.files)
    if commits:
        counts.append(count(commits, "new commit"))
    elif moved:
        counts.append("git's branches changed")
    for folder, below in found.rebuildable.items():
        if below[0].old and below[0].old.kind == trees.SKIPPED:
            counts.append(f"{overview.shown(folder)} {'replaced' if below[0].new else 'deleted'}")
    # With no id, these commands take the session that began last.
    which = "" if sessions.names(store)[:1] == [session.name] else f" {session.id}"
    how = f"See `goosepen diff{which}`; `goosepen undo{which}{ENDING}"
    warnings = [f"{'; '.join(losses[:5])}. {how}"] if losses else []
    return warnings, f"{', '.join(counts[:8])}. {how}" if counts else ""


def tally(files: Sequence[Change]) -> list[str]:
    numbers = {
        "changed": sum(bool(change.old and change.new) for change in files),
        "added": sum(change.old is None for change in files),
        "deleted": sum(change.new is None for change in files),
    }
    words = [(number, what) for what, number in numbers.items() if number]
    return [
        f"{n:,} {what}" if at else f"{count(n, 'file')} {what}"
        for at, (n, what) in enumerate(words)
    ]


def _mass_deletion(store: Store, files: Sequence[Change], before: str) -> int:
    """How many files are gone and not just moved, if that is many, or most of a small project."""
    kept = {change.new.ref for change in files if change.new}
    gone = [c.path for c in files if c.old and not c.new and c.old.ref not in kept]
    project = store.tree(before).get(trees.PROJECT)
    if len(gone) >= MANY_DELETED or project is None or not trees.is_folder(project):
        return len(gone)
    total, waiting = 0, [project]
    while waiting and total < 2 * len(gone):
        entries = [e for name, e in store.tree(waiting.pop().ref).items() if name != ".git"]
        waiting += [entry for entry in entries if entry.kind == trees.FOLDER]
        total += sum(entry.kind in (trees.FILE, trees.LINK) for entry in entries)
    return len(gone) if len(gone) > 1 and total < 2 * len(gone) else 0
