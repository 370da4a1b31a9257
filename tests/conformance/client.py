"""A stdio client for the client scenarios: client.py URL. All of its HTTP is the relay's."""

import itertools
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

GOOSEPEN = Path(sys.executable).parent / "goosepen"
CONTEXT = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
META = "io.modelcontextprotocol/"
GRANTS = "[client]\nsampling = true\nelicitation = true\nroots = true\n"
ABOUT = {"name": "scenarios", "version": "1"}
CAPABILITIES = {"elicitation": {}, "sampling": {}, "roots": {}}


class Client:
    def __init__(self, name, version):
        command = [GOOSEPEN, "ext", "run", name]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.version, self.modern, self.ids = version, version >= "2026", itertools.count(1)
        self.sign_ins = 3  # that its user has the patience for

    def send(self, **message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()

    def ask(self, method, **params):
        if self.modern:
            meta = {"protocolVersion": self.version, "clientInfo": ABOUT}
            meta["clientCapabilities"] = CAPABILITIES
            params["_meta"] = {META + key: value for key, value in meta.items()}
        self.send(id=next(self.ids), method=method, params=params)
        for message in map(json.loads, self.process.stdout):
            advice = re.search("`goosepen (ext login .*)`", str(message.get("error")))
            if advice and self.sign_ins:
                self.sign_ins -= 1
                sign_in(shlex.split(advice[1]))
                return self.ask(method, **params)
            if "method" not in message:
                return message.get("result", {})
            if "id" in message:
                self.send(id=message["id"], result=filled(message))
        sys.exit("goosepen ended")

    def call(self, name, arguments):
        result = self.ask("tools/call", name=name, arguments=arguments)
        if result.get("resultType") == "input_required":
            again = {"inputResponses": {k: filled(v) for k, v in result["inputRequests"].items()}}
            again |= {key: result[key] for key in ("requestState",) if key in result}
            self.ask("tools/call", name=name, arguments=arguments, **again)


def sign_in(words):
    """As a user who does what goosepen says. The authorization server has a port of its own."""
    env = os.environ | {"BROWSER": "curl -sL -o /dev/null %s"}
    if "client_id" in CONTEXT:
        words += ["--client-id", CONTEXT["client_id"], "--client-secret", "PIN"]
        env["PIN"] = CONTEXT["client_secret"]
    for _ in range(2):
        done = subprocess.run([GOOSEPEN, *words], env=env, stderr=subprocess.PIPE, text=True)
        if done.returncode == 0:
            return
        if not (flag := re.search(r"--allow-host localhost:\d+$", done.stderr)):
            break
        words += flag[0].split()
    sys.exit(done.stderr)


def filled(request):
    properties = request["params"].get("requestedSchema", {}).get("properties", {})
    content = {name: each.get("default", True) for name, each in properties.items()}
    return {"action": "accept", "content": content}


def main(url):
    name = f"scenario-{os.getpid()}"
    manifest = Path.home() / f".config/goosepen/extensions/{name}.toml"
    manifest.write_text(f'url = "{url}"\n{GRANTS}')
    client = Client(name, os.environ["MCP_CONFORMANCE_PROTOCOL_VERSION"])
    if client.modern:  # a scenario may refuse the first version that it is offered
        opened = client.ask("server/discover") or client.ask("server/discover")
    else:
        offer = {"protocolVersion": client.version, "capabilities": CAPABILITIES}
        opened = client.ask("initialize", clientInfo=ABOUT, **offer)
        client.send(method="notifications/initialized")
    tools = client.ask("tools/list").get("tools", [])
    given = CONTEXT.get("toolCalls")
    schemas = [tool["inputSchema"] for tool in tools if "$defs" in tool["inputSchema"]]
    values = {"a": 2, "b": 3, "region": "north", "schema": (schemas or [None])[0]}
    for call in given or tools:
        wanted = call.get("inputSchema", {}).get("properties", {})
        client.call(
            call["name"], call.get("arguments", {k: values[k] for k in values & wanted.keys()})
        )
    for kind, method, key in (
        ("resources", "resources/read", "uri"),
        ("prompts", "prompts/get", "name"),
    ):
        if kind in opened.get("capabilities", {}):
            for each in client.ask(f"{kind}/list").get(kind, []):
                client.ask(method, **{key: each[key]})
    client.process.stdin.close()
    client.process.wait()
    manifest.unlink()


if __name__ == "__main__":
    main(sys.argv[1])
