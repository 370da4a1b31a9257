"""Pens on a kernel whose Landlock is older, imitated by capping the ABI that goosepen sees."""

import os
import socket
import subprocess
import uuid

import pytest

from goosepen.backends.linux.seccomp.numbers import CALLS
from support import kernels
from support.sandbox import python, wait_for

PRELUDE = f"""
import ctypes, errno, fcntl, os, signal, socket, struct, sys, threading, time
libc = ctypes.CDLL(None, use_errno=True)
NUMBERS = {CALLS[os.uname().machine]}

def outcome(action, *arguments):
    try:
        action(*arguments)
        return "ok"
    except OSError as error:
        return errno.errorcode[error.errno]

def unix(kind=socket.SOCK_STREAM):
    return socket.socket(socket.AF_UNIX, kind)

def reach(name, kind=socket.SOCK_STREAM):
    with unix(kind) as client:
        return outcome(client.connect, name.replace("@", "\\0"))

def serve(name, kind=socket.SOCK_STREAM, backlog=128):
    server = unix(kind)
    server.bind(name.replace("@", "\\0"))
    server.listen(backlog)
    return server

def full(name):
    server, first = serve(name, backlog=0), unix()
    first.connect(name)
    return server

def address(path):
    return struct.pack("H108s", socket.AF_UNIX, path.encode())
"""

each_abi = pytest.mark.parametrize("abi", [1, 2, 4, 6, 8])


def script(source, *arguments):
    return python(PRELUDE + source, *arguments)


def capped(abi, command, *flags, more=None):
    return [*kernels.goosepen(abi, more), "run", *flags, "--", *command]


def said(box, source, *arguments, abi=4, flags=()):
    """The words that a script prints in a pen."""
    return box.must(capped(abi, script(source, *arguments), *flags)).split()


def abstract_name():
    return f"@goosepen-test-{uuid.uuid4()}"


@pytest.fixture
def listen():
    """Makes servers outside the pen."""
    servers = []

    def make(name, kind=socket.SOCK_STREAM, *, yet=True):
        server = socket.socket(socket.AF_UNIX, kind | socket.SOCK_NONBLOCK)
        servers.append(server)
        if isinstance(name, str):
            server.bind(name.replace("@", "\0"))
        else:
            folder = os.open(name.parent, os.O_PATH)  # the whole path may not fit in an address
            server.bind(f"/proc/self/fd/{folder}/{name.name}")
            os.close(folder)
            name.chmod(0o777)
        if yet and kind != socket.SOCK_DGRAM:
            server.listen(128)
        return server

    yield make
    for server in servers:
        server.close()


def was_reached(server):
    try:
        server.recv(1) if server.type == socket.SOCK_DGRAM else server.accept()[0].close()
    except BlockingIOError:
        return False
    return True


OUTSIDE = "../../../outside"  # from the project


@each_abi
@pytest.mark.parametrize("place", [OUTSIDE, "."])
def test_an_outside_socket_is_out_of_reach(box, listen, abi, place):
    server = listen(box.project / place / "s")
    source = f"print(reach('{place}/s'))"
    assert said(box, source, abi=abi) == ["EACCES"]
    assert not was_reached(server)
    assert box.must(script(source)) == "ok\n"
    assert was_reached(server)


@each_abi
@pytest.mark.parametrize("profile", ["permissive-open", "permissive-closed"])
def test_abstract_names_are_reached_only_if_the_pens_own(user_box, listen, abi, profile):
    outside, own = abstract_name(), abstract_name()
    server = listen(outside)
    source = f"s = serve('{own}'); print(reach('{own}'), reach('{outside}'))"
    words = said(user_box, source, abi=abi, flags=[f"--sandbox-profile={profile}"])
    assert words == ["ok", "EPERM" if profile == "permissive-open" else "ECONNREFUSED"]
    assert not was_reached(server)
    assert user_box.must(script(source)) == "ok ok\n"


def test_an_abstract_name_that_the_pen_gave_up_is_not_its_own(user_box, listen):
    name = abstract_name()
    source = f"""
serve('{name}').close()
open("closed", "w").close()
sys.stdin.read()
print(reach('{name}'))"""
    pen = user_box.start(capped(4, script(source)), stdin=subprocess.PIPE)
    wait_for((user_box.project / "closed").exists)
    server = listen(name)
    assert pen.communicate("", timeout=30)[0] == "EPERM\n"
    assert not was_reached(server)


@each_abi
def test_only_the_granted_socket_is_reached(box, listen, abi):
    granted, beside = listen(box.outside / "granted"), listen(box.outside / "beside")
    source = f"print(reach('{OUTSIDE}/granted'), reach('{OUTSIDE}/beside'))"
    flags = ["--allow-socket", box.outside / "granted"]
    assert said(box, source, abi=abi, flags=flags) == ["ok", "EACCES"]
    assert was_reached(granted) and not was_reached(beside)


@pytest.mark.parametrize(
    "source",
    [
        "os.symlink('theirs', 'mine')",
        "s = serve('mine'); os.rename('theirs', 'mine')",
        "s = unix(); s.bind('mine'); os.rename('theirs', 'mine'); s.listen()",
        "s = unix(); outcome(s.bind, 'theirs'); outcome(s.listen); os.rename('theirs', 'mine')",
    ],
)
def test_an_outside_socket_under_the_pens_name_is_still_outside(user_box, listen, source):
    server = listen(user_box.project / "theirs")
    assert said(user_box, f"{source}; print(reach('mine'))") == ["EACCES"]
    assert not was_reached(server)


def test_an_outside_socket_that_listens_only_later_is_still_outside(user_box, listen):
    server = listen(user_box.project / "theirs", yet=False)
    source = """
s = unix(); s.bind("mine"); os.rename("theirs", "mine"); s.listen()
open("listening", "w").close()
sys.stdin.read()
print(reach("mine"))"""
    pen = user_box.start(capped(4, script(source)), stdin=subprocess.PIPE)
    wait_for((user_box.project / "listening").exists)
    server.listen()
    assert pen.communicate("", timeout=30)[0] == "EACCES\n"
    assert not was_reached(server)


def test_an_address_or_descriptor_that_changes_during_the_call(user_box, listen):
    server = listen(user_box.project / "theirs")
    source = """
mine, buffer = serve("mine", backlog=4096), ctypes.create_string_buffer(address("mine"), 110)
internet, done = socket.socket(), False
def change():
    while not done:
        for name in "theirs", "mine":
            ctypes.memmove(buffer, address(name), 110)
            os.dup2(internet.fileno() if name == "mine" else client.fileno(), 200)
client = unix(socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
sys.setswitchinterval(1e-4)
threading.Thread(target=change, daemon=True).start()
results = set()
for _ in range(1000):
    with unix(socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as fresh:
        os.dup2(fresh.fileno(), client.fileno())
        for fd in 200, client.fileno():
            results.add(ctypes.get_errno() if libc.connect(fd, buffer, 110) else 0)
done = True
print(0 in results, errno.EACCES in results)"""
    assert said(user_box, source) == ["True", "True"]
    assert not was_reached(server)


@pytest.mark.parametrize("kind", ["SOCK_DGRAM", "SOCK_RAW"])
def test_no_datagram_goes_outside(user_box, listen, kind):
    server = listen(user_box.project / "log", socket.SOCK_DGRAM)
    source = f"""
print(outcome(lambda: unix(socket.{kind}).sendto(b"x", "log")))
one, other = socket.socketpair(socket.AF_UNIX, socket.{kind})
one.sendto(b"x", "log")"""
    assert said(user_box, source) == ["EACCES"]
    assert not was_reached(server)
    assert user_box.must(script(source)) == "ok\n"
    assert was_reached(server)


def test_a_datagram_pair_still_carries_messages(user_box):
    source = """
one, other = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
one.send(b"a"), one.send(b"bc")
print(other.recv(9), other.recv(9), outcome(other.recv, 9), one.get_inheritable())"""
    assert said(user_box, source) == user_box.must(script(source)).split()


def test_the_pen_cannot_answer_its_own_calls(user_box):
    source = """
code = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0x7FFF0000))
program = struct.pack("HP", 1, ctypes.addressof(code))
libc.prctl(38, *map(ctypes.c_long, (1, 0, 0, 0)))
print(*[libc.syscall(NUMBERS["seccomp"], 1, flags, program) >= 0 for flags in (0, 8)])
links = [f"/proc/self/fd/{fd}" for fd in os.listdir("/proc/self/fd")]
print(any("seccomp" in os.readlink(link) for link in links if os.path.lexists(link)))"""
    assert user_box.must(script(source)).split() == ["True", "True", "True"]
    assert said(user_box, source) == ["True", "False", "False"]


def test_the_supervisor_is_out_of_the_pens_reach(box):
    source = """
print(libc.syscall(NUMBERS["pidfd_getfd"], os.pidfd_open(1), 2, 0))
print(outcome(open, "/proc/1/mem", "rb"))"""
    assert said(box, source, abi=1) == ["-1", "EACCES"]


def test_calls_fail_once_the_supervisor_has(user_box, listen):
    server = listen(user_box.project / "theirs")
    broken = {"backends.linux.sockets.supervisor": "Supervisor.run = lambda self: 1 / 0"}
    command = capped(4, script("print(reach('theirs'))"), more=broken)
    assert user_box.must(command) == "ENOSYS\n"
    assert not was_reached(server)


# Each prints the same in a pen as with none.
ORDINARY = {
    "relative": "s = serve('s'); print(reach('s'), reach('./s'), s.getsockname())",
    "packets": "s = serve('s', socket.SOCK_SEQPACKET); print(reach('s', s.type), reach('s'))",
    "temporary": """
import tempfile
with tempfile.TemporaryDirectory() as folder:
    s = serve(folder + "/s")
    print(reach(folder + "/s"))""",
    "moved on before listen": """
os.mkdir("d"), os.chdir("d")
s = unix(); s.bind("s"); os.chdir(".."); s.listen()
print(reach("d/s"))""",
    "through a descriptor": """
name = f"/proc/self/fd/{os.open('.', os.O_PATH)}/s"
s = serve(name)
print(reach(name), reach("s"))""",
    "renamed and linked": """
s = serve("s"); os.rename("s", "t"); os.symlink("t", "u")
print(reach("s"), reach("t"), reach("u"))""",
    "no stray connection": """
s = serve("s"); s.listen(5); s.setblocking(False)
print(outcome(s.accept), reach("s"), outcome(s.accept), outcome(s.accept))""",
    "server's identity": """
s, c = serve("s"), unix(); c.connect("s")
pid, uid, _ = struct.unpack("iII", c.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
theirs = struct.unpack("iII", s.accept()[0].getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
print(pid == os.getpid(), uid == theirs[1] == os.getuid(), c.getpeername())""",
    "nobody there": """
serve("stale").close(); open("file", "w").close()
s = serve("private"); os.chmod("private", 0)
print(reach("stale"), reach("file"), reach("missing"), reach("file/x"), reach("private"))""",
    "bad arguments": """
c = unix()
for call in [(999, address("s"), 110), (1, address("s"), 110), (c.fileno(), None, 110),
             *[(c.fileno(), address("s") + bytes(99), n) for n in (-1, 0, 2, 111, 129)]]:
    print(libc.connect(*call), ctypes.get_errno())""",
    "many servers in turn": """
first = serve("first")
for n in range(300):
    with serve("s"):
        assert reach("s") == "ok"
    os.unlink("s")
print(reach("first"))""",
    "threads": """
s, results = serve("s"), []
threads = [threading.Thread(target=lambda: results.append(reach("s"))) for _ in range(50)]
[t.start() for t in threads], [t.join() for t in threads]
print(results)""",
    "not dumpable": """
libc.prctl(4, *map(ctypes.c_long, (0, 0, 0, 0)))
s, t = serve("s"), serve(sys.argv[1])
print(reach("s"), reach(sys.argv[1]))""",
    "a full backlog blocks only its own clients": """
s, other, results = full("s"), serve("other"), []
threads = [threading.Thread(target=lambda: results.append(reach("s"))) for _ in range(100)]
[t.start() for t in threads], time.sleep(0.2)
print(results, reach("other"))
s.listen(128), [t.join() for t in threads]
print(results)""",
    "time limits": """
s, quick, timed = full("s"), unix(socket.SOCK_STREAM | socket.SOCK_NONBLOCK), unix()
timed.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("qq", 0, 100_000))
start = time.monotonic()
print(outcome(quick.connect, "s"), outcome(timed.connect, "s"), time.monotonic() - start > 0.09)
print(os.get_blocking(quick.fileno()), os.get_blocking(timed.fileno()))""",
    "interrupted": """
s, c = full("s"), unix()
signal.signal(signal.SIGALRM, lambda *_: None), signal.setitimer(signal.ITIMER_REAL, 0.1, 0.1)
print(libc.connect(c.fileno(), address("s"), 110), errno.errorcode[ctypes.get_errno()])
signal.setitimer(signal.ITIMER_REAL, 0)
s.accept(), time.sleep(0.1), s.setblocking(False)
print(outcome(s.accept))""",
    "restarted while blocked, beside another thread": """
s, results = full("s"), []
signal.signal(signal.SIGALRM, lambda *_: None), signal.siginterrupt(signal.SIGALRM, False)
other = threading.Thread(target=lambda: results.append(reach("s")))
other.start(), threading.Timer(0.5, s.listen, [9]).start()
signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
print(reach("s"), other.join(), results)
signal.setitimer(signal.ITIMER_REAL, 0)""",
    "restarted": """
s = serve("s")
signal.signal(signal.SIGALRM, lambda *_: None), signal.siginterrupt(signal.SIGALRM, False)
signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
results, end = set(), time.monotonic() + 0.5
while time.monotonic() < end:
    results.add(reach("s")), s.accept()[0].close()
print(results)
signal.setitimer(signal.ITIMER_REAL, 0), s.setblocking(False)
print(outcome(s.accept))""",
    "TCP and UDP": """
s = socket.create_server(("127.0.0.1", 0))
for timeout in None, 5:
    socket.create_connection(s.getsockname(), timeout).send(b"x")
    print(s.accept()[0].recv(1))
closed = socket.socket(); closed.bind(("127.0.0.1", 0))
print(outcome(socket.socket().connect, closed.getsockname()))
u = socket.socket(type=socket.SOCK_DGRAM); u.bind(("127.0.0.1", 0)); u.connect(u.getsockname())
print(u.send(b"x"), u.recv(1))""",
    "TCP that has to wait": """
s = socket.create_server(("127.0.0.1", 0), backlog=0)
first = socket.create_connection(s.getsockname())
threading.Timer(0.2, s.accept).start()
print(socket.create_connection(s.getsockname()).getpeername() == s.getsockname())""",
    "asyncio": """
import asyncio
async def main():
    async with await asyncio.start_unix_server(lambda r, w: (w.write(b"hi"), w.close()), "s"):
        reader, writer = await asyncio.open_unix_connection("s")
        print(await reader.read())
asyncio.run(main())""",
    "multiprocessing": """
import multiprocessing
with multiprocessing.Manager() as manager, multiprocessing.get_context("forkserver").Pool(1) as p:
    print(manager.list([1]), p.map(abs, [-2]))""",
}


@pytest.mark.parametrize("name", ORDINARY)
def test_the_pens_own_sockets_behave_as_with_no_pen(user_box, name):
    command = script(ORDINARY[name], abstract_name())
    expected = user_box.must(command, cwd=user_box.folder("control"))
    assert user_box.must(capped(4, command)) == expected


@pytest.mark.parametrize("name", ["interrupted", "restarted while blocked, beside another thread"])
def test_signals_on_a_kernel_that_cannot_hold_a_received_call(user_box, name):
    unknown_flag = {"backends.linux.sockets": "assert _WAIT_KILLABLE; _WAIT_KILLABLE = 1 << 30"}
    command = capped(1, script(ORDINARY[name]), more=unknown_flag)
    expected = user_box.must(script(ORDINARY[name]), cwd=user_box.folder("control"))
    assert user_box.must(command) == expected


def test_the_pens_own_ssh_agent(box):
    """It makes itself non-dumpable, and checks who each client is."""
    done = box.bare(capped(2, [box.need("ssh-agent"), box.need("ssh-add"), "-l"]))
    assert done.stdout == "The agent has no identities.\n", done.stderr


def test_an_outside_client_reaches_the_pens_server(user_box):
    pen = user_box.start(capped(4, script("print(serve('s').accept()[0].recv(9))")))
    source = """
c = unix()
for _ in range(200_000):
    if outcome(c.connect, "s") == "ok":
        c.send(b"hello")
        break
    time.sleep(0.0001)"""
    user_box.must(script(source))
    assert pen.communicate(timeout=30)[0] == "b'hello'\n"


# Runs a command in a session, process group and terminal made for it, and says which signals
# arrived. A key is pressed when the command asks.
BYSTANDER = """
import subprocess
watched = {signal.SIGUSR1, signal.SIGIO}
signal.pthread_sigmask(signal.SIG_BLOCK, watched)
keyboard, terminal = os.openpty()
terminal = os.open(os.ttyname(terminal), os.O_RDWR)
command = subprocess.Popen(sys.argv[1:], stdin=terminal, stdout=subprocess.PIPE)
assert command.stdout.readline() == b"ready\\n"
os.write(keyboard, b"\\n")
command.wait()
print(len(signal.sigpending() & watched))"""


@pytest.mark.parametrize("abi", [1, 4, 6])
@pytest.mark.parametrize(
    "action",
    [
        "os.kill, 0, signal.SIGUSR1",
        "fcntl.fcntl, 0, fcntl.F_SETFL, os.O_ASYNC",
        "fcntl.ioctl, 0, 0x5452, struct.pack('i', 1)",
    ],
)
def test_no_signal_reaches_the_rest_of_the_process_group(user_box, abi, action):
    command = script(f"""
signal.signal(signal.SIGUSR1, signal.SIG_IGN), signal.signal(signal.SIGIO, signal.SIG_IGN)
outcome({action})
print("ready", flush=True), input(), time.sleep(0.1)""")
    assert user_box.must(script(BYSTANDER, *command), start_new_session=True) == "1\n"
    assert user_box.must(script(BYSTANDER, *capped(abi, command)), start_new_session=True) == "0\n"


def test_the_pen_signals_its_own_groups_by_number(user_box):
    source = """
import subprocess
child = subprocess.Popen(["sleep", "30"], process_group=0)
os.killpg(child.pid, signal.SIGTERM)
print(child.wait())"""
    assert said(user_box, source) == ["-15"]
