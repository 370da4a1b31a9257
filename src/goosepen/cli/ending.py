"""Ending as the command did."""

from __future__ import annotations

import os

from goosepen.base.errors import Refused
from goosepen.base.signals import signal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.policy.plans import Outcome


def finish(outcome: Outcome) -> int:
    if outcome.failure:
        raise Refused(outcome.failure)
    # A shell leaves a loop only if the command really died of Ctrl-C.
    if outcome.interrupted and os.getsid(0) != os.getpid():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.kill(os.getpid(), signal.SIGINT)
    return outcome.status
