"""What incident response needs from the operating system, and which module provides it."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Protocol

from goosepen.tools.incident.freezing.members import Member, Registers, Socket

if TYPE_CHECKING:
    from goosepen.tools.incident.freezing.target import Target
    from goosepen.tools.incident.scene import Collector, Scene


class Freezer(Protocol):
    """Holds one target's processes. It lives in the supervisor."""

    members: dict[int, Member]
    notes: list[str]  # where it falls short
    slips: bool  # a suspect has been seen to run in spite of it

    def freeze(self) -> None:
        """Returns once nothing of the suspect runs, or with a note that says otherwise."""

    def cut(self) -> list[Socket]:
        """Record the sockets, cut them, and close the gates."""

    def secure(self) -> None:
        """Whatever makes the freeze firmer, but takes too long to come before `cut`."""

    def watch(self) -> float:
        """Stop again what has woken. Returns the seconds until the next look."""

    def registers(self, pid: int) -> Registers: ...

    def alive(self, member: Member) -> bool: ...

    def send(self, member: Member, number: int) -> None:
        """Signal a member, and never a later process with its pid."""

    def thaw(self) -> None:
        """Let the suspect's processes go. goosepen's own stay stopped."""

    def finish(self) -> None:
        """The supervisor's last act."""


class System(Protocol):
    NAME: str

    def started(self, pid: int) -> int | None:
        """What tells a process from a later one with its pid. None if there is none."""

    def parent_of(self, pid: int) -> int: ...

    def is_monitor(self, pid: int, journal: str) -> bool:
        """Whether the process that writes `journal` is a child of this one's watchdog."""

    def freezer(self, target: Target, spared: Collection[int]) -> Freezer: ...

    def leave_no_core(self) -> None:
        """If this process or a child crashes: theirs would be plain text."""

    def examine(self, scene: Scene) -> Sequence[Collector]:
        """What collects all about the scene's processes. The first learns their secrets."""


def has_proc() -> bool:
    return sys.platform == "linux" and os.path.exists("/proc/self/stat")


def choose() -> System:
    if has_proc():
        from goosepen.tools.incident import linux

        return linux
    from goosepen.tools.incident import portable

    return portable
