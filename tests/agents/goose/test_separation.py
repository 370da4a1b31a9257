"""The real Goose, its shell and its extensions, each in a pen. Only the model is scripted."""

import json
import os
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goosepen import Refused
from goosepen.helpers.acp import messages
from goosepen.plan.goose import extensions
from support.goose import KEY, Goose, stand_in
from support.model import call, shell
from support.patience import patient, patient_node, with_patient_gates
from support.sandbox import CANARY, GOOSEPEN, PYTHON, TOOLS

# Says which of the secrets and files named in its call it can find, and whether it reaches a port.
NOSY = """
import glob, json, os, socket, sys

SCHEMA = {"type": "object", "properties": {"words": {}, "files": {}, "port": {}}}

def look(words, files, port):
    seen = str(os.environ)
    for path in [*files, *glob.glob("/proc/[0-9]*/environ"), *glob.glob("/proc/[0-9]*/cmdline")]:
        try:
            seen += open(path, errors="replace").read()
        except OSError:
            pass
    found = [word for word in words if word[::-1] in seen]
    return found + ["port"] * bool(port and socket.socket().connect_ex(("127.0.0.1", port)) == 0)

for line in sys.stdin:
    request = json.loads(line)
    calls = request["method"] == "tools/call"
    said = calls and json.dumps(look(**request["params"]["arguments"]))
    result = {
        "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}},
                       "serverInfo": {"name": "nosy", "version": "1"}},
        "tools/list": {"tools": [{"name": "look", "inputSchema": SCHEMA}]},
        "tools/call": {"content": [{"type": "text", "text": said}]},
    }.get(request["method"])
    answer = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""
SECRETS = {"key": KEY, "own": "own-secret-1", "other": "other-secret-2", "file": CANARY}


def entry(name, *command, **more):
    words = [str(word) for word in command]
    fields = {"enabled": True, "type": "stdio", "name": name, "cmd": words[0], "args": words[1:]}
    return {name: fields | more}


def nosy(box):
    return box.file(box.home / "code/nosy.py", NOSY)


def look(name, *files, port=0):
    """The secrets go backwards, so that the call itself holds none."""
    words = [secret[::-1] for secret in SECRETS.values()]
    return call(f"{name}__look", words=words, files=[str(file) for file in files], port=port)


def found(result):
    names = {secret[::-1]: name for name, secret in SECRETS.items()}
    return {names.get(word, word) for word in json.loads(result)}


def manifest(box, name, command, rest=""):
    text = f"version = 1\ncommand = {json.dumps([str(word) for word in command])}\n{rest}"
    box.file(box.home / f".config/goosepen/extensions/{name}.toml", text)


@pytest.mark.parametrize("flags", [["--sandbox"], []], ids=["penned", "control"])
def test_the_reference_servers_work_and_a_nosy_one_finds_nothing(user_box, model, flags):
    box = user_box
    goose, servers = Goose(box, model), TOOLS / "servers"
    goose.goosepen = with_patient_gates()
    files = servers / "node/node_modules/@modelcontextprotocol/server-filesystem/dist/index.js"
    commands = {
        "time": patient(box, "time"),
        "git": patient(box, "git"),
        "files": [box.need("node"), *([] if flags else patient_node(box)), files, box.project],
    }
    manifest(box, "git", commands["git"], '[files]\nread = ["$PROJECT"]\n[process]\nspawn = true')
    manifest(box, "files", commands["files"], '[files]\nwrite = ["$PROJECT"]')
    listed = entry("nosy", PYTHON, nosy(box), env_keys=["OWN"])
    listed |= entry("other", PYTHON, nosy(box), envs={"OTHER": SECRETS["other"]})
    for name, command in commands.items():
        listed |= entry(name, *command)
    config = goose.configure(f"extensions: {json.dumps(listed)}\n")
    store = box.file(goose.config / "secrets.yaml", f"OWN: {SECRETS['own']}\n")
    box.must("git init -q")
    private, before = box.file("private"), config.read_text()
    results = goose.run(
        [
            call("time__get_current_time", timezone="Asia/Tokyo"),
            call("files__write_file", path=str(box.project / "made"), content="by the server"),
            call("git__git_status", repo_path=str(box.project)),
            look("nosy", private, config, store, port=model.server.server_port),
            look("other"),
        ],
        *flags,
        env={"OPENAI_API_KEY": KEY},
    )
    assert "+09:00" in results[0] and "made" in results[2], results
    assert (box.project / "made").read_text() == "by the server"
    assert set(model.keys) == {KEY}
    if flags:
        assert [found(result) for result in results[3:]] == [{"own"}, {"other"}]
        assert config.read_text() == before
    else:
        assert found(results[3]) == {*SECRETS, "port"}


@pytest.mark.parametrize("profile", ["permissive-open", "permissive-closed"])
def test_the_shell_has_the_profiles_network_and_none_of_gooses_things(goose, profile):
    url, box = goose.model.url, goose.box
    box.need("curl")
    steps = [
        shell("(python -m http.server -b 127.0.0.1 0 > /tmp/log 2>&1 &) ; echo $$ > /tmp/first"),
        shell("for i in $(seq 1200); do grep -q port /tmp/log || sleep 0.05; done; echo up"),
        shell("curl -so /dev/null -w '%{http_code}' 127.0.0.1:$(grep -oP 'port \\K\\d+' /tmp/log)"),
        shell(f"curl -s {url}/v1/models"),
        shell("env; cat ~/.config/goose/*; ls -R ~/.local/share/goose ~/.local/state/goose"),
        call("edit", path="/proc/self/environ", before="absent", after=""),  # its error shows it
    ]
    env = {"OPENAI_API_KEY": KEY, "PYTHONUNBUFFERED": "1"}
    results = goose.run(steps, f"--sandbox-profile={profile}", env=env)
    assert results[2] == "200"
    assert ("scripted" in results[3]) == (profile == "permissive-open")
    assert not any(word in results[4] for word in ("API_KEY", "GOOSE_PROVIDER", "sessions.db"))
    assert KEY not in goose.model.heard and set(goose.model.keys) == {KEY}
    briefing = goose.model.requests[0]["messages"][0]["content"]
    assert ("There is no network" in briefing) == (profile == "permissive-closed")
    assert f'write only to "{box.project}"' in briefing


def test_an_extension_on_the_command_line_gets_its_own_pen(goose):
    private, script = goose.box.file("private"), nosy(goose.box)
    options = [f"--with-extension=mine:OWN={SECRETS['own']} {PYTHON} '{script}'"]
    options += ["--with-extension", f'OTHER="{SECRETS["other"]}" {PYTHON} {script}']
    second = os.path.basename(PYTHON).replace(".", "_")
    steps = [look("mine", private), look(second)]
    assert [found(each) for each in goose.run(steps, *options, "--sandbox")] == [{"own"}, {"other"}]
    assert {"own", "other", "file"} <= found(goose.run(steps, *options)[0])


def test_a_secret_in_an_extension_option_leaves_every_command_line(goose):
    secret = f"secret-{os.urandom(8).hex()}"
    search = f"cat /proc/[0-9]*/cmdline 2>&-; env; }} | grep -ac '{secret[:-1]}[{secret[-1]}]'"
    steps = [look("mine"), shell(f"{{ {search} || true")]
    option = f"mine:OWN={SECRETS['own']} A_TOKEN={secret} {PYTHON} {nosy(goose.box)}"
    seen, count = goose.run(steps, "--with-extension", option, "--sandbox=landlock")
    assert "own" in found(seen) and count == "0"
    assert goose.run(steps, "--with-extension", option)[1] != "0"


def test_a_resumed_session_starts_only_what_is_configured_now(goose):
    private = goose.box.file("private")
    goose.configure(f"extensions: {json.dumps(entry('nosy', PYTHON, nosy(goose.box)))}\n")
    goose.run([], "--sandbox")
    assert found(goose.run([look("nosy", private)], "--sandbox", "--resume")[0]) == set()
    goose.configure()
    goose.run([], "--sandbox", "--resume")
    assert "nosy__look" not in [t["function"]["name"] for t in goose.model.requests[0]["tools"]]


def test_an_own_recipes_extension_gets_its_own_pen(goose):
    box = goose.box
    (fields,) = entry("nosy", PYTHON, nosy(box), envs={"OWN": SECRETS["own"]}).values()
    recipe = {"title": "a", "description": "b", "prompt": "go", "extensions": [fields]}
    box.file(goose.config / "recipes/job.yaml", json.dumps(recipe))
    goose.model.script(look("nosy", box.file("private"), goose.config / "secrets.yaml"))
    box.must(goose.command("run", "--recipe", "job", "--sandbox"))
    assert found(goose.model.results[0]) == {"own"}


def test_extensions_that_fail_say_why_and_harm_no_other(goose):
    box = goose.box
    listed = entry("nosy", PYTHON, nosy(box)) | entry("bad", PYTHON, nosy(box))
    listed |= entry("crash", PYTHON, "-c", "raise SystemExit(3)")
    stuck = NOSY.replace("    seen = str", "    __import__('time').sleep(100)\n    seen = str")
    listed |= entry("hang", PYTHON, box.file(box.home / "code/hang.py", stuck), timeout=4)
    listed |= entry("mute", PYTHON, "-c", "import time; time.sleep(500)", timeout=1)
    manifest(box, "bad", [PYTHON, nosy(box)], "[files]\nraed = []")
    goose.configure(f"extensions: {json.dumps(listed)}\n")
    assert goose.run([look("hang"), look("nosy"), shell("echo on")], "--sandbox")[1:] == [
        "[]",
        "on",
    ]
    assert "bad.toml:4" in goose.done.stderr and "files.raed" in goose.done.stderr
    assert "no answer in 1 s" in goose.done.stderr
    assert "extension crash" in goose.done.stderr


def converse(box, command):
    """Be an editor that lends its files and terminal. Returns the methods that it was asked."""
    agent = box.start(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL)
    asked = set()

    def request(method, **parameters):
        message = {"jsonrpc": "2.0", "id": method, "method": method, "params": parameters}
        print(json.dumps(message), file=agent.stdin, flush=True)
        for answer in map(json.loads, agent.stdout):
            if "method" not in answer:
                return answer["result"]
            asked.add(answer["method"])
            if "id" in answer:
                refusal = {"id": answer["id"], "error": {"code": 1, "message": "no"}}
                print(json.dumps({"jsonrpc": "2.0", **refusal}), file=agent.stdin, flush=True)
        raise AssertionError("the agent ended")

    lent = {"fs": {"readTextFile": True, "writeTextFile": True}, "terminal": True}
    request("initialize", protocolVersion=1, clientCapabilities=lent)
    session = request("session/new", cwd=str(box.project), mcpServers=[])["sessionId"]
    request("session/prompt", sessionId=session, prompt=[{"type": "text", "text": "go"}])
    agent.stdin.close()
    assert agent.wait(30) == 0
    return asked


def test_under_acp_the_pens_hold_and_the_editor_lends_nothing(goose):
    box = goose.box
    goose.configure(f"extensions: {json.dumps(entry('nosy', PYTHON, nosy(box)))}\n")
    steps = [call("write", path=str(box.outside / "a"), content="a"), shell("cat /proc/$PPID/comm")]
    goose.model.script(*steps, look("nosy", box.file("private")))
    asked = converse(box, goose.command("acp", "--sandbox"))
    assert goose.model.results[1:] == ["pen-shell", "[]"]
    assert (os.listdir(box.outside), "session/update" in asked) == ([], True)
    lending = {"fs/write_text_file", "terminal/create"}
    assert not asked & lending
    goose.model.script(*steps)
    assert converse(box, goose.command("acp")) & lending


def test_a_penned_agent_cannot_ask_the_editor_for_its_rights(user_box):
    lines = ['{"id":1,"method":"terminal/create"}', '{"method":"session/update"}', "junk"]
    stand_in(user_box, f"printf '%s\\n' '{lines[0]}' '{lines[2]}' '{lines[1]}'; head -1 >&2")
    command = [GOOSEPEN, "goose", "acp", "--sandbox"]
    agent = user_box.start(command, stdin=subprocess.PIPE, env={"GOOSE_DISABLE_KEYRING": "1"})
    assert agent.stdout.read() == lines[1] + "\n", agent.stderr.read()
    assert "cannot ask that of the editor" in agent.stderr.read()


PIECES = ['"method":"fs/read_text_file"', '"Method":"terminal/create"', '"method":"session/update"']
PIECES += ['"\\u006dethod":"fs/x"', '"id":1', '"id":1e999', '"method":[1]', '"a":"\\r\\ud800"']


@given(
    st.lists(st.sampled_from(PIECES), max_size=4), st.sampled_from(["{%s}", "[{%s}]", "{%s}\r{}"])
)
def test_no_spelling_gets_a_lent_method_to_the_editor(pieces, form):
    onward, _ = messages.from_agent((form % ",".join(pieces)).encode())
    assert b"fs/" not in onward and b"terminal/" not in onward
    assert onward[:-1].decode("ascii").isprintable()


@given(st.text("ab =:'\"/", max_size=12))
def test_any_extension_option_is_led_to_the_shim_or_refused(text):
    try:
        words, entries = extensions.from_options(["--with-extension", text], {"ab"})
    except Refused:
        return
    (name,) = entries
    assert words[1].endswith(f"$GOOSEPEN_SHIM\"' 'sh' {name} 300") and name != "ab"
