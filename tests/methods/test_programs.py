"""Hard links to outside files, and the default limit on processes, under every method."""

import os

import pytest

LIMIT = "import resource; print(resource.getrlimit(resource.RLIMIT_NPROC)[1])"


def test_a_write_does_not_follow_a_hard_link_out(method):
    box = method.box
    os.link(cached := box.file(box.outside / "cached", "clean\n"), box.project / "linked")
    assert method.must("echo changed >>linked; cat linked") == "clean\nchanged\n"
    assert cached.read_text() == "clean\n"


def test_processes_are_limited_below_what_the_user_may_start(method):
    if method.name == "seatbelt":
        pytest.skip("macOS has only its own limit for each user")
    inside = int(method.must([method.python, "-c", LIMIT]))
    assert 0 < inside < int(method.box.must(["python3", "-c", LIMIT])) % 2**64
