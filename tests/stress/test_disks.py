"""A full disk and a read-only home. `heavy.py` tries each amount of room."""

import pytest

from stress import writers
from stress.disks import Disk, in_own_mounts, make_read_only
from stress.sessions import METHODS, assert_clear, run_through, temporary_files, work_of
from support.sandbox import CANARY


@in_own_mounts
def test_a_writer_on_a_full_disk_says_where_and_loses_nothing(user_box):
    writers.furnish(user_box)
    with Disk(user_box, user_box.home).full():
        assert not any(writers.attempt(user_box, writer) for writer in writers.WRITERS)
    assert not temporary_files(user_box)
    assert all(writers.attempt(user_box, writer) for writer in writers.WRITERS)
    assert CANARY.encode() in writers.content(user_box, "secret set")[0]


@in_own_mounts
def test_a_read_only_home_costs_only_the_journal(box):
    writers.furnish(box)
    work_of(box)
    make_read_only(box)
    for method in METHODS:
        done, status, said = run_through(box, "plain", method)
        assert (done, status) == (True, 0) and "this session has no journal" in said
    assert not writers.attempt(box, "ext add") and not temporary_files(box)


@pytest.mark.parametrize("method", METHODS)
@in_own_mounts
def test_a_pen_that_fills_the_project_plants_nothing_and_loses_nothing(user_box, method):
    box = user_box
    box.must("git init -q --template= .")
    box.file(".exrc")
    Disk(box, box.project)
    script = """git init -q --template= new; printf '[core]\\npager = x\\n' >> new/.git/config
        cat /dev/zero > ballast; true > .nvim.lua; true > .exrc; cat /dev/zero >> ballast"""
    done = box.pen(script, f"--sandbox={method}")
    assert_clear(done.stderr)
    assert not (box.project / ".nvim.lua").exists(), done.stderr
    assert "pager" not in box.bare("cat new/.git/config").stdout
    assert "pager" in box.must("goosepen approve --show")
    originals = [box.project / ".exrc"]
    originals += [p for p in box.home.glob(".local/**/had/*/*") if str(p) in done.stderr]
    assert any(p.is_file() and CANARY in p.read_text() for p in originals), done.stderr


@in_own_mounts
def test_a_manifest_stays_if_there_is_no_room_to_approve_the_new_one(user_box):
    writers.furnish(user_box)
    with Disk(user_box, user_box.folder(user_box.home / ".local/state")).full():
        assert not writers.attempt(user_box, "ext add")
