"""`goosepen ext restore`: undo `ext protect`."""

from goosepen.cli import output
from goosepen.cli.ext import rerouting
from goosepen.tools.clients import restoring

HELP = f"""\
usage: goosepen ext restore [NAME...] [--client CLIENT] [--project FOLDER] [--yes | --dry-run]

Undoes `goosepen ext protect`, so the servers run with all of your rights again. A file gets back
its very bytes, or keeps whatever else has changed in it since. Manifests stay.

  NAME               only the servers of these names
  --project FOLDER   only the configs of this project (default: yours and every project's)
{rerouting.FLAGS}

examples:
  goosepen ext restore
  goosepen ext restore --client cursor github"""


def main(arguments: list[str]) -> int:
    line = rerouting.read(arguments)
    if "--help" in line.values:
        print(HELP)
        return 0
    here, choice = rerouting.places_of(line), rerouting.choice_of(line)
    sources, only_here = here.sources, "--project" in line.values
    plan = restoring.plan(choice, sources.project, sources.folders, only_here=only_here)
    rerouting.check_all_seen(choice, plan, "`goosepen ext protect` has not routed")
    if not (plan.changes or plan.left):
        output.line("there is nothing to restore")
    made, status = rerouting.carry_out(plan, line, here, left="not restored")
    for change in made:
        if change.edits:
            output.line(f"restored {here.short(change.config.path)}")
    return status
