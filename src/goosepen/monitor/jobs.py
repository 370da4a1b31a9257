"""Signals and job control: towards the user's shell, the monitor stands in for the command.

A pen is a session of its own, so no signal of the user's reaches it directly. The monitor passes
each on, to the command's whole group if it was sent to the monitor's. When the command stops, the
monitor stops in the same way, and when the shell continues the monitor, it continues the command.
"""

from __future__ import annotations

import os

from goosepen.base.loop import until
from goosepen.base.signals import signal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.monitor.pens import Pen
    from goosepen.monitor.session import Session
    from goosepen.policy.plans import Outcome

_ENDING = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
_PASSED_ON = (
    *(*_ENDING, signal.SIGALRM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGWINCH, signal.SIGABRT),
    *(signal.SIGURG, signal.SIGVTALRM, signal.SIGPROF, signal.SIGIO, signal.SIGTSTP),
)
_WANTS_TERMINAL = (signal.SIGTTIN, signal.SIGTTOU)


class JobControl:
    def __init__(self, session: Session, pen: Pen) -> None:
        self._session, self._pen, self._terminal = session, pen, session.terminal
        self._asked_to_stop = self._typed_interrupt = self._ended = False
        self._resumed = 0  # by this count, a stop that has since been undone is known
        self._arrived, wakeup = os.pipe()
        os.set_blocking(self._arrived, False)
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        for number in (*_PASSED_ON, signal.SIGCONT):
            signal.signal(number, _wake_only)
        session.loop.readers[self._arrived] = self._pass_on

    def begin(self) -> bool:
        """Returns whether the command starts in the foreground of its terminal."""
        if (first := self._pen.first) is None or self._pen.is_over:
            return False
        first.on["stopped"] = lambda *stop: self._session.loop.start(self._stop_too(*stop))
        return self._terminal is not None and self._terminal.attach(first, self._pen.filters_keys)

    def end(self, outcome: Outcome) -> bool:
        """Returns whether the command died of a Ctrl-C."""
        self._ended = True
        if self._terminal is None:
            return False
        self._terminal.close()
        if outcome.code == -signal.SIGINT and signal.SIGINT in self._terminal.keys:
            os.killpg(0, signal.SIGINT)  # the key was meant for a script around goosepen too
            self._pass_on()
            return True
        return outcome.code == -signal.SIGINT and self._typed_interrupt

    def _pass_on(self) -> bool:
        """Returns whether one of the signals was to continue."""
        try:
            numbers = os.read(self._arrived, 4096)
        except BlockingIOError:
            return False
        for number in numbers:
            if self._ended or self._pen.is_over:
                if number in _ENDING and number not in self._session.ignored_signals:
                    self._pen.hurried = True
            elif number == signal.SIGCONT:
                self._resume()
            else:
                self._signal(number, self._session.watchdog.was_for_the_group(number))
        return signal.SIGCONT in numbers

    def _signal(self, number: int, to_group: bool) -> None:
        self._asked_to_stop |= number == signal.SIGTSTP
        if number == signal.SIGINT:
            self._typed_interrupt = to_group
        if number == signal.SIGWINCH and self._terminal and (self._terminal.resize() or to_group):
            return  # the kernel tells the pen
        self._pen.signal(number, to_group=to_group)

    def _resume(self) -> None:
        assert self._pen.first
        self._resumed += 1
        if self._terminal:
            self._terminal.resize()  # while the job was stopped, only the shell was told
        self._pen.first.send("resume", self._terminal is not None and self._terminal.look())

    async def _stop_too(self, number: int, resumed: int) -> None:
        terminal = self._terminal
        if number not in (signal.SIGSTOP, signal.SIGTSTP, *_WANTS_TERMINAL):
            raise ValueError("no such stop")
        await until(lambda: not (terminal and terminal.lent))  # the user's shell must not get it
        if self._ended or self._pass_on() or resumed != self._resumed:
            return
        if number in _WANTS_TERMINAL and terminal and terminal.in_front():
            self._resume()  # `fg` on a running job sends no signal
            return
        if not (self._asked_to_stop or (terminal and terminal.is_controlling)):
            return  # no shell is watching, and something in the pen may continue it
        # The kernel would have stopped the whole job for its key, or for its use of the terminal.
        whole_job = False
        if terminal:
            whole_job = number in _WANTS_TERMINAL or number in terminal.keys
            terminal.give_back()
            terminal.keys.clear()
        self._asked_to_stop = False
        handler = None if number == signal.SIGSTOP else signal.signal(number, signal.SIG_DFL)
        os.kill(0 if whole_job else os.getpid(), number)
        if handler is not None:
            signal.signal(number, handler)
        # With no shell above, the kernel drops the stop, as it would have the command's.
        self._resume()


def _wake_only(number: int, frame: object) -> None:
    """Python has already written the signal's number to the wakeup descriptor."""
