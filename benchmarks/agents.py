"""What `goosepen agent` adds to a start. A script stands in for each agent, with its settings."""

import json
import statistics
import subprocess
import sys
import time

from benchmarks import report, sandboxes

ROUNDS = 21
KEY = "made-up-0123456789abcdef"
SETTINGS = {
    "claude": {".claude/settings.json": json.dumps({"env": {"ANTHROPIC_API_KEY": KEY}})},
    "codex": {
        ".codex/config.toml": 'model = "any"\n',
        ".codex/auth.json": json.dumps({"OPENAI_API_KEY": KEY}),
    },
    "gemini": {".gemini/settings.json": "{}", ".gemini/.env": f"GEMINI_API_KEY={KEY}\n"},
    "opencode": {
        ".config/opencode/opencode.json": "{}",
        ".local/share/opencode/auth.json": json.dumps({"openai": {"type": "api", "key": KEY}}),
    },
}


def _until_it_speaks(command, common):
    start = time.perf_counter()
    with subprocess.Popen(command, **common) as process:
        said = process.stdout.readline()
        taken = time.perf_counter() - start
    assert said == b"up\n" and process.returncode == 0, command
    return taken


def measure(scene):
    common = {"cwd": scene.project("empty"), "env": scene.env, "stdout": subprocess.PIPE}
    common |= {"stdin": subprocess.DEVNULL}
    rows = []
    for name, files in SETTINGS.items():
        for path, text in files.items():
            scene.file(path, text)
        program = scene.file(f"bin/{name}", "#!/bin/sh\necho up\n")
        program.chmod(0o755)
        commands = [
            [sys.executable, "-c", "print('up')"],
            [program],
            [sandboxes.GOOSEPEN, "agent", name, "--sandbox-profile", "restrictive-closed"],
        ]
        rounds = [[_until_it_speaks(each, common) for each in commands] for _ in range(ROUNDS)]
        python, bare, penned = map(statistics.median, zip(*rounds[1:], strict=True))
        rows.append([name, report.median([penned - bare]), f"{(penned - bare) / python:.1f}"])
    yield report.table(["", "added until the agent runs", "in bare Pythons"], rows)
