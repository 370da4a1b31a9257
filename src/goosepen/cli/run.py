"""`goosepen run`: a command in a pen."""

from __future__ import annotations

from goosepen.base.errors import Refused
from goosepen.cli.ending import finish
from goosepen.monitor import session

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.policy.plans import SessionPlan

HELP = """\
usage: goosepen run [POLICY FLAGS] [--name NAME] [--trace] -- COMMAND...

Runs COMMAND so that it can change only the project, and cannot read your credentials.

  --name NAME                what to call this session in `goosepen ps` and `goosepen log`
  --trace                    at the end, list the files and system calls that were refused

{policy}

examples:
  goosepen run -- make test
  goosepen run --allow-host @npm -- npm install
  goosepen run --sandbox-profile restrictive-closed --hide .env -- npm test

The status is the command's own; 128+N for signal N; 124 at the time limit; 125 if goosepen
refused or failed; 126 if the command cannot be run; 127 if it is not found."""


def main(arguments: list[str]) -> int:
    try:
        return finish(session.run(lambda new: _plan(new, arguments), last_act=True))
    except session.NoSession:
        from goosepen.cli import flags

        print(HELP.format(policy=flags.policy_help()))
        return 0


def _plan(new: str, arguments: list[str]) -> SessionPlan | None:
    """In the planner, which alone loads these."""
    import os

    from goosepen.base.inheritance import current_folder
    from goosepen.cli import flags
    from goosepen.helpers.journal.interface import Report
    from goosepen.plan import pens
    from goosepen.policy.model import OFF
    from goosepen.policy.resolve import resolve
    from goosepen.policy.sources import gather

    line = flags.read(arguments, valued=["--name"], switches=["--trace"], command_follows=True)
    if "--help" in line.values:
        return None
    options = flags.options(line.values)
    if options.method == OFF:
        raise Refused("`goosepen run` is always sandboxed; to have no sandbox, leave goosepen out")
    if options.flows:
        raise Refused("--flows is for an agent's tools and shell; `goosepen run` sees neither")
    if not line.operands:
        raise Refused("no command to run; usage: goosepen run [POLICY FLAGS] -- COMMAND...")
    policy = resolve(gather(options, os.environ, current_folder()), line.operands)
    if "--trace" in line.values:
        policy = policy.replace(trace="denials")
    report = Report("", command=tuple(line.operands), name=line.last("--name"), explains=True)
    return pens.alone(new, policy, report.replace(lists_refusals=not policy.trace))
