"""One question on a terminal that a pen has been writing to.

The pen may have left the terminal in the middle of an escape sequence, with invisible text, or with
another character set, so all of that is reset first. The question has the terminal's second screen,
and the first comes back untouched. Its colours are given as numbers, since a pen can change the
palette. A question that does not fit is paged, and only its last page takes a yes.

A pen can also make a terminal type, by asking it for a report. Every report is an escape sequence,
and those are dropped. Keys count only once the keyboard has been still for a moment, so what was
being typed for the agent answers nothing.
"""

import os
import re
import select
import termios
import time
from collections.abc import Iterator, Mapping, Sequence

from goosepen.base.messages import printable

READING_SECONDS = 0.5  # nobody reads a question faster, so a key until then was meant for another

_END_SEQUENCE = "\x18\x1b\\\x1b[?2026l"  # and show what a synchronised update holds back
_ENTER, _LEAVE = "\x1b[?1049h", "\x1b[0m\x1b[?1049l"
_PLAIN = "\x1b[0m\x0f\x1b(B\x1b[?69l\x1b[r\x1b[?6l\x1b[4l"  # no margins, offset or insertion
_TEXT, _TITLE = "\x1b[38;5;231;48;5;16m", "\x1b[38;5;16;48;5;220m"
_TEXT += "\x1b[38;2;255;255;255;48;2;0;0;0m"
_TITLE += "\x1b[38;2;0;0;0;48;2;255;215;0m"
_SEQUENCE = re.compile(
    rb"""\x1b (?: [\]PX^_] .*? (?:\x07|\x1b\\)   # a string
              | \[M...                         # the mouse, in its oldest form
              | \[(?!M) [0-?]* [ -/]* [@-~]
              | O. | [^][PX^_O] )""",
    re.DOTALL | re.VERBOSE,
)
_ENTER_KEYS, _ERASE_KEYS, _GIVE_UP_KEYS = b"\r\n", b"\b\x7f", b"\x03\x04"
_LONGEST_ANSWER, _LONGEST_SEQUENCE = 16, 1 << 16
_LOCAL, _KEYS = 3, 6  # in a list of modes


def ask(
    terminal: int,
    lines: Sequence[str],
    choices: Mapping[str, str],
    seconds: float,
    *,
    unless: Sequence[int] = (),
    own_screen: bool = True,
) -> str | None:
    """The key of the choice; "" for any other answer; None if none came.

    `choices` has the words for each key. It gives up when one of `unless` can be read. Without
    `own_screen`, it draws over the program's own, which the caller must have drawn again.
    """
    modes = termios.tcgetattr(terminal)
    raw = [*modes[:_KEYS], list(modes[_KEYS])]
    raw[_LOCAL] &= ~(termios.ECHO | termios.ICANON | termios.ISIG | termios.IEXTEN)  # type: ignore[operator]
    raw[_KEYS][termios.VMIN], raw[_KEYS][termios.VTIME] = 1, 0
    screen = _Screen(terminal, time.monotonic() + seconds, unless)
    try:
        termios.tcsetattr(terminal, termios.TCSANOW, raw)
        screen.enter(own_screen)
        answer = screen.put(lines, choices)
    except (EOFError, OSError, termios.error):
        answer = None
    try:
        screen.leave(own_screen)
        if termios.tcgetattr(terminal)[_LOCAL] == raw[_LOCAL]:  # else another has restored them
            termios.tcsetattr(terminal, termios.TCSANOW, modes)
    except (OSError, termios.error):
        pass  # hung up
    return answer if answer is None else chosen(answer, choices)


def chosen(typed: str, choices: Mapping[str, str]) -> str:
    """A key, or the word that it begins. A plain yes is the first choice, which is the least."""
    word = typed.strip().lower()
    if word in ("y", "yes"):
        return next(iter(choices))
    is_word = any(word in words.replace(",", "").split()[:2] for words in choices.values())
    return word[:1] if word[:1] in choices and (len(word) == 1 or is_word) else ""


def wrapped(line: str, columns: int) -> Iterator[str]:
    """Rows after the first are indented, so that no text can pass for a line of its own."""
    line = printable(line)
    indent = " " * min(len(line) - len(line.lstrip()) + 4, columns // 2)
    row, width = "", 0
    for word in re.findall(r" *[^ ]+", line):
        if row and width + len(word) > columns > len(indent + word):
            yield row
            row, width = indent, len(indent)
        for character in word.lstrip() if row == indent else word:
            size = 1 if character.isascii() else 2  # at most
            if width + size > columns:
                yield row
                row, width = indent, len(indent)
            row, width = row + character, width + size
    yield row


def menu(choices: Mapping[str, str], columns: int) -> list[str]:
    """A key stays on one row with its words."""
    rows: list[str] = []
    for choice in (f"[{key}] {words}" for key, words in choices.items()):
        if rows and len(joined := f"{rows[-1]}   {choice}") <= columns:
            rows[-1] = joined
        else:
            rows.append(choice)
    return [part for row in rows for part in wrapped(row, columns)]


class _Screen:
    def __init__(self, terminal: int, deadline: float, unless: Sequence[int]) -> None:
        self._fd, self._deadline, self._unless = terminal, deadline, unless
        self._draws = os.environ.get("TERM") != "dumb"
        self._unread = b""  # the start of an escape sequence

    def enter(self, own_screen: bool) -> None:
        self._write(_END_SEQUENCE + (_ENTER if own_screen else "") if self._draws else "\r\n")

    def leave(self, own_screen: bool) -> None:
        erased = _LEAVE if own_screen else "\x1b[0m\x1b[2J\x1b[H"
        self._write(erased if self._draws else "\r\n")

    def put(self, lines: Sequence[str], choices: Mapping[str, str]) -> str:
        columns, height = os.get_terminal_size(self._fd)
        columns, height = max(20, columns or 80) - 1, height or 24
        foot = [*menu(choices, columns), "Type a letter, then Enter: "]
        rows = [row for line in lines for row in wrapped(line, columns)]
        room = max(1, height - len(foot) - 3)
        for start in range(0, len(rows), room):
            is_last = start + room >= len(rows)
            self._draw(rows[start : start + room], columns)
            if start == 0 or is_last:
                self._wait_for_stillness()
            self._write("\r\n".join(foot) if is_last else "Enter shows more; n refuses: ")
            typed = self._line()
            if is_last or typed:
                break
        return typed if is_last or chosen(typed, choices) == "n" else ""

    def _draw(self, rows: Sequence[str], columns: int) -> None:
        title = " goosepen asks".ljust(columns)
        if self._draws:
            title = f"{_PLAIN}{_TEXT}\x1b[2J\x1b[H{_TITLE}{title}{_TEXT}"
        self._write("\r\n".join([f"\a{title}", "", *rows, "", ""]))

    def _wait_for_stillness(self) -> None:
        still = time.monotonic() + READING_SECONDS
        while (left := still - time.monotonic()) > 0:
            if self._keys(left):
                still = time.monotonic() + READING_SECONDS

    def _line(self) -> str:
        typed = ""
        while True:
            for key in self._keys(READING_SECONDS):
                if key in _ENTER_KEYS:
                    return typed
                if key in _GIVE_UP_KEYS:
                    return "^C"
                if key in _ERASE_KEYS and typed:
                    typed = typed[:-1]
                    self._write("\b \b")
                elif 32 <= key < 127 and len(typed) < _LONGEST_ANSWER:
                    typed += chr(key)
                    self._write(chr(key))

    def _keys(self, seconds: float) -> bytes:
        """Raises EOFError when there is no more use in waiting."""
        ready = select.select([self._fd, *self._unless], [], [], seconds)[0]
        if time.monotonic() > self._deadline or set(ready) - {self._fd}:
            raise EOFError
        if not ready:
            if len(self._unread) < 3:  # the Escape key, perhaps with one more
                self._unread = b""
            return b""
        try:
            data = os.read(self._fd, 4096)
        except BlockingIOError:
            return b""
        if not data or len(self._unread) > _LONGEST_SEQUENCE:
            raise EOFError
        keys, self._unread = without_sequences(self._unread + data)
        return keys

    def _write(self, text: str) -> None:
        data = text.encode()
        while data and select.select([], [self._fd], [], READING_SECONDS * 10)[1]:
            try:
                data = data[os.write(self._fd, data) :]
            except BlockingIOError:
                continue
        if data:
            raise TimeoutError  # what was not shown cannot be agreed to


def without_sequences(data: bytes) -> tuple[bytes, bytes]:
    """The plain keys, and the start of a sequence that has not ended."""
    keys = b""
    while True:
        plain, escape, rest = data.partition(b"\x1b")
        keys += plain
        if not (found := _SEQUENCE.match(escape + rest)):
            return keys, escape + rest
        data = (escape + rest)[found.end() :]
