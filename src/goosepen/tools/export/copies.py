"""Compares journals with a copy of their events that is kept elsewhere.

Each event carries its record's hash, which vouches for all the records before it. Whoever rewrites
a journal can recompute its chain, but cannot make it give the hashes that have already left the
machine. The copy's hashes go into a temporary database, so it can be of any size and in any order.
"""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import BinaryIO

from goosepen.base.errors import Refused, reason
from goosepen.helpers.journal.reader import ALTERED, Reader
from goosepen.tools.export import classes
from goosepen.tools.export.following import session_of

SAME, PARTLY, GONE, UNREADABLE = "same", "incomplete", "gone", "unreadable"
_LONGEST_LINE = 1 << 20


@dataclass(frozen=True)
class Comparison:
    session: str
    state: str
    detail: str


def compare(copy: BinaryIO, paths: Sequence[str], *, every: bool) -> Iterator[Comparison]:
    """With `every`, the sessions that only the copy has are named too."""
    with closing(sqlite3.connect("")) as database:
        database.execute(
            "CREATE TABLE copy (session, seq, hash, PRIMARY KEY (session, seq, hash)) WITHOUT ROWID"
        )
        database.executemany("INSERT OR IGNORE INTO copy VALUES (?, ?, ?)", _hashes(copy))
        only_there = {each for (each,) in database.execute("SELECT DISTINCT session FROM copy")}
        if not only_there:
            raise Refused("the copy has no event of goosepen's")
        for path in paths:
            session = session_of(path)
            only_there.discard(session)
            try:
                yield Comparison(session, *_compare(database, session, path))
            except (OSError, Refused) as error:
                yield Comparison(session, UNREADABLE, reason(error))
        for session in sorted(only_there) if every else ():
            yield Comparison(session, GONE, "only the copy has it: it was pruned or deleted")


def _hashes(copy: BinaryIO) -> Iterator[tuple[str, int, str]]:
    """Passes over a syslog header, and over the lines of other programs."""
    while line := copy.readline(_LONGEST_LINE):
        try:
            metadata = json.loads(line[line.index(b"{") :])["metadata"]
            session, seq, digest = (metadata[n] for n in ("correlation_uid", "sequence", "uid"))
            if metadata["product"]["name"] != "goosepen" or type(seq) is not int:
                continue
            if metadata["event_code"] != classes.ALTERED and 0 <= seq < 1 << 53:
                if session.isascii() and digest.isascii():
                    yield session, seq, digest
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            continue


def _compare(database: sqlite3.Connection, session: str, path: str) -> tuple[str, str]:
    rows = database.execute("SELECT seq, hash FROM copy WHERE session = ? ORDER BY seq", [session])
    row, count, lacking = rows.fetchone(), 0, 0
    with Reader(path) as reader:
        for line in reader.read():
            if line.problem or line.record is None:
                return ALTERED, f"line {line.number} {line.problem}"
            if not row or row[0] != count:
                lacking += 1
            while row and row[0] == count:  # there are several if a rewrite was exported too
                if row[1] != line.record["hash"]:
                    return ALTERED, f"it differs from the copy at line {line.number}"
                row = rows.fetchone()
            count += 1
    if row:
        return ALTERED, f"it ends at line {count}, and the copy goes on"
    if reader.ended and reader.torn:
        return ALTERED, "there are bytes after the end"
    if lacking:
        return PARTLY, f"the copy lacks {lacking} of its {count} records"
    return SAME, f"the copy has all {count} records"
