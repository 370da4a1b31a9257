"""Suspects, a loopback sink for them, and the bundles that come of capturing them."""

import json
import os
import socket
import time
from pathlib import Path

from support.sandbox import GOOSEPEN, PYTHON, need, wait_for

GITHUB = "ghp_" + "madeUp0123456789" * 2 + "AbCd"
AWS = "AKIA" + "MADEUPFORTESTS27"
PORTABLE = "from goosepen.tools.incident import system; system.has_proc = lambda: False"


def incident(box, *words, status=0, first=None, **more):
    """`first` is Python to run in the command's process before the command."""
    start = (
        [PYTHON, "-c", f"{first}\nfrom goosepen.cli import main; main()"] if first else [GOOSEPEN]
    )
    done = box.bare([*start, "incident", *words], **more)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr and "internal error" not in done.stderr
    return done.stdout + done.stderr


def ready(process):
    """Its first line of output."""
    line = process.stdout.readline().strip()
    assert line, process.stderr.read()
    return line


def need_to_trace(box, method=None):
    """Under Yama, only root can, unless the suspect is in a `linux` pen."""
    scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    is_free = not scope.exists() or scope.read_text() == "0\n"
    need(is_free or box.uid == 0 or method == "linux", "a Yama ptrace_scope of 0")


def sleeper(box, **more):
    need_to_trace(box)
    process = box.start("echo ready; exec sleep 100", **more)
    ready(process)
    wait_for(lambda: Path(f"/proc/{process.pid}/comm").read_text() == "sleep\n")
    return process


def grows(path):
    size = path.stat().st_size if path.exists() else 0
    return wait_for(lambda: path.exists() and path.stat().st_size > size, seconds=60)


def is_still(path):
    size = path.stat().st_size
    time.sleep(0.25)
    return path.stat().st_size == size


def is_frozen(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] in "tT"


def end_what_is_frozen(box):
    """After a failure too: a supervisor outlasts the command that starts it."""
    for path in (box.home / ".local/state/goosepen").glob("frozen+*"):
        box.goosepen("incident", "kill", path.name.split("+")[1])


class Sink:
    """It reads nothing until asked to, so that a sender's queue fills."""

    def __init__(self):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16384)
        self.listener.settimeout(60)
        self.port = self.listener.getsockname()[1]

    def accept(self):
        connection = self.listener.accept()[0]
        connection.settimeout(30)
        return connection


def drained(connection):
    """How many bytes came before the reset. An orderly end, or none, is a failure."""
    count = 0
    with connection:
        try:
            while data := connection.recv(1 << 16):
                count += len(data)
        except ConnectionResetError:
            return count
    raise AssertionError(f"the connection was not reset, and brought {count} bytes")


class Opened:
    def __init__(self, box, bundle, *flags, status=0):
        self.box, self.folder = box, box.outside / f"opened-{os.urandom(4).hex()}"
        incident(box, "open", bundle, "--to", self.folder, *flags, status=status)

    def __truediv__(self, name):
        return self.folder / name

    def json(self, name):
        return json.loads((self / name).read_text())

    def missing(self):
        return {each["what"]: each["reason"] for each in self.json("manifest.json")["missing"]}

    def rotation(self):
        """In order: each name, and how it was exposed."""
        return [(e["name"], list(e["seen"])) for e in self.json("rotation.json")["rotate"]]

    def pid_of(self, word):
        found = (p for p in self.json("processes.json") if word in " ".join(p["command"]))
        return next(found)["pid"]

    def gdb(self, pid, program, *commands):
        words = [word for command in commands for word in ("-ex", command)]
        settings = ("set debuginfod enabled off", "set auto-load off", "set debug-file-directory")
        early = [word for setting in settings for word in ("-iex", setting)]
        files = [self / f"programs{program}", self / f"processes/{pid}/core"]
        return self.box.must([self.box.need("gdb"), "-nx", "-batch", *early, *words, *files])
