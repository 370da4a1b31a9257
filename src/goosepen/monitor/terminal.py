"""The pen's own terminal, and the relay between it and the user's.

Output is simply copied. Input needs care, because what the user types may be meant for the shell
afterwards, or for another program in the pipeline. The relay is in one of two states:

- Shared. The user's terminal stays as it is: it echoes, edits lines and sends signals. A finished
  line is taken from it only when something in the pen is waiting to read.
- Taken. The pen has changed its terminal's modes, as an editor does, or it runs jobs of its own.
  The user's terminal is then raw, and every key is passed on. For a password prompt it only stops
  echoing, and lines are passed on as before.

In either state the monitor reads nothing, and changes no mode, unless its job is in the foreground.
Other programs of that job, and other monitors, may change the modes too. For a question, the
relay stands still, and a prompt has the user's terminal to itself.
"""

from __future__ import annotations

import fcntl
import os
import select
import stat
import sys
import termios

from goosepen.base import messages
from goosepen.base.complaints import Complaints
from goosepen.base.loop import until
from goosepen.base.signals import signal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from goosepen.base.loop import Loop
    from goosepen.monitor.peers import Peer, Watchdog

_INPUT, _OUTPUT, _LOCAL, _KEYS = 0, 1, 3, 6  # in a list of modes
_COOKED_INPUT = termios.BRKINT | termios.PARMRK | termios.ISTRIP | termios.IXON
_COOKED_INPUT |= termios.INLCR | termios.IGNCR | termios.ICRNL
_COOKED_LOCAL = termios.ECHO | termios.ECHONL | termios.ICANON | termios.ISIG | termios.IEXTEN
_EDITING = termios.ICANON | termios.ECHO
_CONTROLS = {*range(32), 127} - {*b"\t\n"}
_NEW_LINES = termios.OPOST | termios.ONLCR
_SIGNAL_KEYS = {termios.VINTR: signal.SIGINT, termios.VSUSP: signal.SIGTSTP}
_CHUNK, _MOST_PIECES, _FLOOD_BYTES = 1 << 16, 64, 1 << 13
_LOOK_SECONDS = 0.05  # nothing tells the monitor of a change of modes, or of `fg`
_SOONEST_SECONDS = 0.001
# What a full-screen program switches on, and leaves on if it is killed: the other screen, reports
# of the mouse and of focus, and marks round pasted text.
_SCREEN_MODES = b"1049 1047 47 1000 1002 1003 1006 1006;1000 1004 2004".split()
_SWITCHES = {b"\x1b[?%sh" % mode: b"\x1b[?%sl" % mode for mode in _SCREEN_MODES}
_SWITCHES[b"\x1b[?25l"] = b"\x1b[?25h"  # the cursor


class Terminal:
    def __init__(self, loop: Loop, watchdog: Watchdog, outer: int) -> None:
        self._loop, self._watchdog, self._outer = loop, watchdog, outer
        self._master, self.inner = os.openpty()
        os.set_blocking(self._master, False)
        self.is_controlling = _front_group(outer) is not None
        self.keys: set[int] = set()  # the signals whose keys were passed on
        self._first: Peer | None = None
        self._front = self.in_front()
        self._saved: list[Any] | None = None  # the user's modes, while the terminal is taken
        self._raw: list[Any] | None = None
        self._streaming: list[Any] | None = None  # the same, while output floods in
        # Nothing else in its job writes here: no pipeline, and no `make` or `xargs` above it.
        self._alone = os.getpgrp() == os.getpid() and all(map(self.is_outer, (1, 2)))
        # What reads a pipe may print the pen's output over a question.
        self.can_ask = any(map(self.is_outer, (0, 2))) and not any(map(_is_pipe, (1, 2)))
        self._piped = self.is_controlling and not self.is_outer(0)
        self._typed = self._echo = self._unshown = b""
        self.complaints = Complaints()
        self._left_on: dict[bytes, None] = {}
        self._waiting = 0  # bytes of finished lines that nothing in the pen wants yet
        self._pause = _LOOK_SECONDS
        self._closed = self._drawn = self._draining = self._every_key = self.lent = False
        self._copy_modes()
        loop.readers[self._master] = self._show
        if self.is_outer(2):
            messages.sink = self._say

    def is_outer(self, fd: int) -> bool:
        if not os.isatty(fd) or os.fstat(fd).st_rdev == os.makedev(5, 2):  # not a master
            return False
        if self.is_controlling:
            return _front_group(fd) is not None
        return os.path.sameopenfile(fd, self._outer)

    def in_front(self) -> bool:
        return not self.is_controlling or _front_group(self._outer) == os.getpgrp()

    def attach(self, first: Peer, always_reading: bool) -> bool:
        """Once the pen is ready. Returns whether this job is in the foreground."""
        self._first, self._front = first, self.in_front()
        # The command's, the first process's, and none once that has ended.
        own = (first.heard["entered"][0], *first.heard["held"], 0, None)
        self._own_groups = (_front_group(self._master), *own)
        first.on["reading"] = lambda reading: self._hear_reading(reading or always_reading)
        self._loop.start(self._keep_looking())
        return self._front

    def look(self) -> bool:
        """Follow the job and the pen's modes. Returns whether the job is in the foreground."""
        if self._first and not (self.lent or os.isatty(self._outer)):
            self.close()  # the user's terminal has hung up, so the pen's does too
        if self._closed or self.lent or self._first is None:
            return False
        try:
            modes, front = termios.tcgetattr(self.inner), self.in_front()
            if front != self._front:
                self._front = front
                self._first.send("front", front)
                if front and modes == self._plain:  # the shell's own were in force until now
                    modes = self._copy_modes()
                self.resize()
            has_jobs = _front_group(self._master) not in self._own_groups
            if not front or _is_cooked(self._outer):
                self._forget_modes()
            if front and (modes != self._plain or has_jobs):
                self._take(modes, has_jobs)
            else:
                self._restore_modes()
        except (OSError, termios.error):
            front = False  # it hung up just now
        self._listen(front and not self._waiting and not self._typed)
        return front

    def resize(self) -> bool:
        """Returns whether the size has changed."""
        try:
            new, old = (
                fcntl.ioctl(fd, termios.TIOCGWINSZ, bytes(8)) for fd in (self._outer, self.inner)
            )
            fcntl.ioctl(self._master, termios.TIOCSWINSZ, new)
        except OSError:
            return False
        return new != old

    def show_progress(self, text: str) -> None:
        if (text or self._drawn) and self.is_outer(2) and os.environ.get("TERM") != "dumb":
            self._drawn = bool(text)
            self._write(b"\r\x1b[K" + (messages.text_of(text).rstrip() if text else b""))

    async def lend(self, to: Callable[[int, bool], Peer]) -> None:
        """`to` starts a prompt, given the terminal and whether its second screen is free."""
        self._drain()
        self._stream(False)
        self.lent, self._waiting = True, 0
        for fd in (self._outer, *(() if self._closed else [self._master])):
            self._loop.readers.pop(fd, None)
        self._loop.writers.pop(self._outer, None)
        is_free = self._closed or not any(off.endswith((b"47l", b"49l")) for off in self._left_on)
        modes = termios.tcgetattr(self._outer) if os.isatty(self._outer) else None
        prompt = to(os.dup(self._outer), is_free)
        await until(lambda: prompt.closed or "done" in prompt.heard)
        self._set_modes(modes)  # the prompt may have been killed
        if not is_free:  # a full-screen program draws itself anew only for another size
            rows, columns = termios.tcgetwinsize(self.inner)
            termios.tcsetwinsize(self._master, (rows, max(1, columns - 1)))
            await until(lambda: False, 2 * _LOOK_SECONDS)
            self.resize()
        self.lent = False
        self._show()

    def give_back(self) -> None:
        """Show the last output, and leave the user's terminal with its own modes."""
        self._drain()
        self._stream(False)
        self._listen(False)
        try:
            self._restore_modes()
        except (OSError, termios.error):
            pass  # hung up

    def close(self) -> None:
        if self._closed:
            return
        self._first = None
        self._drain()
        if self._left_on and self.in_front():
            self._write(b"".join(self._left_on))
        self.give_back()
        self._closed, messages.sink = True, None
        for fd in (self._master, self.inner, self._outer):
            self._loop.readers.pop(fd, None)
            self._loop.writers.pop(fd, None)
        os.close(self._master)
        os.close(self.inner)

    async def _keep_looking(self) -> None:
        while not self._closed:
            if not self._unshown:
                self._stream(False)
            if self.look() and self._waiting and self._first:
                self._first.send("reading")
            pause, self._pause = self._pause, min(2 * self._pause, _LOOK_SECONDS)
            await until(lambda: self._closed or self._pause < pause, pause)  # noqa: B023

    # Modes

    def _copy_modes(self) -> list[Any]:
        termios.tcsetattr(self.inner, termios.TCSANOW, termios.tcgetattr(self._outer))
        self._plain = termios.tcgetattr(self.inner)
        self.resize()
        return self._plain

    def _take(self, inner: list[Any], has_jobs: bool) -> None:
        every_key = has_jobs or inner[_LOCAL] & _EDITING != termios.ICANON
        if every_key and not self._every_key:
            while termios.tcgetattr(self._outer)[_LOCAL] & termios.ICANON and self._pass_line():
                pass  # a Ctrl-D among these would turn into a zero byte with the change of mode
            self._waiting = 0
        self._every_key = every_key
        if self._saved is None:
            self._stream(False)
            self._saved, self._raw = termios.tcgetattr(self._outer), None
            self._watchdog.send("terminal", self._saved, fds=[os.dup(self._outer)])
        raw: list[Any] = [*self._saved[:_KEYS], list(inner[_KEYS])]
        raw[_OUTPUT] = inner[_OUTPUT]  # other programs in a pipeline write here too
        if every_key:
            raw[_INPUT] &= ~_COOKED_INPUT
            raw[_LOCAL] &= ~_COOKED_LOCAL
            raw[_KEYS][termios.VMIN], raw[_KEYS][termios.VTIME] = 1, 0
            if self._piped and not has_jobs:  # Ctrl-C in a pager is for what feeds it too
                raw[_LOCAL] |= inner[_LOCAL] & termios.ISIG
        else:
            raw[_INPUT], raw[_LOCAL] = inner[_INPUT], inner[_LOCAL] & ~termios.ECHONL
        if raw != self._raw:
            termios.tcsetattr(self._outer, termios.TCSANOW, raw)
            self._raw = raw

    def _stream(self, flood: bool) -> None:
        """A terminal that ends lines itself takes output a line at a time, which is slow."""
        if flood and self._alone and not (self._streaming or self._saved) and self.in_front():
            self._streaming = modes = termios.tcgetattr(self._outer)
            self._watchdog.send("terminal", modes, fds=[os.dup(self._outer)])
            termios.tcsetattr(self._outer, termios.TCSANOW, [modes[_INPUT], 0, *modes[2:]])
        elif self._streaming and not flood:
            modes, self._streaming = self._streaming, None
            self._watchdog.send("terminal", None)
            self._set_modes(modes)

    def _set_modes(self, modes: list[Any] | None) -> None:
        try:
            if modes and self.in_front():
                termios.tcsetattr(self._outer, termios.TCSANOW, modes)
        except termios.error:
            pass  # hung up

    def _restore_modes(self) -> None:
        """If another program has made the terminal sane, what was saved may be its raw modes."""
        if self._saved is not None and self.in_front() and not _is_cooked(self._outer):
            termios.tcsetattr(self._outer, termios.TCSANOW, self._saved)
        self._forget_modes()

    def _forget_modes(self) -> None:
        if self._saved is not None:
            self._saved, self._every_key = None, False
            self._watchdog.send("terminal", None)

    # Input

    def _listen(self, wanted: bool) -> None:
        if wanted and not self.lent:
            self._loop.readers[self._outer] = self._hear_keys
        else:
            self._loop.readers.pop(self._outer, None)

    def _hear_keys(self) -> None:
        if not self.look():
            return
        if not self._every_key:
            self._waiting, self._pause = max(1, self._pending()), _SOONEST_SECONDS
            self._listen(False)
        elif data := self._read():
            modes = termios.tcgetattr(self.inner)
            for key, number in _SIGNAL_KEYS.items():
                if modes[_KEYS][key] in data:
                    self.keys.add(number)
            self._type(data)

    def _hear_reading(self, reading: bool) -> None:
        """A program that only glances at its terminal is never seen waiting. So an empty line is
        passed on in any case, with all that came before it."""
        if not (self._waiting and self.look() and not self._every_key):
            return
        before, pending = self._waiting, self._pending()
        self._waiting = max(1, pending)
        if pending in (1, before + 1) and termios.tcgetattr(self._outer)[_LOCAL] & termios.ICANON:
            while self._pass_line():
                pass
        elif reading:
            self._pass_line()
        elif _is_ready(self._outer):
            return
        self._waiting = 0
        self.look()

    def _pending(self) -> int:
        return int.from_bytes(fcntl.ioctl(self._outer, termios.FIONREAD, bytes(4)), sys.byteorder)

    def _pass_line(self) -> bool:
        """One that the user's terminal has edited and echoed already."""
        if self._typed or not _is_ready(self._outer) or (line := self._read()) is None:
            return False
        self._drain()
        modes = termios.tcgetattr(self.inner)
        edits, keys, echo = modes[_LOCAL] & termios.ICANON, modes[_KEYS], line
        ended = not line or (edits and not line.endswith(b"\n"))  # as by Ctrl-D
        if edits and modes[_LOCAL] & termios.IEXTEN:  # no byte may act as a key a second time
            quote = keys[termios.VLNEXT]
            echo = b"".join(b"^\b^%c" % (c ^ 64) if c in _CONTROLS else b"%c" % c for c in line)
            line = b"".join((quote if c in _CONTROLS else b"") + b"%c" % c for c in line)
        if modes[_LOCAL] & termios.ECHO:
            self._echo += echo
        self._type(line + keys[termios.VEOF] if ended else line)
        return True

    def _read(self) -> bytes | None:
        try:
            data = os.read(self._outer, _CHUNK)
            termios.tcgetattr(self._outer)  # tells a Ctrl-D from a hang-up
        except BlockingIOError:
            return None
        except (OSError, termios.error):
            self.close()  # the pen's terminal hangs up too
            return None
        return data

    def _type(self, data: bytes = b"") -> None:
        self._typed += data
        try:
            self._typed = self._typed[os.write(self._master, self._typed) :]
        except BlockingIOError:
            pass
        if self._typed:
            self._loop.writers[self._master] = self._type
        else:
            self._loop.writers.pop(self._master, None)
        self._listen(not self._typed and not self._waiting)

    # Output

    def _show(self) -> bool:
        """The pen is not read while the user's terminal is full, as after Ctrl-S."""
        if self._closed or self.lent:
            return False
        if not self._unshown:
            self._unshown = self._output()
            if not self._draining:
                self.look()  # a prompt for a password must not show while the terminal echoes
        shown = bool(self._unshown)
        if self._closed:
            return False
        try:
            self._unshown = self._unshown[os.write(self._outer, self._unshown) :] if shown else b""
        except BlockingIOError:
            pass
        except OSError:
            self._unshown = b""  # hung up
        self._loop.readers.pop(self._master, None)
        self._loop.writers.pop(self._outer, None)
        if self._unshown:
            self._loop.writers[self._outer] = self._show
        else:
            self._loop.readers[self._master] = self._show
        return shown

    def _output(self) -> bytes:
        pieces: list[bytes] = []
        try:
            while len(pieces) < _MOST_PIECES and (piece := os.read(self._master, _CHUNK)):
                pieces.append(piece)
        except OSError:
            pass  # no more for now
        data = b"".join(pieces)
        try:
            self._stream(len(data) > _FLOOD_BYTES)
            both = termios.tcgetattr(self.inner)[_OUTPUT] & termios.tcgetattr(self._outer)[_OUTPUT]
        except (OSError, termios.error):
            return b""
        if echo := self._echo.replace(b"\n", b"\r\n"):
            matches = data.startswith(echo) or echo.startswith(data)
            self._echo = echo[len(data) :].replace(b"\r\n", b"\n") if matches else b""
            data = data[len(echo) :] if matches else data
        self.complaints.look_at(data)
        if b"\x1b[?" in data:
            for on, off in _SWITCHES.items():
                if data.rfind(on) > data.rfind(off):
                    self._left_on[off] = None
                elif off in data:
                    self._left_on.pop(off, None)
        # The user's terminal is about to do this again.
        return data.replace(b"\r\n", b"\n") if both & _NEW_LINES == _NEW_LINES else data

    def _drain(self) -> None:
        self._draining = True
        for _ in range(256):  # far more than a terminal holds
            if self._unshown and not self.lent:
                select.select([], [self._outer], [])
            if not self._show():
                break
        self._draining = False

    def _say(self, lines: Sequence[str]) -> bool:
        self._drain()
        self.show_progress("")
        text = messages.text_of(*lines)
        self._write(text.replace(b"\n", b"\r\n") if self._saved or self._streaming else text)
        return True

    def _write(self, data: bytes) -> None:
        self._unshown += data
        self._drain()


def _front_group(fd: int) -> int | None:
    try:
        return os.tcgetpgrp(fd)
    except OSError:
        return None


def _is_cooked(fd: int) -> bool:
    return bool(termios.tcgetattr(fd)[_LOCAL] & _EDITING == _EDITING)


def _is_pipe(fd: int) -> bool:
    return stat.S_IFMT(os.fstat(fd).st_mode) in (stat.S_IFIFO, stat.S_IFSOCK)


def _is_ready(fd: int) -> bool:
    return bool(select.select([fd], [], [], 0)[0])
