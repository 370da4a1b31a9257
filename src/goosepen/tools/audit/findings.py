"""What an audit finds, and the interface of a check.

A check runs in the audit's pen. It is given the target's files and yields results, which are
copied out field by field: so they hold only text, whole numbers and the records below. Long text
is cut, and what looks like a secret is masked, on the way; but a check that knows a value to be
a secret leaves it out itself.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from goosepen.base.files import read_bounded

Severity = Literal["high", "medium", "low", "info"]
SEVERITIES: tuple[Severity, ...] = ("high", "medium", "low", "info")

# What must be allowed for a finding to do harm. A manifest that lacks it contains the finding.
Right = Literal[
    "spawn",  # starting another program
    "code",  # running code in its own process: with all the rights of the manifest
    "read",
    "write",
    "network",
    "none",  # nothing that a pen decides: SQL, instructions for the model, a leaked token
]


@dataclass(frozen=True)
class Place:
    path: str  # relative to the target, with "/"
    line: int = 0  # from 1; 0 for the whole file
    column: int = 0  # from 1, in characters; 0 for the whole line
    snippet: str = ""  # one short line of the text there


@dataclass(frozen=True)
class Step:
    place: Place
    note: str  # what happens to the value here: "the tool argument `path`"


@dataclass(frozen=True)
class Finding:
    rule: str  # lower case and hyphens: "command-injection". Baselines store it
    severity: Severity
    cwe: int  # 0 if none fits
    message: str  # one sentence
    place: Place  # of the sink, if there is one
    fix: str
    right: Right = "none"
    steps: tuple[Step, ...] = ()  # the source first, the sink last
    tools: tuple[str, ...] = ()  # whose arguments reach it
    cause: str = ""  # findings of one rule that have the same one are shown and counted as one
    meant: tuple[Place, ...] = ()  # other arguments that reach it, and are no fault


Reach = Literal["command", "code", "page", "read", "write", "host", "api", "sql"]
Extent = Literal[
    "any",  # it is the whole command, path, URL or statement
    "escapes",  # it is meant to be a part of one, but nothing keeps it to that
    "some",  # it is checked, or is only a word of a command
]


@dataclass(frozen=True)
class Power:
    """What one argument of a tool reaches."""

    reach: Reach
    argument: str
    extent: Extent
    place: Place


@dataclass(frozen=True)
class Tool:
    """Or a resource or a prompt."""

    name: str  # "" for what a handler does for tools that cannot be told apart
    powers: tuple[Power, ...]
    is_complete: bool = False  # its arguments were nowhere seen to leave the code that was followed


@dataclass(frozen=True)
class Identity:
    """What was audited. The name and the version are what its own files say, or ""."""

    package: str
    version: str
    sha256: str


@dataclass(frozen=True)
class NotExamined:
    """While there is one of these, the result is not clean."""

    path: str
    reason: str


@dataclass(frozen=True)
class Fact:
    """Something true of a file or a process that is no fault: ("PIE", "yes")."""

    path: str
    name: str
    value: str  # "unknown" where it cannot be told


@dataclass(frozen=True)
class Use:
    """A right that the code seems to need."""

    kind: Literal["host", "read", "write", "variable", "secret", "program"]
    value: str  # the host, path or name; "" if it is known only at run time
    place: Place


@dataclass(frozen=True)
class Dependency:
    ecosystem: str  # as OSV names it: "PyPI" or "npm"
    name: str
    version: str  # "" if no exact one is named
    place: Place


# What has to happen for a `Start` to run, or to be read.
Trigger = Literal[
    "goose",
    "agent",
    "editor",
    "repository",
    "plugin",
    "recipe",
    "skill",
    "task",
    "git",
    "install",
    "hints",
]


@dataclass(frozen=True)
class Start:
    """Something that an agent, an editor or git would run or load because a file says so."""

    trigger: Trigger
    name: str  # "hook SessionStart"
    place: Place  # its snippet is the command, if there is one


@dataclass(frozen=True)
class Handlers:
    """How many tools, resources and prompts were found in the code."""

    count: int


@dataclass(frozen=True)
class Reached:
    """A file that a command runs, or that hints import."""

    path: str


Result = (
    Finding | NotExamined | Fact | Use | Dependency | Start | Handlers | Tool | Identity | Reached
)


@dataclass(frozen=True)
class File:
    """A regular file of the target."""

    path: str  # relative to the target, with "/"
    location: str  # where to open it
    size: int
    mode: int  # as in st_mode; for a member of an archive, the bits that the archive names
    capabilities: bytes = b""  # its security.capability attribute, as seen from outside the pen

    def read(self, limit: int) -> bytes:
        """Raises OSError if it is larger than `limit`."""
        return read_bounded(self.location, limit)


# Call it with a file's path before any work on that file, and with "" before work on several.
# If the check then crashes, hangs or floods memory, it is run again without that file.
Progress = Callable[[str], None]

# Takes the files, a deadline by `time.monotonic()`, and the progress function.
Check = Callable[[Sequence[File], float, Progress], Iterable[Result]]
