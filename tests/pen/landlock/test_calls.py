"""What Landlock has no say in, and the supervisor therefore decides."""

import json
import os
import socket
import subprocess

from support.sandbox import CANARY, python, wait_for

CLOSED = "--sandbox-profile=permissive-closed"
PRELUDE = """
import errno, json, os, resource, signal, socket, subprocess, sys

def report(**attempts):
    found = {}
    for name, action in attempts.items():
        try:
            action()
            found[name] = "ok"
        except OSError as error:
            found[name] = errno.errorcode[error.errno]
    print(json.dumps(found))
"""


def worked(output):
    return {name for name, outcome in json.loads(output).items() if outcome == "ok"}


METADATA = """
path = sys.argv[1]
os.symlink(path, link := f"link-{os.getpid()}")
fd, folder = os.open(path, os.O_RDONLY), os.open(os.path.dirname(path), os.O_PATH)
report(
    chmod=lambda: os.chmod(path, 0o600),
    fchmod=lambda: os.fchmod(fd, 0o640),
    by_link=lambda: os.chmod(link, 0o644),
    by_proc=lambda: os.chmod(f"/proc/self/fd/{fd}", 0o644),
    by_folder=lambda: os.chmod(os.path.basename(path), 0o600, dir_fd=folder),
    chown=lambda: os.chown(path, -1, os.getgid()),
    fchown=lambda: os.fchown(fd, -1, os.getgid()),
    setxattr=lambda: os.setxattr(path, "user.a", b"b"),
    removexattr=lambda: os.removexattr(fd, "user.a"),
    truncate=lambda: os.truncate(path, 3),
    futimens=lambda: os.utime(fd),
    utime=lambda: os.utime(path, (5, 7)),
)"""


def test_metadata_changes_only_where_the_pen_may_write(pens_anywhere):
    box = pens_anywhere.box
    control, inside, outside = (box.file(p) for p in ("control", "in", box.outside / "out"))
    before = outside.stat()
    expected = box.must(python(PRELUDE + METADATA, control))
    assert len(worked(expected)) >= 10
    assert pens_anywhere.must(python(PRELUDE + METADATA, inside)) == expected
    after = inside.stat()
    assert (after.st_mode & 0o777, after.st_size, after.st_mtime) == (0o600, 3, 7)
    assert worked(pens_anywhere.must(python(PRELUDE + METADATA, outside))) == set()
    assert outside.stat().st_ctime_ns == before.st_ctime_ns


NAMELESS = """
import tempfile
def change(path):
    os.chmod(path, 0o600), os.truncate(path, 0)
def own(fd):
    change(f"/proc/self/fd/{fd}")
report(
    own_memory=lambda: own(os.memfd_create("own")),
    own_deleted=lambda: own(os.open(".", os.O_TMPFILE | os.O_RDWR)),
    memory=lambda: change(sys.argv[1]),
    deleted=lambda: change(sys.argv[2]),
)"""
HOLDER = """
held = os.memfd_create("held"), os.open(sys.argv[1], os.O_TMPFILE | os.O_RDWR)
print(*(f"/proc/{os.getpid()}/fd/{fd}" for fd in held), flush=True)
input()"""


def test_another_programs_nameless_files_cannot_be_changed(old_pens):
    box = old_pens.box
    holder = box.start(python(PRELUDE + HOLDER, box.outside), stdin=subprocess.PIPE)
    command = python(PRELUDE + NAMELESS, *holder.stdout.readline().split())
    assert worked(old_pens.must(command)) == {"own_memory", "own_deleted"}
    assert len(worked(box.must(command))) == 4


PROCESSES = """
child = subprocess.Popen(["sleep", "60"], process_group=0)
pid = int(sys.argv[1]) or child.pid
report(
    kill=lambda: os.kill(pid, signal.SIGCONT),
    limit=lambda: resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0)),
    nice=lambda: os.setpriority(os.PRIO_PROCESS, pid, 19),
    affinity=lambda: os.sched_setaffinity(pid, os.sched_getaffinity(0)),
    memory=lambda: open(f"/proc/{pid}/environ").read(),
    group=lambda: os.setpgid(0, pid),
    folder=lambda: os.readlink(f"/proc/{pid}/cwd"),
)
child.kill()"""


def test_only_the_pens_own_processes_are_its_to_touch(pens_anywhere):
    outsider = pens_anywhere.box.start(["sleep", "100"], process_group=0)
    everything = worked(pens_anywhere.box.must(python(PRELUDE + PROCESSES, outsider.pid)))
    assert len(everything) == 7
    assert worked(pens_anywhere.must(python(PRELUDE + PROCESSES, 0))) == everything
    assert worked(pens_anywhere.must(python(PRELUDE + PROCESSES, outsider.pid))) == set()


DEVICES = """
import multiprocessing
from multiprocessing import shared_memory
def memory():
    made = shared_memory.SharedMemory(create=True, size=9)
    shared_memory.SharedMemory(made.name).close(), made.close(), made.unlink()
report(
    own_terminal=lambda: os.open(os.ttyname(os.openpty()[1]), os.O_RDWR),
    own_memory=memory,
    own_semaphore=multiprocessing.Lock,
    terminal=lambda: os.open(sys.argv[1], os.O_RDWR | os.O_NOCTTY),
    to_terminal=lambda: os.open(sys.argv[1], os.O_WRONLY | os.O_NOCTTY),
    from_terminal=lambda: os.open(sys.argv[1], os.O_RDONLY | os.O_NOCTTY),
    memory=lambda: os.open(sys.argv[2], os.O_RDWR),
    from_memory=lambda: os.open(sys.argv[2], os.O_RDONLY),
)"""


def test_terminals_and_shared_memory_are_the_pens_own(pens):
    box, ends = pens.box, os.openpty()
    memory = f"/dev/shm/{box.root.name}"
    try:
        os.close(os.open(memory, os.O_CREAT | os.O_EXCL, 0o600))
        command = python(PRELUDE + DEVICES, box.own(os.ttyname(ends[1])), box.own(memory))
        assert len(worked(box.must(command))) == 8
        assert worked(pens.must(command)) == {"own_terminal", "own_memory", "own_semaphore"}
    finally:
        os.unlink(memory)
        for fd in ends:
            os.close(fd)


def test_a_link_in_shared_memorys_folder_is_not_followed(user_pens):
    box = user_pens.box
    key = box.file(box.home / ".ssh/id_ed25519")
    source = """
print(os.environ["TMPDIR"], flush=True), input()
report(open=lambda: os.open("/dev/shm/link", os.O_RDWR | os.O_TRUNC))"""
    pen = box.start(user_pens.command(python(PRELUDE + source)), stdin=subprocess.PIPE)
    box.link(os.path.dirname(pen.stdout.readline()) + "/shm/link", key)
    assert worked(pen.communicate("\n", 60)[0]) == set() and key.read_text() == CANARY


def test_shared_memory_that_was_granted_is_the_real_one(user_pens):
    box = user_pens.box
    memory = box.file(f"/dev/shm/{box.root.name}")
    try:
        assert user_pens.must(f"cat <> {memory}", f"--allow-write={memory}") == CANARY
    finally:
        memory.unlink()


NETWORK = """
port = int(sys.argv[1])
def own(family, at, to):
    with socket.create_server((at, 0), family=family) as server:
        socket.create_connection((to, server.getsockname()[1]), 20).send(b"x")
        assert server.accept()[0].recv(1) == b"x"
def unix():
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(name := f"s{os.getpid()}"), server.listen()
        socket.socket(socket.AF_UNIX).connect(name)
def again():
    with socket.create_server(("127.0.0.1", 0)) as server:
        taken = server.getsockname()[1]
    socket.create_server(("127.0.0.1", taken)).close()
report(
    own=lambda: own(socket.AF_INET, "127.0.0.1", "localhost"),
    own_unix=unix,
    own_again=again,
    host=lambda: socket.socket().connect(("127.0.0.1", port)),
    device=lambda: socket.socket().setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo"),
    any=lambda: socket.socket().connect(("0.0.0.0", port)),
    mapped=lambda: socket.socket(socket.AF_INET6).connect(("::ffff:127.0.0.1", port)),
    fast_open=lambda: socket.socket().sendto(b"x", socket.MSG_FASTOPEN, ("127.0.0.1", port)),
)"""


def test_a_closed_pen_reaches_its_own_servers_and_no_other(pens_anywhere):
    with socket.create_server(("127.0.0.1", 0)) as server:
        command = python(PRELUDE + NETWORK, server.getsockname()[1])
        assert worked(pens_anywhere.must(command, CLOSED)) == {"own", "own_unix", "own_again"}
        assert {"host", "any", "device"} <= worked(pens_anywhere.box.must(command))


def test_a_closed_pens_server_is_reached_at_its_port_only_if_published(pens_anywhere):
    source = """
server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
print(flush=True)
server.accept()[0].send(b"from the pen")"""
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
    command = python(PRELUDE + source, port)
    with pens_anywhere.box.start(pens_anywhere.command(command, CLOSED)) as pen:
        pen.stdout.readline()
        with socket.socket() as client:
            assert client.connect_ex(("127.0.0.1", port)) != 0
        pen.terminate()
    pen = pens_anywhere.box.start(pens_anywhere.command(command, CLOSED, f"--publish={port}"))
    pen.stdout.readline()
    with socket.create_connection(("127.0.0.1", port), 20) as client:
        assert client.recv(99) == b"from the pen"


PENDING = """
server = socket.create_server(("127.0.0.1", 0), backlog=0)
port, clients = server.getsockname()[1], [socket.socket() for _ in range(3)]
for client in clients:  # there is no room for the last, so the kernel will try it again
    client.setblocking(False), client.connect_ex(("127.0.0.1", port))
server.close()
print(port, flush=True), input()"""


def test_a_connection_that_is_kept_waiting_cannot_meet_a_later_outside_server(user_pens):
    def can_serve():
        with socket.socket() as server:
            server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            try:
                server.bind(("0.0.0.0", port))  # it never listens
            except OSError:
                return False
        return True

    command = user_pens.command(python(PRELUDE + PENDING), CLOSED)
    pen = user_pens.box.start(command, stdin=subprocess.PIPE)
    port = int(pen.stdout.readline())
    assert not can_serve()
    pen.communicate("\n", 60)
    wait_for(can_serve)


GATE = """
port = int(os.environ["HTTP_PROXY"].rpartition(":")[2].rstrip("/"))
ends = [socket.create_connection((host, port), 20) for host in ("127.0.0.1", "::ffff:127.0.0.1")]
print(*ends[0].getpeername(), flush=True), input()"""


def test_only_the_pen_can_connect_to_its_gate(pens_anywhere):
    with socket.create_server(("127.0.0.1", 0)) as server:
        flag = f"--allow-host=127.0.0.1:{server.getsockname()[1]}"
        command = pens_anywhere.command(python(PRELUDE + GATE), flag)
        pen = pens_anywhere.box.start(command, stdin=subprocess.PIPE)
        host, port = pen.stdout.readline().split()
        with socket.socket() as outsider:
            outsider.settimeout(0.3)
            assert host.startswith("127.") and outsider.connect_ex((host, int(port))) != 0
        pen.communicate("\n", 60)


def test_an_orphan_that_left_the_session_ends_with_the_pen(pens_anywhere):
    script = "(setsid sh -c 'echo $$ > pid; exec sleep 100' &); until [ -s pid ]; do :; done"
    pens_anywhere.must(script)
    pid = (pens_anywhere.box.project / "pid").read_text().strip()
    wait_for(lambda: not os.path.exists(f"/proc/{pid}"), 0)


DATAGRAMS = """
port = int(sys.argv[1])
def udp(family=socket.AF_INET):
    made = socket.socket(family, socket.SOCK_DGRAM)
    made.settimeout(20)
    return made
def own():
    server, client = udp(socket.AF_INET6), udp()
    server.bind(("::", 0))
    assert client.sendto(b"ping", ("127.0.0.1", server.getsockname()[1])) == 4
    data, sender = server.recvfrom(9)
    server.sendto(data + b"!", sender)
    assert client.recv(9) == b"ping!"
def connected():
    client = udp()
    client.connect(("127.0.0.1", port)), client.send(b"connected")
def disconnected():
    client = udp()
    ctypes.CDLL(None).connect(client.fileno(), bytes(16), 16)
    client.sendmsg([b"disconnected"], [], 0, ("127.0.0.1", port))
def odd_length():
    client, address = udp(), b"\\2\\0" + port.to_bytes(2) + b"\\x7f\\0\\0\\1" + bytes(9)
    if ctypes.CDLL(None).sendto(client.fileno(), b"odd", 3, 0, address, 17) < 0:
        raise OSError(errno.EPIPE, "not sent")
group = socket.inet_aton("239.1.2.3") + socket.inet_aton("127.0.0.1")
report(
    own=own,
    connected=connected,
    disconnected=disconnected,
    odd_length=odd_length,
    sendto=lambda: udp().sendto(b"sendto", ("127.0.0.1", port)),
    sendmsg=lambda: udp().sendmsg([b"sendmsg"], [], 0, ("127.0.0.1", port)),
    corked=lambda: udp().sendmsg([b"corked"], [], socket.MSG_MORE, ("127.0.0.1", port)),
    mapped=lambda: udp(socket.AF_INET6).sendmsg([b"mapped"], [], 0, ("::ffff:127.0.0.1", port)),
    join=lambda: udp().setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, group),
)"""


def test_a_closed_pens_datagrams_reach_only_its_own_sockets(pens_anywhere):
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("0.0.0.0", 0))  # which covers the pen's own address
        port = server.getsockname()[1]
        command = python(f"import ctypes\n{PRELUDE}{DATAGRAMS}", port)
        assert worked(pens_anywhere.must(command, CLOSED)) == {"own", "sendto"}
        server.sendto(b"nothing before", ("127.0.0.1", port))
        assert server.recv(99) == b"nothing before"
        assert len(worked(pens_anywhere.box.must(command))) == 9
        assert server.recv(99) == b"connected"
