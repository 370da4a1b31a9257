"""Closing a session's gates, so that they can open again. helpers/gate/cutoff.py is their side."""

import signal
import time
from collections.abc import Callable, Sequence

from goosepen.tools.incident.freezing.members import Member
from goosepen.tools.incident.linux import procfs

_PATIENCE_SECONDS = 1


def close(
    gates: Sequence[Member], send: Callable[[Member, int], None], note: Callable[[str], None]
) -> None:
    waiting = [gate for gate in gates if not gate.was_stopped and not gate.signalled]
    for gate in waiting:
        send(gate, signal.SIGUSR1)
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while waiting and time.monotonic() < deadline:
        time.sleep(0.0005)
        for gate in [gate for gate in waiting if _has_cut(gate.pid)]:
            send(gate, signal.SIGSTOP)
            gate.signalled = True
            waiting.remove(gate)
    for gate in waiting:
        send(gate, signal.SIGKILL)  # which resets its connections
        note("a gate did not close when told to, and was killed: its pen has no network any more")


def _has_cut(pid: int) -> bool:
    return bool(int(procfs.status(pid).get("SigIgn", "0"), 16) >> signal.SIGUSR1 - 1 & 1)
