"""Who may have made a change: this pen's registration, and what it knows of the other pens.

A guard that starts beside a running pen must not take that pen's latest changes for the user's. So
each guard leaves two files beside its registration: the watched files as it has accepted them, and
the spans of time in which no pen ran. They also let the next guard finish for one that was killed.
"""

from __future__ import annotations

import marshal
import os
import time

from goosepen.base.files import read_if_possible
from goosepen.base.paths import ancestors, within
from goosepen.base.record import Record
from goosepen.helpers import activity
from goosepen.helpers.guard.files import Entry

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Mapping, Sequence
    from typing import Any

    from goosepen.helpers.guard.interface import Brief

VERSION = 1
MAX_SPANS = 2000
_CLOCK_LAG, _ROUGH_CLOCK_LAG = 0.02, 2  # between a change and the time that a file system notes
_DYING_SECONDS = 5  # a killed guard's pen ends at once, but its last sign of life may be older
_ANY_PEN = activity.Pen("", ("/",), ())


class Peer(Record):
    """Another pen, running or killed."""

    pen: activity.Pen
    watches: Collection[str]
    kept: Mapping[str, Entry]
    repositories: Collection[str]  # its work trees and git folders


class Witness:
    def __init__(self, brief: Brief, roots: Sequence[str], sealed: Sequence[str]) -> None:
        own_state = brief.folders.own_state
        self._register, self._roots = activity.Register(own_state, roots), roots
        self._own: activity.Registration | None = None
        self.since = time.time()  # no pen that is still to be answered for ran before this
        self._idle: list[tuple[float, float]] = []
        self._published = self.since
        try:
            if roots:
                self._own = activity.Registration(
                    own_state, roots, sealed, brief.session, brief.role
                )
        except OSError:
            pass  # with no state folder, every change is in doubt
        others = [pen for pen in self._register.pens(ended_too=False) if pen.name != self._name]
        self.peers = [peer for pen in others if (peer := self._load(pen))]
        self._before = self._now = self._register.now()

    @property
    def _name(self) -> str | None:
        return self._own.name if self._own else None

    def started(self, pid: int) -> None:
        if self._own:
            self._own.started(pid)

    def begin_look(self) -> bool:
        """Returns whether any pen may have run since just before the last look."""
        self._before, self._now = self._now, self._register.now()
        busy = bool(self._ran(self._now))
        if not busy:
            if self._idle and self._idle[-1][1] == self._before.time:
                self._idle[-1] = (self._idle[-1][0], self._now.time)
            else:
                self._idle = [*self._idle[-MAX_SPANS:], (self._before.time, self._now.time)]
        if self._now.time - self._published > 1:
            self._publish("idle", (self.since, self._idle))
            self._published = self._now.time
        return busy

    def suspects(self) -> list[activity.Pen]:
        """The pens that may have made what this look found. Call it after looking."""
        return self._ran(self._register.now())

    def is_alone(self) -> bool:
        pens = self._register.pens(ended_too=False)
        return all(pen.ended or pen.name == self._name for pen in pens)

    def commands(self) -> list[activity.Command]:
        return activity.commands(pen.pid for pen in self._now.pens.values() if pen.pid)

    def vouches_for(self, path: str, changed: int) -> bool:
        """Whether a file that was not being watched is the user's, by its change time.

        An old file may have been out of sight in a pen's keeping, so its folders count too.
        """
        if self._was_idle(changed):
            return True
        folders = (each for each in ancestors(path) if self._is_below_a_root(each))
        try:
            times = [changed, *(os.lstat(folder).st_ctime_ns for folder in folders)]
        except OSError:
            return False
        return all(self._was_idle(ns) or ns / 1e9 + _lag(ns) < self.since for ns in times)

    def publish(
        self, watches: Collection[str], kept: Mapping[str, Entry], repositories: Collection[str]
    ) -> None:
        fields = {path: entry.fields() for path, entry in kept.items()}
        self._publish("kept", (self.since, tuple(watches), fields, tuple(repositories)))

    def leave(self, *, for_others: bool = True) -> None:
        """Once all has been judged, also for the killed pens whose folders are this one's."""
        killed = (peer.pen for peer in self.peers if peer.pen.killed and for_others)
        names = [pen.name for pen in killed if all(map(self._is_judged, pen.writable))]
        for name in filter(None, (self._name, *names)):
            record = f"{self._register.folder}/{name}"
            activity.retire(record)
            for ending in ("kept", "idle"):
                try:
                    os.unlink(f"{record}.{ending}")
                except OSError:
                    pass  # it was never written, or another guard has removed it

    def close(self) -> None:
        if self._own:
            os.close(self._own.fd)
            self._own = None

    def _ran(self, now: activity.Moment) -> list[activity.Pen]:
        return activity.ran_between(self._before, now) if self._name in now.pens else [_ANY_PEN]

    def _was_idle(self, changed: int) -> bool:
        early, late = changed / 1e9, changed / 1e9 + _lag(changed)
        return any(start <= early and late <= end for start, end in self._idle)

    def _is_in_a_root(self, path: str) -> bool:
        return any(within(path, root) for root in self._roots)

    def _is_judged(self, folder: str) -> bool:
        """A folder that was made for one session is gone with it."""
        return self._is_in_a_root(folder) or not os.path.lexists(folder)

    def _is_below_a_root(self, path: str) -> bool:
        return self._is_in_a_root(path) and path not in self._roots

    def _publish(self, ending: str, content: tuple[Any, ...]) -> None:
        if self._own is None:
            return
        try:
            with open(draft := f"{self._own.path}.draft", "wb") as file:
                file.write(marshal.dumps((VERSION, *content)))
            os.replace(draft, f"{self._own.path}.{ending}")
        except OSError:
            pass  # as on a full disk; this guard still knows

    def _load(self, pen: activity.Pen) -> Peer | None:
        """Also takes over the times of the oldest peer."""
        record = f"{self._register.folder}/{pen.name}"
        try:  # no pen can reach these files
            data = read_if_possible(f"{record}.kept", 1 << 30) or b""
            version, since, watches, kept, repositories = marshal.loads(data)
        except (EOFError, ValueError, TypeError):
            if pen.killed:
                activity.retire(record)  # it never started
            return None
        if version != VERSION:
            return None
        if since < self.since:
            try:
                idle = marshal.loads(read_if_possible(f"{record}.idle", 1 << 30) or b"")[2]
                last = os.stat(f"{record}.idle").st_mtime
            except (OSError, EOFError, ValueError, TypeError):
                idle, last = [], since
            after = [(last + _DYING_SECONDS, time.time())] if pen.killed else []
            self.since, self._idle = since, [*idle, *after]
        entries = {path: Entry(*fields) for path, fields in kept.items()}
        return Peer(pen, frozenset(watches), entries, frozenset(repositories))


def _lag(changed: int) -> float:
    return _CLOCK_LAG if changed % 10**9 else _ROUGH_CLOCK_LAG
