"""`goosepen ext upgrade`: move one extension to the newest version that the user allows."""

from goosepen.base.errors import Refused
from goosepen.cli import output
from goosepen.cli.ext import changing, shared
from goosepen.cli.parser import Parser
from goosepen.plan.extensions import inventory, shelf, team
from goosepen.plan.supply import store

HELP = """\
usage: goosepen ext upgrade NAME [--inferred] [--yes]

Installs the newest version of NAME's package, within any range, tag or branch that you gave. It
shows the change in the audit's findings and in the rights that the code seems to need, asks you,
and pins that version. The extension keeps its rights, and gains none unless you say so.

{flags}

examples:
  goosepen ext upgrade git"""


def main(arguments: list[str]) -> int:
    parser = Parser(HELP)
    parser.add_switch("--inferred", "also grant what the audit finds that the new code needs")
    parser.add_switch("--yes", "approve without asking")
    args = parser.read(arguments)
    name, places = shared.one_name(args, "upgrade"), shared.here()
    if shelf.team_of(name):
        raise Refused(
            f"{name} is a project's. Change the version in its manifest in {team.FOLDER}, and "
            "run `goosepen approve`"
        )
    old, folders = changing.approved(name, places), places.sources.folders
    if (asked := changing.followed(name, old, places)) is None:
        raise Refused(f"{name} comes from no registry or repository, so it has no newer version")
    pinned, newest = changing.pinned(old, places), changing.newest(asked, places)
    if newest.packages == pinned.packages and inventory.installed_for(old.command, folders):
        if asked.version:
            raise Refused(
                f"a client's config names version {changing.short(asked.version)} of {name}; "
                f"change it there, and run `goosepen ext sync {name}`"
            )
        output.line(f"{name}: {changing.short(pinned.version)} is already the newest")
        return 0
    output.line(f"{name}: {changing.versions(pinned, newest)}")
    with changing.on_trial(newest, places) as installed:
        assert installed
        new = old.replace(command=installed.pinned)
        offered = changing.compare(name, old, new, installed, places)
        store.add_request(installed, asked)  # so that the client's range or branch means it
        if not changing.switch(name, old, changing.takes(new, offered, args), args, places):
            return 1
    output.line(f"upgraded {name}; it applies from its next start")
    output.line(f"if its tools have changed, they are withheld until: goosepen ext approve {name}")
    return 0
