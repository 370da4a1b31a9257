"""The shell, on real pipes."""

import json
import marshal
import os
import select
import socket
import subprocess
import sys
import threading
from contextlib import suppress

import pytest

from fuzz.messages import CONVERSATIONS, RULES
from goosepen.base.wire import dumps
from goosepen.helpers.broker import limits, shell, wire
from goosepen.helpers.broker.mcp import Mcp
from support.mcp_link import configured, line, notice, request, result, tool


class Running:
    def __init__(self):
        (client_in, client), (shown, client_out) = os.pipe(), os.pipe()
        (server_in, server), (sent, server_out) = os.pipe(), os.pipe()
        self.host, control = socket.socketpair()
        self.client, self.server = open(client, "wb", 0), open(server, "wb", 0)  # noqa: SIM115
        self.shown, self.sent = open(shown, "rb"), open(sent, "rb")  # noqa: SIM115
        self._inside = [client_in, client_out, server_in, control.detach()]
        self.control = self._inside[-1]
        self._shell = shell.Shell(
            Mcp(configured('[tools]\nask = ["asked"]')),
            client_in=client_in,
            client_out=client_out,
            server_in=server_in,
            server_out=server_out,
            control=self.control,
        )
        self.thread = threading.Thread(target=self._shell.run, daemon=True)
        self.thread.start()

    def ask(self, message):
        self.client.write(line(message))
        return json.loads(self.sent.readline())

    def close(self):
        self.host.close()
        self.thread.join()
        if self._shell._server.open:
            self._inside.append(self._shell._server.descriptor)
        for descriptor in self._inside:
            os.close(descriptor)
        for file in (self.client, self.server, self.shown, self.sent):
            file.close()


@pytest.fixture
def running():
    made = Running()
    yield made
    made.close()


def test_the_last_answer_is_delivered_after_both_sides_have_ended(running):
    answer = result(1, text="x" * 500_000)
    running.ask(request(1, "ping"))
    running.client.close()
    assert running.sent.read() == b""
    running.server.write(line(answer))
    running.server.close()
    assert json.loads(running.shown.readline()) == answer
    running.thread.join()


def test_a_call_that_waits_for_the_person_outlasts_the_clients_input(running):
    call = request(1, "tools/call", name="asked")
    listing = running.ask(call)
    running.client.close()
    running.server.write(line(result(listing["id"], tools=[tool("asked")])))
    with running.host.makefile("rb") as events:
        number = next(each for each in map(json.loads, events) if each[0] == "ask")[1]
    running.host.sendall(wire.encode("allow", number=number))
    assert json.loads(running.sent.read()) == call


def test_a_flood_waits_for_the_client_to_read(running):
    news = line(notice("message", data="x" * 4000))  # small enough to be written whole
    os.set_blocking(running.server.fileno(), False)
    count = 0
    while count < 2000 and select.select([], [running.server], [], 0.3)[1]:
        count += bool(running.server.write(news))
    assert 0 < count * len(news) < 2 * shell.BACKLOG_BYTES
    assert running.ask(request(1, "ping")) == request(1, "ping")
    assert all(json.loads(running.shown.readline()) == json.loads(news) for _ in range(count))


def test_the_alarm_ends_the_wait_for_a_spoiled_answer(running, monkeypatch):
    monkeypatch.setattr(limits, "DOUBT_SECONDS", 0.01)
    running.ask(request(1, "ping"))
    running.server.write(b"working... " + line(result(1)))
    assert json.loads(running.shown.readline())["error"]["code"] == -31001


def test_nothing_passes_once_the_host_is_gone(running):
    running.host.close()
    running.thread.join()
    running.client.write(line(request(1, "ping")))
    assert not select.select([running.sent], [], [], 0)[0]


def test_a_call_is_not_passed_on_before_the_host_can_take_its_record(running):
    listing = running.ask(call := request(1, "tools/call", name="a"))
    with suppress(BlockingIOError):
        while True:
            os.write(running.control, b"\n" * 4096)
    running.server.write(line(result(listing["id"], tools=[tool("a")])))
    assert not select.select([running.sent], [], [], 0.2)[0]
    with running.host.makefile("rb") as events:
        next(each for each in events if each.startswith(b'["call",'))
    assert json.loads(running.sent.readline()) == call


def test_a_side_that_reads_none_of_its_errors_is_not_read(running, monkeypatch):
    monkeypatch.setattr(shell, "BACKLOG_REPLIES", 10)
    monkeypatch.setattr(limits, "REPORTS", 1)
    os.set_blocking(running.client.fileno(), False)
    count = 0
    while count < 3000 and select.select([], [running.client], [], 0.3)[1]:
        count += bool(running.client.write(b"x" * 500 + b"\n"))
    assert count < 3000


def test_a_large_result_is_whole_however_it_is_read_and_the_next_follows(running):
    answers = [result(1, a='\xe9"\n' * 100_000, b=["\U0001f9a2" * 40_000, 1]), result(2)]
    for id in (1, 2):
        running.ask(request(id, "ping"))
    running.server.write(b"".join(map(line, answers)))
    assert [json.loads(running.shown.readline()) for _ in answers] == answers


WITHOUT_IMPORTS = """
import marshal, sys
from goosepen.base.wire import loads
from goosepen.helpers.broker import mcp
given, talks = marshal.load(sys.stdin.buffer)
cores = [mcp.Mcp(loads(given, trusted=True)) for _ in talks]
before = set(sys.modules)
for core, talk in zip(cores, talks):
    for step in talk.splitlines(keepends=True):
        (core.from_client if step[:1] == b"C" else core.from_server)(step[1:])
print(set(sys.modules) - before)
"""


def test_a_core_imports_nothing_once_it_is_made():
    """By then its process cannot open a file."""
    urls = ("https://[::1]/", "https://127.0.0.1/", "https://xn--a.test", "file:///ok/%ff\uff46")
    prompts = (request(u, "prompts/get", name="p", arguments={"a": f'["{u}"]'}) for u in urls)
    talks = [*CONVERSATIONS, b"".join(b"C" + line(each) for each in prompts)]
    given = marshal.dumps((dumps(RULES), talks))
    assert (
        subprocess.check_output([sys.executable, "-c", WITHOUT_IMPORTS], input=given) == b"set()\n"
    )
