"""Exports what is new in journals, a batch at a time.

A journal is opened only when it has changed, and read from where the output last got to. A line
that is not whole yet is left for the next look. If the bytes before that place are no longer the
ones that were exported, or a line breaks the chain, the export says so in an event of its own.
"""

import os
from collections.abc import Iterable, Iterator
from itertools import islice

from goosepen.base.errors import Refused, reason
from goosepen.base.messages import say
from goosepen.helpers.journal import files, lines
from goosepen.helpers.journal.reader import Reader
from goosepen.tools.export.events import Events
from goosepen.tools.export.outputs import Output, Position

_BATCH = 2 << 20  # bytes
_REWRITTEN = "or one before it was changed or removed after it had been exported"


class Export:
    def __init__(self, output: Output) -> None:
        self.found_altered = self.found_unreadable = False
        self._output = output
        self._seen: dict[str, object] = {}  # how each journal was when it was last read
        self._said: dict[str, str] = {}  # why one could not be read
        self._batch = bytearray()
        self._reached: dict[str, Position] = {}

    def look(self, paths: Iterable[str]) -> None:
        seen, self._seen = self._seen, {}
        for path in paths:
            # The output's errors end the export, so they are raised here and not in `_read`.
            for _ in self._read(path, seen.get(path)):
                self._flush()
        self._flush()

    def _flush(self) -> None:
        if self._reached:
            self._output.write(bytes(self._batch), self._reached)
            self._batch, self._reached = bytearray(), {}

    def _read(self, path: str, seen: object) -> Iterator[None]:
        """Yields whenever the batch is full."""
        try:
            facts = os.stat(path)
        except OSError as error:
            self._cannot_read(path, error)
            return
        now = (facts.st_ino, facts.st_size, facts.st_ctime_ns)
        if now != seen:
            position = self._output.position(os.path.basename(path))
            try:
                with Reader(path) as reader:
                    yield from self._add(reader, position, facts.st_uid)
            except (OSError, Refused) as error:
                self._cannot_read(path, error)
                return
        self._seen[path] = now

    def _cannot_read(self, path: str, error: Exception) -> None:
        if isinstance(error, FileNotFoundError):
            return  # pruned just now
        self.found_unreadable = True
        if self._said.get(path) != reason(error):
            self._said[path] = reason(error)
            say(reason(error))

    def _add(self, reader: Reader, position: Position, owner: int) -> Iterator[None]:
        events = Events(session_of(reader.path), owner)
        start, tail, is_altered = position, position.tail, position.is_altered
        if reader.bytes_before(position.offset, len(tail)) == tail:
            reader.place = position[:4]
        else:
            tail = b""
            for line in islice(reader.read(), position.lines):
                tail = line.raw or tail
            self._report(events, reader, position.lines, _REWRITTEN, position.tail.hex())
            is_altered = True
        try:
            for line in reader.read():
                if line.problem and not is_altered:
                    self._report(events, reader, line.number, line.problem, "")
                    is_altered = True
                if line.record is not None:
                    self._batch += events.line(line.record)
                tail = line.raw or tail
                if len(self._batch) >= _BATCH:
                    self._reach(reader, tail, is_altered, None)
                    yield
        finally:
            self._reach(reader, tail, is_altered, start)

    def _reach(self, reader: Reader, tail: bytes, is_altered: bool, start: Position | None) -> None:
        position = Position(*reader.place, tail[-lines.SEAL_LENGTH :], is_altered)
        if position != start:
            self._reached[os.path.basename(reader.path)] = position

    def _report(self, events: Events, reader: Reader, number: int, why: str, evidence: str) -> None:
        self.found_altered = True
        self._batch += events.altered(number, why, evidence)
        say(f"{reader.path}: line {number} {why}")


def session_of(path: str) -> str:
    """From the file's name. A journal that was renamed says it in its first line."""
    if session := files.session_of(path):
        return session
    with Reader(path) as reader:
        start = next((line.record for line in reader.read()), None) or {}
    return str(start.get("session", "unknown"))[:64]
