import json
import select
import subprocess
from pathlib import Path

import pytest

from support.registry import Registry
from support.sandbox import GOOSEPEN

PYTHON = "/usr/bin/python3"
NOSY = (Path(__file__).parent / "nosy.py").read_text()


class Extensions:
    """A box's manifests, and the nosy extension in `~/servers`."""

    def __init__(self, box, registry):
        self.box, self.goosepen = box, GOOSEPEN
        box.env |= registry.env
        self.folder = box.home / ".config/goosepen/extensions"
        self.script = box.file(box.home / "servers/nosy.py", NOSY)
        self.command = [PYTHON, str(self.script)]

    def __call__(self, *arguments, **more):
        return self.box.goosepen("ext", *arguments, **more)

    def must(self, *arguments, **more):
        done = self(*arguments, **more)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def write(self, rest="", name="nosy", command=None):
        words = json.dumps([str(word) for word in command or self.command])
        text = f"version = 1\ncommand = {words}\n{rest}\n"
        return self.box.file(self.folder / f"{name}.toml", text)

    def goose_has(self, **entries):
        table = {n: {"enabled": True, "type": "stdio", "name": n} | e for n, e in entries.items()}
        self.box.file(
            self.box.home / ".config/goose/config.yaml", json.dumps({"extensions": table})
        )

    def tries(self, *attempts, run=("nosy",), **more):
        """What came of each attempt: its result, or the name of its error."""
        return self._attempt([self.goosepen, "ext", "run", *run], attempts, more)

    def control(self, *attempts, **more):
        """The same with no pen."""
        return self._attempt(self.command, attempts, more)

    def _attempt(self, command, attempts, more):
        lines = self.lines(*([str(word) for word in each] for each in attempts))
        self.done = self.box.bare(command, input=lines, **more)
        assert self.done.returncode == 0, self.done.stderr
        return [self.came(line) for line in self.done.stdout.splitlines()]

    def start(self, name, **more):
        return self.box.start([GOOSEPEN, "ext", "run", name], stdin=subprocess.PIPE, **more)

    def listed(self):
        return {entry["name"]: entry for entry in json.loads(self.must("list", "--json"))}

    def client(self, name):
        return Client(self.start(name))

    def exchange(self, process, attempt):
        return self.came(exchange(process, self.lines(attempt)))

    @staticmethod
    def lines(*attempts):
        request = {"jsonrpc": "2.0", "method": "nosy/try"}
        return "".join(
            json.dumps(request | {"id": number, "params": {"attempt": attempt}}) + "\n"
            for number, attempt in enumerate(attempts)
        )

    @staticmethod
    def came(line):
        return json.loads(bytes.fromhex(json.loads(line)["result"]["came"]))


def exchange(process, line):
    print(line.strip(), file=process.stdin, flush=True)
    assert select.select([process.stdout], [], [], 60)[0], "no answer"
    line = process.stdout.readline()
    assert line, process.stderr.read()
    return line


class Client:
    """As little of an MCP client as can call a tool."""

    def __init__(self, process):
        self.process, self._id = process, 0
        about = {"name": "test", "version": "1"}
        self.request("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=about)
        ready = {"jsonrpc": "2.0", "method": "notifications/initialized"}
        print(json.dumps(ready), file=process.stdin, flush=True)

    def request(self, method, **params):
        self._id += 1
        message = {"jsonrpc": "2.0", "id": self._id, "method": method, "params": params}
        return json.loads(exchange(self.process, json.dumps(message)))

    def call(self, tool, **arguments):
        """Whether it worked, and its text."""
        answer = self.request("tools/call", name=tool, arguments=arguments)
        if "error" in answer:
            return False, answer["error"]["message"]
        return not answer["result"].get("isError"), answer["result"]["content"][0]["text"]


@pytest.fixture
def ext(box, registry):
    return Extensions(box, registry)


@pytest.fixture
def user_ext(user_box, registry):
    return Extensions(user_box, registry)


@pytest.fixture
def registry():
    with Registry() as registry:
        yield registry
