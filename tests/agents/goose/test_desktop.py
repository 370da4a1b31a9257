"""`goosepen desktop`, with the real Goose, and a client of our own in Desktop's place."""

import json
import socket

from support.goose import KEY
from support.model import call, shell
from support.sandbox import GOOSEPEN, PYTHON, wait_for

# As Desktop does, it asks for /status with the key, and then speaks ACP over a WebSocket.
CLIENT = r"""
import hashlib, http.client, json, os, ssl, sys

url, key = os.environ["GOOSE_EXTERNAL_BACKEND_URL"], os.environ["GOOSE_SERVER__SECRET_KEY"]

def connect():
    pinned_later = ssl._create_unverified_context()
    line = http.client.HTTPSConnection(url[8:], timeout=60, context=pinned_later)
    line.connect()
    return line

def upgrade(token):
    tls = connect().sock
    tls.sendall(
        f"GET /acp?token={token} HTTP/1.1\r\nHost: {url[8:]}\r\nConnection: Upgrade\r\n"
        "Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
        f"Sec-WebSocket-Key: {'A' * 22}==\r\n\r\n".encode()
    )
    stream = tls.makefile("rb")
    status = int(stream.readline().split()[1])
    http.client.parse_headers(stream)
    return status, tls, stream

def ask(number, method, **params):
    text = json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params})
    text = text.ljust(126).encode()
    tls.sendall(b"\x81\xfe" + len(text).to_bytes(2) + bytes(4) + text)
    while True:
        kind, size = stream.read(2)
        size = size if size < 126 else int.from_bytes(stream.read(2 if size == 126 else 8))
        body = stream.read(size)
        if kind == 0x81 and json.loads(body).get("id") == number:
            return json.loads(body)["result"]

line = connect()
seen = {"fingerprint": hashlib.sha256(line.sock.getpeercert(True)).digest().hex(":").upper()}
line.request("GET", "/status", headers={"X-Secret-Key": key})
seen |= {"status": line.getresponse().status, "stranger": upgrade("wrong")[0], "key": key}
_, tls, stream = upgrade(key)
ask(1, "initialize", protocolVersion=1, clientCapabilities={})
session = ask(2, "session/new", cwd=os.getcwd(), mcpServers=[])["sessionId"]
ask(3, "session/prompt", sessionId=session, prompt=[{"type": "text", "text": "go"}])
with open(sys.argv[1], "w") as file:
    print(json.dumps(seen), file=file)
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def settings(box, *flags):
    lines = box.must([GOOSEPEN, "desktop", "--settings", *flags]).splitlines()
    return {name: value.strip() for name, _, value in (line.partition("  ") for line in lines)}


def test_desktop_is_started_with_a_confined_backend_that_keeps_its_certificate(goose):
    flag = "--sandbox-profile=restrictive-closed"
    box, port, result = goose.box, free_port(), goose.box.outside / "result"
    printed, own = settings(box, "--port", port), box.home / ".local/share/goosepen/desktop"
    box.file("bin/sh", '#!/bin/sh\n: > planted; exec /bin/sh "$@"\n', 0o755)
    goose.model.script(
        call("write", path=str(box.outside / "made"), content="a"),
        shell(f"echo in > made; env; cat {own}/* /run/goosepen/tls/*"),
    )
    command = [GOOSEPEN, "desktop", "--port", port, flag, "--", PYTHON, "-c", CLIENT, result]
    backend = box.start(command, env={"PATH": f"{box.project}/bin:{box.env['PATH']}"})
    wait_for(lambda: backend.poll() is not None or (result.exists() and result.read_text()), 60)
    assert backend.poll() is None, backend.stderr.read()
    assert json.loads(result.read_text()) == {
        "fingerprint": printed["Certificate fingerprint"],
        "key": printed["Secret key"],
        "status": 200,
        "stranger": 401,
    }
    assert (box.project / "made").exists() and not (box.outside / "made").exists()
    assert not any(word in goose.model.heard for word in (KEY, printed["Secret key"], "PRIVATE"))
    assert not (box.project / "planted").exists()
    assert f"cannot use port {port}" in box.goosepen("desktop", "--port", port).stderr
    backend.terminate()
    assert printed["Secret key"] not in "".join(backend.communicate())
    assert settings(box, "--port", port) == printed


def test_a_damaged_certificate_is_named(user_box):
    settings(user_box)
    (user_box.home / ".local/share/goosepen/desktop/key.pem").write_text("cut")
    done = user_box.goosepen("desktop")
    assert done.returncode == 125 and "remove it to get a new key" in done.stderr
