"""Stopping and continuing, and the pen's terminal, which are the same under every method."""

import os
import shlex
import signal
import subprocess
import sys

import pytest

from support.sandbox import wait_for
from support.terminal import PROMPT, Terminal


def test_a_stop_right_after_a_continue_is_not_lost(method):
    command = method.command("echo up; read line; echo $line")
    # In a session of its own the group would be an orphan, for which the kernel drops SIGTSTP.
    pen = method.box.start(command, stdin=subprocess.PIPE, process_group=0)
    assert pen.stdout.readline() == "up\n"
    for _ in range(5):
        pen.send_signal(signal.SIGTSTP)
        status = wait_for(lambda: os.waitpid(pen.pid, os.WUNTRACED | os.WNOHANG)[1])
        assert os.WIFSTOPPED(status)
        os.kill(pen.pid, signal.SIGCONT)
    assert pen.communicate("ran\n", 60)[0] == "ran\n"


@pytest.mark.skipif(sys.platform != "linux", reason="the terminal is made with `setsid`")
def test_a_command_in_a_pipeline_still_has_a_terminal(method):
    command = shlex.join(method.command("echo up$((1+1)); read a </dev/tty; echo got $a"))
    with Terminal(method.box) as terminal:
        terminal.expect(PROMPT)
        terminal.type(f"true | {command} | cat\n")
        terminal.expect("up2", 60)
        terminal.type("keys\n")
        terminal.expect("got keys")
