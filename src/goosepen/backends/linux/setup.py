"""What the host prepares for the three processes that make a pen, and how they answer."""

from __future__ import annotations

import os

from goosepen.backends.interface import FAILED
from goosepen.base.errors import REFUSED, Refused, reason
from goosepen.base.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from goosepen.backends.interface import Door, Job
    from goosepen.backends.linux.cgroups import Cgroup
    from goosepen.backends.linux.plan import Plan
    from goosepen.backends.linux.streams import Streams
    from goosepen.helpers.guard import Guard
    from goosepen.policy.model import Policy

# Orders to the pen's first process, one byte each. Any other byte is a signal to pass on.
RESUME, RESUME_IN_FOREGROUND, WIND_UP, END = 200, 201, 202, 203

SWEPT = "swept"  # a report from the keeper: the guard has finished


class Setup(Record):
    policy: Policy
    plan: Plan
    command: Sequence[str]
    job: Job
    door: Door | None
    streams: Streams
    guard: Guard
    cgroup: Cgroup | None
    landlock_abi: int
    owners: tuple[int, ...]  # pidfds: the pen ends when any of these processes does
    reports: int  # a pipe to the host, which the command itself never holds
    orders: tuple[int, int]  # a pipe to the pen's first process

    def report(self, kind: str, text: object = "") -> bool:
        """Returns whether the host was there to hear it."""
        try:
            os.write(self.reports, f"{kind} {text}\0".encode("utf-8", "surrogateescape"))
        except OSError:
            return False
        return True

    def fork(self, child: Callable[[], None]) -> int:
        """Run `child` in a new process. Whatever goes wrong there, it never returns from here."""
        if pid := os.fork():
            return pid
        status = REFUSED
        try:
            child()
            status = 0
        except Refused as error:
            self.report(FAILED, error)
        except BaseException as error:
            self.report(FAILED, f"cannot make the pen: {reason(error)}")
        finally:
            os._exit(status)
