"""Checkpoints as a Mac would take them."""

from support.goose import Goose
from support.model import Model, call, shell
from support.trees import picture


def test_a_wreck_is_taken_back_and_the_helper_keeps_to_its_files(mac, user_box):
    box = user_box
    box.file("locked/file"), box.file("large", bytes(range(256)) * 4096)
    box.must("git init -q && git add -A && git commit -qm unpushed")
    before = picture(box.project)
    done = box.bare(mac.command("rm -rf large .git; chmod 500 locked; echo new > made"))
    assert "the repository .git was deleted" in done.stderr
    (store,) = box.home.glob(".local/state/goosepen/projects/*-*/checkpoints/v1")
    assert not mac.sandboxes()[0].reads(store / "lock")
    writers = (each for each in mac.sandboxes("own") if each.writes(store / "lock"))
    (helper,) = (each for each in writers if not each.writes(box.project / "made"))  # no guard
    assert helper.reads(box.project / "made")
    assert not helper.reads(box.home / ".gitconfig")
    assert "+new" in box.must([mac.goosepen, "diff"])
    box.must([mac.goosepen, "undo", "--yes"])
    assert picture(box.project) == before


def test_goose_has_steps(mac, user_box):
    box, model = user_box, Model()
    try:
        Goose(box, model)
        model.script(shell("touch a"), call("write", path="b", content="b"))
        box.must([mac.goosepen, "goose", "run", "-t", "go", "--sandbox"])
    finally:
        model.close()
    said = box.must([mac.goosepen, "diff", "--stat"])
    assert "step 1: shell: touch a" in said and "step 2: write: b" in said
