"""Reading /proc. A process may end at any moment, and then has nothing there."""

import os


class Stat:
    """/proc/PID/stat, which any thread's id also leads to."""

    def __init__(self, data: bytes) -> None:
        name, _, rest = data.partition(b"(")[2].rpartition(b")")  # a name may hold anything
        self.name, self._fields = os.fsdecode(name), rest.split()
        self.state = self._fields[0].decode()
        self.parent, self.session, self.started = self.field(4), self.field(6), self.field(22)
        self.threads = self.field(20)
        self.is_thread = self.field(38) == -1  # it has no signal to exit with
        self.is_dead = self.state in "ZX" and self.threads <= 1

    def field(self, number: int) -> int:
        """Numbered as in proc(5)."""
        return int(self._fields[number - 3])


def read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.readall()


def _glance(path: str) -> bytes:
    try:
        fd = os.open(path, os.O_RDONLY)
    except OSError:
        return b""
    try:
        return os.read(fd, 16384)
    except OSError:
        return b""
    finally:
        os.close(fd)


def stat(pid: int) -> Stat | None:
    return Stat(data) if (data := _glance(f"/proc/{pid}/stat")) else None


def status(pid: int) -> dict[str, str]:
    lines = _glance(f"/proc/{pid}/status").decode(errors="replace").split("\n")
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def numbers(folder: str) -> list[int]:
    try:
        return [int(name) for name in os.listdir(folder) if name.isdigit()]
    except (FileNotFoundError, ProcessLookupError):
        return []


def last_pid() -> int:
    """The id that the kernel handed out last."""
    return int((_glance("/proc/sys/kernel/ns_last_pid") or _glance("/proc/loadavg")).split()[-1])


def live_thread(pid: int) -> int:
    """Once a process's first thread has ended, its memory and files are under the others' ids."""
    if (first := stat(pid)) and first.state == "Z":
        return next((tid for tid in numbers(f"/proc/{pid}/task") if tid != pid), pid)
    return pid
