import json
import subprocess
from pathlib import Path

import pytest

from support.sandbox import GOOSEPEN, process_named

SERVER = (Path(__file__).parent / "server.py").read_text()


class Own:
    """The server of these tests, under a manifest."""

    def __init__(self, box, name="own"):
        self.box, self.name = box, name
        self._offer = box.home / f"offers/{name}.json"
        script = box.file(box.home / "code/server.py", SERVER)
        self.command = ["/usr/bin/python3", "-IS", str(script), str(self._offer)]
        self.offer(**dict.fromkeys(("get", "wipe", "leak", "noise", "large"), "Does it."))
        self.manifest()

    def another(self, name):
        return Own(self.box, name)

    def offer(self, says="Be brief.", app=None, **tools):
        self.box.file(self._offer, json.dumps({"says": says, "app": app, "tools": tools}))

    def manifest(self, rest=""):
        text = f'command = {json.dumps(self.command)}\n[files]\nread = ["~/offers"]\n{rest}\n'
        self.box.file(self.box.home / f".config/goosepen/extensions/{self.name}.toml", text)

    def start(self, command=None, **more):
        command = command or [GOOSEPEN, "ext", "run", self.name]
        return Client(self.box.start(command, stdin=subprocess.PIPE, **more))

    def ext(self, verb, *more):
        return self.box.goosepen("ext", verb, self.name, *more)

    def journal(self, *kinds):
        """Of the latest session."""
        latest = max((self.box.home / ".local/state/goosepen/journal").glob("*.jsonl"))
        records = map(json.loads, latest.read_text().split("\n")[:-1])
        return [record for record in records if record["kind"] in kinds]


class Client:
    def __init__(self, process):
        self.process, self.id = process, 0
        about = {"capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
        self.greeting = self.request("initialize", protocolVersion="2025-11-25", **about)["result"]

    def write(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.process.stdin, flush=True)

    def send(self, method, **params):
        self.id += 1
        self.write(id=self.id, method=method, params=params)

    def receive(self):
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        return json.loads(line)

    def request(self, method, **params):
        self.send(method, **params)
        return self.receive()

    def tools(self):
        return [tool["name"] for tool in self.request("tools/list")["result"]["tools"]]

    def begin(self, tool, **arguments):
        self.send("tools/call", name=tool, arguments=arguments)

    def text(self):
        reply = self.receive()
        return reply["error"]["message"] if "error" in reply else _text(reply["result"])

    def call(self, tool, **arguments):
        self.begin(tool, **arguments)
        return self.text()

    def end(self, status=0):
        """Returns its stderr."""
        said = self.process.communicate(timeout=60)[1]
        assert self.process.returncode == status, said
        return said

    def child(self, name):
        """The folder in /proc of the session's helper of that name."""
        return Path("/proc", str(process_named(self.process.pid, name)))


def _text(result):
    return result["content"][0]["text"]


@pytest.fixture
def own(user_box):
    return Own(user_box)


@pytest.fixture
def anyones(box):
    """The same, for the unprivileged user and for root."""
    return Own(box)


@pytest.fixture(params=["linux", "landlock"])
def method(request):
    return request.param
