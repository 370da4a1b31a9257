"""A real terminal emulator, for what a screen shows. Its server is the test's own."""

import re

from support.sandbox import PATIENCE, wait_for

READY = "Type a letter, then Enter:"


class Tmux:
    def __init__(self, box, command="bash --norc", columns=100, rows=30):
        self._box, self._start = box, [box.need("tmux"), "-f", "/dev/null", "-S", box.root / "tmux"]
        lasting = ("set", "-g", "remain-on-exit", "on", ";")  # the screen outlives the command
        size = ("-x", columns, "-y", rows)
        self._do(*lasting, "new-session", "-d", *size, command, env={"PS1": "ready> "})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._box.bare([*self._start, "kill-server"])

    def type(self, line):
        self._do("send-keys", "-l", line, ";", "send-keys", "Enter")

    def tell_goose(self, line):
        """Waits for its prompt. Typed any sooner, Enter arrives as Ctrl-J, which adds a line."""
        self.expect(r"(?m)^> Enter to send.*\Z")
        self.type(line)

    def screen(self):
        return self._do("capture-pane", "-p", "-J").rstrip()

    def expect(self, pattern, seconds=PATIENCE):
        try:
            return wait_for(lambda: re.search(pattern, self.screen()), seconds).string
        except AssertionError:
            raise AssertionError(f"no {pattern!r} in:\n{self.screen()}") from None

    def answer(self, about, key):
        """Returns the question."""
        shown = self.expect(rf"(?s){about}.*{READY}")
        self.type(key)
        wait_for(lambda: self.screen().partition(READY)[0] != shown.partition(READY)[0])
        return shown

    def _do(self, *arguments, **more):
        return self._box.must([*self._start, *arguments], **more)
