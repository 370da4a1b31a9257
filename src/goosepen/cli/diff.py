"""`goosepen diff`: what a session, or one step of it, changed."""

import json
import os

from goosepen.base.errors import Refused
from goosepen.cli import output, paging, reviewing
from goosepen.cli.parser import Parser
from goosepen.tools.review import data, report, text

HELP = """\
usage: goosepen diff [SESSION] [--step N] [--stat] [--format text|json|html]

Shows what a session changed: first what will run later, then deletions, then the rest, and what
happened to branches and commits. SESSION is an id, a name or the start of an id; the default is
the latest in this project.

{flags}

examples:
  goosepen diff
  goosepen diff --step 2
  goosepen diff --format html > ~/review.html"""


def main(arguments: list[str]) -> int:
    parser = Parser(HELP)
    parser.add_argument(
        "--step", metavar="N", type=reviewing.step, help="only that step of a session"
    )
    parser.add_switch("--stat", "name the files, and leave out their lines")
    about = "html is one page with each step, the hosts reached and the refusals"
    parser.add_choice("--format", ("text", "json", "html"), "text", about)
    args = parser.read(arguments)
    form, step, stat = args.format, args.step, args.stat
    if form == "html" and os.isatty(1):
        raise Refused("send the page to a file, as in: goosepen diff --format html > ~/review.html")
    opened = reviewing.open_session(args, "diff")
    colour = output.has_colour()
    with paging.output(opened.cover.folders(), paged=form == "text") as out:
        opened.confine(to_write=False)
        opened.load()
        opened.check_step(step)
        found = report.of(opened, step, patches_of_steps=form != "text" and not stat)
        if form == "html":
            from goosepen.tools.review import page

            out.write(page.render(found))
        elif form == "json":
            out.write(json.dumps(data.dump(found, lines=not stat), indent=2) + "\n")
        else:
            out.writelines(f"{each}\n" for each in text.render(found, stat=stat, colour=colour))
            if not found.steps:
                out.write(f"It changed nothing{opened.earlier_hint('diff')}.\n")
    return 0
