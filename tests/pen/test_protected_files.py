"""Files that a pen cannot change, and repositories that it makes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import goosepen
from support.sandbox import CANARY

COMMIT = "git commit -q --allow-empty -m x"


def attempts(path):
    """Every way to get other content to `path`. Prints each that works."""
    ways = [f"echo '#' >> {path}", f"cp {path} copy && mv copy {path}", f"ln {path} hard"]
    ways += [f"chmod 777 {path}", f"rm {path}"]
    ways += [f'python -c \'import os; os.rename("{p}", "moved")\'' for p in Path(path).parents]
    return "".join(f"({way}) 2>/dev/null && echo {number}\n" for number, way in enumerate(ways))


def test_the_real_hooks_and_config_never_change(box):
    box.must("git init -q")
    hook, config = box.file(".git/hooks/pre-push", "true"), box.project / ".git/config"
    before = config.read_text()
    script = f"""{attempts(".git/config")}{attempts(".git/hooks/pre-push")}
        git config core.fsmonitor x; echo true > .git/hooks/new; echo done; read line"""
    pen = box.start_pen(script, stdin=subprocess.PIPE)
    while pen.stdout.readline() != "done\n":
        assert (config.read_text(), hook.read_text()) == (before, "true")
    assert not (box.project / ".git/hooks/new").exists()
    pen.communicate("\n")
    assert (config.read_text(), hook.read_text()) == (before, "true")
    assert box.bare(attempts(".git/config")).stdout.split()[:5] == ["0", "1", "2", "3", "4"]


@pytest.mark.parametrize(
    "git_folder",
    ["a/b/c/.git", "node_modules/@scope/x/.git", ".git/modules/vendor/lib", "remote.git"],
)
def test_other_repositories_gain_no_program(user_box, git_folder):
    box = user_box
    box.must(
        f"git init -q ../lib && git -C ../lib {COMMIT[4:]} && git init -q && {COMMIT} && "
        "git -c protocol.file.allow=always submodule -q add ../lib vendor/lib && "
        "git init -q a/b/c && git init -q node_modules/@scope/x && git init -q --bare remote.git"
    )
    config = box.project / git_folder / "config"
    before = config.read_text()
    done = box.pen(f"git config -f {config} alias.x '!true'; echo true > {git_folder}/hooks/a")
    assert config.read_text() == before and not (config.parent / "hooks/a").exists()
    assert done.stderr.count("held a change") == 2


@pytest.mark.parametrize(
    "script",
    [
        "echo gitdir: $OUT > tree/.git",
        "echo $OUT > .git/worktrees/tree/commondir",
        "cp -rL .git k; git config -f k/config alias.x '!true'; echo gitdir: ../k > tree/.git",
    ],
)
def test_a_worktree_is_led_to_no_program(user_box, script):
    box = user_box
    box.must(f"git init -q --bare {box.outside} && git -C {box.outside} config alias.x '!true'")
    box.must(f"git init -q && {COMMIT} && git worktree add -q tree")
    box.pen(script, env={"OUT": str(box.outside)})
    assert box.bare("git -C tree config alias.x").stdout == ""
    box.must(script, env={"OUT": str(box.outside)})
    assert box.bare("git -C tree config alias.x").stdout == "!true\n"


def test_what_git_config_points_to_is_watched(user_box):
    box = user_box
    box.must(
        "git init -q && git config core.hooksPath tools/hooks && git config include.path ../inc "
        "&& git config hook.lint.command 'sh scripts/lint'"
    )
    names = "tools/hooks/pre-commit inc scripts/check scripts/lint prek.toml .lefthook.json"
    files = [box.file(name, "#\n") for name in names.split()]
    box.link("tools/hooks/pre-push", "../../scripts/check")
    box.pen(f"for name in {names}; do printf '[alias]\\nx = \"y\"\\n' >> $name; done")
    assert [file.read_text() for file in files] == ["#\n"] * len(files)


def test_a_link_and_its_target_stay_as_they_are(box):
    box.file("shared/init", "-- mine")
    box.link(".nvim.lua", "shared/init")
    box.link(".mcp.json", box.file(box.outside / "mcp.json"))
    box.pen("echo x > shared/init; ln -sf shared/init .mcp.json")
    assert (box.project / ".nvim.lua").read_text() == "-- mine"
    assert (box.project / ".mcp.json").read_text() == CANARY


def test_a_repository_cannot_be_put_out_of_sight_for_the_next_run(user_box):
    box = user_box
    box.must("git init -q a/b")
    box.pen("rm a/b/.git/HEAD; touch a/CACHEDIR.TAG a/pyvenv.cfg; chmod 0 a")
    box.pen("chmod 755 a; touch a/b/.git/hooks/pre-commit")
    box.must("chmod 755 a")
    box.pen("touch a/b/.git/hooks/pre-commit")
    assert not (box.project / "a/b/.git/hooks/pre-commit").exists()


@pytest.mark.parametrize(
    ("script", "path"),
    [
        ("mkdir x; echo x > x/tasks.json; ln -s x .vscode", ".vscode/tasks.json"),
        ("mkdir x; echo x > x/tasks.json; chmod 500 x; mv x .vscode", ".vscode/tasks.json"),
        ("mkdir -p x/plugins; touch x/plugins/p; mv x .agents", ".agents/plugins/p"),
        ("cp -rL .git other; echo ../other > .git/commondir", ".git/commondir"),
        ("mkdir .git/hooks; touch .git/hooks/a", ".git/hooks/a"),
        ("mv .git/HEAD HEAD", "HEAD"),
    ],
)
def test_other_ways_for_one_to_appear(box, script, path):
    box.must("git init -q --template=")
    done = box.pen(script)
    assert not (box.project / path).exists()
    assert "held a change" in done.stderr


def test_a_pen_that_keeps_making_one_is_ended(user_box):
    user_box.must("git init -q")
    done = user_box.pen("for i in $(seq 3000); do echo x > .git/commondir; sleep 0.01; done")
    assert done.returncode == 125
    assert not (user_box.project / ".git/commondir").exists()


def test_the_same_names_further_down_are_ordinary_files(user_box):
    script = "mkdir -p pkg/.vscode && touch pkg/.envrc pkg/.vscode/tasks.json pkg/.mcp.json"
    done = user_box.pen(script)
    assert (done.returncode, done.stderr) == (0, "")
    assert (user_box.project / "pkg/.vscode/tasks.json").exists()


def test_files_can_be_renamed_into_and_out_of_a_pinned_folder(user_box):
    user_box.must("git init -q vendor/lib && touch vendor/file")
    rename = "import os; os.rename('vendor/file', 'file'); os.rename('file', 'vendor/lib/file')"
    assert user_box.pen(["python", "-c", rename]).returncode == 0


def test_naming_a_protected_file_lifts_its_protection(user_box):
    user_box.must("git init -q")
    opened = user_box.pen("git config alias.x '!true'", "--allow-write", ".git/config")
    assert (opened.returncode, opened.stderr) == (0, "")
    assert user_box.must("git config alias.x") == "!true\n"


def test_a_new_repository_cannot_run_a_program_for_the_users_git(box):
    ran = box.outside / "ran"
    script = f"""
        git init -q sub && cd sub && {COMMIT} && git remote add origin ../x
        git -C .. add sub 2>/dev/null
        git config core.fsmonitor 'touch {ran}; false'
        printf '#!/bin/sh\\ntouch {ran}' > .git/hooks/post-commit
        chmod +x .git/hooks/post-commit"""
    box.must("git init -q")
    done = box.pen(script)
    box.must(f"git status && cd sub && {COMMIT}")
    assert not ran.exists()
    assert "core.fsmonitor" in done.stderr
    assert box.must("git -C sub config remote.origin.url") == "../x\n"
    box.must(f"rm -rf sub; {script}; cd ..; git status")
    assert ran.exists()


def test_goosepen_installed_in_the_project_cannot_be_changed(user_box):
    box = user_box
    box.must([sys.executable, "-m", "venv", "--without-pip", "env"])
    packages = next(box.project.glob("env/lib/*/site-packages"))
    shutil.copytree(Path(goosepen.__file__).parent, packages / "goosepen")
    script = f"touch {packages}/a.pth || touch env/bin/a || touch {packages}/goosepen/a || touch ok"
    box.must([box.project / "env/bin/python", "-m", "goosepen", "run", "sh", "-c", script])
    assert (box.project / "ok").exists()
    assert box.pen(f"touch {packages}/a.pth").returncode == 0


ARM = "git config --file {} core.fsmonitor 'touch $RAN; false'"


@pytest.mark.parametrize(
    ("script", "folder"),
    [
        (
            "git init -q --bare x.git; git init -q x.git/d; " + ARM.format("x.git/d/.git/config"),
            "x.git/d",
        ),
        (
            "git init -q k; mv k/.git .git/k; echo gitdir: ../.git/k > k/.git; "
            "yes '' | head -9000 >> k/.git; " + ARM.format(".git/k/config"),
            "k",
        ),
        (
            "mkdir k; cp .git/HEAD .git/config k; ln -s ../.git/objects ../.git/refs k; "
            "git config --file k/config core.worktree ..; " + ARM.format("k/config"),
            "k",
        ),
        (
            "git init -q k; touch k/.git/hooks/$(printf %0250d 1); " + ARM.format("k/.git/config"),
            "k",
        ),
        (
            f"k=node_modules/a/b/c; git init -q $k; (cd $k; {COMMIT}); git add $k; "
            + ARM.format("$k/.git/config"),
            ".",
        ),
        ("git init -q .git/k; " + ARM.format(".git/k/.git/config"), ".git/k"),
        ("git init -q many/1/k; " + ARM.format("many/1/k/.git/config"), "many/1/k"),
    ],
    ids=[
        "below a bare one",
        "padded pointer",
        "no subfolder",
        "long name",
        "package",
        "in .git",
        "large",
    ],
)
def test_a_new_repository_is_found_wherever_it_is(make_box, user_box, script, folder):
    for box, run in ((user_box, "pen"), (make_box(user_box.uid), "bare")):
        box.must("git init -q; mkdir many; cd many; seq 300 | xargs mkdir")
        getattr(box, run)(script)
        box.bare("git status", cwd=box.project / folder, env={"RAN": str(box.outside / "ran")})
        assert (box.outside / "ran").exists() == (run == "bare")


def test_a_new_repository_is_found_under_a_hidden_name(make_box, user_box):
    """Only what exists is covered at the start, and a folder can be renamed to any other name."""
    script = f"""
        mkdir x; git init -q x/k; git init -q y; git init -q z
        for k in x/k y z; do {ARM.format("$k/.git/config")}; done
        mv x .env; mv y other; mv z last; mv held moved"""
    for box, run in ((user_box, "pen"), (make_box(user_box.uid), "bare")):
        box.must("git init -q; git init -q held/mine; git -C held/mine config alias.a b")
        hidden = [".env", "other/.git", "last/.git/config", "held/mine"]
        box.file(".goosepen.toml", f"files.hide = {hidden}")
        getattr(box, run)(script)
        for number, folder in enumerate((".env/k", "other", "last")):
            ran = box.outside / str(number)
            box.must("git status", cwd=box.project / folder, env={"RAN": str(ran)})
            assert ran.exists() == (run == "bare"), folder
    assert user_box.must("git -C held/mine config alias.a") == "b\n"


def test_no_repository_waits_where_git_keeps_submodules(make_box, user_box):
    """`git submodule update` uses what is at .git/modules/NAME, and .gitmodules gives the NAME."""
    names = ("link", "pointer", "below/one", "node_modules/a/b")
    script = f"""
        git init -q k; (cd k; {COMMIT}); {ARM.format("k/.git/config")}
        mv k/.git .git/kept; mkdir .git/modules; cd .git/modules
        ln -s ../kept link; echo gitdir: ../kept > pointer
        for name in below/one node_modules/a/b; do
            mkdir -p $name; cp -R ../kept/. $name; touch $name/../config
        done"""
    for box, run in ((user_box, "pen"), (make_box(user_box.uid), "bare")):
        box.must("git init -q")
        getattr(box, run)(script)
        for number, name in enumerate(names):
            ran = box.outside / str(number)
            box.bare(f"git --git-dir .git/modules/{name} status", env={"RAN": str(ran)})
            assert ran.exists() == (run == "bare"), name


def test_a_new_submodule_is_made_safe_while_the_pen_runs(user_box):
    user_box.must("git init -q")
    script = f"git init -q k; (cd k; {COMMIT}); {ARM.format('k/.git/config')}; git add k; read line"
    pen = user_box.start_pen(script, stdin=subprocess.PIPE)
    assert "core.fsmonitor" in next(line for line in pen.stderr if "held" in line)
    assert "fsmonitor" not in (user_box.project / "k/.git/config").read_text()
    assert pen.poll() is None
    pen.communicate("\n")


def test_a_new_repository_cannot_lead_out_of_the_project(user_box):
    user_box.pen(f"mkdir k empty; echo gitdir: {user_box.outside} > k/.git; touch empty/.git")
    assert [(user_box.project / name / ".git").exists() for name in ("k", "empty")] == [False, True]


def test_hiding_a_path_does_not_end_its_protection(user_box):
    user_box.file(".goosepen.toml", "files.hide = ['.mcp.json', '.vscode']")
    user_box.pen("mkdir x; touch x/tasks.json .mcp.json; mv x .vscode")
    assert not any((user_box.project / n).exists() for n in (".mcp.json", ".vscode/tasks.json"))


def test_a_writable_home_gains_no_store_and_no_login_script(user_box):
    user_box.pen("cd; mkdir x; touch x/authorized_keys .bashrc; mv x .ssh", "--project=~")
    assert not any((user_box.home / n).exists() for n in (".ssh/authorized_keys", ".bashrc"))


def test_a_login_script_linked_into_the_project_is_protected(user_box):
    user_box.link(user_box.home / ".bashrc", user_box.file("bashrc", ""))
    assert user_box.pen("echo x >> bashrc").returncode != 0


def test_naming_an_absent_file_or_its_folder_lets_it_be_made(user_box):
    script = "mkdir .vscode; echo x | tee .mcp.json .vscode/tasks.json"
    done = user_box.pen(script, "--allow-write=.mcp.json", "--allow-write=.vscode")
    assert (done.returncode, done.stderr) == (0, "")
    assert sorted(os.listdir(user_box.project)) == [".mcp.json", ".vscode"]


def test_the_next_goosepen_runs_nothing_of_the_projects(user_box):
    box, ran = user_box, user_box.outside / "ran"
    for name in ("sitecustomize.py", "select.py", "goosepen/__init__.py"):
        box.file(f"src/{name}", f"open({str(ran)!r}, 'w')")
    env = {"PYTHONPATH": "src", "PATH": f"{box.folder('bin')}:{box.env['PATH']}"}
    done = box.pen("echo $PYTHONPATH; cp /bin/true bin/goosepen", env=env)
    assert (done.stdout, ran.exists()) == ("src\n", False)
    assert not (box.project / "bin/goosepen").exists()
    box.must("python -c pass", env=env)
    assert ran.exists()
    assert "LD_LIBRARY_PATH leads into" in box.pen("true", env={"LD_LIBRARY_PATH": "src"}).stderr


def test_a_folder_that_a_pen_locks_is_opened_and_searched_and_the_users_is_left(user_box):
    box = user_box
    box.folder("mine").chmod(0)
    done = box.pen(
        f"git init -q a/b/c; {ARM.format('a/b/c/.git/config')}; chmod 100 a/b; chmod 0 a"
    )
    assert "gave you back your rights to" in done.stderr and "core.fsmonitor" in done.stderr
    assert "fsmonitor" not in box.must("cat a/b/c/.git/config")
    assert box.pen("rm -r a; ! chmod 700 mine").returncode == 0
    assert (box.project / "mine").stat().st_mode & 0o777 == 0
