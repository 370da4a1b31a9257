"""The processes of a target, and which of them are goosepen's own.

A role follows from the parent's, and only a trusted process is believed about its name. So nothing
in a pen can pass for goosepen's own, whose memory holds the real secrets and is never captured.
"""

from __future__ import annotations

from typing import Any

HOST = "host"  # the monitor. It is left running, so the user's shell sees no stopped job
JOURNAL = "journal"  # it goes on too, and records the freeze
# The parent of every helper and pen. While it is held, the monitor can neither start nor end one,
# and none is ended because the monitor has died.
WATCHDOG = "watchdog"
FINISHER = "finisher"  # a helper that is stopped, but is left to finish its work after a kill
HELPER = "helper"  # a broker, and the like
GATE, INIT = "gate", "init"
SUSPECT = "suspect"

# How a process is held, firmest first.
CGROUP = "cgroup"
PTRACE = "ptrace"
TRACER = "its own tracer"  # it waits for a tracer, which is held too
SIGNAL = "SIGSTOP"  # which a timer of its own, or any outside process, can undo

# By their names, as the kernel cuts them.
_NAMED = {
    "goosepen-watch": WATCHDOG,
    "goosepen-journa": JOURNAL,
    "goosepen-guard": FINISHER,
    "goosepen-checkp": FINISHER,
    "goosepen-goose": FINISHER,
    "goosepen-limits": FINISHER,
    "goosepen-gate": GATE,
    "pen-init": INIT,
}

Socket = dict[str, Any]
Registers = list[tuple[int, dict[int, bytes]]]  # each thread's, by the type of their ELF note


class Member:
    def __init__(self, pid: int, parent: int, started: int, name: str, role: str) -> None:
        self.pid, self.parent, self.started, self.name, self.role = pid, parent, started, name, role
        self.first = 0  # the first process of the pen that it is in
        self.held = ""
        self.was_stopped = False  # before the freeze, and so it stays afterwards
        self.signalled = False  # it needs SIGCONT
        self.threads: list[int] = []

    def join(self, parent: Member | None) -> Member:
        self.first = self.pid if self.role == INIT else parent.first if parent else 0
        return self


def role_below(parent: Member, name: str) -> str:
    """The watchdog has a child of a pen's own only once init has died, and then kills it."""
    if parent.role in (INIT, SUSPECT):
        return SUSPECT
    role = _NAMED.get(name, HELPER)
    return HELPER if role == parent.role else role  # a new child still has its parent's name
