"""Bad input: one clear message, status 125, and the command does not run."""

import os

import pytest

from support.patched import patched
from support.sandbox import CANARY

CONFIG = ".config/goosepen/config.toml"


def refusal(box, *flags, **more):
    done = box.pen(["touch", box.project / "ran"], *flags, **more)
    assert (done.returncode, done.stdout) == (125, "")
    assert not (box.project / "ran").exists()
    assert done.stderr.startswith("goosepen: ")
    assert done.stderr.count("\n") == 1
    assert "internal error" not in done.stderr
    return done.stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--sandbox-profile", "strict"], "unknown profile 'strict'; use permissive-open"),
        (["--sandbox=chroot"], "unknown method 'chroot'"),
        (["--sandbox", "landlock"], "after an equals sign: --sandbox=landlock"),
        (["--sandbox=seatbelt"], "is for macOS"),
        (["--sandbox=false"], "always sandboxed"),
        (["--sandbox-prof=permissive-open"], "did you mean --sandbox-profile?"),
        (["--memory", "lots"], "--memory: 'lots' is not a size"),
        (["--memory=512"], "1M or more"),
        (["--pids", "0"], "--pids: '0'"),
        (["--cpus", "nan"], "--cpus: 'nan'"),
        (["--timeout", "-1"], "--timeout: '-1'"),
        (["--hide"], "--hide needs a value"),
        (["--hide", "missing"], "--hide: missing: does not exist"),
        (["--hide", "*.pem"], "patterns are not expanded"),
        (["--hide", "."], "cannot be in"),
        (["--allow-read", "\x1b]0;x\a\n"], "\\x1b]0;x\\x07\\n: does not exist"),
        (["--allow-write", "$NOWHERE/x"], "cannot expand '$NOWHERE'"),
        (["--allow-write", "/proc/sys"], "a pen has its own"),
        (["--allow-socket", "."], "not a unix socket"),
        (["--project", "missing"], "--project: missing does not exist"),
        (["--allow-env", f"KEY={CANARY}"], "only the name of a variable"),
    ],
)
def test_bad_flags(user_box, flags, words):
    message = refusal(user_box, *flags)
    assert words in message
    assert CANARY not in message


@pytest.mark.parametrize("variable", ["GOOSE_SANDBOX", "SEATBELT_PROFILE"])
def test_bad_variables(user_box, variable):
    assert f"{variable}: unknown" in refusal(user_box, env={variable: "maybe"})


@pytest.mark.parametrize("place", ["user", "project"])
@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("profile = ", "not valid TOML"),
        ("version =\u00a01", "that line has a no-break space"),
        ("\nprofile = \u201crestrictive-open\u201d", "that line has a curly quote"),
        (
            "version = 1\n\n[files]\nraed = []",
            ":4: unknown key 'files.raed'; did you mean files.read?",
        ),
        ("version = 2", "reads version 1"),
        ("[process]\nmemory = 'big'", ":2: process.memory: 'big' is not a size"),
        (b"\xff\xff", "not UTF-8"),
        ("#" * 70000, "larger than the limit of 64 KiB"),
        ("a = " + "[" * 9000, "nested more than"),
    ],
    ids=["syntax", "space", "quote", "key", "version", "size", "bytes", "huge", "deep"],
)
def test_bad_settings(user_box, place, content, words):
    path = user_box.file(user_box.home / CONFIG if place == "user" else ".goosepen.toml", content)
    message = refusal(user_box)
    assert str(path) in message
    assert words in message


def test_settings_that_are_not_a_file(user_box):
    os.mkfifo(user_box.project / ".goosepen.toml")
    assert "not a regular file" in refusal(user_box)
    (user_box.project / ".goosepen.toml").unlink()
    user_box.link(user_box.home / CONFIG, "gone")
    assert "cannot read settings" in refusal(user_box)


def test_a_missing_path_in_settings(user_box):
    settings = "files.read = ['~/gone']\nfiles.write = ['~/new.txt']\n"
    settings += "network.sockets = ['~/s', '$SSH_AUTH_SOCK', '@ssh', '@signing']"
    user_box.file(user_box.home / CONFIG, settings)
    done = user_box.pen("true")
    assert (done.returncode, done.stderr) == (0, "")
    left_out = user_box.goosepen("explain").stdout.partition("left out for now\n")[2]
    assert "config.toml: ~/gone: does not exist" in left_out and left_out.count("\n") == 6
    user_box.file(user_box.home / CONFIG, "files.read = ['~/*.txt']")
    assert "patterns are not expanded" in refusal(user_box)


def test_home_and_root_are_projects_only_by_name(box):
    for folder in (box.home, box.root, "/"):
        assert "--project" in refusal(box, cwd=folder)
    assert "credential store" in refusal(box, cwd=box.folder(box.home / ".ssh"))
    assert box.pen("touch ~/made", "--project", "~", cwd=box.home).returncode == 0
    assert (box.home / "made").exists()
    box.must("git init -q ~")
    assert "Use --project ." in refusal(box)


def test_a_folder_that_is_gone(user_box):
    done = user_box.bare("mkdir gone; cd gone; rmdir ../gone; goosepen run true")
    assert (done.returncode, "no longer exists" in done.stderr) == (125, True)


def test_help_and_usage(user_box):
    assert user_box.goosepen("run").returncode == 125
    assert user_box.goosepen("rnu").returncode == 125
    assert user_box.goosepen("--version").stdout.startswith("goosepen 0.")
    listed = [row.split()[0] for row in user_box.goosepen().stdout.splitlines() if row[:2] == "  "]
    assert {"run", "goose", "explain", "doctor"} <= set(listed)
    for command in set(listed) - {"goose"}:
        assert user_box.goosepen(command, "--help").stdout.startswith(f"usage: goosepen {command}")


def test_a_run_imports_nothing_slow(user_box):
    """Each of these takes milliseconds, which the benchmark would show only by chance."""

    def run_without(*names):
        change = f"import sys; sys.modules.update(dict.fromkeys({names}))"
        done = user_box.bare([patched({"base": change}).goosepen, "run", "true"])
        return done.returncode, done.stderr

    slow = ("re", "typing", "enum", "collections", "json", "pathlib", "hashlib")
    assert run_without(*slow) == (0, "")
    assert "checkpoint failed" in run_without("goosepen.helpers.checkpoints.entry")[1]  # a helper
