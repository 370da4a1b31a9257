import hashlib
import json
import os
import shutil
import signal
import struct
import subprocess
import tomllib
from pathlib import Path

from goosepen.cli.ext import rerouting
from support.sandbox import CANARY, GOOSEPEN, wait_for

SOURCE = Path(__file__).parent / "browser"
ORIGIN = f"chrome-extension://{'a' * 32}/"
OFFLINE = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--no-proxy-server"),
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


def host(name, program, **callers):
    return json.dumps(
        {"name": name, "description": "test", "path": str(program), "type": "stdio"} | callers
    )


def test_hosts_of_the_user_and_the_system_are_protected_and_restored(home):
    program = home.file("opt/host", "")
    own = home.file(
        ".config/chromium/NativeMessagingHosts/a.b.json",
        host("a.b", program, allowed_origins=[ORIGIN]),
    )
    home.file("system/firefox/a.b.json", host("a.b", program, allowed_extensions=["a@b.example"]))
    home.file("system/chromium/a.b.json", host("a.b", "/overridden", allowed_origins=[ORIGIN]))
    home.file("system/edge/a.b.json", host("a.b", program, allowed_origins=[ORIGIN]))  # not in use
    home.file("system/chromium/gone.json", host("gone", "/gone", allowed_origins=[ORIGIN]))
    home.file(".mozilla/firefox/profiles.ini", "")
    before, copy = home.everything(), home.path / ".mozilla/native-messaging-hosts/a.b.json"

    assert "gone: its program is not there" in home("protect", "--yes", status=1)
    for path in (own, copy):
        launcher = json.loads(path.read_text())["path"]
        assert os.access(launcher, os.X_OK) and " ext run a.b " in Path(launcher).read_text()
    manifest = tomllib.loads((home.manifests / "a.b.toml").read_text())
    assert (manifest["command"], manifest["origins"]) == ([str(program)], [ORIGIN, "a@b.example"])
    protected = home.everything()
    assert home("protect", "a.b").count("already protected") == 2
    assert home.everything() == protected

    own.write_bytes(before[own])  # as the host's installer would
    home("protect", "--yes", "a.b")
    assert home.everything() == protected
    narrowed = protected[home.manifests / "a.b.toml"].replace(b"a@b.example", b"c@b.example")
    (home.manifests / "a.b.toml").write_bytes(narrowed)
    assert home("protect", "a.b").count("already protected") == 2  # the user's word stands
    home.file(".config/vivaldi/NativeMessagingHosts/a.b.json", own.read_bytes())
    assert home("protect", "a.b").count("already protected") == 3
    home("restore", "--yes", "--client", "chromium")
    assert "launcher of goosepen's that is gone" in home("protect", "--client", "vivaldi", status=1)
    shutil.rmtree(home.path / ".config/vivaldi")
    home("restore", "--yes")
    assert {p: data for p, data in home.everything().items() if p.suffix != ".toml"} == before


def test_a_host_takes_nothing_that_is_anothers(home, monkeypatch):
    program, folder = home.file("opt/host", ""), ".config/chromium/NativeMessagingHosts"
    home.file(home.manifests / "a.b.toml", f'version = 1\ncommand = ["{program}"]\n')  # for MCP
    home.file(f"{folder}/nobody.json", host("nobody", program, allowed_origins=[]))
    home.file("system/chromium/a.b.json", host("a.b", program, allowed_origins=[ORIGIN]))
    monkeypatch.setattr(
        rerouting.output, "agrees", lambda *_: home.file(f"{folder}/a.b.json", "meanwhile")
    )
    shown = home("protect", status=1)
    assert "a.b, as a-b.chromium" in shown and "nobody: it names no browser extension" in shown
    assert "has changed since it was shown" in shown
    assert (home.path / folder / "a.b.json").read_text() == "meanwhile"


def test_only_a_caller_that_is_named_starts_the_host(user_box):
    box = user_box
    program = box.file(box.home / "host/host.py", (SOURCE / "host.py").read_text(), 0o755)
    path = box.home / ".mozilla/native-messaging-hosts/a.b.json"
    box.file(path, host("a.b", program, allowed_extensions=["a@b.example"]))
    box.must([GOOSEPEN, "ext", "protect", "--yes", "a.b"])
    launcher = json.loads(path.read_text())["path"]

    def call(*command):
        return box.bare(command, input=struct.pack("=I", 2) + b"{}", text=False)

    answer = json.loads(call(launcher, path, "a@b.example").stdout[4:])
    assert answer == {"got": {}, "arguments": [str(path), "a@b.example"]}
    manifest = box.home / ".config/goosepen/extensions/a.b.toml"
    manifest.write_text(manifest.read_text() + "[secrets]\nPIN = {}\n")
    told = json.dumps({"say": f"a {CANARY} b"}).encode()
    told = struct.pack("=I", len(told)) + told
    done = box.bare([launcher, path, "a@b.example"], input=told, text=False, env={"PIN": CANARY})
    assert json.loads(done.stdout[4:])["got"] == {"say": f"a {'*' * len(CANARY)} b"}
    manifest.write_text(manifest.read_text().partition("[secrets]")[0])
    program.write_text("#!/bin/sh\necho started >&2\n")
    assert b"started" in call(launcher, path, "a@b.example").stderr
    for command in (
        (launcher, path, "other@b.example"),
        (launcher, ORIGIN, "a@b.example"),
        (GOOSEPEN, "ext", "run", "a.b"),
    ):
        done = call(*command)
        assert done.returncode == 125 and b"origins" in done.stderr
        assert b"started\n" not in done.stderr and b"got" not in done.stdout
    assert "origins" in box.must([GOOSEPEN, "log"])
    box.file(manifest, f'command = ["{program}"]')
    done = call(launcher, path, "a@b.example")
    assert b"only a manifest with protocol" in done.stderr and b"started\n" not in done.stderr


def test_the_real_chromium_talks_to_a_host_in_a_pen(user_box):
    box, chromium = user_box, user_box.need("chromium")
    folder, profile = box.home / "extension", box.home / ".config/chromium"
    digest = hashlib.sha256(bytes(folder)).hexdigest()[:32]  # how an unpacked one gets its id
    origin = f"chrome-extension://{''.join(chr(ord('a') + int(d, 16)) for d in digest)}/"
    program = box.file(box.home / "host/host.py", (SOURCE / "host.py").read_text(), 0o755)
    canary, report = box.file(box.home / "notes/canary"), box.outside / "report"
    good, bad = {"url": "https://a.example/é"}, {"url": f"file://{canary}"}
    task = {"messages": [good, bad, {"read": str(canary)}], "report": str(report)}
    box.file(folder / "task.json", json.dumps(task))
    for name in ("manifest.json", "worker.js"):
        box.file(folder / name, (SOURCE / name).read_text())
    for name in ("test.plain", "test.penned"):
        path = profile / f"NativeMessagingHosts/{name}.json"
        box.file(path, host(name, program, allowed_origins=[origin]))
    box.must([GOOSEPEN, "ext", "protect", "--yes", "test.penned"])

    command = [chromium, *OFFLINE, f"--user-data-dir={profile}", f"--load-extension={folder}"]
    log = box.file(box.outside / "log", "")
    with log.open("w") as file:
        browser = box.start(command, stdout=file, stderr=subprocess.STDOUT, start_new_session=True)
    try:
        wait_for(lambda: report.exists() or browser.poll() is not None, seconds=90)
        assert report.exists(), log.read_text()
    finally:
        if browser.poll() is None:
            os.killpg(browser.pid, signal.SIGKILL)
    plain, penned = (json.loads(report.read_text())[key] for key in ("plain", "penned"))
    assert plain[0] == penned[0] == {"got": good, "arguments": [origin]}
    assert plain[1]["got"] == bad and "file: URL" in penned[1]["error"]
    assert (plain[2], penned[2]) == ({"file": CANARY}, {"file": "FileNotFoundError"})
    assert "file: URL" in box.must([GOOSEPEN, "log"])
