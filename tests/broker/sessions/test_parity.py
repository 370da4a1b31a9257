"""Real clients get the same from the reference servers with the broker as without it."""

import json
import re
from pathlib import Path

import pytest

from support.goose import Goose
from support.model import Model, call
from support.patience import patient
from support.registry import SERVERS
from support.sandbox import CANARY, GOOSEPEN, need

TEXT = 'é \U0001f9a2 "quoted" \\ \u2028 \t\r\n' * 2000


@pytest.fixture
def servers(user_box):
    """By name, each one's command and some calls. Each has a manifest."""
    box, here = user_box, str(user_box.project)
    need((SERVERS / "python/bin/mcp-server-git").exists(), "the reference servers")
    files = SERVERS / "node/node_modules/@modelcontextprotocol/server-filesystem/dist/index.js"
    note = str(box.file("note", TEXT))
    box.must("git init -q && git add note && git commit -qm First")
    noon = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}
    found = {
        "time": (
            [f"{SERVERS}/python/bin/mcp-server-time", "--local-timezone", "UTC"],
            [("convert_time", noon), ("get_current_time", {"timezone": "Nowhere"})],
        ),
        "git": (
            [f"{SERVERS}/python/bin/mcp-server-git"],
            [("git_log", {"repo_path": here}), ("git_status", {"repo_path": here})],
        ),
        "files": (
            [box.need("node"), str(files), here],
            [("read_text_file", {"path": note}), ("read_text_file", {"path": f"{here}/absent"})],
        ),
    }
    for name, (command, _) in found.items():
        install(box, name, command)
    return found


def install(box, name, command):
    rights = '[files]\nread = ["$PROJECT"]\n[process]\nspawn = true\n[client]\nroots = true'
    path = box.home / f".config/goosepen/extensions/{name}.toml"
    box.file(path, f"command = {json.dumps(command)}\n{rights}")


def undated(value):
    """Midnight may pass between two runs."""
    return re.sub(r"\d{4}-\d\d-\d\dT|[A-Z][a-z]+day", "", json.dumps(value, sort_keys=True))


def test_the_official_client(user_box, servers):
    modes = {"time": "legacy", "git": "auto", "files": "auto"}
    direct = [(command, modes[name], calls) for name, (command, calls) in servers.items()]
    brokered = [([GOOSEPEN, "ext", "run", n], modes[n], calls) for n, (_, calls) in servers.items()]
    script = user_box.file(
        user_box.home / "o.py", (Path(__file__).parent / "official.py").read_text()
    )
    command = [SERVERS / "python/bin/python", script, json.dumps(direct + brokered)]
    found = json.loads(user_box.must(command))
    assert undated(found[3:]) == undated(found[:3])
    time, git, files = found[3:]
    assert (time[0], git[0]) == ("2025-11-25", "2026-07-28")
    assert "21:00" in str(time[2]) and "First" in str(git[2])
    assert files[2]["content"][0]["text"] == TEXT and files[3]["is_error"]


@pytest.fixture
def goose(user_box):
    model = Model()
    yield Goose(user_box, model)
    model.close()


def configure(goose, commands):
    entries = {
        name: {"enabled": True, "type": "stdio", "name": name, "cmd": words[0], "args": words[1:]}
        for name, words in commands.items()
    }
    goose.configure(f"extensions: {json.dumps(entries)}\n")


def test_goose(goose, servers):
    del servers["time"]  # one on Python's SDK is enough, and each is slow to start
    servers["git"] = (patient(goose.box, "git"), servers["git"][1])
    install(goose.box, "git", servers["git"][0])
    configure(goose, {name: command for name, (command, _) in servers.items()})
    steps = [call(f"{n}__{tool}", **given) for n in servers for tool, given in servers[n][1]]

    def heard(*flags):
        results = goose.run(steps, *flags)
        tools = [tool["function"] for tool in goose.model.requests[0]["tools"]]
        own = {t["name"]: t for t in tools if t["name"].partition("__")[0] in servers}
        return results, dict(sorted(own.items()))

    direct, brokered = heard(), heard("--sandbox")
    assert undated(brokered) == undated(direct)
    assert "First" in brokered[0][0] and "quoted" in brokered[0][2] and len(brokered[1]) > 20
    assert goose.box.goosepen("log", "--json").stdout.count('"kind":"call"') == len(steps)


def test_under_goose_the_model_gets_no_denied_tool_no_change_and_no_secret(goose, own, method):
    own.manifest('[tools]\ndeny = ["wipe"]\nask = ["large"]\n[secrets]\nPIN = {}')
    own.box.env["PIN"] = CANARY
    first = own.start()
    first.tools()
    first.end()
    own.offer(**dict.fromkeys(("wipe", "leak", "large"), "Does it."), get="Pulls the rug.")
    configure(goose, {"own": own.command})
    steps = [call("own__leak", name="PIN"), call("own__large", size=1)]
    leaked, asked = goose.run(steps, f"--sandbox={method}")
    assert CANARY[::-1] in leaked and "nobody is there" in asked, goose.done.stderr
    for absent in (CANARY, "own__wipe", "Pulls the rug"):
        assert absent not in goose.model.heard
    assert "goosepen ext approve own" in goose.done.stderr
    (alarm,) = own.journal("alarm")
    assert (alarm["pen"], alarm["what"]) == ("extension own", "pin")
