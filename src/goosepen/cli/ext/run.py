"""`goosepen ext run`: one extension in its pen, on stdio."""

import os

from goosepen.base.errors import Refused
from goosepen.base.inheritance import current_folder
from goosepen.cli import flags
from goosepen.plan.extensions import running, shelf, wrapped
from goosepen.plan.extensions.configured import CARRIER, Configured
from goosepen.plan.extensions.places import Places
from goosepen.policy import values
from goosepen.policy.sources import Sources, gather

HELP = """\
usage: goosepen ext run NAME [FLAGS] [-- COMMAND...]

Starts the extension NAME in its pen. Stdin and stdout are the extension's alone, so this is the
command to give an MCP client. With COMMAND, that runs instead; it has NAME's manifest only if it
is the command in that manifest.

  --project FOLDER   what $PROJECT means (default: the git work tree, else this folder)
  --hide PATH        hide PATH, whatever the manifest grants
  --env NAME         the client has set NAME for it; GOOSEPEN_ENV_NAME, if set, has the value
  --env-file FILE    the client has the NAME=VALUE lines of FILE for it
  --browser          a browser is starting a native messaging host; COMMAND is its arguments
  --trace            at the end, list what was refused, and the keys that would allow it

examples:
  goosepen ext run git
  goosepen ext run tickets --env API_TOKEN -- python3 /srv/tickets.py"""


def main(arguments: list[str]) -> int:
    valued = ["--project", "--hide", "--env", "--env-file"]
    line = flags.read(arguments, valued=valued, switches=["--trace", "--browser"], policy=False)
    if "--help" in line.values:
        print(HELP)
        return 0
    if not line.operands or (line.operands[1:] and "--" not in arguments):
        raise Refused("name one extension; usage: goosepen ext run NAME")
    name, *command = line.operands
    browser = None
    if "--browser" in line.values:
        browser, command = command, []
    if command and wrapped.read(command):  # or a command could choose whose rights it gets
        raise Refused("COMMAND is itself `goosepen ext run`, and pens do not nest; leave one out")
    sources = gather(flags.options(line), os.environ, current_folder())
    variables, configured = _variables(line, sources), None
    if command or variables:
        configured = Configured(tuple(command or ("goosepen", "ext", "run", name)), variables)
    elif not shelf.has(name, sources.folders):
        from goosepen.cli.ext.shared import of_goose

        found = of_goose(sources).get(name)
        configured = found if isinstance(found, Configured) else None
    return running.run(name, configured, sources, trace="--trace" in line.values, browser=browser)


def _variables(line: flags.Line, sources: Sources) -> dict[str, str]:
    found: dict[str, str] = {}
    for path in line.values.get("--env-file", ()):
        from goosepen.plan.extensions import env_files

        found |= env_files.read(values.path(path, "--env-file"), Places(sources))
    given = sources.environment
    for name in (values.variable(text, "--env") for text in line.values.get("--env", ())):
        if (value := given.get(CARRIER + name, given.get(name))) is not None:
            found[name] = value
    return found
