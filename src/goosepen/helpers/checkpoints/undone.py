"""What each undo changed, so that redo can reverse it: a JSON file each, in `undone/`."""

import json
import os
import time
from dataclasses import dataclass
from pathlib import Path

from goosepen.base.files import write_atomically
from goosepen.helpers.checkpoints.store import Store, digest
from goosepen.helpers.checkpoints.trees import Change, Entry


@dataclass(frozen=True)
class Undo:
    name: str  # the time at which it began
    session: str  # the name of that session's record
    changes: list[Change]
    after: str = ""  # a checkpoint, once it has finished
    left: bool = False  # it has been redone, but for these files, which were in use

    @property
    def refs(self) -> list[str]:
        return [entry.ref for c in self.changes for entry in (c.old, c.new) if entry]


def new_name() -> str:
    return f"{time.time_ns():020}"


def save(store: Store, undo: Undo) -> None:
    rows = [[change.path, change.old, change.new] for change in undo.changes]
    fields = {"session": undo.session, "after": undo.after, "left": undo.left, "changes": rows}
    body = json.dumps(fields)
    content = f"{digest(body.encode())}\n{body}\n"
    write_atomically(f"{store.folder}/undone/{undo.name}", content.encode())


def listed(store: Store) -> list[Undo]:
    """Latest first. One that is damaged is left out, and so cannot be redone."""
    found = []
    for name in sorted(filter(str.isdigit, os.listdir(f"{store.folder}/undone")), reverse=True):
        check, _, body = Path(store.folder, "undone", name).read_bytes().partition(b"\n")
        if check == digest(body.removesuffix(b"\n")).encode():
            fields = json.loads(body)
            changes = [
                Change(path, old and Entry(old), new and Entry(new))
                for path, old, new in fields["changes"]
            ]
            found.append(
                Undo(name, fields["session"], changes, fields["after"], fields.get("left", False))
            )
    return found


def forget(store: Store, undo: Undo) -> None:
    Path(store.folder, "undone", undo.name).unlink(missing_ok=True)
