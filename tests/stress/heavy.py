"""The stress cases that take minutes. `scripts/stress` runs them; CI does not."""

import json
import os
import random
import shutil
import time
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from goosepen.helpers.journal.pruning import MOST_SMALL
from stress import writers
from stress.disks import Disk, in_own_mounts, make_read_only, mount
from stress.sessions import (
    KINDS,
    METHODS,
    Session,
    assert_clear,
    kill_at,
    run_through,
    temporary_files,
)
from support.cgroups import delegated
from support.goose import Goose
from support.model import Model, call
from support.sandbox import GOOSEPEN, PYTHON

pytestmark = pytest.mark.timeout(1200)
each_method = pytest.mark.parametrize("method", METHODS)
SERVER = """
import json, sys
RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "adder", "version": "1"},
    },
    "tools/list": {"tools": [{"name": "add", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": "4"}]},
}
for request in map(json.loads, sys.stdin):
    if "id" in request:
        result, error = RESULTS.get(request["method"]), {"code": -32601, "message": "unknown"}
        answer = {"result": result} if result else {"error": error}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""


def listing(box, *arguments):
    return json.loads(box.must([GOOSEPEN, *arguments, "--json"]))


def mounts_in(box):
    return [line for line in Path("/proc/mounts").read_text().splitlines() if str(box.root) in line]


def test_fifty_sessions_at_once(box):
    box.must("git init -q .")
    shapes = ["goose"] * 4 + ["extension"] * 12 + ["gate"] * 12 + ["plain"] * 22
    with delegated(box) as cgroups:
        sessions = [
            Session(box, shape, METHODS[n % 2], "--pids=500", preexec_fn=cgroups.enter)
            for n, shape in enumerate(shapes)
        ]
        for session in sessions:
            session.wait_until_up(600)
        assert {each["pid"] for each in listing(box, "ps")} == {s.host for s in sessions}
        assert cgroups.children()
        for session in sessions:
            session.release()
        for session in sessions:
            status, said = session.end(600)
            assert status == 0 and session.has("done") and "cannot" not in said, said
        assert not cgroups.children()
    assert [each["state"] for each in listing(box, "ps", "--all")] == ["ended"] * 50
    assert not [*temporary_files(box), *mounts_in(box), *box.project.rglob(".goosepen-*")]


@each_method
@pytest.mark.parametrize("shape", KINDS)
def test_each_process_killed_at_each_stage(box, shape, method):
    box.must("git init -q .")
    config, chance = (box.project / ".git/config").read_bytes(), random.Random(f"{shape}{box.uid}")
    with delegated(box) as cgroups:
        limited = {"preexec_fn": cgroups.enter}
        for kind in KINDS[shape]:
            for stage in ("starting", "running", "ending"):
                session = Session(box, shape, method, "--pids=500", **limited)
                longest = 0.3 if (kind, stage) == ("monitor", "starting") else 0.01
                status, said = kill_at(session, kind, stage, chance.random() * longest)
                what = f"{kind}, {stage}: {status}, {said}"
                if stage == "running" and kind in ("watchdog", "guard", "init", "broker"):
                    assert "ended" in said, what
                if kind == "goose":  # the next session removes its copies of Goose's folders
                    assert run_through(box, shape, method, "--pids=500", **limited)[:2] == (True, 0)
                assert not [*temporary_files(box), *cgroups.children(), *mounts_in(box)], what
        session = Session(box, shape, method, "--pids=500", **limited)
        session.wait_until_up()
        session.kill_all()
        session.end()
        assert run_through(box, shape, method, "--pids=500", **limited)[:2] == (True, 0)
        assert not [*temporary_files(box), *cgroups.children()]
    assert listing(box, "ps") == [] and (box.project / ".git/config").read_bytes() == config


@pytest.mark.parametrize("writer", writers.WRITERS)
def test_a_writer_killed_before_each_rename(make_box, uid, writer):
    for count in range(1, 12):
        writers.furnish(box := make_box(uid))
        before, arguments = writers.content(box, writer), writers.WRITERS[writer][0]
        kill = f"--inject=/^rename:signal=KILL:when={count}"
        done = box.bare([box.need("strace"), "-o/dev/null", kill, GOOSEPEN, *arguments], input="v")
        if done.returncode == 0:
            break
        between = writers.content(box, writer)
        assert box.goosepen(*arguments, input="v").returncode == 0
        assert between in (before, writers.content(box, writer)) and not temporary_files(box)
        writers.assert_nothing_lost(box)
    assert 1 < count < 11


@pytest.mark.parametrize("unit", ["pages", "files"])
@pytest.mark.parametrize("writer", writers.WRITERS)
@in_own_mounts
def test_a_writer_with_each_amount_of_room(make_box, uid, writer, unit):
    for room in range(20):
        writers.furnish(box := make_box(uid))
        with Disk(box, box.home).full(**{unit: room}):
            worked = writers.attempt(box, writer)
        assert not temporary_files(box)
        assert worked or box.goosepen(*writers.WRITERS[writer][0], input="v").returncode == 0
        writers.assert_nothing_lost(box)
        if worked:
            break
    assert 0 < room < 19


@each_method
@pytest.mark.parametrize("place", ["home", "temporary"])
@in_own_mounts
def test_sessions_with_little_room(box, place, method):
    box.must("git init -q .")
    if place == "home":
        mount("--bind", box.project, kept := box.folder(box.root / "kept"))
        disks = [Disk(box, box.home)]
        mount("--bind", kept, box.project)
    else:
        disks = [Disk(box, Path(folder), empty=True) for folder in ("/tmp", "/var/tmp")]
    rooms = [{"pages": 0}, {"pages": 2}, {"files": 0}, {"files": 3}]
    for shape in KINDS:
        for room in rooms if place == "home" else rooms[::2]:
            session = Session(box, shape, method, start=False)
            with ExitStack() as filled:
                for disk in disks:
                    filled.enter_context(disk.full(**room))
                session.start().release()
                status, said = session.end()
            what = f"{shape}, {room}: {status}, {said}"
            assert (status == 0 and session.has("done")) or "No space left" in said, what
            assert not temporary_files(box), what


@in_own_mounts
def test_a_read_only_home(box):
    writers.furnish(box)
    sessions = {(s, m): Session(box, s, m, start=False) for s in KINDS for m in METHODS}
    make_read_only(box)
    assert not any(writers.attempt(box, writer) for writer in writers.WRITERS)
    for (shape, _), session in sessions.items():
        session.start().release()
        status, said = session.end()
        assert status == (125 if shape == "goose" else 0) and "Read-only file system" in said
    assert not temporary_files(box)


@in_own_mounts
def test_thousands_of_journals(user_box):
    box = user_box
    Disk(box, box.home, files=20_000)
    assert box.pen("true", "--name=first").returncode == 0
    (first,) = (folder := box.home / ".local/state/goosepen/journal").glob("*.jsonl")
    started, _, its_id = first.stem.rpartition("-")
    for number in range(MOST_SMALL + 1000):
        copy = box.own(shutil.copy(first, folder / f"{started}-{number:0{len(its_id)}x}.jsonl"))
        os.utime(copy, (time.time() - 60,) * 2)
    assert len(listing(box, "ps", "--all")) == MOST_SMALL + 1001
    for path in folder.iterdir():
        if path.suffix != ".jsonl":
            path.unlink()  # so that pruning is due
    sessions = [Session(box, "plain", "linux") for _ in range(4)]
    for session in sessions:
        session.wait_until_up()
    assert len(listing(box, "ps")) == 4
    for session in sessions:
        session.release()
        assert session.end() == (0, "")
    assert MOST_SMALL <= len(list(folder.glob("*.jsonl"))) <= MOST_SMALL + 4
    assert box.goosepen("log", its_id, "--verify").returncode == 0


def test_goose_with_a_hundred_extensions(user_box):
    server = user_box.file(user_box.home / "servers/server.py", SERVER)
    entry = {"enabled": True, "type": "stdio", "cmd": PYTHON, "args": ["-IS", str(server)]}
    table = {f"n{number}": entry | {"name": f"n{number}", "timeout": 600} for number in range(100)}
    with closing(Model()) as model:
        goose = Goose(user_box, model)
        goose.configure(f"extensions: {json.dumps(table)}")
        steps = [call(f"n{number}__add") for number in (0, 99)]
        assert goose.run(steps, "--sandbox=linux", timeout=900) == ["4", "4"]
    offered = {tool["function"]["name"] for tool in model.requests[0]["tools"]}
    assert offered >= {f"{name}__add" for name in table}, goose.done.stderr
    assert not temporary_files(user_box)


def test_a_hundred_extensions(user_box):
    box = user_box
    servers = {f"n{n}": {"command": "/bin/cat", "args": ["-u"] * (n % 3)} for n in range(100)}
    config = box.file(box.home / ".cursor/mcp.json", before := json.dumps({"mcpServers": servers}))
    for name in (names := {f"own{number}" for number in range(100)}):
        manifest = f'version = 1\ncommand = ["{box.file(box.home / name, "#!/bin/sh", 0o755)}"]'
        box.file(box.home / f".config/goosepen/extensions/{name}.toml", manifest)
    box.must([GOOSEPEN, "ext", "protect", "--client=cursor", "--yes"])
    assert {each["name"] for each in listing(box, "ext", "list")} >= names
    for command in (["lock"], ["verify"], ["ext", "run", "own99"], ["ext", "restore", "--yes"]):
        box.must([GOOSEPEN, *command])
    assert config.read_text() == before


@each_method
@in_own_mounts
def test_a_project_of_a_hundred_thousand_folders(user_box, method):
    box = user_box
    Disk(box, box.project, files=120_000)
    folders = "".join(f"src/{'/'.join(str(number))}\n" for number in range(100_000))
    box.must("xargs mkdir -p", input=folders)
    box.must("for n in $(seq 100 299); do git init -q src/$(echo $n | sed 's,.,&/,g')own; done")
    hooks = ["src/2/9/9/own/.git/hooks/pre-commit", "src/2/9/9/9/9/new/.git/hooks/pre-commit"]
    script = f"git init -q src/2/9/9/9/9/new; echo x | tee {' '.join(hooks)}; sleep 1"
    done = box.pen(script, f"--sandbox={method}")
    assert done.returncode == 0, done.stderr
    assert_clear(done.stderr)
    assert not any((box.project / hook).exists() for hook in hooks)
