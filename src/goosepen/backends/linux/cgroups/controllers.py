"""How each limit is set and read back, and how to tell afterwards that it was reached."""

import os

from goosepen.backends.linux.cgroups.files import counter, read, write
from goosepen.backends.linux.cgroups.hierarchy import Unavailable
from goosepen.base.paths import ancestors
from goosepen.policy.values import show_size

CONTROLLERS = {"memory": "memory", "pids": "pids", "cpus": "cpu"}  # by the name of the limit

_PERIOD = 100_000  # microseconds
_SWAP = {1: "memory.memsw.limit_in_bytes", 2: "memory.swap.max"}


def apply(limit: str, amount: float, folder: str, version: int) -> None:
    if limit == "memory":
        _limit_memory(int(amount), folder, version)
    elif limit == "pids":
        _set(f"{folder}/pids.max", int(amount))
    else:
        _limit_cpus(round(amount * _PERIOD), folder, version)


def check(limit: str, folder: str, version: int) -> None:
    """Raise if `folder`, which has the controller, shows that the kernel lacks a part of it."""
    if limit == "memory" and _swapping() and not os.path.exists(f"{folder}/{_SWAP[version]}"):
        raise Unavailable(
            "swap is on and the kernel does not count it, so it would be a way round the limit; "
            "boot with swapaccount=1, or run `sudo swapoff -a`"
        )
    quota = "cpu.max" if version == 2 else "cpu.cfs_quota_us"
    if limit == "cpus" and not os.path.exists(f"{folder}/{quota}"):
        raise Unavailable("this kernel has no CPU quotas; boot one with CONFIG_CFS_BANDWIDTH")


def reached(limit: str, amount: float, folder: str, version: int) -> str | None:
    if limit == "memory":
        events = "memory.events" if version == 2 else "memory.oom_control"
        if kills := counter(f"{folder}/{events}", "oom_kill"):
            return (
                f"{kills} {'process was' if kills == 1 else 'processes were'} killed for lack of "
                f"memory; the limit is {show_size(int(amount))}, and --memory raises it"
            )
    elif limit == "pids" and counter(f"{folder}/pids.events", "max"):
        return f"a new process or thread was refused; the limit is {amount}, and --pids raises it"
    return None


def _limit_memory(size: int, folder: str, version: int) -> None:
    check("memory", folder, version)
    size -= size % os.sysconf("SC_PAGE_SIZE")  # as the kernel would round it
    _set(f"{folder}/{'memory.max' if version == 2 else 'memory.limit_in_bytes'}", size)
    swap = f"{folder}/{_SWAP[version]}"
    if os.path.exists(swap):
        # v1 limits memory and swap together. v2 limits swap apart, so there the pen gets none.
        _set(swap, size if version == 1 else 0)
    if version == 1 and counter(f"{folder}/memory.oom_control", "oom_kill_disable"):
        write(f"{folder}/memory.oom_control", 0)  # inherited; a full pen would hang for ever


def _limit_cpus(quota: int, folder: str, version: int) -> None:
    check("cpus", folder, version)
    if version == 2:
        _set(f"{folder}/cpu.max", f"{quota} {_PERIOD}")
        return
    period = _PERIOD
    for above in ancestors(folder):  # v1 rejects a share greater than that of any cgroup above
        if not os.path.exists(f"{above}/cpu.cfs_quota_us"):
            break
        its_quota = int(read(f"{above}/cpu.cfs_quota_us"))
        its_period = int(read(f"{above}/cpu.cfs_period_us"))
        if 0 < its_quota * period < quota * its_period:
            quota, period = its_quota, its_period
    _set(f"{folder}/cpu.cfs_period_us", period)
    _set(f"{folder}/cpu.cfs_quota_us", quota)


def _set(path: str, value: int | str) -> None:
    write(path, value)
    if (found := read(path)) != str(value):
        raise Unavailable(f"{path} was set to {value} but holds {found}")


def _swapping() -> bool:
    return os.path.exists("/proc/swaps") and "\n" in read("/proc/swaps")  # more than the heading
