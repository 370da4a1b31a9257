"""Runs servers through the real Goose, in a network namespace that has only a loopback.

python -m benchmarks.servers.trial FOLDER [NAME...]

A person at `goosepen ask` says yes to everything. The model makes each call, and makes it again if
it is told to. Installs stay in FOLDER/home; manifests, answers and the project are new each time.
"""

import base64
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

from benchmarks.scene import BIN
from benchmarks.servers import mocks, packages
from benchmarks.servers.table import FILES, KEY, SERVERS
from goosepen.helpers.asking import desk
from support.goose import GOOSE
from support.hosts import Authority
from support.model import Model, call, shell

TIMED = "asana context7 exa fetch gitmcp memory notion pngmeta square tavily"
_MOST_REPEATS, _ROUNDS = 3, 3
_HANDED = re.compile(r"/run/goosepen/files/[^\s\"\\]*\w")


class Persistent(Model):
    """It repeats a call when told to, and reads a file that it is handed."""

    def script(self, *steps):
        super().script(*steps)
        self._last, self._repeats, self.first_request = None, 0, 0.0

    def answer(self, request, key):
        self.first_request = self.first_request or time.monotonic()
        said = json.dumps([m for m in request["messages"][-3:] if m["role"] == "tool"][-1:])
        if "Make the call again" in said and self._repeats < _MOST_REPEATS:
            self._repeats += 1
            self.steps.insert(0, self._last)
        elif (handed := _HANDED.search(said)) and not self.steps and self._last["name"] != "shell":
            self.steps.append(shell(f"test -s {handed[0]} && echo the shell has it"))
        self._last = self.steps[0] if self.steps else None
        return super().answer(request, key)


class Trial:
    def __init__(self, folder):
        self.home, self.model, self.questions = folder / "home", Persistent(), []
        self.project = self.home / "project"
        for path in self.home.glob("*"):
            if path.name not in (".local", ".npm", ".cache"):
                shutil.rmtree(path)
        for path in (".local/state", ".local/share/goosepen/homes", ".local/share/mcp-memory"):
            shutil.rmtree(self.home / path, ignore_errors=True)
        for path in ("project", "Desktop", ".config/goose"):
            (self.home / path).mkdir(parents=True)
        for name, content in FILES.items():
            (self.project / name).write_bytes(content)
        authority, registry = Authority(folder / "authority.pem"), packages.registry(folder)
        self.world = mocks.World(authority, 8585)
        mocks.blender()
        later = Path(shutil.which("python3.12") or "/usr/bin/python3").parent
        node = Path(shutil.which("node")).parent
        self.env = registry.env | {
            "HOME": str(self.home),
            "PATH": f"{GOOSE.parent}:{BIN}:{node}:/usr/bin:/bin:{later}",
            "LANG": "C.UTF-8",
            "GOOSE_PROVIDER": "openai",
            "GOOSE_MODEL": "scripted",
            "OPENAI_HOST": self.model.url,
            "OPENAI_API_KEY": "sk-the-providers-own-key-0123456789",
            "GOOSE_TELEMETRY_OFF": "1",
            "GOOSE_DISABLE_KEYRING": "1",
            "GOOSE_DISABLE_SESSION_NAMING": "true",
            "UV_DEFAULT_INDEX": registry.env["PIP_INDEX_URL"],
            "SSL_CERT_FILE": str(authority.path),
            "NODE_EXTRA_CA_CERTS": str(authority.path),
            "REQUESTS_CA_BUNDLE": str(authority.path),
            "http_proxy": "http://127.0.0.1:8585",
            "https_proxy": "http://127.0.0.1:8585",
            "NODE_USE_ENV_PROXY": "1",
            "no_proxy": "127.0.0.1,localhost",
        }
        waiting = desk.Desk(f"{self.home}/.local/state/goosepen")
        threading.Thread(target=self._say_yes, args=[waiting], daemon=True).start()

    def _say_yes(self, waiting):
        for question, connection in waiting.questions():
            self.questions.append(question)
            desk.answer(connection, "s" if "s" in question.choices else "a")

    def _filled(self, value):
        return json.loads(json.dumps(value).replace("PROJECT", str(self.project)))

    def goose(self, servers, steps, *, plain=False):
        entries, secrets = {}, {}
        for server in servers:
            program, *arguments = self._filled(shlex.split(server.command))
            entry = {"enabled": True, "type": "stdio", "name": server.name, "timeout": 300}
            keys = [*server.variables]
            entries[server.name] = entry | {"cmd": program, "args": arguments, "env_keys": keys}
            secrets |= server.variables
        (self.home / ".config/goose/config.yaml").write_text(json.dumps({"extensions": entries}))
        (self.home / ".config/goose/secrets.yaml").write_text(json.dumps(secrets))
        self.model.script(*steps)
        command = [GOOSE, "run"] if plain else ["goosepen", "goose", "run", "--sandbox"]
        return subprocess.run(
            [*command, "-t", "go"],
            env=self.env,
            cwd=self.project,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=900,
        )

    def row(self, server):
        self.questions.clear()
        self.world.requests.clear()
        self.world.answers = server.answers
        calls = self._filled(server.calls).items()
        done = self.goose([server], [call(f"{server.name}__{t}", **given) for t, given in calls])
        results = json.dumps(self.model.results if self.model.requests else [])
        later = [q.lines[0].partition(" asks to ")[2] for q in self.questions if "s" in q.choices]
        later = [text.replace(str(self.home), "~").removesuffix(".") for text in later]
        fault = self._fault(server, results)
        manifest = self.home / f".config/goosepen/extensions/{server.name}.toml"
        text = manifest.read_text() if manifest.exists() else ""
        if fault or os.environ.get("VERBOSE"):
            tools = [t["function"] for r in self.model.requests[:1] for t in r.get("tools", ())]
            own = [tool for tool in tools if tool["name"].startswith(server.name)]
            listed = [(t["name"], *t["parameters"].get("required", ())) for t in own]
            print(
                text,
                results[:3000],
                done.stderr[-2500:],
                listed[:30] if fault else "",
                sep="\n",
                file=sys.stderr,
            )
        secret = (
            "" if KEY not in str(server.variables) else "bound" if "{ hosts" in text else "seen"
        )
        listed = "yes" if server.listed else "no"
        return [
            f"`{server.package}`",
            listed,
            fault or "works",
            secret,
            "; ".join(dict.fromkeys(later)) or "none",
        ]

    def _fault(self, server, results):
        sent = "".join(f"{r.path}{r.headers}" for r in self.world.requests)
        sent += "".join(str(base64.b64decode(login)) for login in re.findall(r"Basic (\S+)", sent))
        if server.shows not in results:
            return "the call fails"
        if KEY in str(server.variables) and KEY not in sent:
            return "the key does not arrive"
        if server.writes and not any(p.stat().st_size for p in self.home.glob(server.writes)):
            return "its write is lost"
        if server.hands_over and "the shell has it" not in results:
            return "the agent cannot read its file"
        return ""

    def until_ready(self, servers, *, plain):
        """The seconds until the model is first asked, and how many extensions it then has.

        Goose gives up one that takes over 10 s to start, which a busy machine brings about.
        """
        start = time.monotonic()
        self.goose(servers, [], plain=plain)
        tools = [tool["function"]["name"] for tool in self.model.requests[0]["tools"]]
        ready = {s.name for s in servers} & {name.partition("__")[0] for name in tools}
        return self.model.first_request - start, len(ready)

    def compare(self):
        ten = [each for each in SERVERS if each.name in TIMED.split()]
        self.world.answers = {part: answer for s in ten for part, answer in s.answers.items()}
        for number in range(1 + _ROUNDS):  # the first fills the caches of npx and uvx
            both = (self.until_ready(ten, plain=plain) for plain in (True, False))
            _print([str(number or "first"), *(f"{count} in {s:.1f} s" for s, count in both)])


@contextmanager
def postgres(folder):
    """A real one, which refuses to run as root."""
    data = folder / "postgres"
    shutil.rmtree(data, ignore_errors=True)
    data.mkdir()
    other = ["unshare", "--user", "--map-user=1", "--map-group=1"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    subprocess.run([*other, "initdb", "-N", "-U", "app", "-A", "trust", data], check=True, **quiet)
    with subprocess.Popen([*other, "postgres", "-D", data, "-k", ""], **quiet) as server:
        try:
            yield
        finally:
            server.terminate()


def _print(cells):
    print("|", " | ".join(cells), "|", flush=True)


def main(folder, *names):
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    (resolver := Path(folder, "resolv.conf")).write_text("nameserver 127.0.0.1\n")
    subprocess.run(["mount", "--bind", resolver, "/etc/resolv.conf"], check=True)
    trial = Trial(Path(folder))
    _print(["package", "in the directory", "result", "its key", "questions after the offer"])
    _print(["---"] * 5)
    with postgres(Path(folder)):
        for server in (each for each in SERVERS if each.name in names or not names):
            _print(trial.row(server))
    if "timed" in names or not names:
        print("\n| round | plain Goose | `--sandbox` |\n| --- | --- | --- |")
        trial.compare()


if __name__ == "__main__":
    main(*sys.argv[1:])
