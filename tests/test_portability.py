"""goosepen needs nothing of Linux's on a Mac, and says so at once on Windows.

The Mac is imitated, and its Seatbelt confines nothing: see support/macos.
"""

import json
import re
import socket
import tomllib
from pathlib import Path

import pytest

from support.goose import KEY, Goose, stand_in
from support.macos import _mac, mac  # noqa: F401
from support.model import Model, call, shell
from support.registry import Registry
from support.sandbox import GOOSEPEN, python

# ruff: noqa: F811 - `mac` is a fixture

ROOT = Path(__file__).parents[1]
# Those seen to have wheels for macOS on Apple silicon and Intel, with all that they need.
# The workflow for macOS checks this anew, since it installs nothing but wheels.
WITH_WHEELS = {
    *("cryptography", "h11", "jinja2", "jiter", "keyring", "lief", "pyrage", "ruamel.yaml"),
    *("tomlkit", "tree-sitter", "tree-sitter-bash", "tree-sitter-javascript", "tree-sitter-python"),
    *("tree-sitter-typescript", "zstandard", "ahocorasick-rs", "dulwich", "orjson", "authlib"),
}
IMPORT_ALL = """
import importlib, os, pathlib, sys, goosepen
assert sys.platform == "darwin" and not hasattr(os, "pidfd_open")
top = pathlib.Path(goosepen.__file__).parent
for path in sorted(top.rglob("*.py")):
    parts = path.relative_to(top.parent).with_suffix("").parts
    if not {"linux", "landlock", "container", "__main__"} & set(parts):
        name = ".".join(parts).removesuffix(".__init__")
        try:
            importlib.import_module(name)
            print("imported", name)
        except BaseException as error:
            print("FAILED", name, repr(error))"""
SERVER = """
import json, sys
for line in sys.stdin:
    asked = json.loads(line)
    result = {
        "initialize": {"protocolVersion": asked.get("params", {}).get("protocolVersion"),
            "capabilities": {"tools": {}}, "serverInfo": {"name": "one", "version": "1"}},
        "tools/list": {"tools": [{"name": "greet", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": "greetings"}]},
    }.get(asked.get("method"))
    answer = {"result": result} if result else {"error": {"code": -32601, "message": "no"}}
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"]} | answer), flush=True)"""
ON_WINDOWS = """
import os, sys
sys.platform = "win32"
sys.modules.update(dict.fromkeys(["fcntl", "pwd", "resource", "termios", "_signal"]))
del os.fork, os.geteuid, os.environb, os.O_NONBLOCK
from goosepen.cli import main
main()"""


def test_every_module_that_is_not_linuxs_imports_on_a_mac(mac, user_box):
    lines = user_box.must([mac.python, "-c", IMPORT_ALL]).splitlines()
    assert [line for line in lines if not line.startswith("imported")] == []
    assert {"imported goosepen.monitor.session", "imported goosepen.helpers.broker.shell"} <= set(
        lines
    )


def test_each_dependency_has_wheels_for_macos_or_is_left_out_there():
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    on_a_mac = [text for text in needed if not re.search("""sys_platform == ['"]linux""", text)]
    assert {re.match(r"[\w.-]+", text)[0] for text in on_a_mac} <= WITH_WHEELS


def test_goose_with_its_shell_and_an_extension_runs_on_a_mac(mac, user_box):
    model = Model()
    try:
        goose = Goose(user_box, model)
        goose.command = lambda *arguments: [mac.goosepen, "goose", *arguments]
        entry = {"enabled": True, "type": "stdio", "name": "one", "cmd": "/usr/bin/python3"}
        entry["args"] = [str(user_box.file(user_box.home / "servers/one.py", SERVER))]
        goose.configure(f"extensions: {json.dumps({'one': entry})}\n")
        steps = [shell("echo $((6 * 7)) $OPENAI_API_KEY"), call("one__greet")]
        results = goose.run(steps, "--sandbox", "--sandbox-profile=restrictive-closed")
    finally:
        model.close()
    assert [result.strip() for result in results] == ["42", "greetings"]
    assert set(model.keys) == {KEY} and "died" not in goose.done.stderr
    pens = mac.sandboxes()
    assert len(pens) == 3 and not any(pen.reads(goose.config / "secrets.yaml") for pen in pens)
    # Only Goose's own may have certificates checked, and the user is told what that allows.
    assert [pen.looks_up("com.apple.trustd.agent") for pen in pens].count(True) == 1
    assert "a URL in a certificate" in goose.done.stderr
    log = user_box.must([mac.goosepen, "log", "--json"])
    assert '"seatbelt"' in log and "echo $((6 * 7))" in log and "greet" in log


def test_audits_and_installs_run_in_seatbelt_pens(mac, user_box):
    user_box.file("server/main.py", "import os\nos.system(input())\n")
    done = user_box.bare([mac.goosepen, "audit", "server", "--format=json"])
    assert done.returncode in (0, 1) and "main.py" in done.stdout, done.stderr
    (pen,) = mac.sandboxes()
    assert pen.reads(user_box.project / "server/main.py") and not pen.writes(user_box.project / "x")


def test_a_package_is_installed_and_run_on_a_mac(mac, user_box):
    with Registry() as registry:
        registry.python("small", "1.0", "import sys; print('ran', file=sys.stderr)")
        user_box.env |= registry.env
        user_box.must([mac.goosepen, "ext", "add", "pypi:small", "--yes"])
    assert "ran" in user_box.bare([mac.goosepen, "ext", "run", "small"]).stderr
    assert not any(pen.reads(user_box.project) for pen in mac.sandboxes())


def test_the_filter_for_editors_confines_itself_on_a_mac(mac, user_box):
    source = """
import os
from goosepen.base import wire
from goosepen.helpers.acp.entry import main
main(wire.Channel(wire.pair()[0]), None, [0, 1, *reversed(os.pipe())])"""
    message = {"jsonrpc": "2.0", "id": 1, "result": {}}
    echoed = user_box.must([mac.python, "-c", source], input=json.dumps(message) + "\n")
    (own,) = mac.sandboxes("own")
    assert json.loads(echoed) == message and not own.reads(user_box.project)


@pytest.mark.parametrize("arguments", [["learn"], ["run", "--trace"], ["run", "--sandbox=linux"]])
def test_what_only_linux_can_do_is_refused_on_a_mac(mac, user_box, arguments):
    done = user_box.bare([mac.goosepen, *arguments, "--", "touch", "ran"])
    assert done.returncode == 125 and "linux method" in done.stderr.lower(), done.stderr
    assert "internal error" not in done.stderr and not (user_box.project / "ran").exists()


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        (["run", "--", "dir"], "no method makes a pen on Windows"),
        (["goose", "--sandbox=seatbelt"], "the seatbelt method is for macOS, and this is Windows"),
        (["doctor"], "no method makes a pen on Windows"),
    ],
)
def test_native_windows_is_refused(user_box, arguments, why):
    done = user_box.bare(python(ON_WINDOWS, *arguments))
    advice = "Run goosepen and the agent inside WSL 2. To run Goose with no sandbox, start `goose`"
    assert (done.returncode, done.stderr) == (125, f"goosepen: {why}. {advice} itself\n")


def test_a_shim_on_a_mac_ends_when_its_request_is_dropped(mac, user_box):
    shim = ROOT / "src/goosepen/plan/inside/shim.py"
    host, agent = socket.socketpair(type=socket.SOCK_DGRAM)
    with host, agent:
        command = [mac.python, "-c", shim.read_text(), agent.fileno(), "shell", "-c", "true"]
        process = user_box.start(command, pass_fds=[agent.fileno()])
        assert host.recv(99) == b"check true"  # which closes the connection that came with it
        assert process.wait(60) == 126  # a command that could not be checked is not run


@pytest.mark.parametrize(
    ("provider", "name", "is_real"),
    [
        ("github_copilot", "GITHUB_COPILOT_TOKEN", True),
        ("aws_bedrock", "AWS_BEARER_TOKEN_BEDROCK", True),
        ("anthropic", "ANTHROPIC_API_KEY", False),
    ],
)
def test_a_client_that_trusts_only_the_keychain_has_its_key(mac, user_box, provider, name, is_real):
    stand_in(user_box, f'echo "${name}"; "$GOOSE_SHELL" -c \'echo "[${name}]"\'')
    env = {name: KEY, "GOOSE_PROVIDER": provider, "AWS_REGION": "r", "GOOSE_DISABLE_KEYRING": "1"}
    for goosepen, expected in ((mac.goosepen, is_real), (GOOSEPEN, False)):
        done = user_box.bare([goosepen, "goose", "run", "--sandbox"], env=env)
        assert done.returncode == 0, done.stderr
        in_goose, in_shell = done.stdout.split()
        assert (in_goose == KEY, in_shell) == (expected, "[]")
        assert (f"so Goose holds the real {name}" in done.stderr) == expected
