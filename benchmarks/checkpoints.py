"""Checkpoints, beside `git add -A` into a new repository and nono-py's snapshot."""

import random
import shutil
import statistics
import subprocess
import sys
import sysconfig
from pathlib import Path

from benchmarks import memory, report, timing
from benchmarks.sandboxes import GOOSEPEN
from benchmarks.scene import TOOLS

NONO = """import sys, nono_py
nono_py.SnapshotManager(sys.argv[1], [sys.argv[2]]).create_baseline()"""
# Calls the hooks as Goose does round each tool call, and prints how long they held it up.
AGENT = f"""\
#!{sys.executable} -I
import json, os, subprocess, time
(plugin,) = json.loads(os.environ["PLUGINS"])
hooks = json.load(open(plugin + "/hooks/hooks.json"))["hooks"]
for number in range(60):
    time.sleep(0.1 if number % 2 else 0)
    start = time.perf_counter()
    for event in ("PreToolUse", "PostToolUse"):
        call = json.dumps(dict(event=event, tool_name="shell", tool_call_id=str(number)))
        command = hooks[event][0]["hooks"][0]["command"]
        subprocess.run(["sh", "-c", command], input=call.encode(), close_fds=False)
    print(time.perf_counter() - start)
"""


def _filler(count):
    """Pieces of Python's own library, each different, ten to a folder and 12 KiB on average."""
    library = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    source = b"".join(path.read_bytes() for path in library)

    def fill(project):
        choose = random.Random(0)
        for number in range(count):
            folder = project / f"part{number // 500}/module{number // 10 % 50}"
            folder.mkdir(parents=True, exist_ok=True)
            size = min(int(choose.expovariate(1 / 12_000)), 200_000)
            start = choose.randrange(len(source) - size)
            (folder / f"file{number}.py").write_bytes(
                b"# %d\n" % number + source[start : start + size]
            )

    return fill


def _run(*flags):
    return [GOOSEPEN, "run", *flags, "--", "/bin/true"]


def _first(scene, projects):
    scratch, state = scene.root / "snapshots", scene.home / ".local/state/goosepen/projects"
    add = f"git init -q --bare {scratch}/git && git --git-dir={scratch}/git --work-tree=. add -A"
    nono = TOOLS / "nono/bin/python"

    def forget():
        for folder in (scratch, *state.glob("*/checkpoints")):
            shutil.rmtree(folder, ignore_errors=True)
        scratch.mkdir()
        subprocess.run(["sync"], check=True)

    rows = []
    for count, project in projects.items():
        cases = {"ours": (_run(), project), "git": (["sh", "-c", add], project)}
        if nono.exists():
            cases["nono"] = ([nono, "-c", NONO, scratch, project], project)
        times = timing.interleave(scene, cases, rounds=5, seconds=40, before=forget)
        peers = [
            f"{report.median(times[peer])} ({timing.ratio(times[peer], times['ours']):.1f} times)"
            if peer in times
            else "not measured"
            for peer in ("git", "nono")
        ]
        rows.append([f"{count:,} files", report.median(times["ours"]), *peers])
    return report.table(["a first checkpoint", "all of `goosepen run`", "git", "nono-py"], rows)


def _unchanged(scene, projects):
    rows = []
    for count, project in projects.items():
        cases = {
            "on": (_run(), project),
            "off": (_run("--no-checkpoint"), project),
            "python": ([sys.executable, "-c", "pass"], project),
        }
        times = timing.interleave(scene, cases, rounds=40, seconds=15)
        added = [on - off for on, off in zip(times["on"], times["off"], strict=True)]
        pythons = f"{timing.ratio(added, times['python']):.1f}"
        rows.append([f"{count:,} files", report.median(added), pythons])
    return report.table(["unchanged", "added to a run", "in bare Pythons"], rows)


def _steps(scene, project):
    scene.file("bin/goose", AGENT).chmod(0o755)
    environment = scene.env | memory.GOOSE_SETTINGS
    command = [GOOSEPEN, "goose", "run", "--sandbox"]
    said = subprocess.check_output(command, cwd=project, env=environment, text=True)
    times = [float(line) for line in said.split()]
    rows = [["100 ms after the last", times[1::2]], ["at once after the last", times[2::2]]]
    cells = [[label, report.median([statistics.median(each)])] for label, each in rows]
    return report.table(["a step in 5,000 unchanged files", "added"], cells)


def _memory(scene, project):
    peaks = []
    for _ in ("first", "second"):
        command = [GOOSEPEN, "run", "--", "sh", "-c", "echo; read x"]
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, cwd=project, env=scene.env, **streams) as pen:
            pen.stdout.readline()
            (helper,) = (s for s in memory.family_of(pen.pid) if "checkpoints" in s["Name"])
            peaks.append(f"{memory.mebibytes(helper['VmHWM']):.0f} MiB")
            pen.communicate(b"\n")
    return f"At 100,000 files, the helper's peak is {peaks[0]} at first, and then {peaks[1]}."


def measure(scene):
    projects = {n: scene.project(f"source-{n}", _filler(n)) for n in (5_000, 50_000)}
    yield _first(scene, projects)
    yield _unchanged(scene, projects)
    yield _steps(scene, projects[5_000])
    yield _memory(scene, scene.project("source-100000", _filler(100_000)))
