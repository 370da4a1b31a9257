"""Whether the sandbox is on, and finding Goose."""

import os
import pty
import shutil

import pytest

from support.goose import stand_in
from support.sandbox import BIN, GOOSEPEN

PROBE = """
touch "$HOME/touched" 2>/dev/null && test -e "$HOME/notes" && echo off && exit
test -e "$HOME/notes" && echo permissive || echo restrictive
"""


@pytest.mark.parametrize(
    ("env", "flags", "state"),
    [
        ("", "", "off"),
        ("", "--sandbox", "permissive"),
        ("", "--sandbox-profile=restrictive-open", "restrictive"),
        ("GOOSE_SANDBOX=TRUE", "", "permissive"),
        ("GOOSE_SANDBOX=", "", "off"),
        ("GOOSE_SANDBOX=0", "--timeout 60", "permissive"),
        ("GOOSE_SANDBOX=linux", "--sandbox=false", "off"),
        ("SEATBELT_PROFILE=restrictive-open", "", "off"),
        ("SEATBELT_PROFILE=restrictive-open GOOSE_SANDBOX=1", "", "restrictive"),
        ("SEATBELT_PROFILE=restrictive-open", "--sandbox-profile permissive-open", "permissive"),
    ],
)
def test_flags_outrank_the_environment(user_box, env, flags, state):
    stand_in(user_box, PROBE)
    user_box.file(user_box.home / "notes")
    variables = dict(pair.split("=") for pair in env.split())
    done = user_box.goosepen("goose", "run", *flags.split(), env=variables)
    assert (done.stdout, done.stderr) == (f"{state}\n", "")


@pytest.mark.parametrize(
    ("env", "words", "message"),
    [
        ({}, "run --sandbox=false --hide x", "contradicts"),
        ({}, "run --sandbox --sandbox=false", "--sandbox"),
        ({}, "run --sandbox=", "--sandbox"),
        ({}, "run --sandbox=jail", "unknown method"),
        ({}, "run --sandbox-profil=restrictive-open", "did you mean"),
        ({}, "run --sandbox-profile", "--sandbox-profile"),
        ({"GOOSE_SANDBOX": "yes please"}, "run", "GOOSE_SANDBOX"),
        ({"GOOSE_SANDBOX": "1"}, "configure", "--sandbox=false"),
        ({"GOOSE_SANDBOX": "1"}, "term init zsh", "with no sandbox"),
        ({}, "update --sandbox", "--sandbox=false"),
        ({}, "sched add --sandbox", "--sandbox=false"),
    ],
)
def test_goose_does_not_start_after_bad_input(user_box, env, words, message):
    stand_in(user_box, "echo started")
    done = user_box.goosepen("goose", *words.split(), env=env)
    assert (done.returncode, done.stdout) == (125, "")
    assert message in done.stderr and done.stderr.count("goosepen:") == 1


@pytest.mark.parametrize("flags", [[], ["--sandbox"]])
def test_arguments_input_and_status_are_goose_s_own(user_box, flags):
    stand_in(user_box, 'printf "[%s]" "$@"; cat; exit 7')
    words = ["run", "-t", "--sandbox", "", "a b\n", "--", "--hide"]
    done = user_box.goosepen("goose", *flags, *words, input="typed")
    assert (done.returncode, done.stdout) == (7, "".join(f"[{w}]" for w in words) + "typed")


def test_off_leaves_the_process_as_it_was_even_in_the_home_folder(user_box):
    folder = user_box.folder(user_box.home / "bin")
    shutil.copy("/bin/cat", folder / "goose")
    user_box.env |= {"PATH": f"{folder}:{user_box.env['PATH']}", "LANG": "C", "A_TOKEN": "kept"}

    def state(*command):
        script = ["sh", "-c", 'trap "" HUP; exec "$@" /proc/self/environ /proc/self/status', "sh"]
        environ, _, status = user_box.must([*script, *command], cwd=user_box.home).rpartition("\0")
        return sorted(environ.split("\0")), [
            s for s in status.splitlines() if s.startswith(("SigIgn", "SigBlk"))
        ]

    assert state(GOOSEPEN, "goose") == state("goose")


def test_only_a_terminal_is_told_that_the_sandbox_is_off(user_box):
    stand_in(user_box)
    assert user_box.goosepen("goose", "run").stderr == ""
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as terminal, open(theirs) as stderr:
        user_box.goosepen("goose", "run", stderr=stderr)
        os.set_blocking(ours, False)
        (line,) = terminal.read(1000).splitlines()
    assert b"sandbox is off" in line


@pytest.mark.parametrize("flags", [[], ["--sandbox"]])
def test_a_missing_goose_gets_instructions(user_box, flags):
    done = user_box.goosepen("goose", "run", *flags, env={"PATH": str(BIN)})
    assert done.returncode == 127 and "Install" in done.stderr


@pytest.mark.parametrize(
    "wrapper", ['exec goosepen goose --sandbox "$@"', 'pen=goosepen; exec $pen goose "$@"']
)
def test_a_wrapper_named_goose_is_passed_over(user_box, wrapper):
    user_box.env["PATH"] = str(BIN)
    real = stand_in(user_box, 'echo "real $*"')
    stand_in(user_box, wrapper, folder="wrappers")
    assert user_box.must(["goose", "run"]) == "real run\n"
    real.unlink()
    alone = user_box.bare(["goose", "run"])
    assert alone.returncode in (125, 127) and "PATH" in alone.stderr


@pytest.mark.parametrize("flags", [[], ["--sandbox"]])
def test_help_is_goose_s_with_the_policy_flags_after_it(goose, flags):
    theirs = goose.box.must(["goose", "--help"])
    ours = goose.box.must(goose.command("--help", *flags))
    assert ours.startswith(theirs) and "--sandbox-profile" in ours and "--allow-write" in ours
