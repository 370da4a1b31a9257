"""Finding every process below a target, however fast they fork and end.

A listing of /proc is out of date before it has been read. So this also follows the kernel's count
of pids, looks at each new one, and stops only when the count has stood still over two looks.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterable
from typing import TYPE_CHECKING

from goosepen.tools.incident.freezing.members import HELPER, HOST, SUSPECT, Member, role_below
from goosepen.tools.incident.linux import procfs

if TYPE_CHECKING:
    from goosepen.tools.incident.freezing.target import Target


class Census:
    """`grip` gets each living member as it is found, parents first."""

    def __init__(
        self, target: Target, spared: Collection[int], grip: Callable[[Member], None]
    ) -> None:
        self.members: dict[int, Member] = {}
        self._target, self._spared, self._grip = target, spared, grip
        self._outside: set[int] = set()
        self._found = 0
        self._last = 0

    def begin(self) -> None:
        """Forget whatever pids may have been reused since."""
        self._last, self._outside = procfs.last_pid(), {0, *self._spared}
        for pid, member in list(self.members.items()):
            if not (stat := procfs.stat(pid)) or stat.started != member.started:
                del self.members[pid]
        self._look(self._target.pid)

    def chase(self, deadline: float) -> bool:
        """Returns whether it is sure that there was nothing new."""
        found, quiet = self._found, 0
        again: Iterable[int] = procfs.numbers("/proc")
        while quiet < 2:
            if time.monotonic() > deadline:
                return False
            last = procfs.last_pid()
            if last < self._last:  # the count has wrapped around
                self.begin()
                return False
            fresh = range(last, self._last, -1)
            self._outside.difference_update(fresh)
            # A pid is handed out a moment before its process can be seen.
            unseen = [pid for pid in fresh if not self._look(pid)]
            for pid in again:
                self._look(pid)
            again, quiet, self._last = unseen, 0 if fresh else quiet + 1, last
        return self._found == found

    def _look(self, pid: int) -> bool:
        """Returns whether it is there. Its ancestors are judged first."""
        line: list[tuple[int, procfs.Stat]] = []
        while pid not in self.members and pid not in self._outside:
            if (stat := procfs.stat(pid)) is None:
                if not line:
                    return False
                pid, before = line.pop()  # its parent has ended, so it has another by now
                if (stat := procfs.stat(pid)) and stat.parent == before.parent:
                    self._judge(pid, stat)  # or has one that /proc keeps from this user
                continue
            line.append((pid, stat))
            pid = 0 if pid == self._target.pid or stat.is_thread else stat.parent
        for pid, stat in reversed(line):
            self._judge(pid, stat)
        return True

    def _judge(self, pid: int, stat: procfs.Stat) -> None:
        target, parent = self._target, self.members.get(stat.parent)
        leader = self.members.get(stat.session)  # only a descendant can be in its session
        if stat.is_thread or not (parent or leader or pid == target.pid):
            self._outside.add(pid)
            return
        if pid == target.pid:
            if stat.started != target.started:
                self._outside.add(pid)
                return
            role = HOST if target.session else SUSPECT
        elif pid in target.hosts:
            role = HELPER
        elif parent:
            role = self._role(stat, parent)
        elif leader and leader.role == SUSPECT:
            role, parent = SUSPECT, leader
        else:
            self._outside.add(pid)
            return
        member = Member(pid, stat.parent, stat.started, stat.name, role).join(parent)
        member.was_stopped = stat.state == "T"
        self.members[pid] = member
        self._found += 1
        if not stat.is_dead:
            self._grip(member)

    def _role(self, stat: procfs.Stat, parent: Member) -> str:
        if parent.role == HELPER and (now := procfs.stat(parent.pid)) and now.name != parent.name:
            parent.name, parent.role = now.name, role_below(parent, now.name)  # it was still new
            parent.join(None)
        return role_below(parent, stat.name)
