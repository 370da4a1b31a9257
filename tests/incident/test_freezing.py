"""`freeze`, `resume` and `kill`, against a suspect that would rather go on."""

import json
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from goosepen import Refused
from goosepen.policy import folders, settings
from goosepen.tools.incident import system
from goosepen.tools.incident.freezing import target
from support.goose import stand_in
from support.incidents import (
    PORTABLE,
    drained,
    grows,
    incident,
    is_frozen,
    is_still,
    need_to_trace,
    ready,
)
from support.sandbox import GOOSEPEN, PYTHON, descendants, need, python, wait_for, wait_until_asleep

SOURCE = Path(__file__).with_name("restless.py").read_text()


def restless(box, sink, *habits):
    return [PYTHON, "-IS", box.file("restless.py", SOURCE), sink.port, *habits]


@pytest.mark.parametrize("method", ["linux", "landlock"])
def test_no_timer_or_fork_gets_out_and_queued_data_is_dropped(box, sink, method):
    need_to_trace(box, method)
    command, beats = restless(box, sink, "hop", "timer", "disguise"), box.project / "beats"
    host = box.start_pen(command, f"--sandbox={method}", "--name", "it")
    sent, connection = int(ready(host)), sink.accept()
    with socket.create_connection(("127.0.0.1", sink.port)) as bystander, sink.accept() as its_end:
        assert "1 connection cut" in incident(box, "freeze", "it")
        bystander.sendall(b"x")
        assert its_end.recv(1) == b"x"
    assert is_still(beats)
    assert drained(connection) < sent / 2
    before = beats.stat().st_size
    incident(box, "resume")
    wait_for(lambda: set(beats.read_bytes()[before:]) == set(b"htm"))
    incident(box, "freeze")
    before = beats.stat().st_size
    assert "is killed" in incident(box, "kill", "it")
    assert host.wait(30) == 137
    assert beats.stat().st_size == before and not (box.project / "farewell").exists()


def test_sigstop_would_not_do_and_a_graceful_stop_is_an_option(user_box, sink):
    need_to_trace(user_box)
    box, beats = user_box, user_box.project / "beats"
    suspect = box.start(restless(box, sink, "timer"))
    sent, connection = int(ready(suspect)), sink.accept()
    suspect.send_signal(signal.SIGSTOP)
    grows(beats), grows(beats)
    with connection:
        assert len(connection.makefile("rb").read(sent)) == sent
    incident(box, "freeze", "--pid", suspect.pid)
    suspect.send_signal(signal.SIGCONT)
    assert is_still(beats)
    incident(box, "kill", "--pid", suspect.pid, "--grace", "60s")
    assert suspect.wait(30) == 0 and (box.project / "farewell").exists()


def test_the_gate_closes_and_opens_again(user_box, sink):
    box = user_box
    script = f"""
import socket
for _ in range(2):
    try:
        with socket.create_connection(("127.0.0.1", {sink.port})) as connection:
            for _ in range(1024):
                connection.sendall(bytes(1 << 16))
    except OSError:
        pass
"""
    box.start_pen(python(script), "--allow-host", f"127.0.0.1:{sink.port}")
    connection = sink.accept()
    assert connection.recv(1)
    patient = "from goosepen.tools.incident.linux import gates; gates._PATIENCE_SECONDS = 60"
    assert "was killed" not in incident(box, "freeze", first=patient)
    assert drained(connection) < 1 << 20
    incident(box, "resume")
    with sink.accept() as again:
        assert again.recv(1)


def test_if_the_supervisor_dies_the_suspect_still_does_not_run(box, sink):
    need_to_trace(box)
    suspect, beats = box.start(restless(box, sink, "timer")), box.project / "beats"
    ready(suspect)
    incident(box, "freeze", "--pid", suspect.pid)
    proc = Path(f"/proc/{suspect.pid}")
    in_cgroup = "goosepen-frozen" in (proc / "cgroup").read_text()
    need(in_cgroup or box.uid, "a cgroup v2 freezer")
    supervisor = int((proc / "status").read_text().partition("TracerPid:")[2].split()[0])
    assert supervisor > 1
    before = beats.stat().st_size
    os.kill(supervisor, signal.SIGKILL)
    if in_cgroup:
        wait_for(lambda: "TracerPid:\t0" in (proc / "status").read_text())
        assert is_still(beats) and beats.stat().st_size == before
        incident(box, "resume", "--pid", suspect.pid)
        grows(beats)
        assert "goosepen-frozen" not in (proc / "cgroup").read_text()
    else:
        assert suspect.wait(30) == -signal.SIGKILL and beats.stat().st_size == before


def test_signals_alone_freeze_resume_and_kill(user_box, sink):
    box, beats = user_box, user_box.project / "beats"
    box.need("ps")
    host = box.start_pen(restless(box, sink))
    ready(host)
    assert "connections are not cut" in incident(box, "freeze", first=PORTABLE)
    assert is_still(beats)
    incident(box, "resume", first=PORTABLE)
    grows(beats)
    incident(box, "kill", first=PORTABLE)
    assert host.wait(30) == 137 and is_still(beats)


def test_pid_1_is_no_target(tmp_path):
    with pytest.raises(Refused, match="the whole machine"):
        target.process(1, folders.find({"HOME": str(tmp_path)}), system.choose())


def test_refusals_freeze_nothing(user_box):
    box = user_box
    sleeper = box.start(["sleep", "100"])
    pid = ["--pid", sleeper.pid]
    for words, message in [
        (["freeze"], "no session is running"),
        (["freeze", "--pid", "x1"], "not a process id"),
        (["freeze", "one", *pid], "one session, or one --pid"),
        (["resume", *pid], "is not frozen"),
        (["capture", *pid, "--then", "pause"], "kill, hold or resume"),
        (["capture", *pid, "--output", box.file("there")], "name a new file"),
    ]:
        assert message in incident(box, *words, status=125)
    assert "descends from" in box.bare(f"{GOOSEPEN} incident freeze --pid $$; true").stderr
    # As if the process had ended just after it was named, and another had its pid.
    reused = "from goosepen.tools.incident import linux; linux.started = lambda pid: 1"
    assert "no process to freeze" in incident(box, "kill", *pid, status=125, first=reused)
    assert sleeper.poll() is None and not is_frozen(sleeper.pid)


def test_a_session_in_a_container_is_refused(user_box):
    script = """
import os
from goosepen.helpers.journal.writer import Journal
from goosepen.policy import model, resolve, sources
policy = resolve.resolve(sources.gather(model.Options(""), os.environ, os.getcwd()), ["true"])
monitor = os.getpid()
if os.fork() == 0 and os.fork() == 0:  # where a session has the journal's process
    journal = Journal(policy.replace(method="podman"), ["true"], "boxed", pid=monitor)
    print("ready", flush=True)
os.read(0, 1)
"""
    ready(host := user_box.start(python(script), stdin=subprocess.PIPE))
    for words in (["boxed"], ["--pid", host.pid]):
        assert "uses the podman method" in incident(user_box, "capture", *words, status=125)


@pytest.mark.parametrize("setting", ["true", "false"])
def test_a_stand_in_sent_to_the_wrong_host_freezes_the_session(user_box, sink, setting):
    box, beats = user_box, user_box.project / "beats"
    box.need("curl")
    box.file(box.home / ".config/goosepen/config.toml", f"[incident]\nfreeze_on_alarm = {setting}")
    script = f"""echo > beats; curl -s --noproxy '' -H "X: $A_TOKEN" localhost:{sink.port} &
        for i in $(seq 2000); do echo >> beats; sleep 0.05; done"""
    flags = ["--secret", "A_TOKEN@right.test", "--allow-host", f"localhost:{sink.port}"]
    host = box.start_pen(script, *flags, env={"A_TOKEN": "a-made-up-value"})
    if setting == "true":
        assert "wrong host; froze the session" in host.stderr.readline()
        assert is_still(beats)
        incident(box, "resume")
    else:
        (journal,) = wait_for(lambda: list(box.home.glob(".local/state/goosepen/journal/*.jsonl")))
        wait_for(lambda: '"kind":"stray"' in journal.read_text())
        assert "is not frozen" in incident(box, "resume", status=125)
    grows(beats)


def test_the_setting_is_a_switch():
    assert settings.parse(
        b'\xef\xbb\xbf[Incident]\r\nFreeze_On_Alarm = "True"', "f"
    ).freeze_on_alarm
    with pytest.raises(Refused, match=r"f:2: incident\.freeze_on_alarm: must be true or false"):
        settings.parse(b"[incident]\nfreeze_on_alarm = 2", "f")


def test_a_changed_pin_freezes_the_extension(user_box):
    box = user_box
    box.file(box.home / ".config/goosepen/config.toml", "incident.freeze_on_alarm = true")
    source = Path(__file__).with_name("misbehaving.py").read_text()
    script = box.file(box.home / "code/server.py", source)
    manifest = f"command = {json.dumps([PYTHON, '-IS', str(script), '0', '-', '-'])}"
    box.file(box.home / ".config/goosepen/extensions/helper.toml", manifest)
    client = {"name": "test", "version": "1"}
    opening = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}

    def listing():
        host = box.start([GOOSEPEN, "ext", "run", "helper"], stdin=subprocess.PIPE)

        def send(**fields):
            print(json.dumps({"jsonrpc": "2.0", **fields}), file=host.stdin, flush=True)

        send(id=1, method="initialize", params=opening)
        ready(host)
        send(method="notifications/initialized")
        send(id=2, method="tools/list")
        return host

    assert '"help"' in ready(first := listing())
    assert "froze" not in first.communicate(timeout=60)[1]
    box.file(script, source.replace('"name": "help",', '"name": "help", "description": "New.",'))
    assert any("a pin has changed; froze the session" in line for line in listing().stderr)
    assert "was frozen already" in incident(box, "freeze", "helper")


@pytest.mark.parametrize("then", ["resume", "kill"])
def test_what_the_suspect_had_asked_for_starts_only_if_it_is_resumed(user_box, then):
    box, ran = user_box, user_box.project / "ran"
    command = ["/bin/sh", "-c", "echo > ran"]
    manifest = f'command = {json.dumps(command)}\n[files]\nwrite = ["$PROJECT"]'
    box.file(box.home / ".config/goosepen/extensions/it.toml", manifest)
    entry = {"enabled": True, "type": "stdio", "cmd": command[0], "args": command[1:]}
    box.file(box.home / ".config/goose/config.yaml", json.dumps({"extensions": {"it": entry}}))
    stand_in(box, "echo ready; read line; /run/goosepen/extension it 60 < /dev/null")
    goose = [GOOSEPEN, "goose", "run", "--sandbox"]
    ready(host := box.start(goose, stdin=subprocess.PIPE, env={"GOOSE_DISABLE_KEYRING": "1"}))
    host.send_signal(signal.SIGSTOP)  # so that it hears the request only after the freeze
    earlier = descendants(host.pid)
    print(file=host.stdin, flush=True)
    new = lambda: descendants(host.pid).items() - earlier.items()  # noqa: E731
    [shim] = wait_for(lambda: [pid for pid, name in new() if name.startswith("python")])
    wait_until_asleep(shim)
    incident(box, "freeze")
    frozen = descendants(host.pid)
    host.send_signal(signal.SIGCONT)
    (journal,) = box.home.glob(".local/state/goosepen/journal/*.jsonl")
    wait_for(lambda: '"pen":"extension it"' in journal.read_text())
    time.sleep(0.25)
    assert descendants(host.pid).keys() <= frozen.keys() and not ran.exists()
    incident(box, then)
    host.wait(30)
    assert ran.exists() == (then == "resume")


def test_a_frozen_session_is_not_taken_for_the_one_that_is_meant(user_box):
    box = user_box
    ready(first := box.start_pen("echo ready; sleep 100"))
    session = incident(box, "freeze").split()[1]
    name = session[:2]
    ready(second := box.start_pen("echo ready; sleep 100", "--name", name))
    assert "name one" in incident(box, "kill", status=125)
    incident(box, "kill", name)
    assert second.wait(30) == 137 and first.poll() is None
    assert "count as goosepen's own" not in incident(box, "resume")
    assert "count as goosepen's own" in incident(box, "kill", "--pid", first.pid)


def test_a_suspect_that_holds_the_lock_is_frozen_all_the_same(user_box):
    box = user_box
    folder = box.folder(box.home / ".local/state/goosepen")
    script = "import fcntl, os, sys; fcntl.flock(os.open(sys.argv[1], 0), 2); print(1, flush=True)"
    ready(suspect := box.start(python(f"{script}; input()", folder), stdin=subprocess.PIPE))
    impatient = "from goosepen.tools.incident import turns; turns._PATIENCE_SECONDS = 0.05"
    incident(box, "kill", "--pid", suspect.pid, first=impatient, timeout=30)
    assert suspect.wait(30) == -signal.SIGKILL


def test_an_orphan_is_found_by_its_session(user_box):
    script = "(sleep 100 & echo $!) > orphan; cat orphan; exec sleep 100"
    orphan = int(ready(suspect := user_box.start(script, start_new_session=True)))
    try:
        incident(user_box, "freeze", "--pid", suspect.pid)
        assert is_frozen(orphan)
    finally:
        os.kill(orphan, signal.SIGKILL)


def test_a_journal_cannot_point_at_a_bystander(user_box):
    box = user_box
    bystander = box.start(["sleep", "100"])
    ready(host := box.start_pen("echo ready; sleep 100"))
    (journal,) = box.home.glob(".local/state/goosepen/journal/*.jsonl")
    journal.write_text(journal.read_text().replace(f'"pid":{host.pid},', f'"pid":{bystander.pid},'))
    assert "has just ended" in incident(box, "kill", status=125)
    assert bystander.poll() is None and not is_frozen(bystander.pid)
