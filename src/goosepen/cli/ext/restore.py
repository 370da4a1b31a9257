"""`goosepen ext restore`: undo `ext protect`."""

from goosepen.cli import output
from goosepen.cli.ext import rerouting
from goosepen.tools.clients import restoring

HELP = """\
usage: goosepen ext restore [NAME...] [--client CLIENT] [--project FOLDER] [--yes | --dry-run]

Undoes `goosepen ext protect`, so the servers run with all of your rights again. A file gets back
its very bytes, or keeps whatever else has changed in it since. Manifests stay.
With NAME, it deals only with the servers of those names.

{flags}

examples:
  goosepen ext restore
  goosepen ext restore --client cursor github"""


def main(arguments: list[str]) -> int:
    project = "only the configs of this project (default: yours and every project's)"
    args = rerouting.read(arguments, HELP, project)
    here, choice = rerouting.places_of(args), rerouting.choice_of(args)
    sources, only_here = here.sources, "--project" in args.policy
    plan = restoring.plan(choice, sources.project, sources.folders, only_here=only_here)
    rerouting.check_all_seen(choice, plan, "`goosepen ext protect` has not routed")
    if not (plan.changes or plan.left):
        output.line("there is nothing to restore")
    made, status = rerouting.carry_out(plan, args, here, left="not restored")
    for change in made:
        if change.edits:
            output.line(f"restored {here.short(change.config.path)}")
    return status
