"""`goosepen learn`: the smallest policy for what a command does."""

import os

from goosepen.base.errors import Refused
from goosepen.base.inheritance import current_folder
from goosepen.base.messages import say
from goosepen.cli import flags
from goosepen.cli.parser import Parser
from goosepen.policy import values
from goosepen.policy.model import OFF
from goosepen.policy.sources import gather
from goosepen.tools import learn
from goosepen.tools.learn import advice, proposal
from goosepen.tools.learn.destination import Destination
from goosepen.tools.learn.formats import FORMATS

HELP = """\
usage: goosepen learn [POLICY FLAGS] [--format FORMAT] [--output FILE] -- COMMAND...

Runs COMMAND in a pen, and prints the smallest policy for what it did. It can change the project,
and what you grant with --allow-write; its other writes are thrown away. Your credentials stay
hidden. It reaches only the hosts and sockets that you grant; afterwards, on a terminal, you are
asked about the others.

{flags}

examples:
  goosepen learn -- make test
  goosepen learn --allow-host @npm --format settings --output .goosepen.toml -- npm install

The status is as for `goosepen run`. A command that fails still gets a policy."""


def main(arguments: list[str]) -> int:
    parser = Parser(HELP, command_follows=True)
    parser.add_choice(
        "--format", FORMATS, "flags", "the default is flags; settings is a .goosepen.toml"
    )
    about = "write the policy there; else it goes to stdout, and the command's own output to stderr"
    parser.add_argument("--output", metavar="FILE", help=about)
    parser.add_policy_flags()
    args = parser.read(arguments)
    options, command, form = flags.options(args.policy), args.operands, args.format
    if options.method == OFF:
        raise Refused("`goosepen learn` is always sandboxed")
    if not command:
        raise Refused("no command to run; usage: goosepen learn [POLICY FLAGS] -- COMMAND...")
    sources = gather(options, os.environ, current_folder())
    output = args.output
    destination = Destination(None if output is None else values.path(output, "--output"))
    notebook, outcome = learn.watch(sources, command)
    if outcome.not_started:
        why = os.strerror(outcome.not_started)
        say(f"{command[0]}: cannot run it, so nothing was learned: {why}")
        return outcome.status
    found = proposal.make(notebook, sources, command, alone=form == "manifest")
    for message in advice.messages(notebook, found, outcome.status):
        say(*message)
    destination.write(FORMATS[form](found))
    if form == "settings" and advice.widens(found):
        say("as a project's .goosepen.toml, this takes effect after `goosepen approve`")
    return outcome.status
