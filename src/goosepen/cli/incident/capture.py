"""`goosepen incident capture`. Nothing slow is imported before the freeze."""

from __future__ import annotations

import os
import sys

from goosepen.base.errors import REFUSED, Refused, reason
from goosepen.base.messages import debugging, printable, quoted, say
from goosepen.cli import flags
from goosepen.cli.incident import holding
from goosepen.policy import folders, values
from goosepen.tools.incident import system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from goosepen.tools.incident.capture import Result
    from goosepen.tools.incident.freezing.hold import Hold

HELP = """\
usage: goosepen incident capture [NAME | --pid PID] [--output FILE] [--then kill|hold|resume]

Freezes a session, cuts its connections, seals its memory and files in a bundle, kills it, and lists
the credentials to rotate. If anything stops the capture, the suspect stays frozen. So it does if
the bundle lacks its memory, or a file that would end with it, unless --then is given.

  --pid PID           an agent that goosepen did not start, with its descendants
  --output FILE       a new file (default: in ~/.local/state/goosepen/incidents)
  --recipient KEY     seal to this age or SSH public key, not to your own; may be repeated
  --then ACTION       kill (default), hold or resume
  --grace TIME        with kill: send SIGTERM and let it run, network and all, for up to TIME
  --project FOLDER    the working directory to capture (default: the suspect's)
  --max-memory SIZE   for all cores together (default 16G)
  --max-files SIZE    for the working directory, and for each other kind of file (default 256M)
  --max-time TIME     for each collector (default 2m)

The bundle holds live credentials.

examples:
  goosepen incident capture
  goosepen incident capture nightly --then hold
  goosepen incident capture --pid 4242 --output /mnt/usb/agent.tar.zst.age"""

_ACTIONS = ("kill", "hold", "resume")
_CAPS = {
    "--max-memory": ("memory", values.memory),
    "--max-files": ("files", values.memory),
    "--max-time": ("seconds", values.timeout),
}
_FLAGS = ("--pid", "--output", "--recipient", "--then", "--grace", "--project", *_CAPS)
_INTERRUPTED = 130
_MOST_WAYS = 10


def main(_: str, arguments: list[str]) -> int:
    line = flags.read(arguments, valued=_FLAGS, policy=False)
    if "--help" in line.values:
        print(HELP)
        return 0
    then, grace = _action(line), holding.grace_of(line)
    caps = {n: read(text, f) for f, (n, read) in _CAPS.items() for text in line.values.get(f, ())}
    _check_paths(line)
    hold = holding.take(line)
    say(f"{holding.frozen(hold)}. If this command fails, it stays so: run it again")
    try:
        result = _capture(hold, line, then, caps)
    except (Exception, KeyboardInterrupt) as error:
        if debugging(os.environ.get("RUST_LOG", "")):
            raise
        _tell_ways_on(hold, reason(error))
        return _INTERRUPTED if isinstance(error, KeyboardInterrupt) else REFUSED
    ending = f"{hold.target.label} is still frozen"
    # Killing would destroy what the bundle lacks. But a suspect that runs on must be stopped.
    lacking = bool(result.lost or result.only_copies)
    spared = lacking and "--then" not in line.values and not hold.state["slips"]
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


def _action(line: flags.Line) -> str:
    then = line.last("--then")
    then = "kill" if then is None else then.lower()
    if then not in _ACTIONS:
        raise Refused(f"--then takes {', '.join(_ACTIONS)}; not {then!r}")
    if then != "kill" and "--grace" in line.values:
        raise Refused("--grace goes only with --then kill")
    return then


def _check_paths(line: flags.Line) -> None:
    if (path := line.last("--output")) is not None:
        if os.path.lexists(path) or not path:
            raise Refused(f"--output {path}: name a new file; no evidence is overwritten")
        if not os.path.isdir(os.path.dirname(path) or "."):
            raise Refused(f"--output {path}: its folder does not exist")
    if (path := line.last("--project")) is not None and not os.path.isdir(path):
        raise Refused(f"--project {path}: there is no such folder")


def _capture(hold: Hold, line: flags.Line, then: str, caps: dict[str, Any]) -> Result:
    from goosepen.tools.incident import capture
    from goosepen.tools.incident.scene import Caps

    project = line.last("--project")
    order = capture.Order(
        line.last("--output"),
        line.values.get("--recipient", ()),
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
    from goosepen.cli import output
    from goosepen.tools.incident.report import wording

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
