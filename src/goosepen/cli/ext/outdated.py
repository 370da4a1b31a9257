"""`goosepen ext outdated`: which packages have a newer version, and what it would change."""

from goosepen.base.errors import Refused
from goosepen.cli import output
from goosepen.cli.ext import changing, shared
from goosepen.cli.parser import Parser
from goosepen.plan.extensions import shelf
from goosepen.plan.extensions.places import Places

HELP = """\
usage: goosepen ext outdated [NAME...] [--no-audit]

Looks up the newest version of each extension that has a manifest and comes from a registry or a git
repository. A newer one is installed in a pen, audited and removed again, to show the change in its
findings and in the rights that it seems to need. Nothing that runs is changed.

{flags}

The status is 1 if any extension could not be checked.

examples:
  goosepen ext outdated
  goosepen ext outdated --no-audit"""


def main(arguments: list[str]) -> int:
    parser = Parser(HELP)
    parser.add_switch("--no-audit", "only compare the versions, which installs nothing")
    args = parser.read(arguments)
    places, status, shown = shared.here(), 0, 0
    for name in args.operands or shelf.names(places.sources.folders):
        try:
            shown += _show(name, places, audits=not args.no_audit)
        except Refused as error:
            output.line(f"{name}: not checked: {error}")
            status = 1
    if not (shown or status):
        output.line("no extension with a manifest comes from a registry or a repository")
    return status


def _show(name: str, places: Places, *, audits: bool) -> bool:
    old = changing.approved(name, places)
    if (asked := changing.followed(name, old, places)) is None:
        return False
    pinned = changing.pinned(old, places)
    loose = asked.replace(packages=tuple(each.replace(version=None) for each in asked.packages))
    newest = changing.newest(loose, places)
    if newest.packages == pinned.packages:
        within = f" in {asked.packages[0].range}" if asked.packages[0].range else ""
        output.line(f"{name}: {changing.short(pinned.version)} is the newest{within}")
        return True
    output.line(f"{name}: {changing.versions(pinned, newest)}")
    if audits:
        with changing.on_trial(newest, places) as installed:
            assert installed
            changing.compare(name, old, old.replace(command=installed.pinned), installed, places)
    if asked.version:
        output.line(
            f"  to upgrade, change the version in its config, and: goosepen ext sync {name}"
        )
    else:
        output.line(f"  to upgrade: goosepen ext upgrade {name}")
    return True
