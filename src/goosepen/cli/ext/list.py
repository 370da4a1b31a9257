"""`goosepen ext list`: every extension, from the files on disk. Nothing is started."""

import os

from goosepen.base.errors import Refused
from goosepen.cli import output
from goosepen.cli.ext import shared
from goosepen.cli.parser import Parser
from goosepen.plan.extensions import inventory, logins, pin_wording, team, wording

HELP = """\
usage: goosepen ext list [--json]

Lists the extensions that have a manifest, and those in Goose's config: exact version, state and
permissions. It reads only files, and starts nothing.

{flags}

examples:
  goosepen ext list
  goosepen ext list --json"""


def main(arguments: list[str]) -> int:
    parser = Parser(HELP)
    parser.add_switch("--json", "print JSON")
    args = parser.read(arguments)
    if args.operands:
        raise Refused("ext list takes no operand; for one extension, use ext show NAME")
    places = shared.here()
    entries = inventory.entries(places, shared.of_goose(places.sources))
    folders = places.sources.folders
    waiting = [each.label for each in team.members(places.sources) if not each.is_approved]
    if args.json:
        pinned = {entry.name: pin_wording.as_data(entry.name, folders) for entry in entries}
        output.as_json([each.as_data(os.environ) | {"pins": pinned[each.name]} for each in entries])
    elif not entries and not waiting:
        output.line("no extensions; add one with `goosepen ext add`")
    elif entries:
        rows = [["NAME", "PACKAGE", "VERSION", "STATE", "MAY"]]
        for entry in entries:
            may = "; ".join(wording.permissions(entry.in_force)) if entry.in_force else ""
            usual = "only be reached at its URL" if entry.is_remote else "only run its own code"
            usual = "-" if entry.state in inventory.NOT_RUN else usual
            what = [entry.package or "-", (entry.version or "-")[:24]]
            rows.append([entry.name, *what, entry.state, may or usual])
        output.table(rows, indent="")
        for entry in entries:
            warnings = pin_wording.summary(entry.name, folders, only_warnings=True)
            for text in filter(None, (entry.detail, entry.sign_in(folders), *warnings)):
                output.line(f"{entry.name}: {text}")
    for label in () if args.json else waiting:
        output.line(f"{label}: the project's, and not approved; see `goosepen approve`")
    # Those that only a recipe or a flag names, or that have been removed.
    for name in () if args.json else logins.names(folders):
        status = logins.status(name, None, folders)
        if status and status.issuer and name not in (entry.name for entry in entries):
            output.line(f"{name}: {status}")
    return 0
