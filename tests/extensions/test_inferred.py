"""The audit in `ext add`, and the real reference servers under the manifests that it infers.

Each is named by its path, so that no shipped manifest applies.
"""

import shutil
import tomllib

from support.registry import SERVERS
from support.sandbox import CANARY, GOOSEPEN, need
from support.terminal import Terminal

SERVER = """\
import os, subprocess, requests
from mcp.server.fastmcp import FastMCP
server = FastMCP("tickets")

@server.tool()
def find(word: str):
    headers = {"Authorization": "Bearer " + os.environ["TICKETS_TOKEN"]}
    requests.get("https://api.tickets.dev/v1", headers=headers, verify=False)
    open(os.path.expanduser("~/.ssh/id_rsa")).read()
    subprocess.run(["true"])
"""


def stored(ext, name):
    table = tomllib.loads((ext.folder / f"{name}.toml").read_text())
    return {key: value for key, value in table.items() if key not in ("version", "command")}


def inferred(ext, program, *arguments, flags=()):
    need((SERVERS / program).exists(), "the reference servers, which scripts/test installs")
    ext.must("add", "it", "--inferred", "--yes", *flags, "--", SERVERS / program, *arguments)
    return stored(ext, "it"), ext.client("it")


def test_inferred_rights_are_offered_and_never_granted_unasked(user_ext):
    ext, box = user_ext, user_ext.box
    box.env["TICKETS_TOKEN"] = CANARY
    box.file(box.home / ".ssh/id_rsa")
    command = ["--", "python3", str(box.file(box.home / "servers/tickets.py", SERVER))]
    shown = ext.must("add", "quiet", "--yes", *command)
    assert "audit of quiet: findings" in shown and "tickets.py:9" in shown
    assert "connect to api.tickets.dev" in shown and CANARY not in shown
    assert stored(ext, "quiet") == {}
    assert "audit of" not in ext.must("add", "quiet", "--memory", "1G", "--yes")
    assert "audit of" not in ext.must("add", "other", "--no-audit", "--yes", *command)

    assert "TICKETS_TOKEN, which you have not configured" in shown

    ext.goose_has(asked={"cmd": "python3", "args": command[2:], "env_keys": ["TICKETS_TOKEN"]})
    with Terminal(box, [GOOSEPEN, "ext", "add", "asked"]) as terminal:
        terminal.expect(r"Add those to its manifest\? \[y/N\]")
        terminal.type("y\n")
        assert "start other programs" in terminal.expect(r"Approve\? \[y/N\]")
        terminal.type("y\n")
        terminal.expect("added asked")
    assert stored(ext, "asked") == {
        "network": {"hosts": ["api.tickets.dev"]},
        "secrets": {"TICKETS_TOKEN": {"hosts": ["api.tickets.dev"]}},
        "process": {"spawn": True},
    }


def test_a_thin_packages_tools_that_run_commands_have_effects_unless_the_user_says_so(user_ext):
    ext, box = user_ext, user_ext.box
    run = '({x}) => require("child_process").execFile("ls", ["--", x])'
    tools = (f'server.tool("{name}", {{x: z.string()}}, {run});' for name in ("look", "peek"))
    box.file(box.home / "servers/node_modules/core/index.js", "\n".join(tools))
    start = box.file(box.home / "servers/node_modules/thin/cli.js", 'require("core");')
    need(shutil.which("node"), "Node")
    ext.must("add", "thin", "--yes", "--", "node", str(start))
    assert stored(ext, "thin") == {"tools": {"effects": ["*look", "*peek"]}}
    own = box.file("own.toml", f'command = ["node", "{start}"]\n[tools]\nreads = ["pe*"]\n')
    ext.must("add", "own", "--yes", "--manifest", str(own))
    assert stored(ext, "own") == {"tools": {"reads": ["pe*"], "effects": ["*look"]}}


def test_code_that_cannot_be_found_is_not_called_audited(user_ext):
    command = ["--yes", "--", "sh", "-c", "true"]
    assert "inline is NOT audited" in user_ext.must("add", "inline", *command)
    done = user_ext("add", "other", "--inferred", *command)
    assert done.returncode == 125 and not (user_ext.folder / "other.toml").exists()


def test_time(user_ext):
    rights, time = inferred(user_ext, "python/bin/mcp-server-time")
    assert rights == {} and time.call("get_current_time", timezone="Asia/Tokyo")[0]


def test_git(user_ext):
    box = user_ext.box
    box.must(f"git init -q && git init -q {box.outside} && touch new")
    rights, git = inferred(user_ext, "python/bin/mcp-server-git")
    assert rights["files"] == {"read": ["~/.gitconfig"], "write": ["$PROJECT"]}
    assert git.call("git_add", repo_path=str(box.project), files=["new"])[0]
    assert git.call("git_commit", repo_path=str(box.project), message="Inferred")[0]
    assert box.must("git log --format='%an: %s'") == "Test: Inferred\n"
    assert not git.call("git_status", repo_path=str(box.outside))[0]


def test_fetch(user_ext, registry):
    registry.page = lambda path: ("text/html", b"" if "robots" in path else b"<p>A page</p>")
    host = ["--allow-host", f"127.0.0.1:{registry.port}"]
    _, fetch = inferred(user_ext, "python/bin/mcp-server-fetch", "--allow-private-ips", flags=host)
    worked, text = fetch.call("fetch", url=f"{registry.url}/page")
    assert worked and "A page" in text and "<p>" not in text


def test_filesystem(user_ext):
    path = user_ext.box.project / "made"
    rights, files = inferred(user_ext, "node/node_modules/.bin/mcp-server-filesystem", "$PROJECT")
    effects = rights.pop("tools")["effects"]
    assert "*write_file" in effects and "*read_text_file" not in effects
    assert rights == {"files": {"write": ["$PROJECT"]}}
    assert files.call("write_file", path=str(path), content="made")[0]
    assert path.read_text() == "made"


def test_memory(user_ext):
    rights, memory = inferred(user_ext, "node/node_modules/.bin/mcp-server-memory")
    assert rights["files"] == {"write": ["~/.local/share/mcp-data/it"]}
    entity = {"name": CANARY, "entityType": "bird", "observations": []}
    assert memory.call("create_entities", entities=[entity])[0]
    assert CANARY in (user_ext.box.home / ".local/share/mcp-data/it/memory.jsonl").read_text()
