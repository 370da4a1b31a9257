"""Holding a change at moments that a real pen cannot be made to hit."""

import os

from goosepen.helpers.guard import files, git
from goosepen.helpers.guard.holding import Change, Quarantine
from goosepen.helpers.guard.store import Store
from goosepen.policy.model import Options
from goosepen.policy.sources import FLAGS, gather
from goosepen.policy.watched import GIT_CONFIG, Watch


def test_a_harmless_setting_that_is_saved_during_a_hold_stays(make_box):
    box = make_box(os.geteuid())
    project, state = str(box.project), str(box.home / "state")
    path = f"{project}/.git/config"
    box.must("git init -q")
    old = files.read_at(path)
    box.must("git config alias.one status")
    change = Change(path, Watch(path, GIT_CONFIG, GIT_CONFIG), old, files.read_at(path))
    folders = gather(Options(FLAGS), box.env, project).folders
    quarantine = Quarantine(state, project, git.Reach({}, folders), {})
    ruling = quarantine.rule(change)

    box.must("git config branch.main.merge refs/heads/main; git config alias.two log")
    quarantine.hold(change, ruling)

    kept = box.must("git config --local --list")
    assert "branch.main.merge=refs/heads/main" in kept and "alias" not in kept
    held = Store(state, project).held()
    assert sorted(s.name for each in held for s in each.change.added) == ["alias.one", "alias.two"]
