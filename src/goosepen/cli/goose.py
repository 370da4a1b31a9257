"""`goosepen goose`: Goose's own command line, plus the policy flags."""

from __future__ import annotations

import os

from goosepen.base.errors import NOT_FOUND, Refused
from goosepen.base.messages import say
from goosepen.cli.ending import finish
from goosepen.monitor import session

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.plan.goose.arguments import CommandLine
    from goosepen.plan.goose.program import Program
    from goosepen.policy.plans import SessionPlan
    from goosepen.policy.sources import Sources

HELP = """
goosepen adds the flags below, anywhere before `--`. Any of them, or GOOSE_SANDBOX=1, runs Goose
in a sandbox; --sandbox=false runs it with none. SEATBELT_PROFILE sets the default profile.

{policy}

examples:
  goosepen goose session --sandbox
  goosepen goose run -t "fix the tests" --sandbox-profile restrictive-closed --allow-host @pypi"""


def main(arguments: list[str]) -> int:
    try:
        status = finish(session.run(lambda new: _plan(new, arguments)))
    except session.NoSession:
        status = _unconfined(arguments)
    if status == 0 and {"--help", "-h", "help"} & {*arguments} and _read(arguments)[0].asks_help:
        from goosepen.cli.flags import policy_help

        print(HELP.format(policy=policy_help()))
    return status


def _plan(new: str, arguments: list[str]) -> SessionPlan | None:
    """In the planner."""
    line, sources, goose = _read(arguments)
    if goose is None or sources is None:
        return None
    from goosepen.plan.goose import confine

    return confine.plan(new, goose, line, sources)


def _unconfined(arguments: list[str]) -> int:
    """The planner's word is not taken for that, so the settings are read again."""
    from goosepen.plan.goose import program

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
    return program.become(goose, line.goose)


def _read(arguments: list[str]) -> tuple[CommandLine, Sources | None, Program | None]:
    from goosepen.cli.flags import SWITCHES, VALUE_FLAGS, parse_policy
    from goosepen.plan.goose import program
    from goosepen.plan.goose.arguments import split
    from goosepen.plan.goose.choice import sandboxed

    line = split(arguments, VALUE_FLAGS, SWITCHES)
    return (
        line,
        sandboxed(line, parse_policy(list(line.policy)), os.environ),
        program.find(os.environ),
    )
