"""A watched command reaches a host only if the user says so."""

import shlex
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from support.hosts import Network
from support.sandbox import GOOSEPEN, PYTHON
from support.terminal import PROMPT, Terminal

CLOSED = "--sandbox-profile restrictive-closed"
FETCH = """
import sys, urllib.request
for place in sys.argv[1:]:
    try:
        urllib.request.urlopen(f"http://{place}/", timeout=20)
    except OSError:
        pass
"""
QUESTION = r"Type \d+ to allow it, or just Enter not to: "


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.send_response(204)
        self.end_headers()


@pytest.fixture
def servers():
    both = [HTTPServer(("127.0.0.1", 0), Handler) for _ in range(2)]
    for server in both:
        server.requests, server.place = 0, f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
    yield both
    for server in both:
        server.shutdown()
        server.server_close()


def start(box, terminal, source, *places):
    box.file("script.py", source)
    terminal.expect(PROMPT)
    terminal.type(f"goosepen learn --output policy -- python -S script.py {' '.join(places)}\n")


def test_with_nobody_there_only_granted_hosts_are_reached(box, servers):
    granted, other = servers
    command = [PYTHON, "-Sc", FETCH, granted.place, other.place]
    done = box.goosepen("learn", "--allow-host", granted.place, "--", *command, input="y\n" * 9)
    assert done.stdout == f"{CLOSED} --allow-host {granted.place}\n"
    assert f"--allow-host {other.place}" in done.stderr.partition("your consent")[2]
    assert (granted.requests, other.requests) == (1, 0)
    box.must([GOOSEPEN, "run", *shlex.split(done.stdout), "--", *command])
    assert (granted.requests, other.requests) == (2, 0)


def test_a_name_is_looked_up_only_once_it_is_granted(user_box):
    with Network(user_box) as net:
        used, other = (
            net.serve(name, port, address="127.0.0.1")
            for name, port in (("used.site.test", 8001), ("other.test", 8002))
        )
        command = [PYTHON, "-Sc", FETCH, "used.site.test:8001", "other.test:8002"]
        granted = ["--allow-host", "*.site.test:8001", "--allow-host", "127.0.0.1:8001"]
        done = net.goosepen("learn", *granted, "--", *command)
        narrowed = "--allow-host 127.0.0.1:8001 --allow-host used.site.test:8001"
        assert done.stdout == f"{CLOSED} {narrowed}\n"
        assert "--allow-host other.test:8002\n" in done.stderr.partition("your consent")[2]
        net.pen(command, *shlex.split(done.stdout))
        assert (len(used.requests), other.requests, net.looked_up) == (2, [], {"used.site.test"})


def test_each_host_is_asked_about_and_the_command_runs_again(user_box, servers):
    allowed, refused = servers
    with Terminal(user_box) as terminal:
        start(user_box, terminal, FETCH, allowed.place, refused.place)
        question = terminal.expect(QUESTION)
        assert f"--allow-host {allowed.place}\r\n  Type" in question and allowed.requests == 0
        terminal.type(question.rpartition("Type ")[2][:3] + "\n")
        assert refused.place in terminal.expect(QUESTION)
        terminal.type("y\n")
        terminal.expect(r"again.*\[Y/n\] ")
        terminal.type("\n")
        terminal.expect(PROMPT)
    assert (user_box.project / "policy").read_text() == f"{CLOSED} --allow-host {allowed.place}\n"
    assert (allowed.requests, refused.requests) == (1, 0)


def test_input_and_modes_that_the_pen_leaves_do_not_reach_the_question(user_box, servers):
    leave = "import select, tty; tty.setraw(0); print('raw', 1); select.select([0], [], [], 20)"
    with Terminal(user_box) as terminal:
        start(user_box, terminal, FETCH + leave, servers[0].place)
        terminal.expect("raw 1")
        terminal.type("left over")
        code = terminal.expect(QUESTION).rpartition("Type ")[2][:3]
        terminal.type(f"{code}\r")  # a line only if the terminal is no longer raw
        terminal.expect(r"\[Y/n\] ")
        terminal.type("n\n")
        terminal.expect(PROMPT)
    assert servers[0].place in (user_box.project / "policy").read_text()
    assert servers[0].requests == 0


def test_ctrl_c_at_a_question_ends_learn(user_box, servers):
    with Terminal(user_box) as terminal:
        start(user_box, terminal, FETCH, servers[0].place)
        terminal.expect(QUESTION)
        terminal.type("\x03")
        terminal.expect(PROMPT)
        assert terminal.status() == 130
    assert not (user_box.project / "policy").exists()


def test_a_program_that_ignores_the_gate_is_not_told_to_take_the_profile_that_it_has(user_box):
    with Network(user_box) as net:
        program = f"import socket; socket.socket().connect_ex(({net.host('a.test')!r}, 80))"
        said = net.goosepen("learn", "--", PYTHON, "-Sc", program).stderr
    assert "--allow-host 11.0.1." in said and "permissive-open" not in said
