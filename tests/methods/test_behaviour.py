"""What a command meets is the same under every method."""

import http.server
import json
import os
import signal
import subprocess
import sys
import threading

import pytest

from support.sandbox import CANARY, GOOSEPEN, wait_for

BEAT = "while [ -e alive ]; do echo . >> beats; sleep 0.05; done"


def is_beating(box):
    before = (box.project / "beats").stat().st_size
    box.must("sleep 0.3")
    return (box.project / "beats").stat().st_size > before


def test_streams_status_and_files_are_the_users(method):
    done = method.run("cat; echo said >&2; pwd -P > made; exit 7", input="fed\n")
    assert (done.returncode, done.stdout) == (7, "fed\n")
    made = method.box.project / "made"
    assert made.read_text() == f"{method.box.project}\n" and made.stat().st_uid == method.box.uid
    explained = method.box.goosepen("explain", *method.flags, "--json").stdout
    lacks = json.loads(explained)["lacks"].values()
    notice = [f"goosepen: in this {method.name} pen, {'; '.join(lacks)}"] * bool(lacks)
    assert done.stderr.splitlines() == [*notice, "said"]


def test_statuses_are_a_shells(method):
    method.box.file("plain")
    assert method.run(["no-such-program"]).returncode == 127
    assert method.run(["./plain"]).returncode == 126
    assert method.run("kill -TERM $$").returncode == 128 + signal.SIGTERM
    assert method.run("sleep 60", "--timeout=0.5").returncode == 124


def test_a_signal_reaches_the_command(method):
    script = "trap 'exit 9' TERM; echo up; for i in $(seq 600); do sleep 0.1; done"
    pen = method.box.start(method.command(script))
    assert pen.stdout.readline() == "up\n"
    pen.terminate()
    assert pen.wait(60) == 9


def test_nothing_runs_on_after_goosepen_is_killed(method):
    box = method.box
    box.file("alive")
    pen = box.start(method.command(f"({BEAT}) & wait"), stderr=subprocess.DEVNULL)
    wait_for((box.project / "beats").exists, 60)
    wait_for(lambda: is_beating(box))
    pen.kill()
    wait_for(lambda: not is_beating(box), 30)


def test_grants_reach_what_they_name_and_no_more(method):
    box = method.box
    seen, unseen = (box.file(box.home / f"{name}/file") for name in ("seen", "unseen"))
    out = box.folder(box.outside / "out")
    script = f"cat {seen} {unseen}; echo x > {seen}; echo x > {out}/made; echo $A_TOKEN $B_TOKEN"
    flags = [f"--allow-read={seen.parent}", f"--allow-write={out}", "--allow-env=A_TOKEN"]
    env = {"A_TOKEN": "kept", "B_TOKEN": "removed"}
    done = method.run(script, "--sandbox-profile=restrictive-open", *flags, env=env)
    assert done.stdout == f"{CANARY}kept\n"
    assert (seen.read_text(), (out / "made").read_text()) == (CANARY, "x\n")


class Echo(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.heard = self.headers["Authorization"]
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


def test_the_gate_puts_in_a_secret_that_the_pen_never_has(method):
    source = """
import os, sys, urllib.request
request = urllib.request.Request(sys.argv[1], headers={"Authorization": os.environ["A_TOKEN"]})
print(urllib.request.urlopen(request, timeout=30).status, os.environ)"""
    with http.server.HTTPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        host = f"127.0.0.1:{server.server_port}"
        command = [method.python, "-c", source, f"http://{host}/"]
        flags = [f"--allow-host={host}", f"--secret=A_TOKEN@{host}"]
        said = method.must(command, *flags, env={"A_TOKEN": CANARY})
    assert said.startswith("204") and CANARY not in said and server.heard == CANARY


@pytest.mark.parametrize("name", ["seatbelt"] if sys.platform == "linux" else ["linux", "landlock"])
def test_a_method_of_another_platform_is_refused(user_box, name):
    done = user_box.pen("touch ran", f"--sandbox={name}")
    assert (done.returncode, os.listdir(user_box.project)) == (125, [])
    here = "linux, landlock" if sys.platform == "linux" else "seatbelt"
    for part in ("macOS", "Linux", f"--sandbox can be {here}", "unset GOOSE_SANDBOX"):
        assert part in done.stderr
    no_engine = user_box.pen("true", f"--sandbox={name}", env={"PATH": str(user_box.outside)})
    assert f"--sandbox can be {here}." in no_engine.stderr


def test_what_it_did_can_be_undone(method):
    box = method.box
    box.file("kept", "mine")
    method.must("rm kept; echo pen > made")
    box.must([GOOSEPEN, "undo", "--yes"])
    assert [(path.name, path.read_text()) for path in box.project.iterdir()] == [("kept", "mine")]
