"""The helper that takes one session's checkpoints.

It takes the first before the pen starts, one before and after each tool call of an agent, and the
last when the pens have ended. In between it samples whether the pens are running. While they are
idle it takes a checkpoint now and then, so that the user's own edits are held as the user's. The
first comes as soon as they are idle, since a file that is gone has no time to tell who removed it.

It can read the covered folders and write the store, and nothing else. If the monitor is killed, it
waits for the pen to end and still takes the last checkpoint.
"""

from __future__ import annotations

import errno
import os
import select
import time

from goosepen.base.errors import reason
from goosepen.base.record import Record
from goosepen.helpers import activity
from goosepen.helpers.checkpoints import sessions, trees
from goosepen.helpers.checkpoints.authors import Idleness
from goosepen.helpers.checkpoints.messages import (
    PROGRESS,
    SUMMARY,
    WARNING,
    Cover,
)
from goosepen.helpers.checkpoints.scanner import NO_ROOM, Scan
from goosepen.helpers.checkpoints.sessions import Checkpoint
from goosepen.helpers.checkpoints.store import Damaged, Store
from goosepen.helpers.checkpoints.taking import Taker

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from goosepen.base.wire import Channel, Message
    from goosepen.helpers.checkpoints.steps import Event

_SAMPLE_SECONDS = 0.2
_SAMPLE_SHARE = _IDLE_SHARE = 0.01  # of the time, at most, for samples and for idle checkpoints
_IDLE_SECONDS = 2
_FRESH_SECONDS = 0.005
_IDLE_BYTES = 256 << 20  # once idle checkpoints have stored so much, no more are taken
_PROGRESS_AFTER, _PROGRESS_EVERY = 0.7, 0.1  # seconds
_ORPHANED_SECONDS = 10  # for the pens to end after their host
_HAND_OVER_SECONDS = 5  # for which the pens count as running, until a successor samples them
_PRUNE_EVERY, _PRUNE_AFTER_BYTES = 24 * 3600, 256 << 20
LONGEST_LABEL = 2000
_MOST_NAMED = 5


class Job(Record):
    store: str
    cover: Cover
    name: str  # of the session's record
    command: str
    own_state: str
    monitor: Channel
    running: int  # the session's mark
    other_hooks: bool


class Progress(Record):
    """How far a session has come, for a successor."""

    cover: Cover
    name: str
    last: Checkpoint
    changed: bool
    step: int
    calls: dict[str, str]
    hooked: bool
    works_unheard: bool
    told: frozenset[str]
    idle_room: int


def why(error: Exception) -> str:
    full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
    return "the disk with goosepen's state is full; see `goosepen clean`" if full else reason(error)


class Recorder:
    def __init__(self, job: Job) -> None:
        self._job, self._cover, self._name = job, job.cover, job.name
        self._store = Store(job.store)
        self._register = activity.Register(job.own_state, job.cover.folders())
        self._taker = Taker(self._store, job.cover, self._progress)
        self._idleness = Idleness(self._register, sessions.id_of(job.name))
        self._last: Checkpoint | None = None
        self._changed = False
        self._calls: dict[str, str] = {}  # the labels of those under way, by their ids
        self._step = 0
        self._hooked, self._works_unheard = False, job.other_hooks
        self._told: set[str] = set()
        self._next_progress = self._next_idle = self._last_idle = self._fresh_until = 0.0
        self._idle_room = _IDLE_BYTES

    def begin(self) -> None:
        self._next_progress = time.monotonic() + _PROGRESS_AFTER
        with self._store as store:
            sessions.write_cover(store, self._name, self._cover, self._job.command)
            scan = Scan(by_user=list(sessions.unfinished(store)) == [self._name])
            tree = self._taker.take(scan)
            if NO_ROOM in self._taker.uncovered.values():
                from goosepen.helpers.checkpoints import pruning

                self._taker.save()
                if pruning.prune(store, spare=0, at_least=self._taker.shortfall):
                    tree = self._taker.take(scan)
            self._last = Checkpoint(sessions.START, time.time_ns(), 0, tree)
            sessions.write_checkpoint(store, self._name, self._last)
            self._taker.save()
        self._tell_uncovered()

    def take_over(self, progress: Progress) -> None:
        """Go on from a predecessor. Its cover stays, if the wider one cannot be recorded."""
        from goosepen.helpers.checkpoints import widening

        self._last, self._changed, self._step = progress.last, progress.changed, progress.step
        self._calls, self._hooked = progress.calls, progress.hooked
        self._works_unheard, self._told = progress.works_unheard, set(progress.told)
        self._idle_room, self._next_progress = progress.idle_room, float("inf")
        if self._cover == progress.cover:
            return
        try:
            with self._store as store:
                tree = widening.backdate(store, self._name, self._cover, self._taker.take(Scan()))
                self._last = self._last.replace(tree=tree)
                self._taker.save()
        except (OSError, Damaged) as error:
            added = ", ".join(self._cover.paths()[len(progress.cover.roots) :])
            self._job.monitor.send(WARNING, f"undo does not cover {added}: {why(error)}")
            self._cover = progress.cover
            self._taker = Taker(self._store, self._cover, self._progress)
        self._tell_uncovered()

    def hand_over(self) -> Progress:
        """What changed until now is recorded first, since only this process knows who ran."""
        self._between_calls(self._under_way())
        self._note_running(_HAND_OVER_SECONDS)
        assert self._last
        calls = (self._step, self._calls, self._hooked, self._works_unheard)
        rest = (frozenset(self._told), self._idle_room)
        return Progress(self._cover, self._name, self._last, self._changed, *calls, *rest)

    def follow(self, hooks: int | None, hear: Callable[[Callable[[Event], None]], bool]) -> Message:
        """Until the monitor says something, which is returned, or has been killed."""
        events, monitor = select.poll(), self._job.monitor
        for fd in (monitor.fileno(), *([hooks] if hooks else [])):
            events.register(fd, select.POLLIN)
        pause = _SAMPLE_SECONDS
        self._note_running(pause)
        while not monitor.waiting and monitor.fileno() not in (
            ready := dict(events.poll(pause * 1000))
        ):
            spent = time.process_time()
            self._sample()
            pause = min(5, max(_SAMPLE_SECONDS, (time.process_time() - spent) / _SAMPLE_SHARE))
            if hooks and ready:
                if not hear(self._take_event):
                    events.unregister(hooks)
            elif self._idle_one_is_due():
                self._while_idle()
            if ready or not self._idleness.idle:
                self._note_running(pause)
        if not (message := monitor.receive())[0]:
            self._wait_for_pens()
        return message

    def end(self) -> None:
        self._next_progress = time.monotonic() + _PROGRESS_AFTER
        self._idleness.idle = False
        scan = Scan(doubt_since=int(self._name.partition("-")[0]))
        self._take(sessions.END, scan, self._under_way())
        sessions.unmark(self._store, self._name)
        self._tell_uncovered()
        if self._changed:
            from goosepen.helpers.checkpoints import summary

            session = sessions.read(self._store, self._name)
            warnings, line = summary.of(self._store, session)
            for text in warnings:
                self._job.monitor.send(WARNING, text)
            self._job.monitor.send(SUMMARY, line)
        self._prune_if_due()

    def _take_event(self, event: Event) -> None:
        self._hooked, during = True, self._under_way()
        if event.ends_all:
            self._calls.clear()
        elif not event.begins:
            self._calls.pop(event.call, None)
        if event.begins or during != self._under_way():
            # A call that waited for the checkpoint of the one before needs none of its own.
            if self._calls or not event.begins or time.monotonic() > self._fresh_until:
                self._between_calls(during)
                self._fresh_until = 0 if event.begins else time.monotonic() + _FRESH_SECONDS
            self._step += 1
        self._works_unheard |= event.works_unheard
        if event.begins:
            self._calls[event.call] = f"{event.tool}: {event.subject}".removesuffix(": ")
        sessions.note_call(self._job.running, *self._under_way())
        if event.begins:
            self._note_running(_SAMPLE_SECONDS)

    def _under_way(self) -> tuple[int, str]:
        """The step, and its label. An agent may make several calls at once."""
        label = "\n".join(self._calls.values())[: 4 * LONGEST_LABEL]
        return self._step, label

    def _idle_one_is_due(self) -> bool:
        assert self._last
        now = time.monotonic()
        if not self._idleness.idle or now < self._next_idle or self._idle_room <= 0:
            return False
        return self._idleness.began_after(self._last.time) or now > self._last_idle + _IDLE_SECONDS

    def _while_idle(self) -> None:
        self._last_idle, spent, size = time.monotonic(), time.process_time(), self._store.size
        self._between_calls(self._under_way())
        self._idle_room -= max(0, self._store.size - size)
        self._next_idle = self._last_idle + (time.process_time() - spent) / _IDLE_SHARE

    def _between_calls(self, during: tuple[int, str]) -> None:
        """A checkpoint that fails here costs only a step, since the next one holds its changes."""
        self._next_progress = float("inf")
        try:
            self._take(sessions.STEP, Scan(), during)
        except (OSError, Damaged):
            pass

    def _take(self, kind: str, scan: Scan, during: tuple[int, str]) -> None:
        assert self._last
        with self._store as store:
            started = time.time_ns()
            tree = self._taker.take(scan)
            if kind != sessions.END:
                self._sample()
            spans = self._idleness.take()
            try:
                outside = self._taker.outside(self._last, tree, spans)
            except Damaged:
                outside = ""
            step, label = during
            taken = Checkpoint(kind, time.time_ns(), step, tree, outside, label)
            if kind == sessions.END or tree != self._last.tree:
                sessions.write_checkpoint(store, self._name, taken)
            self._changed |= tree != self._last.tree
            self._last = taken.replace(time=started)
            self._taker.save()

    def _sample(self) -> None:
        self._idleness.sample(self._counts)

    def _counts(self, pen: activity.Pen) -> bool:
        """An agent runs all the while that its model talks, but writes only in a tool call."""
        only_talks = self._hooked and not self._calls and not self._works_unheard
        return not (only_talks and pen.role == activity.AGENT)

    def _note_running(self, pause: float) -> None:
        until = time.time() + pause + 0.05
        os.utime(self._job.running, (until, until))

    def _wait_for_pens(self) -> None:
        deadline = time.monotonic() + _ORPHANED_SECONDS
        while self._idleness.any_pen_lives() and time.monotonic() < deadline:
            time.sleep(0.02)

    def _progress(self, count: int) -> None:
        if time.monotonic() > self._next_progress:
            self._next_progress = time.monotonic() + _PROGRESS_EVERY
            self._job.monitor.send(PROGRESS, str(count))

    def _tell_uncovered(self) -> None:
        by_reason: dict[str, list[str]] = {}
        for path, cause in self._taker.uncovered.items():
            if path not in self._told:
                self._told.add(path)
                shown = path.removeprefix("./") if path != trees.PROJECT else self._cover.project
                by_reason.setdefault(cause, []).append(shown)
        for cause, paths in by_reason.items():
            more = f" and {len(paths) - _MOST_NAMED:,} more" if len(paths) > _MOST_NAMED else ""
            named = ", ".join(sorted(paths)[:_MOST_NAMED])
            self._job.monitor.send(WARNING, f"undo does not cover {named}{more}: {cause}")

    def _prune_if_due(self) -> None:
        mark = f"{self._store.folder}/pruned"
        try:
            with open(mark, "rb") as file:
                age, size = time.time() - os.fstat(file.fileno()).st_mtime, int(file.read())
        except (OSError, ValueError):
            age, size = 0, -1
        if size >= 0 and abs(age) < _PRUNE_EVERY and self._store.size < size + _PRUNE_AFTER_BYTES:
            return
        with self._store as store:
            if size >= 0:
                from goosepen.helpers.checkpoints import pruning

                pruning.prune(store)
            with open(mark, "wb") as file:
                file.write(b"%d" % store.size)
