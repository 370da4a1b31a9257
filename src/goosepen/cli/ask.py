"""`goosepen ask`: wait in this terminal for the calls that need the person's answer."""

import os
import socket
import sys
import time
from contextlib import suppress

from goosepen.base.errors import Refused
from goosepen.base.paths import entries
from goosepen.cli import output
from goosepen.cli.parser import Parser
from goosepen.helpers.asking import desk
from goosepen.helpers.journal import lines, sessions
from goosepen.policy import folders

HELP = """\
usage: goosepen ask

Waits, and shows each call to a tool that its manifest lists under tools.ask. Type y and Enter to
allow that one call; anything else denies it, as do two minutes of silence. Ctrl-C ends it.

Run it in a terminal of its own: a session passes its agent's output on to the one that it was
started from, where the agent could imitate a question.

To be asked, write in a manifest, such as ~/.config/goosepen/extensions/github.toml:
  [tools]
  ask = ["create_*", "merge_*"]

{flags}

examples:
  goosepen ask"""


def main(arguments: list[str]) -> int:
    args = Parser(HELP).read(arguments)
    if args.operands:
        raise Refused("ask takes no arguments; usage: goosepen ask")
    if not (os.isatty(0) and os.isatty(1)):
        raise Refused("ask needs a terminal, so that only a person answers")
    here = folders.find(os.environ)
    _check_alone(here)
    waiting = desk.Desk(here.own_state)
    print("Waiting for tool calls to ask about. Ctrl-C ends this.", flush=True)
    for question, connection in waiting.questions():
        _check_alone(here)
        if not _ask(question, connection):
            break
    return 0


def _ask(question: desk.Question, connection: socket.socket) -> bool:
    """Returns whether the terminal is still open."""
    print("\a")
    for text in question.lines():
        output.line(text)
    sys.stdout.flush()
    desk.discard_typing(connection, 0)
    # Named again, since long arguments may have pushed the first lines out of sight.
    prompt = f"Allow {question.tool[:80]!a} of {question.extension[:80]!a}? [y/N] "
    print(prompt, end="", flush=True)
    typed = desk.typed(connection, 0)
    allow = (typed or b"").strip().lower() in (b"y", b"yes")
    if typed is not None and desk.answer(connection, allow=allow):
        print("allowed" if allow else "denied", flush=True)
    else:
        print("\nnot made: the call was cancelled, or ran out of time", flush=True)
        time.sleep(desk.SWAP_SECONDS)
    return typed != b""


def _check_alone(here: folders.Folders) -> None:
    for session in sessions.listed(lines.folder_of(here), only_running=True):
        try:
            shared = session.pid and (
                os.getsid(session.pid) == os.getsid(0) or _has_this_terminal(session.pid)
            )
        except OSError:
            continue  # it has just ended
        if shared:
            raise Refused(
                f"the session {session.name or session.session} has this terminal too, and could "
                "imitate a question. Run `goosepen ask` in another"
            )


def _has_this_terminal(pid: int) -> bool:
    """As after `setsid`, which leaves the terminal's session and keeps its descriptors."""
    for descriptor in entries(f"/proc/{pid}/fd"):  # only Linux has /proc
        with suppress(OSError):
            if os.path.samestat(os.stat(descriptor.path), os.fstat(0)):
                return True
    return False
