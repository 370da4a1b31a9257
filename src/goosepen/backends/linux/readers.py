"""Whether any process of a pen is waiting for its terminal. This runs in the pen's first process.

The kernel shows the call in which each thread sleeps. A read names its descriptor, `poll` and
`select` point to their lists, and /proc lists what an epoll watches. Whatever cannot be examined is
taken to be waiting.
"""

from __future__ import annotations

import os
import struct

from goosepen.backends.linux.seccomp.numbers import CALLS
from goosepen.base.paths import entries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

_NAMES = {number: name for name, number in CALLS.get(os.uname().machine, {}).items()}
_BY_ARGUMENT = {"read": 0, "readv": 0, "preadv2": 0, "splice": 0, "sendfile": 1}
_CONTROLLING = os.makedev(5, 0)
_MOST_DESCRIPTORS = 4096
_READABLE = 1  # POLLIN and EPOLLIN


def is_reading(terminal: int) -> bool:
    devices = (os.fstat(terminal).st_rdev, _CONTROLLING)
    for thread in _threads():
        try:
            if any(os.stat(f"{thread}/fd/{fd}").st_rdev in devices for fd in _awaited(thread)):
                return True
        except (FileNotFoundError, ProcessLookupError):
            continue  # it has just ended
        except (OSError, ValueError):
            return True
    return False


def _threads() -> Iterator[str]:
    waiting = [own := str(os.getpid())]
    while waiting:
        pid = waiting.pop()
        for thread in entries(f"/proc/{pid}/task"):
            try:
                waiting += _read(f"{thread.path}/children").split()
            except OSError:
                continue
            if pid != own:
                yield thread.path


def _awaited(thread: str) -> list[int]:
    """The descriptors that its call waits to read."""
    name, _, rest = _read(f"{thread}/stat").partition("(")[2].rpartition(") ")
    if not rest.startswith("S") or name == "pen-init":  # it is at work, or is yet to be the command
        return []
    number, *words = _read(f"{thread}/syscall").split()
    name = _NAMES.get(int(number), "") if number.isdigit() else ""
    arguments = [int(word, 16) for word in words[:3]]
    if name in _BY_ARGUMENT:
        return [arguments[_BY_ARGUMENT[name]]]
    if name in ("poll", "ppoll"):
        listed = _memory(thread, arguments[0], 8 * min(arguments[1], _MOST_DESCRIPTORS))
        found = struct.iter_unpack("ihh", listed)
        return [fd for fd, events, _ in found if fd >= 0 and events & _READABLE]
    if name in ("select", "pselect6") and arguments[1]:
        count = min(arguments[0], _MOST_DESCRIPTORS)
        bits = int.from_bytes(_memory(thread, arguments[1], (count + 7) // 8), "little")
        return [fd for fd in range(count) if bits >> fd & 1]
    if name.startswith("epoll_"):
        lines = map(str.split, _read(f"{thread}/fdinfo/{arguments[0]}").splitlines())
        return [int(w[1]) for w in lines if w[0] == "tfd:" and int(w[3], 16) & _READABLE]
    return []


def _memory(thread: str, address: int, size: int) -> bytes:
    with open(f"{thread}/mem", "rb", buffering=0) as file:
        return os.pread(file.fileno(), size, address)


def _read(path: str) -> str:
    with open(path, "rb") as file:
        return file.read().decode(errors="replace")
