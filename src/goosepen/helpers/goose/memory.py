"""Goose's global memory, which it puts in the prompt of every later session.

What a pen wrote must not instruct a Goose that has no sandbox, so the user's files never change.
goosepen keeps which memories were added and removed in sandboxes, and lays that over those files at
each start. Sessions that run at the same time each add their own changes.
"""

import fcntl
import json
import os
from collections.abc import Mapping

from goosepen.base.errors import Refused
from goosepen.base.files import read_bounded, write_atomically
from goosepen.base.paths import entries, follow
from goosepen.helpers.goose import document
from goosepen.helpers.goose.document import list_at, table_at
from goosepen.policy.folders import Folders

FOLDER = "memory"  # in the config folder
VERSION = 1
MAX_BYTES = 8 << 20

Memories = dict[str, list[str]]  # by the name of their category's file


def store(folders: Folders) -> str:
    return f"{follow(folders.own_data)[0]}/goose/memory.json"


def read(folder: str) -> Memories:
    found, room = {}, MAX_BYTES
    for entry in entries(folder):
        if entry.name.endswith(".txt") and entry.is_file(follow_symlinks=False):
            data = read_bounded(entry.path, room)
            parts = data.decode(errors="surrogateescape").split("\n\n")
            found[entry.name], room = [p.strip("\n") for p in parts if p.strip()], room - len(data)
    return found


def recalled(own: Memories, path: str) -> Memories:
    """The user's `own` memories, with the changes that are kept at `path`."""
    added, removed = _changes(path)
    return _plus(_less(own, removed), added)


def files(memories: Memories) -> dict[str, bytes]:
    """By their paths in the config folder."""
    texts = {name: "".join(f"{each}\n\n" for each in some) for name, some in memories.items()}
    return {f"{FOLDER}/{n}": text.encode(errors="surrogateescape") for n, text in texts.items()}


def keep(before: Memories, after: Memories, path: str) -> list[str]:
    """Returns the names of the files that changed."""
    new, gone = _less(after, before), _less(before, after)
    if not (new or gone):
        return []
    lock = os.open(os.path.dirname(path), os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        added, removed = _changes(path)
        record = {
            "version": VERSION,
            "added": _plus(_less(added, gone), new),
            "removed": _plus(_less(removed, new), gone),
        }
        if len(data := json.dumps(record).encode()) > MAX_BYTES:
            raise Refused(f"it would be more than {MAX_BYTES >> 20} MiB")
        write_atomically(path, data)
    finally:
        os.close(lock)
    return sorted(new | gone)


def _changes(path: str) -> tuple[Memories, Memories]:
    if not os.path.exists(path):
        return {}, {}
    record = document.json_table(read_bounded(path, MAX_BYTES), path)
    added, removed = (
        {name: [*map(str, list_at(table, name))] for name in table if "/" not in name}
        for table in (table_at(record, "added"), table_at(record, "removed"))
    )
    return added, removed


def _plus(first: Memories, second: Mapping[str, list[str]]) -> Memories:
    names = dict.fromkeys((*first, *second))
    return {n: list(dict.fromkeys((*first.get(n, ()), *second.get(n, ())))) for n in names}


def _less(first: Memories, second: Memories) -> Memories:
    others = {name: set(second.get(name, ())) for name in first}
    left = {name: [each for each in first[name] if each not in others[name]] for name in first}
    return {name: some for name, some in left.items() if some}
