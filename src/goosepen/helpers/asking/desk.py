"""The socket that `goosepen ask` waits on, in a folder that every pen has hidden.

A question is one message, and its connection is closed once it no longer needs an answer.
"""

from __future__ import annotations

import fcntl
import os
import select
import socket
import termios
from collections.abc import Iterator, Mapping, Sequence
from contextlib import chdir
from dataclasses import dataclass

from goosepen.base import wire
from goosepen.base.errors import Refused
from goosepen.helpers.asking.question import NOBODY, SECONDS, SILENCE, answer_for
from goosepen.helpers.asking.screen import READING_SECONDS

_SOCKET = "questions-2"  # with the version of what is said on it
_LONGEST_LINE = 16 << 20
_SEND_SECONDS = 5
SWAP_SECONDS = 2  # after a withdrawn question, so that a yes to it cannot fall on the next


@dataclass(frozen=True)
class Shown:
    lines: list[str]
    choices: dict[str, str]

    @classmethod
    def of(cls, line: bytes) -> Shown:
        """Raises ValueError."""
        match wire.Reader().feed(line):
            case [("ask", [list(lines), dict(choices)], _)] if lines and choices:
                return cls([*map(str, lines)], {key: str(choices[key]) for key in choices})
        raise ValueError("not a question")


def may_be_open(state: str) -> bool:
    """For a process that may not connect. `goosepen ask` holds the lock while it waits."""
    try:
        with open(f"{state}/ask/lock", "rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def put(lines: Sequence[str], choices: Mapping[str, str], state: str, asker: int) -> str:
    """The answer. It gives up when `asker` hangs up."""
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            with chdir(f"{state}/ask"):  # a socket's address is too short for some paths
                connection.connect(_SOCKET)
            connection.sendall(wire.frame("ask", lines, choices))
            if select.select([connection.fileno(), asker], [], [], SECONDS)[0] in ([], [asker]):
                return SILENCE
            key = connection.recv(1).decode(errors="replace")
        except OSError:
            return NOBODY
    return answer_for(key if key in choices else "") if key else NOBODY


class Desk:
    """Only one is open at a time. Changes the current folder."""

    def __init__(self, state: str) -> None:
        for folder in (state, f"{state}/ask"):
            os.makedirs(folder, mode=0o700, exist_ok=True)
        os.chdir(folder)
        if os.stat(".").st_uid != os.geteuid():
            raise Refused(f"{folder} is another user's; run `goosepen ask` as that user")
        os.chmod(".", 0o700)
        self._lock = os.open("lock", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Refused("`goosepen ask` is already waiting in another terminal") from None
        if os.path.lexists(_SOCKET):
            os.unlink(_SOCKET)
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(_SOCKET)
        self._listener.listen(128)

    def questions(self) -> Iterator[tuple[Shown, socket.socket]]:
        while True:
            with self._listener.accept()[0] as connection:
                connection.settimeout(_SEND_SECONDS)
                try:
                    with connection.makefile("rb") as file:
                        question = Shown.of(file.readline(_LONGEST_LINE))
                except (OSError, ValueError):
                    continue
                if not select.select([connection], [], [], 0)[0]:
                    yield question, connection


def discard_typing(connection: socket.socket, terminal: int) -> None:
    """Call this once the question is shown, and before the prompt."""
    select.select([connection], [], [], READING_SECONDS)
    termios.tcflush(terminal, termios.TCIFLUSH)


def typed(connection: socket.socket, terminal: int) -> bytes | None:
    """The next line; None if the question is withdrawn first."""
    ready = select.select([connection.fileno(), terminal], [], [])[0]
    return None if connection.fileno() in ready else os.read(terminal, 4096)


def answer(connection: socket.socket, key: str) -> bool:
    """Returns whether it was still wanted."""
    try:
        connection.sendall((key or "?").encode())
    except OSError:
        return False
    return True
