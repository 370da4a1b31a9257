"""The system call allowlist. `rules` says what; `numbers` and `bpf` say it to the kernel."""

import ctypes
import os
import struct

from goosepen.backends.linux import kernel
from goosepen.backends.linux.seccomp import bpf, numbers, rules
from goosepen.base.errors import Refused

_SET_MODE_FILTER = 1
# Without this flag, kernels before 5.16 slow every filtered process with Spectre mitigations.
# Those shield the process itself from side channels, and do nothing to confine it.
_SPEC_ALLOW = 4


def build(machine: str, landlock_abi: int, only_ids: tuple[int, int] | None = None) -> bytes:
    """The allowlist for a pen on this kind of machine, given what Landlock does there.

    `only_ids` are the user and the group, for a pen in whose namespace no others exist.
    """
    owners = rules.changing_owners(*only_ids) if only_ids else {}
    return translate(machine, rules.verdicts(landlock_abi) | owners, rules.UNKNOWN)


def translate(machine: str, verdicts: dict[str, bpf.Verdict], default: int) -> bytes:
    """A program from verdicts by name. Calls that this machine does not have are left out."""
    if machine not in numbers.ARCHITECTURES:
        known = " and ".join(numbers.ARCHITECTURES)
        raise Refused(f"cannot filter system calls on {machine}: goosepen supports {known}")
    known_numbers = numbers.CALLS[machine]
    by_number = {known_numbers[n]: verdict for n, verdict in verdicts.items() if n in known_numbers}
    return bpf.assemble(numbers.ARCHITECTURES[machine], by_number, default)


def install(program: bytes) -> None:
    """Filter this thread, and all that it starts, for good. no_new_privs must be set."""
    set_filter(program, 0)


def set_filter(program: bytes, flags: int) -> int:
    code = ctypes.create_string_buffer(program)
    header = struct.pack("HP", len(program) // 8, ctypes.addressof(code))
    number = numbers.CALLS[os.uname().machine]["seccomp"]
    return kernel.syscall("seccomp", number, _SET_MODE_FILTER, flags | _SPEC_ALLOW, header)
