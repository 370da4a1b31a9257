"""The process that is neither stopped nor killed along with the user's job."""

from __future__ import annotations

import os
import select
import time

from goosepen.backends.interface import FAILED, OUT_OF_TIME
from goosepen.backends.seatbelt import waiter
from goosepen.backends.seatbelt.pen import END, SWEPT, Launch, send
from goosepen.base.errors import Refused
from goosepen.base.files import close_all_but
from goosepen.base.messages import say
from goosepen.base.portable import watch_end
from goosepen.base.signals import signal

GRACE_SECONDS = 2  # between asking and SIGKILL
_FIRST_CHECK_SECONDS = 0.1


def run(launch: Launch) -> None:
    myself = os.getpid()
    pid = launch.fork(lambda _: waiter.run(launch, myself))
    os.setsid()
    close_all_but((2, launch.reports, launch.orders[1], *launch.guard.descriptors), first=0)
    ended = watch_end(pid)
    try:
        _watch(launch, [ended, *map(watch_end, launch.owners)])
    except Refused as error:
        launch.report(FAILED, error)
    finally:
        launch.order(END)  # it knows the command even before that has entered the sandbox
        send(pid, signal.SIGCONT)
        select.select([ended], [], [], GRACE_SECONDS)
        send(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
        reports = launch.clean_up()
        if os.getppid() == launch.owners[0]:  # the host stops whenever the command does
            send(launch.owners[0], signal.SIGCONT)
        for kind, note in reports:
            if not launch.report(kind, note):
                say(note)
        launch.report(SWEPT)


def _watch(launch: Launch, ends: list[int]) -> None:
    deadline = time.monotonic() + (launch.policy.limits.timeout or float("inf"))
    pause, winding_up = _FIRST_CHECK_SECONDS, False
    while not select.select(ends, [], [], max(0, min(pause, deadline - time.monotonic())))[0]:
        now = time.monotonic()
        if now >= deadline:
            if winding_up:
                return
            launch.report(OUT_OF_TIME)
            launch.signal_all(signal.SIGTERM)
            launch.signal_all(signal.SIGCONT)
            deadline, winding_up = now + GRACE_SECONDS, True
        pause = launch.guard_files()
