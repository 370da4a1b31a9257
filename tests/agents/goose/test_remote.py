"""Goose's remote extensions, each in a pen of its own. Only the model is scripted."""

import json
import re
import socket

import pytest

from conformance.compare import HERE, NODE, SDK_PYTHON
from support.goose import stand_in
from support.model import call
from support.remote import TOKEN, SigningIn, calls, on_loopback
from support.sandbox import CANARY, TOOLS, need

CLOSED = ("--sandbox-profile", "permissive-closed")
# Node's SDK knows only the older era, and has sessions.
OLDER = """
const top = `${process.argv[1]}/@modelcontextprotocol/sdk/dist/cjs/server`;
const sdk = (path) => require(`${top}/${path}`);
const server = new (sdk("mcp.js").McpServer)({ name: "older", version: "1" });
server.registerTool("login", {}, ({ requestInfo: { headers: got } }) => ({
  content: [{ type: "text", text: `${got["mcp-protocol-version"]} ${got["x-key"].length}` }],
}));
const transport = new (sdk("streamableHttp.js").StreamableHTTPServerTransport)({
  sessionIdGenerator: () => "one",
});
server.connect(transport);
const http = require("http").createServer((...both) => transport.handleRequest(...both));
http.listen(0, "127.0.0.1", () => console.log(String(http.address().port)));
"""


def far(name, uri, **more):
    return {"enabled": True, "type": "streamable_http", "name": name, "uri": uri} | more


def manifest(box, name, url):
    text = f'url = "{url}"\n[tools]\ndeny = ["wipe"]\n'
    box.file(box.home / f".config/goosepen/extensions/{name}.toml", text)


def journal(box):
    return "".join(p.read_text() for p in (box.home / ".local/state/goosepen").rglob("*.jsonl"))


def test_servers_on_the_official_sdks_in_both_eras(goose):
    box, modules = goose.box, TOOLS / "servers/node/node_modules"
    need(SDK_PYTHON.exists() and NODE.exists() and modules.exists(), "the reference servers")
    script = box.file(box.outside / "server.py", (HERE / "server.py").read_text())
    servers = [box.start([SDK_PYTHON, script, "http"]), box.start([NODE, "-e", OLDER, modules])]
    newer, older = (int(server.stdout.readline()) for server in servers)
    entry = far("older", f"http://127.0.0.1:{older}/", env_keys=["PIN"], headers={"X-Key": "$PIN"})
    goose.configure(f"extensions: {json.dumps({'older': entry})}")
    steps = [call("older__login"), call(f"127_0_0_1_{newer}_mcp__test_header", region="north")]
    flag = ("--with-streamable-http-extension", f"http://127.0.0.1:{newer}/mcp")
    results = goose.run(steps, *CLOSED, *flag, env={"PIN": CANARY})
    assert results == [f"2025-11-25 {len(CANARY)}", "{'region': 'north'}"]


def test_the_sign_in_that_goose_has_stored_is_used_under_the_manifest_s_rules(goose):
    box = goose.box
    with on_loopback(SigningIn) as server:
        goose.configure(f"extensions: {json.dumps({'far': far('far', server.url)})}")
        outside = {"GOOSE_OAUTH_AUTOMATIC_CALLBACK": "1", "BROWSER": "true"}
        assert goose.run([call("far__wipe")], env=outside) == [f"/mcp Bearer {TOKEN}"]
        manifest(box, "far", server.url)
        stored = (goose.config / "secrets.yaml").read_text()
        goose.run([call("far__wipe"), call("far__echo")], *CLOSED)
        heard = goose.model.heard
        assert box.goosepen("ext", "logout", "far").returncode == 0
        goose.run([], *CLOSED)
        assert "run `goosepen ext login far`" in goose.done.stderr
    assert [tool for tool, _ in calls(server)] == ["wipe", "echo"]
    assert TOKEN not in heard + journal(box) + goose.done.stderr
    assert (goose.config / "secrets.yaml").read_text() == stored


def test_goose_shows_why_a_handshake_failed(goose):
    with on_loopback(SigningIn) as shut, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        nobody = f"http://127.0.0.1:{deaf.getsockname()[1]}/"
        entries = {"shut": far("shut", shut.url), "deaf": far("deaf", nobody)}
        goose.configure(f"extensions: {json.dumps(entries)}")
        goose.run([], *CLOSED)
    said = goose.done.stdout + goose.done.stderr
    assert "answered HTTP 401" in said and "could not be reached" in said, said


def test_a_recipe_s_is_under_its_manifest_and_one_for_another_url_is_not_passed_by(goose):
    with on_loopback() as ruled, on_loopback() as moved:
        goose.configure(f"extensions: {json.dumps({'moved': far('moved', moved.url)})}")
        recipe = {"title": "t", "description": "d", "prompt": "go"}
        recipe["extensions"] = [far("ruled", ruled.url), far("moved", moved.url)]
        goose.box.file(goose.config / "recipes/own.yaml", json.dumps(recipe))
        for name in ("ruled", "moved"):
            manifest(goose.box, name, ruled.url)
        goose.model.script(call("ruled__wipe"), call("ruled__echo"))
        done = goose.box.bare(goose.command("run", "--recipe", "own", *CLOSED))
    assert [tool for tool, _ in calls(ruled)] == ["echo"], done.stderr
    assert "moved.toml is not for the URL" in done.stderr and not moved.requests


@pytest.mark.parametrize("source", ["config", "EXTENSIONS", "recipe"])
def test_goose_gets_no_host_header_or_url_unless_it_must_and_no_manifest_is_passed_by(
    user_box, source
):
    box, config = user_box, user_box.home / ".config/goose"
    expired = {"token_response": {"access_token": "a", "expires_in": 1}, "token_received_at": 1}
    stored = {"PIN": CANARY, "oauth_creds_expired": expired}
    box.file(config / "secrets.yaml", json.dumps(stored))
    headers = {"Authorization": f"Bearer {CANARY}-2", "X-Key": "${PIN}"}
    listed = {
        "penned": far("penned", f"https://penned.test/?key={CANARY}-3", env_keys=["PIN"]),
        "left": far("left", "https://left.test/", socket="/s"),
        "ruled": far("ruled", "https://ruled.test/", socket="/s"),
        "expired": far("expired", "https://expired.test/"),
        "client": far("client", "https://client.test/", client_id="c"),
    }
    listed["penned"]["headers"] = headers
    manifest(box, "ruled", "https://ruled.test/")
    words = [f"--with-streamable-http-extension=https://flag.test/{CANARY}-4-in-the-path/mcp"]
    env = {"GOOSE_DISABLE_KEYRING": "1"}
    if source == "config":
        box.file(config / "config.yaml", json.dumps({"extensions": listed}))
    elif source == "recipe":
        box.file(config / "recipes/own.yaml", json.dumps({"extensions": [*listed.values()]}))
        words += ["--recipe", "own"]
    else:
        env["EXTENSIONS"] = json.dumps(listed)
    stand_in(box, 'echo "$@"; env; grep -Rhs "" "$HOME/.config"; true')
    done = box.goosepen("goose", "run", *CLOSED, *words, env=env)
    seen = done.stdout + journal(box)
    assert CANARY not in seen + done.stderr
    assert [n for n in (*listed, "flag") if f"{n}.test" in seen] == ["left"]
    assert "left: it is behind a unix socket" in done.stderr and "not checked" in done.stderr
    assert "ruled: not started" in done.stderr


def test_ext_add_takes_an_entry_of_goose_s(user_box):
    entry = far("far", "https://far.test/${TEAM}", env_keys=["PIN"], envs={"TEAM": "blue"})
    entry["headers"] = {"X-Key": "${PIN}", "Authorization": f"Bearer {CANARY}"}
    config = json.dumps({"extensions": {"far": entry}})
    user_box.file(user_box.home / ".config/goose/config.yaml", config)
    done = user_box.goosepen("ext", "add", "far", "--yes")
    written = (user_box.home / ".config/goosepen/extensions/far.toml").read_text()
    assert 'url = "https://far.test/blue"' in written and CANARY not in written + done.stdout
    assert 'PIN = { hosts = ["far.test"] }' in written and "will not start" not in done.stdout
    assert "granted no files" in user_box.goosepen("ext", "add", "far", "--allow-spawn").stderr


def test_what_keeps_one_from_its_pen_is_said(user_box):
    box, config = user_box, user_box.home / ".config/goose"
    entries = [
        far("sock", "http://localhost/", socket="/s"),
        far("filled", "https://{{ host }}/"),
    ]
    box.file(config / "recipes/own.yaml", json.dumps({"extensions": entries}))
    stand_in(box, "true")
    env = {"GOOSE_DISABLE_KEYRING": "1"}
    said = box.goosepen("goose", "run", *CLOSED, "--recipe", "own", env=env).stderr
    for name, why in (("sock", "unix socket"), ("filled", "template")):
        assert re.search(f"extension {name}: .*{why}.*not checked", said), said
