"""`goosepen incident verify`, `open` and `report`."""

import os
from argparse import Namespace
from typing import Any

from goosepen.base.errors import Refused, reason
from goosepen.base.messages import say
from goosepen.cli import output
from goosepen.cli.parser import Parser
from goosepen.policy import folders
from goosepen.tools.incident.bundle import keys, layout, reader, unpacking

HELP = """\
usage: goosepen incident verify BUNDLE [--seal HASH] [--json]
       goosepen incident open BUNDLE --to DIR
       goosepen incident report BUNDLE [--output FILE]

Each checks every item against its hash. `open` and `report` still give what a damaged bundle has.

{flags}

The status is 0 if the bundle is intact, 1 if it is altered, and 2 if it is unfinished or cannot be
read.

examples:
  goosepen incident verify agent.tar.zst.age --json
  goosepen incident report agent.tar.zst.age --output report.html
  goosepen incident open agent.tar.zst.age --to ~/evidence"""

_STATUSES = {reader.INTACT: 0, reader.ALTERED: 1, reader.UNFINISHED: 2}
_COULD_NOT_COMPLETE = 2


def _parser(verb: str) -> Parser:
    parser = Parser(HELP)
    about = "an age or SSH private key (default: your own, from the first capture)"
    parser.add_repeated("--identity", "FILE", about)
    about = (
        "as `capture` printed it. Without it, a bundle made anew with your public key passes too"
    )
    parser.add_argument("--seal", metavar="HASH", help=about)
    if verb == "verify":
        parser.add_switch("--json", "print JSON")
    elif verb == "open":
        about = "a new or empty folder. It will hold live credentials, in plain text"
        parser.add_argument("--to", metavar="DIR", help=about)
    else:
        about = "for the HTML page (default: beside the bundle)"
        parser.add_argument("--output", metavar="FILE", help=about)
    return parser


def main(verb: str, arguments: list[str]) -> int:
    try:
        args = _parser(verb).read(arguments)
        if len(args.operands) != 1:
            raise Refused(f"`incident {verb}` takes one bundle")
        if verb == "open" and not args.to:
            raise Refused("name a folder to unpack into, with --to DIR")
        files = args.identity or [keys.path(folders.find(os.environ))]
        identities = [each for file in files for each in keys.identities(file)]
        return {"verify": _verify, "open": _open, "report": _report}[verb](args, identities)
    except BrokenPipeError:
        raise
    except (Refused, OSError) as error:
        say(reason(error))
        return _COULD_NOT_COMPLETE


def _verify(args: Namespace, identities: list[Any]) -> int:
    verdict = reader.read(args.operands[0], identities, seal=args.seal)
    if args.json:
        output.as_json({name: value for name, value in vars(verdict).items() if name != "manifest"})
    else:
        _tell(verdict)
    return _STATUSES[verdict.state]


def _open(args: Namespace, identities: list[Any]) -> int:
    folder = unpacking.Folder(path := args.to)
    verdict = reader.read(args.operands[0], identities, folder.take, args.seal)
    _tell(verdict)
    if os.path.isdir(path):
        output.line(f"{path} holds live credentials and the suspect's files. Run nothing in it.")
    if folder.left_out:
        say(f"{len(folder.left_out)} items were not unpacked, such as:", *folder.left_out[:5])
    return _STATUSES[verdict.state] or (_COULD_NOT_COMPLETE if folder.left_out else 0)


def _report(args: Namespace, identities: list[Any]) -> int:
    import jinja2

    from goosepen.tools.incident.report import facts, page, summary

    bundle = args.operands[0]
    path = args.output or f"{bundle.removesuffix(layout.SUFFIX)}.html"
    if os.path.exists(path) and os.path.samefile(path, bundle):
        raise Refused("--output names the bundle itself")
    try:
        found = facts.gather(bundle, identities, args.seal)
        lines, html = list(summary.lines(found)), page.render(found)
    except (LookupError, TypeError, ValueError, AttributeError, jinja2.UndefinedError):
        raise Refused(f"the records in {bundle} are not as goosepen writes them") from None
    for text in lines:
        output.line(text)
    output.save(path, html)
    output.line(f"The page is {path}")
    return _STATUSES[found.verdict.state]


def _tell(verdict: reader.Verdict) -> None:
    output.line(f"{verdict.state}: {verdict.detail}")
    output.table([["items", str(verdict.items)], ["seal", verdict.seal or "-"]])
    if verdict.manifest and not verdict.manifest.get("complete"):
        output.line("Its capture was interrupted; the manifest lists what it lacks.")
