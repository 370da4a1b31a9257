"""Listing, measuring and freeing stores. Caches are also freed by age and size; data never is."""

from __future__ import annotations

import fcntl
import os
import stat
import time

from goosepen.base import leftovers, projects
from goosepen.base.disks import free_bytes
from goosepen.base.erasing import erase
from goosepen.base.errors import Refused, reason
from goosepen.base.paths import entries, follow, parent, read_link
from goosepen.base.record import Record
from goosepen.policy.model import AGENT_CACHES, CACHES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from goosepen.policy.folders import Folders

CACHE, TEMPORARY, HISTORY, HOME, UNSAVED = "cache", "temporary", "history", "home", "unsaved"
MOST_BYTES, MOST_BYTES_IN_ALL, MOST_DAYS = 10 << 30, 20 << 30, 30
# The stores in a project's folder, all of which are bounded.
_OF_PROJECT = {CACHES: CACHE, AGENT_CACHES: CACHE, "tmp": TEMPORARY}
_FREED = "freed-"


class Store(Record):
    kind: str
    whose: str  # where the project was last seen, or the name of the extension
    path: str
    size: int  # bytes on disk
    last_used: float
    in_use: bool

    @property
    def is_data(self) -> bool:
        """Whether it holds what cannot be made again, so that only the user may free it."""
        return self.kind in (HISTORY, HOME, UNSAVED)


def listed(folders: Folders) -> list[Store]:
    """Every store, measured now. Changes nothing."""
    data, known = follow(folders.own_data)[0], projects.listed(folders.own_state)
    found = [
        (kind, project, f"{folder}/{name}")
        for folder, project in known.items()
        for name, kind in _OF_PROJECT.items()
    ]
    unsaved = {f"{folder}/{UNSAVED}": project for folder, project in known.items()}
    found += [(UNSAVED, project, path) for path, project in unsaved.items() if entries(path)]
    owners = {read_link(f"{folder}/history"): project for folder, project in known.items()}
    for entry in entries(f"{data}/goose/v1"):
        found.append((HISTORY, owners.get(entry.name, entry.name.rpartition("-")[0]), entry.path))
    found += [(HOME, e.name.partition("+")[0], e.path) for e in entries(f"{data}/homes")]
    return [
        Store(kind, whose, path, measure(path), _last_used(path), _is_in_use(path))
        for kind, whose, path in sorted(found)
        if os.path.isdir(path) and not os.path.basename(path).startswith(_FREED)
    ]


def free(path: str) -> bool:
    """Remove the store at `path`, unless a pen is using it. Returns whether it is gone."""
    try:
        if (lock := _take(path)) is None:
            return False
        try:
            os.rename(path, taken := f"{parent(path)}/{_FREED}{leftovers.unique()}")
            erase(f"{path}.size")
        finally:
            os.close(lock)
        erase(taken)
    except FileNotFoundError:
        pass
    except OSError as error:
        raise Refused(f"cannot free {path}: {reason(error)}") from None
    leftovers.sweep(parent(path), _FREED)
    return True


def bound(own_state: str, used: str) -> list[str]:
    """Measure the store that was just used, and free what is over a bound. Returns what to say."""
    try:
        projects.link(f"{used}.size", f"{measure(used)} {free_bytes(used)}")
        return _free_what_is_over(own_state)
    except (OSError, Refused) as error:
        return [f"cannot keep the caches within their bounds: {reason(error)}"]


def _free_what_is_over(own_state: str) -> list[str]:
    stores = [
        (_last_used(path), path, kind, project)
        for folder, project in projects.listed(own_state).items()
        for name, kind in _OF_PROJECT.items()
        if os.path.isdir(path := f"{folder}/{name}")
    ]
    notes, total = [], 0
    for last_used, path, kind, project in sorted(stores, reverse=True):
        size = int((read_link(f"{path}.size") or "0").split()[0]) if kind == CACHE else 0
        if time.time() - last_used > MOST_DAYS * 24 * 3600:
            free(path)
        elif kind == TEMPORARY:
            _remove_old_files(path)
        elif size > MOST_BYTES and free(path):
            notes.append(f"emptied the caches of {project}, which passed {MOST_BYTES >> 30} GiB")
        elif not (size and total + size > MOST_BYTES_IN_ALL and free(path)):
            total += size
    return notes


def _remove_old_files(store: str) -> None:
    """Each entry of a /tmp goes once nothing in it has changed for long, while no pen is there."""
    if (lock := _take(store)) is None:
        return
    try:
        oldest = time.time() - MOST_DAYS * 24 * 3600
        for entry in [entry for part in entries(store) for entry in entries(part.path)]:
            own = entry.stat(follow_symlinks=False)
            below = _walk(entry.path) if stat.S_ISDIR(own.st_mode) else ()
            if own.st_mtime < oldest and all(info.st_mtime < oldest for info in below):
                erase(entry.path)
    finally:
        os.close(lock)


def measure(store: str) -> int:
    """The bytes on disk below a folder."""
    return 512 * sum({info.st_ino: info.st_blocks for info in _walk(store)}.values())


def _walk(folder: str) -> Iterator[os.stat_result]:
    """Only sizes and times are read, so a link that a pen swaps in can do no more than mislead."""
    waiting = [folder]
    while waiting:
        for entry in entries(waiting.pop()):
            try:
                info = entry.stat(follow_symlinks=False)
            except OSError:
                continue  # gone by now
            if stat.S_ISDIR(info.st_mode):
                waiting.append(entry.path)
            yield info


def _take(store: str) -> int | None:
    """A lock that keeps every pen from starting on a store, or None if one is using it."""
    lock = os.open(f"{store}.lock", os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(lock)
        return None
    return lock


def _last_used(store: str) -> float:
    for path in (f"{store}.lock", store):
        try:
            return os.stat(path).st_mtime
        except FileNotFoundError:
            pass
    return 0


def _is_in_use(store: str) -> bool:
    if not os.path.exists(f"{store}.lock"):
        return False
    if (lock := _take(store)) is not None:
        os.close(lock)
    return lock is None
