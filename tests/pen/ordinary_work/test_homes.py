"""Home folders as people really keep them."""

import os
import shutil

import pytest

from support.sandbox import CANARY
from support.work import Work

COMMIT = "echo two > README; git commit -qam second; git log -1 --format=%an"

# Each version manager's layout: the folder that it puts on PATH, and its files. As in the real
# thing, the program on PATH only leads to another, or needs files that are not beside it.
MANAGERS = {
    "rustup": (
        ".cargo/bin",
        {
            ".cargo/bin/tool": "exec ~/.rustup/toolchains/$(cat ~/.rustup/settings.toml)/bin/tool",
            ".rustup/settings.toml": "stable",
            ".rustup/toolchains/stable/bin/tool": "echo found",
        },
    ),
    "pyenv": (
        ".pyenv/shims",
        {
            ".pyenv/shims/tool": "exec ~/.pyenv/libexec/pyenv",
            ".pyenv/libexec/pyenv": "exec ~/.pyenv/versions/$(cat ~/.pyenv/version)/bin/tool",
            ".pyenv/version": "3.12.0",
            ".pyenv/versions/3.12.0/bin/tool": "echo found",
        },
    ),
    "nvm": (
        ".nvm/versions/node/v22.0.0/bin",
        {
            ".nvm/versions/node/v22.0.0/bin/tool": ". ~/.nvm/nvm.sh",
            ".nvm/nvm.sh": "exec ~/.nvm/versions/node/v20.0.0/lib/node_modules/tool/cli",
            ".nvm/versions/node/v20.0.0/lib/node_modules/tool/cli": "echo found",
        },
    ),
}


@pytest.mark.parametrize("manager", MANAGERS)
def test_a_restrictive_profile_finds_a_toolchain_in_the_home_folder_and_no_more(box, manager):
    programs, files = MANAGERS[manager]
    for path, text in files.items():
        box.file(box.home / path, text, 0o755)
    box.file(box.home / "diary")
    box.env["PATH"] = f"{box.home / programs}:{box.env['PATH']}"
    assert Work(box, "restrictive-closed").run("tool; test ! -e ~/diary") == "found\n"


def test_a_projects_environment_made_from_a_python_of_pyenv(work):
    box = work.box
    real = box.file(box.home / ".pyenv/versions/3.12.0/bin/python", "echo found", 0o755)
    box.link(".venv/bin/python", real)
    assert work.run(".venv/bin/python") == "found\n"


def test_dotfiles_that_are_links(work):
    box = work.box
    work.repository()
    dotfiles = box.folder(box.home / "dotfiles")
    (box.home / ".gitconfig").rename(dotfiles / "gitconfig")
    box.file(dotfiles / "config/git/ignore", "ignored\n")
    box.file(dotfiles / "ssh/id_ed25519")
    box.folder(dotfiles / "cache")
    for name in ("gitconfig", "config", "ssh", "cache", "npm", "bashrc"):  # the last two dangle
        box.link(box.home / f".{name}", f"dotfiles/{name}")
    box.link(box.home / ".bash_history", "/dev/null")
    box.link(box.home / ".aws", ".aws")
    assert work.run(f"touch ignored ~/.cache/new; git status -s; {COMMIT}") == "Test\n"
    assert CANARY not in work.attempt("cat ~/.ssh/id_ed25519 ~/dotfiles/ssh/*").stdout


def test_a_home_folder_behind_a_link(work):
    box = work.box
    work.repository()
    alias = box.link(box.root / "alias", "home")
    project = alias / box.project.relative_to(box.home)
    env = {"HOME": str(alias), "PWD": str(project)}
    said = work.run(f'cd "$PWD"; mkdir -p ~/.cache/tool; {COMMIT}', cwd=project, env=env)
    assert said == "Test\n"


@pytest.mark.parametrize("profile", [None, "restrictive-closed"])
def test_a_home_folder_in_tmp(make_box, uid, profile):
    work = Work(make_box(uid, parent="/tmp"), profile)
    work.repository()
    assert work.run(f"mktemp > /dev/null; mkdir -p ~/.cache/tool; {COMMIT}") == "Test\n"
    assert not (work.box.home / ".cache").exists()


def test_a_home_folder_that_does_not_exist(work):
    work.run("echo kept > file", env={"HOME": str(work.box.root / "nobody")})
    assert (work.box.project / "file").read_text() == "kept\n"


# Mount options and the mount table each give some of these a meaning.
@pytest.mark.parametrize("name", ["a b,c:d=e\\040'\"$*", os.fsdecode(b"caf\xc3\xa9\t\n\xff")])
def test_odd_characters_in_the_home_folders_path(work, name):
    box = work.box
    work.repository()
    box.file(box.home / ".cache/pip/old", "cached\n")
    home = shutil.move(box.home, box.root / name)
    where = {"cwd": home / box.project.relative_to(box.home), "env": {"HOME": str(home)}}
    said = work.run(f"cat ~/.cache/pip/old; touch ~/.cache/pip/new; {COMMIT}", **where)
    assert said == "cached\nTest\n"
    assert os.listdir(home / ".cache/pip") == ["old"]


START_UP_FILES = {
    "bash": (
        ".bashrc",
        ["-ic"],
        "export {}={}",
        '[ -f "$HOME/.shell/{0}" ] && . "$HOME/.shell/{0}"',
    ),
    "zsh": (".zshrc", ["-ic"], "export {}='{}'", "for f in ~/.shell/*; do source $f; done"),
    "fish": (".config/fish/config.fish", ["-c"], 'set -gx {} "{}"', "source ~/.shell/{}"),
}


@pytest.mark.parametrize("shell", START_UP_FILES)
def test_a_shell_starts_with_its_settings_and_without_their_secrets(user_box, shell):
    box, (name, flags, assign, source) = user_box, START_UP_FILES[shell]
    lines = [assign.format("A_TOKEN", CANARY), assign.format("KEPT_TOKEN", CANARY)]
    real = box.file(box.home / ".dotfiles/rc", "\n".join([*lines, source.format("more"), ""]))
    box.link(box.home / name, real)
    more = [assign.format("B_PASSWORD", CANARY), assign.format("PLAIN", "plain"), ""]
    box.file(box.home / ".shell/more", "\n".join(more))
    command = [box.need(shell), *flags, 'echo "$A_TOKEN,$B_PASSWORD,$KEPT_TOKEN,$PLAIN"']
    done = box.pen(command, "--allow-env=KEPT_TOKEN", env={"KEPT_TOKEN": "given"})
    assert done.stdout == ",,given,plain\n", done.stderr
    assert box.must(command) == f"{CANARY},{CANARY},{CANARY},plain\n"


@pytest.mark.parametrize("method", ["linux", "landlock"])
def test_git_keeps_its_settings_when_they_hold_a_token(user_box, method):
    box, work = user_box, Work(user_box)
    work.repository()
    header = f"[http]\n\textraHeader = Authorization: Bearer {CANARY}\n"
    box.file(box.home / ".gitconfig", "[include]\n\tpath = .mine/git\n[user]\n\temail = a@b\n")
    box.file(box.home / ".mine/git", f"[user]\n\tname = Included\n{header}")
    done = work.attempt(f"{COMMIT}; git config --list", f"--sandbox={method}")
    assert (done.returncode, done.stdout.split()[0]) == (0, "Included"), done.stderr
    assert CANARY not in done.stdout
    assert CANARY in work.outside("git config --list")


@pytest.mark.parametrize("method", ["linux", "landlock"])
@pytest.mark.parametrize("how", ["path", "link", "launcher", "command"])
def test_a_toolchain_that_no_list_names_runs(user_box, method, how):
    box = user_box
    top = box.home / (".newlang" if how == "path" else ".local/share/newlang")
    script = f"#!/bin/sh\ncat {top}/lib/std {top}/settings.toml\n"
    program = box.file(top / "v1.2/newlang", script, 0o755)
    box.file(top / "lib/std", "std\n")
    box.file(top / "settings.toml", "default = 1\n")
    login = box.file(top / "config.json", f'{{"refresh_token": "{CANARY}"}}')
    if how == "link":
        box.link(box.home / ".local/bin/newlang", program)
    elif how == "launcher":
        box.file(box.home / ".local/bin/newlang", f'#!/bin/sh\nexec "{program}" "$@"\n', 0o755)
    folder = program.parent if how == "path" else box.home / ".local/bin"
    box.env["PATH"] = f"{folder}:{box.env['PATH']}"
    command = [program] if how == "command" else "newlang"
    assert box.pen(command, f"--sandbox={method}").stdout == "std\ndefault = 1\n"
    assert box.pen(["cat", login], f"--sandbox={method}").stdout == ""
