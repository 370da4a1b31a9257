"""A session's questions. One is shown at a time, the same one twice is one, and silence is a no."""

from __future__ import annotations

import time
from collections.abc import Callable

from goosepen.base import wire
from goosepen.base.loop import Loop, until
from goosepen.helpers.asking.question import NOBODY, SECONDS, SILENCE, WITHDRAWN, Question

FAILED = "failed"
_MOST_IN_VAIN = 10  # prompts in one second that find nobody; a flood does not start one for each
_SPARE_SECONDS = 30  # for the prompt to carry out a yes


class Entry:
    def __init__(self, question: Question) -> None:
        self.question, self.answer, self.problem = question, "", ""
        self.wanted_by: list[Callable[[], bool]] = []

    @property
    def is_wanted(self) -> bool:
        return any(wants() for wants in self.wanted_by)


class Waiting:
    """`prompt` gives a line to a new process that asks the person. It ends when that is closed."""

    def __init__(self, loop: Loop, prompt: Callable[[], wire.Channel]) -> None:
        self._loop, self._prompt = loop, prompt
        self._entries: dict[object, Entry] = {}
        self._in_vain = [0.0] * _MOST_IN_VAIN  # when the latest of those ended

    def has(self, key: object) -> bool:
        return key in self._entries

    async def ask(self, key: object, question: Question, wants: Callable[[], bool]) -> Entry:
        """Once it has its answer. It is withdrawn when nobody `wants` that any more."""
        is_new = key not in self._entries
        entry = self._entries.setdefault(key, Entry(question))
        entry.wanted_by.append(wants)
        if is_new:
            self._loop.start(self._put(key, entry))
        await until(lambda: entry.answer)
        return entry

    async def _put(self, key: object, entry: Entry) -> None:
        def is_first() -> bool:
            return next(iter(self._entries)) == key

        await until(lambda: is_first() or entry.answer or not entry.is_wanted)
        if time.monotonic() < self._in_vain[0] + 1:
            entry.answer = entry.answer or NOBODY
        if entry.is_wanted and not entry.answer:
            await self._show(entry)
        entry.answer = entry.answer or WITHDRAWN
        del self._entries[key]

    async def _show(self, entry: Entry) -> None:
        line, readers = self._prompt(), self._loop.readers
        line.send("ask", entry.question)
        fd = line.fileno()
        readers[fd] = lambda: readers.pop(fd)
        in_time = await until(
            lambda: fd not in readers or not entry.is_wanted, SECONDS + _SPARE_SECONDS
        )
        if not in_time:
            entry.answer = SILENCE
        elif not readers.pop(fd, None):
            answer, problem, _ = line.receive()
            if answer == "heard":  # it is carrying that out, and can no longer be withdrawn
                readers[fd] = lambda: readers.pop(fd)
                await until(lambda: line.waiting or fd not in readers)
                answer, problem, _ = line.receive()
            entry.answer, entry.problem = answer or FAILED, "".join(problem)
        readers.pop(fd, None)
        line.socket.close()
        if entry.answer == NOBODY:
            self._in_vain = [*self._in_vain[1:], time.monotonic()]
        if entry.answer == SILENCE:  # the person is away, so the rest need not wait in turn
            for other in self._entries.values():
                other.answer = other.answer or SILENCE
