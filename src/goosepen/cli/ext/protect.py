"""`goosepen ext protect`: make other programs start their servers through `ext run`."""

from functools import partial

from goosepen.cli import output
from goosepen.cli.ext import rerouting
from goosepen.cli.progress import Progress
from goosepen.plan import supply
from goosepen.policy.sources import Sources
from goosepen.tools.clients import browsers, ledger, naming, protecting
from goosepen.tools.clients.changes import Plan

HELP = """\
usage: goosepen ext protect [NAME...] [--client CLIENT] [--project FOLDER] [--yes | --dry-run]

Edits the configs of your MCP clients, and the native messaging hosts of your browsers, so that each
server starts in a pen, behind the broker. It installs your servers' packages, shows the change,
asks you, and keeps a backup.
A protected server has no rights until you grant them with `goosepen ext add`.
With NAME, it deals only with the servers of those names.

{flags}

The status is 1 if any server is left unprotected.

examples:
  goosepen ext protect --dry-run
  goosepen ext protect --client claude-desktop github"""


def main(arguments: list[str]) -> int:
    project = "the project whose configs are edited too (default: the one you are in)"
    args = rerouting.read(arguments, HELP, project)
    here, choice, plan = rerouting.places_of(args), rerouting.choice_of(args), Plan()
    folders = here.sources.folders
    names = naming.Names(folders)
    fresh: list[supply.Installed] = []
    install = None if args.dry_run else partial(_install, fresh)
    protector = protecting.Protector(here, choice, plan, names, install)
    protector.add_all()
    if not (choice.names or choice.clients):
        protector.name_the_skipped()
    browsers.Protector(here, choice, plan, names).add_all()
    rerouting.check_all_seen(choice, plan, "no client has")
    for where in plan.done:
        output.line(f"already protected: {where}")
    if not (plan.changes or plan.done or plan.left):
        output.line("no client has a server to protect")
    made, status = rerouting.carry_out(plan, args, here, left="left unprotected")
    for installed in () if made else fresh:
        supply.remove(installed)
    for change in made:
        backup = here.short(ledger.backup_of(change.config, folders))
        output.line(f"protected {here.short(change.config.path)}; the backup is {backup}")
    edits = [edit for change in made for edit in change.edits]
    bare = (e.name for e in edits if not (e.has_manifest or (e.manifest and e.manifest.url)))
    if without := list(dict.fromkeys(bare)):
        output.line()
        output.line("These have no files, network or other programs until you grant them:")
        for name in without:
            output.line(f"  goosepen ext add {name} [--allow-read PATH] [--allow-host HOST] ...")
    if made:
        output.line("Restart those programs. To undo this: goosepen ext restore")
    return status


def _install(fresh: list[supply.Installed], wanted: supply.Wanted, sources: Sources) -> None:
    """Only an install shows whether a package can be started."""
    if supply.find(wanted, sources.folders) is None:
        with Progress("installing") as progress:
            fresh.append(supply.install(wanted, sources, say=progress.say))
