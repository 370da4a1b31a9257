"""Every project's store: listing them, freeing one, and the bound on them all."""

import os
import time
from dataclasses import dataclass

from goosepen.base import projects
from goosepen.base.erasing import erase
from goosepen.base.paths import entries
from goosepen.helpers.checkpoints import sessions
from goosepen.helpers.checkpoints.messages import PLACE
from goosepen.helpers.checkpoints.pruning import KEPT_DAYS
from goosepen.helpers.checkpoints.store import Store

MOST_IN_ALL = 20 << 30  # bytes


@dataclass(frozen=True)
class Listed:
    folder: str
    project: str  # where it was last seen
    size: int
    sessions: int
    last_used: float
    in_use: bool


def listed(own_state: str) -> list[Listed]:
    """The most recently used first."""
    found = []
    for folder, project in projects.listed(own_state).items():
        store = Store(f"{folder}/{PLACE}")
        if names := sessions.names(store):
            in_use = None in sessions.unfinished(store).values()
            used = os.stat(f"{store.folder}/running").st_mtime
            found.append(
                Listed(store.folder, project, store.stated_size(), len(names), used, in_use)
            )
    return sorted(found, key=lambda each: -each.last_used)


def free(folder: str) -> bool:
    """Empty a store, unless a session is using it. Returns whether it did."""
    with Store(folder) as store:
        if None in sessions.unfinished(store).values():
            return False
        for part in ("sessions", "undone", "objects"):
            for entry in entries(f"{folder}/{part}"):
                erase(entry.path)
        erase(f"{folder}/cache")
        store.size = 0
    return True


def sweep(own_state: str) -> None:
    """Free the stores that nobody has used for long, and the least used past the bound."""
    total, oldest = 0, time.time() - KEPT_DAYS * 86400
    for each in listed(own_state):
        total += each.size
        if each.last_used < oldest or total > MOST_IN_ALL:
            free(each.folder)
