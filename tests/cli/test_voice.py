"""What holds for every command."""

import importlib
import json
import re

import pytest

from goosepen.base.errors import Refused
from goosepen.cli import flags, goose_start
from goosepen.cli.commands import COMMANDS
from goosepen.cli.parser import Parser
from support import command_lines
from support.goose import stand_in
from support.sandbox import GOOSEPEN, python, wait_for
from support.terminal import Terminal

VERBS = {
    name: list(getattr(importlib.import_module(f"goosepen.cli.{name}"), "SUBCOMMANDS", ()))
    for name in COMMANDS
}
LEAVES = [f"{name} {verb}".strip() for name, verbs in VERBS.items() for verb in verbs or [""]]
LISTINGS = ["explain", "doctor", "ext list", "ext show", "secret list", "audit", "verify", "ps"]
FLAG = re.compile(r"(?<![\w-])--[a-z][a-z-]*")


def help_of(command, box):
    if command == "goose":  # which follows Goose's own
        return goose_start.HELP.format(policy=flags.policy_help())
    return box.must([GOOSEPEN, "help", *command.split()])


def accepted(command):
    return command_lines.read(command.split())


@pytest.mark.parametrize("command", sorted({*LEAVES, *VERBS}))
def test_help_names_every_flag_and_has_examples_that_are_accepted(command, user_box):
    text = help_of(command, user_box)
    examples = list(command_lines.found_in(text.partition("\nexamples:\n")[2]))
    assert any(words[: len(command.split())] == command.split() for words in examples)
    for words in examples:
        command_lines.read(words)
    assert max(map(len, text.splitlines())) <= 100
    if command in LEAVES:
        reader = accepted(command)
        assert reader.valued | reader.switches <= {*FLAG.findall(text)}


def test_no_flag_takes_a_value_in_one_command_and_none_in_another():
    readers = [accepted(command) for command in LEAVES]
    assert not {f for r in readers for f in r.valued} & {f for r in readers for f in r.switches}


@pytest.mark.parametrize("command", [*LISTINGS, "log", "incident verify"])
def test_listings_take_json(command):
    assert "--json" in accepted(command).switches


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ("doctr", "did you mean doctor?"),
        ("ext ad", "'ext ad'; did you mean add?"),
        ("incident x", "the commands are capture"),
        ("doctor --sandbox landlock", "--sandbox=landlock"),
        ("explain --sandbox linux", "--sandbox=linux"),
        ("learn --sandbox linux -- make", "--sandbox=linux"),
        ("doctor --sandbox=", "--sandbox= needs a method"),
        ("ps --js", "unknown flag '--js'; did you mean --json?"),
        ("ps --json=hunter2", "--json takes no value"),
        ("undo --path", "--path needs a value"),
        ("undo --path --yes", "--path needs a value"),
        ("diff --format pdf", "--format takes text, json or html, not 'pdf'"),
    ],
)
def test_a_slip_gets_a_hint(line, hint):
    with pytest.raises(Refused, match=re.escape(hint)):
        command_lines.read(line.split())


@pytest.mark.parametrize(
    "command", ["docker ps --sandbox", "make --output x -- y", "sh -h", "-- --odd -- x"]
)
def test_the_words_of_a_command_are_never_flags(command):
    parser = Parser("", command_follows=True)
    parser.add_argument("--output")
    parser.add_policy_flags()
    found = parser.read(["--sandbox", "--output", "-", *command.split()])
    assert found.operands == command.removeprefix("-- ").split()
    assert (found.output, found.policy) == ("-", {"--sandbox": ["true"]})


def test_a_bare_sandbox_leaves_a_command_named_like_a_method():
    line = flags.read(["--sandbox", "docker", "ps"], command_follows=True)
    assert (line.last("--sandbox"), line.operands) == ("true", ["docker", "ps"])


@pytest.mark.parametrize(
    ("command", "status"),
    {"run": 125, "learn": 125, "ext run": 125, "audit": 2, "verify": 2, "doctor": 2}.items(),
)
def test_the_status_of_a_wrong_flag(user_box, command, status):
    done = user_box.goosepen(*command.split(), "--nonsense")
    assert (done.returncode, done.stdout) == (status, "")
    assert done.stderr.startswith("goosepen: unknown flag '--nonsense'")


def test_no_color(user_box):
    user_box.file("a.py", "import pickle, sys\npickle.loads(sys.stdin.buffer.read())\n")
    for value, coloured in (("", True), ("1", False)):
        script = f"NO_COLOR={value} goosepen audit a.py; echo ended"
        with Terminal(user_box, ["sh", "-c", script]) as terminal:
            assert bool(re.search(r"\x1b\[[\d;]*m", terminal.expect("ended", 60))) == coloured


def test_progress_makes_way_for_a_message(user_box):
    source = """if True:
        import os
        from goosepen.cli.progress import Progress
        with Progress("working") as progress:
            os.read(0, 1)
            progress.say("a step")"""
    with Terminal(user_box, python(source)) as terminal:
        terminal.expect(r"\d s  working")
        terminal.type("\n")
        terminal.expect(r"\r\x1b\[K.*goosepen: a step")


def test_ps_shows_a_frozen_session(user_box):
    def states():
        return [each["state"] for each in json.loads(user_box.must([GOOSEPEN, "ps", "--json"]))]

    user_box.start_pen(": >up; exec sleep 100")
    wait_for((user_box.project / "up").exists)
    user_box.must([GOOSEPEN, "incident", "freeze"])
    try:
        assert states() == ["frozen"]
    finally:
        user_box.must([GOOSEPEN, "incident", "resume"])
    assert states() == ["running"]


@pytest.mark.parametrize(
    ("closing", "more"),
    [("<&- >&- 2>&-", []), (">&-", LEAVES), ("<&- >&- 2>&-", LEAVES)],
    ids=["the usual commands", "every command, no output", "every command, no stream"],
)
def test_a_closed_stream_fails_only_what_prints(user_box, closing, more):
    box = user_box
    stand_in(box, "echo out")
    box.env["GOOSE_DISABLE_KEYRING"] = "1"
    box.file(box.home / ".config/goosepen/extensions/it.toml", 'command = ["cat"]')
    box.pen("echo > made")
    silent = ["run -- true", "ext run it"]
    printing = [
        "--help",
        "ps",
        "log --json",
        "undo --yes",
        "run -- echo out",
        "goose run --sandbox",
    ]
    lines = [*silent, *printing, *more]
    done = box.bare("".join(f"goosepen {line} {closing}; echo $?\n" for line in lines))
    assert "internal error" not in done.stderr and "Traceback" not in done.stderr, done.stderr
    worked = [status == "0" for status in done.stdout.split()][: len(silent + printing)]
    assert worked == [True] * len(silent) + [False] * len(printing)  # as any program's would
