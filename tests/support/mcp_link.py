"""The broker's MCP core, with a test playing its client, its server and its host."""

import json

from goosepen.base.wire import dumps, loads
from goosepen.helpers.broker import settings, wire
from goosepen.helpers.broker.mcp import Mcp
from goosepen.policy import hosts, manifest

HANDSHAKES = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
STATELESS = "2026-07-28"
REVISIONS = (*HANDSHAKES, STATELESS)
META = "io.modelcontextprotocol/"


def configured(rules="", **more):
    parsed = manifest.parse(f'command = ["server"]\n{rules}'.encode(), "m.toml")
    more["hosts"] = tuple(hosts.parse(text, "m.toml") for text in parsed.options.hosts or ())
    made = settings.of_manifest("ext", parsed, lambda text, _: text).replace(**more)
    return loads(dumps(made))


def request(id, method, **params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def notice(method, **params):
    return {"jsonrpc": "2.0", "method": f"notifications/{method}", "params": params}


def result(id, **members):
    return {"jsonrpc": "2.0", "id": id, "result": members}


def tool(name, description="Does it.", **more):
    return {"name": name, "description": description, "inputSchema": {"type": "object"}, **more}


def line(message):
    if isinstance(message, bytes):
        return message
    return json.dumps(message, ensure_ascii=False).encode() + b"\n"


def error_of(replies, id):
    """The code and the text of the only reply."""
    [reply] = replies
    assert reply["id"] == id
    return reply["error"]["code"], reply["error"]["message"]


class Link:
    """`client`, `server` and `host` each send, and return what then goes to (client, server)."""

    def __init__(self, rules="", revision="2025-11-25", **more):
        self.given = configured(rules, **more)
        self.core, self.revision = Mcp(self.given), revision
        self.events, self._reader = [], wire.Reader()
        self.explanation = ""  # that the journal gives for each call that fails

    def client(self, *messages):
        self.core.from_client(b"".join(map(line, messages)))
        return self.output()

    def server(self, *messages):
        self.core.from_server(b"".join(map(line, messages)))
        return self.output()

    def host(self, kind, **fields):
        self.core.from_journal(kind, fields)
        return self.output()

    def wait(self):
        """Until the core has no alarm."""
        for _ in range(100):
            if self.core.alarm is None:
                return self.output()
            self.core.alarm = None
            self.core.woken()
        raise AssertionError("the alarm never stops")

    def output(self):
        for kind, fields in self._reader.feed(b"".join(self.core.to_journal)):
            if kind == "erred":
                self.core.from_journal("explained", fields | {"text": self.explanation})
            else:
                self.events.append((kind, fields))
        self.core.to_journal.clear()
        return _taken(self.core.to_client), _taken(self.core.to_server)

    def told(self, kind):
        return [fields for each, fields in self.events if each == kind]

    def request(self, id, method, capabilities=None, **params):
        if self.revision == STATELESS:
            params["_meta"] = params.get("_meta", {}) | {
                f"{META}protocolVersion": STATELESS,
                f"{META}clientCapabilities": capabilities or {},
            }
        elif method == "initialize":
            params |= {"protocolVersion": self.revision, "capabilities": capabilities or {}}
        return request(id, method, **params)

    def call(self, id, name, arguments=None, **params):
        return self.request(id, "tools/call", name=name, arguments=arguments or {}, **params)

    def greeting(self, capabilities=None):
        method = "server/discover" if self.revision == STATELESS else "initialize"
        return self.request("hello", method, capabilities)

    def greet(self, **members):
        """The result that the client gets."""
        self.client(self.greeting())
        if self.revision != STATELESS:
            members["protocolVersion"] = self.revision
        [reply], _ = self.server(result("hello", **members))
        return reply["result"]

    def list(self, *tools):
        """The names that the client gets."""
        self.client(self.request("list", "tools/list"))
        tools = [tool(each) if isinstance(each, str) else each for each in tools]
        [reply], _ = self.server(result("list", tools=tools))
        return [each["name"] for each in reply["result"]["tools"]]

    def started(self, *tools):
        self.greet()
        self.list(*tools)
        return self

    def again(self, rules="", approving=False):
        """The next session, with the pins that the host would have kept."""
        seen = self.told("pin") + (self.told("withheld") if approving else [])
        pins = (*self.given.pins, *(settings.Pin(**each) for each in seen))
        listed = self.given.listed or bool(self.told("listed"))
        surveyed = (*self.given.surveyed, *(each["listing"] for each in self.told("surveyed")))
        return Link(rules, self.revision, pins=pins, listed=listed, surveyed=surveyed)

    def passes(self, id, name, **arguments):
        """Checks that a call and its answer get through unchanged."""
        call, answer = self.call(id, name, arguments), result(id, content=[])
        assert self.client(call) == ([], [call])
        assert self.server(answer) == ([answer], [])


def _taken(lines):
    lines[:] = map(bytes, lines)
    for each in lines:
        assert each.endswith(b"\n") and each.isascii() and each[:-1].decode().isprintable()
    messages = [json.loads(each) for each in lines]
    lines.clear()
    return messages
