"""`goosepen ext approve`: accept changed tools, or a linked manifest, exactly as they are shown."""

from goosepen.cli import flags, output
from goosepen.cli.ext import shared
from goosepen.helpers.journal import pins
from goosepen.plan.extensions import pin_wording, shelf
from goosepen.policy.folders import Folders

HELP = """\
usage: goosepen ext approve NAME [--yes]

Shows what is waiting for your approval, then asks you:

  - tools and instructions that are new, or have changed, since the extension was first used
  - a manifest that is a link to a file elsewhere, again after each change. One that is a file in
    your config folder needs no approval

  --yes   approve without asking

examples:
  goosepen ext approve git"""


def main(arguments: list[str]) -> int:
    line = flags.read(arguments, switches=["--yes"], policy=False)
    if "--help" in line.values:
        print(HELP)
        return 0
    name, folders = shared.one_name(line, "approve"), shared.here().sources.folders
    known, answers = pins.of_name(name, folders), []
    if not known or shelf.has(name, folders):
        manifest, content = shelf.load(name, folders)
        if not shelf.is_approved(name, content, folders):
            old = shelf.last_approved(name, folders)
            if not shared.agrees(name, old[0] if old else None, manifest, line):
                return 1
            shelf.approve(name, content, folders)
            output.line("approved")
            answers.append(True)
    answers += [_approve_tools(each, line, folders) for each in known if each.withheld]
    if not answers:
        output.line(f"{name} is already approved; see `goosepen ext show {name}`")
    return 0 if all(answers) else 1


def _approve_tools(shown: pins.Pins, line: flags.Line, folders: Folders) -> bool:
    which = f", run as {shown.command}," if shown.command else ""
    output.line(f"{shown.extension}{which} has changed what it tells the model (+ new, - gone):")
    for text in pin_wording.difference(shown):
        output.line(text)
    if not shared.confirms(line):
        return False
    pins.approve(shown, folders)
    output.line("approved, from the extension's next start")
    return True
