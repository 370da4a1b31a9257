"""Signals and job control: the host stands in for the command towards the user's shell."""

from __future__ import annotations

import os
import stat

from goosepen.backends.interface import Job
from goosepen.base.signals import signal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.backends.interface import Pen

_PASSED_ON = (
    *(signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGALRM),
    *(signal.SIGUSR1, signal.SIGUSR2, signal.SIGWINCH, signal.SIGABRT, signal.SIGURG),
    *(signal.SIGVTALRM, signal.SIGPROF, signal.SIGIO, signal.SIGTSTP, signal.SIGCONT),
)
_WANTS_TERMINAL = (signal.SIGTTIN, signal.SIGTTOU)
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)


class JobControl:
    """Takes over this process's signals. `fileno` is readable when one has come."""

    def __init__(self) -> None:
        ignored = tuple(
            number
            for number in signal.valid_signals()
            if signal.getsignal(number) == signal.SIG_IGN and number not in _IGNORED_BY_PYTHON
        )
        self._terminal = _controlling_terminal()
        # A shell gives a lone command a process group and the terminal, and so does the host.
        # In a script or a pipeline, the command must share both with the others there.
        alone = os.getpgrp() == os.getpid() and not any(map(_is_pipe, (0, 1, 2)))
        self.job = Job(alone or self._terminal is None, self._terminal, self._in_front(), ignored)
        self._asked_to_stop = False
        self._arrived, wakeup = os.pipe()
        os.set_blocking(self._arrived, False)
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for number in _PASSED_ON:
            signal.signal(number, _wake_only)

    def fileno(self) -> int:
        return self._arrived

    def pass_on(self, pen: Pen) -> bool:
        """Returns whether one of the signals was to continue."""
        try:
            numbers = os.read(self._arrived, 4096)
        except BlockingIOError:
            return False
        for number in numbers:
            if number == signal.SIGCONT:
                pen.resume(foreground=self._in_front())
            else:
                self._asked_to_stop |= number == signal.SIGTSTP
                pen.send_signal(number)
        return signal.SIGCONT in numbers

    def stop_too(self, pen: Pen, number: int) -> None:
        """The command has stopped. Stop the same way, so that the shell sees it."""
        if self.pass_on(pen):
            return
        if number in _WANTS_TERMINAL and self._in_front():
            pen.resume(foreground=True)  # `fg` on a running job sends no signal
            return
        if self._terminal is None and not self._asked_to_stop:
            return  # no shell is watching, and something in the pen may continue it
        self._asked_to_stop = False
        if number == signal.SIGSTOP:
            os.kill(os.getpid(), number)
        else:
            handler = signal.signal(number, signal.SIG_DFL)
            os.kill(os.getpid(), number)
            signal.signal(number, handler)
        # With no shell above, the kernel drops the stop, as it would have the command's.
        if not self.pass_on(pen):
            pen.resume(foreground=self._in_front())

    def take_back_terminal(self) -> None:
        """If the pen ended with the terminal, return it to the group that it came from."""
        if self._terminal is None:
            return
        signal.signal(signal.SIGTTOU, signal.SIG_IGN)
        try:
            try:
                os.killpg(os.tcgetpgrp(self._terminal), 0)
            except ProcessLookupError:
                os.tcsetpgrp(self._terminal, os.getpgrp())
        except OSError:
            pass  # hung up, or another user's job has it

    def _in_front(self) -> bool:
        try:
            return self._terminal is not None and os.tcgetpgrp(self._terminal) == os.getpgrp()
        except OSError:
            return False


def _wake_only(number: int, frame: object) -> None:
    """Python has already written the signal's number to the wakeup descriptor."""


def _controlling_terminal() -> int | None:
    try:
        return os.open("/dev/tty", os.O_RDWR | os.O_NONBLOCK)
    except OSError:
        return None


def _is_pipe(fd: int) -> bool:
    mode = os.fstat(fd).st_mode
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
