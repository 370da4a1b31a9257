"""What a pen did is taken back, and nothing else is."""

import os
import re
import signal
import time
from contextlib import suppress

import pytest

from goosepen.helpers.checkpoints import changes, sessions
from goosepen.helpers.checkpoints.messages import Cover
from goosepen.helpers.checkpoints.store import Store
from goosepen.helpers.checkpoints.trees import Change
from goosepen.tools.review.restoring import DRAFT, Restorer
from support.patched import patched
from support.sandbox import CANARY, GOOSEPEN, descendants, process_named, python, wait_for
from support.terminal import Terminal

ODD_NAMES = ["-rf", "a b", "new\nline", "\x1b[31m", "é", os.fsdecode(b"\xff\xfe"), "x" * 255]
DYING = {
    "tools.review.restoring": "Restorer._check_unchanged = lambda *_: os._exit(9)",
    "helpers.checkpoints.recorder": "Recorder.begin = lambda _: os._exit(9)",
}
KILLED_HALFWAY = {
    "tools.review.restoring": (
        "        draft = _free_name(folder)\n",
        "        draft = os._exit(9) if name == '15' else _free_name(folder)\n",
    )
}


def test_everything_comes_back_and_redo_reverses_it(either_users_project):
    project = either_users_project
    project.commit(".gitignore", ".env\n")
    for name in (".env", "notes.md", "deep/er/file", "locked/file", "swap/file", *ODD_NAMES):
        project.file(name, f"{name!a}\n")
    project.file("run.sh", "#!/bin/sh\n", 0o751)
    project.file("large", os.urandom(3 << 20))
    project.box.link("link", "nowhere")
    project.must("mkdir -m 705 empty; mkfifo fifo; chmod 555 locked")
    before = project.picture()
    project.pen(
        "chmod 755 locked; rm -rf ./* .env .git/objects .git/refs; echo x > swap; mkdir -p link/in;"
        "ln -s /etc notes.md; touch made; mkdir -m 500 ro"
    )
    after = project.picture()
    project.undo()
    assert project.picture() == before != after
    project.must("git fsck --strict")
    assert "nothing to undo" in project.undo()
    project.goosepen("redo", "--yes")
    assert project.picture() == after
    assert "no undo to reverse" in project.box.goosepen("redo", "--yes").stderr


def test_later_work_is_named_and_left(project):
    for name in "abc":
        project.file(name, "old")
    project.pen("echo pen | tee a b; rm c; mkdir made; touch made/own")
    for name in ("b", "c", "made/mine"):
        project.file(name, "later")
    said = project.undo()
    assert [(project / name).read_text() for name in "abc"] == ["old", "later", "later"]
    assert os.listdir(project / "made") == ["mine"]
    assert "b: it was changed afterwards" in said and "made: it holds later work" in said


def test_paths_are_taken_back_alone(project):
    project.file("lib/a", "old")
    project.file("lib/b", "old")
    project.box.folder("here")
    project.pen("rm -r lib; echo wanted > new")
    project.undo("--path", "../lib/a", cwd=project / "here")
    assert (os.listdir(project / "lib"), (project / "new").exists()) == (["a"], True)
    assert "did not change here" in project.box.goosepen("undo", "--path", "here").stderr
    assert "not among" in project.box.goosepen("undo", "--path", "/etc").stderr


@pytest.mark.parametrize("flags", [(), ("--path", "lib/a")])
def test_nothing_is_written_through_a_planted_link(project, flags):
    project.file("lib/a", "old")
    project.file("b", "old")
    outside = project.file(project.box.outside / "a")
    project.pen(f"rm -r lib b; ln -s {outside.parent} lib; ln -s {outside} b")
    project.undo(*flags)
    assert (outside.read_text(), (project / "lib/a").read_text()) == (CANARY, "old")
    assert not (project / "lib").is_symlink()


def test_nor_through_one_that_a_later_pen_planted(project):
    project.file("lib/a", "old")
    project.pen("rm lib/a", "--name", "first")
    project.pen(f"rmdir lib; ln -s {project.box.outside} lib")
    assert "in the way" in project.undo("first")
    assert not os.listdir(project.box.outside)


def test_it_asks_first_and_a_dry_run_changes_nothing(project):
    project.file("a", "old")
    project.pen("rm a")
    assert "bring back  a" in project.goosepen("undo", "--dry-run")
    assert "pass --yes" in project.box.goosepen("undo").stderr
    with Terminal(project.box) as terminal:
        for answer, status in (("n", 1), ("y", 0)):
            assert not (project / "a").exists()
            terminal.type(f"{GOOSEPEN} undo\n")
            terminal.expect(r"bring back  a[\s\S]*Go ahead\?")
            terminal.type(f"{answer}\n")
            assert terminal.status() == status
    assert (project / "a").read_text() == "old"


def test_a_save_while_the_question_is_open_is_kept(project):
    project.file("a", "old")
    project.pen("echo pen | tee a unlisted")
    project.file("unlisted", "mine")
    with Terminal(project.box) as terminal:
        terminal.type(f"{GOOSEPEN} undo\n")
        terminal.expect(r"Go ahead\?")
        project.file("a", "mine")
        project.file("unlisted", "pen\n")
        terminal.type("y\n")
        terminal.expect("a: it was changed afterwards")
    assert (project / "a").read_text() == "mine" and (project / "unlisted").exists()


def test_a_change_that_keeps_size_and_time_is_seen(project):
    project.file("a", "old")
    project.file("mapped", "old")
    time.sleep(0.05)
    project.pen("true")
    hiding = """if 1:
        import mmap, os
        info = os.stat("a"); open("a", "r+").write("new")
        os.utime("a", ns=(info.st_atime_ns, info.st_mtime_ns))
        view = mmap.mmap(os.open("mapped", os.O_RDWR), 0); view[:] = b"old"
        print("up", flush=True); input(); view[:] = b"new" """
    pen = project.box.start_pen(python(hiding), stdin=-1)
    assert pen.stdout.readline() == "up\n"
    time.sleep(0.05)
    assert project.changes() == {"a": "changed"}  # a checkpoint between the two mapped writes
    pen.communicate("\n")
    assert project.changes() == {"a": "changed", "mapped": "changed"}


def test_what_the_user_does_beside_an_idle_pen_is_left_alone(project):
    for name in ("theirs", "mine", "both", "gone"):
        project.file(name, "old\n")
    pen = project.open_pen("true", "echo pen >> theirs; echo pen >> both", eager=True)
    project.wait_for_rest()
    project.must("echo me >> mine; echo me >> both; echo me > new")
    project.wait_for_a_checkpoint()
    project.must("rm gone")
    project.wait_for_rest()
    assert project.report()["outside"] == ["both", "gone", "mine", "new"]
    pen.communicate("\n")
    assert project.changes() == {"theirs": "changed", "both": "changed"}
    project.undo()
    found = {path.name: path.read_text() for path in project.box.project.iterdir()}
    assert found == {"theirs": "old\n", "mine": "old\nme\n", "both": "old\nme\n", "new": "me\n"}


def test_a_session_that_did_not_begin_last_says_its_id_in_the_way_back(project):
    for number in range(30):
        project.file(f"old{number}", str(number))
    first = project.open_pen("rm old*", "true", "--name", "first")
    project.pen("true")
    first.communicate("\n")
    way_back = re.search(
        r"`goosepen undo (\w+)` takes", project.box.goosepen("log", "first").stdout
    )
    project.undo(way_back[1])
    assert len(os.listdir(project.box.project)) == 30


def test_two_sessions_at_once_are_undone_apart(project):
    idle = project.open_pen("echo > first", "true", "--name", "idle")
    project.wait_for_rest()
    project.pen("echo > second", "--name", "busy")
    project.wait_for_rest()
    idle.communicate("\n")
    assert "at the same time" in project.undo("idle")
    assert os.listdir(project.box.project) == ["second"]


@pytest.mark.parametrize("everything", [False, True])
def test_it_works_after_goosepen_was_killed(project, everything):
    project.file("a", "old")
    pen = project.open_pen("rm a; echo pen > b; echo pen > c", "true")
    (mark,) = (project.store / "running").iterdir()
    written, (record,) = (project / "c").stat().st_ctime_ns, project.store.glob("sessions/*")
    wait_for(lambda: mark.stat().st_mtime_ns > written or b"\tstep\t" in record.read_bytes())
    victims = [pen.pid, *(descendants(pen.pid) if everything else ())]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in victims:
            with suppress(ProcessLookupError):  # some end with their parent
                os.kill(pid, number)
    pen.wait()
    if everything:
        project.wait_out_marks()
    else:
        wait_for(lambda: not os.listdir(project.store / "running"))
    project.file("c", "later")
    project.undo()
    assert {p.name: p.read_text() for p in project.box.project.iterdir()} == {
        "a": "old",
        "c": "later",
    }
    assert project.report()["state"] == ("killed" if everything else "ended")


def test_an_interrupted_undo_is_finished_and_redone_whole(project):
    for number in range(30):
        project.file(f"d{number // 10}/{number}", str(number))
    before = project.picture()
    project.pen("rm -r d*")
    undo = project.box.bare([patched(KILLED_HALFWAY).goosepen, "undo", "--yes"])
    assert undo.returncode == 9 and (project / "d1/14").exists()
    assert project.picture() != before
    project.undo()
    assert project.picture() == before
    project.goosepen("redo", "--yes")
    assert not project.picture()


def test_a_renamed_project_keeps_its_sessions(project):
    project.file("a", "old")
    project.pen("rm a", "--name", "wreck")
    moved = project.box.project.rename(project.box.home / "moved")
    assert "no longer at" in project.box.goosepen("undo", "wreck", cwd=project.box.home).stderr
    assert "(wreck)" in project.goosepen("log", cwd=moved)
    project.undo(cwd=moved)
    assert (moved / "a").read_text() == "old"


def test_the_default_is_this_projects_latest_session(project):
    other = project.box.folder(project.box.home / "other")
    project.pen("touch here", "--name", "ours")
    project.box.pen("touch there", cwd=other)
    assert project.changes() == {"here": "added"} and "(ours)" in project.goosepen("log")
    project.pen("true")
    assert "For the one before that changed something" in project.undo()
    project.pen("touch more", "--no-checkpoint")
    done = project.box.goosepen("undo", "--yes")
    assert done.returncode == 125 and "--no-checkpoint" in done.stderr
    assert (project / "here").exists()


def test_granted_paths_are_covered_up_to_a_size(project):
    box = project.box
    small, single = box.file(box.outside / "small/a", "old"), box.file(box.outside / "one", "old")
    os.truncate(box.file(box.outside / "large/sparse"), 600 << 20)
    flags = [f"--allow-write={path}" for path in (small.parent, single, box.outside / "large")]
    done = project.pen(f"echo started >&2; rm {small}; echo new > {single}", *flags)
    assert (
        0
        <= done.stderr.find(f"undo does not cover {box.outside}/large")
        < done.stderr.find("started")
    )
    project.undo()
    assert small.read_text() == single.read_text() == "old"


def test_a_project_cannot_switch_checkpoints_off_by_itself(project):
    project.file(".goosepen.toml", "checkpoint = false\n")
    project.pen("touch a")
    assert project.changes() == {"a": "added"}
    assert "nothing can be undone" in project.goosepen("approve", "--yes")
    project.pen("touch b")
    assert "has no checkpoints" in project.box.goosepen("diff").stderr


@pytest.mark.parametrize("name", [".env", "config/key"])
@pytest.mark.parametrize("script", ["rm -r .env config", "touch new config/new"])
def test_what_an_earlier_session_hid_is_covered_in_the_next(project, name, script):
    project.file(".env")
    project.file("config/key")
    before = project.picture()
    time.sleep(0.05)
    for _ in range(2):
        project.pen("true", "--hide", name)
    project.pen(script)
    project.undo()
    assert project.picture() == before


def test_a_hidden_file_survives_whatever_became_of_its_folder(project):
    project.file("config/in/key")
    project.box.pen("mv config moved", "--hide", "config/in/key")
    project.undo()
    assert (project / "config/in/key").read_text() == CANARY


@pytest.mark.parametrize("script", ["truncate -s 3G a", "echo pen > a"])
def test_a_file_that_was_left_comes_back_once_it_is_out_of_the_way(project, script):
    project.file("a", "old")
    project.pen(script)
    (project / "a").unlink()
    project.undo("--path", "a")
    assert (project / "a").read_text() == "old"


def test_a_folder_that_a_pen_swaps_in_is_the_pens_though_the_user_wrote_it(project):
    project.file("live/in/a", "old")
    project.file("live/in/b", "old")
    pen = project.open_pen("true", "rm -r live; mv draft live", eager=True)
    project.wait_for_rest()
    project.file("draft/in/a", "mine")
    project.wait_for_a_checkpoint()
    pen.communicate("\n")
    project.undo()
    found = [(project / name).read_text() for name in ("live/in/a", "live/in/b", "draft/in/a")]
    assert found == ["old", "old", "mine"]


def test_what_the_user_deletes_soon_after_a_pen_has_come_to_rest_is_the_users(project):
    for number in range(28):
        project.file(f"f{number}")
    pen = project.open_pen("true", "true")
    project.wait_for_rest()
    project.must("rm f*")
    project.wait_for_rest()
    assert "deleted" not in pen.communicate("\n")[1]
    assert "nothing to undo" in project.undo()


def test_an_undo_beside_an_idle_pen_leaves_what_the_user_has_just_written(project):
    project.file("theirs", "old")
    project.file("large", "old")
    pen = project.open_pen("echo pen > theirs", "true")
    project.wait_for_rest()
    project.file("large", mine := "mine" * (1 << 19))
    project.undo()
    assert (project / "theirs").read_text() == "old"
    assert len((project / "large").read_text()) == len(mine)
    pen.communicate("\n")


def test_no_name_reaches_the_terminal_as_a_control_character(project):
    project.file("old\x1b]0;x\x07")
    name = "$(printf 'e\\033[2J\\r\\302\\233')"
    said = project.pen(f'rm old*; touch "{name}"; truncate -s 3G "large{name}"').stderr
    assert "does not cover large" in said
    for arguments in (["diff"], ["undo", "--yes"], ["redo", "--yes"]):
        done = project.box.goosepen(*arguments)
        said += done.stdout + done.stderr
    assert "[2J" in said and set(said).isdisjoint("\x1b\x07\x9b")


def test_a_large_file_that_the_user_moves_beside_an_idle_pen_stays(project):
    project.file("assets/large", os.urandom(2 << 20))
    pen = project.open_pen("true", "true", eager=True)
    project.wait_for_rest()
    project.must("mv assets media")
    project.wait_for_a_checkpoint()
    pen.communicate("\n")
    project.undo()
    assert (project / "media/large").exists()


def test_a_pen_cannot_take_the_name_of_the_draft(project):
    project.file("a", "old")
    project.pen(f"echo pen > a; mkdir {DRAFT}; truncate -s 3G {DRAFT}/too-large-to-remove")
    project.box.goosepen("undo", "--yes")
    assert (project / "a").read_text() == "old"


def test_a_save_after_the_plan_was_made_is_kept(project):
    project.file("changed", "old")
    project.file("deleted", "old")
    project.pen("echo pen | tee changed added; rm deleted")
    store = Store(str(project.store))
    (part,) = changes.parts(store, sessions.read(store, *sessions.names(store)))
    restorer = Restorer(store, Cover(str(project.box.project), (".",)))
    time.sleep(0.03)
    for change in part.changes:
        project.file(change.path, "mine")
    failed = restorer.apply(Change(c.path, c.new, c.old) for c in part.changes)
    assert list(failed.values()) == ["it was changed just now"] * 3
    assert [path.read_text() for path in project.box.project.iterdir()] == ["mine"] * 3


def test_nothing_is_written_through_a_link_that_came_after_the_plan(project):
    project.file("lib/a", "old")
    project.pen("rm lib/a")
    store = Store(str(project.store))
    (part,) = changes.parts(store, sessions.read(store, *sessions.names(store)))
    restorer = Restorer(store, Cover(str(project.box.project), (".",)))
    project.must(f"rmdir lib; ln -s {project.box.outside} lib")
    assert "./lib/a" in restorer.apply(Change(c.path, c.new, c.old) for c in part.changes)
    assert not os.listdir(project.box.outside)


def test_a_file_that_the_user_changed_last_stays_as_it_is(project):
    project.file("a", "old")
    pen = project.open_pen("echo pen > a", "true")
    project.wait_for_a_step()
    project.must("echo mine > a")
    project.wait_for_rest()
    pen.communicate("\n")
    project.must("echo pen > a")  # the same bytes, but now the user's own choice
    assert "a: it was changed afterwards" in project.undo()
    assert (project / "a").read_text() == "pen\n"


def test_a_version_that_redo_had_to_leave_can_still_be_reached(project):
    project.file("a", "old")
    project.pen("echo new > a; touch b")
    project.undo("--path", "b")
    project.undo()
    project.file("a", "mine")
    assert "it was changed afterwards" in project.goosepen("redo", "--yes")
    project.goosepen("redo", "--yes")
    assert (project / "b").exists() and (project / "a").read_text() == "mine"
    project.must("mv a mine")
    project.goosepen("redo", "--yes")
    assert (project / "a").read_text() == "new\n"
    assert "no undo to reverse" in project.box.goosepen("redo", "--yes").stderr


def test_what_a_killed_undo_left_half_made_is_not_taken_for_later_work(project):
    project.file("locked/file").parent.chmod(0o555)
    before = project.picture()
    project.pen("chmod 755 locked; rm -r locked")
    dying = patched(DYING)
    for then, wanted in (("redo", {}), ("undo", before)):
        assert project.box.bare([dying.goosepen, "undo", "--yes"]).returncode == 9
        assert (project / "locked" / DRAFT).exists()
        project.goosepen(then, "--yes")
        assert project.picture() == wanted


def test_a_first_checkpoint_that_dies_is_said_before_the_command_runs(project):
    dying = patched(DYING)
    done = project.box.bare([dying.goosepen, "run", "--", "sh", "-c", "echo started >&2"])
    before, _, after = done.stderr.partition("started\n")
    assert "undo does not cover this session" in before and (done.returncode, after) == (0, "")


def test_what_a_pen_does_after_its_recorder_was_killed_is_still_the_pens(project):
    project.file("a", "old")
    pen = project.open_pen("true", "echo pen > a; echo pen > b")
    os.kill(process_named(pen.pid, "goosepen-checkpoints"), signal.SIGKILL)
    project.pen("true")  # which must not take that session for ended
    time.sleep(0.3)
    assert "the last checkpoint was not taken" in pen.communicate("\n")[1]
    time.sleep(0.05)
    project.file("b", "later")
    project.undo(sessions.id_of(sessions.names(Store(str(project.store)))[-1]))
    assert [(project / name).read_text() for name in "ab"] == ["old", "later"]
