"""The socket that `goosepen ask` waits on, in a folder that every pen has hidden.

A question is one line, and its connection is closed once it no longer needs an answer.
"""

from __future__ import annotations

import fcntl
import json
import os
import select
import socket
import termios
from collections.abc import Iterator
from dataclasses import dataclass

from goosepen.base.errors import Refused
from goosepen.helpers.asking.questions import ALLOW, DENY
from goosepen.helpers.broker import spelling

_SOCKET = "questions-1"  # with the version of what is said on it
_LONGEST_LINE = 256 * 1024
_SEND_SECONDS = 5
_READING_SECONDS = 0.7  # nobody reads a question faster, so a key until then was meant for another
SWAP_SECONDS = 2  # after a withdrawn question, so that a yes to it cannot fall on the next


@dataclass(frozen=True)
class Question:
    extension: str
    project: str
    tool: str
    arguments: str  # as JSON

    @classmethod
    def of(cls, line: bytes) -> Question:
        fields = line.decode().removesuffix("\n").split("\t")
        if len(fields) != 4 or not line.endswith(b"\n"):
            raise ValueError("not a question")
        return cls(*map(spelling.shown, fields))

    def lines(self) -> list[str]:
        """Names are in quotes, and values are JSON, so that neither can pass for another line."""
        try:
            pairs = json.loads(self.arguments).items()
            shown = [f"{_json(name)}: {_json(value)}" for name, value in pairs] or ["none"]
        except (ValueError, AttributeError, RecursionError):
            shown = [spelling.shown(self.arguments)]
        return [
            "A tool call is waiting for your answer.",
            f"  extension: {self.extension}",
            f"  project:   {self.project}",
            f"  tool:      {_json(self.tool)}",
            "  arguments:",
            *(f"    {line}" for line in shown),
        ]


def put(line: bytes, state: str) -> bool | None:
    """Whether the person allows it; None if nobody is waiting. Changes the current folder."""
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            os.chdir(f"{state}/ask")  # a socket's address is too short for some paths
            connection.connect(_SOCKET)
            connection.sendall(line)
            answer = connection.recv(16)
        except OSError:
            return None
    return answer == ALLOW if answer else None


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

    def questions(self) -> Iterator[tuple[Question, socket.socket]]:
        while True:
            with self._listener.accept()[0] as connection:
                connection.settimeout(_SEND_SECONDS)
                try:
                    with connection.makefile("rb") as file:
                        question = Question.of(file.readline(_LONGEST_LINE))
                except (OSError, ValueError):
                    continue
                if not select.select([connection], [], [], 0)[0]:
                    yield question, connection


def discard_typing(connection: socket.socket, terminal: int) -> None:
    """Call this once the question is shown, and before the prompt."""
    select.select([connection], [], [], _READING_SECONDS)
    termios.tcflush(terminal, termios.TCIFLUSH)


def typed(connection: socket.socket, terminal: int) -> bytes | None:
    """The next line; None if the question is withdrawn first."""
    ready = select.select([connection.fileno(), terminal], [], [])[0]
    return None if connection.fileno() in ready else os.read(terminal, 4096)


def answer(connection: socket.socket, *, allow: bool) -> bool:
    """Returns whether it was still wanted."""
    try:
        connection.sendall(ALLOW if allow else DENY)
    except OSError:
        return False
    return True


def _json(value: object) -> str:
    return spelling.shown(json.dumps(value, ensure_ascii=False))
