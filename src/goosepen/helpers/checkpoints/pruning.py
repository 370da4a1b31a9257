"""Keeping a project's store within its bounds of age and size."""

import os
import time
from collections.abc import Iterable
from pathlib import Path

from goosepen.helpers.checkpoints import sessions, trees, undone
from goosepen.helpers.checkpoints.cache import Cache
from goosepen.helpers.checkpoints.store import Damaged, Store, on_disk

KEPT_DAYS = 30
SPARE_BYTES = 2 << 30  # beyond the project as it is now, and the latest session that changed it
MOST_UNCHANGED = 200  # sessions that changed nothing


def prune(store: Store, spare: int = SPARE_BYTES, at_least: int = 0) -> int:
    """Drop the oldest sessions, and what only they held. Hold the store. Returns bytes freed.

    Nothing is dropped if that would not free `at_least` bytes.
    """
    sizes = {e.name: on_disk(e.stat().st_size) for e in os.scandir(store.objects)}
    live = _Live(store, sizes)
    cache = Cache(store)
    cache.load()
    live.add_trees(folder[1] for folder in cache.folders.values())
    running, oldest = sessions.unfinished(store), time.time_ns() - KEPT_DAYS * 86400 * 10**9
    records = undone.listed(store)
    has_latest, unchanged, dropped = False, 0, []
    for name in sessions.names(store):
        try:
            session = sessions.read(store, name)
        except Damaged:
            session = None
        if session:
            new = _Live(store, sizes, live.refs)
            new.add_trees(checkpoint.tree for checkpoint in session.checkpoints)
            new.add(checkpoint.outside for checkpoint in session.checkpoints)
            for record in records:
                if record.session == name:
                    new.add(record.refs)
                    new.add_trees(filter(None, [record.after]))
            unchanged += not session.changed
            last = session.checkpoints[-1].time if session.checkpoints else session.started
            needed = name in running or (session.changed and not has_latest and last > oldest)
            fits = new.size <= spare and (session.changed or unchanged <= MOST_UNCHANGED)
            if needed or (fits and last > oldest):
                spare -= 0 if needed else new.size
                has_latest |= session.changed and name not in running
                live.refs |= new.refs
                continue
        if name not in running:
            dropped.append(name)
    if sum(sizes[ref] for ref in sizes.keys() - live.refs) < at_least:
        return 0
    for name in dropped:
        Path(store.folder, "sessions", name).unlink()
    kept = set(sessions.names(store))
    for record in records:
        if record.session not in kept:
            undone.forget(store, record)
    for ref in sizes.keys() - live.refs:
        Path(store.objects, ref).unlink()
    store.size = sum(size for ref, size in sizes.items() if ref in live.refs)
    store.measure_room()
    return sum(sizes.values()) - store.size


class _Live:
    """The objects that something needs, less those in `known`."""

    def __init__(self, store: Store, sizes: dict[str, int], known: Iterable[str] = ()) -> None:
        self.refs: set[str] = set()
        self.size = 0
        self._store, self._sizes, self._known = store, sizes, known

    def add(self, refs: Iterable[str]) -> None:
        for ref in refs:
            if ref in self._sizes and ref not in self.refs and ref not in self._known:
                self.refs.add(ref)
                self.size += self._sizes[ref]

    def add_trees(self, refs: Iterable[str]) -> None:
        """A file can have the same bytes as a tree, so a tree that was walked has its own mark."""
        waiting = list(refs)
        while waiting:
            ref = waiting.pop()
            if (walked := f"tree {ref}") in self.refs or walked in self._known:
                continue
            self.refs.add(walked)
            self.add([ref])
            try:
                entries = self._store.tree(ref).values()
            except Damaged:
                continue
            self.add(entry.ref for entry in entries if entry.kind in (trees.FILE, trees.LINK))
            waiting += [entry.ref for entry in entries if trees.is_folder(entry)]
