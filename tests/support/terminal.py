"""A real interactive bash on a pty of the test's own."""

import fcntl
import os
import re
import select
import struct
import termios
import time

from support.sandbox import PATIENCE, descendants, state_of, wait_for

PROMPT = "ready> "
SIGNAL_KEYS = ("\x03", "\x1a")
# In a pid namespace of its own, no signal that goes astray can reach another test.
OWN_PIDS = ("unshare", "--map-current-user", "--pid", "--fork", "--mount-proc", "--kill-child")


class Terminal:
    def __init__(self, box, command=("bash", "--norc", "--noediting", "-i"), own_pids=False):
        self.master, self.slave = os.openpty()
        box.own(os.ttyname(self.slave))
        self.unread = ""
        self.resize(24, 80)
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.slave)
        start = ["setsid", "--ctty"]
        if own_pids:
            start = [*OWN_PIDS, "sh", "-c", '"$@"; exit', "sh", *start]
        self.process = box.start([*start, *command], env={"PS1": PROMPT}, **streams)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self.master)
        os.close(self.slave)

    def type(self, text):
        if text in SIGNAL_KEYS:  # many programs miss a signal that comes just before they wait
            wait_for(self._is_at_rest)
        os.write(self.master, text.encode())

    def _is_at_rest(self):
        everyone = [self.process.pid, *descendants(self.process.pid)]
        return not any(state_of(pid) in "RD" for pid in everyone)

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def expect(self, pattern, seconds=PATIENCE):
        """Returns all that was shown, up to the end of the match."""
        deadline = time.monotonic() + seconds
        while not (match := re.search(pattern, self.unread)):
            left = deadline - time.monotonic()
            assert left > 0 and select.select([self.master], [], [], left)[0], self.unread
            self.unread += os.read(self.master, 4096).decode(errors="replace")
        shown, self.unread = self.unread[: match.end()], self.unread[match.end() :]
        return shown

    def status(self):
        """Of the shell's last command."""
        self.type("echo status=$?.\n")
        return int(self.expect(r"status=\d+\.").rpartition("=")[2][:-1])
