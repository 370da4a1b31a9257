"""`ext add` and `ext run` for a URL: the relay in its pen, between the broker and the gate."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from goosepen import Refused
from goosepen.plan.extensions import remote, remote_drafting
from goosepen.plan.extensions.places import Places
from goosepen.policy import manifest as manifests
from goosepen.policy.model import Options
from goosepen.policy.sources import FLAGS, gather
from support.hosts import Network
from support.remote import Echo, calls, on_loopback
from support.sandbox import CANARY, GOOSEPEN, command_lines, wait_for

IN_URL = "key-in-the-url-5d1f"
LOGIN = "Authorization: Bearer ${PIN}"


def talk(box, name, **more):
    """Start an extension. Returns it, the answer to its handshake, and a way to ask for more."""
    process = box.start([GOOSEPEN, "ext", "run", name], stdin=subprocess.PIPE, **more)

    def ask(method, **params):
        identity = {} if method.startswith("notifications/") else {"id": method + str(params)}
        message = {"jsonrpc": "2.0", "method": method, "params": params, **identity}
        print(json.dumps(message), file=process.stdin, flush=True)
        return identity and json.loads(process.stdout.readline() or process.stderr.read())

    about = {"capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    return process, ask("initialize", protocolVersion="2025-11-25", **about), ask


def greeting(box, name, **more):
    process, answer, _ = talk(box, name, **more)
    process.communicate()
    return answer


def test_rules_hold_and_secrets_reach_only_the_server(box):
    with Network(box) as net:
        server = net.serve("far.test", 443, Echo, tls=True)
        url = "https://far.test/mcp?key=${IN_URL}"
        added = net.goosepen("ext", "add", "far", url, "--header", LOGIN, "--yes")
        assert "use the secret PIN on far.test, without seeing it" in added.stdout, added.stderr
        with open(net.home / ".config/goosepen/extensions/far.toml", "a") as file:
            file.write('[tools]\ndeny = ["wipe"]\n')
        process, _, ask = talk(net, "far", env={"PIN": CANARY, "IN_URL": IN_URL})
        ask("notifications/initialized")
        assert [tool["name"] for tool in ask("tools/list")["result"]["tools"]] == ["echo"]
        ask("tools/call", name="wipe")
        said = ask("tools/call", name="echo")["result"]["content"][0]["text"]
        ((tool, request),) = calls(server)
        assert (tool, request.path) == ("echo", f"/mcp?key={IN_URL}")
        assert request.headers["Authorization"] == f"Bearer {CANARY}"

        lines = command_lines(process.pid)
        (relay,) = (pid for pid, line in lines.items() if "remote/__main__.py" in line)
        held = Path(f"/proc/{relay}/environ").read_text()
        assert "PIN=goosepen_stand_in_" in held and CANARY not in held
        process.stdin.close()
        assert process.wait() == 0
        journal = net.goosepen("log", "--json").stdout
        assert "far.test" in journal and "Bearer" in said
        for text in (said, journal, process.stderr.read(), str(lines)):
            assert CANARY not in text and IN_URL not in text


def test_the_gate_s_reasons_reach_the_client(user_box):
    with Network(user_box) as net:
        forged = net.serve("forged.test", 443, Echo, tls=net.authority.context("other.test"))
        plain = net.serve("plain.test", 80, Echo)
        for name, url, words in (
            ("a", "https://forged.test/", "the certificate of forged.test is not trusted"),
            ("b", "https://absent.test/", "could not be reached: the gate"),
            ("c", "http://plain.test/mcp", "protocolVersion"),
        ):
            net.file(net.home / f".config/goosepen/extensions/{name}.toml", f'url = "{url}"')
            assert words in str(greeting(net, name))
        assert not forged.requests and wait_for(lambda: plain.requests)[0].path == "/mcp"


def policy_of(home, text, **environment):
    manifest = manifests.parse(text.encode(), "far.toml")
    given = {"HOME": str(home), "PATH": os.defpath, "PIN": CANARY, **environment}
    places = Places(gather(Options(FLAGS), given, str(home)))
    remote.check(manifest)
    return remote.policy_for(remote.launch("far", manifest, None), places)


@pytest.mark.parametrize(
    ("url", "secret", "outcome"),
    [
        ("https://a.test/", "{}", "swapped"),
        ("http://127.0.0.1:81/", '{ hosts = ["127.0.0.1:81"] }', "swapped"),
        ("https://a.test/", '{ hosts = ["*.a.test", "a.test"] }', "swapped"),
        ("http://a.test/", "{}", "held"),
        ("https://a.test/${PIN}", "{}", "held"),
        ("https://a.test/", '{ hosts = ["b.test"] }', "not for the URL's host"),
        ("https://a.test:8443/", '{ hosts = ["a.test"] }', "not for the URL's host"),
        ("http://a.test/", '{ hosts = ["a.test"] }', "plain HTTP"),
        ("https://a.test/${PIN}", '{ hosts = ["a.test"] }', "it is in the URL"),
        ("https://a.test/${OTHER}", "{}", "must be named under"),
        ("https://a b/", "{}", "cannot use the URL"),
    ],
)
def test_who_holds_a_secret(tmp_path, url, secret, outcome):
    text = f'url = "{url}"\n[headers]\nX-Key = "${{PIN}}"\n[secrets]\nPIN = {secret}\n'
    text += '[files]\nwrite = ["~"]\n[process]\nspawn = true'
    if outcome not in ("swapped", "held"):
        with pytest.raises(Refused, match=outcome):
            policy_of(tmp_path, text)
        return
    policy = policy_of(tmp_path, text)
    assert (CANARY in str(policy.environment), [s.name for s in policy.secrets].count("PIN")) == {
        "held": (True, 0),
        "swapped": (False, 1),
    }[outcome]
    assert len(policy.hosts) == 1 and not policy.spawn and not policy.of_kind("write")


def test_secrets_that_are_written_out_get_names_and_stay_out_of_manifests():
    headers = {"Authorization": f"Bearer {CANARY}", "X-Team": "blue"}
    url = f"https://me:hunter2@a.test/mcp?team=blue&api_key={IN_URL}"
    found = remote.configured("far", url, headers, {"UNUSED": "x"})
    assert set(found.variables.values()) == {CANARY, IN_URL, "hunter2"}
    manifest = remote.drafted(remote_drafting.of_client(found))
    assert manifest.headers == {
        "Authorization": "Bearer ${MCP_FAR_AUTHORIZATION}",
        "X-Team": "blue",
    }
    assert manifest.options.secrets == ("MCP_FAR_AUTHORIZATION@a.test",)
    assert remote.is_for(manifest, found.url, found.variables)
    assert not remote.is_for(manifest, url.replace("blue", "red"), {})
    with pytest.raises(Refused, match="holds a secret"):
        remote_drafting.of_url([url], None)
    with pytest.raises(Refused, match="holds a secret"):
        remote_drafting.headers_of([f"Authorization: Bearer {CANARY}"])


@pytest.mark.parametrize("url", ["https://a.example/s/{}/mcp", "https://{}@a.example/?v={}"])
def test_a_key_in_a_path_or_as_a_login_is_a_secret(url):
    key = "Zq4hunter2Lm8Rt0Xw5Yb7Nc1Vd"
    found = remote.configured("a", url.replace("{}", key), {}, {})
    assert key not in found.url and {*found.variables.values()} == {key}
    assert not remote.configured("a", "https://a.example?to=me@b.example", {}, {}).secrets


def test_the_relay_runs_under_the_landlock_method(user_box):
    with on_loopback() as server:
        path = user_box.home / ".config/goosepen/extensions/far.toml"
        user_box.file(path, f'url = "{server.url}"')
        answer = greeting(user_box, "far", env={"GOOSE_SANDBOX": "landlock"})
    assert answer["result"]["serverInfo"]["name"] == "echo"
    assert "method landlock" in user_box.goosepen("log").stdout
