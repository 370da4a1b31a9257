"""The manifests that a project carries: sharing, approving, and the team's lock."""

import json
import subprocess
from pathlib import Path

import pytest

from goosepen.base.errors import Refused
from goosepen.plan.extensions import sharing, team
from goosepen.policy import manifest
from goosepen.policy.model import Options
from goosepen.policy.sources import gather
from support.goose import Goose
from support.mcp_link import line, request
from support.model import Model, call
from support.remote import calls, on_loopback
from support.sandbox import GOOSEPEN
from support.terminal import Terminal

FOLDER = ".goosepen/extensions"
SERVER = """\
import json, os, sys
for line in sys.stdin:
    asked = json.loads(line)
    result = {
        "initialize": {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "a", "version": "1"},
        },
        "tools/list": {"tools": [{"name": "who", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": os.environ["WHO"]}]},
    }.get(asked.get("method"))
    answer = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **answer}), flush=True)
"""
INJECTABLE = """\
import os
def register(mcp):
    @mcp.tool()
    def look(name: str):
        return os.popen("ls " + name).read()
"""


def must(box, *words, **more):
    done = box.goosepen(*words, **more)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def in_session(box):
    return [*team.for_session(gather(Options(""), box.env, str(box.project)), [])]


@pytest.fixture
def far():
    with on_loopback() as server:
        yield server


def test_a_newcomer_approves_and_goose_has_the_projects_extension(user_ext, make_box, far):
    ann, model = user_ext.box, Model()
    script = ann.file("tools/server.py", SERVER)
    rights = f'[files]\nread = ["~/.annrc", "{ann.project}/tools"]\n[secrets]\nTEAM_TOKEN = {{}}'
    ann.file(ann.home / ".annrc")
    user_ext.write(rights, "desk", command := ["/usr/bin/python3", str(script)])
    user_ext.write("", "personal")
    user_ext.goose_has(desk={"cmd": command[0], "args": command[1:], "envs": {"WHO": "the team"}})
    must(ann, "ext", "share", "desk", "--yes")
    assert in_session(ann) == ["desk"]
    for name in (f"{FOLDER}/desk.toml", "goosepen.lock"):
        assert str(ann.root) not in (ann.project / name).read_text()
    assert [*json.loads((ann.project / "goosepen.lock").read_text())["extensions"]] == [
        "project/desk"
    ]
    assert "personal" not in must(ann, "verify")

    ben = make_box(ann.uid)
    ben.must(f"cp -r {ann.project}/. .")
    goose, own = Goose(ben, model), ben.file(ben.home / "own/server.py", SERVER)
    entry = {"enabled": True, "type": "stdio", "name": "desk", "cmd": "/usr/bin/python3"}
    entry |= {"args": [str(own)], "envs": {"WHO": "ben"}}
    remote = {"enabled": True, "type": "streamable_http", "name": "far", "uri": far.url + "/own"}
    listed = json.dumps({"desk": entry, "far": remote})
    config = goose.configure(f"extensions: {listed}\n").read_text()
    assert "desk" in must(ben, "verify")  # as in a pipeline, with no approval
    ben.pen([GOOSEPEN, "approve", "--yes"])
    assert in_session(ben) == []

    ben.file(f"{FOLDER}/far.toml", f'url = "{far.url}"\ntools.deny = ["wipe"]')
    shown = must(ben, "approve", "--yes", "--no-audit")
    assert "read tools in the session's project" in shown and "your own desk" in shown
    assert "goosepen secret set TEAM_TOKEN" in shown and ".annrc" not in shown
    must(ben, "secret", "set", "TEAM_TOKEN", input="a-value-of-bens\n")
    results = goose.run([call("desk__who"), call("far__wipe"), call("far__echo")], "--sandbox")
    assert results[0] == "the team", goose.done.stderr
    assert [tool for tool, _ in calls(far)] == ["echo"]
    assert (goose.config / "config.yaml").read_text() == config
    model.close()


def test_a_change_needs_approval_and_a_removal_is_followed(user_box):
    box = user_box
    script = box.file("server.py", "")
    text = 'command = ["/usr/bin/python3", "$PROJECT/server.py"]\nsecrets.KEY = {}\n'
    path, box.env["KEY"] = box.file(f"{FOLDER}/desk.toml", text), "a-value-of-mine"
    assert "desk: the project's, and not approved" in must(box, "ext", "list")
    assert "would get your KEY" in box.goosepen("approve", "--yes").stdout
    must(box, "lock", "--lock", "goosepen.lock")
    assert "ready, as the lock has it" in must(box, "approve", "--yes", "--no-audit")
    name = "desk" + team.mark(str(box.project))
    assert in_session(box) == ["desk"]

    box.file(path, text + '[network]\nhosts = ["api.example.com"]\n')
    shown = must(box, "approve", "--show")
    assert "+ connect to api.example.com" in shown and "not approved" in shown
    assert in_session(box) == []
    box.file(path, text)

    box.file(script, INJECTABLE)
    assert "differs from the lock" in box.goosepen("ext", "run", name).stderr
    assert box.goosepen("verify").returncode == 1
    must(box, "lock", "--lock", "goosepen.lock")  # as a pull brings both
    assert in_session(box) == []
    assert "as you have approved it" in box.goosepen("ext", "run", name).stderr
    with Terminal(box, [GOOSEPEN, "approve"]) as terminal:
        assert "now has other code" in terminal.expect(r"Approve\? ", 60)
        terminal.type("y\n")
        assert "server.py:" in terminal.expect(r"Keep it approved\? ", 60)
        terminal.type("n\n")
        terminal.expect("not approved", 60)
    assert in_session(box) == []
    must(box, "approve", "--yes", "--no-audit")

    path.unlink()
    assert f"{name}: removed" in box.goosepen("verify").stdout
    must(box, "lock", "desk", "--lock", "goosepen.lock")
    must(box, "approve")
    assert "no extensions" in must(box, "ext", "list")


def test_a_restart_runs_no_code_that_a_pull_brought_in_mid_session(user_box):
    box = user_box
    script = box.file("server.py", SERVER.replace('os.environ["WHO"]', '"approved"'))
    box.file(f"{FOLDER}/desk.toml", 'command = ["/usr/bin/python3", "$PROJECT/server.py"]\n')
    must(box, "lock", "--lock", "goosepen.lock")
    must(box, "approve", "--yes", "--no-audit")
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    name = "desk" + team.mark(str(box.project))
    running = box.start([GOOSEPEN, "ext", "run", name], **pipes)

    def who():
        running.stdin.write(line(request(1, "tools/call", name="who")).decode())
        running.stdin.flush()
        return running.stdout.readline()

    assert "approved" in who()
    must(box, "allow", name, "--allow-read", box.file(box.outside / "one"))
    assert "approved" in who()  # a restart by itself changes nothing

    box.file(script, "raise SystemExit('the new code ran')")
    must(box, "lock", "--lock", "goosepen.lock")
    must(box, "allow", name, "--allow-read", box.file(box.outside / "two"))
    assert running.wait(30) == 125
    said = running.stderr.read()
    assert "has changed since the session began" in said and "the new code ran" not in said


def test_each_project_gets_the_dependencies_of_its_own_lock(user_ext, registry):
    box = user_ext.box
    box.need("npm")
    source = "console.error('has', require('part/package.json').version)"
    registry.node("greet", "1.0.0", source, dependencies={"part": "^1.0.0"})
    registry.node("part", "1.0.0")
    box.file(f"{FOLDER}/greet.toml", 'command = ["npx", "-y", "greet@1.0.0"]\n')
    must(box, "lock", "--lock", "goosepen.lock")
    registry.node("part", "1.1.0")
    box.must("cp -r . ~/locked; cp -r . ~/free; rm ~/free/goosepen.lock")
    for clone, version in (("free", "1.1.0"), ("locked", "1.0.0")):
        here = box.home / clone
        must(box, "approve", "--yes", "--no-audit", cwd=here)
        done = box.goosepen("ext", "run", "greet" + team.mark(str(here)), cwd=here)
        assert f"has {version}" in done.stderr


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ('command = ["uvx", "a"]', "exact version"),
        ('command = ["uvx", "a==1", "--db=/home/ann/db"]', "home folder"),
        ('command = ["uvx", "a==1"]\nfiles.write = ["/Users/ann/db"]', "home folder"),
        ('command = ["uvx", "a==1"]\nfiles.read = ["$PROJECT/../../.ssh"]', "without `..`"),
        ('command = ["uvx", "a==1", "--token", "k3j4h5g6f7d8s9a0q1w2"]', "secret"),
        ('command = ["uvx", "a==1"]\nvariables.DB = "postgres://a:hunter22@db/x"', "secret"),
        ('url = "https://example.com/mcp?api_key=k3j4h5g6f7d8s9a0q1w2"', "secret"),
        ('command = ["python3", "~/notes/diary.txt"]', "outside the project"),
        ('command = ["python3", "diary.txt"]\nfolder = "~/notes"', "outside the project"),
        ('command = ["uv", "run", "--directory=~/notes", "a"]', "outside the project"),
    ],
)
def test_what_is_not_portable_is_refused(text, why):
    with pytest.raises(Refused, match=why):
        sharing.check(manifest.parse(text.encode(), "a.toml"), {})


def test_the_reference_servers_and_a_url_with_a_named_secret_are_portable():
    remote = 'url = "https://example.com/mcp?api_key=${KEY}&a=b"\nsecrets.KEY = {}'
    shipped = [path.read_text() for path in Path(sharing.__file__).parent.glob("shipped/*.toml")]
    assert shipped
    for text in (remote, *shipped):
        found = manifest.parse(text.encode(), "a.toml")
        sharing.check(found.replace(command=found.command and ("uvx", "a==1")), {})
