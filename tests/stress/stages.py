"""A fault at each stage of a job.

A stage is a call that changes a file or sends a message, told apart by the code that makes it. In a
patched copy of goosepen, the process in question stops before each such call and waits for the
test. That lets it go on, or first kills it or fills the disk.
"""

import os
import re
import signal
import socket
import struct
import threading
from contextlib import ExitStack, suppress

from stress.sessions import kill
from support.patched import patched
from support.sandbox import descendants

MODULES = {
    "checkpoints": "helpers.checkpoints.entry",
    "undo": "cli.undo",
    "redo": "cli.redo",
    "prompt": "helpers.asking.prompt",
    "login": "cli.ext.login",
    "keeper": "helpers.logins.keeper",
}
KILL, KILL_ALL, KILL_CHILDREN, FILL = "kill", "kill-all", "kill-children", "fill"
_NEED_ROOM = re.compile(r"(open|p?write|mkdir|symlink|mkfifo) ")
_STOPPING = """
import _socket
try:  # now, since a helper is confined before its `main` runs
    _line = _socket.socket(_socket.AF_UNIX)
    _line.connect({address!r})
except OSError:
    _line = None

def main(*arguments, real_main=main):
    import os, sys
    from goosepen.base.wire import Channel
    if not _line:
        return real_main(*arguments)
    fd, pid, write = _line.detach(), os.getpid(), os.write

    def stopping(name, call):
        def stop_first(*values, **named):
            if os.getpid() == pid and (name != "open" or values[1] & os.O_CREAT):
                frame, callers = sys._getframe(1), []
                number = frame.f_lineno
                while frame.f_code is not main.__code__:
                    callers.append(frame.f_code.co_name)
                    frame = frame.f_back
                where = " < ".join(dict.fromkeys(callers[:2] + callers[-3:]))
                write(fd, f"{{name}} at line {{number}} of {{where}}\\n".encode())
                os.read(fd, 1)
            return call(*values, **named)
        return stop_first

    for name in (
        "open write pwrite fsync ftruncate rename replace unlink mkdir rmdir symlink mkfifo chmod"
        " fchmod utime"
    ).split():
        setattr(os, name, stopping(name, getattr(os, name)))
    Channel.send = stopping("send", Channel.send)
    try:
        return real_main(*arguments)
    finally:
        pid = None
"""


def _address(role):
    return f"\0stages-{os.getpid()}-{role}"


def stopping_goosepen():
    changes = {name: _STOPPING.format(address=_address(role)) for role, name in MODULES.items()}
    return patched(changes).goosepen


class Fault:
    """Within a `with`, it strikes when `role` first comes to `stage`. The disk is freed after it.

    Set `disk` before that, and `top` to the process that was started.
    """

    def __init__(self, role, kind, stage):
        self.role, self.kind, self.stage = role, kind, stage
        self.seen, self.disk, self.top = {}, None, None
        self._stack, self.is_armed = ExitStack(), True

    @property
    def struck(self):
        return self.stage in self.seen

    def __enter__(self):
        self._listener = self._stack.enter_context(socket.socket(socket.AF_UNIX))
        self._listener.bind(_address(self.role))
        self._listener.listen()
        threading.Thread(target=self._serve, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.is_armed = False
        self._listener.shutdown(socket.SHUT_RDWR)
        self._stack.close()

    def _serve(self):
        with suppress(OSError):
            while line := self._listener.accept()[0]:
                threading.Thread(target=self._follow, args=[line], daemon=True).start()

    def _follow(self, line):
        with suppress(ConnectionError), line, line.makefile() as stages:
            peer = line.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            for stage in map(str.strip, stages):
                if self.is_armed and stage not in self.seen:
                    self.seen[stage] = None
                    if stage == self.stage:
                        self._strike(struct.unpack("3i", peer)[0])
                line.send(b".")

    def _strike(self, pid):
        if self.kind == FILL:
            self._stack.enter_context(self.disk.full())
            return
        victims = [pid] if self.kind == KILL else [*descendants(self.top.pid)]
        victims += [self.top.pid] if self.kind == KILL_ALL else []
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for victim in victims:
                kill(victim, number)


def at_each_stage(role, kind, trial):
    """`trial` gets a `Fault`. Its first run has none that strikes, and shows the stages."""
    trial(calm := Fault(role, kind, None))
    stages = [each for each in calm.seen if kind != FILL or _NEED_ROOM.match(each)]
    chosen = [each for each in stages if re.search(os.environ.get("STAGES", ""), each)]
    failures, struck = [], 0
    for stage in chosen:
        try:
            trial(fault := Fault(role, kind, stage))
        except AssertionError as error:
            failures.append(f"{stage}:\n{error}")
        struck += fault.struck
    print(f"{role}, {kind}: struck at {struck} of {len(stages)} stages")
    assert stages and struck >= len(chosen) * 3 // 4  # a few depend on timing
    assert not failures, "\n\n".join(failures)
