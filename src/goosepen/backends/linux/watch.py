"""What a keeper does while its pen runs, and afterwards."""

from __future__ import annotations

import os
import select
import time

from goosepen.backends.interface import GUARDED, NOTE, OUT_OF_TIME
from goosepen.backends.linux import kernel
from goosepen.backends.linux.inotify import Watcher
from goosepen.backends.linux.refresh import Refresher
from goosepen.backends.linux.setup import SWEPT, WIND_UP, Setup
from goosepen.base.errors import Refused
from goosepen.base.messages import say
from goosepen.base.signals import signal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from goosepen.helpers.guard.interface import Cover

GRACE_SECONDS = 2  # between SIGTERM and SIGKILL at the time limit
_FIRST_CHECK_SECONDS = 0.02  # a command that is over by then needs only the last one
_PAUSE_SECONDS = 0.002  # lets the changes of a busy build gather


def until_the_end(
    setup: Setup, ends: select.poll, cover: Callable[[Cover], bool], mounts: int | None = None
) -> None:
    """Keep the time limit and run the guard, until one of `ends` is ready.

    `cover` mounts a path again in the running pen, and returns whether it had to. `mounts` is the
    pen's mount namespace, if its view is to follow the user's edits.
    """
    watcher, now = Watcher(), time.monotonic()
    if watcher.fd >= 0:
        ends.register(watcher.fd, select.POLLIN)
    deadline = now + (setup.policy.limits.timeout or float("inf"))
    due, winding_up = now + _FIRST_CHECK_SECONDS, False
    view = Refresher(setup.policy, setup.plan, mounts, watcher.watch)
    while True:
        ready = ends.poll(max(0, min(due, view.due, deadline) - time.monotonic()) * 1000)
        if any(fd != watcher.fd for fd, _ in ready):
            return
        now = time.monotonic()
        if now >= deadline:
            if winding_up:
                return
            setup.report(OUT_OF_TIME)
            _wind_up(setup)
            deadline, winding_up = now + GRACE_SECONDS, True
        changes = watcher.changes()
        if any(setup.guard.concerns(*change) for change in changes) or now >= due:
            due = _check(setup, watcher, cover) + time.monotonic()
        view.look(folder for folder, _ in changes)
        if ready:
            time.sleep(_PAUSE_SECONDS)


def _check(setup: Setup, watcher: Watcher, cover: Callable[[Cover], bool]) -> float:
    """Returns how soon to check again."""
    outcome = setup.guard.check()
    for note in outcome.notes:
        setup.report(GUARDED, note)
    if outcome.failure:
        raise Refused(outcome.failure)
    for wanted in outcome.covers:
        if cover(wanted) and wanted.note:
            setup.report(GUARDED, wanted.note)
    # A folder may have changed between the guard's look and the start of its watch.
    unwatched = [watcher.watch(folder) for folder in outcome.folders]
    return 0 if any(unwatched) else outcome.next_check


def _wind_up(setup: Setup) -> None:
    try:
        os.write(setup.orders[1], bytes([WIND_UP]))
    except OSError:
        pass  # SIGKILL follows either way


def clean_up(setup: Setup) -> None:
    reports = [(GUARDED, note) for note in setup.guard.finish()]
    if setup.cgroup:
        reports += [(NOTE, note) for note in setup.cgroup.reached()]
        setup.cgroup.remove()
    try:  # the host stops whenever the command does
        kernel.pidfd_send_signal(setup.owners[0], signal.SIGCONT)
    except OSError:
        pass
    for kind, note in reports:
        if not setup.report(kind, note):
            say(note)
    setup.report(SWEPT)
    os.close(setup.reports)  # the host does not wait for the kernel to free the rest
    os.close(2)
