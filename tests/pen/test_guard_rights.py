"""The guard is confined once its pen runs. It still finds all that it judges by, and no more."""

import subprocess

import pytest

from support.patched import patched

COMMIT = "git add -A; git commit -qm x"
TWO_VERSIONS = f"git init -q; echo old > .nvim.lua; {COMMIT}; echo new > .nvim.lua; {COMMIT}"
GO_BACK = "git show HEAD~:./.nvim.lua > .nvim.lua"
NEW_REPOSITORY = "git init -q new; mkdir new/.hooks; echo x | tee new/{0}"


def held(done):
    assert done.returncode == 0, done.stderr
    return "held a change" in done.stderr


@pytest.mark.parametrize(
    "making", ["git clone -q --shared ../main .", "git -C ../main worktree add -q ../project"]
)
def test_the_users_history_counts_wherever_it_lies(user_box, making):
    box = user_box
    box.must(TWO_VERSIONS, cwd=box.folder("../main"))
    box.must(making)
    assert not held(box.pen(GO_BACK))
    assert held(box.pen("echo other > .nvim.lua"))


def test_hooks_that_are_installed_meanwhile_count_in_a_git_folder_outside(user_box):
    box = user_box
    box.must("git init -q --separate-git-dir=../apart")
    script = "echo; read go; mkdir .husky; echo x > .husky/pre-commit"
    pen = box.start_pen(script, stdin=subprocess.PIPE)
    pen.stdout.readline()
    box.file("../apart/hooks/pre-commit", "#!/bin/sh\n.husky/pre-commit\n", 0o755)
    assert "held a change" in pen.communicate("\n")[1]


def test_a_folder_of_hooks_outside_says_what_to_watch_in_a_new_repository(user_box):
    box, script = user_box, "git init -q new; mkdir new/.husky; echo x > new/.husky/pre-commit"
    assert not held(box.pen(script))
    box.file(box.home / "hooks/pre-commit", "#!/bin/sh\n.husky/pre-commit\n", 0o755)
    box.must("rm -rf new; git config --global core.hooksPath '~/hooks'")
    assert held(box.pen(script))


def test_settings_that_are_saved_meanwhile_still_count(user_box):
    box = user_box
    box.must("git config --global core.hooksPath .hooks")
    script = f"echo; read go; {NEW_REPOSITORY.format('.hooks/pre-commit')}"
    pen = box.start_pen(script, stdin=subprocess.PIPE)
    pen.stdout.readline()
    box.must("git config --global user.name New")
    assert "held a change" in pen.communicate("\n")[1]
    assert not (box.project / "new/.hooks/pre-commit").exists()


def test_direnvs_trust_counts_for_a_new_work_tree(user_box):
    box, script = user_box, "git worktree add -q {0}; echo x > {0}/.envrc"
    box.must(TWO_VERSIONS)
    assert not held(box.pen(script.format("first")))
    box.file(box.home / ".config/direnv/direnv.toml", "[whitelist]\nprefix = ['~/work']\n")
    assert held(box.pen(script.format("second")))


PROBE = """
def _watch(self, guard):
    for path, mode in ((".ssh/key", "r"), ("notes", "r"), ("made", "w"), ("work/project/a", "w")):
        try:
            open(f"{self._planned.folders.home}/{path}", mode).close()
            self._tell(f"opened {path}")
        except PermissionError:
            pass
    time.sleep(0.3)
    1 / 0
Work._watch = _watch"""


def test_it_reaches_no_other_file_and_a_fault_in_it_ends_the_pen_before_the_last_check(user_box):
    box, faulty = user_box, patched({"helpers.guard.entry": PROBE})
    box.file(box.home / ".ssh/key"), box.file(box.home / "notes")
    script = "for i in $(seq 100000); do echo x > .nvim.lua; done; sleep 20"
    done = box.bare([faulty.goosepen, "run", "sh", "-c", script])
    assert done.returncode == 125 and "division by zero" in done.stderr
    assert done.stderr.count("opened") == 1 and "opened work/project/a" in done.stderr
    assert not (box.project / ".nvim.lua").exists()
