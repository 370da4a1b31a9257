"""Hands the agent the files that an extension has made in its own /tmp, and names in a result.

That folder is the extension's alone, since programs keep logins and profiles there. So only a file
that it names is copied out, to a folder that the agent can read and nobody else can write. The
extension may change its folder at any moment, so no step of the way follows a link.
"""

from __future__ import annotations

import os
import re
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from goosepen.base import beneath
from goosepen.base.erasing import erase
from goosepen.base.files import write_atomically
from goosepen.base.messages import quoted
from goosepen.base.paths import entries
from goosepen.base.record import Record
from goosepen.helpers.journal import files, lines
from goosepen.policy.folders import Folders

MOST_FILES, LONGEST_FILE, MOST_BYTES = 8, 64 << 20, 1 << 30  # of a result, a file, and a pen
_MOST_TRIED, _STALE_SECONDS = 64, 3600


class Handover(Record):
    real: str  # the extension's /tmp
    seen_at: str  # in its pen
    copies: str = ""  # where those go; empty for a client with no pen, which can read `real`
    copies_seen_at: str = ""  # by the agent


def top(folders: Folders) -> str:
    """It holds the /tmp of each extension, under a name that begins with its session's id."""
    return f"{os.path.realpath(folders.own_state)}/tmp"


def clear(folders: Folders, session: str) -> None:
    """At a session's end. Also what sessions that were killed have left."""
    with suppress(OSError):
        for entry in entries(top(folders)):
            whose = entry.name.partition("-")[0]
            is_old = entry.stat().st_mtime < time.time() - _STALE_SECONDS
            if whose == session or (is_old and not _is_running(whose, folders)):
                erase(entry.path)


def _is_running(session: str, folders: Folders) -> bool:
    from goosepen.helpers.journal import sessions

    journals = sessions.paths(lines.folder_of(folders))
    return any(files.session_of(path) == session and files.is_running(path) for path in journals)


class Handing:
    def __init__(self, where: Handover, mask: Callable[[bytes], bytes]) -> None:
        self._where, self._mask, self._room = where, mask, MOST_BYTES

    def lines_for(self, text: str) -> list[str]:
        """What the model is told of the files that `text` names."""
        told: list[str] = []
        for name in [*dict.fromkeys(self._named(text))][:_MOST_TRIED]:
            with suppress(OSError):
                if len(told) < MOST_FILES and (place := self._hand(name)):
                    told.append(f"{quoted(f'{self._where.seen_at}/{name}')} {place}")
        return told

    def _named(self, text: str) -> Iterator[str]:
        """A path ends at a space, or else at a quote, a bracket or the end of the line."""
        start = re.escape(self._where.seen_at)
        for rest in re.findall(rf"""{start}/(?=([^\n"'`<>()\[\]\\#]{{1,500}}))""", text):
            for name in (rest.partition(" ")[0], rest):
                yield name.rstrip(".,:;* ")

    def _hand(self, name: str) -> str:
        where = self._where
        with open(self._open(name), "rb") as file:
            info = os.fstat(file.fileno())
            # A second name could be that of a file which it may only read.
            if not stat.S_ISREG(info.st_mode) or info.st_nlink != 1:
                return ""
            if not where.copies:
                return f"is in the extension's own pen; read it at {quoted(f'{where.real}/{name}')}"
            if info.st_size > min(LONGEST_FILE, self._room):
                return "is in the extension's own pen, and too large to be copied out"
            data = self._mask(file.read(LONGEST_FILE))
        self._room -= len(data)
        write_atomically(f"{where.copies}/{name}", data)
        copy = quoted(f"{where.copies_seen_at}/{name}")
        return f"is in the extension's own pen; read its copy at {copy}"

    def _open(self, name: str) -> int:
        *above, last = parts = name.split("/")
        if {"", ".", ".."} & {*parts} or not name.isprintable():
            raise FileNotFoundError
        here = os.open(self._where.real, beneath.FOLDER)
        try:
            for part in above:
                here, before = os.open(part, beneath.FOLDER, dir_fd=here), here
                os.close(before)
            return os.open(last, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=here)
        finally:
            os.close(here)
