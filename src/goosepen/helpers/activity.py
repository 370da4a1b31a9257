"""Telling whether any pen ran between two moments.

A process cannot change a file without running. The kernel counts, for each thread, how long and how
often it ran. So if those counts are the same in two samples of a pen's processes, whatever changed
in between was not that pen's doing. A process that came and went in between needed a parent that
ran. Any doubt, such as a thread that is running just now, makes a sample None.

Each pen has a record in `running/`, locked for as long as it lives, which names its first process
and the folders that it can write. The record stays for a minute after the pen's end, so that even
a pen that starts and ends between two samples is noticed.
"""

from __future__ import annotations

import fcntl
import marshal
import os
import sys
import time

from goosepen.base.paths import entries, read_link, within
from goosepen.base.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Mapping, Sequence

    Sample = frozenset[tuple[str, bytes]]  # each thread, with its counts

VERSION = 1
MAX_THREADS = 2000  # a pen with more is taken to be busy
REMEMBERED_SECONDS = 60
AGENT = "agent"  # the role of the pen in which an agent itself runs
_ENDED = ".ended"
_START_TICK = 19  # among the fields of `stat` that follow the name


def sample(pids: Iterable[int]) -> Sample | None:
    """The counts of all that descends from these processes. None if any of that may be running.

    Their own work does not count: a pen's first process is goosepen's, and wakes by the clock.
    """
    found, pids = [], list(pids)
    own = tuple(f"/proc/{pid}/" for pid in pids)
    try:
        for thread in (each for each in _threads(pids) if not each.startswith(own)):
            counts = _read(f"{thread}/schedstat")
            running = _read(f"{thread}/stat").rpartition(b")")[2][1:2] == b"R"
            if running or counts.endswith(b" 0\n"):  # the kernel may keep no counts
                return None
            found.append((thread, counts))
    except OSError:
        return None
    return frozenset(found) or None  # a command that is yet to start could come and go unseen


class Command(Record):
    name: str
    words: tuple[str, ...]
    began: float  # at the latest


def commands(pids: Iterable[int]) -> list[Command]:
    """What these processes and their descendants run. Only Linux tells."""
    found = []
    try:
        for thread in _threads(pids):
            found.append(_command(thread))
    except OSError:
        pass  # one has just ended
    return found


def commands_anywhere(*starts: bytes) -> list[Command]:
    """The same for all of the machine's processes whose names start in one of these ways."""
    found = []
    for entry in entries("/proc"):
        try:
            if entry.name.isdecimal() and _read(f"{entry.path}/comm").startswith(starts):
                found.append(_command(entry.path))
        except OSError:
            pass
    return found


def _command(folder: str) -> Command:
    if sys.platform != "linux":
        raise OSError("only Linux tells")
    booted = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
    name, _, fields = _read(f"{folder}/stat").partition(b"(")[2].rpartition(b")")
    began = booted + (int(fields.split()[_START_TICK]) + 1) / os.sysconf("SC_CLK_TCK")
    words = os.fsdecode(_read(f"{folder}/cmdline")).split("\0")
    return Command(os.fsdecode(name), tuple(words), began)


def _threads(pids: Iterable[int]) -> Iterator[str]:
    waiting, count = list(pids), 0
    while waiting:
        folder = f"/proc/{waiting.pop()}/task"
        for name in os.listdir(folder):
            if (count := count + 1) > MAX_THREADS:
                raise OSError("too many threads")
            waiting += map(int, _read(f"{folder}/{name}/children").split())
            yield f"{folder}/{name}"


def _read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.readall()


class Pen(Record):
    """A pen that runs, or ran a moment ago."""

    name: str
    writable: Sequence[str]
    sealed: Sequence[str]  # paths in those folders that it cannot write after all
    pid: int | None = None  # of its first process; None before the start, or if it is unknown
    ended: bool = False
    killed: bool = False  # it ended, and nobody looked at what it left
    session: str = ""
    role: str = ""

    def reaches(self, path: str) -> bool:
        """Whether it can write at or below `path`."""
        if any(within(path, sealed) for sealed in self.sealed):
            return False
        return any(within(path, folder) or within(folder, path) for folder in self.writable)


class Moment(Record):
    time: float
    pens: Mapping[str, Pen]
    samples: Mapping[str, Sample | None]  # of those that have not ended


def ran_between(before: Moment, after: Moment) -> list[Pen]:
    """The pens that may have run. Take moments less than half a minute apart."""
    if not 0 <= after.time - before.time < REMEMBERED_SECONDS / 2:
        return [Pen("", ("/",), ())]
    found = []
    for name, pen in {**before.pens, **after.pens}.items():
        earlier = before.samples.get(name)
        over = name in before.pens and before.pens[name].ended
        if not over and (earlier is None or earlier != after.samples.get(name)):
            found.append(pen)
    return found


class Register:
    """The user's pens that can write in some folders."""

    def __init__(self, own_state: str, folders: Sequence[str]) -> None:
        self.folder, self._folders = f"{own_state}/running", folders
        # Those that have already ended are of no interest, and there can be many.
        self._ended: dict[str, Pen | None] = dict.fromkeys(self._names())

    def now(self) -> Moment:
        pens = {pen.name: pen for pen in self.pens()}
        samples = {
            name: sample([pen.pid]) if pen.pid else None
            for name, pen in pens.items()
            if not pen.ended
        }
        return Moment(time.time(), pens, samples)

    def pens(self, *, ended_too: bool = True) -> list[Pen]:
        names = self._names()
        self._ended = {name: self._ended[name] for name in names if name in self._ended}
        found = []
        for name in names:
            if "." not in name:
                found.append(self._load(name) or self._load(name + _ENDED))
            elif name.endswith(_ENDED) and ended_too:
                if name not in self._ended:
                    self._ended[name] = self._load(name)
                found.append(self._ended[name])
        return [pen for pen in found if pen and any(map(pen.reaches, self._folders))]

    def _names(self) -> list[str]:
        try:
            return os.listdir(self.folder)
        except OSError:
            return []

    def _load(self, name: str) -> Pen | None:
        try:
            with open(f"{self.folder}/{name}", "rb") as file:
                # No pen can reach this folder.
                version, writable, sealed, *whose = marshal.load(file)
                pid, _, namespace = file.read().decode().partition(" ")
                alive = not name.endswith(_ENDED) and _is_locked(file.fileno())
        except (OSError, EOFError, ValueError):
            return None
        known = version == VERSION and namespace == _pid_namespace()
        killed = not alive and not name.endswith(_ENDED)
        first = int(pid) if known and alive else None
        return Pen(name.removesuffix(_ENDED), writable, sealed, first, not alive, killed, *whose)


class Registration:
    """One pen's record. Whoever keeps `fd` open keeps it alive. Raises OSError."""

    def __init__(
        self,
        own_state: str,
        writable: Sequence[str],
        sealed: Sequence[str],
        session: str = "",
        role: str = "",
    ) -> None:
        folder = make_register(own_state)
        self.name = os.urandom(8).hex()
        self.path = f"{folder}/{self.name}"
        _sweep(folder)
        self.fd = os.open(draft := f"{self.path}.draft", os.O_WRONLY | os.O_CREAT, 0o600)
        try:
            fcntl.flock(self.fd, fcntl.LOCK_EX)
            os.write(
                self.fd, marshal.dumps((VERSION, tuple(writable), tuple(sealed), session, role))
            )
            os.rename(draft, self.path)
        except OSError:
            os.close(self.fd)
            os.unlink(draft)
            raise

    def started(self, pid: int) -> None:
        """`pid` is the process that all of the pen descends from, and that adopts its orphans."""
        try:
            os.write(self.fd, f"{pid} {_pid_namespace()}".encode())
        except OSError:
            pass  # the pen then always counts as busy


def make_register(own_state: str) -> str:
    folder = f"{own_state}/running"
    for path in (own_state, folder):
        os.makedirs(path, mode=0o700, exist_ok=True)
    return folder


def retire(record: str) -> None:
    """Note that the pen with this record has ended, and that what it left has been looked at."""
    try:
        os.rename(record, record + _ENDED)
    except OSError:
        pass  # another process has done so


def _sweep(folder: str) -> None:
    """Now and then, since a stat of each record would slow a series of short runs."""
    mark, limit = f"{folder}/.swept", time.time() - REMEMBERED_SECONDS
    if os.path.exists(mark) and os.stat(mark).st_mtime > limit:
        return
    with open(mark, "wb"):
        os.utime(mark)
    for name in os.listdir(folder):
        try:
            if name.endswith((_ENDED, ".draft")) and os.stat(f"{folder}/{name}").st_ctime < limit:
                os.unlink(f"{folder}/{name}")
        except FileNotFoundError:
            pass  # another pen is sweeping too


def _is_locked(fd: int) -> bool:
    try:
        fcntl.flock(fd, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:
        return True
    return False


def _pid_namespace() -> str:
    return read_link("/proc/self/ns/pid") or "none"
