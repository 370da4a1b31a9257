"""Reading a frozen process's memory."""

import errno
import os
from collections.abc import Iterator

from goosepen.tools.incident.bundle.layout import CHUNK
from goosepen.tools.incident.linux import calls
from goosepen.tools.incident.linux.maps import PAGE, Mapping

NO_RIGHT = (
    "this user may not trace it: it is another user's or not dumpable, or Yama's ptrace_scope "
    "forbids it"
)


class Memory:
    def __init__(self, thread: int) -> None:
        self._thread = thread
        self.unreadable = 0  # bytes, for which zeros stand

    def check(self, mappings: list[Mapping]) -> None:
        readable = (each for each in mappings if each.rights[0] == "r" and each.written)
        if not any(calls.read_memory(self._thread, each.end - 1, 1) for each in readable):
            raise OSError(errno.EPERM, NO_RIGHT)

    def chunks(self, start: int, end: int) -> Iterator[bytearray]:
        """Exactly that many bytes."""
        for address in range(start, end, CHUNK):
            size = min(CHUNK, end - address)
            data = calls.read_memory(self._thread, address, size)
            if len(data) < size:
                self._force(data, address, size)
            yield data

    def _force(self, data: bytearray, address: int, size: int) -> None:
        """/proc also reads the pages that the process has taken its own rights from."""
        try:
            fd = os.open(f"/proc/{self._thread}/mem", os.O_RDONLY)
        except OSError:
            fd = -1
        try:
            while (left := size - len(data)) > 0:
                try:
                    more = os.pread(fd, left, address + len(data))
                except (OSError, OverflowError):
                    more = b""
                self.unreadable += 0 if more else min(PAGE, left)
                data += more or bytes(min(PAGE, left))
        finally:
            if fd >= 0:
                os.close(fd)
