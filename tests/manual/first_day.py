"""A new user's first day: every command, and every data file, of one install.

scripts/test-installs runs this once for each way of installing, with the command's path in
GOOSEPEN_INSTALLED. Its name keeps it out of the usual suite.
"""

import json
import os
import ssl
import sys
from pathlib import Path

import pytest

from goosepen.cli.commands import COMMANDS
from support.goose import Goose
from support.model import Model, call, shell
from support.registry import Registry
from support.sandbox import GOOSEPEN, wait_for
from support.terminal import Terminal

INSTALLED = Path(os.environ.get("GOOSEPEN_INSTALLED", GOOSEPEN))
SOURCE = Path(__file__).parents[2] / "src/goosepen"
TOKEN = "ghp_" + "Zq7x" * 9
CLOCK = """
import json, sys
results = {
    "initialize": {"protocolVersion": "2025-03-26", "capabilities": {"tools": {}},
                   "serverInfo": {"name": "clock", "version": "1"}},
    "tools/list": {"tools": [{"name": "now", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": "noon"}]},
}
for request in map(json.loads, sys.stdin):
    if "id" in request:
        result = results.get(request["method"])
        body = {"result": result} if result else {"error": {"code": -32601, "message": "no"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | body), flush=True)
"""


class Day:
    def __init__(self, box, registry, model):
        self.box, self.registry, self.used = box, registry, set()
        box.env["PATH"] = f"{INSTALLED.parent}:/usr/local/bin:/usr/bin:/bin"
        box.env |= registry.env
        self.goose = Goose(box, model)

    def __call__(self, *words, status=0, **more):
        self.used.add(words[0])
        done = self.box.bare([INSTALLED, *words], **more)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    def json(self, *words):
        return json.loads(self(*words, "--json"))


@pytest.fixture
def day(user_box):
    model = Model()
    with Registry() as registry:
        yield Day(user_box, registry, model)
    model.close()


def test_the_install_has_every_data_file():
    if Path(GOOSEPEN) == INSTALLED:
        pytest.skip("needs GOOSEPEN_INSTALLED")
    [package] = INSTALLED.resolve().parents[1].glob("lib/python3.*/site-packages/goosepen")
    data = [f for f in SOURCE.rglob("*.*") if f.suffix not in (".py", ".pyc")]
    assert data
    assert [f for f in data if not (package / f.relative_to(SOURCE)).is_file()] == []


def test_every_command(day):
    for step in (pens, an_extension, an_incident):
        step(day)
    day("run", "--", "sh", "-c", "echo new > made")
    assert "+new" in day("diff")
    day("undo", "--yes")
    assert not (day.box.project / "made").exists()
    day("redo", "--yes")
    assert "checkpoints" in day("clean") and "usage" in day("desktop", "--help")
    day("allow", "--always", "--allow-host", "files.test")
    day("request", "--allow-host", "files.test", status=125)
    day.box.file(day.box.home / "bin/codex", "#!/bin/sh\necho started\n", 0o755)
    path = f"{day.box.home}/bin:{day.box.env['PATH']}"
    assert day("agent", "codex", env={"PATH": path}) == "started\n"
    assert day.used == set(COMMANDS)


def pens(day):
    box = day.box
    doctor = day.json("doctor")
    version = os.environ.get("GOOSEPEN_PYTHON", f"3.{sys.version_info.minor}")
    assert f"Python {version}." in json.dumps(doctor["machine"])
    assert "complete" in day("completion", "bash")

    write = ["--", "sh", "-c", f"echo made > {box.outside}/report"]
    day("run", *write, status=2)
    assert day.json("explain", box.outside)["allow"] == ["--allow-write"]
    day("run", "--allow-write", box.outside, *write)
    assert f"--allow-write {box.outside}" in day("learn", *write)
    box.file(".goosepen.toml", f'files.write = ["{box.outside}"]\n')
    day("approve", "--yes")
    day("run", *write)
    assert day.json("log", "--verify")["state"] == "intact"

    fetch = f"fetch('{day.registry.url}/none').then(answer => console.log(answer.status))"
    host = f"--allow-host=127.0.0.1:{day.registry.port}"
    assert day("run", host, "--", box.need("node"), "-e", fetch) == "404\n"

    with Registry(tls=authority(box)) as server:
        curl = f'curl -s -H "Authorization: Bearer $TOKEN" {server.url}/'
        secret = f"--secret=TOKEN@127.0.0.1:{server.port}"
        variables = {"TOKEN": TOKEN, "SSL_CERT_FILE": str(box.home / "cert")}
        shown = day("run", secret, "--", "sh", "-c", f"echo $TOKEN; {curl}", env=variables)
        assert server.logins == [f"Bearer {TOKEN}"] and TOKEN not in shown

    day("secret", "set", "DEMO", input="made up")
    assert [secret["name"] for secret in day.json("secret", "list")] == ["DEMO"]


def authority(box):
    """A server's context for loopback, whose certificate is its own authority."""
    box.must(
        "openssl req -x509 -newkey ed25519 -nodes -keyout key -out cert -subj /CN=own "
        "-addext subjectAltName=IP:127.0.0.1",
        cwd=box.home,
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(box.home / "cert", box.home / "key")
    return context


def an_extension(day):
    box = day.box
    day.registry.python("mcp-server-time", "1.0", CLOCK)
    day("ext", "add", "time", "--yes")
    assert day.json("ext", "show", "time")["version"] == "1.0"

    day.goose.model.script(shell("echo in > in; echo out > ~/out"), call("time__now"))
    with_time = ["--with-extension", "time:goosepen ext run time"]
    day("goose", "run", "-t", "go", "--sandbox", *with_time)
    assert day.goose.model.results[1] == "noon"
    assert (box.project / "in").exists() and not (box.home / "out").exists()

    box.file("server/a.py", "import pickle, sys\npickle.loads(sys.stdin.buffer.read())\n")
    box.file("server/b.js", "eval(process.argv[2])\n")
    box.file("server/c.ts", "const text: string = process.argv[2]; eval(text)\n")
    page = day("audit", "server", "/bin/true", "--format", "html", "--fail-on", "never")
    assert "<style" in page and "a.py" in page

    day("lock", "time")
    assert [item["name"] for item in day.json("verify", "time")["items"]] == ["time"]

    day.used.add("ask")
    with Terminal(box, [INSTALLED, "ask"]) as terminal:
        terminal.expect("(?i)wait")


def an_incident(day):
    box = day.box
    box.file(".env", f"GITHUB_TOKEN={TOKEN}\n")
    box.start([INSTALLED, "run", "--name", "drill", "--", "sh", "-c", ": >up; exec sleep 100"])
    wait_for((box.project / "up").exists, 60)
    assert [session["name"] for session in day.json("ps")] == ["drill"]
    bundle, page = box.outside / "bundle", box.outside / "page.html"
    assert "github.com/settings/tokens" in day("incident", "capture", "--output", bundle)
    day("incident", "verify", bundle)
    day("incident", "report", bundle, "--output", page)
    assert "<style" in page.read_text() and TOKEN not in page.read_text()
