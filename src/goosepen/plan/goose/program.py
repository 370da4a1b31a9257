"""Finding the real Goose, and starting it with no sandbox."""

import os
import re
import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from goosepen.base.errors import NOT_EXECUTABLE, Refused, reason, shell_status
from goosepen.base.messages import say

# The `goose` scripts that were started on the way to this process. One may lead back here.
TRAIL = "GOOSEPEN_GOOSE_SCRIPTS"
MAX_TRAIL = 8  # more than a Goose that starts a Goose needs, and quick to reach in a loop

_CALLS_US = re.compile(rb"""^[^#\n]*\bgoosepen["']?[ \t]+goose\b""", re.MULTILINE)

INSTALL = (
    "cannot find Goose: PATH has no program named goose, wrappers of goosepen aside",
    "Install its command line: https://github.com/aaif-goose/goose/releases",
    "With Homebrew: brew install block-goose-cli",
    "If it is installed, add its folder (often ~/.local/bin) to PATH.",
)


@dataclass(frozen=True)
class Program:
    path: str
    variables: Mapping[str, str]  # to add to its environment; none unless it is a script


def find(environment: Mapping[str, str]) -> Program | None:
    """The first `goose` on PATH that does not lead back to goosepen."""
    trail = [path for path in environment.get(TRAIL, "").split(":") if path]
    starts = {}
    for folder in environment.get("PATH", os.defpath).split(":"):
        path = os.path.abspath(os.path.join(folder, "goose"))
        if os.path.isfile(path) and os.access(path, os.X_OK):
            start = _start_of(path)
            if not (start.startswith(b"#!") and _CALLS_US.search(start)):
                starts[path] = start
    if not starts:
        return None
    path = min(starts, key=trail.count)
    if not starts[path].startswith(b"#!"):
        return Program(path, {})
    if len(trail) >= MAX_TRAIL:
        raise Refused(f"{path} keeps starting goosepen again; put the real Goose on PATH too")
    return Program(path, {TRAIL: ":".join([*trail, path])})


def _start_of(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(8192)
    except OSError:
        return b""


def become(program: Program, arguments: Sequence[str]) -> int:
    """Replace this process with Goose. Returns only on failure."""
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them from its start
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execve(program.path, [program.path, *arguments], {**os.environ, **program.variables})
    except OSError as error:
        say(f"cannot start Goose: {reason(error)}")
        return NOT_EXECUTABLE


def wait_for(program: Program, arguments: Sequence[str]) -> int:
    """Like `become`, for when goosepen has something to add once Goose has finished."""
    pid = os.fork()
    if pid == 0:
        os._exit(become(program, arguments))
    return shell_status(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
