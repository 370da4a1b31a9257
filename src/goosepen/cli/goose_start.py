"""The parts of `goosepen goose` that a session's monitor never runs."""

import os

from goosepen.base.errors import NOT_FOUND, Refused
from goosepen.base.messages import say
from goosepen.cli.flags import SWITCHES, VALUE_FLAGS, parse_policy, policy_help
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


def plan(new: str, arguments: list[str], offers: int) -> SessionPlan | None:
    """In the planner. `offers` is a pipe for the settings that the user may want to keep."""
    line, sources, goose = _read(arguments)
    if goose is None or sources is None:
        return None
    from goosepen.plan.goose import confine

    return confine.plan(new, goose, line, sources, offers)


def unconfined(arguments: list[str]) -> int:
    """The planner's word is not taken for that, so the settings are read again."""
    line, sources, goose = _read(arguments)
    if goose is None:
        say(*program.INSTALL)
        return NOT_FOUND
    if sources is not None:
        raise Refused("the settings changed just as Goose was starting; start it again")
    if line.asks_help:
        return program.wait_for(goose, line.goose)
    if os.isatty(2):
        say("the sandbox is off; add --sandbox or set GOOSE_SANDBOX=1 to turn it on")
    if line.looks_for_sessions:
        _tell_of_sandboxed_sessions(line)
    return program.become(goose, line.goose)


def add_help(arguments: list[str]) -> None:
    if _read(arguments)[0].asks_help:
        print(HELP.format(policy=policy_help()))


def _tell_of_sandboxed_sessions(line: CommandLine) -> None:
    from goosepen.plan.goose import saved

    try:
        sources = gather(Options(""), os.environ, os.getcwd())
    except (Refused, OSError):
        return  # broken settings must not stop a Goose that has no sandbox
    saved.tell_of_other_store(sources, line, sandboxed=False)


def _read(arguments: list[str]) -> tuple[CommandLine, Sources | None, program.Program | None]:
    line = split(arguments, VALUE_FLAGS, SWITCHES)
    sources = sandboxed(line, parse_policy(list(line.policy)), os.environ)
    return line, sources, program.find(os.environ)
