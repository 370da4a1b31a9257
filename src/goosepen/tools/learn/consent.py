"""Asks the user about hosts and sockets, once the pen is gone.

The pen shared the terminal. It may have left input waiting, set modes that hide text, or shown a
question of its own so that the answer would arrive at ours. So the terminal is put back, waiting
input is dropped, and yes is a number that is drawn only now.
"""

from __future__ import annotations

import os
import secrets
import termios
from collections.abc import Sequence

from goosepen.helpers.denials.denial import Grant

# End any unfinished sequence; then plain ASCII, default colours, wrapping, and a visible cursor.
_PLAIN = "\x18\x1b\\\x0f\x1b(B\x1b[0m\x1b[?7h\x1b[?25h"
_LONGEST_LINE = 4096  # the terminal's own limit


class Terminal:
    def __init__(self, fd: int) -> None:
        self._fd, self._modes = fd, termios.tcgetattr(fd)

    @classmethod
    def find(cls) -> Terminal | None:
        """Call before any pen runs. None if nobody is there."""
        try:
            if os.tcgetpgrp(0) == os.getpgrp():
                return cls(os.open("/dev/tty", os.O_RDWR))
        except (OSError, termios.error):
            pass
        return None

    def choose(self, wanted: Sequence[Grant]) -> list[Grant]:
        if not wanted:
            return []
        try:
            if os.tcgetpgrp(self._fd) != os.getpgrp():
                return []  # the job was put in the background
            termios.tcflow(self._fd, termios.TCOON)
            termios.tcsetattr(self._fd, termios.TCSAFLUSH, self._modes)
            self._show(f"{_PLAIN}\ngoosepen: the command has ended. It was refused what follows.\n")
            return [grant for grant in wanted if self._allows(grant)]
        except (OSError, termios.error, EOFError):
            return []

    def wants_another_run(self) -> bool:
        try:
            answer = self._ask("Run the command again, with what you allowed? [Y/n] ")
        except (OSError, termios.error, EOFError):
            return False
        return answer.lower() in ("", "y", "yes")

    def _allows(self, grant: Grant) -> bool:
        code = str(100 + secrets.randbelow(900))
        return self._ask(f"  {grant}\n  Type {code} to allow it, or just Enter not to: ") == code

    def _ask(self, question: str) -> str:
        termios.tcflush(self._fd, termios.TCIFLUSH)
        self._show(question)
        if not (line := os.read(self._fd, _LONGEST_LINE)):
            raise EOFError
        return line.decode(errors="replace").strip()

    def _show(self, text: str) -> None:
        with open(self._fd, "wb", closefd=False) as terminal:
            terminal.write(text.encode())
