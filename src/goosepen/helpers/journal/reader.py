"""Reading a journal line by line, in bounded memory, and checking its chain on the way."""

import json
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from goosepen.base.errors import Refused
from goosepen.helpers.journal import files, lines

INTACT, ALTERED, RUNNING, UNFINISHED, TORN = "intact", "altered", "running", "unfinished", "torn"
_CHUNK = 16 << 10
_PAUSE = 0.05  # seconds between looks at a running session's journal


@dataclass(frozen=True)
class Line:
    number: int  # from 1
    raw: bytes
    record: dict[str, Any] | None  # None if it is not one
    problem: str | None  # why goosepen cannot have written it here


@dataclass(frozen=True)
class Verdict:
    state: str
    records: int  # how many are sound, from the first
    hash: str  # of the last of those
    detail: str


class Reader:
    def __init__(self, path: str) -> None:
        self.path = path
        self.ended = False  # the last record has been read
        self.torn = False  # there are bytes after the last whole line
        self._fd = files.open_regular(path)
        self._offset, self._count, self._hash = 0, 0, b""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._fd)

    def is_running(self) -> bool:
        return files.is_held(self._fd)

    @property
    def place(self) -> tuple[int, int, bytes, bool]:
        """How far it has read. Another reader of the file can go on from there."""
        return self._offset, self._count, self._hash, self.ended

    @place.setter
    def place(self, place: tuple[int, int, bytes, bool]) -> None:
        self._offset, self._count, self._hash, self.ended = place

    def bytes_before(self, offset: int, count: int) -> bytes:
        return os.pread(self._fd, count, max(offset - count, 0))

    def read(self) -> Iterator[Line]:
        """The whole lines that are new. Raises `Refused` for a later version of the format.

        Part of a line is never kept for next time: on a full disk, the writer takes it back.
        """
        while True:
            data = os.pread(self._fd, _CHUNK, self._offset)
            if len(data) == _CHUNK and b"\n" not in data:
                data = os.pread(self._fd, lines.LONGEST_LINE, self._offset)
            *whole, rest = data.split(b"\n")
            if not whole:
                self.torn = 0 < len(rest) < lines.LONGEST_LINE
                if len(rest) == lines.LONGEST_LINE:
                    yield Line(self._count + 1, b"", None, "is over 1 MiB; reading stops here")
                return
            for raw in whole:
                self._offset += len(raw) + 1
                yield self._check(raw + b"\n")

    def follow(self) -> Iterator[Line]:
        """Every line, until the session ends or its monitor dies."""
        while True:
            running = self.is_running()  # asked first, so that its last lines are not missed
            for line in self.read():
                yield line
                running = running and bool(line.raw)
            if self.ended or not running:
                return
            time.sleep(_PAUSE)

    def _check(self, raw: bytes) -> Line:
        record, body = parse(raw), raw[: -lines.SEAL_LENGTH]
        problem = None
        if record is None:
            problem = "is not a record"
        elif record["v"] != lines.VERSION:
            as_ours = body.replace(b"%d" % record["v"], b"%d" % lines.VERSION, 1)
            is_later = self._count == 0 and record["v"] > lines.VERSION
            if is_later and lines.seal(b"", as_ours)[1].decode() != record["hash"]:
                raise Refused(f"{self.path} is in a later format; upgrade goosepen to read it")
            problem = "has the wrong version"
        elif lines.seal(self._hash, body)[0] != raw:
            problem = (
                "does not match its hash: it was changed, or the line before it is not its own"
            )
        elif record["seq"] != self._count:
            problem = "is out of sequence"
        elif self.ended:
            problem = "follows the end"
        elif (record["kind"] == lines.START) != (self._count == 0):
            problem = "is a start out of place" if self._count else "is not a start"
        elif not self._count and files.session_of(self.path) not in (None, record.get("session")):
            problem = "is the start of another session"
        self._count += 1
        if record is not None:
            self._hash = record["hash"].encode(errors="replace")
            self.ended = self.ended or record["kind"] == lines.END
        return Line(self._count, raw, record, problem)


def parse(raw: bytes) -> dict[str, Any] | None:
    """The record on a line, if it is printable ASCII with a sound envelope."""
    try:
        text = raw.decode("ascii").removesuffix("\n")
        record = _DECODER.decode(text) if text.isprintable() else None
    except (ValueError, RecursionError):
        return None
    if not isinstance(record, dict):
        return None
    shape = [type(record.get(name)) for name in lines.ENVELOPE]
    return record if shape == [int, int, str, str, str] else None


def _object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(found := dict(pairs)) != len(pairs):
        raise ValueError("other readers might take the other of two members with one name")
    return found


def _not_json(word: str) -> None:
    raise ValueError(word)


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_constant=_not_json)


def verify(path: str) -> Verdict:
    sound, last = 0, ""
    with Reader(path) as reader:
        running = reader.is_running()
        for line in reader.read():
            if line.problem or line.record is None:
                return Verdict(ALTERED, sound, last, f"line {line.number} {line.problem}")
            sound, last = line.number, line.record["hash"]
    if reader.ended and reader.torn:
        return Verdict(ALTERED, sound, last, "there are bytes after the end")
    if reader.ended:
        return Verdict(INTACT, sound, last, "the chain holds from the start to the end")
    if running:
        return Verdict(RUNNING, sound, last, "the chain holds so far")
    causes = "its host was killed, the disk was full, or the file was cut short"
    if reader.torn:
        return Verdict(TORN, sound, last, f"the chain holds up to a torn last line: {causes}")
    return Verdict(UNFINISHED, sound, last, f"the chain holds but has no end: {causes}")
