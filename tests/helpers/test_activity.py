"""Whether a pen ran between two moments."""

import os
import subprocess
import time

import pytest

from goosepen.helpers import activity
from support.sandbox import wait_for


@pytest.fixture
def shell():
    script = "sh -c 'while read line; do /bin/true; echo; done'; true"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(["sh", "-c", script], **pipes) as process:
        work(process)
        yield process


def work(shell):
    shell.stdin.write(b"\n")
    shell.stdout.readline()
    wait_for(lambda: activity.sample([shell.pid]))


def test_a_sample_changes_only_when_a_descendant_ran(shell):
    before = activity.sample([shell.pid])
    time.sleep(0.1)
    assert activity.sample([shell.pid]) == before
    work(shell)
    assert activity.sample([shell.pid]) != before


def test_a_running_or_missing_process_has_no_sample():
    assert activity.sample([os.getppid()]) is None
    assert activity.sample([2**22 + 1]) is None


def test_only_pens_that_can_write_there_and_that_ran_count(shell, tmp_path):
    state = str(tmp_path)
    register = activity.Register(state, ["/project"])
    pen = activity.Registration(state, ["/project"], ["/project/sealed"])
    pen.started(shell.pid)
    other = activity.Registration(state, ["/other"], [])
    before = register.now()
    assert activity.ran_between(before, register.now()) == []
    work(shell)
    [ran] = activity.ran_between(before, register.now())
    assert (ran.reaches("/project/a"), ran.reaches("/project/sealed/a")) == (True, False)
    os.close(pen.fd), os.close(other.fd)
    assert [each.killed for each in register.pens()] == [True]


def test_a_pen_that_came_and_went_between_two_moments_counts_once(tmp_path):
    register = activity.Register(str(tmp_path), ["/project"])
    before = register.now()
    pen = activity.Registration(str(tmp_path), ["/project"], [])
    activity.retire(pen.path)
    os.close(pen.fd)
    after = register.now()
    assert [each.name for each in activity.ran_between(before, after)] == [pen.name]
    assert activity.ran_between(after, register.now()) == []
