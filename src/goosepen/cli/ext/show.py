"""`goosepen ext show`: one extension's permissions in plain words."""

import os
import shlex

from goosepen.base.errors import Refused
from goosepen.cli import output
from goosepen.cli.ext import shared
from goosepen.cli.parser import Parser
from goosepen.helpers.journal import pins
from goosepen.plan.extensions import inventory, logins, pin_wording, shelf, wording
from goosepen.policy.folders import Folders

HELP = """\
usage: goosepen ext show NAME [--json]

Shows what the extension NAME runs, what it may do, and the tools that are pinned for it.

{flags}

examples:
  goosepen ext show git
  goosepen ext show git --json"""


def main(arguments: list[str]) -> int:
    parser = Parser(HELP)
    parser.add_switch("--json", "print JSON")
    args = parser.read(arguments)
    name, places = shared.one_name(args, "show"), shared.here()
    configured = shared.of_goose(places.sources).get(name)
    folders = places.sources.folders
    if configured is None and not shelf.has(name, folders):
        if not (pins.of_name(name, folders) or logins.status(name, None, folders)):
            raise Refused(f"there is no extension {name!r}; see `goosepen ext list`")
        return _only_pins(name, folders, as_json=args.json)
    entry = inventory.entry(name, configured, places)
    if args.json:
        output.as_json(entry.as_data(os.environ) | {"pins": pin_wording.as_data(name, folders)})
        return 0
    package = f", {entry.package} {entry.version or '(no version yet)'}" if entry.package else ""
    output.line(f"{name}{package}: {entry.state}" + (f"; {entry.detail}" if entry.detail else ""))
    if words := entry.clients_words(os.environ):
        output.line(f"Goose has: {shlex.join(words)}")
    if entry.manifest:
        output.line(f"{entry.manifest.path} {'lets it' if entry.in_force else 'asks to'}:")
        for text in wording.in_full(entry.manifest, os.environ):
            output.line(text)
    elif entry.state == inventory.NO_MANIFEST and entry.is_remote:
        output.line("It runs elsewhere. Its tools are pinned, and all are offered.")
    elif entry.state == inventory.NO_MANIFEST:
        output.line("It gets only its own code and the variables that are configured for it.")
    if sign_in := entry.sign_in(folders):
        output.line(str(sign_in))
    for text in pin_wording.summary(name, folders):
        output.line(text)
    return 0


def _only_pins(name: str, folders: Folders, *, as_json: bool) -> int:
    """Some client has started it by a command of its own."""
    state, sign_in = inventory.NO_MANIFEST, logins.status(name, None, folders)
    if as_json:
        data = {"name": name, "state": state, "pins": pin_wording.as_data(name, folders)}
        output.as_json(data | ({"sign_in": sign_in.as_data()} if sign_in else {}))
    else:
        for text in filter(
            None, (f"{name}: {state}", sign_in, *pin_wording.summary(name, folders))
        ):
            output.line(str(text))
    return 0
