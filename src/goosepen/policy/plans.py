"""What the planner gives the monitor, and the monitor the processes that it starts.

All of it is plain data. A field that is "sealed" is a value in the format of `wire`, for one other
process. The monitor passes it on unread. Only sealed fields hold secrets, and those that reach a
pen's first process hold none.
"""

from __future__ import annotations

import errno

from goosepen.base.errors import NOT_EXECUTABLE, NOT_FOUND, REFUSED, TIMED_OUT, shell_status
from goosepen.base.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

    from goosepen.policy.model import Limits, Rule


class Job(Record):
    """For one helper. It is confined to these paths before it reads `sealed`.

    A path to write that ends in a slash is a folder of goosepen's, and is made if it is missing.
    """

    helper: str
    sealed: str = "null"
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()


class PenPlan(Record):
    label: str  # "shell" or "extension NAME"; empty for the session's own pen
    report: str  # sealed, for the journal
    refusal: str = ""  # why it cannot run. If so, it has none of the fields below
    method: str = ""
    rules: str = "{}"  # by path, in the format of `wire`; each process that needs them gets this
    identities: Mapping[str, tuple[int, int]] = {}  # device and inode of each granted folder
    to_make: tuple[str, ...] = ()  # folders that are missing
    limits: tuple[Limits, ...] = ()  # for its cgroup; the first that this machine can enforce
    setup: str = "null"  # sealed, for the backend
    guard: Job = Job("guard")
    gate: Job | None = None
    keeper: Job | None = None  # of the sign-ins that its gate uses
    filters: tuple[Job, ...] = ()  # between the pen and its caller, outermost first
    inherited: tuple[int, ...] = ()  # descriptors of the caller's that the command names
    ending_seconds: float = 2  # that the backend may take to end it
    owner: str = ""  # of what the person allows it always
    recipe: str = ""  # sealed, for a planner that adds rights; empty if it cannot be started anew
    check: Job | None = None  # of its lock, before each start


class SessionPlan(Record):
    main: PenPlan
    journal: Job
    checkpoints: Job | None = None
    shell: PenPlan | None = None  # with one, the main pen is an agent, and may make requests
    extensions: Mapping[str, PenPlan] = {}
    descriptors: tuple[int, int] = (8, 9)  # by which an agent reaches the monitor and checkpoints


class Changes(Record):
    """What the guard adds to a plan as the pen starts: its caches, copies and scratch files."""

    rules: tuple[Rule, ...]  # new, or changed
    removed: tuple[str, ...]
    sources: Mapping[str, str]  # the pen's own copy of git's config and hooks, by path
    folder: str  # where the command starts
    scratch: str

    def applied_to(self, rules: Mapping[str, Rule]) -> dict[str, Rule]:
        kept = {path: rule for path, rule in rules.items() if path not in self.removed}
        return kept | {rule.path: rule for rule in self.rules}


class Cover(Record):
    """A protected or hidden path in a running pen that may have lost its mount."""

    path: str
    inode: int
    hide: bool = False  # else it is to be read-only, unless there is a source
    source: str | None = None  # the pen's own copy, or the link to it, to be mounted there
    note: str | None = None  # what to say if the mount was indeed gone


class Entry(Record):
    """What a running pen is to find at a path that the user has changed. By default, nothing."""

    path: str
    identity: tuple[int, int, int] | None = None  # device, inode and type of what was judged
    shown: bool = False  # the user's own file or folder
    writable: bool = False
    link: str | None = None
    copy: bytes | None = None
    mode: int = 0o400  # of the copy


class Outcome(Record):
    code: int  # the exit status, or minus the signal that killed the command
    not_started: int = 0  # the errno from exec
    out_of_time: bool = False
    interrupted: bool = False  # by Ctrl-C at the terminal
    failure: str = ""  # why the pen could not be made, or had to be ended

    @property
    def status(self) -> int:
        """As a shell would give it."""
        if self.failure:
            return REFUSED
        if self.not_started:
            return NOT_FOUND if self.not_started == errno.ENOENT else NOT_EXECUTABLE
        return TIMED_OUT if self.out_of_time else shell_status(self.code)
