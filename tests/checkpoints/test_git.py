"""A repository is sound after an undo, whatever the user has done in it since."""

import shutil
import time
from pathlib import Path

import pytest

COMMIT = "echo pen > b; git add -A; git commit -qm pen"


@pytest.fixture
def repository(project):
    project.commit("first")
    project.commit("second")
    return project


def subjects(project, revision="HEAD"):
    project.must("git fsck --strict")
    return project.must(f"git log --format=%s {revision}").splitlines()


def test_a_refreshed_index_is_no_later_work(repository):
    repository.pen(f"git switch -qc topic; {COMMIT}")
    time.sleep(0.02)
    repository.must("touch first; git status")
    assert "stay" not in repository.undo()
    assert repository.must("git status --short --branch; git branch") == "## main\n* main\n"
    assert subjects(repository) == ["add second", "add first"]


@pytest.mark.parametrize("start", ["true", "git switch -qc topic"])
@pytest.mark.parametrize("then", ["true", "git gc -q"])
def test_a_later_commit_keeps_all_that_it_needs(repository, start, then):
    repository.pen(f"{start}; {COMMIT}; git branch extra")
    repository.commit("mine")
    repository.must(then)
    assert "stay" in repository.undo()
    assert subjects(repository) == ["add mine", "pen", "add second", "add first"]
    assert repository.must("git status --short") == " D b\n"


def test_the_branch_that_you_are_on_stays_though_the_pen_packed_it(repository):
    repository.pen(f"git switch -qc topic; {COMMIT}; git gc -q")
    repository.must("echo mine > c; git add c")
    assert "HEAD and the index stay" in repository.undo()
    assert subjects(repository) == ["pen", "add second", "add first"]
    assert subjects(repository, "main") == ["add second", "add first"]


def test_a_branch_comes_back_though_another_has_moved(repository):
    repository.must("git branch work; git reset -q --hard HEAD~")
    expire = "git reflog expire --all --expire=now"
    repository.pen(f"git branch -qD work; {expire}; git gc -q --prune=now")
    repository.commit("mine")
    repository.undo()
    assert subjects(repository, "work") == ["add second", "add first"]
    assert subjects(repository) == ["add mine", "add first"]


def test_a_branch_that_has_moved_since_is_named_with_its_old_place(repository):
    old = repository.must("git rev-parse HEAD").strip()
    repository.pen("git reset -q --hard HEAD~")
    repository.commit("mine")
    assert f"branch main has moved since, and stays. Before, it was at {old}" in repository.undo()


def test_a_repository_that_the_pen_made_stays_once_it_is_used(project):
    project.pen(f"git init -q -b main; {COMMIT}")
    project.commit("mine")
    assert "The repository .git stays" in project.undo()
    assert subjects(project) == ["add mine", "pen"]


def test_a_linked_work_tree_is_covered_with_its_repository(repository):
    tree = repository.box.home / "linked"
    repository.must(f"git worktree add -q {tree}")
    before = repository.picture()
    assert repository.box.pen(f"{COMMIT}; git branch -f other", cwd=tree).returncode == 0
    assert repository.picture() != before
    repository.undo(cwd=tree)
    assert repository.picture() == before and not (tree / "b").exists()


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("git reset -q --soft HEAD~", "1 commit in .git can no longer be reached from a branch"),
        (
            "git gc -q; git reset -q --soft HEAD~",
            "1 commit in .git can no longer be reached from a branch",
        ),
        ("rm -rf .git/objects/??", "5 files of objects in .git went or changed"),
        ("rm -rf .git/objects .git/HEAD", "the repository .git was deleted, with 2 commits"),
        ("rm first second", "2 files were deleted"),
        (COMMIT, None),
        ("git commit -q --amend -m reworded", None),
        ("git branch -m renamed; git gc -q", None),
        ("mkdir in; mv first second in", None),
    ],
)
def test_a_loss_is_said_with_no_terminal_and_other_work_is_not(repository, script, said):
    stderr = repository.pen(script).stderr
    assert said in stderr and "goosepen undo" in stderr if said else stderr == ""


def test_diff_tells_of_branches_and_commits(repository):
    repository.must("git gc -q")
    repository.pen(f"git reset -q --hard HEAD~; git switch -qc topic; {COMMIT}; git tag v1")
    words = " ".join(repository.goosepen("diff", "--stat").split())
    for text in ("HEAD moved from branch main to branch topic", "tag v1 was made", "add second"):
        assert text in words
    (history,) = repository.report()["listing"]["repositories"]
    assert [[c["subject"] for c in history[kind]] for kind in ("lost", "gained")] == [
        ["add second"],
        ["pen"],
    ]


@pytest.mark.parametrize("form", ["sha1", "sha256"])
def test_a_commit_is_not_lost_with_its_tag(project, form):
    project.must(f"git init -q -b main --object-format={form}")
    project.commit("first")
    project.must("git tag -am note v1")
    project.commit("second")
    assert project.pen("git tag -d v1").stderr == ""
    project.pen("git reset -q --hard HEAD~")
    (history,) = project.report()["listing"]["repositories"]
    lost = project.must("git rev-parse ORIG_HEAD")[:10]
    assert history["lost"] == [{"id": lost, "subject": "add second"}]


def test_refs_are_read_from_reftables_and_a_broken_one_is_absent(repository):
    sample = Path(__file__).parents[1] / "samples/reftable/reftable"
    shutil.copytree(sample, repository / "tables")
    repository.pen("cp -R tables .git/reftable; echo absent.ref >> .git/reftable/tables.list")
    (history,) = repository.report()["listing"]["repositories"]
    assert {"name": "branch b13", "old": None, "new": "8ac5e4e3f0"} in history["moves"]
