"""A small event loop, since importing `asyncio` takes several times as long as starting Python.

A callback runs when its descriptor is ready. A coroutine waits with `await until(test)`, and goes
on once the test is true. The tests are tried again after every event.
"""

from __future__ import annotations

import select
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Coroutine, Generator
    from typing import Any

    Task = Coroutine[Any, Any, None]

NEVER = float("inf")


class until:
    """Awaiting it gives True, or False if `seconds` pass first."""

    def __init__(self, test: Callable[[], object], seconds: float = NEVER) -> None:
        self.test, self.deadline = test, time.monotonic() + seconds

    def __await__(self) -> Generator[until, None, bool]:
        while not self.test():
            if time.monotonic() >= self.deadline:
                return False
            yield self
        return True


class Loop:
    def __init__(self) -> None:
        self.readers: dict[int, Callable[[], object]] = {}
        self.writers: dict[int, Callable[[], object]] = {}
        self._tasks: dict[Task, until] = {}

    def start(self, task: Task) -> None:
        try:
            self._tasks[task] = task.send(None)
        except StopIteration:
            self._tasks.pop(task, None)

    async def all_of(self, tasks: list[Task]) -> None:
        for task in tasks:
            self.start(task)
        await until(lambda: not any(task in self._tasks for task in tasks))

    def run(self, task: Task) -> None:
        """Until that task has ended. An error in any task ends the loop."""
        self.start(task)
        while task in self._tasks:
            now = time.monotonic()
            due = [
                each for each, wait in self._tasks.items() if wait.test() or wait.deadline <= now
            ]
            for each in due:
                self.start(each)
            if not due:
                self._wait(min(wait.deadline for wait in self._tasks.values()) - now)

    def _wait(self, seconds: float) -> None:
        if sys.platform == "darwin":  # where `poll` does not take a terminal
            limit = None if seconds == NEVER else seconds
            readable, writable, _ = select.select(self.readers, self.writers, [], limit)
        else:
            poll = select.poll()
            for fd in self.readers:
                poll.register(fd, select.POLLIN)
            for fd in self.writers:
                poll.register(fd, select.POLLOUT | (select.POLLIN if fd in self.readers else 0))
            ready = poll.poll(None if seconds == NEVER else seconds * 1000)
            readable = [fd for fd, events in ready if events & ~select.POLLOUT]
            writable = [fd for fd, events in ready if events & ~select.POLLIN]
        calls = [(self.readers, fd, self.readers.get(fd)) for fd in readable]
        calls += [(self.writers, fd, self.writers.get(fd)) for fd in writable]
        for table, fd, callback in calls:
            if callback and table.get(fd) == callback:  # an earlier one may have closed it
                callback()
