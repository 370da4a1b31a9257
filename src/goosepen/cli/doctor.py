"""`goosepen doctor`: what this machine supports, then a live test of each guarantee."""

import os
from collections import Counter

from goosepen import backends as pen
from goosepen.base.errors import Refused
from goosepen.cli import flags, output
from goosepen.cli.progress import Progress
from goosepen.policy import values
from goosepen.policy.model import CONTAINERS, Options
from goosepen.policy.sources import FLAGS, gather
from goosepen.tools.doctor import machine, selftest
from goosepen.tools.doctor.selftest import FAILED, HELD, LACKED, UNTESTED

_IMAGE = "--sandbox-image"
HELP = """\
usage: goosepen doctor [--sandbox=METHOD] [--sandbox-image IMAGE] [--json]

Shows what this machine supports. Then tries each thing that a pen must refuse, once with no
sandbox and once in a pen, on files, processes and sockets made for the purpose.

  --sandbox=METHOD           the method to test (default: auto)
  --sandbox-image IMAGE      for podman and docker, as in `goosepen run`
  --json                     print JSON

examples:
  goosepen doctor
  goosepen doctor --sandbox=landlock

The status is 0 if every guarantee that the method gives held, 1 if one did not, and 2 if the test
could not be run."""


def main(arguments: list[str]) -> int:
    line = flags.read(arguments, valued=[_IMAGE], switches=["--sandbox", "--json"], policy=False)
    if "--help" in line.values:
        print(HELP)
        return 0
    if line.operands:
        raise Refused("doctor takes no operand")
    name = values.method(line.last("--sandbox") or "auto", "--sandbox")
    facts, problem = machine.facts(), None
    lacks: dict[str, str] = {}
    results: list[selftest.Result] = []
    try:
        method = pen.choose(name)
        name, lacks = method.name, method.lacks(None)
        with Progress(f"testing the {name} method"):
            results = selftest.run(method, _image(line) if name in CONTAINERS else [])
    except Refused as error:
        problem = str(error)
    if "--json" in line.values:
        found = {"machine": [vars(fact) for fact in facts], "method": name, "lacks": lacks}
        output.as_json(found | {"tests": [vars(each) for each in results], "problem": problem})
    else:
        _show_machine(facts)
        _show_test(name, lacks, results, problem)
    return 2 if problem else int(any(result.outcome == FAILED for result in results))


def _image(line: flags.Line) -> list[str]:
    """The self-test's pens have a home of their own, without the user's settings."""
    image = line.last(_IMAGE) or gather(Options(FLAGS), os.environ, "/").image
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
    lacked = f", {count[LACKED]} not given by this method" * bool(count[LACKED])
    output.line(f"{count[HELD]} held, {count[FAILED]} failed, {count[UNTESTED]} not tested{lacked}")
