"""Telling the changes that were made from outside, which undo must leave alone.

The kernel does not say who wrote a file. But it says when, and a pen that was not running then
cannot have done it. Every other change counts as the pen's.
"""

from __future__ import annotations

import os
import time

from goosepen.helpers import activity
from goosepen.helpers.checkpoints import trees
from goosepen.helpers.checkpoints.cache import NEVER
from goosepen.helpers.checkpoints.scanner import tick

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence

    from goosepen.helpers.checkpoints.trees import Change

    Span = tuple[int, int]  # nanoseconds

_MOST_SPANS = 10_000


class Idleness:
    """The spans of time in which none of a session's pens ran, since its last checkpoint."""

    def __init__(self, register: activity.Register, session: str) -> None:
        self._register, self._session = register, session
        self._moment: activity.Moment | None = None
        self._sampled = 0
        self._spans: list[Span] = []
        self.idle = False  # between the last two samples

    def sample(self, counts: Callable[[activity.Pen], bool]) -> None:
        """`counts` says whether a pen that ran since the last sample could have made a change."""
        before, started = self._moment, time.time_ns()
        self._moment = self._register.now()
        was_idle = self.idle
        self.idle = False
        if before and self._own(before.pens.values()):  # with no pen known, nothing is
            ran = activity.ran_between(before, self._moment)
            self.idle = not any(counts(pen) for pen in ran if pen.session in ("", self._session))
        if self.idle:
            first = self._spans.pop()[0] if was_idle and self._spans else self._sampled
            self._spans = [*self._spans[-_MOST_SPANS:], (first, started)]
        self._sampled = time.time_ns()

    def began_after(self, when: int) -> bool:
        """Whether the pens are idle, and have been so only since after that time."""
        return self.idle and self._spans[-1][0] > when

    def any_pen_lives(self) -> bool:
        return self._own(self._register.pens(ended_too=False))

    def _own(self, pens: Iterable[activity.Pen]) -> bool:
        return any(pen.session == self._session and not pen.ended for pen in pens)

    def take(self) -> list[Span]:
        """Call it just after a scan and a sample. A span that still lasts has no end."""
        spans = self._spans
        self._spans = spans[-1:] if self.idle else []
        return [*spans[:-1], (spans[-1][0], NEVER)] if self.idle else spans


def from_outside(
    changes: Iterable[Change],
    project: str,
    spans: Sequence[Span],
    last_checkpoint: int,
    was_replaced: Callable[[str], bool],
) -> list[str]:
    """`changes` are those since the time `last_checkpoint`, each folder before what is in it."""
    found: dict[str, bool] = {}
    new_folders = set()
    for change in changes:
        above = change.path.rpartition("/")[0]
        when, folder = _change_time(change.path, project), above
        while folder:  # to rename a folder leaves the times of all that is in it as they were
            if was_replaced(folder):
                when = max(when, _change_time(folder, project))
            folder = folder.rpartition("/")[0]
        idle = [first for first, last in spans if _is_between(first, when, last)]
        if change.new is None:
            # Its folder's time is only that of the last name to come or go there.
            outside = any(first <= last_checkpoint for first in idle)
        elif above in new_folders:  # it may have come with a folder that was renamed
            outside = found[above] and (bool(idle) or when < last_checkpoint)
        else:
            outside = bool(idle)
        found[change.path] = outside
        if trees.is_folder(change.new) and not trees.is_folder(change.old):
            new_folders.add(change.path)
    return [path for path, outside in found.items() if outside]


def _is_between(first: int, when: int, last: int) -> bool:
    """A file's time comes from a clock that lags, so a later write can look a little earlier."""
    return first <= when < last - tick(when)


def _change_time(path: str, project: str) -> int:
    """Of a path, or of the nearest folder above it if it is gone."""
    path = trees.real_path(path, project)
    while path:
        try:
            return os.lstat(path).st_ctime_ns
        except (FileNotFoundError, NotADirectoryError):
            path = path.rpartition("/")[0]
        except OSError:
            break
    return 0
