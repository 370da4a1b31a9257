"""A Ctrl-Z that lands between a waiter's last look and its SIGCONT, which would discard it."""

import subprocess
import sys

import pytest

WAITERS = {
    "linux": """
from goosepen.backends.init import RESUME, Waiter
make = lambda setup, pid: Waiter(setup, pid, None, None)
""",
    "seatbelt": "from goosepen.backends.seatbelt.waiter import RESUME, _Waiter as make",
}
RESUMING = """
import os, signal, sys
from types import SimpleNamespace

signal.signal(signal.SIGTSTP, signal.SIG_DFL)
reader, writer = os.pipe()
if not (command := os.fork()):
    os.close(writer), os.read(reader, 1), os._exit(0)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTSTP])
os.kill(command, signal.SIGSTOP), os.waitpid(command, os.WUNTRACED)

def overtaken(pid, number, kill=os.kill):
    if number == signal.SIGCONT and sys.argv[1] == "stopped":
        kill(command, signal.SIGTSTP), kill(os.getpid(), signal.SIGTSTP)
    kill(pid, number)

os.kill = overtaken
make(SimpleNamespace(job=SimpleNamespace(own_group=False, terminal=None)), command)._obey(RESUME)
os.close(writer)
if stopped := os.WIFSTOPPED(os.waitpid(command, os.WUNTRACED)[1]):
    os.kill(command, signal.SIGKILL), os.waitpid(command, 0)
print("stopped" if stopped else "ran")
"""


@pytest.mark.parametrize("outcome", ["stopped", "ran"], ids=["ctrl-z", "control"])
@pytest.mark.parametrize("method", WAITERS)
def test_fg_does_not_undo_the_ctrl_z_after_it(method, outcome):
    # In a session of its own the group would be an orphan, for which the kernel drops SIGTSTP.
    command = [sys.executable, "-c", WAITERS[method] + RESUMING, outcome]
    said = subprocess.check_output(command, process_group=0, text=True, timeout=30)
    assert said == f"{outcome}\n"
