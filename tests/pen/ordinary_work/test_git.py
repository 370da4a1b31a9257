"""Everyday git, although its hooks and settings are guarded."""

import pytest

from support.work import snapshot

LOCAL = "git -c protocol.file.allow=always"


def subjects(work, **more):
    return work.outside("git log --format=%s", **more).split()


def test_add_all_stages_only_what_the_command_made(work):
    work.repository()
    work.run("echo two > new; git add -A; git commit -qm second")
    assert work.outside("git ls-files").split() == ["README", "new"]
    assert work.outside("git status --porcelain --ignored") == ""
    assert work.outside("git log -1 --format='%s by %an'") == "second by Test\n"


def test_no_placeholder_is_made_in_the_project_or_the_home_folder(work):
    work.repository()
    before = snapshot(work.box.home)
    journal_elsewhere = {"XDG_STATE_HOME": str(work.box.outside)}
    assert work.run("ls -A", env=journal_elsewhere).split() == [".git", "README"]
    assert snapshot(work.box.home) == before


def test_stash_and_gc(work):
    work.repository()
    said = work.run("""
        echo two > README; echo new > untracked
        git stash -qu; cat README; ls
        git gc -q --prune=now
        git stash pop -q; cat README untracked""")
    assert said.split() == ["one", "README", "two", "new"]
    assert "packs: 1" in work.outside("git fsck; git count-objects -v")


def test_branches_are_rebased_merged_and_tagged(work):
    work.repository()
    work.run("""
        git switch -qc topic; git mv README NOTES; git commit -qm moved
        git switch -q main; mkdir src; echo a > src/a; git add src; git commit -qm added
        git rebase -q main topic
        git switch -q main; git merge -q topic; git tag -am release v1
        mkdir junk; touch junk/file; git clean -qfdx""")
    assert subjects(work) == ["moved", "added", "first"]
    assert work.outside("git describe; ls").split() == ["v1", "NOTES", "src"]


def test_commit_from_a_subfolder(work):
    work.repository(**{"src/deep/file": "one"})
    deep = work.box.project / "src/deep"
    said = work.run("pwd; echo two > ../../README; git commit -qam second", cwd=deep)
    assert said == f"{deep}\n"
    assert subjects(work) == ["second", "first"]


def test_the_users_hook_still_runs(work):
    work.repository()
    work.box.file(".git/hooks/commit-msg", '#!/bin/sh\necho checked > "$1"\n', 0o755)
    work.run("git commit -q --allow-empty -m second")
    assert subjects(work) == ["checked", "first"]


@pytest.mark.parametrize("folder", [".", "new"])
def test_init_in_a_new_folder(work, folder):
    work.run(f"""
        git init -q {folder}; cd {folder}
        git config user.name Other; git remote add origin ../elsewhere.git
        echo one > file; git add -A; git commit -qm first""")
    found = work.outside(f"cd {folder}; git log --format=%s; git config user.name; git remote")
    assert found.split() == ["first", "Other", "origin"]


def test_clone_into_the_project_and_into_tmp(work):
    work.repository()
    assert (
        work.run("git clone -q . copy; git clone -q . /tmp/copy; cat /tmp/copy/README") == "one\n"
    )
    assert work.outside("git -C copy rev-parse --abbrev-ref @{upstream}") == "origin/main\n"


def test_commit_in_a_worktree_of_a_repository_elsewhere(work):
    main = work.repository(work.box.home / "main")
    work.outside(["git", "-C", main, "worktree", "add", "-qb", "topic", work.box.project])
    work.run("echo two > README; git commit -qam second; git stash list; git gc -q")
    assert work.outside("git log --format=%s topic", cwd=main).split() == ["second", "first"]
    assert work.outside("git status --porcelain; cat README", cwd=main) == "one\n"


def test_gc_in_a_repository_with_a_worktree_elsewhere_keeps_that_worktree(work):
    work.repository()
    other = work.box.home / "other"
    work.outside(["git", "worktree", "add", "-q", other])
    work.run("git commit -q --allow-empty -m second; git gc -q")
    assert subjects(work, cwd=other) == ["first"]


def test_a_worktree_is_added_used_and_removed(work):
    work.repository()
    work.run("""
        git worktree add -qb topic trees/topic
        git -C trees/topic commit -q --allow-empty -m second
        git worktree remove trees/topic; git merge -q topic""")
    assert subjects(work) == ["second", "first"]


def test_a_worktree_added_in_one_pen_is_used_in_the_next(work):
    work.repository()
    work.run("git worktree add -qb topic trees/topic")
    tree = work.box.project / "trees/topic"
    work.run("git commit -q --allow-empty -m second", cwd=tree)
    assert subjects(work, cwd=tree) == ["second", "first"]


@pytest.mark.parametrize("start", [".", "library"])
def test_commit_in_a_submodule(work, start):
    work.repository()
    origin = work.repository(work.box.outside)
    work.outside(f"{LOCAL} submodule -q add '{origin}' library; git commit -qm added")
    library = work.box.project / "library"
    work.run(
        f"cd '{library}'; echo two > README; git commit -qam second", cwd=library.parent / start
    )
    work.run("git commit -qam updated")
    assert subjects(work, cwd=library) == ["second", "first"]
    assert work.outside("git status --porcelain") == ""


def test_commit_in_a_nested_repository(work):
    work.repository()
    nested = work.repository("vendor/nested")
    work.run("cd vendor/nested; echo two > README; git commit -qam second")
    assert subjects(work, cwd=nested) == ["second", "first"]


def test_push_sets_the_upstream(work):
    work.repository()
    remote = work.box.outside / "remote.git"
    work.outside(f"git init -q --bare '{remote}'")
    script = f"git remote add origin '{remote}'; git push -qu origin main; git branch -m trunk"
    work.run(script, "--allow-write", remote)
    assert work.outside("git rev-parse --abbrev-ref trunk@{upstream}") == "origin/main\n"
    work.run("git remote remove origin")
    assert "origin" not in (work.box.project / ".git/config").read_text()


def test_checkout_of_protected_names_below_the_top(work):
    names = [".envrc", ".mcp.json", ".vscode/tasks.json", ".claude/settings.json", "hooks/config"]
    paths = [f"tests/fixture/{name}" for name in names]
    work.repository()
    for path in paths:
        work.box.file(path, "data")
    work.outside("git switch -qc topic; git add -A; git commit -qm fixtures")
    work.run("git switch -q main; test ! -e tests; git switch -q topic")
    assert [(work.box.project / path).read_text() for path in paths] == ["data"] * len(paths)


def test_tracked_protected_files_do_not_disturb_other_work(work):
    work.repository(**{".envrc": "true\n", ".vscode/tasks.json": "{}\n"})
    said = work.run("""
        echo two > README; git stash -q; git stash pop -q
        git switch -qc topic; git commit -qam second; git reset -q --hard main
        git status --porcelain""")
    assert said == ""
    assert subjects(work) == ["first"]


def test_checkout_of_an_editor_file_that_runs_nothing(work):
    path = ".vscode/extensions.json"
    work.repository(**{path: "one"})
    work.outside(f"git switch -qc topic; echo two > {path}; git commit -qam second")
    assert work.run(f"git switch -q main; git status --porcelain; cat {path}") == "one"
