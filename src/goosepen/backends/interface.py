"""What the host knows of a method, and of a pen, whichever method made it."""

from __future__ import annotations

from goosepen.base.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Protocol

    from goosepen.policy.model import Policy
else:
    Protocol = object

# What a pen reports. Each comes with a text.
STOPPED = "stopped"  # the signal that stopped the command
ENDED = "ended"  # the command's exit status, or minus the signal that killed it
INTERRUPTED = "interrupted"  # it was Ctrl-C, typed at the terminal, that killed it
NOT_STARTED = "not-started"  # the errno from exec
OUT_OF_TIME = "out-of-time"
FAILED = "failed"  # why the pen could not be made, or had to be ended
TRACED = "traced"  # something that the tracer saw
GUARDED = "guarded"  # what the guard did, which the user is told at once
NOTE = "note"  # something to tell the user once the command has ended


class Job(Record):
    """How the command takes part in the caller's job control."""

    own_group: bool  # else it stays in goosepen's process group
    terminal: int | None  # a descriptor of the controlling terminal
    foreground: bool
    ignored: tuple[int, ...]  # signals that the command starts out ignoring


class Door(Record):
    """How the gate comes to have sockets in the pen's own network."""

    addresses: tuple[tuple[str, int], ...]  # where the pen finds the gate
    channel: int  # a unix socket to the gate, which the command never holds


class Pen(Protocol):
    """A running pen."""

    pid: int  # of the process that all of the pen descends from

    def fileno(self) -> int:
        """Readable when `reports` will not block."""

    def reports(self) -> list[tuple[str, str]] | None:
        """None once the pen is gone."""

    def send_signal(self, number: int) -> None:
        """Pass on a signal that goosepen got."""

    def resume(self, *, foreground: bool) -> None: ...

    def close(self) -> list[tuple[str, str]]:
        """Clean up once the pen is gone. Returns its last reports."""


class Start(Record):
    """All that a method is given. The command runs on the caller's descriptors 0, 1 and 2."""

    policy: Policy
    command: Sequence[str]
    job: Job
    door: Door | None
    owners: Sequence[int]  # the pen ends when the caller, or any of these processes, does
    passed: Sequence[int]  # descriptors for the command to inherit, which the method closes


class Method(Protocol):
    """A way to make pens. Its package has a module `method`, with a function of that name."""

    name: str
    mounts: bool  # whether a pen can find something else at a path than the user does
    traces: bool  # whether it can tell what a pen was refused

    def lacks(self, policy: Policy | None) -> dict[str, str]:
        """The guarantees that it does not fully give here, each with the difference in words.

        With a policy, only those that matter to it.
        """

    def plan(self, policy: Policy) -> tuple[Policy, list[str]]:
        """The policy with what this machine adds, and what would be done to enforce it.

        Changes nothing. Raises Refused if writes, reads or network cannot be limited as asked.
        """

    def start(self, start: Start) -> Pen:
        """The calling process has one thread."""
