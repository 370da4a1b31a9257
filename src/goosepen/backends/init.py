"""What a pen's first process does once the command runs."""

from __future__ import annotations

import os
import select

from goosepen.backends.interface import ENDED, INTERRUPTED, NOTE, STOPPED, Door
from goosepen.backends.linux import forks, kernel
from goosepen.backends.linux.setup import END, RESUME, RESUME_IN_FOREGROUND, WIND_UP, Setup
from goosepen.base.signals import signal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from goosepen.backends.linux.trace import Tracer

_SENT_BY_TERMINAL = 0x80  # SI_KERNEL
_THREADS_TOO = 0x40000000  # __WALL, for a tracer
_MAX_AT_ONCE = 256  # so that a busy pen cannot keep its signals waiting


class Waiter:
    """Reaps orphans, passes on signals, and reports when the command stops or ends."""

    def __init__(
        self, setup: Setup, pid: int, tracer: Tracer | None, signal_all: Callable[[int], None]
    ) -> None:
        self._signal_all = signal_all
        self._setup, self._pid, self._tracer = setup, pid, tracer
        self._busy, self._resumed = False, 0
        # In a group of its own, the command gets Ctrl-C with nobody else hearing of it.
        self._typed = setup.job.own_group and setup.job.terminal is not None

    def wait(self, answer: Callable[[Door], bool] | None, ends: Sequence[int] = ()) -> None:
        """Until the command ends, or one of `ends` is ready."""
        orders, children = self._setup.orders[0], kernel.signalfd(signal.SIGCHLD)
        door = self._setup.door
        events = select.poll()
        for fd in (orders, children, *ends, *([door.channel] if door else [])):
            events.register(fd, select.POLLIN)
        limit = forks.Limit(self._setup)
        while not self._reap(limit):
            for fd, _ in events.poll(0 if self._busy else forks.LOOK_SECONDS * 1000):
                if fd in ends:
                    return
                if fd == children:
                    os.read(fd, 4096)
                elif fd == orders:
                    if not (data := os.read(fd, 4096)) or END in data:
                        return
                    for order in data:
                        self._obey(order)
                elif door and answer and not answer(door):
                    events.unregister(fd)

    def _reap(self, limit: forks.Limit) -> bool:
        """Returns whether the command has ended."""
        if note := limit.newly_reached():
            self._setup.report(NOTE, note)
        self._busy = True
        for _ in range(_MAX_AT_ONCE):
            pid, raw = os.waitpid(-1, os.WNOHANG | os.WUNTRACED | _THREADS_TOO)
            if pid == 0:
                self._busy = False
                break
            status = self._tracer.handle(pid, raw) if self._tracer else raw
            if status is None:
                continue
            if pid == self._pid and os.WIFSTOPPED(status):
                self._report_stop(os.WSTOPSIG(status))
            elif pid == self._pid:
                code = os.waitstatus_to_exitcode(status)
                typed = self._typed or self._seen(signal.SIGINT) == _SENT_BY_TERMINAL
                if code == -signal.SIGINT and typed:
                    self._setup.report(INTERRUPTED)
                self._setup.streams.give_back_input()
                self._setup.report(ENDED, code)
                return True
        return False

    def _obey(self, order: int) -> None:
        try:
            if order == WIND_UP:
                self._signal_all(signal.SIGTERM)
                self._signal_all(signal.SIGCONT)
            elif order in (RESUME, RESUME_IN_FOREGROUND):
                self._resume(order == RESUME_IN_FOREGROUND)
            else:
                self._pass_on(order)
        except (ProcessLookupError, PermissionError):
            pass  # it has just ended

    def _report_stop(self, number: int) -> None:
        """With a count by which the host knows a stop that it has since undone."""
        self._setup.report(STOPPED, f"{number} {self._resumed}")

    def _resume(self, foreground: bool) -> None:
        self._resumed += 1
        group, terminal = self._group(), self._setup.job.terminal
        if not group and signal.SIGTSTP in signal.sigpending():  # Ctrl-Z overtook this order
            self._report_stop(signal.SIGTSTP)
            return
        if group and foreground and terminal is not None:
            try:
                os.tcsetpgrp(terminal, group)
            except OSError:
                pass  # hung up
        os.kill(-group or self._pid, signal.SIGCONT)
        if not group and signal.SIGTSTP in signal.sigpending():  # that may have undone a new one
            os.kill(self._pid, signal.SIGTSTP)

    def _pass_on(self, number: int) -> None:
        """This process stays in the host's group, so it too gets what is sent to all of that."""
        sender = self._seen(number)
        group = self._group()
        if number == signal.SIGINT:
            self._typed = sender == _SENT_BY_TERMINAL
        if group or sender != _SENT_BY_TERMINAL:
            os.kill(-group if group and sender is not None else self._pid, number)

    def _group(self) -> int:
        """The command's, or 0 if that is the host's."""
        group = os.getpgid(self._pid)
        return 0 if group == os.getpgrp() else group

    @staticmethod
    def _seen(number: int) -> int | None:
        pending = signal.sigtimedwait([number], 0)
        return pending.si_code if pending else None
