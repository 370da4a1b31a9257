"""Incident response with only `ps` and signals, as on macOS. This module is a `system.System`."""

from __future__ import annotations

import calendar
import contextlib
import os
import resource
import signal
import subprocess
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from goosepen.base.errors import Refused, reason
from goosepen.tools.incident.freezing.members import (
    FINISHER,
    HOST,
    SIGNAL,
    SUSPECT,
    WATCHDOG,
    Member,
    Registers,
    Socket,
)
from goosepen.tools.incident.freezing.target import Target

if TYPE_CHECKING:
    from goosepen.tools.incident.scene import Collector, Scene

NAME = "portable"
_PS = (
    "/bin/ps",
    "-A",
    *("-o", "pid=", "-o", "ppid=", "-o", "state="),
    *("-o", "lstart=", "-o", "ucomm="),
)
_SETTLE_SECONDS, _WATCH_SECONDS, _FRESH_SECONDS = 5, 0.5, 0.05
_ROLE_BELOW = {HOST: WATCHDOG, WATCHDOG: FINISHER}
_NEEDS_LINUX = "goosepen can take this only on Linux"
_LACKING = {
    "memory": "memory and registers",
    "processes": "environments and command lines",
    "details": "maps, descriptors and capabilities",
    "programs": "executables and libraries",
    "deleted files": "deleted files",
    "sockets": "sockets",
}


@dataclass(frozen=True)
class _Row:
    parent: int
    state: str
    started: int
    name: str


def _table() -> dict[int, _Row]:
    try:
        listing = subprocess.run(
            _PS, capture_output=True, check=True, env={"LC_ALL": "C", "TZ": "UTC0"}
        )
    except (OSError, subprocess.CalledProcessError) as error:
        raise Refused(f"cannot list the processes: {reason(error)}") from None
    found = {}
    for line in os.fsdecode(listing.stdout).split("\n"):
        with contextlib.suppress(ValueError):
            pid, parent, state, _, month, day, clock, year, *name = line.split()
            moment = time.strptime(f"{month} {day} {clock} {year}", "%b %d %H:%M:%S %Y")
            if state[0] != "Z":
                row = _Row(int(parent), state[0], calendar.timegm(moment), " ".join(name))
                found[int(pid)] = row
    return found


def started(pid: int) -> int | None:
    return row.started if (row := _table().get(pid)) else None


def parent_of(pid: int) -> int:
    return row.parent if (row := _table().get(pid)) else 0


def is_monitor(pid: int, journal: str) -> bool:
    """That cannot be asked here. But a monitor is older than its journal, and no later process."""
    try:
        return (moment := started(pid)) is not None and os.stat(journal).st_mtime >= moment - 1
    except OSError:
        return False


class Freezer:
    """Names say nothing here. A session's first three generations are goosepen's own."""

    def __init__(self, target: Target, spared: Collection[int]) -> None:
        self.members: dict[int, Member] = {}
        self.notes = [
            "SIGSTOP holds the processes, which one that has left the tree escapes",
            "connections are not cut on this system: what is queued in them is still sent",
        ]
        self.slips = False
        self._target, self._spared = target, spared
        self._rows: dict[int, _Row] = {}
        self._looked = 0.0

    def freeze(self) -> None:
        deadline = time.monotonic() + _SETTLE_SECONDS
        while self._sweep():
            if time.monotonic() > deadline:
                if (note := "some processes had not come to rest") not in self.notes:
                    self.notes.append(note)
                self.slips = True
                return

    def _sweep(self) -> bool:
        """Returns whether anything was new, or running."""
        rows, target, busy = self._look(), self._target, False
        below: dict[int, list[int]] = {}
        for pid, row in rows.items():
            below.setdefault(row.parent, []).append(pid)
        waiting = [pid for pid, member in self.members.items() if self.alive(member)]
        if target.pid in rows and rows[target.pid].started == target.started:
            waiting.append(target.pid)
        seen = {*self._spared}
        for pid in waiting:  # it grows, so that parents come first and never hear of a stop
            if pid in seen:
                continue
            seen.add(pid)
            row, member = rows[pid], self.members.get(pid)
            if member is None or member.started != row.started:
                role = self._role(pid, row)
                self.members[pid] = member = Member(pid, row.parent, row.started, row.name, role)
                member.was_stopped, busy = row.state == "T", True
            if member.role != HOST:
                member.held = SIGNAL
                if row.state != "T":
                    self._kill(pid, signal.SIGSTOP)
                    busy = True
            waiting += below.get(pid, ())
        return busy

    def _role(self, pid: int, row: _Row) -> str:
        if pid == self._target.pid:
            return HOST if self._target.session else SUSPECT
        parent = self.members.get(row.parent)
        return _ROLE_BELOW.get(parent.role, SUSPECT) if parent else SUSPECT

    def cut(self) -> list[Socket]:
        return []

    def secure(self) -> None:
        pass

    def watch(self) -> float:
        self.freeze()
        return _WATCH_SECONDS

    def registers(self, pid: int) -> Registers:
        return []

    def alive(self, member: Member) -> bool:
        if time.monotonic() - self._looked > _FRESH_SECONDS:
            self._look()
        return (row := self._rows.get(member.pid)) is not None and row.started == member.started

    def send(self, member: Member, number: int) -> None:
        if self.alive(member):
            self._kill(member.pid, number)

    def thaw(self) -> None:
        for member in reversed(self.members.values()):
            if member.role == SUSPECT and not member.was_stopped:
                self.send(member, signal.SIGCONT)

    def finish(self) -> None:
        pass

    def _look(self) -> dict[int, _Row]:
        self._rows, self._looked = _table(), time.monotonic()
        return self._rows

    def _kill(self, pid: int, number: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


freezer = Freezer


def leave_no_core() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def examine(scene: Scene) -> Sequence[Collector]:
    from goosepen.tools.incident.scene import Collector

    scene.lost.update(each.pid for each in scene.suspects)
    for name, value in scene.ledger.secrets_in(os.environ).items():
        scene.ledger.know(name, value, trusted=True)
    return [
        Collector(kind, partial(scene.miss, what, _NEEDS_LINUX)) for kind, what in _LACKING.items()
    ]
