"""The limit on processes and threads that a pen has by default, so that a fork loop is contained.

It is RLIMIT_NPROC, which needs no cgroup. Since Linux 5.14 the kernel counts that in each user
namespace, so a `linux` pen has a count of its own. Elsewhere it counts all of the user's, and the
limit is set that far above what the machine is running. It does not bind root, who gets a cgroup if
one can be made without moving goosepen or asking systemd.
"""

from __future__ import annotations

import ctypes
import os
import time

from goosepen.backends.linux import kernel
from goosepen.base.files import read_if_possible
from goosepen.policy.model import CONTAINERS, Limits, Policy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.backends.interface import Launch

_RLIMIT_NPROC = 6
_OWN_COUNT_SINCE = (5, 14)
_LOOK_SHARE = 0.02  # of the time: under a tracer, the first process wakes for every call
_OURS = 8  # at most so many of those counted are goosepen's, or have just ended


def default(method: str) -> int | None:
    """What a pen that names no limit gets here. Changes nothing."""
    if os.getuid() == 0 and method not in CONTAINERS and not _root_can_have_cgroup():
        return None
    return _default()


def cgroups(policy: Policy) -> tuple[Limits, ...]:
    """The limits to try for its cgroup. Those that are only defaults may be left out."""
    limits = policy.limits.replace(timeout=None)
    needed = limits.replace(**dict.fromkeys(policy.default_limits))
    if limits.pids is None and os.getuid() == 0 and _root_can_have_cgroup():
        limits = limits.replace(pids=_default())
    elif limits.pids and limits.pids >= _default() and os.getuid() != 0:
        needed = needed.replace(pids=None)  # to lift the default, no cgroup is needed
    return () if limits == Limits() else tuple(dict.fromkeys((limits, needed)))


def amount(policy: Policy) -> int:
    """For RLIMIT_NPROC. An engine holds a limit that is named."""
    if policy.method in CONTAINERS and policy.limits.pids:
        return 0
    return policy.limits.pids or _default()


class Limit:
    """The command's process applies it, and the pen's first process watches it."""

    def __init__(self, launch: Launch) -> None:
        policy = launch.policy
        # A cgroup says by itself when it was reached.
        self.amount = 0 if "pids" in launch.in_cgroup else launch.setup.process_limit
        self._own_count = policy.method == "linux" and _release() >= _OWN_COUNT_SINCE
        self._own_pids = policy.method != "landlock"
        self._others = _load()[0] if self.amount and not self._own_count else 0
        self._reached, self._next_look = False, 0.0

    def apply(self) -> None:
        """In the command's process. The hard limit too, so that the pen cannot lift it."""
        if self.amount:
            most = min(self.amount + self._others, _limit_now())
            both = (ctypes.c_ulong * 2)(most, most)
            kernel.check(kernel.libc.setrlimit(_RLIMIT_NPROC, both), "setrlimit")

    def newly_reached(self) -> str | None:
        """What to say, once. The kernel keeps no record, so a brief peak can go unseen."""
        if not self.amount or self._reached or os.getuid() == 0:
            return None
        if (now := time.monotonic()) < self._next_look:
            return None
        running, last_pid = _load()
        near = self.amount - _OURS
        if not self._own_pids:
            self._reached = running - self._others >= near
        elif last_pid >= near:
            self._reached = _has_at_least(near)
        self._next_look = now + (time.monotonic() - now) / _LOOK_SHARE
        if not self._reached:
            return None
        return f"the pen reached its limit of {self.amount} processes and threads; --pids raises it"


def _default() -> int:
    """Half of the user's own limit stays for what runs outside."""
    from goosepen.policy.values import default_pids

    return max(1, min(default_pids(), _limit_now() // 2))


def _limit_now() -> int:
    both = (ctypes.c_ulong * 2)()
    kernel.check(kernel.libc.getrlimit(_RLIMIT_NPROC, both), "getrlimit")
    return int(both[0])


def _root_can_have_cgroup() -> bool:
    memberships = read_if_possible("/proc/self/cgroup", 1 << 16) or b""
    if b"pids" not in memberships and b"0::/\n" not in memberships:
        return False  # below the top of v2, which is known without the imports
    from goosepen.backends.linux.cgroups import placement

    return placement.is_at_hand("pids")


def _release() -> tuple[int, ...]:
    return tuple(int(part) for part in os.uname().release.split(".")[:2] if part.isdigit())


def _load() -> tuple[int, int]:
    """The machine's processes and threads, and the newest id in this pid namespace."""
    try:
        with open("/proc/loadavg", "rb", buffering=0) as file:
            *_, tasks, last_pid = file.read(256).split()
        return int(tasks.partition(b"/")[2]), int(last_pid)
    except (OSError, ValueError):
        return 0, 0


def _has_at_least(count: int) -> bool:
    """Processes and threads, in a /proc that shows only the pen's."""
    pids = [name for name in os.listdir("/proc") if name.isdigit()]
    found = len(pids)
    for pid in pids:
        if found >= count:
            break
        try:
            found += os.stat(f"/proc/{pid}/task").st_nlink - 3  # two, and one for each thread
        except OSError:
            pass
    return found >= count
