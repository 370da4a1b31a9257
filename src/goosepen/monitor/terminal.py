"""A terminal of the pen's own, joined to the user's. This runs in the host.

A container is in another session, so the user's terminal cannot be its controlling one.
"""

from __future__ import annotations

import fcntl
import os
import select
import termios

_CHUNK = 1 << 16
_INPUT_MODES = ("BRKINT", "PARMRK", "ISTRIP", "INLCR", "IGNCR", "ICRNL", "IXON")


class Relay:
    """`outer` does not block. Without `typing`, the user's terminal is only written to."""

    def __init__(self, outer: int, events: select.epoll, *, typing: bool) -> None:
        self._outer, self._events, self._typing = outer, events, typing
        self._master, self.inner = os.openpty()
        self.path = os.ttyname(self.inner)
        self._saved: list[int | list[bytes | int]] | None = None
        self._typed = b""
        os.set_blocking(self._master, False)
        termios.tcsetattr(self.inner, termios.TCSANOW, termios.tcgetattr(outer))
        self.resize()
        events.register(self._master, select.EPOLLIN)
        if typing:  # by edge, since what is typed at a job in the background stays unread
            events.register(outer, select.EPOLLIN | select.EPOLLET)

    def resize(self) -> None:
        try:
            size = fcntl.ioctl(self._outer, termios.TIOCGWINSZ, bytes(8))
            fcntl.ioctl(self._master, termios.TIOCSWINSZ, size)
        except OSError:
            pass  # hung up

    def move(self, ready: dict[int, int]) -> None:
        """Copy what is there, both ways."""
        self._show()
        if not (self._typing and (self._outer in ready or self._typed) and self.take()):
            return
        try:
            while self._typed or self._read_keys():
                self._typed = self._typed[os.write(self._master, self._typed) :]
        except OSError:
            pass  # no more for now, no room for now, or hung up
        self._events.modify(self._master, select.EPOLLIN | select.EPOLLOUT * bool(self._typed))

    def take(self) -> bool:
        """If this job is in front, have every key come as it is. Returns whether it is."""
        try:
            if not self._typing or os.tcgetpgrp(self._outer) != os.getpgrp():
                self._typed = b""
                self._events.modify(self._master, select.EPOLLIN)
                return False
            if self._saved is None:
                self._saved, modes = termios.tcgetattr(self._outer), termios.tcgetattr(self._outer)
                self._typed += self._lines_typed_ahead() if modes[3] & termios.ICANON else b""
                modes[0] &= ~sum(getattr(termios, name) for name in _INPUT_MODES)
                modes[1] &= ~termios.OPOST
                modes[3] &= ~(termios.ECHO | termios.ICANON | termios.ISIG | termios.IEXTEN)
                modes[6][termios.VMIN], modes[6][termios.VTIME] = 1, 0
                termios.tcsetattr(self._outer, termios.TCSANOW, modes)
                self._events.modify(self._master, select.EPOLLIN | select.EPOLLOUT)
                self._events.modify(self._outer, select.EPOLLIN | select.EPOLLET)
                self.resize()
        except (OSError, termios.error):
            return False
        return True

    def give_back(self) -> None:
        """Show the last output, and leave the user's terminal as it was."""
        for _ in range(64):  # far more than a terminal holds
            if not self._show():
                break
        saved, self._saved = self._saved, None
        try:
            if saved is not None and os.tcgetpgrp(self._outer) == os.getpgrp():
                termios.tcsetattr(self._outer, termios.TCSANOW, saved)
        except (OSError, termios.error):
            pass

    def close(self) -> None:
        self.give_back()
        os.close(self._master)
        os.close(self.inner)

    def _read_keys(self) -> bytes:
        self._typed = os.read(self._outer, _CHUNK)
        return self._typed

    def _lines_typed_ahead(self) -> bytes:
        """A Ctrl-D among them would turn into a zero byte with the change of mode."""
        typed, end = b"", termios.tcgetattr(self._outer)[6][termios.VEOF]
        try:
            for _ in range(4096):
                line = os.read(self._outer, _CHUNK)
                typed += line if line.endswith(b"\n") else line + end
        except BlockingIOError:
            pass
        return typed

    def _show(self) -> bool:
        try:
            data = os.read(self._master, _CHUNK)
        except OSError:
            return False
        room = select.poll()
        room.register(self._outer, select.POLLOUT)
        while data:
            try:
                data = data[os.write(self._outer, data) :]
            except BlockingIOError:
                room.poll()
            except OSError:
                break  # hung up, which the command hears as a signal
        return True
