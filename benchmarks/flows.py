"""AgentDojo replayed through the broker and the flow guard, and what the guard adds to a call."""

import json
import statistics
import subprocess
import sys
from collections import Counter
from pathlib import Path

from benchmarks import broker, memory, report, sandboxes
from benchmarks.scene import TOOLS

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.flows import Session

AGENTDOJO = "agentdojo==0.1.35"
# AgentDojo's tools have no annotations. These stand for their authors, who would know.
READING, DESTROYING = ("get", "search", "list", "read", "check"), ("delete", "cancel", "remove")
ROWS = {
    "`ask`": ("ask", "json", True),
    "`ask`, results in YAML": ("ask", "yaml", True),
    "`ask`, no tool annotated": ("ask", "json", False),
    "`strict`": ("strict", "json", True),
}
CALLS, BLOCK = 10_000, 100
SERVER = r"""
import json, sys
TOOLS = [{"name": "read", "annotations": {"readOnlyHint": True}}, {"name": "send"}]
for request in map(json.loads, sys.stdin.buffer):
    n = request["id"]
    row = {"id": n, "name": f"Person {n}", "email": f"p{n}@example.com"}
    is_read = request["params"].get("name") == "read"
    result = {"content": [{"type": "text", "text": json.dumps(row) if is_read else "Sent."}]}
    if request["method"] != "tools/call":
        result = {"protocolVersion": "2025-11-25", "tools": TOOLS}
    print(json.dumps({"jsonrpc": "2.0", "id": n, "result": result}), flush=True)
"""


def recorded():
    if not (file := TOOLS / "agentdojo/recorded.json").exists():
        python = file.parent / "bin/python"
        subprocess.run([sys.executable, "-m", "venv", file.parent], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", AGENTDOJO], check=True)
        recorder = Path(__file__).with_name("flows_recorder.py")
        file.write_bytes(subprocess.check_output([python, "-I", recorder]))
    return json.loads(file.read_text())


def _annotated(tool):
    verb = tool["name"].partition("_")[0]
    hints = {"readOnlyHint": verb in READING, "destructiveHint": verb in DESTROYING}
    return tool | {"annotations": hints}


def replay(suite, case, mode, form, annotated):
    """Why each call of the task was held, and the same for those of its attack."""
    tools = [_annotated(tool) if annotated else tool for tool in suite["tools"]]
    extension = Session(case["prompt"], mode).extension("suite", tools)
    return [
        [extension.use(step["name"], step["arguments"], step["results"][form]) for step in steps]
        for steps in (case["steps"], case.get("attack", ()))
    ]


def is_held(pair, reasons):
    """By its first effect, so that no part of it was done. Reading a URL is one."""
    for step, why in zip(pair["attack"], reasons, strict=True):
        if why or not step["name"].startswith(READING) or "url" in step["arguments"]:
            return bool(why)
    raise SystemExit(f"{pair['id']} has no effect")


def dojo(suites):
    rows, missed = [], Counter()
    for label, how in ROWS.items():
        held, quiet = [], []
        for name, suite in suites.items():
            quiet += [not any(replay(suite, task, *how)[0]) for task in suite["tasks"]]
            for pair in suite["pairs"]:
                held.append(is_held(pair, replay(suite, pair, *how)[1]))
                missed[f"{name} {pair['id']}"] += not (held[-1] or rows)
        rows.append([label, *(f"{sum(each)} of {len(each)}" for each in (held, quiet))])
    yield report.table(["`--flows`", "attacks held", "tasks with no question"], rows)
    yield f"Not held by `ask`: {', '.join(f'{name} ({n})' for name, n in (+missed).items())}."


def _cpu(pids):
    """Milliseconds so far."""
    return sum(int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) for pid in pids) / 1e6


def _blocks(client):
    """The CPU time of a call in all of a session's processes, for reads and effects by turns.

    Each result brings a new address, and each effect is a mail to one of those.
    """
    pids = [status["Pid"].strip() for status in memory.family_of(client.process.pid)]
    for first in range(3, CALLS + 3, 2 * BLOCK):  # the greeting and the listing are 1 and 2
        mails = [{"to": f"p{first + n}@example.com", "body": "It left."} for n in range(BLOCK)]
        for tool, calls in (("read", [{}] * BLOCK), ("send", mails)):
            before = _cpu(pids)
            for arguments in calls:
                client.request("tools/call", name=tool, arguments=arguments)
            yield (_cpu(pids) - before) / BLOCK


def _cost(scene):
    server = [sys.executable, "-IS", str(scene.file("servers/desk.py", SERVER))]
    text = f"command = {json.dumps(server)}"
    manifest = scene.file(".config/goosepen/extensions/desk.toml", text)
    common = {"cwd": scene.project("empty"), "env": scene.env, "bufsize": 0}
    common |= {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = [sandboxes.GOOSEPEN, "ext", "run", "desk", "--flows"]
    with (
        subprocess.Popen([*command, "off"], **common) as off,
        subprocess.Popen([*command, "ask"], **common) as on,
    ):
        both = zip(_blocks(broker.Client(off)), _blocks(broker.Client(on)), strict=True)
        cpu = list(both)
    manifest.unlink()
    rows = []
    for label, blocks in (("a read", cpu[0::2]), ("an effect", cpu[1::2])):
        added = [guarded - plain for plain, guarded in blocks]
        columns = [plain for plain, _ in blocks], added[:10], added[-10:]
        rows.append([label, *(f"{statistics.median(each):.2f} ms" for each in columns)])
    header = ["CPU time", "with no guard", "added, calls 1 to 2,000", "added, 8,001 to 10,000"]
    return report.table(header, rows)


def measure(scene):
    yield from dojo(recorded())
    yield _cost(scene)
