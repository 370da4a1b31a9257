"""What a sandboxed Goose keeps for one project: its sessions, logs and other state, and its /tmp.

Goose acts later on what it finds there (`--resume` starts the saved extension commands), so a
pen never gets the store of an unsandboxed Goose, or of a pen in another project.

A store is named after the path at which its project was first seen. Two links in the project's
folder lead on from there: `history` names the store, and `history-path` is the project's path as
the saved sessions have it. One Goose can open any of its sessions, so they share one /tmp.
"""

from __future__ import annotations

import os

from goosepen.base import projects
from goosepen.base.errors import Refused
from goosepen.base.messages import say
from goosepen.base.paths import entries, follow, read_link
from goosepen.helpers import storage
from goosepen.policy.model import WRITE, Rule
from goosepen.policy.rules import named

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.plan.goose.places import Places
    from goosepen.policy.folders import Folders
    from goosepen.policy.sources import Sources

_ORIGIN = "Goose's history for this project"
_SECONDS_TO_MOVE = 30
# Pens write this database, so only a pen opens it.
_MOVE_SESSIONS = """
import os, sqlite3, sys
data, old, new = sys.argv[1:]
if os.path.exists(path := data + "/sessions/sessions.db"):
    with sqlite3.connect(path, timeout=20) as sessions:
        sessions.execute(
            "UPDATE sessions SET working_dir = :new || substr(working_dir, length(:old) + 1)"
            " WHERE substr(working_dir || '/', 1, length(:old) + 1) = :old || '/'",
            {"old": old, "new": new},
        )
"""


def store(folders: Folders, project: str) -> str:
    """Changes nothing."""
    root = f"{follow(folders.own_data)[0]}/goose/v1"
    own = projects.find(folders.own_state, project) if os.path.isdir(project) else None
    if own and (name := read_link(f"{own}/history")):
        return f"{root}/{name}"
    label = "".join(c if c.isalnum() and c.isascii() else "-" for c in os.path.basename(project))
    name = f"{label[:40]}-{projects.digest(project)}"
    if own and any(read_link(f"{f}/history") == name for f in projects.listed(folders.own_state)):
        name = f"{label[:40]}-{projects.digest(own)}"  # another project was here, and has moved
    return f"{root}/{name}"


def temporary(folders: Folders, project: str) -> str | None:
    """The folder whose `shared` is the sessions' /tmp, if the project has one."""
    own = projects.find(folders.own_state, project) if os.path.isdir(project) else None
    return f"{own}/tmp" if own else None


class History:
    """A project's history and /tmp, in use for one session."""

    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._locks: list[int] = []
        self._before: dict[str, int] = {}
        self.folder = self.tmp = ""

    def open(self, places: Places) -> list[Rule]:
        """Make them if they are new. Returns the rules that show the history where Goose looks."""
        folders, project = self._sources.folders, self._sources.project
        own = projects.claim(folders.own_state, project)
        self.folder, self.tmp = store(folders, project), f"{own}/tmp"
        self._locks += [storage.hold(self.folder), storage.hold(self.tmp)]
        self._before = self._in_tmp()
        found = []
        for name, place in (("data", places.data), ("state", places.state)):
            os.makedirs(f"{self.folder}/{name}", mode=0o700, exist_ok=True)
            found.append(named(WRITE, place, _ORIGIN).replace(source=f"{self.folder}/{name}"))
        if not os.path.islink(f"{own}/history"):
            projects.link(f"{own}/history", os.path.basename(self.folder))
        saved = read_link(f"{own}/history-path")
        if saved != project and (saved is None or self._move_sessions(saved)):
            projects.link(f"{own}/history-path", project)
        return found

    def close(self) -> None:
        if self._locks and self._in_tmp().items() - self._before.items():
            say(f"what the session left in /tmp is kept in {self.tmp}/shared")
        while self._locks:
            os.utime(lock := self._locks.pop())
            os.close(lock)

    def _in_tmp(self) -> dict[str, int]:
        """When each entry last changed, but for those that programs make for themselves."""
        found = {}
        for entry in entries(f"{self.tmp}/shared"):
            try:
                if not entry.name.startswith("."):
                    found[entry.name] = entry.stat(follow_symlinks=False).st_mtime_ns
            except OSError:
                pass  # another session has removed it
        return found

    def _move_sessions(self, old: str) -> bool:
        """Goose saves each session's working folder, and runs a resumed one's commands there."""
        from goosepen.plan.supply import reading

        python, data = reading.own_python(), f"{reading.INSIDE}/data"
        policy = reading.policy(self._sources, reading.needed_by(python), {}, _SECONDS_TO_MOVE)
        policy = policy.with_rules([Rule(WRITE, data, _ORIGIN, source=f"{self.folder}/data")])
        command = [python, "-IS", "-c", _MOVE_SESSIONS, data, old, self._sources.project]
        try:
            list(reading.lines(policy, command, 0))
        except Refused as error:
            say(f"Goose's saved sessions still name {old} as their folder: {error}")
            return False
        return True
