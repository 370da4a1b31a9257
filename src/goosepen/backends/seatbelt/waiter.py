"""The command's parent. It passes on signals, and reports when the command stops or ends.

It stays in the host's process group with every signal blocked. So what is pending here was sent
to that whole group, as a terminal does, and not to the host alone.
"""

from __future__ import annotations

import os
import select

from goosepen.backends.interface import ENDED, INTERRUPTED, STOPPED
from goosepen.backends.seatbelt import command
from goosepen.backends.seatbelt.pen import END, RESUME, RESUME_IN_FOREGROUND, Launch, send
from goosepen.base.files import close_all_but, to_null
from goosepen.base.portable import watch_end
from goosepen.base.signals import signal


def run(launch: Launch, keeper: int) -> None:
    terminal = [] if launch.job.terminal is None else [launch.job.terminal]
    own = [launch.reports, launch.orders[0], *terminal]
    pid = launch.fork(command.run)
    if launch.job.own_group:
        try:  # as a shell does, on both sides of the fork, so that no signal finds it ungrouped
            os.setpgid(pid, pid)
        except OSError:
            pass  # it got there first
    close_all_but(own)
    to_null(0, 1, 2)
    ended = False
    try:
        ended = _Waiter(launch, pid).wait(watch_end(keeper))
    finally:
        if launch.job.own_group:
            send(-pid, signal.SIGKILL)
        if not ended:
            send(pid, signal.SIGKILL)
            launch.end_all()


class _Waiter:
    def __init__(self, launch: Launch, pid: int) -> None:
        self._launch, self._pid = launch, pid
        self._typed = launch.job.terminal is not None  # whether a SIGINT would be a Ctrl-C

    def wait(self, keeper: int) -> bool:
        """Returns whether the command ended, rather than the keeper or its patience."""
        changed, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda number, frame: None)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
        orders = self._launch.orders[0]
        while not self._reap():
            ready = select.select([changed, orders, keeper], [], [])[0]
            if changed in ready:
                os.read(changed, 4096)
            elif keeper in ready or not (data := os.read(orders, 4096)) or END in data:
                return False
            else:
                for order in data:
                    self._obey(order)
        return True

    def _reap(self) -> bool:
        pid, status = os.waitpid(self._pid, os.WNOHANG | os.WUNTRACED)
        if pid and os.WIFSTOPPED(status):
            self._launch.report(STOPPED, os.WSTOPSIG(status))
        elif pid:
            code = os.waitstatus_to_exitcode(status)
            command.report_if_never_started(self._launch, code)
            if code == -signal.SIGINT and self._typed:
                self._launch.report(INTERRUPTED)
            self._launch.report(ENDED, code)
            return True
        return False

    def _obey(self, order: int) -> None:
        try:
            group = os.getpgid(self._pid)
        except ProcessLookupError:
            return
        shared, terminal = group == os.getpgrp(), self._launch.job.terminal
        if order in (RESUME, RESUME_IN_FOREGROUND):
            if order == RESUME_IN_FOREGROUND and terminal is not None and not shared:
                try:
                    os.tcsetpgrp(terminal, group)
                except OSError:
                    pass  # hung up
            send(self._pid if shared else -group, signal.SIGCONT)
            if shared and signal.SIGTSTP in signal.sigpending():  # that may have undone a new one
                send(self._pid, signal.SIGTSTP)
            return
        if to_the_group := order in signal.sigpending():
            signal.sigwait([order])
        if order == signal.SIGINT:
            self._typed = to_the_group and terminal is not None
        if not (to_the_group and shared):  # else it has had it already
            send(-group if to_the_group else self._pid, order)
