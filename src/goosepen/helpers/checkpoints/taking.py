"""Taking a checkpoint and adding it to a session's record."""

from __future__ import annotations

import os
import time

from goosepen.helpers.checkpoints import authors, sessions, trees
from goosepen.helpers.checkpoints.cache import NEVER, Cache
from goosepen.helpers.checkpoints.scanner import Scan, Scanner
from goosepen.helpers.checkpoints.sessions import Checkpoint
from goosepen.helpers.checkpoints.store import Damaged, Store

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from goosepen.helpers.checkpoints.authors import Span
    from goosepen.helpers.checkpoints.messages import Cover


class Taker:
    """Hold the store while calling any of these, and call `save` last."""

    def __init__(self, store: Store, cover: Cover, progress: Callable[[int], None]) -> None:
        self._store, self._cover, self._cache = store, cover, Cache(store)
        self._scanner = Scanner(store, self._cache, cover, progress)

    @property
    def uncovered(self) -> dict[str, str]:
        return self._scanner.uncovered

    @property
    def shortfall(self) -> int:
        return self._scanner.shortfall

    def take(self, scan: Scan) -> str:
        """It also ends the sessions that were killed, since the project is about to change."""
        self._cache.load()
        killed = {name: ran for name, ran in sessions.unfinished(self._store).items() if ran}
        if killed:
            earliest = min(int(name.partition("-")[0]) for name in killed)
            scan = scan.replace(by_user=False, doubt_since=min(earliest, scan.doubt_since))
        tree = self._scanner.checkpoint(scan)
        for name, last_ran in killed.items():
            self._end_late(name, tree, last_ran)
        return tree

    def save(self) -> None:
        self._cache.save()

    def outside(self, last: Checkpoint, tree: str, spans: Sequence[Span]) -> str:
        """The hash of the list of the changes since `last` that fell in `spans`, if any did."""
        if tree == last.tree or not spans:
            return ""
        changes = trees.compare_checkpoints(self._store.tree, last.tree, tree)
        project, was_replaced = self._scanner.project, self._scanner.was_replaced
        paths = authors.from_outside(changes, project, spans, last.time, was_replaced)
        return self._store.put(os.fsencode("\0".join(paths))) if paths else ""

    def _end_late(self, name: str, tree: str, last_ran: int) -> None:
        store = self._store
        try:
            session = sessions.read(store, name)
            if session.checkpoints and not session.ended:
                last, now = session.checkpoints[-1], store.tree(tree)
                roots = {
                    r: e for r, e in store.tree(last.tree).items() if r not in self._cover.roots
                }
                tree = store.put_tree(roots | {r: now[r] for r in session.roots if r in now})
                outside = self.outside(last, tree, [(last_ran, NEVER)])
                step, label = sessions.call_under_way(store, name)
                late = Checkpoint(sessions.LATE, time.time_ns(), step, tree, outside, label)
                sessions.write_checkpoint(store, name, late)
        except (Damaged, FileNotFoundError):
            pass  # whoever asks for that session will hear of it
        sessions.unmark(store, name)
