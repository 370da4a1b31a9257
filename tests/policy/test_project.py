"""Which folder is writable, and which repository outside it."""

import json
import os

from support.sandbox import need

COMMIT = "git commit -q --allow-empty -m x"


def project(box, folder):
    return json.loads(box.goosepen("explain", "--json", cwd=folder).stdout)["project"]["value"]


def test_the_enclosing_work_tree_else_the_folder(user_box):
    deep = user_box.folder("a/b")
    assert project(user_box, deep) == str(deep)
    user_box.must("git init -q")
    assert project(user_box, deep) == str(user_box.project)


def test_a_work_tree_setting_does_not_move_the_project(user_box):
    user_box.must(f"git init -q && git config core.worktree {user_box.outside}")
    env = {"GIT_WORK_TREE": str(user_box.outside)}
    assert user_box.pen(["touch", user_box.outside / "a"], env=env).returncode != 0


def test_another_users_git_folder_does_not_widen_the_project(user_box):
    if os.geteuid() != 0:
        need(False, "root, to make another user's file")
    user_box.must("git init -q ..")
    os.chown(user_box.project.parent / ".git", 0, 0)
    assert project(user_box, user_box.project) == str(user_box.project)


def test_a_worktree_can_commit_but_not_touch_the_main_one(box):
    main, tree = box.project, box.project.parent / "tree"
    box.must(
        f"git init -q && {COMMIT} && git worktree add -q ../tree && git worktree add -q ../other"
    )
    assert box.pen(f"{COMMIT} && git gc -q", cwd=tree).returncode == 0
    assert box.must("git rev-list --count tree") == "2\n"
    paths = ["file", ".git/config", ".git/hooks/a", ".git/HEAD", ".git/worktrees/other/HEAD"]
    script = "".join(f"echo 2>&- >> {main}/{path} && echo {path}\n" for path in paths)
    assert box.pen(script, cwd=tree).stdout.split() == paths[1:3]  # its own copies
    assert not (main / ".git/hooks/a").exists()
    assert box.bare(script, cwd=tree).stdout.split() == paths


def test_a_worktree_that_is_out_of_sight_is_not_pruned(user_box):
    user_box.must(f"git init -q && {COMMIT} && git worktree add -q ../tree")
    user_box.pen("git worktree prune", "--sandbox-profile=restrictive-closed")
    user_box.must("git -C ../tree status")


def test_a_pointer_is_trusted_only_if_the_repository_points_back(box):
    victim = box.outside / "victim"
    box.must(f"git init -q {victim} && cd {victim} && {COMMIT} && git worktree add -q ../tree")
    forged = box.folder("worktrees/forged")
    box.file(forged / "gitdir", f"{box.project}/.git\n")
    box.file(forged / "commondir", f"{victim}/.git\n")
    for target in (victim / ".git", victim / ".git/worktrees/tree", box.home, forged):
        box.file(".git", f"gitdir: {target}\n")
        done = box.pen(f"touch {victim}/.git/new || touch {victim}/.git/worktrees/tree/new")
        assert done.returncode == 1
        assert ("does not point back" in done.stderr) == (target != forged)


def test_a_worktree_that_cannot_be_added_is_told_with_its_flag(user_box):
    user_box.must(f"git init -q && {COMMIT}")
    said = user_box.pen("git worktree add ../tree").stderr
    assert f"pass --allow-write {user_box.project.parent}/tree\n" in said
