"""`goosepen doctor`: what this machine supports, then a live test of each guarantee."""

import os
from argparse import Namespace
from collections import Counter

from goosepen.backends import choice
from goosepen.base.errors import Refused
from goosepen.cli import flags, output
from goosepen.cli.parser import Parser
from goosepen.cli.progress import Progress
from goosepen.policy.model import CONTAINERS, Options
from goosepen.policy.sources import FLAGS, gather, method_of
from goosepen.policy.values import ON
from goosepen.tools.doctor import machine, selftest
from goosepen.tools.doctor.selftest import FAILED, HELD, LACKED, UNTESTED

_IMAGE = "--sandbox-image"
HELP = """\
usage: goosepen doctor [--sandbox=METHOD] [--sandbox-image IMAGE] [--json]

Shows what this machine supports. Then tries each thing that a pen must refuse, once with no
sandbox and once in a pen, on files, processes and sockets made for the purpose. METHOD is the
method to test, and the default is the one that your settings choose.

{flags}

examples:
  goosepen doctor
  goosepen doctor --sandbox=landlock

The status is 0 if every guarantee that the method gives held, 1 if one did not, and 2 if the test
could not be run."""


def main(arguments: list[str]) -> int:
    parser = Parser(HELP)
    parser.add_policy_flag("--sandbox")
    parser.add_argument(_IMAGE, metavar="IMAGE", help="for podman and docker, as in `goosepen run`")
    parser.add_switch("--json", "print JSON")
    args = parser.read(arguments)
    if args.operands:
        raise Refused("doctor takes no operand")
    named = flags.options(args.policy).method
    name = named if named and named != ON else _usual_method()
    facts, problem = machine.facts(), None
    lacks: dict[str, str] = {}
    results: list[selftest.Result] = []
    try:
        method = choice.choose(name)
        name, lacks = method.name, method.lacks(None)
        with Progress(f"testing the {name} method"):
            results = selftest.run(method, _image(args) if name in CONTAINERS else [])
    except Refused as error:
        problem = str(error)
    if args.json:
        found = {"machine": [vars(fact) for fact in facts], "method": name, "lacks": lacks}
        output.as_json(found | {"tests": [vars(each) for each in results], "problem": problem})
    else:
        _show_machine(facts)
        _show_test(name, lacks, results, problem)
    return 2 if problem else int(any(result.outcome == FAILED for result in results))


def _usual_method() -> str:
    try:
        return method_of(gather(Options(FLAGS), os.environ, "/").options)[0]
    except Refused:
        return "auto"  # broken settings must not keep the machine from being tested


def _image(args: Namespace) -> list[str]:
    """The self-test's pens have a home of their own, without the user's settings."""
    image = args.sandbox_image or gather(Options(FLAGS), os.environ, "/").image
    return [f"{_IMAGE}={image}"] if image else []


def _show_machine(facts: list[machine.Fact]) -> None:
    output.line("this machine")
    output.table([[fact.name, fact.value] for fact in facts])
    for fact in facts:
        for number, advice in enumerate(fact.advice.splitlines()):
            output.line(f"  {' ' if number else '-'} {advice}")
    output.line()


def _show_test(
    method: str, lacks: dict[str, str], results: list[selftest.Result], problem: str | None
) -> None:
    if lacks:
        output.line(f"in a {method} pen")
        output.table([[difference] for difference in lacks.values()])
        output.line()
    output.line(f"self-test of the {method} method")
    if problem:
        output.line(f"  could not be run: {problem}")
        return
    output.table([[r.outcome, r.claim + (f" ({r.note})" if r.note else "")] for r in results])
    count = Counter(result.outcome for result in results)
    lacked = f", {count[LACKED]} not given by this method" if count[LACKED] else ""
    output.line(f"{count[HELD]} held, {count[FAILED]} failed, {count[UNTESTED]} not tested{lacked}")
