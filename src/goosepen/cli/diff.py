"""`goosepen diff`: what a session, or one step of it, changed."""

import json
import os

from goosepen.base.errors import Refused
from goosepen.cli import flags, paging, reviewing
from goosepen.tools.review import data, report, text

HELP = """\
usage: goosepen diff [SESSION] [--step N] [--stat] [--format text|json|html]

Shows what a session changed: first what will run later, then deletions, then the rest, and what
happened to branches and commits. SESSION is an id, a name or the start of an id; the default is
the latest in this project.

  --step N                   only that step of an agent's session
  --stat                     name the files, and leave out their lines
  --format text|json|html    html is one page with each step, the hosts reached and the refusals

examples:
  goosepen diff
  goosepen diff --step 2
  goosepen diff --format html > ~/review.html"""


def main(arguments: list[str]) -> int:
    line = flags.read(arguments, valued=["--step", "--format"], switches=["--stat"], policy=False)
    if "--help" in line.values:
        print(HELP)
        return 0
    form, step, stat = (
        line.last("--format") or "text",
        reviewing.step(line),
        "--stat" in line.values,
    )
    if form not in ("text", "json", "html"):
        raise Refused(f"--format takes text, json or html, not {form!r}")
    if form == "html" and os.isatty(1):
        raise Refused("send the page to a file, as in: goosepen diff --format html > ~/review.html")
    opened = reviewing.open_session(line, "diff")
    colour = os.isatty(1) and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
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
