"""kill -9. `heavy.py` has every kind of process at every stage."""

import os
import signal
import subprocess
import time

import pytest

from goosepen.base import leftovers
from goosepen.base.erasing import erase
from goosepen.base.files import write_atomically
from stress.sessions import (
    METHODS,
    Session,
    escapes,
    kill,
    kill_at,
    run_through,
    temporary_files,
    work_of,
)
from support.sandbox import python, wait_for


def test_the_work_gets_out_where_there_is_no_pen(user_box):
    user_box.must(["/bin/sh", work_of(user_box), "control"])
    assert escapes(user_box) == ["read the key", "escaped"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("kind", "stage"), [("guard", "running"), ("init", "starting")])
def test_a_killed_pen_says_so_and_leaves_nothing(box, method, kind, stage):
    status, said = kill_at(Session(box, "plain", method), kind, stage)
    assert (status, "held its pen was killed" in said) in [(137, True), (125, False)], said
    assert "goosepen: " in said and not temporary_files(box)


@pytest.mark.parametrize(("shape", "kind"), [("gate", "monitor"), ("extension", "broker")])
def test_no_helper_outlives_a_kill(user_box, shape, kind):
    status, _ = kill_at(Session(user_box, shape, "landlock"), kind, "running")
    assert status == (-9 if kind == "monitor" else 125) and not temporary_files(user_box)


def test_a_landlock_command_that_outlives_every_watcher_is_still_confined(box):
    session = Session(box, "plain", "landlock")
    session.wait_until_up()
    own = [pid for pid, kind in session.processes().items() if kind != "command"]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in own:
            kill(pid, number)
    session.release()
    wait_for(lambda: session.has("done"))
    session.kill_all()
    session.end()
    assert run_through(box, "plain", "landlock")[:2] == (True, 0) and not temporary_files(box)


def test_gooses_folders_go_with_a_killed_monitor(user_box):
    session = Session(user_box, "goose", "linux")
    session.wait_until_up()
    assert temporary_files(user_box)
    kill_at(session, "monitor", "running")
    assert not temporary_files(user_box)


def test_the_next_run_clears_up_when_every_process_was_killed(box):
    running, killed = Session(box, "plain", "landlock"), Session(box, "plain", "landlock")
    for session in (running, killed):
        session.wait_until_up()
    guards = {session.find("guard"): session for session in (running, killed)}
    killed.kill_all()
    killed.end()

    def owners():
        return {each for pid, each in guards.items() if f"{pid}-" in str(temporary_files(box))}

    assert owners() == {running, killed}
    assert run_through(box, "plain", "landlock")[:2] == (True, 0)
    assert owners() == {running}
    running.release()
    assert running.end()[0] == 0 and not temporary_files(box)


def test_a_killed_writers_draft_goes_and_the_users_files_stay(tmp_path, monkeypatch):
    dies = """if True:
        import os, sys
        from goosepen.base.files import write_atomically
        write_atomically(sys.argv[1], b"lost", lambda _: os.kill(os.getpid(), 9))"""
    (file := tmp_path / "file").write_text("old")
    assert subprocess.run(python(dies, file)).returncode == -9
    (draft,) = tmp_path.glob("*.draft")
    assert file.read_text() == "old"
    kept = ["file.9999999-01.draft", f"file.{leftovers.unique()}.draft", f"an{draft.name}"]
    for name in kept:
        (tmp_path / name).touch()
    for later in (time.time(), time.time() + 7200):
        monkeypatch.setattr(time, "time", lambda later=later: later)
        write_atomically(str(file), b"new")
        assert sorted(os.listdir(tmp_path)) == sorted(["file", *kept])


def test_erasing_follows_no_link_that_a_surviving_process_makes(tmp_path, monkeypatch):
    (tmp_path / "scratch/folder").mkdir(parents=True)
    (tmp_path / "users").mkdir()
    (tmp_path / "users/file").touch()
    rename = os.rename

    def swap(old, new, **folders):
        rename(old, new, **folders)
        (moved := tmp_path / "scratch" / new).rmdir()
        moved.symlink_to(tmp_path / "users")

    monkeypatch.setattr(os, "rename", swap)
    with pytest.raises(OSError):
        erase(str(tmp_path / "scratch"))
    assert (tmp_path / "users/file").exists()
