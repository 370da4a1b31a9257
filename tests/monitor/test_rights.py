"""Which of a session's processes have the user's rights or secrets, and how much they load."""

import contextlib
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import goosepen
from support.goose import stand_in
from support.sandbox import PYTHON, python, wait_for

DOCUMENT = Path(__file__).parents[2] / "docs/architecture.md"
SOURCE = Path(goosepen.__file__).parent
MOST_LINES = 4000
KEY, TOKEN = "a-key-for-nobody-0123456789", "a-token-for-the-extension"
CONFIG = f"""
GOOSE_PROVIDER: openai
extensions: {{one: {{enabled: true, type: stdio, cmd: /bin/cat, envs: {{API_TOKEN: {TOKEN}}}}}}}"""
MANIFEST = "version = 1\ncommand = ['/bin/cat']\n[secrets]\nAPI_TOKEN = {}"
AGENT = """
$GOOSE_SHELL -c true
(echo '{"jsonrpc": "2.0", "id": 1, "method": "ping"}'; exec cat) |
    /bin/sh -c '. "$GOOSEPEN_SHIM"' sh one 60 | (read -r echoed; sleep 0.3; : >up; exec cat)"""
# Added to the package. A fork has another pid, so only the monitor and the watchdog record.
RECORDING = """
import os as _os, sys as _sys
class _Recorder:
    pid = _os.getpid()
    def find_spec(name, *_):
        if name.startswith("goosepen") and _os.getpid() == _Recorder.pid:
            with open({log!r}, "a") as file:
                print(name, file=file)
_sys.meta_path.insert(0, _Recorder)
"""
PLANNER = """
import os, socket, subprocess, sys
from goosepen.base.errors import Refused
from goosepen.monitor import session
def attempts():
    for attempt in (
        lambda: open("canary").read(),
        lambda: open("canary", "a").close(),
        lambda: os.chmod("canary", 0o600),
        lambda: os.mkdir("new"),
        lambda: socket.socket().connect(server.getsockname()),
        lambda: socket.socket(socket.AF_UNIX).connect("server"),
        lambda: subprocess.run("/bin/true", check=True),
    ):
        try:
            attempt()
            yield "1"
        except OSError:
            yield "0"
def plan(new):
    raise Refused("".join(attempts()))
server, local = socket.create_server(("127.0.0.1", 0)), socket.create_server("server", family=1)
try:
    session.run(plan)
except Refused as error:
    print(error, "".join(attempts()))
"""


def goose_session(box, command, *flags):
    """Started, with its shell and an extension running."""
    stand_in(box, AGENT)
    box.file(box.home / ".config/goose/config.yaml", CONFIG)
    box.file(box.home / ".config/goosepen/extensions/one.toml", MANIFEST)
    box.must("git init -q")
    env = {"OPENAI_API_KEY": KEY, "OPENAI_HOST": "http://127.0.0.1:1", "GOOSE_DISABLE_KEYRING": "1"}
    session = box.start([*command, "goose", "run", *flags], env=env, stdin=subprocess.PIPE)
    wait_for((box.project / "up").exists, 60)
    return session


def family(pid):
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [pid, *(each for child in children for each in family(int(child)))]


def status(pid, field):
    return re.search(rf"^{field}:\t(.*)", Path(f"/proc/{pid}/status").read_text(), re.M)[1]


def memory_holds(pid, text):
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            if line.split()[1].startswith("rw"):
                start, end = (int(n, 16) for n in line.split()[0].split("-"))
                memory.seek(start)
                if text.encode() in memory.read(end - start):
                    return True
    return False


def lines_of(module):
    path = SOURCE.parent / module.replace(".", "/")
    file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    return file.read_text().count("\n")


@pytest.mark.parametrize("method", ["linux", "landlock"])
def test_two_processes_are_unconfined_and_no_first_process_has_a_secret(box, method):
    session = goose_session(box, ["goosepen"], f"--sandbox={method}")
    filters = status("self", "Seccomp_filters")

    def settled():
        """A helper confines itself only after its start, and a spare one takes a while to go."""
        with contextlib.suppress(OSError):  # one has just ended
            named = {pid: status(pid, "Name") for pid in family(session.pid)}
            unconfined = [pid for pid in named if status(pid, "Seccomp_filters") == filters]
            return len(unconfined) <= 2 and (named, unconfined)

    named, unconfined = wait_for(settled)
    assert [named[pid] for pid in unconfined[1:]] == ["goosepen-watch"]
    assert unconfined[0] == session.pid
    first = [pid for pid, name in named.items() if name == "pen-init"]
    assert len(first) == 3
    assert {"goosepen-gate", "goosepen-broker", "goosepen-masker"} <= {*named.values()}
    if status("self", "Uid").startswith("0\t"):  # only root can read their memory
        assert memory_holds(session.pid, KEY)
        for pid in (*first, unconfined[1]):
            assert not memory_holds(pid, KEY) and not memory_holds(pid, TOKEN), named[pid]


def test_they_load_no_more_than_the_manual_says(box):
    log, copy = box.outside / "imported", box.folder(box.outside / "package")
    shutil.copytree(SOURCE, copy / "goosepen")
    with open(copy / "goosepen/__init__.py", "a") as file:
        file.write(RECORDING.format(log=str(log)))
    start = f"import sys; sys.path.insert(0, {str(copy)!r}); from goosepen.cli import main; main()"
    on_a_terminal = f"import pty, sys; pty.spawn([{PYTHON!r}, '-c', {start!r}, *sys.argv[1:]])"
    session = goose_session(box, python(on_a_terminal), "--sandbox")
    session.communicate("\x04", timeout=30)
    modules = {"goosepen", *log.read_text().split()}
    assert {f"goosepen.monitor.{name}" for name in ("watchdog", "terminal", "requests")} <= modules
    lines = sum(map(lines_of, modules))
    stated = re.search(r"they load ([\d,]+) lines", DOCUMENT.read_text())[1]
    assert lines <= int(stated.replace(",", "")) <= MOST_LINES


def test_the_planner_can_read_and_do_nothing_else(box):
    box.file("canary")
    assert box.must(python(PLANNER)) == "1000000 1111111\n"


def test_a_helper_that_is_not_needed_does_not_stay(box):
    command = ["goosepen", "ext", "run", "any", "--", "/bin/sh", "-c", "echo up >&2; read x"]
    session = box.start(command, stdin=subprocess.PIPE)
    assert "up\n" in session.stderr
    filters = status("self", "Seccomp_filters")

    def unconfined():
        with contextlib.suppress(OSError):  # one has just ended
            return [pid for pid in family(session.pid) if status(pid, "Seccomp_filters") == filters]

    wait_for(lambda: len(unconfined() or ()) == 2)


@pytest.mark.parametrize(("write", "mode"), [("[]", 0o644), ("['.']", 0o600)])
def test_a_helper_with_nothing_to_write_cannot_change_a_mode(box, write, mode):
    canary = box.file("canary")
    start = "import os; from goosepen.backends import confinement as c"
    box.bare(python(f"{start}; c.to_files(['/'], {write}); os.chmod('canary', 0o600)"))
    assert canary.stat().st_mode & 0o777 == mode
