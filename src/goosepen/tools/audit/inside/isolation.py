"""Running a check in a process of its own, so that a file which breaks it costs only that file."""

import os
import resource
import select
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NoReturn

from goosepen.tools.audit import wire
from goosepen.tools.audit.findings import Check, File, NotExamined

MOST_FAILURES = 64  # of one check
MAX_MEMORY = 3 << 30
MAX_BYTES = 32 << 20  # of one check's results

_GRACE = 1  # seconds past the deadline, for a check to hand over what it has
_OUT_OF_MEMORY = 3
_AT = b'["Working"'


@dataclass(frozen=True)
class Bounds:
    deadline: float
    patience: float  # seconds without progress


@dataclass(frozen=True)
class _Attempt:
    lines: list[bytes]
    failure: str  # empty if it finished
    path: str  # that it was working on


def run(
    stage: str, check: Check, files: Sequence[File], bounds: Bounds, tell: Callable[[bytes], None]
) -> Iterator[bytes]:
    """Yields its results as lines for the wire. `tell` is given its progress."""
    groups, failures, split = [list(files)], 0, False
    while groups:
        group = groups.pop()
        attempt = _attempt(stage, check, group, bounds, tell)
        rest = [file for file in group if file.path != attempt.path]
        failures += bool(attempt.failure)
        if not attempt.failure:
            yield from attempt.lines
        elif failures > MOST_FAILURES or time.monotonic() > bounds.deadline:
            yield from attempt.lines
            why = "too many files broke it" if failures > MOST_FAILURES else "the time ran out"
            yield wire.encode(NotExamined(".", f"the {stage} check did not finish: {why}"))
            return
        elif len(rest) < len(group) or len(group) == 1:
            path = attempt.path if len(rest) < len(group) else group[0].path
            yield wire.encode(NotExamined(path, f"the {stage} check {attempt.failure}"))
            if len(group) > 1:
                groups.append(rest)
        else:  # no one file is to blame yet
            if not split:
                split = True
                why = f"the {stage} check {attempt.failure}, so it took the files in parts"
                yield wire.encode(NotExamined(".", f"what passes between files: {why}"))
            groups += filter(None, (group[len(group) // 2 :], group[: len(group) // 2]))


def limit_memory() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if not 0 <= resource.getrlimit(resource.RLIMIT_DATA)[1] <= MAX_MEMORY:
        try:
            resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY, MAX_MEMORY))
        except (ValueError, OSError):
            if sys.platform != "darwin":  # which counts the address space that is reserved
                raise


def _attempt(
    stage: str, check: Check, files: list[File], bounds: Bounds, tell: Callable[[bytes], None]
) -> _Attempt:
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        os.close(reader)
        _be_check(stage, check, files, bounds, writer)
    os.close(writer)
    lines: list[bytes] = []
    rest, last, size, failure = b"", b"", 0, ""
    while not failure:
        wait = min(bounds.patience, bounds.deadline + _GRACE - time.monotonic())
        if wait <= 0 or not select.select([reader], [], [], wait)[0]:
            failure = f"made no progress in {bounds.patience:.0f} s"
        elif not (data := os.read(reader, 1 << 16)):
            break
        elif (size := size + len(data)) > MAX_BYTES:
            failure = f"had more than {MAX_BYTES >> 20} MiB of results"
        else:
            *whole, rest = (rest + data).split(b"\n")
            lines += (line + b"\n" for line in whole if not line.startswith(_AT))
            if at := [line for line in whole if line.startswith(_AT)]:
                tell((last := at[-1]) + b"\n")
    os.close(reader)
    if failure:
        os.kill(child, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status and not failure:
        failure = "ran out of memory" if status == _OUT_OF_MEMORY else "crashed"
    working = wire.decode(last) if last else None
    return _Attempt(lines, failure, working.path if isinstance(working, wire.Working) else "")


def _be_check(stage: str, check: Check, files: list[File], bounds: Bounds, fd: int) -> NoReturn:
    status = 1
    try:
        with open(fd, "wb") as stream:

            def progress(path: str) -> None:
                stream.write(wire.encode(wire.Working(stage, path)))
                stream.flush()

            limit_memory()
            for result in check(files, bounds.deadline, progress):
                stream.write(wire.encode(result))
        status = 0
    except MemoryError:
        status = _OUT_OF_MEMORY
    finally:
        os._exit(status)
