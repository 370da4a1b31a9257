"""`goosepen ask`: wait in this terminal for the questions that need the person's answer."""

import os
import socket
import time
from contextlib import suppress

from goosepen.base.errors import Refused
from goosepen.base.paths import entries
from goosepen.cli import output
from goosepen.cli.parser import Parser
from goosepen.helpers.asking import desk, screen
from goosepen.helpers.journal import lines, sessions
from goosepen.policy import folders

HELP = """\
usage: goosepen ask

A session asks on its own terminal. This waits for the questions of those that have none, or run in
the background, as under a desktop client or an editor. Type an answer's letter and Enter; y is the
same as "once". Anything else is a no, as are two minutes of silence. Ctrl-C ends it.

{flags}

examples:
  goosepen ask"""

_FEW_LINES = 12


def main(arguments: list[str]) -> int:
    args = Parser(HELP).read(arguments)
    if args.operands:
        raise Refused("ask takes no arguments; usage: goosepen ask")
    if not (os.isatty(0) and os.isatty(1)):
        raise Refused("ask needs a terminal, so that only a person answers")
    here = folders.find(os.environ)
    _check_alone(here)
    waiting = desk.Desk(here.own_state)
    print("Waiting for questions. Ctrl-C ends this.", flush=True)
    for question, connection in waiting.questions():
        _check_alone(here)
        if not _ask(question, connection):
            break
    return 0


def _ask(question: desk.Shown, connection: socket.socket) -> bool:
    """Returns whether the terminal is still open."""
    print("\a")
    columns = max(20, os.get_terminal_size(1).columns or 200) - 1
    for text in question.lines:
        print(*screen.wrapped(text, columns), sep="\n", flush=True)
    desk.discard_typing(connection, 0)
    if len(question.lines) > _FEW_LINES:  # the first may be out of sight by now
        output.line(question.lines[0][:200])
    output.line("   ".join(f"[{key}] {words}" for key, words in question.choices.items()))
    print("Allow? [y/N] ", end="", flush=True)
    typed = desk.typed(connection, 0)
    key = screen.chosen((typed or b"").decode(errors="replace"), question.choices)
    if typed is not None and desk.answer(connection, key):
        print("allowed" if key not in ("", "n") else "denied", flush=True)
    else:
        print("\nnot made: it was cancelled, or ran out of time", flush=True)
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
