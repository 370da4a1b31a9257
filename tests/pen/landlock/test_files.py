"""Hidden, private and protected files, with nothing mounted."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from support import kernels
from support.sandbox import CANARY, GOOSEPEN, PYTHON, UNPRIVILEGED, need, process_named, wait_for
from support.work import OFFLINE, Work


def test_a_store_made_during_the_run_stays_hidden(pens):
    box = pens.box
    box.file(box.home / "notes")
    script = "cat ~/notes; echo; read go; cat ~/.aws/credentials ~/.netrc"
    pen = box.start(pens.command(script), stdin=subprocess.PIPE)
    assert pen.stdout.readline() == f"{CANARY}\n"
    box.file(box.home / ".aws/credentials"), box.file(box.home / ".netrc")
    said, complained = pen.communicate("\n", 60)
    assert said == "" and complained.count("Permission denied") == 2


def test_what_cannot_be_hidden_or_watched_is_refused(pens):
    pens.box.file(".env")
    for flag, why in {"--hide=.env": "cannot hide", "--trace": "cannot watch"}.items():
        done = pens.run("touch ran", flag)
        assert done.returncode == 125 and why in done.stderr
    assert os.listdir(pens.box.project) == [".env"]


def test_with_neither_landlock_nor_namespaces_nothing_runs(user_box):
    command = [*kernels.without_namespaces(user_box), *kernels.goosepen(0), "run", "touch", "ran"]
    done = user_box.bare(command)
    assert (done.returncode, os.listdir(user_box.project)) == (125, [])
    assert "can be linux" not in done.stderr and "needs Linux 5.13" in done.stderr
    assert "unset GOOSE_SANDBOX" in done.stderr


def test_a_change_is_put_back_while_the_pen_runs(pens):
    box = pens.box
    watched = box.file(".nvim.lua", "mine")
    pen = box.start(pens.command("echo theirs > .nvim.lua; echo; read go"), stdin=subprocess.PIPE)
    pen.stdout.readline()
    wait_for(lambda: box.bare(["cat", watched]).stdout == "mine")
    assert pen.poll() is None
    pen.communicate("\n", 60)


def test_ordinary_work_works_and_leaves_nothing(pens):
    box = pens.box
    box.need("cc"), box.need("npm"), box.need("make"), box.need("uv")
    Work(box).repository(**{"a.c": "int main(void) { return 0; }", "package.json": "{}"})
    script = f"""set -e
        make -s a; ./a; chmod 700 a; touch -d yesterday a; cp -p a b; tar cf t a; tar xf t
        git switch -qc work; git add -A; git commit -qm second; git stash -q; git gc -q
        {PYTHON} -m venv --without-pip env; env/bin/python -c 'import ssl, sqlite3'
        npm install --silent; mktemp > made
        {PYTHON} -c 'import multiprocessing as m; m.get_context("forkserver").Pool(1).close()'
        uv venv -q --python {PYTHON} second; mkdir "$UV_TOOL_DIR/tool"
        cat <<< here 2>/dev/null"""
    done = pens.run(["bash", "-c", script], env=OFFLINE)
    assert (done.returncode, done.stdout) == (0, "here\n"), done.stderr
    assert done.stderr.count("goosepen:") == 1
    assert not Path((box.project / "made").read_text()).parents[1].exists()
    assert not (box.home / ".npm").exists()


def test_an_extension_finds_what_it_was_granted_in_its_private_home(user_box):
    box = user_box
    notes = box.folder(box.home / "data/notes")
    script = "echo kept > ~/data/notes/file; echo private > ~/.config/own; ! echo x > ~/other"
    manifest = f'version = 1\ncommand = ["/bin/sh", "-c", "{script}"]\n'
    box.file(
        box.home / ".config/goosepen/extensions/notes.toml",
        manifest + '[files]\nwrite = ["~/data/notes"]',
    )
    box.must([GOOSEPEN, "ext", "run", "notes"], env={"GOOSE_SANDBOX": "landlock"})
    assert (notes / "file").read_text() == "kept\n" and not (box.home / "other").exists()


def test_a_protected_file_that_is_named_can_be_made(user_pens):
    user_pens.must("echo x > .nvim.lua", "--allow-write=.nvim.lua")
    assert (user_pens.box.project / ".nvim.lua").read_text() == "x\n"


def test_locked_folders_do_not_keep_files_from_being_put_back(user_pens):
    box = user_pens.box
    files = [box.file(name, "mine") for name in (".nvim.lua", ".vscode/tasks.json")]
    user_pens.must(
        "echo theirs > .vscode/tasks.json; chmod 500 .vscode; echo theirs > .nvim.lua; chmod 0 ."
    )
    assert [file.read_text() for file in files] == ["mine", "mine"]


def test_a_file_that_root_puts_back_keeps_its_owner(make_box):
    need(os.geteuid() == 0, "root")
    box = make_box(0)
    os.chown(file := box.file(".nvim.lua"), UNPRIVILEGED, UNPRIVILEGED)
    box.pen("rm -f .nvim.lua; echo x > .nvim.lua", "--sandbox=landlock")
    assert (file.read_text(), file.stat().st_uid) == (CANARY, UNPRIVILEGED)


def test_a_later_pen_does_not_take_an_earlier_pens_changes_for_the_originals(user_pens):
    box = user_pens.box
    watched = box.file(".nvim.lua", "mine")
    box.file(".goosepen.toml", "process.timeout = 99")
    steps = """echo; read go; echo theirs > .nvim.lua; rm .goosepen.toml
        git init -q new; git -C new config core.fsmonitor theirs; echo; read go"""
    first = box.start(user_pens.command(steps), stdin=subprocess.PIPE)
    first.stdout.readline()
    guard = process_named(first.pid, "goosepen-guard")
    os.kill(guard, signal.SIGSTOP)  # this draws out the moment before it acts
    try:
        print(file=first.stdin, flush=True)
        first.stdout.readline()
        refused = user_pens.run("touch ran")
        assert refused.returncode == 125 and "just changed the settings" in refused.stderr
        second = box.start(user_pens.command("echo; read go"), stdin=subprocess.PIPE)
        second.stdout.readline()
    finally:
        os.kill(guard, signal.SIGCONT)
    first.communicate("\n", 60), second.communicate("\n", 60)
    assert watched.read_text() == "mine"
    assert "theirs" not in (box.project / "new/.git/config").read_text()
    watched.write_text("newer")  # the records ended with their pens
    assert "held" not in user_pens.run("true").stderr and watched.read_text() == "newer"


@pytest.mark.parametrize("state", ["s", "with a space"])
def test_pens_cannot_reach_each_others_scratch_folders(user_pens, state):
    box = user_pens.box
    env = {"XDG_STATE_HOME": str(box.root / state)}
    script = f'echo {CANARY} > "$TMPDIR/file"; echo "$TMPDIR/file"; read go'
    first = box.start(user_pens.command(script), stdin=subprocess.PIPE, env=env)
    file = first.stdout.readline().strip()
    assert box.must(["cat", file]) == f"{CANARY}\n"
    script = f"cat {file} || chmod 600 {file} || touch {file}2 || rm {file} || echo refused"
    assert user_pens.must(script, "--allow-write=/tmp", env=env) == "refused\n"
    first.communicate("\n", 60)


@pytest.mark.parametrize("at_first", ["present", "absent"])
def test_git_follows_settings_that_the_user_saves_meanwhile(user_box, at_first):
    box = user_box
    if at_first == "absent":
        (box.home / ".gitconfig").unlink()
    box.file("other/.gitconfig", "[user]\nname = Other\n")
    script = """command -v git; read go
        for i in $(seq 100); do sh -c 'git config user.name' 2>/dev/null | grep New && break
        sleep 0.1; done; hash -r
        HOME=$PWD/other git config user.name; git config --list; cat ~/.gitconfig"""
    pen = box.start_pen(script, "--sandbox=landlock", stdin=subprocess.PIPE)
    assert pen.stdout.readline() == box.must("command -v git")
    key = box.file(box.home / ".ssh/settings", f"[a]\nb = {CANARY}\n")
    box.must(f"""git config --global github.token ghp_{CANARY}
        git config --global include.path {key}
        git config --global user.name New""")
    out, said = pen.communicate("\n")
    assert out.startswith("New\nOther\n") and "user.name=New" in out, said
    assert CANARY not in out and box.must("git config --list").count(CANARY) == 2


def test_explain_says_of_each_cache_what_the_pen_finds(user_box):
    box, flag = user_box, "--sandbox=landlock"
    names = (".cache/pre-commit", ".cache/other", ".npm", ".cargo/registry", ".m2/repository")
    files = [box.file(box.home / name / "file") for name in names]
    read = box.pen(["grep", "-l", CANARY, *files], flag).stdout.split()
    said = [json.loads(box.goosepen("explain", "--json", flag, file).stdout) for file in files]
    assert read == [each["path"] for each in said if each["read"]] and 0 < len(read) < len(files)


def test_a_work_tree_that_a_pen_fails_to_remove_keeps_its_head_and_index(user_pens):
    box, git = user_pens.box, "git -c user.name=a -c user.email=a@b"
    box.must(f"git init -q && {git} commit -q --allow-empty -m one")
    box.must("git worktree add -q --detach ../tree && git worktree add -q ../gone")
    box.must(f"cd ../tree && {git} commit -q --allow-empty -m two && touch a && git add a")
    state = "cd ../tree && git status -s && git log --format=%s && git reflog"
    before = box.must(state)
    script = "echo; read go; git worktree remove -f ../tree"
    pen = box.start(user_pens.command(script), stdin=subprocess.PIPE)
    pen.stdout.readline()
    box.must("git worktree remove ../gone")
    assert "put back git's record of the work tree" in pen.communicate("\n", 60)[1]
    assert box.must(state) == before
    assert os.listdir(box.project / ".git/worktrees") == ["tree"]


def test_node_reads_a_copy_of_the_settings_that_yarn_and_pnpm_would_stop_at(user_pens):
    box = user_pens.box
    box.file("yarn.lock", "")
    box.file(box.home / ".npmrc", f"//a.test/:_authToken={CANARY}\n")
    box.file(box.home / ".yarnrc.yml", f"nodeLinker: pnpm\nnpmAuthToken: {CANARY}\n")
    box.file(box.home / ".config/pnpm/rc", f"fund=false\n_authToken={CANARY}\n")
    source = """
        const home = process.env.HOME, show = (text) => process.stdout.write(text);
        show(fs.readFileSync(`${home}/.npmrc`));
        fs.readFile(`${home}/.yarnrc.yml`, async (_, text) => {
            show(text), show(await fs.promises.readFile(`${home}/.config/pnpm/rc`));
        });"""
    command = [box.need("node"), "-e", source]
    assert user_pens.must(command) == '"nodeLinker":\n  "pnpm"\nfund=false\n'
    assert box.must(command).count(CANARY) == 3


def test_a_refusal_in_a_private_folder_says_where_that_is(user_pens):
    box = user_pens.box
    box.folder(box.home / ".cache")
    done = user_pens.run(f"touch /tmp/test-{os.urandom(6).hex()}; mkdir ~/.cache/tool")
    assert "so use $TMPDIR in place of this one" in done.stderr
    assert f"pass --allow-write {box.home}/.cache/tool" in done.stderr


def test_a_login_to_npm_during_the_run_stays_hidden(user_pens):
    box = user_pens.box
    settings = box.file(box.home / ".npmrc", "fund=false\n")
    script = 'echo; read go; cat ~/.npmrc "$NPM_CONFIG_USERCONFIG"'
    pen = box.start(user_pens.command(script), stdin=subprocess.PIPE)
    pen.stdout.readline()
    settings.write_text(f"fund=false\n_authToken={CANARY}\n")
    assert pen.communicate("\n", 60)[0] == "fund=false\n"


def test_shells_read_the_copies_of_start_up_files_that_hold_a_secret(user_box):
    box, zsh = user_box, user_box.need("zsh")
    for name in (".bashrc", ".for-scripts", ".dotfiles/zshenv", ".config/zsh/.zshrc"):
        box.file(box.home / name, f"export A_TOKEN={CANARY}\nread=${{read}}{name[-4:]},\n")
    box.link(box.home / ".zshenv", box.home / ".dotfiles/zshenv")
    box.must("echo 'ZDOTDIR=~/.config/zsh' >> ~/.zshenv")
    box.file(box.home / ".config/zsh/.zlogin", "read=$read${ZDOTDIR#$HOME}\n")
    show = 'echo "$read$A_TOKEN"'
    command = ["bash", "-ic", f"{show}; bash -c '{show}'; {zsh} -lic '{show}'"]
    env = {"BASH_ENV": str(box.home / ".for-scripts")}
    done = box.pen(command, "--sandbox=landlock", env=env)
    assert done.stdout.split() == ["shrc,", "ipts,", "henv,shrc,/.config/zsh"], done.stderr
    assert box.must(command, env=env).replace(CANARY, "") == done.stdout
