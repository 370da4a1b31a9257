"""Where events go, and the memory of how far each journal has been exported.

A file gets each event once, wherever the export is killed. A batch of events is first stored in
FILE.position, in one transaction with the places that it reaches in the journals and the size
that FILE has. Only then is it appended. The next export finds a batch that is still stored, sees
how much of it FILE has, and appends the rest. FILE is never cut back, since a shipper may already
have read it, and it is opened anew for each batch, so that it can be rotated.
"""

import errno
import os
import sqlite3
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, Protocol

from goosepen.base.errors import Refused
from goosepen.base.files import make_private_folder

_FORMAT = 1
_TABLES = f"""
BEGIN;
CREATE TABLE journals (name TEXT PRIMARY KEY, offset, count, hash, ended, tail, is_altered);
CREATE TABLE batch (inode, size, data);
PRAGMA user_version = {_FORMAT};
COMMIT;
"""


class Position(NamedTuple):
    """In one journal. The first four are its reader's."""

    offset: int = 0
    lines: int = 0
    hash: bytes = b""
    ended: bool = False
    tail: bytes = b""  # the last bytes read, which must still be there
    is_altered: bool = False  # and that has been reported


class Output(Protocol):
    def position(self, name: str) -> Position: ...

    def write(self, data: bytes, reached: dict[str, Position]) -> None: ...


class Stdout:
    """Nobody can know what the reader of a pipe has kept, so this remembers only while it runs."""

    def __init__(self) -> None:
        self._positions: dict[str, Position] = {}

    def position(self, name: str) -> Position:
        return self._positions.get(name, Position())

    def write(self, data: bytes, reached: dict[str, Position]) -> None:
        _write_all(sys.stdout.fileno(), data)
        self._positions |= reached


class File:
    def __init__(self, path: str) -> None:
        self._path = os.path.abspath(path)
        self._memory = f"{self._path}.position"
        if not os.path.isdir(folder := os.path.dirname(self._path)):
            make_private_folder(folder)
        with _opened(self._path) as fd:
            is_empty = not os.fstat(fd).st_size
        if not is_empty and not os.path.lexists(self._memory):
            raise Refused(f"{self._path} is not empty, and has no position file; name another")
        with _opened(self._memory):  # private, and no link
            pass
        with self._errors():
            self._database = sqlite3.connect(self._memory, timeout=0)
            # The lock is kept until this process ends, however it ends.
            self._database.executescript("PRAGMA locking_mode=EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
            (version,) = self._database.execute("PRAGMA user_version").fetchone()
            if version == 0 and is_empty:
                self._database.executescript(_TABLES)
            elif version != _FORMAT:
                raise sqlite3.DatabaseError("it is empty, or of another format")
            if self._database.execute("PRAGMA quick_check").fetchone() != ("ok",):
                raise sqlite3.DatabaseError("it fails its check")
            if batch := self._database.execute("SELECT * FROM batch").fetchone():
                if [*map(type, batch)] != [str, int, bytes]:
                    raise sqlite3.DatabaseError("its batch is malformed")
                with _opened(self._path) as fd:
                    self._append(fd, _rest_of(fd, *batch))

    def close(self) -> None:
        self._database.close()

    def position(self, name: str) -> Position:
        with self._errors():
            row = self._database.execute("SELECT * FROM journals WHERE name = ?", [name]).fetchone()
            if row and ([*map(type, row)] != [str, int, int, bytes, int, bytes, int] or row[1] < 0):
                raise sqlite3.DatabaseError("a position is malformed")
        return Position(*row[1:]) if row else Position()

    def write(self, data: bytes, reached: dict[str, Position]) -> None:
        with self._errors(), _opened(self._path) as fd:
            facts = os.fstat(fd)
            with self._database as database:
                rows = [(name, *position) for name, position in reached.items()]
                database.executemany("REPLACE INTO journals VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
                batch = (str(facts.st_ino), facts.st_size, data)
                database.execute("INSERT INTO batch VALUES (?, ?, ?)", batch)
            self._append(fd, data)

    def _append(self, fd: int, data: bytes) -> None:
        try:
            _write_all(fd, data)
            os.fsync(fd)
        except OSError as error:
            raise Refused(f"cannot write {self._path}: {error.strerror}") from None
        with self._database as database:
            database.execute("DELETE FROM batch")

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:  # an error may quote damage
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code == sqlite3.SQLITE_BUSY:
                raise Refused(f"another export is writing to {self._path}") from None
            if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN):
                raise Refused(f"cannot write {self._memory}: {error}") from None
            raise Refused(
                f"{self._memory} is damaged ({error}); to export every journal again, "
                f"remove it and move {self._path} away"
            ) from None


def _rest_of(fd: int, inode: str, size: int, data: bytes) -> bytes:
    """What the file lacks of a batch. If it was rotated meanwhile, that is all of it."""
    there = os.pread(fd, len(data), max(size, 0))
    if str(os.fstat(fd).st_ino) == inode and data.startswith(there):
        return data[len(there) :]
    end = os.fstat(fd).st_size
    if os.pread(fd, len(data), max(end - len(data), 0)) == data:  # by a restart that was killed
        return b""
    return data if not end or os.pread(fd, 1, end - 1) == b"\n" else b"\n" + data


@contextmanager
def _opened(path: str) -> Iterator[int]:
    """Never through a link, which a pen may have left."""
    flags = os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
    if os.path.lexists(path) and not stat.S_ISREG(os.lstat(path).st_mode):
        raise OSError(errno.EINVAL, "not a regular file", path)
    fd = os.open(path, flags, 0o600)
    try:
        yield fd
    finally:
        os.close(fd)


def _write_all(fd: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(fd, rest) :]
