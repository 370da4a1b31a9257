"""Time caps and the user's signals, as exceptions that come only where they do no harm."""

import signal
from collections.abc import Callable

_STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_AGAIN_SECONDS = 1  # in case a library has swallowed the first


class OutOfTime(BaseException):
    """Like the next, it is no Exception, so that no collector catches it."""


class Interrupted(BaseException):
    pass


class Interruptions:
    """They are raised only in `limited`, and there they wait for a `with` block of this to end."""

    def __init__(self) -> None:
        self.interrupted = False
        self._open, self._calm, self._late = False, False, False
        self._fresh = False  # a signal has come, and nothing was raised for it yet
        for number in (*_STOPPING, signal.SIGALRM):
            if number == signal.SIGALRM or signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._handle)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])

    def limited(self, work: Callable[[], None], seconds: float) -> None:
        try:
            self._open, self._late = True, False
            signal.setitimer(signal.ITIMER_REAL, seconds, _AGAIN_SECONDS)
            self._raise()
            work()
        finally:
            self._open = False
            signal.setitimer(signal.ITIMER_REAL, 0)

    def __enter__(self) -> None:
        self._calm = True

    def __exit__(self, kind: object, *_: object) -> None:
        self._calm = False
        if kind is None:
            self._raise()

    def _handle(self, number: int, _: object) -> None:
        self._late |= number == signal.SIGALRM
        self.interrupted |= number != signal.SIGALRM
        self._fresh = True
        self._raise()

    def _raise(self) -> None:
        """Once for each signal, so that a collector can still store what it has."""
        if self._open and not self._calm and self._fresh:
            self._fresh = False
            if self.interrupted:
                raise Interrupted
            if self._late:
                raise OutOfTime
