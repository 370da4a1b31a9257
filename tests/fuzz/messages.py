"""What crosses a broker, a gate or the monitor, and the manifests that say what may."""

import json
import re
import socket
import sys
from contextlib import suppress
from urllib.parse import urlsplit

from fuzz.registry import SAMPLES, THEN, target
from goosepen.base import wire
from goosepen.base.errors import Refused
from goosepen.helpers.broker import canonical
from goosepen.helpers.broker import wire as broker_wire
from goosepen.helpers.broker.arguments import Arguments, Denied
from goosepen.helpers.broker.mcp import Mcp
from goosepen.helpers.broker.native import Native
from goosepen.helpers.broker.remote.events import Events
from goosepen.helpers.gate import heads, hello, opening, socks
from goosepen.helpers.gate import wire as gate_wire
from goosepen.helpers.gate.exchange import Exchange
from goosepen.helpers.gate.masking import Mask
from goosepen.helpers.gate.refusal import Refusal
from goosepen.monitor import requests
from goosepen.plan.extensions import wording
from goosepen.policy import manifest, manifest_text
from goosepen.policy.hosts import Target
from goosepen.policy.model import READ, Rule
from goosepen.policy.plans import Changes, Entry
from support.mcp_link import META, configured, line, notice, request, result, tool

HOST = Target("a.test", 80)
RULES = configured(
    '[tools]\ndeny = ["no"]\nask = ["ask"]\n[client]\nroots = true\n'
    '[[arguments]]\nschemes = ["https", "file"]\nhosts = ["a.test"]\npaths = ["/ok"]\n'
    '[[arguments]]\nnames = ["ref"]\nallow = ["a*"]\ndeny = ["*b"]\n',
    origins=("caller",),
    caller="caller",
)


def talk(*steps):
    """A line is from the client (C) or the server (S), a yes (Y), a no (N), or the alarm."""
    return b"".join(who.encode() + line(what) for who, what in steps)


def call(id, name, **more):
    return request(id, "tools/call", name=name, arguments={"url": "https://a.test"}, **more)


TOOLS = [
    tool("ok", inputSchema={"properties": {"x": {"format": "uri"}}}),
    {"name": "no"},
    {"name": "ask"},
]
LISTED = (("C", request(0, "tools/list")), ("S", result(0, tools=TOOLS)))
MODERN = {f"{META}protocolVersion": "2026-07-28", f"{META}clientCapabilities": {"sampling": {}}}
CONVERSATIONS = (
    talk(
        ("C", request(9, "initialize", capabilities={"roots": {}})),
        ("S", result(9, protocolVersion="2025-03-26", instructions="Hi\u200b")),
        *LISTED,
        ("C", [call(1, "ok"), call(2, "no"), request(3, "ping")]),
        ("S", [result(1), result("3")]),
    ),
    talk(
        ("C", call(1, "ask", _meta=MODERN)),
        ("S", result("goosepen-1", tools=[], nextCursor="")),
        ("S", result("goosepen-2", tools=TOOLS)),
        ("Y", 3),
        (
            "S",
            result(1, resultType="input_required", inputRequests={"a": {"method": "roots/list"}}),
        ),
        ("C", call(2, "ask", inputResponses={"a": {}})),
    ),
    talk(
        *LISTED,
        ("C", call(1, "ok", task={}, _meta={"progressToken": 1})),
        ("S", notice("progress", progressToken=1)),
        ("S", b"log " + line(result(1, task={"taskId": "t"}))),
        ("W", 0),
        ("C", call(2, "ask")),
        ("N", 1),
        ("C", notice("cancelled", requestId=2)),
    ),
    talk(
        ("S", request(1, "roots/list")),
        ("C", {"jsonrpc": "2.0", "id": 1, "error": {"code": -32700, "message": "", "data": 1}}),
        ("S", request(2, "sampling/createMessage")),
        ("C", request(3, "subscriptions/listen", notifications={"resourceSubscriptions": ["a:b"]})),
        ("S", notice("tools/list_changed", _meta={f"{META}subscriptionId": 3})),
        ("C", request(4, "resources/read", uri="file:///ok/a")),
        ("S", {"jsonrpc": "2.0", "id": 4, "error": {"code": -32021, "message": ""}}),
        ("C", request(5, "prompts/get", name="p", arguments={"ref": "a"})),
    ),
)


@target(*CONVERSATIONS)
def mcp(data):
    core = Mcp(RULES)
    for step in data.split(b"\n"):
        who, rest = step[:1], step[1:]
        if who in (b"C", b"S"):
            (core.from_client if who == b"C" else core.from_server)(rest + b"\n")
        elif who in (b"Y", b"N"):
            fields = {"number": rest.decode("latin-1"), "reason": "no"}
            core.from_journal("allow" if who == b"Y" else "deny", fields)
        else:
            for _ in range(4):
                core.woken()
    broker_wire.Reader().feed(b"".join(core.to_journal))
    for message in _messages(core.to_server):
        if message.get("method") == "tools/call":
            name = message["params"]["name"]
            assert name != "no" and (name != "ask" or b"Y" in data)
    for message in _messages(core.to_client):
        assert message.get("method") != "sampling/createMessage"
    core.from_client(line(request("\x7f" * 99, "ping")))
    core.from_server(line(result("\x7f" * 99)))
    assert json.loads(core.to_client[-1]) == result("\x7f" * 99)


def _messages(lines):
    for each in map(bytes, lines):
        assert re.fullmatch(rb"[ -~]+\n", each)
        value = canonical.parse(each)
        assert canonical.line(canonical.parse(bytes(canonical.LargeLine(value, each)))) == each
        yield from value if isinstance(value, list) else [value]


ARGUMENTS = Arguments(RULES)


@target(
    *(b"https://u:p@a.test:443/x?y#z", b"https://[::1]:8/", b"file://localhost/ok/a%20b"),
    *(b"/ok/a/../b", b'[{"path": "/ok", "ref": ["a", 1.5], "n": "{}"}]', "\uff46ile:/x".encode()),
)
def arguments(data):
    text = data.decode(errors="replace")
    for value in ({"path": text}, {"ref": text}, {"other": text}, {text: text}):
        with suppress(Denied):
            ARGUMENTS.check(value)
    with suppress(Denied):
        ARGUMENTS.check_resource(text)
    with suppress(Denied):
        ARGUMENTS.check({"url": text})
        if text.lower().startswith("https:") and "[" not in text:
            assert urlsplit(text).hostname.rstrip(".") == "a.test"


def frame(body):
    return len(body).to_bytes(4, sys.byteorder) + body


@target(frame(b'{"url":"https://a.test","n":[1.5,"\\u00e9"]}') + frame(b'"file:///x"'), b"text")
def native(data):
    core = Native(RULES)
    for feed in (core.from_client, core.from_server):
        for part in (data[:7], data[7:], frame(data)):
            feed(part)
    broker_wire.Reader().feed(b"".join(core.to_journal))
    for each in core.to_client + core.to_server:
        assert frame(each[4:]) == each
        canonical.parse(each[4:])


@target(b"\xef\xbb\xbf: hi\r\nid: 1\rretry: 50\nevent: message\ndata: {\ndata:}\r\n\r\ndata\n\n")
def event_stream(data):
    whole, cut = Events(), Events()
    pieces = (data[at : at + 3] for at in range(0, len(data), 3))
    assert list(whole.feed(data)) == [event for piece in pieces for event in cut.feed(piece)]


@target(
    b"GET http://a.test/x?\xc3\xa9 HTTP/1.1\r\nHost: a.test\r\n\r\n"
    + THEN
    + b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n8\r\ncanaries\r\n0\r\nA: b\r\n\r\n",
    b"POST / HTTP/1.1\r\nHost: a.test:80\r\nExpect: 100-continue\r\nTransfer-Encoding: chunked\r\n"
    b"\r\n1;x\r\na\r\n0\r\n\r\n"
    + THEN
    + b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 204 canaries\r\nContent-Length: 0\r\n\r\n",
    b"PUT /x HTTP/1.0\r\nContent-Length: 1\r\nConnection: close\r\n\r\na"
    + THEN
    + b"HTTP/1.0 200 OK\r\n\r\nbody",
    b"GET / HTTP/1.1\r\nHost: a.test\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
    + THEN
    + b"HTTP/1.1 101 Go\r\nUpgrade: websocket\r\n\r\nx",
    b"CONNECT [::1]:443 HTTP/1.1\r\nHost: [::1]:443\r\n\r\n",
)
def gate_http(data):
    sent, _, answer = data.partition(THEN)
    try:
        if (length := heads.request_length(sent)) is None:
            return
        head = heads.Head(sent[:length])
        head.check_host(HOST)
        if head.is_connect:
            return
        exchange = Exchange(head, Mask([b"canaries"]))
        onward = exchange.start(head.path, head.onward(HOST))
        if sent[length:]:
            exchange.from_client(sent[length:])
        shown = exchange.from_server(answer)
        if answer and not exchange.answered:
            shown += exchange.from_server(b"")
    except Refusal as refusal:
        assert heads.answer(refusal).count(b"\r") == 5
        return
    assert b"canaries" not in shown
    assert onward.lower().partition(b"\r\n\r\n")[0].count(b"\nhost:") == 1


def sized(width, content):
    return len(content).to_bytes(width) + content


SERVER_NAME = b"\0\0" + sized(2, sized(2, b"\0" + sized(2, b"a.test")))
HELLO = b"\1" + sized(
    3, b"\3\3" + bytes(33) + sized(2, b"\x13\1") + b"\1\0" + sized(2, SERVER_NAME)
)


@target(
    b"\x16\3\1" + sized(2, HELLO),
    b"\x16\3\1" + sized(2, HELLO[:2]) + b"\x16\3\3" + sized(2, HELLO[2:]),
    *(socks.request(Target(host, 443)) for host in ("a.test", "127.0.0.1", "::1")),
    *(b"\5\2\0\2", b"SSH-2.0-x\r\n", b"GET / HTTP/1.1\r\n"),
)
def gate_tunnels(data):
    opening.protocol(data, 443)
    opening.protocol(data, 5432)
    for whole in (data, b"\x16\3\1" + sized(2, b"\1" + sized(3, data[9:]))):
        with suppress(Refusal):
            if body := hello.assemble(whole):
                hello.check(body, HOST)
                assert b"a.test" in body.lower()
    if length := socks.greeting_length(data):
        socks.choose_method(data[:length])
    with suppress(Refusal):
        if length := socks.message_length(data):
            found = socks.target_of(data[:length])
            assert socks.target_of(socks.request(found)) == found


@target(
    *(b"shell echo \xc3\xa9", b"extension notes"),
    gate_wire.encode("closed", host="a.test", port=443, sent=1, reason="why"),
    broker_wire.encode("pin", kind="tool", name="a", digest="0" * 64, text="a\nb"),
    broker_wire.encode("ask", number=1, tool="a", arguments="{}")
    + wire.frame("dropped", "server", "why"),
)
def reports(data):
    """What the shim sends to the monitor, and the gate and the broker to the journal."""
    with socket.socket(socket.AF_UNIX) as unconnected:
        for count in (1, 4):
            with suppress(requests.BadRequest):
                verb, text = requests.parse(data, [unconnected.fileno()] * count, ["notes"])
                assert (verb, count) == ("shell", 1) or (verb, text, count) == (
                    "extension",
                    "notes",
                    4,
                )
    for reader in (gate_wire.Reader(), broker_wire.Reader()):
        with suppress(ValueError):
            for _, fields in reader.feed(data):
                assert all(str(each).replace("\n", "").isprintable() for each in fields.values())


@target(
    wire.frame("say", ["a\u00e9\udc80"], None, True, -1, 1.5, {"a": b"\xff"}, frozenset("a")),
    wire.frame("ready", Changes((Rule(READ, "/a", "why"),), ("/b",), {"/c": "/d"}, "/", ""), "{}"),
    wire.frame("show", [Entry("/a", (1, 2, 3), copy=b"x")], descriptors=2) + wire.frame("done"),
)
def messages(data):
    """What any helper or pen sends to the monitor."""
    imported = set(sys.modules)
    try:
        whole = wire.Reader().feed(data, range(3))
    except ValueError:
        return
    finally:
        assert set(sys.modules) == imported
    cut = wire.Reader()
    pieces = [
        cut.feed(b"", range(3)),
        *(cut.feed(data[at : at + 3]) for at in range(0, len(data), 3)),
    ]
    assert repr(whole) == repr([message for piece in pieces for message in piece])
    taken = [fd for _, _, fds in whole for fd in fds]
    assert taken == [*range(len(taken))] and all(type(kind) is str for kind, _, _ in whole)


@target(
    *((SAMPLES / "v1" / name).read_bytes() for name in ("manifest.toml", "manifest-rules.toml")),
    b'command = ["a"]\nprotocol = "native-messaging"\norigins = ["chrome-extension://a/"]\n',
    b'command = ["a"]\n[process]\ncpus = 0.5\nmemory = 2e9\ntimeout = "1ms"\n',
    b'command = ["a"]\n[secrets]\nA = { hosts = ["[::1]:8"] }\n[network]\nhosts = "@npm"\n',
    b'command = ["a"]\n[network]\nhosts = ["a.test/v1/*:GET,POST", "a.test/me/app:push=x/*"]\n'
    b'[tools]\nreads = ["get_*"]\neffects = ["b"]\ntrusted = ["c"]\n',
)
def manifests(data):
    try:
        first = manifest.parse(data, "m.toml")
    except Refused as error:
        assert str(error).startswith("m.toml")
        return
    written = manifest_text.render(first)
    second = manifest.parse(written, "m.toml")
    assert wording.in_full(second, {}) == wording.in_full(first, {})
    assert manifest_text.render(second) == written
