"""Exporting journals as OCSF, beside programs that only parse and print the same lines."""

import os
import shutil
import subprocess
import sys

from benchmarks import report, sandboxes
from goosepen.helpers.journal import lines

RECORDS = 20_000  # in each session
SESSIONS = (1, 10)
PLACE = {"host": "registry.example.com", "port": 443}
KINDS = [
    ("command", {"pen": "shell", "text": "cd src && grep -rn 'def main' . | head -20"}),
    ("call", {"pen": "extension git", "tool": "git_log", "arguments": '{"max_count": 10}'}),
    ("connection", PLACE | {"address": "192.0.2.7", "rule": "registry.example.com:443"}),
    ("closed", PLACE | {"sent": 812, "received": 51200}),
    ("refusal", {"what": "write", "path": "/etc/hosts", "reason": "outside the project"}),
]
LOOP = "import json, fileinput\nfor line in fileinput.input(): print(json.dumps(json.loads(line)))"


def _journal(folder, session):
    when, digest = lines.now(), b""
    path = folder / lines.file_name(when, session)
    with path.open("wb") as file:
        for number in range(RECORDS):
            kind, fields = KINDS[number % len(KINDS)] if number else ("start", {"session": session})
            body = lines.body(number, when, kind, lines.members(fields, str))
            line, digest = lines.seal(digest, body)
            file.write(line)
    return path


def _cost(scene, command, count):
    process = subprocess.Popen(command, env=scene.env, stdout=subprocess.DEVNULL)
    _, status, used = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command[0]} failed")
    # The kernel's peak includes this process's size before the exec, which hides a small peer's.
    peak = f"{used.ru_maxrss / 1024:.0f}" if command[0] == sandboxes.GOOSEPEN else ""
    return [f"{count / (used.ru_utime + used.ru_stime):,.0f}", peak]


def measure(scene):
    rows = []
    for sessions in SESSIONS:
        folder, count = scene.root / f"journals-{sessions}", sessions * RECORDS
        folder.mkdir()
        paths = [_journal(folder, f"{number:012x}") for number in range(sessions)]
        log, output = [sandboxes.GOOSEPEN, "log", "--all", folder], folder / "events"
        commands = {
            "`--format ocsf --output`": [*log, "--format", "ocsf", "--output", output],
            "`--verify --against`": [*log, "--verify", "--against", output],
            "a loop over Python's `json`": [sys.executable, "-c", LOOP, *paths],
        }
        if shutil.which("jq"):
            commands["`jq -c .`"] = ["jq", "-c", ".", *paths]
        for label, command in commands.items():
            rows.append([label, f"{count:,}", *_cost(scene, command, count)])
        shutil.rmtree(folder)
    yield report.table(["", "records", "a second of CPU, with start-up", "peak MiB (RSS)"], rows)
