"""`goosepen incident freeze`, `resume` and `kill`. Nothing slow is imported before the freeze."""

import os
from argparse import Namespace

from goosepen.base.errors import Refused
from goosepen.base.messages import printable, say
from goosepen.cli.parser import Parser
from goosepen.policy import folders, values
from goosepen.tools.incident import system
from goosepen.tools.incident.freezing import hold as holds
from goosepen.tools.incident.freezing.hold import Hold

HELP = """\
usage: goosepen incident freeze [NAME | --pid PID]
       goosepen incident resume [NAME | --pid PID]
       goosepen incident kill [NAME | --pid PID] [--grace TIME]

`freeze` stops every process of a session, resets its TCP connections and closes its gate. It stays
so until `resume`, `kill` or `capture`. The connections do not come back with `resume`.

{flags}

examples:
  goosepen incident freeze nightly
  goosepen incident resume nightly
  goosepen incident kill --pid 4242 --grace 5s"""

ABOUT_PID = "an agent that goosepen did not start, with its descendants"
ABOUT_GRACE = "send SIGTERM and let it run, network and all, for up to TIME, such as 5s"
_MOST_PID = 1 << 22


def main(verb: str, arguments: list[str]) -> int:
    parser = Parser(HELP)
    parser.add_repeated("--pid", "PID", ABOUT_PID)
    if verb == "kill":
        parser.add_argument("--grace", metavar="TIME", type=grace_of, help=ABOUT_GRACE)
    args = parser.read(arguments)
    hold = take(args, only_frozen=verb == "resume")
    if verb == "freeze":
        for text in (frozen(hold), *ways_on(hold)):
            print(printable(text))
    else:
        print(printable(resume(hold) if verb == "resume" else kill(hold, args.grace)))
    if verb != "resume":
        for note in hold.state["notes"]:
            say(note)
    return 0


def take(args: Namespace, *, only_frozen: bool = False) -> Hold:
    if len(args.operands) + len(args.pid) > 1:
        raise Refused("name one session, or one --pid")
    wanted: str | int | None = next(iter(args.operands), None)
    for pid in args.pid:
        if not (pid.isascii() and pid.isdigit() and len(pid) < 9 and 0 < int(pid) <= _MOST_PID):
            raise Refused(f"--pid: {pid!r} is not a process id")
        wanted = int(pid)
    return holds.take(wanted, folders.find(os.environ), system.choose(), only_frozen=only_frozen)


def grace_of(text: str) -> float:
    return values.timeout(text, "--grace")


def frozen(hold: Hold) -> str:
    cut = _count(sum(each["cut"] for each in hold.state["sockets"]), "connection", "s")
    verb = "is frozen" if hold.fresh else "was frozen already"
    return f"{hold.target.label} {verb}: {_processes(len(hold.suspects))}, {cut} cut"


def ways_on(hold: Hold) -> list[str]:
    return [
        f"  goosepen incident {verb} {hold.target.words}" for verb in ("capture", "kill", "resume")
    ]


def resume(hold: Hold) -> str:
    return f"{hold.target.label} runs again: {_processes(hold.resume())}"


def kill(hold: Hold, grace: float | None) -> str:
    count, left = hold.kill(grace)
    if left:
        raise Refused(
            f"{hold.target.label}: {_processes(len(left))} did not end ({left[:8]}); each is "
            "another user's, or waits in the kernel for a device"
        )
    return f"{hold.target.label} is killed: {_processes(count)}"


def _processes(count: int) -> str:
    return _count(count, "process", "es")


def _count(count: int, noun: str, plural: str) -> str:
    return f"{count} {noun}{'' if count == 1 else plural}"
