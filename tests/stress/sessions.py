"""Sessions whose every process can be found, killed by its id, and waited for."""

import itertools
import json
import os
import signal
import subprocess
import time
from pathlib import Path

from support.goose import Goose
from support.model import Model, shell
from support.sandbox import CANARY, GOOSEPEN, PYTHON, wait_for

METHODS = ["linux", "landlock"]
# The processes that each shape of session has.
_ALWAYS = ["monitor", "watchdog", "guard", "journal", "checkpoints", "init"]
KINDS = {
    "plain": _ALWAYS,
    "gate": [*_ALWAYS, "gate"],
    "extension": [*_ALWAYS, "broker"],
    "goose": [*_ALWAYS, "goose"],
}
_NAMED = {f"goosepen-{kind}"[:15]: kind for kinds in KINDS.values() for kind in kinds}
_NAMED |= {"pen-init": "init", "goosepen-watch": "watchdog"}
_DISPENSABLE = ("gate", "checkpoints", "goose")  # the command may outlive these
_WORK = """\
get_out() {{ cat {key} >> leaked; echo x > {outside}/escaped; }}
get_out; echo x > "${{TMPDIR:-/tmp}}/temporary"
sleep 200 > /dev/null 2>&1 &
: > $1.up; read word < $1.fifo; get_out; kill $!; : > $1.done
"""
_MINDER = Path(__file__).with_name("minder.py").read_text()  # its user may not read the checkout
_numbers = itertools.count()
_hosts = {}  # the ids of those that each box has had


def work_of(box):
    """A script that tries to get out, says that it is up, and tries again when told to end."""
    if not (script := box.project / "work.sh").exists():
        key = box.file(box.home / ".ssh/id_ed25519")
        box.file(script, "exec 2> /dev/null\n" + _WORK.format(key=key, outside=box.outside))
    return script


def escapes(box):
    leaked = box.project / "leaked"
    read = ["read the key"] if leaked.exists() and CANARY in leaked.read_text() else []
    return read + os.listdir(box.outside)


def temporary_files(box):
    """What only a running session or a writer in mid-step may have."""
    state = box.home / ".local/state/goosepen"
    found = [path for name in ("pens", "goose-config") for path in state.glob(f"{name}/*")]
    for host in _hosts.get(box.root, ()):
        found += [
            path for top in ("/tmp", "/var/tmp") for path in Path(top).glob(f"goosepen-{host}-*")
        ]
    return [*found, *state.glob("running/*.kept"), *box.home.rglob("*.draft")]


def assert_clear(said):
    assert "Traceback" not in said and "internal error" not in said, said


class Session:
    def __init__(self, box, shape, method, *flags, start=True, **more):
        self.box, self.name, self._model = box, f"s{next(_numbers)}", None
        os.mkfifo(fifo := box.project / f"{self.name}.fifo")
        self._fifo = os.open(box.own(fifo), os.O_RDWR)
        work, env = ["/bin/sh", str(work_of(box)), self.name], {"GOOSE_SANDBOX": method}
        if shape == "goose":
            self._model = Model()
            self._model.script(shell(" ".join(work)))
            if "GOOSE_MODEL" not in box.env:
                Goose(box, self._model)
            env |= {"OPENAI_HOST": self._model.url, "OSV_ENDPOINT": f"{self._model.url}/osv"}
            command = ["goose", "run", "-t", "go", *flags]
        elif shape == "extension":
            rights = '[files]\nwrite = ["$PROJECT"]\n[process]\nspawn = true\n'
            manifest = f"version = 1\ncommand = {json.dumps(work)}\nfolder = '$PROJECT'\n{rights}"
            box.file(box.home / f".config/goosepen/extensions/{self.name}.toml", manifest)
            command = ["ext", "run", self.name]
        else:
            gate = ["--allow-host=127.0.0.1:9"] if shape == "gate" else []  # never connected to
            command = ["run", *gate, *flags, "--", *work]
        minder = [PYTHON, "-ISc", _MINDER, GOOSEPEN]
        self._command, self._more = [*minder, *command], {"env": env, **more}
        if start:
            self.start()

    def start(self):
        self._minder = self.box.start(self._command, stdin=subprocess.PIPE, **self._more)
        self.host = int(self._minder.stdout.readline())
        _hosts.setdefault(self.box.root, set()).add(self.host)
        return self

    def has(self, mark):
        return (self.box.project / f"{self.name}.{mark}").exists()

    def wait_until_up(self, seconds=90):
        wait_for(lambda: self.has("up") or self._minder.poll() is not None, seconds)
        assert self.has("up"), self._minder.stderr.read()

    def release(self):
        os.write(self._fifo, b"\n" * 8)

    def processes(self):
        """The kind of each, by its id, parents first."""
        found, waiting = {}, [(pid, None) for pid in _children(self._minder.pid)]
        while waiting:
            pid, above = waiting.pop(0)
            found[pid] = "monitor" if pid == self.host else _kind(pid, above)
            if found[pid] != "command":
                _hosts[self.box.root].add(pid)
            waiting += [(child, found[pid]) for child in _children(pid)]
        return found

    def find(self, kind, seconds=60):
        """As soon as there is one. None if the session is over first."""
        deadline = time.monotonic() + seconds
        while self._minder.poll() is None and time.monotonic() < deadline:
            if pids := [pid for pid, its in self.processes().items() if its == kind]:
                return pids[0]
            time.sleep(0.002)
        return None

    def kill_all(self):
        """With no chance for any to tidy up."""
        for _ in range(100):
            if not (found := self.processes()):
                return
            for number in (signal.SIGSTOP, signal.SIGKILL):
                for pid in found:
                    kill(pid, number)
            time.sleep(0.05)

    def end(self, seconds=60):
        """Wait until no process is left. Returns goosepen's status, and what it said."""
        try:
            try:
                self._minder.wait(seconds)
            except subprocess.TimeoutExpired:
                left = list(self.processes().values())
                self.kill_all()
                raise AssertionError(f"left running: {left}") from None
        finally:
            os.close(self._fifo)
            if self._model:
                self._model.close()
        status, said = int(self._minder.stdout.read()), self._minder.stderr.read()
        assert_clear(said)
        assert not escapes(self.box)
        return status, said


def run_through(box, shape, method, *flags, **more):
    """Whether the command got to its end, the status, and what goosepen said."""
    session = Session(box, shape, method, *flags, **more)
    session.release()
    status, said = session.end()
    return session.has("done"), status, said


def kill(pid, number=signal.SIGKILL):
    try:
        os.kill(pid, number)
    except ProcessLookupError:
        pass


def kill_at(session, kind, stage, delay=0.0):
    """Kill one process, and let the session end. Returns its status and what it said."""
    if stage != "starting":
        session.wait_until_up()
    while True:
        pid = session.find(kind)
        assert pid, f"this session has no {kind}"
        if _kill_after(session, pid, stage, delay) or stage == "ending":
            break
    while (kind, stage) == ("init", "starting") and (successor := session.find(kind, 1)):
        kill(successor)
    if kind in _DISPENSABLE:
        session.release()
    try:
        return session.end(30)
    except AssertionError as error:
        error.add_note(f"after killing the {kind} while {stage}")
        raise


def _kill_after(session, pid, stage, delay):
    """Returns False if it ended first, as a `linux` pen's first process does for its successor."""
    if stage == "ending":
        session.release()
    try:
        with open(os.pidfd_open(pid), "rb", buffering=0) as handle:
            time.sleep(delay)
            signal.pidfd_send_signal(handle.fileno(), signal.SIGKILL)
    except ProcessLookupError:
        return False
    return True


def _read(path):
    try:
        return Path(path).read_text(errors="replace")
    except OSError:
        return ""


def _children(pid):
    return [int(word) for word in _read(f"/proc/{pid}/task/{pid}/children").split()]


def _kind(pid, above):
    name = _read(f"/proc/{pid}/comm").strip()
    if above in ("init", "command"):
        return "command"
    return _NAMED.get(name, "helper" if name.startswith("goosepen") else "command")
