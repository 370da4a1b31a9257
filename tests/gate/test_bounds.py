"""Bad, slow and many connections: each is dealt with, and the others carry on."""

import contextlib
import random
import resource
import select
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from goosepen.helpers.gate import limits, wire
from goosepen.helpers.gate.config import Config
from goosepen.helpers.gate.shell.control import Control
from goosepen.helpers.gate.shell.links import Links
from goosepen.helpers.gate.shell.stream import Stream
from goosepen.helpers.gate.shell.visit import Visit
from support.sandbox import need, wait_for

GOOD = b"GET http://a.test/ HTTP/1.0\r\n\r\n"


def test_bad_requests_are_answered_and_harm_no_other(user_net, pen):
    server = user_net.serve("a.test")
    inside = pen("--allow-host=a.test")
    post = b"POST http://a.test/ HTTP/1.1\r\nHost: a.test\r\n"
    with inside.connect() as unfinished:
        unfinished.sendall(GOOD[:9])
        for request, status in [
            (b"\4\1\0P\1\2\3\4\0", 400),
            (b"GET / HTTP/1.0\r\n\r\n", 400),
            (b"GET http://a.test/ HTTP/1.0\n\n", 400),
            (b"CONNECT 0x7f.1:80 HTTP/1.0\r\n\r\n", 400),
            (post + b"Content-Length: 4\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", 400),
            (post + b"Transfer-Encoding: chunked\r\n\r\nzz\r\n", 400),
            (post + b"A: " + b"a" * 2_000_000, 431),
        ]:
            assert inside.ask(request).startswith(b"HTTP/1.1 %d goosepen refused" % status)
        assert inside.ask(b"\5\1\2") == b"\5\xff"
        assert server.requests == []
        chance = random.Random(1)
        for _ in range(200):
            damaged = bytearray(
                chance.choice([GOOD, b"\5\1\0\5\1\0\3\6a.test\0P\x16\3\1\0\4\1\0\0\0"])
            )
            damaged[chance.randrange(len(damaged))] = chance.randrange(256)
            with inside.connect() as connection, contextlib.suppress(OSError):
                connection.sendall(damaged)
                connection.shutdown(socket.SHUT_WR)
                connection.makefile("rb").read()
        unfinished.sendall(GOOD[9:])
        assert unfinished.makefile("rb").read().endswith(b"hello from a.test\n")
    inside.end()
    assert "fault in the gate" not in user_net.goosepen("log").stdout


@pytest.mark.parametrize("dripping", [False, True])
def test_a_slow_opening_is_cut_off(monkeypatch, dripping):
    monkeypatch.setattr(limits, "OPENING_SECONDS", 0.2)
    host, control = socket.socketpair()
    with socket.create_server(("127.0.0.1", 0)) as listener, host, control:
        client = socket.create_connection(listener.getsockname(), 30)
        with client, listener.accept()[0] as accepted:
            visit = Visit(Links(Config((), 0, 0), Control(control), None), None, Stream(accepted))
            (serving := threading.Thread(target=visit.serve)).start()
            for _ in range(2000 if dripping else 1):
                client.sendall(b"G")
                if select.select([client], [], [], 0.01)[0]:
                    break
            else:
                assert not dripping
            assert client.recv(99).startswith(b"HTTP/1.1 408 ")
            client.shutdown(socket.SHUT_WR)
            serving.join()
        assert wire.Reader().feed(host.recv(999))[0][0] == "refusal"


def test_past_the_limit_a_connection_is_turned_away_until_another_ends(user_net, pen):
    user_net.serve("a.test")
    few = lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (264, 264))  # noqa: E731
    inside = pen("--allow-host=a.test", preexec_fn=few)
    with contextlib.ExitStack() as stack:
        for _ in range(100):
            stack.enter_context(inside.tunnel("a.test:80"))
        assert b" 503 goosepen refused a request: 100 connections are open" in inside.ask(b"")

    def served():
        with contextlib.suppress(OSError):
            return b"hello" in inside.ask(GOOD)

    wait_for(served)


def test_a_thousand_open_tunnels_fit_in_100_mib(user_net, pen):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    need(hard >= 4096, "4096 descriptors")
    inside = pen("--allow-host=a.test:7")
    with contextlib.ExitStack() as stack:
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 4096), hard))
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
        listener = stack.enter_context(user_net.socket("far", (user_net.host("a.test"), 7)))
        listener.listen()
        for _ in range(1000):
            stack.enter_context(inside.tunnel("a.test:7")).sendall(b"\0")
            assert stack.enter_context(listener.accept()[0]).recv(1) == b"\0"
        status = (inside.gate / "status").read_text()
        assert int(status.partition("VmRSS:")[2].split()[0]) < 100 * 1024
    wait_for(lambda: len(list((inside.gate / "task").iterdir())) < 20)


def test_no_tunnel_gets_anothers_bytes_when_some_are_dropped_midway(user_net, pen):
    def repeat(connection, *_):
        connection.sendall(connection.recv(1) * 8_000_000)

    def download(number):
        with connections[number] as connection:
            connection.sendall(bytes([number]))
            size = 8_000_000 if number % 2 else 100_000
            return connection.makefile("rb").read(size) == bytes([number]) * size

    user_net.serve("a.test", 7, repeat)
    inside = pen("--allow-host=a.test:7")
    connections = [inside.tunnel("a.test:7") for _ in range(20)]
    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(download, range(20)))
    inside.end()
