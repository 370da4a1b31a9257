"""`goosepen ext run`: one extension in its pen, on stdio."""

from goosepen.monitor import planner, session
from goosepen.policy.plans import SessionPlan

HELP = """\
usage: goosepen ext run NAME [FLAGS] [-- COMMAND...]

Starts the extension NAME in its pen. Stdin and stdout are the extension's alone, so this is the
command to give an MCP client. With COMMAND, that runs instead; it has NAME's manifest only if it
is the command in that manifest.

  --project FOLDER   what $PROJECT means (default: the git work tree, else this folder)
  --hide PATH        hide PATH, whatever the manifest grants
  --env NAME         the client has set NAME for it; GOOSEPEN_ENV_NAME, if set, has the value
  --env-file FILE    the client has the NAME=VALUE lines of FILE for it
  --flows MODE       ask or strict: hold calls that a result may have led to (default: off)
  --browser          a browser is starting a native messaging host; COMMAND is its arguments
  --trace            at the end, list what was refused, and the keys that would allow it

examples:
  goosepen ext run git
  goosepen ext run tickets --env API_TOKEN -- python3 /srv/tickets.py"""


def main(arguments: list[str]) -> int:
    def plan(new: str) -> SessionPlan | None:
        planner.preload()
        from goosepen.cli.ext import planning

        return planning.plan(new, arguments)

    try:
        # A failure has been told, with its name.
        return session.run(plan, last_act=True, preload=True).status
    except session.NoSession:
        print(HELP)
        return 0
