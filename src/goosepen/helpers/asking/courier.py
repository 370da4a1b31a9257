"""A process that takes one question to the person. Its stdin and stdout are the host."""

from __future__ import annotations

import os
import signal
import sys
import threading

from goosepen.helpers.asking import desk, dialogs
from goosepen.helpers.asking.questions import ALLOW, DENY, NOBODY


def main(state: str) -> None:
    line = sys.stdin.buffer.readline()
    threading.Thread(target=_end_with_host, daemon=True).start()
    allowed = desk.put(line, state)
    if allowed is None and (dialog := dialogs.find(os.environ, sys.platform)):
        allowed = dialog.allows(desk.Question.of(line).lines())
    os.write(1, NOBODY if allowed is None else ALLOW if allowed else DENY)
    os._exit(0)


def _end_with_host() -> None:
    try:
        os.read(0, 1)
    finally:
        os.killpg(0, signal.SIGKILL)  # its own group: itself and its dialog
