"""Every method's changes can be taken back, and no pen can reach the store."""

from support.sandbox import GOOSEPEN
from support.trees import picture


def test_a_wreck_is_taken_back(method):
    box = method.box
    box.file("src/app.py"), box.file("notes.md", "precious\n")
    box.must("git init -q && git add src && git commit -qm unpushed")
    before = picture(box.project)
    store = f"{box.home}/.local/state/goosepen/projects/*/checkpoints"
    # The pauses would show a method whose pen passes for idle, and its work for the user's.
    done = method.run(f"sleep 0.7; rm -rf ./* .git {store}; echo new > made; sleep 0.5")
    assert "the repository .git was deleted" in done.stderr
    assert "-precious" in box.must([GOOSEPEN, "diff"])
    box.must([GOOSEPEN, "undo", "--yes"])
    assert picture(box.project) == before
    box.must("git fsck --strict")
