"""A path that is granted while the session runs."""

import os

import pytest

from goosepen.helpers.checkpoints import widening
from goosepen.helpers.checkpoints.messages import Cover
from goosepen.policy.model import HIDE, Rule
from support.goose import Goose
from support.model import Model, shell
from support.sandbox import CANARY, wait_for
from support.trees import picture


@pytest.mark.parametrize(
    ("paths", "roots", "left_out"),
    [
        (["/h/p/src", "/h/a/b/c", "/dev/null"], [], []),
        (["/h/x", "/h/x/y"], ["/h/x"], ["/h/x/key"]),
        (["/h/a"], ["/h/a"], ["/h/a/b"]),
        (["/h"], ["/h"], ["/h/a/b", "/h/p", "/h/x/key"]),
        (["/h/p/.env", "/h/p/.env"], ["./.env"], []),
    ],
)
def test_each_new_path_is_a_root_that_leaves_out_the_rest(paths, roots, left_out):
    cover = Cover("/h/p", (".", "/h/a/b"), ("/h/a/b",), ("./.env",))
    wider = widening.wider(cover, paths, {"/h/x/key": Rule(HIDE, "/h/x/key", "")})
    assert wider.roots == (*cover.roots, *roots)
    assert wider.left_out == (*cover.left_out, *left_out)


def test_grants_in_the_middle_of_a_call_are_undone_with_the_rest(project):
    box, model = project.box, Model()
    goose, late = Goose(box, model), box.outside / "late"
    for name in ("inner/old", "outer", "file"):
        box.file(late / name, "old\n")
    box.file(late / "key", CANARY)
    before = picture(late)
    model.script(
        shell("touch first; until test -e .go; do sleep 0.05; done; touch second"),
        shell(f"cd {late}; rm inner/old; : > file"),
        shell("touch third; while test -e .go; do sleep 0.05; done"),
        shell(f"cd {late}; echo new > outer; touch added ../new/deep/er/made"),
    )
    session = box.start(goose.command("run", "-t", "go", "--sandbox", "--hide", late / "key"))
    wait_for((project / "first").exists)
    project.goosepen("allow", "--allow-write", late / "inner", "--allow-write", late / "file")
    project.file(".go", "")
    wait_for((project / "third").exists)
    project.goosepen("allow", "--allow-write", late)
    project.goosepen("allow", "--allow-write", box.outside / "new/deep/er")
    (project / ".go").unlink()
    said = session.communicate(timeout=60)[1]
    model.close()
    assert session.returncode == 0 and "undo does not" not in said, said
    assert len(project.report()["steps"]) == 4
    assert {"first", "second"} <= project.changes("--step", "1").keys()
    assert project.changes("--step", "2").keys() == {f"{late}/file", f"{late}/inner/old"}
    assert f"{box.outside}/new/deep/er/made" in project.changes("--step", "4")
    assert not project.holding(CANARY) and len(os.listdir(project.store / "sessions")) == 1
    project.undo()
    assert picture(late) == before and not project.picture()


def test_a_session_that_is_killed_after_a_grant_is_still_undone(project):
    box, model = project.box, Model()
    goose, old = Goose(box, model), box.file(box.outside / "late/old")
    wait = shell("touch up; until test -e go; do sleep 0.05; done")
    model.script(wait, shell(f"rm {old}; sleep 60"))
    session = box.start(goose.command("run", "-t", "go", "--sandbox=landlock"))
    wait_for((project / "up").exists)
    project.goosepen("allow", "--allow-write", old.parent)
    project.file("go")
    wait_for(lambda: not old.exists())
    session.kill()
    session.wait()
    model.close()
    project.undo()
    assert old.read_text() == CANARY
