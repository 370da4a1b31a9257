"""Starting, signalling and ending a pen. The stand-in for Seatbelt confines nothing."""

import fcntl
import http.server
import os
import signal
import socket
import threading
from pathlib import Path

import pytest

from support.hosts import Authority
from support.sandbox import CANARY, python, wait_for
from support.terminal import PROMPT, Terminal

# Leaves the command's session and group, and holds a lock for as long as it lives.
STRAY = "setsid flock alive sh -c 'touch up; exec sleep 100' <&- >&- 2>&- &"
UP = "until [ -e up ]; do sleep 0.02; done"


def is_alive(box):
    with open(box.project / "alive") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def scratches(box):
    return os.listdir(box.home / ".local/state/goosepen/pens")


def children(pid):
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def test_a_command_has_its_streams_and_status_and_leaves_nothing(mac, box):
    script = f"""{STRAY} {UP}; cat - "$1"; echo "$DYLD_X" $(ls /dev/fd/); touch "$TMPDIR/left"
        mkdir made; echo x > made/tasks.json; mv made .vscode; exit 65"""
    run = ["bash", "-c", '"$@" <(echo named) 7</dev/null', "-", *mac.command(script), "sh"]
    done = box.bare(run, input="fed\n", env={"DYLD_X": "x"})
    # 3 is the listing's own.
    assert (done.returncode, done.stdout) == (65, "fed\nnamed\nx 0 1 2 3 63\n"), done.stderr
    assert done.stderr.startswith("goosepen: in this seatbelt pen, ")
    assert ("root keeps" in done.stderr) == (box.uid == 0)
    assert "tasks.json (editor settings and tasks)" in done.stderr
    assert not (box.project / ".vscode/tasks.json").exists()
    assert not is_alive(box) and scratches(box) == []


def test_what_cannot_be_started_gets_a_shells_status(mac, user_box):
    user_box.file("plain")
    user_box.file("script", "#!/no/such/interpreter\n", 0o755)
    for name, status in (("no-such-program", 127), ("./plain", 126), ("./script", 127)):
        assert user_box.bare(mac.command([name])).returncode == status


def test_nothing_runs_if_seatbelt_cannot_do_as_asked(mac, user_box):
    closed = "--sandbox-profile=restrictive-closed"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        free = probe.getsockname()[1]
    done = user_box.bare(mac.command("touch ran", closed, f"--publish={free}"))
    assert done.returncode == 125 and "may not listen" in done.stderr
    for whose in ("pen", "own"):
        (mac.root / f"records/refuse-{whose}").touch()
        done = user_box.bare(mac.command("touch ran"))
        assert done.returncode == 125 and "not take a profile (Operation not" in done.stderr
    assert os.listdir(user_box.project) == [] == scratches(user_box)


def test_the_time_limit_asks_and_then_kills(mac, user_box):
    script = f"trap 'echo asked' TERM; {STRAY} for i in $(seq 300); do sleep 0.3; done"
    done = user_box.bare(mac.command(script, "--timeout=3"))
    assert (done.returncode, done.stdout) == (124, "asked\n") and not is_alive(user_box)


@pytest.mark.parametrize("killed", ["nothing", "monitor", "watchdog", "first"])
def test_the_pen_ends_with_any_process_above_it(mac, user_box, killed):
    box = user_box
    bystander = box.start(["sleep", "100"], env={"PRETEND_MARK": "another pen"})
    host = box.start(
        mac.command(f"trap 'exit 9' TERM; echo $PPID > first; {STRAY} sleep 100 & wait")
    )
    wait_for((box.project / "up").exists, 60)
    assert is_alive(box)
    if killed == "nothing":
        host.terminate()
    else:
        first = int((box.project / "first").read_text())
        (watchdog,) = (pid for pid in children(host.pid) if first in children(pid))
        os.kill({"monitor": host.pid, "watchdog": watchdog, "first": first}[killed], signal.SIGKILL)
    assert host.wait(60) == {"nothing": 9, "monitor": -9}.get(killed, 137)
    wait_for(lambda: not is_alive(box) and not scratches(box), 60)
    assert bystander.poll() is None


def test_a_shell_can_stop_continue_and_interrupt_it(mac, user_box):
    user_box.file(
        "echoing", 'tty >> ttys; echo up$((1+1)); while read line; do echo "heard $line"; done'
    )
    with Terminal(user_box) as terminal:
        for ending in ("", " | cat"):  # in a group of its own, and in the host's
            terminal.type(f"{mac.goosepen} run -- sh echoing{ending}\n")
            terminal.expect("up2", 60)
            terminal.type("\x1a")
            terminal.expect(f"Stopped[^$]*{PROMPT}")
            terminal.type("fg\n")
            terminal.expect(r"fg\s+/.*echoing")
            terminal.type("this\n")
            terminal.expect("heard this")
            terminal.type("\x03")
            terminal.expect(PROMPT)
            assert terminal.status() == 130
        users = os.ttyname(terminal.slave)
    sandbox, name = mac.sandboxes()[0], (user_box.project / "ttys").read_text().split()[0]
    assert name != users and not sandbox.allows("file-ioctl", users, ioctl_command=0x80487414)
    assert sandbox.allows("file-ioctl", name, ioctl_command=0x80487414)
    assert sandbox.allows("file-write-data", name) and not sandbox.allows("file-write-mode", name)


class Heard(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.heard = self.headers["Authorization"]
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


def test_the_gate_listens_at_the_port_in_the_profile_and_puts_in_a_secret(mac, user_box):
    source = """
import os, sys, urllib.error, urllib.request
def get(url):
    request = urllib.request.Request(url, headers={"Authorization": os.environ["A_TOKEN"]})
    try:
        return urllib.request.urlopen(request, timeout=60).status
    except urllib.error.HTTPError as error:
        return error.code
print(*map(get, sys.argv[1:]), os.environ["https_proxy"].split(":")[2], os.environ["A_TOKEN"])"""
    authority = Authority(user_box.outside / "authority.pem")
    with (
        http.server.HTTPServer(("127.0.0.1", 0), Heard) as server,
        http.server.HTTPServer(("127.0.0.1", 0), Heard) as other,
    ):
        context = authority.context("127.0.0.1")
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.handle_request, daemon=True).start()
        host = f"127.0.0.1:{server.server_port}"
        command = python(source, f"https://{host}/", f"http://127.0.0.1:{other.server_port}/")
        env = {"A_TOKEN": CANARY, "SSL_CERT_FILE": str(authority.path)}
        said = user_box.must(mac.command(command, f"--secret=A_TOKEN@{host}"), env=env)
    granted, refused, gate, stand_in = said.split()
    assert (granted, refused, server.heard) == ("204", "403", CANARY) and stand_in != CANARY
    (sandbox,) = mac.sandboxes()
    assert sandbox.connects(("127.0.0.1", int(gate)))
    assert not sandbox.connects(("127.0.0.1", server.server_port))
