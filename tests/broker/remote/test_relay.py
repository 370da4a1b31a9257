"""The relay in this process, against a server on loopback that each test scripts."""

import json
import os
import queue
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from goosepen.helpers.broker.remote import bounds, session
from goosepen.helpers.broker.remote.relay import FAILED, Relay
from goosepen.helpers.broker.remote.web import Endpoint
from support.sandbox import CANARY, wait_for

MODERN = {"_meta": {"io.modelcontextprotocol/protocolVersion": "2026-07-28"}}
LEGACY = "2025-06-18"


class Handler(BaseHTTPRequestHandler):
    """Has sessions. `server.script` answers tool calls, and whatever else it returns true for."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.message = json.loads(body or "{}")
        self.method = self.message.get("method", self.command)
        session, server = self.headers["Mcp-Session-Id"], self.server
        server.seen.append((self.method, self.headers, self.client_address))
        if session not in (None, server.session):
            self.reply(404)
        elif self.method == "initialize" and not self.message["params"].get("scripted"):
            server.session = f"s{len(server.seen)}"
            self.answer({"protocolVersion": LEGACY}, {"Mcp-Session-Id": server.session})
        elif server.script(self) or self.method == "tools/call":
            pass
        elif "id" in self.message and "method" in self.message:
            self.answer({})
        else:
            self.reply(405 if self.command == "GET" else 202)

    do_GET = do_DELETE = do_POST

    def reply(self, status, body="", headers=None):
        self.send_response(status)
        fields = {"Content-Type": "application/json; charset=utf-8", "Content-Length": len(body)}
        for name, value in (fields | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())
        return True

    def answer(self, result, headers=None):
        answer = {"jsonrpc": "2.0", "id": self.message["id"], "result": result}
        return self.reply(200, json.dumps(answer, indent=1), headers)

    def stream(self, text):
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
        self.wfile.write(text.encode())
        self.close_connection = True
        return True

    def log_message(self, *_):
        pass


class Client:
    def __init__(self, url):
        self.lines, self.count = queue.Queue(), 0
        reading, self.writing = os.pipe()
        self.relay = relay = Relay(Endpoint(url, {"X-Key": "k"}, None), self.lines.put, "sign in")

        def serve():
            with open(reading, "rb") as file:
                relay.serve(file)
            relay.close()

        self.thread = threading.Thread(target=serve, daemon=True)
        self.thread.start()

    def send(self, **message):
        os.write(self.writing, json.dumps({"jsonrpc": "2.0"} | message).encode() + b"\n")

    def next(self):
        (line,) = self.lines.get(timeout=15).splitlines()
        return json.loads(line)

    def ask(self, method="tools/call", **params):
        self.count += 1
        self.send(id=self.count, method=method, params=params)
        return self.next()

    def open(self):
        assert self.ask("initialize")["result"] == {"protocolVersion": LEGACY}
        self.send(method="notifications/initialized")

    def leave(self):
        if self.thread.is_alive():
            os.close(self.writing)
            self.thread.join()


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(bounds, "RETRY", 0.001)
    monkeypatch.setattr(bounds, "SOONEST_RETRY", 0.001)
    monkeypatch.setattr(bounds, "LAST_ANSWERS", 0.1)
    monkeypatch.setattr(bounds, "FAREWELL", 15)
    monkeypatch.setattr(session, "_STREAM_OPENS_WITHIN", 15)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.session, server.script = [], None, lambda _: False
        server.handle_error = lambda *_: None
        server.sent = lambda method: [headers for m, headers, _ in server.seen if m == method]
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def client(server):
    client = Client(f"http://127.0.0.1:{server.server_port}/mcp?key={CANARY}")
    yield client
    client.leave()
    assert client.lines.empty()  # no request was answered twice


def event(**message):
    return f"data: {json.dumps(message)}\n\n"


def on_call(handle):
    return lambda h: h.method == "tools/call" and handle(h)


def test_a_probe_that_fails_is_followed_by_a_session_from_start_to_end(server, client):
    error = {"code": -32000, "message": "no session"}
    refusal = json.dumps({"id": None, "error": error})
    server.script = lambda h: h.method == "server/discover" and h.reply(400, refusal)
    assert client.ask("server/discover", **MODERN) == {"jsonrpc": "2.0", "id": 1, "error": error}
    client.open()
    for _ in range(2):
        assert client.ask("ping")["result"] == {}
        wait_for(lambda: not client.relay._working)  # only then is its connection free again
    client.leave()
    methods = [method for method, _, _ in server.seen]
    assert methods[1:] == [
        "initialize",
        "notifications/initialized",
        "GET",
        "ping",
        "ping",
        "DELETE",
    ]
    assert "MCP-Protocol-Version" not in server.seen[1][1]
    for _, headers, _ in server.seen[2:]:
        wanted = ("Mcp-Session-Id", "MCP-Protocol-Version", "X-Key", "Mcp-Method")
        assert [headers[name] for name in wanted] == [server.session, LEGACY, "k", None]
    assert len({peer for _, _, peer in server.seen[-3:]}) == 1


def test_a_ping_during_the_handshake_is_answered_in_its_session_after_a_probe(server, client):
    def script(h):
        if h.method != "initialize":
            return h.method == "server/discover" and h.reply(400)
        server.session, h.close_connection = "early", True
        h.send_response(200)
        h.send_header("Content-Type", "text/event-stream")
        h.send_header("Mcp-Session-Id", server.session)
        h.end_headers()
        h.wfile.write(event(id="p", method="ping").encode())
        wait_for(lambda: server.sent("POST"))
        return h.wfile.write(event(id=2, result={"protocolVersion": LEGACY}).encode())

    server.script = script
    assert "error" in client.ask("server/discover", **MODERN)
    assert client.ask("initialize", scripted=True)["method"] == "ping"
    client.send(id="p", result={})
    assert client.next()["id"] == 2
    [headers] = server.sent("POST")
    assert (headers["Mcp-Session-Id"], headers["MCP-Protocol-Version"]) == ("early", None)


def test_an_expired_session_is_renewed_once_with_what_was_set_in_it(server, client):
    client.open()
    for method, uri in (("subscribe", "a"), ("subscribe", "b"), ("unsubscribe", "a")):
        client.ask(f"resources/{method}", uri=uri)
    server.session = "gone"
    for number in (10, 11, 12):
        client.send(id=number, method="ping")
    assert {client.next().get("result") == {} for _ in range(3)} == {True}
    assert [len(server.sent(m)) for m in ("initialize", "resources/subscribe", "GET")] == [2, 3, 2]


def test_a_broken_stream_is_resumed_and_the_call_is_not_repeated(server, client):
    parts = {
        "1": "id: 2\n" + event(method="notifications/progress") + "id: 9\ndata: {",
        "2": event(id=2, result={"done": True}),
    }

    def script(h):
        if h.method == "tools/call":
            return h.stream("id: 1\nretry: 1\ndata:\n\n")
        return h.headers["Last-Event-ID"] and h.stream(parts[h.headers["Last-Event-ID"]])

    server.script = script
    client.open()
    assert client.ask()["method"] == "notifications/progress"
    assert client.next()["result"] == {"done": True}
    assert len(server.sent("tools/call")) == 1


def test_the_server_s_own_stream_is_heard_reopened_and_answered(server, client):
    first = "id: 5\n" + event(id="q", method="roots/list")
    server.script = lambda h: (
        len(server.sent(h.method)) == 1 and h.method == "GET" and h.stream(first)
    )
    client.open()
    assert client.next()["method"] == "roots/list"
    client.send(id="q", result={})
    wait_for(lambda: server.sent("POST") and len(server.sent("GET")) == 2)
    assert server.sent("GET")[1]["Last-Event-ID"] == "5"


@pytest.mark.parametrize("modern", [True, False])
def test_a_slow_call_holds_up_nothing_and_can_be_cancelled(server, client, modern):
    started, closed = threading.Event(), threading.Event()
    server.script = on_call(lambda h: (h.stream(""), started.set(), h.rfile.read(), closed.set()))
    params = MODERN if modern else client.open() or {}
    client.send(id="slow", method="tools/call", params=params)
    assert started.wait(15) and client.ask("tools/list", **params)["result"] == {}
    client.send(method="notifications/cancelled", params={"requestId": "slow"})
    assert closed.wait(15)
    assert modern or wait_for(lambda: server.sent("notifications/cancelled"))
    client.leave()
    assert len(server.sent("notifications/cancelled")) == (not modern)


def test_a_call_that_lacks_a_mirrored_header_is_sent_again_after_a_listing(server, client):
    schema = {"properties": {"where": {"type": "string", "x-mcp-header": "Where"}}}
    mismatch = json.dumps({"error": {"code": -32020, "message": "lacks a header"}})

    def script(h):
        if h.method == "tools/list":
            last = {"tools": [{"name": "né", "inputSchema": schema}]}
            return h.answer(last if "cursor" in h.message["params"] else {"nextCursor": ""})
        return h.answer({}) if h.headers["Mcp-Param-Where"] else h.reply(400, mismatch)

    server.script = script
    assert client.ask(name="né", arguments={"where": "north"}, **MODERN)["result"] == {}
    sent = server.sent("tools/call")[1]
    assert (sent["Mcp-Name"], sent["Mcp-Param-Where"]) == ("=?base64?bsOp?=", "north")
    assert client.ask(name="né", **MODERN)["error"]["code"] == -32020


def test_a_redirect_is_followed_within_the_origin_and_a_batch_is_split(server, client):
    batch = json.dumps([{"method": "notifications/message"}, {"id": 1, "result": {}}])
    moved = {"Location": "/mcp/"}
    server.script = lambda h: h.reply(200, batch) if h.path == "/mcp/" else h.reply(307, "", moved)
    assert ("method" in client.ask(), client.next()["result"]) == (True, {})


FAULTS = {
    "HTTP 401; sign in": lambda h: h.reply(401, h.path),
    "HTTP 405; check that the URL": lambda h: h.reply(405),
    "answered HTTP 500": lambda h: h.reply(500, h.path),
    "neither JSON nor events": lambda h: h.reply(200, "<html>", {"Content-Type": "text/html"}),
    "no answer in it": lambda h: h.reply(200, '{"id": 1.5, "result"'),
    "with no answer": lambda h: h.stream(event(id=True, result={}) + "data: noise\n\n"),
    "broke off its answer": lambda h: h.stream("id: 1\n\n"),
    "broke off the connection": lambda h: h.connection.shutdown(socket.SHUT_RDWR),
    "did not answer in HTTP": lambda h: h.wfile.write(h.path.encode() + b"\r\n"),
    "was silent for": lambda h: h.rfile.read(),
    "message of more than": lambda h: h.stream("data: " + "x" * 5000),
    "sent a message of more": lambda h: h.reply(200, " " * 5000),
    "redirected more than": lambda h: h.reply(308, "", {"Location": h.path}),
    "a redirect (HTTP 302)": lambda h: h.reply(302, "", {"Location": "/login"}),
    "redirected to http://localhost:": lambda h: h.reply(
        307, "", {"Location": f"http://localhost:{h.server.server_port}{h.path}"}
    ),
}


def test_each_fault_is_an_error_in_plain_words_and_the_next_call_works(server, client, monkeypatch):
    monkeypatch.setattr(bounds, "MESSAGE_BYTES", 4096)
    client.open()
    for words, fault in FAULTS.items():
        monkeypatch.setattr(bounds, "SILENCE", 0.05 if "silent" in words else 15)
        server.script = on_call(fault)
        error = client.ask()["error"]
        assert error["code"] == FAILED and words in error["message"], error
        assert CANARY not in error["message"]
        monkeypatch.setattr(bounds, "SILENCE", 15)
        assert client.ask("ping")["result"] == {}


def test_too_many_calls_are_refused_and_the_rest_answered_at_the_end(server, client, monkeypatch):
    monkeypatch.setattr(bounds, "IN_FLIGHT", 2)
    server.script = on_call(lambda h: h.rfile.read())
    for number in "ab":
        client.send(id=number, method="tools/call")
    assert "2 requests to answer" in client.ask()["error"]["message"]
    client.leave()
    assert {client.next()["id"] for _ in "ab"} == {"a", "b"}


def test_a_server_that_is_not_there():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        client = Client(f"http://127.0.0.1:{closed.getsockname()[1]}/")
        assert "could not be reached" in client.ask("initialize")["error"]["message"]
        client.leave()
