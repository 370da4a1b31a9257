"""Tells a refusal by the pen's seccomp filters from the kernel's own failure of a call."""

import errno
from collections.abc import Sequence

from goosepen.backends.linux import landlock
from goosepen.backends.linux.seccomp import bpf, rules

# The C library tries it for each new thread, and always has `clone` to fall back on.
_ALWAYS_HARMLESS = "clone3"
# Runtimes try these as they start. Only a program that then fails may have needed one.
PROBES = ("io_uring_setup", "statmount", "listmount", "listns", "lsm_get_self_attr")


class Filters:
    def __init__(self, landlock_abi: int) -> None:
        self._tables = [(rules.verdicts(landlock_abi), rules.UNKNOWN)]
        if landlock_abi < landlock.UNIX_SOCKETS_ABI:
            from goosepen.backends.linux import sockets  # it cannot be imported on a Mac

            self._tables.append((sockets.VERDICTS, bpf.ALLOW))

    def refused(self, call: str, arguments: Sequence[int], error: int) -> bool:
        # ENOTTY is what the request would get from most terminals and file systems anyway.
        if call == _ALWAYS_HARMLESS or error == errno.ENOTTY:
            return False
        return any(
            _action(table.get(call, default), arguments) == bpf.fail(error)
            for table, default in self._tables
        )


def describe(call: str, arguments: Sequence[int]) -> str:
    """The call, with the arguments that it was refused for."""
    first, second, third = (argument & 0xFFFFFFFF for argument in arguments[:3])
    if call in ("socket", "socketpair"):
        return f"{call}(family {first}, type {second & 0xF}, protocol {third})"
    return f"{call}({second:#x})" if call in ("ioctl", "fcntl") else call


def _action(verdict: bpf.Verdict, arguments: Sequence[int]) -> int:
    if isinstance(verdict, int):
        return verdict
    return next(
        case[0]
        for case in verdict
        if all(arguments[test.index] & test.mask in test.values for test in case[1:])
    )
