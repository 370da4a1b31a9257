"""From a session's name, or a pid, to the process that everything else descends from."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from goosepen.base.errors import Refused
from goosepen.helpers.journal import files, lines
from goosepen.policy.folders import Folders

if TYPE_CHECKING:
    from goosepen.tools.incident.system import System

_CONTAINERS = ("podman", "docker")


@dataclass(frozen=True)
class Target:
    pid: int
    started: int
    session: str | None = None  # None: goosepen did not start it
    name: str | None = None
    journal: str | None = None
    hosts: tuple[int, ...] = ()  # with --pid: the monitors of running sessions

    @property
    def key(self) -> str:
        return self.session or f"pid.{self.pid}.{self.started}"

    @property
    def label(self) -> str:
        return f"session {self.name or self.session}" if self.session else f"process {self.pid}"

    @property
    def words(self) -> str:
        """How a command names it."""
        return self.session or f"--pid {self.pid}"


def among(candidates: Iterable[Target], wanted: str | None) -> Target | None:
    """The one with this id, name or start of an id; with none, the only one."""
    near = []
    for found in candidates:
        if wanted is not None and wanted in (found.session, found.name, found.key):
            return found
        if wanted is None or (wanted and (found.session or "").startswith(wanted)):
            near.append(found)
    if len(near) > 1:
        names = ", ".join(each.name or each.words for each in near[:8])
        raise Refused(f"{len(near)} sessions are running or frozen ({names}); name one")
    return next(iter(near), None)


def session(wanted: str | None, folders: Folders, system: System) -> Target:
    if found := among(running(folders), wanted):
        return _checked(found, system)
    which = "" if wanted is None else f" with the id or name {wanted!r}"
    raise Refused(
        f"no session{which} is running; see `goosepen ps`, or use --pid for an agent that "
        "goosepen did not start"
    )


def process(pid: int, folders: Folders, system: System) -> Target:
    if pid == 1:
        raise Refused("--pid 1 would freeze the whole machine; name the agent's own process")
    if (started := system.started(pid)) is None:
        raise Refused(f"--pid {pid}: there is no such process")
    above = os.getpid()
    while above > 1:
        if above == pid:
            raise Refused(
                f"--pid {pid}: this command descends from that process, and would freeze itself; "
                "run it from another terminal"
            )
        above = system.parent_of(above)
    try:
        os.kill(pid, 0)
    except PermissionError:
        raise Refused(f"--pid {pid} is another user's; run this as that user, or as root") from None
    hosts = [each for each in running(folders) if system.is_monitor(each.pid, each.journal or "")]
    own = next((each for each in hosts if each.pid == pid), None)
    found = _in_reach(own) if own else Target(pid, started)
    return replace(found, started=started, hosts=tuple(each.pid for each in hosts))


def _checked(found: Target, system: System) -> Target:
    """The journal's pid counts only while that process is the session's monitor."""
    started = system.started(found.pid)
    if started is None or not system.is_monitor(found.pid, found.journal or ""):
        raise Refused(
            f"{found.label} has just ended, or runs in another container or on another machine; "
            "run this command where it was started"
        )
    return replace(_in_reach(found), started=started)


def _in_reach(found: Target) -> Target:
    with open(files.open_regular(found.journal or ""), "rb") as file:
        file.readline(lines.LONGEST_LINE)
        method = file.read(256).partition(b'"method":"')[2].partition(b'"')[0].decode("latin-1")
    if method in _CONTAINERS:
        raise Refused(
            f"{found.label} uses the {method} method, whose processes belong to {method} and "
            f"cannot be frozen or captured from here; use `{method} pause` or `{method} kill`"
        )
    return found


def running(folders: Folders) -> Iterator[Target]:
    """Latest first. Only the first members of the first line are read, which needs no parser."""
    folder = lines.folder_of(folders)
    try:
        names = sorted(os.listdir(folder), reverse=True)
    except (FileNotFoundError, NotADirectoryError):
        return
    for name in names:
        if not (its_id := files.session_of(name)):
            continue
        try:
            with open(files.open_regular(f"{folder}/{name}"), "rb", buffering=0) as file:
                head = file.read(512).decode("ascii") if files.is_held(file.fileno()) else ""
            if head:
                called, _, rest = head.partition(',"name":')[2].partition(',"pid":')
                given = None if called == "null" else called.strip('"')
                yield Target(int(rest.partition(",")[0]), 0, its_id, given, f"{folder}/{name}")
        except (OSError, ValueError):
            continue
