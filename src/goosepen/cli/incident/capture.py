"""`goosepen incident capture`. Nothing slow is imported before the freeze."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from functools import partial
from typing import TYPE_CHECKING, Any

from goosepen.base.errors import REFUSED, Refused, reason
from goosepen.base.messages import debugging, printable, quoted, say
from goosepen.cli import output
from goosepen.cli.incident import holding
from goosepen.cli.parser import Parser
from goosepen.policy import folders, values
from goosepen.tools.incident import system
from goosepen.tools.incident.freezing.hold import Hold
from goosepen.tools.incident.report import wording

if TYPE_CHECKING:
    from goosepen.tools.incident.capture import Result

HELP = """\
usage: goosepen incident capture [NAME | --pid PID] [--output FILE] [--then kill|hold|resume]

Freezes a session, cuts its connections, seals its memory and files in a bundle, kills it, and lists
the credentials to rotate. If anything stops the capture, the suspect stays frozen. So it does if
the bundle lacks its memory, or a file that would end with it, unless --then is given.

{flags}

The bundle holds live credentials.

examples:
  goosepen incident capture
  goosepen incident capture nightly --then hold
  goosepen incident capture --pid 4242 --output /mnt/usb/agent.tar.zst.age"""

_CAPS = {
    "memory": ("--max-memory SIZE", values.memory, "for all cores together (default 16G)"),
    "files": (
        "--max-files SIZE",
        values.memory,
        "for the working directory, and for each other kind of file (default 256M)",
    ),
    "seconds": ("--max-time TIME", values.timeout, "for each collector (default 2m)"),
}
_INTERRUPTED = 130
_MOST_WAYS = 10


def _parser() -> Parser:
    parser = Parser(HELP)
    add = parser.add_argument
    parser.add_repeated("--pid", "PID", holding.ABOUT_PID)
    add(
        "--output",
        metavar="FILE",
        help="a new file (default: in ~/.local/state/goosepen/incidents)",
    )
    about = "seal to this age or SSH public key, not to your own; may be repeated"
    parser.add_repeated("--recipient", "KEY", about)
    parser.add_choice("--then", ("kill", "hold", "resume"), None, "the default is kill")
    add("--grace", metavar="TIME", type=holding.grace_of, help=f"with kill: {holding.ABOUT_GRACE}")
    add("--project", metavar="FOLDER", help="the working directory (default: the suspect's)")
    for name, (usage, read, about) in _CAPS.items():
        flag, metavar = usage.split()
        add(flag, dest=name, metavar=metavar, type=partial(read, origin=flag), help=about)
    return parser


def main(_: str, arguments: list[str]) -> int:
    args = _parser().read(arguments)
    then, grace = args.then or "kill", args.grace
    if grace and then != "kill":
        raise Refused("--grace goes only with --then kill")
    caps = {name: getattr(args, name) for name in _CAPS if getattr(args, name)}
    _check_paths(args)
    hold = holding.take(args)
    say(f"{holding.frozen(hold)}. If this command fails, it stays so: run it again")
    try:
        result = _capture(hold, args, then, caps)
    except (Exception, KeyboardInterrupt) as error:
        if debugging(os.environ.get("RUST_LOG", "")):
            raise
        _tell_ways_on(hold, reason(error))
        return _INTERRUPTED if isinstance(error, KeyboardInterrupt) else REFUSED
    ending = f"{hold.target.label} is still frozen"
    # Killing would destroy what the bundle lacks. But a suspect that runs on must be stopped.
    lacking = bool(result.lost or result.only_copies)
    spared = lacking and not args.then and not hold.state["slips"]
    try:
        if then != "hold" and not (result.fault or spared):
            ending = holding.kill(hold, grace) if then == "kill" else holding.resume(hold)
    finally:
        _show(result, ending)
    if result.fault:
        _tell_ways_on(hold, f"{result.fault}; what was captured is kept")
        return _INTERRUPTED if result.seal else REFUSED
    if spared:
        _tell_why_spared(hold, result)
        return REFUSED
    if then == "hold":
        for text in ("To go on:", *holding.ways_on(hold)[1:]):
            print(printable(text))
    return 0


def _check_paths(args: Namespace) -> None:
    if (path := args.output) is not None:
        if os.path.lexists(path) or not path:
            raise Refused(f"--output {path}: name a new file; no evidence is overwritten")
        if not os.path.isdir(os.path.dirname(path) or "."):
            raise Refused(f"--output {path}: its folder does not exist")
    if (path := args.project) is not None and not os.path.isdir(path):
        raise Refused(f"--project {path}: there is no such folder")


def _capture(hold: Hold, args: Namespace, then: str, caps: dict[str, Any]) -> Result:
    from goosepen.tools.incident import capture
    from goosepen.tools.incident.scene import Caps

    project = args.project
    order = capture.Order(
        args.output,
        args.recipient,
        Caps(**caps),
        project and os.path.realpath(project),
        then,
    )
    try:
        return capture.capture(hold, order, folders.find(os.environ), system.choose(), _progress)
    finally:
        _progress("")


def _progress(text: str) -> None:
    if os.isatty(2) and os.environ.get("TERM") != "dumb":
        try:
            os.write(2, f"\r\x1b[K{text}".encode())
        except OSError:
            pass  # the terminal has gone


def _show(result: Result, ending: str) -> None:
    output.line(ending)
    output.table([["bundle", result.path], ["seal", result.seal or "none: it is cut short"]])
    output.line(
        f"  It holds live credentials. Next: goosepen incident report {quoted(result.path)}"
    )
    for text in (*wording.missing(result.missing), *wording.rotation(result.rotation)):
        output.line(text)
    sys.stdout.flush()  # what follows on stderr is to be read last


def _tell_ways_on(hold: Hold, why: str) -> None:
    first, *others = (text.strip() for text in holding.ways_on(hold))
    say(why, f"{hold.target.label} is still frozen. To go on:", f"{first} [--output FILE]", *others)


def _tell_why_spared(hold: Hold, result: Result) -> None:
    again, kill, _ = (text.strip() for text in holding.ways_on(hold))
    lacking, caps = result.only_copies, ["--max-files SIZE"] if result.only_copies else []
    if result.lost:
        lacking, caps = ["its memory", *lacking], ["--max-memory SIZE", *caps]
    ways = [f"if a cap was in the way: {again} {' '.join(caps)} --max-time TIME"]
    if not system.has_proc():
        ways = ["take its memory with the system's debugger"]
    elif os.geteuid():
        as_root = 'sudo "$(command -v goosepen)" incident capture --pid'
        pids = result.lost or [each["pid"] for each in hold.suspects[:1]]
        ways += [f"if you may not trace or read it: {as_root} {pid}" for pid in pids[:_MOST_WAYS]]
    say(
        f"{hold.target.label} is NOT killed, since the bundle lacks some of "
        f"{' and of '.join(lacking)}. To go on:",
        *ways,
        f"to end what is left, or to do without: {kill}",
    )
