"""`goosepen request`. In a session of Goose it never gets this far: the shim takes it."""

from goosepen.base.errors import Refused
from goosepen.cli.parser import Parser
from goosepen.policy import allowed

HELP = """\
usage: goosepen request RIGHT...
       goosepen request --stop-servers

For the model in a sandboxed session of Goose, as a shell command of its own. It puts the rights to
the user as a question, and says what the answer was. You yourself use `goosepen allow`.

{flags}

examples:
  goosepen request --allow-write ~/reports
  goosepen request --allow-env DATABASE_URL"""


def main(arguments: list[str]) -> int:
    parser = Parser(HELP)
    for flag in allowed.FIELDS:
        parser.add_policy_flag(f"{flag} VALUE", "as for `goosepen allow`")
    parser.add_switch("--stop-servers", "end what was left running before the latest grant")
    parser.read(arguments)
    raise Refused(
        "`goosepen request` works only as a whole command of Goose's shell, with nothing before or "
        "after it. Outside a pen, use `goosepen allow`"
    )
