"""The calls that only macOS has."""

from __future__ import annotations

import ctypes
import fcntl
import os
import time

from goosepen.base.errors import Refused
from goosepen.base.signals import signal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from goosepen.backends.seatbelt.language import Profile

_LIBRARY = "/usr/lib/libSystem.B.dylib"
_F_GETPATH, _LONGEST_PATH = 50, 1024
_PT_DENY_ATTACH = 31
_BY_GLOBAL_NAME, _NO_REPORT = 2, 0x40000000
_MOST_SWEEPS = 200
_MOST_PROCESSES = 100_000  # no id is higher


def path_of(fd: int) -> str | None:
    """As the kernel spells it, which is what a profile is matched against."""
    try:
        answer = fcntl.fcntl(fd, _F_GETPATH, bytes(_LONGEST_PATH))
    except OSError:
        return None
    return os.fsdecode(answer.partition(b"\0")[0])


def enter(profile: Profile) -> None:
    """Confine this process, with all of its threads."""
    pairs = [os.fsencode(word) for pair in profile.parameters.items() for word in pair]
    parameters, error = (ctypes.c_char_p * (len(pairs) + 1))(*pairs, None), ctypes.c_char_p()
    call = ctypes.CDLL(_LIBRARY).sandbox_init_with_parameters
    if call(profile.text.encode(), ctypes.c_uint64(0), parameters, ctypes.pointer(error)) != 0:
        why = " ".join(os.fsdecode(error.value or b"it gave no reason").split())
        raise Refused(
            f"Seatbelt did not take a profile ({why}). It cannot be used inside another sandbox"
        )


def deny_debuggers() -> None:
    ctypes.CDLL(_LIBRARY).ptrace(_PT_DENY_ATTACH, 0, None, 0)


def marked(mark: str) -> list[int]:
    """The processes whose profile lets them look up the service `mark`, and not just any."""
    library, pids = ctypes.CDLL(_LIBRARY), (ctypes.c_int * _MOST_PROCESSES)()
    count = library.proc_listallpids(pids, ctypes.sizeof(pids))
    if count <= 0:
        raise Refused("macOS does not list its processes, so the pen's cannot be ended")
    check = library.sandbox_check
    check.argtypes = (ctypes.c_int, ctypes.c_char_p, ctypes.c_int)  # the rest is variadic

    def refusal(pid: int, name: str) -> int:
        return int(check(pid, b"mach-lookup", _BY_GLOBAL_NAME | _NO_REPORT, name.encode()))

    return [
        pid
        for pid in pids[:count]
        if pid > 1 and refusal(pid, mark) == 0 and refusal(pid, f"{mark}.not") == 1
    ]


def end_marked(mark: str, kill: Callable[[int, int], bool]) -> bool:
    """Returns whether that left none."""
    for _ in range(_MOST_SWEEPS):
        if not [pid for pid in marked(mark) if kill(pid, signal.SIGKILL)]:
            return True
        time.sleep(0.005)
    return False
