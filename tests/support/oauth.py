"""Signing in to the server in sdk_oauth.py, and an MCP client to use that with."""

import itertools
import json
import subprocess
import urllib.request
from pathlib import Path

import pytest

from support.sandbox import GOOSEPEN, TOOLS, need

SDK_PYTHON = TOOLS / "servers/python/bin/python"
BROWSER = {"BROWSER": "curl -sL -o /dev/null %s"}
SIGNED_IN = f"read offline_access: {'*' * 64}"  # the gate has masked the token
ADVICE = "run `goosepen ext login far`"


class Sdk:
    def __init__(self, port):
        self.top = f"http://127.0.0.1:{port}"
        self.url = f"{self.top}/mcp"

    def set(self, **settings):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"{self.top}/control", json.dumps(settings).encode(), 30) as answer:
            return json.load(answer)

    @property
    def seen(self):
        return self.set()["seen"]

    def tokens_in(self, text):
        return [token for token in self.set()["issued"] if token in text]


@pytest.fixture(scope="session")
def _sdk():
    need(SDK_PYTHON.exists(), "the reference servers")
    command = [SDK_PYTHON, "-I", Path(__file__).with_name("sdk_oauth.py")]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            yield Sdk(int(process.stdout.readline()))
        finally:
            process.kill()


@pytest.fixture
def sdk(_sdk):
    _sdk.set(reset=True)
    return _sdk


def manifest(box, url, name="far"):
    box.file(box.home / f".config/goosepen/extensions/{name}.toml", f'url = "{url}"\n')


def login(box, *flags, name="far", env=None):
    return box.goosepen("ext", "login", name, *flags, env=BROWSER | (env or {}))


def stored(box, name="far"):
    return box.home / f".local/share/goosepen/logins/{name}/login.json"


def journal(box):
    return "".join(p.read_text() for p in (box.home / ".local/state/goosepen").rglob("*.jsonl"))


def age(box, seconds):
    """As if so much time had passed."""
    document = json.loads(stored(box).read_text())
    login = document["login"]
    for table, key in (*((login["tokens"], k) for k in ("received", "expires")), (login, "tried")):
        table[key] -= seconds * bool(table[key])
    stored(box).write_text(json.dumps(document))


class Session:
    """`ext run`, in the era that has no handshake."""

    def __init__(self, box, name="far", program=GOOSEPEN, **more):
        self.process = box.start([program, "ext", "run", name], stdin=subprocess.PIPE, **more)
        self._ids = itertools.count(1)

    def send(self, tool):
        meta = {"protocolVersion": "2026-07-28", "clientCapabilities": {}}
        meta = {f"io.modelcontextprotocol/{key}": value for key, value in meta.items()}
        params = {"name": tool, "arguments": {}, "_meta": meta} if tool else {"_meta": meta}
        request = {"id": next(self._ids), "method": "tools/call" if tool else "tools/list"}
        print(json.dumps({"jsonrpc": "2.0", "params": params} | request), file=self.process.stdin)
        self.process.stdin.flush()

    def answer(self):
        reply = json.loads(self.process.stdout.readline())
        if "error" in reply:
            return reply["error"]["message"]
        return reply["result"].get("content", [{"text": "listed"}])[0]["text"]

    def call(self, tool="whoami"):
        """With no tool, it lists them."""
        self.send(tool)
        return self.answer()

    def end(self):
        """What the person is told."""
        return self.process.communicate(timeout=30)[1]
