"""What the collectors share: the suspect, the bundle, the caps, and the list of what was missed."""

import contextlib
import json
import os
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from goosepen.policy.folders import Folders
from goosepen.policy.values import show_size
from goosepen.tools.incident.account import Account
from goosepen.tools.incident.bundle.layout import CHUNK
from goosepen.tools.incident.bundle.writer import Chunk, Writer
from goosepen.tools.incident.credentials.ledger import Ledger
from goosepen.tools.incident.freezing.hold import Hold
from goosepen.tools.incident.freezing.members import SUSPECT

NOT_THEIRS = "the suspect's user may not read it"
_MOST_MISSED = 200  # for each kind of collector; the rest are counted


@dataclass(frozen=True)
class Caps:
    memory: int = 16 << 30  # bytes, for all cores together
    programs: int = 4 << 30
    files: int = 256 << 20  # for each other kind of collector
    seconds: float = 120  # for each collector


@dataclass(frozen=True)
class Collector:
    kind: str  # those of one kind share a size cap
    run: Callable[[], None]
    subject: str = ""

    @property
    def title(self) -> str:
        return f"{self.kind} of {self.subject}" if self.subject else self.kind


@dataclass
class Process:
    pid: int
    parent: int
    name: str
    role: str
    held: str
    first: int
    command: list[str] = field(default_factory=list)
    folder: str | None = None
    started: float | None = None


class Scene:
    def __init__(
        self, hold: Hold, folders: Folders, bundle: Writer, caps: Caps, project: str | None
    ) -> None:
        self.hold, self.target, self.folders = hold, hold.target, folders
        self.bundle, self.caps, self.named_project = bundle, caps, project
        self.uid = os.geteuid()  # the suspect's user, whose `folders` those are
        self.groups: set[int] = set()  # that user's
        self.account, self.ledger = Account(), Ledger()
        names = ("pid", "parent", "name", "role", "held", "first")
        self.processes = [Process(*(each[n] for n in names)) for each in hold.state["members"]]
        self.suspects = [each for each in self.processes if each.role == SUSPECT]
        self.environment: Mapping[str, str] = os.environ  # the monitor's, where that can be had
        self.off_limits: dict[tuple[int, int], str] = {}  # files and folders, each with why
        self.temporary: dict[str, str] = {}  # private folders, by their names in the bundle
        self.lost: set[int] = set()  # processes whose memory is not all in the bundle
        self.out_of_reach: dict[str, str] = {}  # private folders that a process would not show
        self.only_copies: dict[str, None] = {}  # what was missed, and would end with the suspect
        self._fleeting: str | None = None
        self.kind = ""  # of the collector at work
        self._used: dict[str, int] = {}
        self._missed: dict[str, dict[tuple[str, str], None]] = {}
        self._unlisted: dict[str, int] = {}

    @property
    def project(self) -> str | None:
        folders = (self.account.project, *(each.folder for each in self.suspects))
        return self.named_project or next(filter(os.path.isdir, filter(None, folders)), None)

    @property
    def since(self) -> float | None:
        """When the suspect began."""
        starts = (each.started for each in self.suspects if each.started)
        return self.account.started or min(starts, default=None)

    @property
    def cap(self) -> int:
        return {"memory": self.caps.memory, "programs": self.caps.programs}.get(
            self.kind, self.caps.files
        )

    @property
    def room(self) -> int:
        return 0 if self.bundle.is_crowded else self.cap - self._used.get(self.kind, 0)

    @property
    def why_full(self) -> str:
        if self.bundle.is_crowded:
            return "the bundle has as many items as it can list"
        return f"over the cap of {show_size(self.cap)}"

    def pen_of(self, process: Process) -> str:
        return self.account.pens.get(process.first, "")

    def label(self, process: Process) -> str:
        pen = self.pen_of(process)
        return (f"{pen}: " if pen else "") + f"{process.name} (pid {process.pid})"

    def why_not(self, status: os.stat_result) -> str | None:
        """The suspect chooses its links and its folder, and must not borrow root's rights so."""
        if self.uid not in (os.geteuid(), status.st_uid):
            right = stat.S_IXOTH if stat.S_ISDIR(status.st_mode) else stat.S_IROTH
            if not status.st_mode & (right << 3 if status.st_gid in self.groups else right):
                return NOT_THEIRS
        return self.off_limits.get((status.st_dev, status.st_ino))

    def store(self, name: str, size: int, chunks: Iterable[Chunk]) -> str | None:
        """Returns its hash, if all of it went in."""
        if size > self.room or self.bundle.is_crowded:
            self.miss(name, self.why_full)
            return None
        self._used[self.kind] = self._used.get(self.kind, 0) + size
        if not (digest := self.bundle.add(name, size, chunks)):
            self.miss(name, "it ended early; zeros stand for the rest")
        return digest

    def store_bytes(self, name: str, data: bytes) -> None:
        self.store(name, len(data), [data])

    def store_file(self, name: str, fd: int) -> None:
        """Closes `fd`."""
        try:
            status = os.fstat(fd)
            if why := self.why_not(status):
                self.miss(name, why)
            elif stat.S_ISREG(status.st_mode):
                self.store(name, status.st_size, chunks_of(fd, status.st_size))
        finally:
            os.close(fd)

    def record(self, name: str, value: object) -> None:
        """One of goosepen's own items. Each is bounded, and counts towards no cap."""
        data = json.dumps(value, indent=1).encode() + b"\n"
        self.bundle.add(name, len(data), [data])

    @contextlib.contextmanager
    def fleeting(self, what: str) -> Iterator[None]:
        """For collecting what would end with the suspect, so that to miss any of it spares it."""
        self._fleeting = what
        try:
            yield
        except BaseException:
            self.only_copies[what] = None
            raise
        finally:
            self._fleeting = None

    def miss(self, what: str, why: str, *, lasts: bool = False) -> None:
        """`lasts` is for what is not the suspect's own, even if it lies in a fleeting folder."""
        if self._fleeting and not lasts:
            self.only_copies[self._fleeting] = None
        missed = self._missed.setdefault(self.kind, {})
        if len(missed) < _MOST_MISSED:
            missed[what, why] = None
        else:
            self._unlisted[self.kind] = self._unlisted.get(self.kind, 0) + 1

    def missing(self) -> list[dict[str, str]]:
        found = [(kind, *pair) for kind, pairs in self._missed.items() for pair in pairs]
        found += [(kind, f"{n} more", "too many to list") for kind, n in self._unlisted.items()]
        mask = self.ledger.masker()
        return [{"collector": k, "what": mask(what), "reason": mask(why)} for k, what, why in found]


def chunks_of(fd: int, size: int) -> Iterator[bytes]:
    at = 0
    while at < size and (chunk := os.pread(fd, min(CHUNK, size - at), at)):
        at += len(chunk)
        yield chunk
