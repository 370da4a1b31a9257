"""Holding every thread of a suspect, each in the firmest way that the kernel allows.

ptrace comes first: it is quick, no signal undoes it, no parent hears of it, and it gives the
registers. A cgroup, where one can be made, then holds even if this process is killed. goosepen's
own processes get SIGSTOP, so that no time limit and no dying monitor ends a frozen pen. The
watchdog is traced as well, since `fg`, or the monitor's death, continues its whole process group.
"""

from __future__ import annotations

import os
import signal
import threading
import time
from collections.abc import Collection
from typing import TYPE_CHECKING

from goosepen.backends.linux import kernel
from goosepen.tools.incident.freezing.members import (
    CGROUP,
    GATE,
    HOST,
    JOURNAL,
    PTRACE,
    SIGNAL,
    SUSPECT,
    TRACER,
    WATCHDOG,
    Member,
    Registers,
    Socket,
)
from goosepen.tools.incident.linux import calls, gates, procfs, sockets
from goosepen.tools.incident.linux.census import Census
from goosepen.tools.incident.linux.cgroup import FrozenGroups

if TYPE_CHECKING:
    from goosepen.tools.incident.freezing.target import Target

SETTLE_SECONDS = 5
_WATCH_SECONDS, _WATCH_WEAK_SECONDS = 0.25, 0.02
_ROUNDS_FOR_THREADS = 8  # then SIGSTOP, which no thread can outrun by making another
_MOST_FULL_REGISTERS = 1000  # threads; each takes up to 11 KiB
_UNSETTLED = "some processes had not come to rest, so the freeze may be incomplete"
_WOKEN = "some processes wake up from SIGSTOP, and run until they are stopped again"


class Freezer:
    def __init__(self, target: Target, spared: Collection[int]) -> None:
        kernel.set_name(b"goosepen-freeze")
        self._census = Census(target, spared, self._grip)
        self.members = self._census.members
        self.notes: list[str] = []
        self.slips = False
        self._key = target.key
        self._groups: FrozenGroups | None = None
        self._seized: set[int] = set()
        self._looks: dict[int, tuple[str, ...]] = {}  # the last at each thread that is not seized
        self._rounds: dict[int, int] = {}  # in which each process had new threads
        self._in_kernel = False  # a thread is held, but may yet finish a fork
        threading.Thread(target=_keep_reaping, daemon=True).start()

    def freeze(self) -> None:
        deadline = time.monotonic() + SETTLE_SECONDS
        self._census.begin()
        self._census.chase(deadline)
        while not (self._are_still() & self._census.chase(deadline)):
            if time.monotonic() > deadline:
                self._note(_UNSETTLED)
                self.slips = True
                return
            os.sched_yield()

    def cut(self) -> list[Socket]:
        try:
            return sockets.cut(self._living(SUSPECT), self._note)
        finally:
            gates.close(self._living(GATE), self.send, self._note)

    def secure(self) -> None:
        for watchdog in self._living(WATCHDOG):
            calls.outlive_tracer(watchdog.pid)
        for member in self._living(SUSPECT):
            if member.held == CGROUP or self._cgroup().add(member.pid):
                member.held = CGROUP
                for thread in self._seized.intersection(member.threads):
                    calls.outlive_tracer(thread)
            elif member.held == SIGNAL:
                self._note(
                    "some processes could be neither traced nor put in a cgroup. SIGSTOP holds "
                    "them, which a timer of their own can undo; as root, the hold is firm"
                )

    def watch(self) -> float:
        for gate in self._living(GATE):
            self.send(gate, signal.SIGSTOP)
        if not self._are_still() or self._in_kernel:
            self.freeze()
        weak = any(member.held in (SIGNAL, TRACER) for member in self.members.values())
        return _WATCH_WEAK_SECONDS if weak else _WATCH_SECONDS

    def registers(self, pid: int) -> Registers:
        return [
            (thread, calls.registers(thread, everything=number < _MOST_FULL_REGISTERS))
            for number, thread in enumerate(self.members[pid].threads)
        ]

    def alive(self, member: Member) -> bool:
        stat = procfs.stat(member.pid)
        return stat is not None and stat.started == member.started and not stat.is_dead

    def send(self, member: Member, number: int) -> None:
        try:
            pidfd = kernel.pidfd_open(member.pid)
        except OSError:
            return
        try:
            if self.alive(member):
                kernel.pidfd_send_signal(pidfd, number)
        except PermissionError:
            self._note(f"process {member.pid} is another user's, and is not held")
        except ProcessLookupError:
            pass
        finally:
            os.close(pidfd)

    def thaw(self) -> None:
        calls.reap()
        self._looks.clear()
        if self._groups:
            self._groups.remove()
        for member in self.members.values():
            if member.role == SUSPECT:
                if member.signalled and not member.was_stopped:
                    self.send(member, signal.SIGCONT)
                member.held, member.signalled = "", False
        self._detach()

    def finish(self) -> None:
        """A thread that waits in vfork can be let go only once it has come back from there."""
        while self._seized:
            time.sleep(0.01)
            self._detach()
        if self._groups:
            self._groups.remove()

    def _detach(self) -> None:
        me = str(os.getpid())
        self._seized = {
            thread
            for thread in self._seized
            if not calls.detach(thread) and procfs.status(thread).get("TracerPid") == me
        }

    def _grip(self, member: Member) -> None:
        if member.role == SUSPECT:
            self._seize(member, member.pid)
        elif member.role not in (HOST, JOURNAL, GATE):  # a gate has its connections to cut first
            if member.role == WATCHDOG:
                self._seize(member, member.pid)
            self.send(member, signal.SIGSTOP)

    def _seize(self, member: Member, thread: int) -> bool:
        if not calls.seize(thread):
            return False
        self._seized.add(thread)
        if self.alive(member) and os.path.exists(f"/proc/{member.pid}/task/{thread}"):
            member.held = member.held or PTRACE
            return True
        for _ in range(100):  # it has ended, and its id may be a stranger's by now
            if calls.detach(thread) or not (stat := procfs.stat(thread)) or stat.is_dead:
                break
            time.sleep(0.001)
        return False

    def _are_still(self) -> bool:
        self._in_kernel = False
        still = [self._is_still(member) for member in list(self.members.values())]
        return all(still)

    def _is_still(self, member: Member) -> bool:
        """Whatever is not is gripped again."""
        stat = procfs.stat(member.pid)
        if not stat or stat.started != member.started or stat.is_dead:
            return True
        if member.role != SUSPECT:
            if member.role in (HOST, JOURNAL, GATE) or stat.state in "TtD":
                return True
            self._grip(member)
            return False
        threads = procfs.numbers(f"/proc/{member.pid}/task") if stat.threads > 1 else [member.pid]
        if threads != member.threads:
            member.threads = threads
            self._rounds[member.pid] = self._rounds.get(member.pid, 0) + 1
            if self._rounds[member.pid] > _ROUNDS_FOR_THREADS:
                self._stop(member)
        still = [calls.is_stopped(thread) or self._hold(member, thread) for thread in threads]
        after = procfs.stat(member.pid)
        return all(still) and after is not None and after.threads == len(threads)

    def _hold(self, member: Member, thread: int) -> bool:
        """For a thread that is not in this process's stop. Returns whether it is still anyway."""
        if self._seize(member, thread) or not (status := procfs.status(thread)).get("State"):
            return False
        state, tracer = status["State"][0], int(status["TracerPid"])
        if state in "ZX":
            return True
        if tracer == os.getpid():  # it stops as it leaves the kernel; in vfork, that may be never
            self._in_kernel |= state == "D"
            return state == "D"
        if member.held == CGROUP or self._cgroup().add(member.pid):
            member.held = CGROUP
            return self._cgroup().are_frozen()
        by_member = tracer and int(procfs.status(tracer).get("Tgid", 0)) in self.members
        member.held = TRACER if by_member and member.held != SIGNAL else SIGNAL
        if state not in "Tt":
            member.signalled = True
            try:
                calls.signal_thread(member.pid, thread, signal.SIGSTOP)
            except PermissionError:
                self._note(f"process {member.pid} is another user's, and is not held")
                return True
            except ProcessLookupError:
                return False
        # Two that trace each other could take turns, so it must not have run since the last look.
        look = (state, status["voluntary_ctxt_switches"], status["nonvoluntary_ctxt_switches"])
        before, self._looks[thread] = self._looks.get(thread), look
        self._in_kernel |= state == "D"
        if before and before[0] == "T" and state in "RS":
            self._note(_WOKEN)
            self.slips = True
        return state in "TtD" and look == before

    def _stop(self, member: Member) -> None:
        member.signalled = True
        self.send(member, signal.SIGSTOP)

    def _cgroup(self) -> FrozenGroups:
        if self._groups is None:
            self._groups = FrozenGroups(self._key)
        return self._groups

    def _living(self, role: str) -> list[Member]:
        return [m for m in self.members.values() if m.role == role and self.alive(m)]

    def _note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


def _keep_reaping() -> None:
    """In a thread: seizing waits for an exec, which waits for the threads that it has ended."""
    while True:
        time.sleep(0.1)
        calls.reap()
