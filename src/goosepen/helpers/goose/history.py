"""What a sandboxed Goose keeps for one project: its sessions, logs and other state, and its /tmp.

Goose acts later on what it finds there (`--resume` starts the saved extension commands), so a
pen never gets the store of an unsandboxed Goose, or of a pen in another project.

A store is named after the path at which its project was first seen. Two links in the project's
folder lead on from there: `history` names the store, and `history-path` is the project's path as
the saved sessions have it. One Goose can open any of its sessions, so they share one /tmp.
"""

import os
import select

from goosepen.base import projects, wire
from goosepen.base.messages import say
from goosepen.base.paths import entries, follow, read_link
from goosepen.base.portable import watch_end
from goosepen.helpers import storage
from goosepen.policy.folders import Folders

_ORPHANED_SECONDS = 90


def wait_for_agent(monitor: wire.Channel) -> None:
    """Until its pen has ended, or it is known that none will start."""
    kind, values, _ = monitor.receive()
    if kind == "agent" and values[0]:
        ended = watch_end(values[0])
        if not monitor.receive()[0]:  # it has been killed
            select.select([ended], [], [], _ORPHANED_SECONDS)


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

    def __init__(self, folders: Folders, project: str) -> None:
        self._folders, self._project = folders, project
        self._locks: list[int] = []
        self._before: dict[str, int] = {}
        self.folder = self.tmp = ""

    def open(self) -> str | None:
        """Make them if they are new. Returns the project's path, as the saved sessions have it."""
        folders, project = self._folders, self._project
        own = projects.claim(folders.own_state, project)
        self.folder, self.tmp = store(folders, project), f"{own}/tmp"
        self._locks += [storage.hold(self.folder), storage.hold(self.tmp)]
        self._before = self._in_tmp()
        for path in (f"{self.folder}/data", f"{self.folder}/state"):
            os.makedirs(path, mode=0o700, exist_ok=True)
        for path in (f"{self.tmp}/shared", f"{self.tmp}/agent", f"{self.tmp}/files"):
            os.makedirs(path, mode=0o700, exist_ok=True)
            os.chmod(path, 0o700)  # an earlier pen may have locked it
        if not os.path.islink(f"{own}/history"):
            projects.link(f"{own}/history", os.path.basename(self.folder))
        if (saved := read_link(f"{own}/history-path")) is None:
            projects.link(f"{own}/history-path", project)
        return saved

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
