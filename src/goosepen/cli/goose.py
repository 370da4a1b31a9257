"""`goosepen goose`: Goose's own command line, plus the policy flags."""

from __future__ import annotations

import os

from goosepen.base.errors import NOT_FOUND
from goosepen.base.messages import say
from goosepen.cli.ending import finish
from goosepen.cli.flags import SWITCHES, VALUE_FLAGS, parse_policy, policy_help
from goosepen.plan.goose import program
from goosepen.plan.goose.arguments import split
from goosepen.plan.goose.choice import sandboxed

HELP = """
goosepen adds the flags below, anywhere before `--`. Any of them, or GOOSE_SANDBOX=1, runs Goose
in a sandbox; --sandbox=false runs it with none. SEATBELT_PROFILE sets the default profile.

{policy}

examples:
  goosepen goose session --sandbox
  goosepen goose run -t "fix the tests" --sandbox-profile restrictive-closed --allow-host @pypi"""


def main(arguments: list[str]) -> int:
    line = split(arguments, VALUE_FLAGS, SWITCHES)
    flags = parse_policy(list(line.policy))
    sources = sandboxed(line, flags, os.environ)
    goose = program.find(os.environ)
    if goose is None:
        say(*program.INSTALL)
        return NOT_FOUND
    if sources is not None:
        from goosepen.plan.goose import confine

        status = confine.run(goose, line, sources)
    elif line.asks_help:
        status = program.wait_for(goose, line.goose)
    else:
        if os.isatty(2):
            say("the sandbox is off; add --sandbox or set GOOSE_SANDBOX=1 to turn it on")
        return program.become(goose, line.goose)
    if line.asks_help and status == 0:
        print(HELP.format(policy=policy_help()))
    return finish(status)
