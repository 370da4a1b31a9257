"""The parts of `goosepen goose` that a session's monitor never runs."""

import json
import os
import sys

from goosepen.base import python
from goosepen.base.errors import NOT_FOUND, Refused
from goosepen.base.messages import say
from goosepen.cli.flags import SWITCHES, VALUE_FLAGS, parse_policy, policy_help
from goosepen.monitor import planner
from goosepen.plan.goose import program
from goosepen.plan.goose.arguments import CommandLine, split
from goosepen.plan.goose.choice import sandboxed
from goosepen.policy.model import Options
from goosepen.policy.plans import SessionPlan
from goosepen.policy.sources import Sources, gather

HELP = """
goosepen adds the flags below, anywhere before `--`. Any of them, or GOOSE_SANDBOX=1, runs Goose
in a sandbox; --sandbox=false runs it with none. SEATBELT_PROFILE sets the default profile.

{policy}

examples:
  goosepen goose session --sandbox
  goosepen goose run -t "fix the tests" --sandbox-profile restrictive-closed --allow-host @pypi"""


ASKED = "GOOSEPEN_ASKED"  # for the start that follows the questions of a first run
INTERRUPTED = 130
# Other programs can read a command line, and so can a `landlock` pen. These options may hold a
# secret, so goosepen starts itself anew with their values left out, and the whole in a variable.
_PRIVATE_OPTIONS = ("--with-extension", "--with-streamable-http-extension")
_WHOLE, _LEFT_OUT = "GOOSEPEN_ARGUMENTS", "..."


def plan(new: str, arguments: list[str], offers: int, has_terminal: bool) -> SessionPlan | None:
    """In the planner. `offers` is a pipe for the settings that the user may want to keep."""
    has_asked = os.environ.pop(ASKED, None)
    line, sources, goose = read(arguments)
    if goose is None or sources is None or _shows_too_much(arguments):
        return None
    planner.preload()
    from goosepen.plan.goose import confine

    def can_ask() -> bool:
        return not has_asked and (
            (has_terminal and line.subcommand != "acp") or may_be_asked_elsewhere(sources)
        )

    return confine.plan(new, goose, line, sources, offers, can_ask)


def may_be_asked_elsewhere(sources: Sources) -> bool:
    from goosepen.helpers.asking import desk, dialogs

    is_waited_for = desk.may_be_open(sources.folders.own_state)
    return is_waited_for or dialogs.find(os.environ, sys.platform) is not None


def terminal_for(line: CommandLine) -> int | None:
    """A client that starts an ACP agent keeps its terminal to itself."""
    return None if line.subcommand == "acp" else terminal()


def terminal() -> int | None:
    try:
        if os.isatty(2) and os.tcgetpgrp(2) == os.getpgrp():
            return os.open("/dev/tty", os.O_RDWR | os.O_NONBLOCK)
    except OSError:
        pass  # it is not this session's own
    return None


def unplanned(arguments: list[str]) -> int:
    """The planner's word is not taken for why, so the settings are read again."""
    whole = {name: value for name, value in os.environ.items() if name == _WHOLE}
    line, sources, goose = read(arguments)
    if goose is None:
        say(*program.INSTALL)
        return NOT_FOUND
    if sources is not None and _shows_too_much(arguments):
        start = sys.orig_argv[: -len(arguments)]
        variables = {**os.environ, _WHOLE: json.dumps(arguments)}
        return os.execve(sys.executable, [*start, *_shown(arguments)], variables)
    if sources is not None and ASKED in os.environ:
        raise Refused("the settings changed just as Goose was starting; start it again")
    if sources is not None:
        os.environ.update(whole)
        return first_run("goosepen.cli.ext.first_run:main", arguments)
    if line.asks_help:
        return program.wait_for(goose, line.goose)
    if os.isatty(2):
        say("the sandbox is off; add --sandbox or set GOOSE_SANDBOX=1 to turn it on")
    if line.looks_for_sessions:
        _tell_of_sandboxed_sessions(line)
    return program.become(goose, line.goose)


def first_run(function: str, arguments: list[str]) -> int:
    """A new program image goes on from here, so the monitor keeps none of this code."""
    import subprocess

    asking = python.command(function, *arguments)
    if subprocess.call(asking, stdin=subprocess.DEVNULL, stdout=2) == INTERRUPTED:
        return INTERRUPTED
    return os.execve(sys.executable, sys.orig_argv, {**os.environ, ASKED: "1"})


def add_help(arguments: list[str]) -> None:
    if read(arguments)[0].asks_help:
        print(HELP.format(policy=policy_help()))


def _tell_of_sandboxed_sessions(line: CommandLine) -> None:
    from goosepen.plan.goose import saved

    try:
        sources = gather(Options(""), os.environ, os.getcwd())
    except (Refused, OSError):
        return  # broken settings must not stop a Goose that has no sandbox
    saved.tell_of_other_store(sources, line, sandboxed=False)


def read(arguments: list[str]) -> tuple[CommandLine, Sources | None, program.Program | None]:
    """It takes the whole command line out of the environment, which pens inherit."""
    if whole := os.environ.pop(_WHOLE, None):
        arguments = json.loads(whole)
    line = split(arguments, VALUE_FLAGS, SWITCHES)
    sources = sandboxed(line, parse_policy(list(line.policy)), os.environ)
    return line, sources, program.find(os.environ)


def _shows_too_much(arguments: list[str]) -> bool:
    return _shown(arguments) != arguments


def _shown(arguments: list[str]) -> list[str]:
    shown = []
    for before, word in zip(["", *arguments], arguments, strict=False):
        name, equals, _ = word.partition("=")
        if before in _PRIVATE_OPTIONS:
            shown.append(_LEFT_OUT)
        elif equals and name in _PRIVATE_OPTIONS:
            shown.append(f"{name}={_LEFT_OUT}")
        else:
            shown.append(word)
    return shown
