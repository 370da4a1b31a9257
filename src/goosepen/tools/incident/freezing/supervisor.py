"""The process that keeps a suspect frozen. It outlasts the command that starts it.

A ptrace stop holds only while the tracer lives, so the tracer does nothing else: no capture, with
its libraries and its disk, can take it down.
"""

from __future__ import annotations

import marshal
import os
import select
import signal
import socket
import time
from typing import TYPE_CHECKING, Any

from goosepen.base.errors import Refused, reason
from goosepen.helpers.journal.lines import now
from goosepen.tools.incident.freezing.members import (
    FINISHER,
    HOST,
    JOURNAL,
    SUSPECT,
    WATCHDOG,
    Member,
)

if TYPE_CHECKING:
    from goosepen.tools.incident.freezing.target import Target
    from goosepen.tools.incident.system import Freezer

STATE, REGISTERS, RESUME, KILL = "state", "registers", "resume", "kill"
_REQUEST_SECONDS = 5
_DYING_SECONDS = 10
_BY_JOURNAL = (
    "some processes count as goosepen's own since they have a session's journal, and are neither "
    "held firmly nor captured. One with no sandbox could forge that; root's capture is not misled"
)


def send(connection: socket.socket, value: Any) -> None:
    connection.sendall(marshal.dumps(value))
    connection.shutdown(socket.SHUT_WR)


def receive(connection: socket.socket) -> Any:
    """Both ends are the user's own processes: no pen sees the folder that the socket is in."""
    return marshal.loads(b"".join(iter(lambda: connection.recv(1 << 16), b"")))


class Supervisor:
    def __init__(self, target: Target, freezer: Freezer, listener: socket.socket) -> None:
        self._target, self._freezer, self._listener = target, freezer, listener
        self._facts: dict[str, Any] = {"frozen": None, "cut": None, "sockets": []}
        self._done = False

    def run(self) -> None:
        self._attempt(self._take_hold)
        waiting = select.poll()
        waiting.register(self._listener, select.POLLIN)
        seconds = _REQUEST_SECONDS * 1.0
        while not self._done:
            if waiting.poll(seconds * 1000):
                self._attempt(self._answer)
            elif not self._suspects():
                self._attempt(self._resume)
                self._done = True
            if not self._done:
                seconds = self._attempt(self._freezer.watch) or 1
        self._listener.close()
        self._freezer.finish()

    def _attempt(self, step: Any) -> Any:
        """No fault may end this process, which would end the freeze."""
        try:
            return step()
        except Exception as error:
            if (note := f"the supervisor met a fault: {reason(error)}") not in self._freezer.notes:
                self._freezer.notes.append(note)
            return None

    def _take_hold(self) -> None:
        self._freezer.freeze()
        self._facts["frozen"] = now()
        self._facts["sockets"] = self._attempt(self._freezer.cut) or []
        self._facts["cut"] = now()
        self._freezer.secure()
        members = self._freezer.members
        if any(pid in members and members[pid].role != SUSPECT for pid in self._target.hosts):
            self._freezer.notes.append(_BY_JOURNAL)

    def _answer(self) -> None:
        connection = socket.socket(fileno=self._listener._accept()[0])  # type: ignore[attr-defined]
        try:
            connection.settimeout(_REQUEST_SECONDS)
            verb, argument = receive(connection)
            answer: tuple[str | None, object]
            try:
                answer = (None, self._obey(verb, argument))
            except Exception as error:
                answer = (reason(error), None)
            send(connection, answer)
        except (OSError, EOFError):
            pass  # the command was interrupted
        finally:
            connection.close()

    def _obey(self, verb: str, argument: Any) -> object:
        if verb == STATE:
            freezer = self._freezer
            members = [vars(m) for m in freezer.members.values() if freezer.alive(m)]
            state = {"target": vars(self._target), "supervisor": os.getpid(), "members": members}
            return {**state, **self._facts, "notes": freezer.notes, "slips": freezer.slips}
        if verb == REGISTERS:
            return self._freezer.registers(argument)
        if verb not in (RESUME, KILL):
            raise Refused("another version of goosepen froze it; use that one")
        count = len(self._suspects())
        left = self._kill(argument) if verb == KILL else []
        self._resume()
        return count, left

    def _suspects(self) -> list[Member]:
        members = self._freezer.members.values()
        return [
            member for member in members if member.role == SUSPECT and self._freezer.alive(member)
        ]

    def _resume(self) -> None:
        self._freezer.thaw()
        for member in reversed(self._freezer.members.values()):
            if member.role not in (SUSPECT, HOST):
                self._freezer.send(member, signal.SIGCONT)
        self._done = True

    def _kill(self, grace: float | None) -> list[int]:
        """Returns the pids of those that the kernel has not ended yet."""
        freezer = self._freezer
        if grace:
            for member in self._suspects():
                freezer.send(member, signal.SIGTERM)
            freezer.thaw()
            self._wait(grace)
            freezer.freeze()
            freezer.cut()
        # A process is let go when its tracer dies, and continued when its parent does. A gate or a
        # broker would go on to serve what the suspect had asked for.
        latest_first = reversed(freezer.members.values())
        for member in sorted(latest_first, key=lambda m: (m.role != SUSPECT, not m.signalled)):
            if member.role not in (HOST, JOURNAL, WATCHDOG, FINISHER):
                freezer.send(member, signal.SIGKILL)
        return self._wait(_DYING_SECONDS)

    def _wait(self, seconds: float) -> list[int]:
        deadline = time.monotonic() + seconds
        while (left := self._suspects()) and time.monotonic() < deadline:
            time.sleep(0.01)
        return [member.pid for member in left]
