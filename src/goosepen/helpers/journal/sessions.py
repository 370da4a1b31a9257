"""Listing sessions, and finding one by its id or name."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from goosepen.base.errors import Refused
from goosepen.helpers.journal import files, lines
from goosepen.helpers.journal.reader import Reader, parse

RUNNING, ENDED, UNFINISHED, UNREADABLE = "running", "ended", "unfinished", "unreadable"
_TAIL = 32 << 10  # bytes in which to look for the exit


@dataclass(frozen=True)
class Session:
    """What the two ends of a journal say. Its chain is not checked."""

    session: str
    path: str
    state: str
    name: str | None = None
    started: str | None = None
    pid: int | None = None  # of the monitor, and only while it runs: afterwards it may be reused
    project: str | None = None
    command: tuple[str, ...] = ()
    own_work: bool = False  # an install, an audit or the like
    exit: dict[str, Any] | None = None  # the fields of the last exit record, once it has stopped


def paths(folder: str) -> list[str]:
    """Latest first."""
    try:
        names = os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [f"{folder}/{name}" for name in sorted(names, reverse=True) if files.session_of(name)]


def listed(folder: str, *, only_running: bool = False) -> Iterator[Session]:
    """Latest first. One that cannot be opened is listed either way, since it may be running."""
    for path in paths(folder):
        session = Session(files.session_of(path) or "", path, UNREADABLE)
        try:
            running = files.is_running(path)
            if (running or not only_running) and os.path.getsize(path):
                yield _describe(session, running)
        except FileNotFoundError:
            pass  # pruned just now
        except OSError:
            yield session


def find(folder: str, wanted: str | None) -> str:
    """The journal of the session with this id, else this name, else this start of an id.

    Of several with one name, it is the latest. With no `wanted`, it is the latest that is not
    goosepen's own work, if there is one: an install starts after the session that needs it.
    """
    ids = {path: files.session_of(path) or "" for path in paths(folder)}
    for path, its_id in ids.items():
        if its_id == wanted:
            return path
    for session in listed(folder):
        if session.name == wanted if wanted is not None else not session.own_work:
            return session.path
    if wanted is None:
        if latest := next(listed(folder), None):
            return latest.path
        raise Refused(f"no session has a journal yet in {folder}")
    matches = [path for path, its_id in ids.items() if wanted and its_id.startswith(wanted)]
    if not matches:
        raise Refused(f"no session has the id or name {wanted!r}; see `goosepen ps --all`")
    if len(matches) > 1:
        some = ", ".join(ids[path] for path in matches[:3])
        raise Refused(f"{len(matches)} ids start with {wanted!r}, such as {some}; give more of it")
    return matches[0]


def policy_of(session: Session) -> dict[str, Any]:
    """The record of the policy that it began with, which is its journal's second."""
    with Reader(session.path) as reader:
        records = (line.record for line in islice(reader.read(), 2))
        return next((each for each in records if each and each["kind"] == lines.POLICY), {})


def _describe(session: Session, running: bool) -> Session:
    try:
        with Reader(session.path) as reader:
            start = next((line.record for line in reader.read()), None)
    except Refused:
        start = None
    if start is None or start["kind"] != lines.START:
        return replace(session, state=RUNNING) if running else session
    command = _typed(start, "command", list) or ()
    session = replace(
        session,
        name=_typed(start, "name", str),
        started=start["time"],
        project=_typed(start, "project", str),
        command=tuple(word for word in command if isinstance(word, str)),
        own_work=start.get("own_work") is True,
    )
    if running:
        return replace(session, state=RUNNING, pid=_typed(start, "pid", int))
    last = _tail(session.path)
    ended = bool(last) and (parse(last[-1]) or {}).get("kind") == lines.END
    exits = (parse(raw) for raw in reversed(last) if b'"kind":"exit"' in raw)
    record = next((each for each in exits if each and each["kind"] == "exit"), None)
    fields = record and {name: record[name] for name in record if name not in lines.ENVELOPE}
    return replace(session, state=ENDED if ended else UNFINISHED, exit=fields)


def _tail(path: str) -> list[bytes]:
    fd = files.open_regular(path)
    try:
        return os.pread(fd, _TAIL, max(0, os.fstat(fd).st_size - _TAIL)).split(b"\n")[:-1]
    finally:
        os.close(fd)


def _typed(record: dict[str, Any], name: str, kind: type) -> Any:
    return record[name] if type(record.get(name)) is kind else None
