"""The gate's own rights, and what happens when it or the monitor dies."""

import contextlib
import os
import select
import signal
import subprocess

import pytest

from support.sandbox import process_named, python, wait_for

ATTEMPTS = """
import ctypes, os, socket, sys
from goosepen.backends import confinement

file, unix_socket, other, confined = sys.argv[1:]
libc = ctypes.CDLL(None, use_errno=True)
attempts = {
    "read": lambda: os.open(file, os.O_RDONLY),
    "write": lambda: os.open(file, os.O_WRONLY),
    "create": lambda: os.open(file + ".new", os.O_CREAT),
    "chmod": lambda: os.chmod(file, 0o644),
    "list": lambda: os.listdir("."),
    "unix socket": lambda: socket.socket(socket.AF_UNIX).connect(unix_socket),
    "listen": lambda: socket.create_server((b"127.0.0.1", 0)),
    "signal": lambda: os.kill(int(other), 0),
    "fork": lambda: os.fork() or os._exit(0),
    "ptrace": lambda: libc.ptrace(0x4206, child, 0, 0) == 0 or os.close(-1),
    "lookup": lambda: socket.getaddrinfo(b"a.test", None),
    "exec": lambda: os.execv("/bin/echo", ["echo", "exec"]),
}
ending, end = os.pipe()
if not (child := os.fork()):
    os.close(end), os.read(ending, 1), os._exit(0)
if confined:
    confinement.to_network()
for name, attempt in attempts.items():
    try:
        attempt()
        print(name, flush=True)
    except OSError:
        pass
"""


def test_confined_as_the_gate_is_a_process_can_look_up_names_and_no_more(net):
    net.host("a.test")
    listen = "import socket; s = socket.socket(1); s.bind('s'); s.listen(); input('\\n')"
    other = net.start(python(listen), stdin=subprocess.PIPE)
    other.stdout.readline()
    command = python(ATTEMPTS, net.file("file"), "s", other.pid)
    assert net.must([*command, "yes"]).splitlines() == ["lookup"]
    assert len(net.must([*command, ""]).splitlines()) == 12


def test_the_running_gate_is_confined_small_and_apart(net):
    process = net.start_pen("echo; exec cat", "--allow-host=a.test", stdin=subprocess.PIPE)
    process.stdout.readline()
    gate = process_named(process.pid, "goosepen-gate")
    with open(f"/proc/{gate}/status") as file:
        status = {key: value.strip() for key, _, value in (s.partition(":") for s in file)}
    assert (status["Seccomp"], status["NoNewPrivs"]) == ("2", "1")
    assert int(status["CapEff"], 16) == int(status["CapPrm"], 16) == 0
    assert os.getsid(gate) == gate
    assert int(status["VmRSS"].split()[0]) < 25 * 1024
    if net.uid:
        assert "Permission denied" in net.bare(["cat", f"/proc/{gate}/maps"]).stderr
        assert net.must(["cat", f"/proc/{process.pid}/cmdline"])
    if os.geteuid() == 0:
        with open(f"/proc/{gate}/environ") as environment:
            assert environment.read() == "LANG=C.UTF-8\0"


def test_without_the_gate_the_pen_runs_on_with_no_network(user_net, pen):
    user_net.serve("a.test"), user_net.serve("127.0.0.1", 8000)
    inside = pen("--allow-host=a.test", "--allow-host=127.0.0.1:8000")
    inside.connect(8000).close()
    with inside.tunnel("a.test:80") as connection:
        gate = inside.gate
        os.kill(int(gate.name), signal.SIGKILL)
        with pytest.raises(ConnectionResetError):
            connection.recv(1)
    wait_for(lambda: not gate.exists())
    for port in (None, 8000):
        with pytest.raises(ConnectionRefusedError):
            inside.connect(port)
    assert "the gate ended early" in inside.end()
    assert "gate_died   the gate ended early" in user_net.goosepen("log").stdout


def test_the_gate_ends_with_the_monitor(user_net, pen):
    inside = pen("--allow-host=a.test")
    gate = os.pidfd_open(int(inside.gate.name))
    signal.pidfd_send_signal(gate, signal.SIGSTOP)  # so that it cannot end by itself
    inside.process.kill()
    try:
        assert select.select([gate], [], [], 30)[0]
    finally:
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(gate, signal.SIGKILL)
        os.close(gate)
