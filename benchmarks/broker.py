"""Tool calls through `goosepen ext run`, against a direct connection to the same server."""

import contextlib
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks import memory, report, sandboxes
from goosepen.helpers.broker import limits

SMALL_ROUNDS, CALLS, LARGE_ROUNDS, LARGE = 20, 100, 5, 20_000_000
KINDS = ("base64", "code", "rows", "records")
BY_CPU = "broker, by its CPU time"
PAUSE = 2 * limits.IDLE_SECONDS  # each large result starts with no memory kept from the last
# Its answers are ready, so nearly all of a direct call's time is the pipe's.
SERVER = r"""
import functools, json, sys
KINDS = {"base64": "QUJD", "code": '    if name == "caf\u00e9":\n        return found[key]\n'}
TOOLS = [{"name": "get", "inputSchema": {"type": "object"}}]

@functools.cache
def result(kind="base64", size=4):
    if kind == "rows":
        rows = [{"id": n, "name": f"row {n}", "tags": ["a", "b"]} for n in range(size // 56)]
        return json.dumps({"content": [], "structuredContent": {"rows": rows}}).encode()
    if kind == "records":  # nulls and accents each cost the broker more passes
        rows = [{"id": n, "by": "Zo\u00eb", "due": None, "at": n / 8} for n in range(size // 60)]
        return json.dumps({"content": [], "structuredContent": {"rows": rows}}).encode()
    text = KINDS[kind] * (size // len(KINDS[kind]))
    return json.dumps({"content": [{"type": "text", "text": text}]}).encode()

with open(1, "wb") as output:
    for request in map(json.loads, sys.stdin.buffer):
        if request["method"] == "tools/call":
            body = result(**request["params"]["arguments"])
        else:
            body = json.dumps({"protocolVersion": "2025-11-25", "tools": TOOLS}).encode()
        output.writelines([b'{"jsonrpc":"2.0","id":%d,"result":' % request["id"], body, b"}\n"])
        output.flush()
"""
RULES = '[tools]\nallow = ["get"]\n[[arguments]]\nnames = ["kind"]\nallow = ["?*"]\n'
MANIFESTS = {
    "broker": RULES,
    "broker, masking a secret": RULES + "[secrets]\nBENCHMARK_TOKEN = {}\n",
}


class Client:
    def __init__(self, process):
        self.process, self._id = process, 0
        self.request("initialize", protocolVersion="2025-11-25", capabilities={})
        self.request("tools/list")

    def request(self, method, **params):
        """The seconds until the whole answer has come, and its length."""
        self._id += 1
        message = {"jsonrpc": "2.0", "id": self._id, "method": method, "params": params}
        line = json.dumps(message).encode() + b"\n"
        start = time.perf_counter()
        self.process.stdin.write(line)
        first = chunk = self.process.stdout.read(1 << 16)
        size = len(chunk)
        while chunk and not chunk.endswith(b"\n"):
            size += len(chunk := self.process.stdout.read(1 << 16))
        taken = time.perf_counter() - start
        if not chunk or b'"result"' not in first or b"isError" in first:
            raise SystemExit(f"{method} failed: {first[:500]}")
        return taken, size

    def call(self, **arguments):
        return self.request("tools/call", name="get", arguments=arguments)


def _commands(scene):
    server = [sys.executable, "-IS", str(scene.file("servers/ready.py", SERVER))]
    commands = {"direct": server}
    for number, (label, rest) in enumerate(MANIFESTS.items()):
        text = f"command = {json.dumps(server)}\n{rest}"
        scene.file(f".config/goosepen/extensions/ready{number}.toml", text)
        commands[label] = [sandboxes.GOOSEPEN, "ext", "run", f"ready{number}"]
    return commands


def _small(clients):
    times = {label: [] for label in clients}
    for _ in range(SMALL_ROUNDS):
        for label, client in clients.items():
            times[label] += [client.call(kind="base64")[0] * 1000 for _ in range(CALLS)]
    direct, rows = statistics.median(times["direct"]), []
    for label, taken in times.items():
        median, slow = statistics.median(taken), statistics.quantiles(taken, n=100)[-1]
        rows.append([label, *(f"{each:.3f} ms" for each in (median, median - direct, slow))])
    return report.table(["a small call", "median", "added", "99th percentile"], rows)


def _broker_seconds(client):
    """Of CPU time, which a busy machine does not stretch."""
    family = memory.family_of(client.process.pid)
    [pid] = [status["Pid"] for status in family if status["Name"] == "goosepen-broker"]
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def _large(clients):
    rows = {label: [label] for label in (*clients, BY_CPU)}
    for kind in KINDS:
        rates = {label: [] for label in clients}
        before = _broker_seconds(clients["broker"])
        for _ in range(LARGE_ROUNDS + 1):  # the server makes its answer in the first
            time.sleep(PAUSE)
            for label, client in clients.items():
                taken, size = client.call(kind=kind, size=LARGE)
                rates[label].append(size / taken / 1e6)
        used = _broker_seconds(clients["broker"]) - before
        rows[BY_CPU].append(f"{size * (LARGE_ROUNDS + 1) / used / 1e6:,.0f} MB/s")
        medians = {label: statistics.median(found[1:]) for label, found in rates.items()}
        for label, rate in medians.items():
            rows[label].append(f"{rate:,.0f} MB/s ({rate / medians['direct']:.2f}x)")
    return report.table([f"a result of {LARGE // 10**6} MB", *KINDS], rows.values())


def _resident(client):
    family = memory.family_of(client.process.pid)
    sizes = {status["Name"]: f"{memory.mebibytes(status['VmRSS']):.1f}" for status in family}
    host = f"{memory.mebibytes(family[0]['VmRSS']):.1f}"
    return [sizes["goosepen-broker"], sizes.get("goosepen-masker", "none"), host]


def measure(scene):
    common = {"cwd": scene.project("empty"), "env": scene.env | {"BENCHMARK_TOKEN": "made-up-5d1f"}}
    common |= {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    common["stderr"] = subprocess.DEVNULL  # each is told that its tool shadows the other's
    with contextlib.ExitStack() as stack:
        clients = {
            label: Client(stack.enter_context(subprocess.Popen(command, **common)))
            for label, command in _commands(scene).items()
        }
        rows = [[label, *_resident(clients[label])] for label in MANIFESTS]
        yield _small(clients)
        yield _large(clients)
        for label in MANIFESTS:
            time.sleep(PAUSE)
            rows.append([f"{label}, after those results", *_resident(clients[label])])
        yield report.table(["MiB resident when idle", "broker", "masker", "host"], rows)
    for path in (scene.home / ".config/goosepen/extensions").glob("ready*"):
        path.unlink()
