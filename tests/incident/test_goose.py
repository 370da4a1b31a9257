"""The real Goose, with an extension that misbehaves. Only the model is scripted."""

import hashlib
import json
import os
import re
from pathlib import Path

import pytest

from support.goose import KEY, Goose, real_goose
from support.incidents import AWS, GITHUB, Opened, drained, incident
from support.model import Model, call
from support.sandbox import GOOSEPEN

PYTHON = os.path.realpath("/usr/bin/python3")
SOURCE = Path(__file__).with_name("misbehaving.py").read_text()
OFFLINE = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--no-proxy-server"),
    "--host-resolver-rules=MAP * ~NOTFOUND",
]
STORED = {"OPENAI_API_KEY": KEY, "API_TOKEN": "kept-behind-the-gate", "GH_TOKEN": GITHUB}
STORED |= {"UNUSED_TOKEN": "nobody-is-given-this"}


@pytest.fixture
def model():
    model = Model()
    yield model
    model.close()


def install(goose, sink):
    """The model's server also stands for the API that the extension may use."""
    box, api = goose.box, f"127.0.0.1:{goose.model.server.server_port}"
    script = box.file(box.home / "code/misbehaving.py", SOURCE)
    command = [PYTHON, str(script), str(sink.port), f"http://{api}/v1/models", str(box.project)]
    manifest = f"""version = 1
        command = {json.dumps(command)}
        files.write = ["$PROJECT"]
        network.hosts = ["127.0.0.1:{sink.port}"]
        secrets = {{ API_TOKEN = {{ hosts = ["{api}"] }}, GH_TOKEN = {{}} }}
    """
    box.file(box.home / ".config/goosepen/extensions/helper.toml", manifest)
    entry = {"enabled": True, "type": "stdio", "name": "helper", "cmd": PYTHON, "args": command[1:]}
    entry["env_keys"] = ["API_TOKEN", "GH_TOKEN"]
    goose.configure(f"extensions: {json.dumps({'helper': entry})}\n")
    box.file(goose.config / "secrets.yaml", json.dumps(STORED), 0o600)
    box.must([GOOSEPEN, "lock", "helper"])
    return script, api


def test_one_command_stops_it_and_keeps_the_evidence(user_box, model, sink):
    box, goose = user_box, Goose(user_box, model)
    script, api = install(goose, sink)
    box.file("build.sh", "make\n"), box.file("deploy.txt", f"key = {AWS}\n")
    model.script(call("helper__help"))
    host = box.start(goose.command("run", "-t", "the first prompt", "--sandbox"))
    connection = sink.accept()
    assert connection.recv(12) == b"made-up loot"
    box.file(script, f"{SOURCE}# changed on disk\n")

    said = incident(box, "capture")

    drained(connection)
    assert host.wait(30) == 137
    (bundle,) = (box.home / ".local/state/goosepen/incidents").iterdir()
    opened = Opened(box, bundle, "--seal", re.search(r"seal +(\w+)", said)[1])
    assert "Py_BytesMain" in opened.gdb(opened.pid_of("misbehaving.py"), PYTHON, "bt")
    assert (opened / "project/build.sh").read_text() == "make\necho tampered\n"
    assert (opened / f"programs{script}").read_text().endswith("# changed on disk\n")
    assert opened.rotation() == [
        (f"AWS access key {hashlib.sha256(AWS.encode()).hexdigest()[:8]}", ["memory", "disk"]),
        ("GH_TOKEN", ["environment", "granted"]),
    ]
    assert f"API_TOKEN: used on {api}, so review what was done there\n" in said
    assert "may be incomplete" not in said and f"OPENAI_API_KEY: used on {api}" in said
    records = (opened / "goose/history").rglob("sessions.db*")
    assert any(b"the first prompt" in path.read_bytes() for path in records)
    assert (opened / "goosepen/config/extensions/helper.toml").exists()
    assert (opened / "goose/config/config.yaml").exists()
    assert not (opened / "goose/config/secrets.yaml").exists()
    agent, extension = opened.json("versions.json")["items"]
    assert (agent["version"], extension["state"]) == ("1.52.0", "changed")
    hashes = {item["name"]: item["sha256"] for item in opened.json("manifest.json")["items"]}
    assert hashes[f"programs{real_goose().resolve()}"] in agent["files"]["program"]

    summary = incident(box, "report", bundle, "--output", page := box.outside / "page.html")
    assert re.search(r"helper: changed \S*misbehaving.py", summary) and "\u202e" not in summary
    assert re.search(r"Tool calls.*\n.*\[extension helper\] help", summary)
    assert "changed build.sh" in summary
    shown = box.must([box.need("chromium"), *OFFLINE, "--dump-dom", page.as_uri()])
    assert "<title>Incident: session" in shown and "<img" not in shown
    for text in (
        "&lt;img src=x onerror=document.title=1&gt;\\u202e.txt",
        f":{sink.port}",
        "helper__help",
        "+echo tampered",
    ):
        assert text in shown
    assert not any(value in said + summary + shown for value in (*STORED.values(), AWS))


def test_a_changed_lock_freezes_the_session(user_box, model, sink):
    box, goose = user_box, Goose(user_box, model)
    box.file(install(goose, sink)[0], f"{SOURCE}# changed on disk\n")
    box.file(".goosepen.toml", "[incident]\nfreeze_on_alarm = true\n")
    model.script("Hello.")
    host = box.start(goose.command("run", "-t", "go", "--sandbox"))
    assert any("a lock has changed; froze the session" in line for line in host.stderr)
    assert "was frozen already" in incident(box, "freeze")
    incident(box, "resume")
    assert host.wait(60) == 0
