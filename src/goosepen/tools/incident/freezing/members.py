"""The processes of a target, and which of them are goosepen's own.

A role follows from the parent's, and only a trusted process is believed about its name. So nothing
in a pen can pass for goosepen's own, whose memory holds the real secrets and is never captured.
"""

from __future__ import annotations

HOST = "host"  # the session's. It is left running, so the user's shell sees no stopped job
HELPER = "helper"  # a dispatcher, a sibling's host, a broker
GATE, KEEPER, INIT = "gate", "keeper", "init"
SUSPECT = "suspect"

# How a process is held, firmest first.
CGROUP = "cgroup"
PTRACE = "ptrace"
TRACER = "its own tracer"  # it waits for a tracer, which is held too
SIGNAL = "SIGSTOP"  # which a timer of its own, or any outside process, can undo

_NAMED = {"pen-keeper": KEEPER, "goosepen-gate": GATE}
_BELOW_KEEPER = ("pen-init", "pen-keeper")  # before it has named itself


class Member:
    def __init__(self, pid: int, parent: int, started: int, name: str, role: str) -> None:
        self.pid, self.parent, self.started, self.name, self.role = pid, parent, started, name, role
        self.keeper = 0  # of the pen that it is in
        self.held = ""
        self.was_stopped = False  # before the freeze, and so it stays afterwards
        self.signalled = False  # it needs SIGCONT
        self.threads: list[int] = []

    def join(self, parent: Member | None) -> Member:
        self.keeper = self.pid if self.role == KEEPER else parent.keeper if parent else 0
        return self


def role_below(parent: Member, name: str) -> str:
    """A keeper has a child of the pen's own only once init has died, and then kills it."""
    if parent.role in (HOST, HELPER, GATE):
        return _NAMED.get(name, HELPER)
    return INIT if parent.role == KEEPER and name in _BELOW_KEEPER else SUSPECT
