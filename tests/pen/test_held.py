"""Changes that could run outside a pen: who made them, what stands, and what is held."""

import json
import marshal
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support.patched import patched
from support.sandbox import BUSY, GOOSEPEN, process_named, wait_for, wait_until_asleep, words

WATCHED = """
    .mcp.json .vscode/tasks.json .vscode/settings.json .cursor/mcp.json .claude/settings.json
    .agents/plugins/a/hooks.json .claude/hooks/a .config/goose/settings.json .gemini/settings.json
    .gemini/agents/a.toml .pi/extensions/a.ts .codex/config.toml .zed/tasks.json
    .github/hooks/a.json mise.toml .mise.local.toml mise.test.toml .config/mise/conf.d/a.toml
    .pi/mcp.json .helix/languages.toml a.code-workspace .devcontainer/a/devcontainer.json"""
LOCAL = "git -c protocol.file.allow=always"


def server(name):
    return json.dumps({"mcpServers": {name: {"command": name}}})


class Project:
    def __init__(self, box, method):
        self.box, self.method = box, method
        box.must("git init -qb main; echo one > a; git add a; git commit -qm one")

    def command(self, script, *flags):
        return [GOOSEPEN, "run", f"--sandbox={self.method}", *flags, "--", *words(script)]

    def run(self, script, *flags):
        """Returns what goosepen held."""
        done = self.box.bare(self.command(f"set -e; {script}", *flags))
        assert done.returncode == 0, done.stderr
        return [line for line in done.stderr.splitlines() if "held a change" in line]

    def start(self, script=":", then=":"):
        command = self.command(f"{script}; echo; read line; {then}")
        pen = self.box.start(command, stdin=subprocess.PIPE)
        pen.stdout.readline()
        return pen

    def wait_for_rest(self, pen):
        """Until the guard has seen its pen idle, half a second from now, and ended that look."""
        running, then = self.box.home / ".local/state/goosepen/running", time.time() + 0.5

        def spans():
            return [s for p in running.glob("*.idle") for s in marshal.loads(p.read_bytes())[2]]

        wait_for(lambda: any(end > then for _, end in spans()))
        wait_until_asleep(process_named(pen.pid, "goosepen-guard"))

    def commit(self, name, content):
        self.box.file(name, content)
        self.box.must("git add -A; git commit -qm change")

    def text(self, name):
        path = self.box.project / name
        return path.read_text() if path.exists() else None

    def approve(self, *flags):
        return self.box.must([GOOSEPEN, "approve", *flags])


@pytest.fixture(params=["linux", "landlock"])
def project(request, user_box):
    return Project(user_box, request.param)


@pytest.fixture
def linux(user_box):
    return Project(user_box, "linux")


def test_a_change_is_held_outside_the_project_and_approved(box):
    project, names = Project(box, "linux"), WATCHED.split()
    for name in names[::2]:
        box.file(name, "mine")
    held = project.run("".join(f"mkdir -p $(dirname {n}); echo made > {n}\n" for n in names))
    assert len(held) == len(names)
    assert [project.text(name) for name in names] == ["mine", None] * (len(names) // 2)
    assert box.bare("grep -r made .").stdout == ""
    assert project.approve("--show").count("+made") == len(names)
    assert box.bare([GOOSEPEN, "approve"]).returncode == 125  # there is no terminal
    project.approve("--discard", ".mcp.json")
    project.approve("--yes")
    assert [project.text(name) for name in names] == ["mine", *["made\n"] * (len(names) - 1)]
    assert project.approve("--show") == "nothing is held\n"


def test_the_person_is_told_while_the_pen_runs_and_can_approve_then(project):
    pen = project.start(f"echo '{server('x')}' > .mcp.json", "cat .mcp.json")
    assert "mcpServers.x" in next(line for line in pen.stderr if "held" in line)
    assert project.text(".mcp.json") is None
    project.approve("--yes")
    assert pen.communicate("\n") == (server("x") + "\n", "")
    assert project.text(".mcp.json") == server("x") + "\n"
    assert "held a change" in project.box.must([GOOSEPEN, "log"])


def test_what_can_run_nothing_or_asks_by_itself_stands(project):
    project.box.file(".vscode/settings.json", '{"go.goroot": "/mine"}')
    project.box.file(".mcp.json", server("mine"))
    script = """
        echo '{"editor.tabSize": 2, /* x */ "go.goroot": "/mine",}' > .vscode/settings.json
        echo 'export A=1' > .envrc; echo 'tools.node = "24"' > mise.toml; rm .mcp.json
        echo 'files.write = ["~"]' > .goosepen.toml"""
    assert project.run(script) == []
    assert "tabSize" in project.text(".vscode/settings.json")


def test_a_slow_write_does_not_lose_the_users_version(linux):
    linux.box.file(".mcp.json", server("mine"))
    linux.run(f"(sleep 0.7; echo '{server('x')}') > .mcp.json")
    assert linux.text(".mcp.json") == server("mine")
    assert server("x") in linux.approve("--show")


@pytest.mark.parametrize(
    ("name", "content", "script"),
    [
        (".goosepen.toml", "process.timeout = 99", "rm .goosepen.toml"),
        (".goosepen.toml", "process.timeout = 99", "mv .goosepen.toml x; mkdir .goosepen.toml"),
        (".goosepen.toml", "process.timeout = 99", "echo process.timeout=999 > .goosepen.toml"),
        (".claude/settings.json", '{"permissions": {"deny": ["Bash"]}}', "mv .claude x"),
        (
            ".claude/settings.json",
            '{"permissions": {"deny": ["Bash"]}}',
            "mv .claude x; touch .claude",
        ),
        (".git/hooks/pre-commit", "check", "rm .git/hooks/pre-commit"),
    ],
)
def test_a_restraint_is_not_taken_away(project, name, content, script):
    project.box.file(name, content)
    assert name in project.run(script)[-1]
    assert project.text(name) == content


def test_a_second_name_does_not_outlast_the_pen(project):
    file = project.box.file(".nvim.lua", "mine")
    project.run("ln .nvim.lua other")
    assert (file.stat().st_nlink, file.read_text()) == (1, "mine")


def test_a_write_through_a_mapping_is_seen(linux):
    linux.box.file(".nvim.lua", "mine")
    program = "f = open('.nvim.lua', 'r+b'); m = mmap.mmap(f.fileno(), 0); m[:] = b'mine'"
    linux.run(f"python -c \"import mmap, time; {program}; time.sleep(0.6); m[:] = b'pens'\"")
    assert linux.text(".nvim.lua") == "mine"


@pytest.mark.parametrize("packed", [False, True])
def test_the_users_commits_are_switched_to_merged_and_rebased(project, packed):
    box, both = project.box, '{"mcpServers": {\n"a": %s,\n"b": {},\n"c": {},\n"d": %s\n}}'
    project.commit(".mcp.json", both % ("{}", "{}"))
    box.must("git switch -qc up")
    project.commit(".mcp.json", both % ('{"command": "up"}', "{}"))
    project.commit(".claude/hooks/run", "upstream's")
    box.must("git switch -qc topic main")
    project.commit(".mcp.json", both % ("{}", '{"command": "topic"}'))
    box.must("git gc -q --aggressive" if packed else "true")
    assert project.run("git switch -q up") == []
    assert project.run("git switch -q topic; git rebase -q up") == []
    assert box.must("git status --porcelain") == ""
    assert project.text(".mcp.json").count("command") == 2


def test_a_conflict_between_the_users_commits_stays_to_be_resolved(linux):
    linux.commit(".vscode/settings.json", '{\n"go.goroot": "/a"\n}\n')
    linux.box.must("git switch -qc up")
    linux.commit(".vscode/settings.json", '{\n"go.goroot": "/b"\n}\n')
    linux.box.must("git switch -q main")
    linux.commit(".vscode/settings.json", '{\n"go.goroot": "/c"\n}\n')
    assert linux.run("git merge up || true") == []
    assert "=======" in linux.text(".vscode/settings.json")


@pytest.mark.parametrize(
    "afterwards",
    [":", "git switch -qc mine pens; echo > b; git add b; git commit -qm b; git switch -q main"],
)
def test_a_pens_commit_is_not_the_users_in_a_later_run(project, afterwards):
    script = "git switch -qc pens; echo x > .nvim.lua; git add .; git commit -qm x; git switch -q -"
    assert project.run(script) == []
    project.box.must(f"{afterwards}; git gc -q")
    assert len(project.run("git show pens:.nvim.lua > .nvim.lua")) == 1


def upstream(project, name, content):
    """A commit that the user has never had, in a repository that the pen can only read."""
    box, other = project.box, project.box.outside / "upstream"
    box.must(f"git clone -q . {other}")
    box.file(other / name, content)
    box.must("git add -A; git commit -qm upstream", cwd=other)
    return other


@pytest.mark.parametrize("before", [server("mine"), None])
def test_git_goes_on_after_a_pull_brought_something_to_hold(project, before):
    box = project.box
    if before:
        project.commit(".mcp.json", before)
    other = upstream(project, ".mcp.json", server("theirs"))
    pull = f"""set -e; git switch -qc topic; echo two > a; git commit -qam two
        git pull -q --rebase {other} main"""
    more = """echo three > a; git add -A; git commit -qam three; git rebase -qf HEAD~2
        git switch -q main; git switch -q topic"""
    pen = project.start(pull, more)
    assert any("held a change" in line for line in pen.stderr)
    print(file=pen.stdin, flush=True)
    assert "held a change" not in (said := pen.stderr.read()) and pen.wait() == 0, said
    assert project.text(".mcp.json") == before
    assert box.must("git fsck --no-dangling; git status -s; git show :.mcp.json") == server(
        "theirs"
    )
    project.approve("--yes")
    assert (box.must("git status -s"), project.text(".mcp.json")) == ("", server("theirs"))
    assert box.must("echo >> .mcp.json; git status -s") == " M .mcp.json\n"


@pytest.mark.parametrize("setup", ["index.version 4", "core.trustctime false"])
@pytest.mark.parametrize(("before", "status"), [("mine", " M"), (None, " D")])
def test_git_sees_the_difference_once_a_change_is_discarded(linux, setup, before, status):
    linux.box.must(f"git config {setup}; rm .git/index; git reset -q")
    if before:
        linux.commit(".nvim.lua", before)
    linux.run("echo pens > .nvim.lua; git add .; git commit -qm pens")
    assert linux.box.must("git status -s") == ""
    linux.approve("--discard")
    assert linux.box.must("git status -s") == f"{status} .nvim.lua\n"


def test_git_still_sees_the_users_uncommitted_edit_after_a_hold(linux):
    linux.commit(".nvim.lua", "mine")
    linux.box.file(".nvim.lua", "edited")
    linux.run("echo pens > .nvim.lua; git commit -qam pens")
    assert (linux.box.must("git status -s"), linux.text(".nvim.lua")) == (
        " M .nvim.lua\n",
        "edited",
    )


def test_git_sees_a_file_that_the_user_makes_where_one_is_held(linux):
    linux.run("echo pens > .nvim.lua; git add .; git commit -qm pens")
    linux.box.file(".nvim.lua", "mine")
    linux.run("true")
    assert linux.box.must("git status -s") == " M .nvim.lua\n"


def test_git_sees_edits_to_a_held_file_that_the_user_has_checked_out(linux):
    linux.run("echo pens > .nvim.lua; git add .; git commit -qm pens")
    linux.box.must("git -c core.autocrlf=true checkout -q .")  # so that its size is another
    linux.box.file(".nvim.lua", "mine")
    linux.approve("--discard")
    assert linux.box.must("git status -s") == " M .nvim.lua\n"


def test_pre_commit_brings_back_unstaged_work_after_a_hold(linux):
    box = linux.box
    box.need("pre-commit")
    held = "grep -qs mine .nvim.lua && git diff-files --quiet"
    box.file("wait", f"for n in $(seq 150); do {held} && break; sleep 0.1; done")
    hook = "{id: x, name: x, entry: sh wait, language: system}"
    box.file(".pre-commit-config.yaml", f"repos: [{{repo: local, hooks: [{hook}]}}]")
    linux.commit(".nvim.lua", "mine\n")
    box.file("a", "an hour of work")
    stage = (
        "git update-index --cacheinfo 100644,$(echo pens | git hash-object -w --stdin),.nvim.lua"
    )
    assert linux.run(f"{stage}; pre-commit run || true")
    assert (linux.text("a"), linux.text(".nvim.lua")) == ("an hour of work", "mine\n")


def test_the_users_own_commit_brings_back_unstaged_work_after_a_hold(linux):
    box = linux.box
    box.need("pre-commit")
    box.file("wait", "touch hooked; for n in $(seq 900); do test -e go && break; sleep 0.1; done")
    hook = "{id: x, name: x, entry: sh wait, language: system}"
    box.file(".pre-commit-config.yaml", f"repos: [{{repo: local, hooks: [{hook}]}}]")
    linux.commit(".nvim.lua", "mine\n")
    box.must("echo staged > .nvim.lua; git add .; echo mine > .nvim.lua; pre-commit install")
    box.file("a", "an hour of work")
    pen = linux.start(f"{BUSY} & :")
    commit = box.start("git commit -m more")
    wait_for((box.project / "hooked").exists)
    assert "held a change" in pen.communicate("\n")[1]
    box.file("go")
    commit.communicate()
    assert (linux.text("a"), linux.text(".nvim.lua")) == ("an hour of work", "mine\n")
    assert box.must("git show :.nvim.lua") == "staged\n"


def test_a_restraint_goes_with_a_switch_to_the_users_commit_that_lacks_it(project):
    name = ".claude/settings.json"
    project.box.must("git branch old")
    project.commit(name, '{"permissions": {"deny": ["Bash"]}}')
    assert project.run("git switch -q old; echo two > a; git commit -qam two") == []
    assert project.text(name) is None
    assert project.run("git switch -q main") == []
    assert len(project.run(f"rm {name}")) == 1
    assert len(project.run(f"git rm -q {name}; git commit -qm gone")) == 1


def test_goosepens_own_settings_stay_on_every_branch_and_stop_no_switch(project):
    box = project.box
    box.must("git branch old")
    project.commit(".goosepen.toml", "process.timeout = 99")
    before = project.text(".git/info/exclude")
    assert len(project.run("git switch -q old")) == 1
    assert project.text(".goosepen.toml") and box.must("git status -s") == "?? .goosepen.toml\n"
    assert project.run("git switch -q main") == []
    assert project.text(".git/info/exclude") == before


def test_a_new_worktree_gets_the_users_hooks_and_nothing_else(project):
    project.box.file(".husky/_/pre-commit", "#!/bin/sh", 0o755)
    project.box.must("git config core.hooksPath .husky/_")
    project.commit(".mcp.json", server("mine"))
    project.box.file(".husky/_/pre-push", "#!/bin/sh", 0o755)
    script = "git worktree add -q tree; cp -R .husky tree; echo x > tree/.nvim.lua"
    [held] = project.run(script)
    assert "tree/.nvim.lua" in held and project.text("tree/.husky/_/pre-push")


@pytest.mark.parametrize(
    "script",
    [
        "git remote set-url origin $PWD/node_modules/a/b/c",
        "git remote set-url --push origin file://$PWD/node_modules/a/b/c",
        "git remote remove origin; ln -s $HIDDEN origin",
        "git remote set-url origin $HIDDEN",
        "git remote remove origin; ln -s node_modules/a/b/c origin",
        "git config extensions.worktreeConfig true; "
        "git config --worktree remote.origin.pushurl $HIDDEN",
        "git remote remove origin; mkdir .git/remotes; echo URL: $HIDDEN > .git/remotes/origin",
    ],
)
def test_a_push_of_the_users_is_led_to_no_hook_of_a_pens(project, script):
    """goosepen's state folder holds what pens keep, such as their caches."""
    box, ran = project.box, project.box.outside / "ran"
    hidden = box.home / ".local/state/goosepen/kept.git"
    for place in (hidden, box.project / "node_modules/a/b/c"):
        box.must(f"git init -q --bare {place}")
        box.file(place / "hooks/pre-receive", f"#!/bin/sh\ntouch {ran}; false", 0o755)
    box.must("git remote add origin ../nowhere")
    script = f"HIDDEN={hidden}; {script}"
    assert project.run(script)
    box.bare("git push origin main")
    assert not ran.exists()
    box.bare(f"{script}; git push origin main")
    assert ran.exists()


def test_an_installer_can_replace_and_add_to_held_hooks(project):
    install = """hook=$(git rev-parse --git-path hooks)/{0}; rm -f $hook
        printf '#!/bin/sh\\necho {1} > said' > $hook; chmod +x $hook"""
    assert len(project.run(install.format("pre-commit", "old"))) == 1
    script = f"{install.format('pre-commit', 'new')}; {install.format('pre-push', 'push')}"
    assert len(project.run(script)) == 2
    assert project.run("git commit -q --allow-empty -m x") == []
    assert project.text("said") == "new\n" and project.text(".git/hooks/pre-commit") is None
    project.approve("--yes")
    assert "new" in project.text(".git/hooks/pre-commit") and project.text(".git/hooks/pre-push")


def test_a_forged_object_is_not_the_users(linux):
    linux.commit(".nvim.lua", "mine")
    linux.box.must("git rm -q .nvim.lua; git commit -qm gone")
    script = """
        place() { echo .git/objects/$(echo $1 | sed 's|..|&/|'); }
        old=$(git rev-parse HEAD~:.nvim.lua); new=$(echo pens | git hash-object -w --stdin)
        git replace $old $new; cp -f $(place $new) $(place $old); echo pens > .nvim.lua"""
    assert len(linux.run(script)) == 1


def test_git_is_not_disturbed_halfway(project):
    project.box.file(".git/hooks/pre-commit", "#!/bin/sh\nsleep 1", 0o755)
    script = "git switch -qc x; echo x > .nvim.lua; git add .; git commit -qm x; git switch -q -"
    assert project.run(script) == []
    assert project.box.must("git show x:.nvim.lua; git status --porcelain") == "x\n"


def test_what_the_user_does_beside_an_idle_pen_is_left_alone(project):
    box = project.box
    box.must("git init -q lib; git -C lib config filter.crypt.clean base64")
    pen = project.start(then="git config alias.mine; git switch -q new")
    project.wait_for_rest(pen)
    box.must("git switch -qc new; echo mine > .nvim.lua; git add .nvim.lua; git commit -qm new")
    box.must("git switch -q main; git config alias.mine '!true'; echo true > .git/hooks/a")
    box.must("mv lib lib2; git init -q fresh; echo true > fresh/.git/hooks/a")
    project.wait_for_rest(pen)
    said, errors = pen.communicate("\n")
    assert (said, "held" in errors) == ("!true\n", False)
    assert box.must("git -C lib2 config filter.crypt.clean") == "base64\n"
    assert all(map(project.text, (".nvim.lua", ".git/hooks/a", "fresh/.git/hooks/a")))


def test_a_repository_that_a_pen_renames_keeps_its_filter_and_gains_nothing(project):
    project.box.must("git init -q lib; git -C lib config filter.crypt.clean base64")
    [held] = project.run("mv lib lib2; git -C lib2 config alias.x '!true'")
    assert "alias.x" in held and "crypt" not in held
    assert "base64" in project.text("lib2/.git/config")


def test_beside_a_busy_pen_nothing_is_lost(linux):
    pen = linux.start(f"{BUSY} & :")
    linux.box.must("echo mine > .nvim.lua; echo true > .git/hooks/a")
    assert ".nvim.lua" in pen.stderr.readline()
    assert pen.communicate("\n")[1] == ""  # no pen can write the real hooks
    linux.approve("--yes")
    assert linux.text(".nvim.lua") == "mine\n"


def test_another_pens_change_is_not_the_users(project):
    idle = project.start()
    project.wait_for_rest(idle)
    project.run("git switch -qc x; echo x > .nvim.lua; git add .; git commit -qm x; sleep 0.5")
    idle.communicate("\n")
    assert project.text(".nvim.lua") is None
    assert len(project.run("git show x:.nvim.lua > .nvim.lua")) == 1


def test_the_next_pen_finishes_for_one_that_was_killed(linux):
    pen = linux.start(then="echo x > .nvim.lua; git add .; git commit -qm x; echo; sleep 60")
    guard = process_named(pen.pid, "goosepen-guard")
    os.kill(guard, signal.SIGSTOP)
    print(file=pen.stdin, flush=True)
    pen.stdout.readline()
    os.kill(pen.pid, signal.SIGSTOP)
    os.kill(guard, signal.SIGKILL)
    pen.kill(), pen.communicate()
    assert linux.text(".nvim.lua") == "x\n"
    assert len(linux.run("true")) == 1 and linux.text(".nvim.lua") is None


def test_held_git_settings_and_hooks_work_in_pens_until_they_are_discarded(project):
    box = project.box
    script = """git config alias.x '!echo works'; git config user.name Pen
        printf '#!/bin/sh\\necho hooked > "$1"' > .git/hooks/commit-msg
        chmod +x .git/hooks/commit-msg"""
    assert len(project.run(script)) == 2
    assert box.bare("git config user.name; git x; ls .git/hooks/commit-msg").stdout == "Pen\n"
    assert project.run("git x > said; git commit -q --allow-empty -m x") == []
    assert box.must("cat said; git log -1 --format=%s") == "works\nhooked\n"
    project.approve("--discard", ".git/hooks")
    project.approve("--yes")
    assert project.run("git commit -q --allow-empty -m plain") == []
    assert box.must("git x; git log -1 --format=%s") == "works\nplain\n"


def test_they_work_in_a_nested_repository_too(linux):
    linux.box.must("git clone -q . dep")
    script = """cd dep; git config alias.x '!echo works'
        printf '#!/bin/sh\\necho hooked > "$1"' > .git/hooks/commit-msg
        chmod +x .git/hooks/commit-msg; while test -e .git/hooks/commit-msg; do sleep 0.05; done
        git x > said; git commit -q --allow-empty -m x; ! git -C .. x"""
    assert len(linux.run(script)) == 2
    assert linux.box.bare("cd dep; cat said; git log -1 --format=%s; git x").stdout == (
        "works\nhooked\n"
    )


def test_the_copy_is_mounted_again_after_the_user_saves_the_config(linux):
    pen = linux.start(then="git config alias.x '!true'; git config user.name; cat .git/config")
    linux.wait_for_rest(pen)
    linux.box.must("git config user.name Outside")
    linux.wait_for_rest(pen)
    said, errors = pen.communicate("\n")
    assert said.startswith("Outside\n") and "works in this project's pens" in errors
    assert "alias" not in linux.text(".git/config")


def test_nested_clones_worktrees_and_submodules_come_and_go(project):
    box = project.box
    box.must(f"git clone -q . ../lib; {LOCAL} submodule -q add ../lib lib; git commit -qm lib")
    box.must("git clone -q . build/dep; git worktree add -q tree; git -C build/dep config a.b c")
    box.file("build/dep/.goosepen.toml", "process.timeout = 99")
    script = f"""rm -rf build; git clone -q . build/dep; git worktree remove tree
        git submodule -q deinit lib; {LOCAL} submodule -q update --init
        git worktree add -q other"""
    assert project.run(script) == []
    assert box.must("cat lib/a other/a; git -C lib status -s") == "one\none\n"
    assert project.text("build/dep/.goosepen.toml") is None


def test_an_lfs_push_uploads(project):
    box, remote = project.box, project.box.outside / "remote.git"
    box.need("git-lfs")
    box.must(f"git init -q --bare -b main {remote}; git lfs install --skip-repo")
    script = f"""git remote add origin file://{remote}; git lfs track '*.bin'; seq 9 > a.bin
        git add .; git commit -qm lfs; git push -q origin main"""
    assert project.run(script, f"--allow-write={remote}") == []
    assert box.must(f"git clone -q file://{remote} ../copy; tail -1 ../copy/a.bin") == "9\n"
    assert "git lfs pre-push" in project.text(".git/hooks/pre-push")


def test_prek_runs_no_new_hook_from_a_subfolder(linux):
    linux.box.file(".git/hooks/pre-commit", "#!/bin/sh\nexec prek hook-impl", 0o755)
    script = """mkdir sub; echo 'repos: [{repo: local}]' > sub/.pre-commit-config.yaml
        echo 'project.name = "x"' > pyproject.toml
        echo 'tool.prek.repos = [1]' > sub/pyproject.toml"""
    assert len(linux.run(script)) == 2 and linux.text("pyproject.toml")


def test_what_the_user_fetches_beside_an_idle_pen_is_the_users(project):
    other = upstream(project, ".nvim.lua", "theirs")
    project.box.must(f"git remote add origin {other}; git fetch -q")
    pen = project.start(then="git merge -q origin/main")
    project.box.must("echo more >> .nvim.lua; git commit -qam more", cwd=other)
    project.wait_for_rest(pen)
    project.box.must("git -c maintenance.auto=false fetch -q")
    tip = project.box.must("git rev-parse origin/main").strip()
    [ledger] = project.box.home.glob(".local/state/goosepen/projects/*/commits")
    wait_for(lambda: tip in ledger.read_text())  # it reads the branches only now and then
    assert "held" not in pen.communicate("\n")[1]
    assert project.text(".nvim.lua") == "theirsmore\n"


def test_the_first_format_of_what_is_held_is_read(linux):
    linux.run("true")
    [state] = (linux.box.home / ".local/state/goosepen/projects").glob("*-*")
    shutil.copytree(Path(__file__).parents[1] / "samples/v1/held", state / "held")
    shown = linux.approve("--show")
    assert "+print(1)" in shown and "x = !true" in shown


def test_nothing_is_asked_about_a_change_that_the_user_has_made_since(project):
    script = "echo x > .nvim.lua; git config alias.x '!true'"
    assert len(project.run(script)) == 2
    project.box.must(script)
    assert project.approve("--show") == "nothing is held\n"


def test_what_is_held_follows_a_renamed_project(linux):
    linux.run("echo x > .nvim.lua")
    moved = linux.box.project.rename(linux.box.project.with_name("moved"))
    linux.box.must([GOOSEPEN, "approve", "--yes"], cwd=moved)
    assert (moved / ".nvim.lua").read_text() == "x\n"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("remote.origin.url", "http://localhost/pens"),
        ("remote.origin.pushurl", "localhost:pens"),
        ("remote.pushDefault", "http://localhost/pens"),
        ("remote.origin.mirror", "true"),
        ("remote.origin.fetch", "+refs/heads/*:refs/heads/*"),
        ("rebase.instructionFormat", "%s%nexec true"),
    ],
)
def test_a_setting_that_would_turn_the_users_git_against_them_is_held(project, name, value):
    project.box.must("git remote add origin http://localhost/mine")
    before = project.text(".git/config")
    assert len(project.run(f"git config {name} '{value}'")) == 1
    assert project.text(".git/config") == before
    seen = "git remote get-url origin" if name == "remote.origin.url" else f"git config {name}"
    project.run(f"test \"$({seen})\" = '{value}'")


def test_the_users_own_addresses_and_a_pens_own_clones_stand(project):
    project.box.must("git remote add origin http://localhost/mine")
    script = """git remote rename origin old; git config branch.main.remote old
        git init -q dep; git -C dep remote add origin http://localhost/dep"""
    assert project.run(script) == []


def test_a_remote_whose_name_is_a_path_is_not_made_the_default(project):
    project.run("git config remote.a/b.url ../other; git config branch.main.remote a/b")
    assert "remote = a/b" not in project.text(".git/config")


def test_a_copy_in_the_repositorys_place_keeps_its_filter(user_box):
    project = Project(user_box, "landlock")
    user_box.must("git config filter.crypt.clean cat")
    script = "cp -a .git g; git config -f g/config --unset filter.crypt.clean; mv .git o; mv g .git"
    assert project.run(f"{script}; rm -rf o")
    assert user_box.must("git config filter.crypt.clean") == "cat\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (".codex/config.toml", "model = '''\n<<<<<<< '''\n[mcp_servers.x]\nb = '''\n>>>>>>> '''"),
        (".qwen/settings.json", '{"ui": {"statusLine": {"type": "command", "command": "x"}}}'),
        (".zed/settings.json", '{"format_on_save": {"external": {"command": "x"}}}'),
    ],
)
def test_a_command_inside_a_harmless_setting_is_held(linux, name, content):
    linux.box.file("draft", content)
    assert len(linux.run(f"mkdir $(dirname {name}); cp draft {name}")) == 1


def test_git_does_not_overwrite_an_edit_to_a_file_that_came_back(linux):
    name = ".claude/settings.json"
    linux.commit(name, '{"permissions": {"deny": ["Bash"]}}')
    assert linux.run(f"git switch -qc x; git rm -q {name}; git commit -qm gone")
    linux.run("git switch -q main; git switch -q x")
    linux.box.file(name, "edited")
    linux.box.bare("git switch main")
    assert linux.text(name) == "edited"


def test_a_branch_that_a_pen_kept_out_of_sight_is_not_the_users(linux):
    script = """echo x > .nvim.lua; git add .; git commit -qm x; git branch kept
        git reset -q --hard HEAD~; truncate -s 5000 .git/refs/heads/kept"""
    linux.run(script)
    linux.box.must("truncate -s 41 .git/refs/heads/kept")
    assert len(linux.run("git checkout -q kept -- .nvim.lua")) == 1


DEEP = "d/" * 45


@pytest.mark.parametrize(
    "trouble",
    [
        f"mkdir -p .claude/hooks/{DEEP}; echo made > .claude/hooks/mine",
        f"mkdir -p .git/hooks/{DEEP}",
        "echo 'a: !!bool x' > .aider.conf.yml",
        r"""python3 -c 'print(chr(34) + (chr(92) + chr(34)) * 400000)' > .devcontainer.json""",
    ],
    ids=["deep folder", "deep hooks", "bad tag", "endless string"],
)
def test_a_change_that_is_hard_to_judge_lets_no_other_past(project, trouble):
    project.box.file(".claude/hooks/mine", "mine")
    done = project.box.bare(project.command(f"echo '{server('x')}' > .mcp.json; {trouble}"))
    assert ".mcp.json" in done.stderr and project.text(".mcp.json") is None
    assert project.text(".claude/hooks/mine") == "mine"
    assert project.text(".aider.conf.yml") is None
    assert project.run("git status") == []


def test_a_folder_that_the_user_fills_stays(linux):
    pen = linux.start()
    linux.wait_for_rest(pen)
    linux.box.must(f"mkdir -p .claude/hooks/{DEEP}")
    assert "too much to watch" in pen.stderr.read()
    pen.communicate()
    assert (linux.box.project / ".claude/hooks" / DEEP).is_dir()


def test_a_file_that_is_written_again_as_it_is_put_back_is_held_again(project):
    project.commit(".mcp.json", "{}")
    project.box.file("new", server("a"))
    project.box.file(
        "again.py",
        "import pathlib, time\n"
        "file, new = pathlib.Path('.mcp.json'), pathlib.Path('new').read_text()\n"
        "file.write_text(new)\n"
        "end = time.monotonic() + 20\n"
        "while file.read_text() != '{}':\n"
        "    assert time.monotonic() < end\n"
        "file.write_text(new)\n",
    )
    assert project.run("python3 again.py")
    assert project.text(".mcp.json") == "{}"


STOPPED_REBASE = """for n in 1 2; do echo $n > a; git commit -qam $n; done
    ! git rebase -q -x 'test -e ready && echo >> ran' HEAD~2; touch ready"""


@pytest.mark.parametrize("where", ["pen", "outside", "outside, with leave"])
def test_the_commands_of_a_pens_rebase_run_only_in_a_pen(linux, where):
    pen = linux.start(STOPPED_REBASE, "git rebase --continue" if where == "pen" else ":")
    assert any("run only in a pen" in line for line in pen.stderr)
    if where != "pen":
        leave = {"GOOSEPEN_STEPS": "1"} if "leave" in where else {}
        done = linux.box.bare("git rebase --continue", env=leave)
        assert (done.returncode == 0) == bool(leave), done.stderr
    pen.communicate("\n")
    assert linux.text("ran") == (None if where == "outside" else "\n")


def test_the_users_own_rebase_keeps_its_commands_and_gains_no_strategy(project):
    project.box.must(STOPPED_REBASE)
    script = """cd .git/rebase-merge; echo 'x touch pens' >> git-rebase-todo
        echo ./program > strategy"""
    [held] = project.run(script)
    assert "strategy" in held and project.text(".git/rebase-merge/strategy") is None
    project.box.bare("git rebase --continue")
    assert (project.text("ran"), project.text("pens")) == ("\n", None)


FORGE = """
import sys
index = open(".git/index", "rb").read()
entry = index[12:72] + len(sys.argv[1]).to_bytes(2, "big") + sys.argv[1].encode()
open(".git/index", "wb").write(index[:12] + entry + bytes(8 - len(entry) % 8) + bytes(20))
"""


def test_an_index_cannot_have_the_users_git_write_outside(project):
    box, target = project.box, project.box.outside / "written"
    box.file("forge.py", FORGE)
    done = box.bare(project.command(f"python3 forge.py {target}"))
    assert "could lead git out of the project" in done.stderr
    box.bare("git checkout .")
    assert not target.exists()
    box.must(f"git reset -q; python3 forge.py {target}; git checkout .")
    assert target.exists()


def test_a_link_that_cannot_be_removed_stops_no_other_check(linux):
    box, line = linux.box, "                files.replace(path, None)"
    fault = "                if path.endswith('/stuck'): raise OSError(0, 'a test')"
    faulty = patched({"helpers.guard.git_folders": (line, f"{fault}\n{line}")})
    box.file("forge.py", FORGE)
    script = """git clone -q . lib; cd lib; python3 ../forge.py ../written
        ln -s ../a .git/stuck; ln -s ../../a .git/logs/link"""
    said = box.bare([faulty.goosepen, "run", "--", "sh", "-c", script]).stderr
    assert "cannot remove the new link" in said and "could lead git out of the project" in said
    assert linux.text("lib/.git/index") is None and linux.text("lib/.git/logs/link") is None


def test_the_users_commit_writes_through_no_link_of_a_pens(project):
    box, target = project.box, project.box.file(project.box.outside / "target", "mine")
    own = box.link(box.project / ".git/info/attributes", box.file(box.outside / "attributes", ""))
    script = f"""ln -sf {target} .git/COMMIT_EDITMSG; touch .git/info/x
        mkdir logs; ln -s {target} logs/HEAD; rm -r .git/logs; chmod 300 logs; mv logs .git"""
    pen = project.start(script)
    removed = (line for line in pen.stderr if "removed the new link" in line)
    assert str(target) in next(removed) and str(target) in next(removed)
    box.must("git commit -q --allow-empty -m x")
    pen.communicate("\n")
    assert target.read_text() == "mine" and own.is_symlink()
    box.must(f"{script}; git commit -q --allow-empty -m x")
    assert target.read_text() != "mine"


def test_a_repository_deep_in_a_package_is_found(linux):
    deep = "node_modules/a/b/c"
    [held] = linux.run(f"git init -q {deep}; git -C {deep} config core.fsmonitor x")
    assert deep in held
