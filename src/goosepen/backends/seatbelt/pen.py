"""What the host prepares for a pen's processes, and how they answer.

host
 └─ keeper        a session of its own: time limit, the guard, cleaning up
     └─ waiter    in the host's process group: signals
         └─ sandbox-exec, which becomes the command

Only the last is confined. Each of the others ends the pen if the one next to it dies.
"""

from __future__ import annotations

import os
import time

from goosepen.backends import scratch
from goosepen.backends.interface import FAILED, GUARDED, NOTE
from goosepen.backends.seatbelt import system
from goosepen.base.errors import REFUSED, Refused, reason
from goosepen.base.record import Record
from goosepen.base.signals import signal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from goosepen.backends.interface import Job
    from goosepen.helpers.guard import Guard
    from goosepen.policy.model import Policy

RESUME, RESUME_IN_FOREGROUND, END = 200, 201, 202  # orders; any other byte is a signal to pass on
SWEPT = "swept"  # the keeper's last report
_MOST_SWEEPS = 200


class Launch(Record):
    policy: Policy
    sandbox: Sequence[str]  # sandbox-exec and its options
    command: Sequence[str]
    job: Job
    inherited: Sequence[int]  # by the command, beyond 0, 1 and 2
    mark: str
    guard: Guard
    scratch: str
    owners: Sequence[int]  # the host first
    reports: int  # a pipe to the host
    orders: tuple[int, int]  # a pipe to the waiter

    def report(self, kind: str, text: object = "") -> bool:
        """Returns whether the host was there to hear it."""
        return _written(self.reports, f"{kind} {text}\0".encode("utf-8", "surrogateescape"))

    def order(self, order: int) -> None:
        _written(self.orders[1], bytes([order]))  # if the pen has ended, its reports will say so

    def fork(self, child: Callable[[Launch], None]) -> int:
        """Whatever goes wrong in the new process, it never returns from here."""
        if pid := os.fork():
            return pid
        try:
            child(self)
            os._exit(0)
        except BaseException as error:
            own = isinstance(error, Refused)
            self.report(FAILED, error if own else f"cannot make the pen: {reason(error)}")
        finally:
            os._exit(REFUSED)

    def signal_all(self, number: int) -> bool:
        """Returns whether the pen had any process."""
        return any([send(pid, number) for pid in system.marked(self.mark)])  # noqa: C419 - to each

    def end_all(self) -> bool:
        """Returns whether that left none."""
        for _ in range(_MOST_SWEEPS):
            if not self.signal_all(signal.SIGKILL):
                return True
            time.sleep(0.005)
        return False

    def clean_up(self) -> list[tuple[str, str]]:
        """Returns what to report."""
        notes = []
        try:
            notes += [] if self.end_all() else ["some of the pen's processes could not be ended"]
        except Refused as error:
            notes.append(str(error))
        guarded = [(GUARDED, note) for note in self.guard.finish()]
        return guarded + [(NOTE, note) for note in notes + scratch.remove(self.scratch)]

    def guard_files(self) -> float:
        """Returns how soon to do so again. Nothing needs covering, since a rule is about a path."""
        outcome = self.guard.check()
        for note in outcome.notes:
            self.report(GUARDED, note)
        if outcome.failure:
            raise Refused(outcome.failure)
        return outcome.next_check


def send(pid: int, number: int) -> bool:
    try:
        os.kill(pid, number)
    except (ProcessLookupError, PermissionError):  # macOS gives the latter for a group of zombies
        return False
    return True


def _written(fd: int, data: bytes) -> bool:
    try:
        os.write(fd, data)
    except OSError:
        return False
    return True
