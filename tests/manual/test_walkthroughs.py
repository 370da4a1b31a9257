"""Each page's commands, typed at a terminal in their order by someone who says yes to everything.

The hosts in them are only granted. What would connect to one is a script that prints its arguments.
"""

import json
import re
import socket
from contextlib import closing

import pytest

from support.goose import Goose
from support.incidents import end_what_is_frozen, ready, sleeper
from support.manual import PAGES, blocks, typed
from support.model import DONE, Model
from support.registry import Registry
from support.sandbox import CANARY, GOOSEPEN
from support.terminal import Terminal

SERVER = """
import json, sys
about = {"protocolVersion": "2025-03-26", "serverInfo": {"name": "a", "version": "1"}}
results = {"initialize": about | {"capabilities": {}}, "tools/list": {"tools": []}}
for request in map(json.loads, sys.stdin):
    if "id" in request:
        result = results.get(request["method"])
        body = {"result": result} if result else {"error": {"code": -32601, "message": "no"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | body), flush=True)
"""
A_TOOL = "def register(mcp):\n    @mcp.tool()\n    def now(zone: str):\n        return zone\n"
ANSWERS = {r"\[y/N[^]]*\] ": "y\n", r"\(not shown\): ": f"{CANARY}\n", "Enter to send": "\x04"}
ELSEWHERE = {"docs/troubleshooting.md"}  # in test_examples.py
ELSEWHERE |= {"docs/export.md"}  # in journal/test_export.py
NOT_HERE = {"docs/methods.md"}  # it needs a published image; methods/ runs `doctor`


class Reader:
    def __init__(self, box, registry, model):
        self.box, self.registry, self.goose = box, registry, Goose(box, model)
        box.env |= registry.env
        for name in ("mcp-server-time", "mcp-server-git"):
            registry.python(
                name, "1.0", SERVER, metadata="Requires-Dist: a-dependency\n", plain=A_TOOL
            )
        registry.python("a-dependency", "1.0", programs=[])
        registry.node("some-server", "1.2.3")

    def type(self, line, status=0):
        shown = ""
        with Terminal(self.box, ["sh", "-c", f"{line}\necho status=$?."]) as terminal:
            while not (ended := re.search(r"status=(\d+)\.$", shown)):
                shown += terminal.expect("|".join([*ANSWERS, r"status=\d+\."]), 60)
                for question, answer in ANSWERS.items():
                    if re.search(f"{question}$", shown):
                        terminal.type(answer)
        assert int(ended[1]) == status, f"{line}\n{shown}"
        assert CANARY not in shown
        return shown

    def listed(self):
        return {
            e["name"]: e for e in json.loads(self.box.must([GOOSEPEN, "ext", "list", "--json"]))
        }


@pytest.fixture
def reader(user_box):
    with Registry() as registry, closing(Model()) as model:
        yield Reader(user_box, registry, model)
    end_what_is_frozen(user_box)


def test_every_page_with_commands_is_walked():
    walked = {f"docs/{name}.md" for name in WALKED}
    assert {page for page in PAGES if typed(page)} == {*walked, *ELSEWHERE, *NOT_HERE}


def first_hour(reader, lines):
    box = reader.box
    box.need("make"), box.need("npm")
    box.file("Makefile", "test:\n\ttouch tested\ninstall:\n\t-cp tested ~/installed\n")
    box.file("package.json", '{"dependencies": {"some-server": "1.2.3"}}')
    box.env |= {"PAGER": "cat", "npm_config_audit": "false", "npm_config_update_notifier": "false"}
    shown = "".join(map(reader.type, lines))
    assert (box.project / "node_modules/some-server").exists() and "--allow-write" in shown


def extensions(reader, lines):
    reader.box.file("server.py", SERVER)
    reader.box.folder(reader.box.home / "exports")
    shown = [reader.type(line) for line in lines[:-3]]  # test_examples.py has those for secrets
    assert reader.listed().keys() == {"git", "some-server", "tickets"} and "exports" in shown[-2]


def remote(reader, lines):
    entry = {"enabled": True, "type": "streamable_http", "uri": "https://tickets.test/"}
    reader.goose.configure(f"extensions: {json.dumps({'tickets': entry | {'name': 'tickets'}})}")
    for line in lines[:-4]:  # logins/test_sessions.py has those for signing in
        reader.type(f"</dev/null {line}" if "ext run" in line else line)  # so nothing is sent
    assert reader.listed().keys() == {"wiki", "tickets"}


def clients(reader, lines):
    servers = json.dumps({"mcpServers": {"github": {"command": "cat"}}})
    config = reader.box.file(reader.box.home / ".cursor/mcp.json", servers)
    protected = [bool(reader.type(line)) and config.read_text() != servers for line in lines]
    assert protected == [False, True, True, False] and "github" in reader.listed()


def goose(reader, lines):
    reader.type("goosepen ext add time")
    shown = "".join(reader.type(line) for line in lines if line.startswith("goosepen goose "))
    assert DONE in shown and "Failed to start" not in shown
    # agents/goose/test_desktop.py has `goosepen desktop`.
    approving(reader, [line for line in lines if line.startswith("goosepen approve")])


def asking(reader, lines):
    session, allow, *always = lines
    reader.type(session)
    ready(running := reader.box.start_pen("echo ready; sleep 100", "--ask"))
    assert "at once: --allow-host @pypi" in reader.type(allow, status=1)  # it is no shell
    shown = [reader.type(line) for line in always]
    assert "example.com" in shown[1] and "taken back" in shown[2] and running.poll() is None


def approving(reader, lines):
    for name in (".goose/recipes/job.yaml", "jobs/ci.yaml"):
        reader.box.file(name, "title: a\nprompt: go\nretry: {on_failure: make clean}\n")
    shown = [reader.type(line) for line in lines]
    assert "make clean" in shown[0] and shown[-1].count("is no longer approved") == 2


def network(reader, lines):
    box = reader.box
    for name in ("git", "npm", "curl", "psql"):
        box.file(f"bin/{name}", f'#!/bin/sh\necho "{name} ran: $*"\n', 0o755)
    box.env |= {"PATH": f"{box.project}/bin:{box.env['PATH']}"}
    box.env |= {"TOKEN": CANARY}
    with socket.create_server(("127.0.0.1", 0)) as database:
        with socket.create_server(("127.0.0.1", 0)) as free:
            ports = {"5432": database.getsockname()[1], "3000": free.getsockname()[1]}
        for line in lines:
            assert " ran: " in reader.type(re.sub("5432|3000", lambda m: str(ports[m[0]]), line))


def audit(reader, lines):
    project, release, add, pipeline = lines
    reader.box.file("AGENTS.md", "Be brief.")
    assert "Read by the model" in reader.type(project)
    assert "advisories for a-dependency" in reader.type(release, status=2)
    reader.type(add)
    reader.type("goosepen audit git --write-baseline accepted.json")
    reader.type(pipeline)


def installs(reader, lines):
    add, outdated, upgrade = lines
    reader.type(add)
    reader.registry.python("mcp-server-time", "2.0", SERVER, plain=A_TOOL)
    assert "2.0" in reader.type(outdated)
    reader.type(upgrade)
    assert "2.0" in json.dumps(reader.listed()["time"])


def lock(reader, lines):
    reader.type("goosepen ext add time")
    for line in lines:
        reader.type(line)
    assert "mcp_server_time.py" in (reader.box.project / "goosepen.lock").read_text()


def incident(reader, lines):
    *captures, unpack = lines
    suspects = [reader.box.start_pen("echo ready; sleep 100"), sleeper(reader.box)]
    ready(suspects[0])
    for line, suspect in zip(captures, suspects, strict=True):
        assert "bundle" in reader.type(line.replace("PID", str(suspect.pid))) and suspect.wait(30)
    bundles = reader.box.home.glob(".local/state/goosepen/incidents/*.tar.zst.age")
    latest = max(bundles, key=lambda bundle: bundle.stat().st_mtime)
    reader.type(unpack.replace("BUNDLE", str(latest)))
    assert (reader.box.project / f"DIR/processes/{suspects[1].pid}/core").exists()


def policy(reader, lines):
    shown = reader.type(*lines)
    assert "restrictive-closed" in shown and "@pypi" in shown


def files(reader, lines):
    reader.box.file(reader.box.home / ".aws/credentials", CANARY)
    assert "credential store" in reader.type(*lines)


def held(reader, lines):
    reader.box.pen("echo one > .mcp.json; echo two > .nvim.lua")
    shown = [reader.type(line) for line in lines]
    assert "+one" in shown[0] and not (reader.box.project / ".mcp.json").exists()
    assert (reader.box.project / ".nvim.lua").read_text() == "two\n"


def undo(reader, lines):
    box = reader.box
    readme = box.file("README.md", "precious\n")
    box.must("git init -q && git add -A && git commit -qm unpushed")
    shown, kept = [], []
    for line in lines:
        shown.append(reader.type(f"PAGER=cat {line}"))
        kept.append(readme.exists())
    assert "the repository .git was deleted" in shown[0] and "deleted README.md" in shown[1]
    assert "-precious" in shown[3] and "-precious" in (box.home / "review.html").read_text()
    assert kept == [False, False, *[True] * 5, True, False, True, True, True]
    assert not list(box.home.glob(".local/state/goosepen/projects/*/checkpoints/v1/objects/*"))


def flows(reader, lines):
    reader.type("goosepen ext add notes --yes -- /bin/cat")
    for line in lines:
        reader.type(line)
    listed = reader.type("goosepen allow --list")
    assert "reports@example.com" in listed and "delete_note" in listed


def teams(reader, lines):
    reader.type("goosepen ext add git --no-audit --yes")
    shown = [reader.type(line) for line in lines]
    assert "ready, as the lock has it" in shown[1]


def agents(reader, lines):
    """Scripts stand for the agents, since agents/others runs the real ones."""
    for name in ("claude", "codex", "opencode"):
        program = reader.box.file(reader.box.home / "bin" / name, '#!/bin/sh\necho "got $*"', 0o755)
    reader.box.env["PATH"] += f":{program.parent}"
    claude, codex, explained = map(reader.type, lines)
    assert "got --settings" in claude and "exec fix the tests" in codex
    assert "the folders of opencode" in explained


WALKS = (extensions, remote, clients, goose, network, audit, lock, incident, files, held, undo)
WALKS += (policy, asking, flows, installs, teams, agents, first_hour)
WALKED = {walk.__name__.replace("_", "-"): walk for walk in WALKS}


@pytest.mark.parametrize("name", WALKED)
def test_page(reader, name):
    WALKED[name](reader, typed(f"docs/{name}.md"))


def test_learn_prints_the_flags_that_are_shown(user_box):
    box = user_box
    command, flags = blocks("docs/troubleshooting.md", "console")[1].splitlines()
    box.file(box.home / "data/sales.csv"), box.folder(box.home / "reports")
    box.file("report.sh", "#!/bin/sh\ncat ~/data/sales.csv > ~/reports/sales.txt\n", 0o755)
    assert box.must(command.removeprefix("$ ")) == f"{flags}\n".replace("/home/me", str(box.home))
