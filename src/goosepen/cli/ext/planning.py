"""The arguments of `goosepen ext run`, read in the planner."""

import os

from goosepen.base.errors import Refused
from goosepen.base.inheritance import current_folder
from goosepen.cli import flags
from goosepen.plan.extensions import env_files, running, shelf, wrapped
from goosepen.plan.extensions.configured import CARRIER, Configured
from goosepen.plan.extensions.places import Places
from goosepen.policy import values
from goosepen.policy.plans import SessionPlan
from goosepen.policy.sources import Sources, gather


def plan(session: str, arguments: list[str]) -> SessionPlan | None:
    valued = ["--project", "--hide", "--env", "--env-file", "--flows"]
    line = flags.read(arguments, valued=valued, switches=["--trace", "--browser"], policy=False)
    if "--help" in line.values:
        return None
    if not line.operands or (line.operands[1:] and "--" not in arguments):
        raise Refused("name one extension; usage: goosepen ext run NAME")
    name, *command = line.operands
    browser = None
    if "--browser" in line.values:
        browser, command = command, []
    if command and wrapped.read(command):  # or a command could choose whose rights it gets
        raise Refused("COMMAND is itself `goosepen ext run`, and pens do not nest; leave one out")
    sources = gather(flags.options(line.values), os.environ, current_folder())
    variables, configured = _variables(line, sources), None
    if command or variables:
        configured = Configured(tuple(command or ("goosepen", "ext", "run", name)), variables)
    elif not shelf.has(name, sources.folders):
        from goosepen.cli.ext.shared import of_goose  # slow, and seldom needed

        found = of_goose(sources).get(name)
        configured = found if isinstance(found, Configured) else None
    return running.alone(
        session, name, configured, sources, trace="--trace" in line.values, browser=browser
    )


def _variables(line: flags.Line, sources: Sources) -> dict[str, str]:
    found: dict[str, str] = {}
    for path in line.values.get("--env-file", ()):
        found |= env_files.read(values.path(path, "--env-file"), Places(sources))
    given = sources.environment
    for name in (values.variable(text, "--env") for text in line.values.get("--env", ())):
        if (value := given.get(CARRIER + name, given.get(name))) is not None:
            found[name] = value
    return found
