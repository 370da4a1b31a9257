"""A process that takes one question to the person. It ends when the asker hangs up."""

import os
import signal
import sys
import threading

from goosepen.base import wire
from goosepen.helpers.asking import desk, dialogs
from goosepen.helpers.asking.questions import ALLOW, DENY, NOBODY
from goosepen.policy import folders


def main(monitor: wire.Channel, job: None, fds: list[int]) -> None:
    asker = wire.Channel(fds[0], trusted=False)
    line = str(asker.receive()[1][0]).encode()
    threading.Thread(target=_end_with, args=(asker,), daemon=True).start()
    allowed = desk.put(line, folders.find(os.environ).own_state)
    if allowed is None and (dialog := dialogs.find(os.environ, sys.platform)):
        allowed = dialog.allows(desk.Question.of(line).lines())
    asker.send((NOBODY if allowed is None else ALLOW if allowed else DENY).decode())


def _end_with(asker: wire.Channel) -> None:
    try:
        os.read(asker.fileno(), 1)
    finally:
        os.killpg(0, signal.SIGKILL)  # its own group: itself and its dialog
