"""A file that breaks a check costs only that file."""

import os
import signal
import time

import pytest

from goosepen.tools.audit import wire
from goosepen.tools.audit.findings import Fact, File, NotExamined
from goosepen.tools.audit.inside import isolation

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
FAULTS = {
    "killed": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "raise": lambda: 1 / 0,
    "hang": lambda: time.sleep(60),
    "flood": lambda: bytearray(8 << 30),
}


def each_file(files, deadline, progress):
    for file in files:
        progress(file.path)
        FAULTS.get(file.path, int)()
        yield Fact(file.path, "seen", "yes")


def all_at_once(files, deadline, progress):
    return each_file(files, deadline, lambda path: progress(""))


def run(check, names, seconds=60, patience=60):
    files = [File(name, "", 0, 0) for name in names]
    bounds = isolation.Bounds(time.monotonic() + seconds, patience)
    results = list(map(wire.decode, isolation.run("test", check, files, bounds, len)))
    seen = [each.path for each in results if isinstance(each, Fact)]
    return seen, {each.path: each.reason for each in results if isinstance(each, NotExamined)}


def test_each_kind_of_failure():
    assert run(each_file, ["a", *FAULTS, "z"], patience=1) == (
        ["a", "z"],
        {
            **dict.fromkeys(("killed", "raise"), "the test check crashed"),
            "hang": "the test check made no progress in 1 s",
            "flood": "the test check ran out of memory",
        },
    )


def test_the_file_is_found_when_work_on_several_fails():
    seen, missed = run(all_at_once, [*"abcde", "raise", *"fg"])
    assert sorted(seen) == [*"abcdefg"] and missed.keys() == {".", "raise"}


def test_what_was_found_in_time_is_kept():
    seen, missed = run(each_file, ["a", "hang", "z"], seconds=0)
    assert (seen, missed) == (["a"], {".": "the test check did not finish: the time ran out"})
