"""The broker has no files, network, programs or secrets."""

import json
import os
import socket
import stat

from support.sandbox import CANARY, need, python

# The broker's own start, with attempts in the place of its parser: what a bug there could try.
TAKEN_OVER = """
import json, mmap, os, socket, sys, threading
from goosepen.base import wire
from goosepen.helpers.broker import entry, settings

secret, made, port, address, host, mode = sys.argv[1:]

def connect(family, place):
    with socket.socket(family) as peer:
        peer.connect(place)

def fork():
    if os.fork() == 0:
        os._exit(0)

ATTEMPTS = {
    "read": lambda: open(secret, "rb").close(),
    "stat": lambda: os.stat(secret),
    "list": lambda: os.listdir(os.path.dirname(secret)),
    "write": lambda: os.close(os.open(made, os.O_CREAT | os.O_WRONLY)),
    "chmod": lambda: os.chmod(secret, 0o600),
    "tcp": lambda: connect(socket.AF_INET, ("127.0.0.1", int(port))),
    "unix": lambda: connect(socket.AF_UNIX, address),
    "signal": lambda: os.kill(int(host), 0),
    "environ": lambda: open(f"/proc/{host}/environ", "rb").close(),
    "fork": fork,
    "spawn": lambda: os.posix_spawn("/bin/true", ["true"], {}),
    "thread": lambda: threading.Thread(target=int).start(),
    "code": lambda: mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_EXEC),
    "memory": lambda: mmap.mmap(-1, entry.MEMORY + (64 << 20), mmap.MAP_PRIVATE),
}

class Parser:
    def __init__(self, *_, **__):
        pass

    def run(self):
        worked = {}
        for name, attempt in ATTEMPTS.items():
            try:
                attempt()
                worked[name] = True
            except (OSError, RuntimeError):
                worked[name] = False
        os.write(1, json.dumps(worked).encode() + b"\\n")
        os.execv("/bin/echo", ["echo", "replaced"])

entry.Shell = Parser
if mode == "control":
    entry.confinement.to_descriptors = lambda _: None
journal, control = wire.pair()
os.write(journal, wire.frame("settings", settings.Settings("x")))
entry.main(wire.Channel(wire.pair()[0]), None, [0, 1, 1, 0, control])
os.write(2, os.read(journal, 4096))
"""


def test_a_parser_that_is_taken_over_can_do_nothing(box):
    secret, made = box.file(box.home / "secret"), box.home / "made"
    other = box.start(["sleep", "100"])
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as unix:
        unix.bind(address := str(box.outside / "socket"))
        unix.listen()
        box.own(address)
        command = python(TAKEN_OVER, secret, made, tcp.getsockname()[1], address, other.pid)
        confined = box.bare([*command, "confined"])
        assert not made.exists()
        control, replaced = box.must([*command, "control"]).splitlines()
    assert set(json.loads(control).values()) == {True} and replaced == "replaced"
    assert json.loads(confined.stdout) == dict.fromkeys(json.loads(control), False)
    assert confined.stderr == '["ready"]\n["failed","PermissionError"]\n'


def has_in_memory(process, value):
    with (process / "mem").open("rb", buffering=0) as memory:
        for line in (process / "maps").read_text().splitlines():
            start, end = (int(edge, 16) for edge in line.split()[0].split("-"))
            if line.split()[1].startswith("rw"):
                if value.encode() in os.pread(memory.fileno(), end - start, start):
                    return True
    return False


def test_the_running_broker_is_confined_and_has_no_secret(anyones, method):
    need(os.geteuid() == 0, "root, to look into the broker")
    anyones.manifest("[secrets]\nPIN = {}")
    client = anyones.start(env={"PIN": CANARY, "GOOSE_SANDBOX": method})
    assert client.call("get") == "get ran"
    broker, masker = client.child("goosepen-broker"), client.child("goosepen-masker")
    for process in (broker, masker):
        status = " ".join((process / "status").read_text().split())
        for part in ("Seccomp: 2", "NoNewPrivs: 1", f"CapPrm: {0:016}", "Threads: 1"):
            assert part in status
        files = [fd for fd in (process / "fd").iterdir() if os.readlink(fd) != os.devnull]
        assert {stat.S_IFMT(fd.stat().st_mode) for fd in files} <= {stat.S_IFIFO, stat.S_IFSOCK}
        if anyones.box.uid:  # nor can the user's own programs look into it
            assert "denied" in anyones.box.bare(["cat", process / "environ"]).stderr
    assert (broker / "environ").read_text() == "LANG=C.UTF-8\0"
    assert has_in_memory(masker, CANARY) and not has_in_memory(broker, CANARY)
    client.end()
    assert anyones.journal("policy")[0]["method"] == method
