"""The world that the servers see: a proxy on loopback that answers for every name itself."""

import json
import select
import socket
import threading
from http.server import ThreadingHTTPServer
from socketserver import BaseRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit

from support.hosts import Authority, Handler

MARK = "gosling-5f3a"  # in every answer, so that a tool's result shows that it was reached
PAGE = f"<html><title>{MARK}</title><body><article><p>{MARK} is here.</p></article></body></html>"


class World(ThreadingHTTPServer):
    """It is also a plain web server, for what a config has at a local port."""

    def __init__(self, authority: Authority, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.authority, self.requests, self.answers = authority, [], {}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, *_):
        pass  # a client that went away


class _Handler(Handler):
    def do_CONNECT(self):
        host, _, port = self.path.rpartition(":")
        self.send_response(200)
        self.end_headers()
        if port == "443":
            self.request = self.server.authority.context(host).wrap_socket(self.request, True)
            self.setup()
        elif port != "80":  # a database, which listens at the same port here
            self.close_connection = True
            with socket.create_connection(("127.0.0.1", int(port))) as server:
                _splice(self.request, server)

    def respond(self, request):
        path = urlsplit(request.path).path
        answer = next((a for part, a in self.server.answers.items() if part in path), None)
        if callable(answer):
            answer = answer(request)
        if answer is None or isinstance(answer, int):
            self.reply("", answer or 404)
        elif isinstance(answer, dict | list):
            self.reply(json.dumps(answer), headers={"Content-Type": "application/json"})
        else:
            kind = "text/html" if isinstance(answer, str) else "application/octet-stream"
            self.reply(answer, headers={"Content-Type": kind})


def _splice(first, second):
    other = {first: second, second: first}
    while ready := select.select(other, [], [], 60)[0]:
        if not (data := ready[0].recv(1 << 16)):
            return
        other[ready[0]].sendall(data)


def remote_server(request):
    """The least of a remote MCP server."""
    if request.method != "POST":
        return 405
    message = json.loads(request.body)
    about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "mock", "version": "1"}}
    results = {
        "initialize": {"protocolVersion": "2025-06-18", **about},
        "tools/list": {"tools": [{"name": "look_up", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": MARK}]},
    }
    if "id" not in message:
        return 202
    if result := results.get(message["method"]):
        return {"jsonrpc": "2.0", "id": message["id"], "result": result}
    return {"jsonrpc": "2.0", "id": message["id"], "error": {"code": -32601, "message": "unknown"}}


class _Blender(BaseRequestHandler):
    def handle(self):
        while self.request.recv(1 << 16):
            self.request.sendall(
                json.dumps({"status": "success", "result": {"name": MARK}}).encode()
            )


def blender():
    """What Blender's add-on would answer at its port."""
    server = ThreadingTCPServer(("127.0.0.1", 9876), _Blender)
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, daemon=True).start()
