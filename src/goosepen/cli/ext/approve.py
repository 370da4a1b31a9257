"""`goosepen ext approve`: accept changed tools, or a linked manifest, exactly as they are shown."""

from argparse import Namespace

from goosepen.cli import output
from goosepen.cli.ext import shared
from goosepen.cli.parser import Parser
from goosepen.helpers.journal import pins
from goosepen.plan.extensions import managed, pin_wording, shelf
from goosepen.policy.folders import Folders

HELP = """\
usage: goosepen ext approve NAME [--yes]

Shows what is waiting for your approval, then asks you:

  - tools, instructions and apps that are new, or have changed, since the extension was first used
  - a manifest that is a link to a file elsewhere, again after each change. One that is a file in
    your config folder needs no approval

{flags}

examples:
  goosepen ext approve git"""


def main(arguments: list[str]) -> int:
    parser = Parser(HELP)
    parser.add_switch("--yes", "approve without asking")
    args = parser.read(arguments)
    name, sources = shared.one_name(args, "approve"), shared.here().as_in_a_project().sources
    folders = sources.folders
    known, answers = pins.of_name(name, folders), []
    if not known or shelf.has(name, folders):
        manifest, content = shelf.load(name, folders)
        if not shelf.is_approved(name, content, folders):
            old, manifest = shelf.last_approved(name, folders), managed.usable(manifest, sources)
            if not shared.agrees(name, old[0] if old else None, manifest, args):
                return 1
            shelf.approve(name, content, folders)
            output.line("approved")
            answers.append(True)
    answers += [_approve_tools(each, args, folders) for each in known if each.withheld]
    if not answers:
        output.line(f"{name} is already approved; see `goosepen ext show {name}`")
    return 0 if all(answers) else 1


def _approve_tools(shown: pins.Pins, args: Namespace, folders: Folders) -> bool:
    which = f", run as {shown.command}," if shown.command else ""
    output.line(f"{shown.extension}{which} has changed what it offers (+ new, - gone):")
    for text in pin_wording.difference(shown):
        output.line(text)
    if not shared.confirms(args):
        return False
    pins.approve(shown, folders)
    output.line("approved, from the extension's next start")
    return True
