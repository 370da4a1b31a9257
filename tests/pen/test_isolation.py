"""Outside processes, sockets and IPC, the closed network, and the end of a pen."""

import fcntl
import os
import signal
import socket
import subprocess
import uuid
from pathlib import Path

import pytest

from support.sandbox import GOOSEPEN, PROFILES, python

CONNECT = """
import socket, sys
family, kind, address = eval(sys.argv[1])
client = socket.socket(family, kind)
client.connect(address) if kind == socket.SOCK_STREAM else client.sendto(b"x", address)
print("reached")
"""


def reach(server, address=None):
    return python(
        CONNECT, repr((int(server.family), int(server.type), address or server.getsockname()))
    )


def unix_server(box, path, kind=socket.SOCK_STREAM):
    server = socket.socket(socket.AF_UNIX, kind)
    server.bind(str(path))
    if isinstance(path, Path):
        box.own(path)
    if kind == socket.SOCK_STREAM:
        server.listen()
    return server


def test_the_pen_has_namespaces_of_its_own_and_no_privilege(box):
    names = ["user", "mnt", "pid", "ipc", "uts", "net"]
    script = f"cd /proc/self/ns && readlink {' '.join(names)}"
    outside = box.must(script).split()
    for profile, shared in (("permissive-open", outside[5:]), ("permissive-closed", [])):
        inside = box.pen(script, "--sandbox-profile", profile).stdout.split()
        assert (len(inside), [name for name in inside if name in outside]) == (6, shared)
    rows = box.pen("grep -E '^(Cap|NoNewPrivs|Seccomp:)' /proc/self/status; id -u").stdout.split()
    assert rows[1::2] == [*["0" * 16] * 5, "1", "2"]
    assert rows[-1] == str(box.uid)


def test_an_outside_process_cannot_be_seen_or_signalled(box):
    sleeper = box.start(["sleep", "61.5"])
    script = f"grep -l '61[.]5' /proc/[0-9]*/cmdline; kill -TERM {sleeper.pid}"
    assert box.pen(script).stdout == ""
    assert sleeper.poll() is None
    assert str(sleeper.pid) in box.must(script)
    assert sleeper.wait(10) == -signal.SIGTERM


def test_signalling_its_own_group_spares_outside_members(box):
    script = "trap 'echo hit' USR1; {} sh -c 'kill -USR1 0'; echo done"
    assert box.must(script.format("goosepen run --"), start_new_session=True) == "done\n"
    assert box.must(script.format(""), start_new_session=True) == "hit\ndone\n"


def test_the_pens_first_process_is_out_of_its_reach(box):
    script = (
        "kill -KILL 1; kill -STOP 1; cd /proc/1; readlink fd/*; ls root/; cat environ; echo end"
    )
    assert box.pen(script).stdout == "end\n"


@pytest.mark.parametrize(
    "kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM], ids=["stream", "datagram"]
)
@pytest.mark.parametrize("place", ["outside", "project", "abstract"])
def test_an_outside_unix_socket_cannot_be_reached(box, place, kind):
    path = f"\0{uuid.uuid4()}" if place == "abstract" else getattr(box, place) / "s"
    with unix_server(box, path, kind) as server:
        assert box.pen(reach(server)).stdout == ""
        assert box.must(reach(server)) == "reached\n"


@pytest.mark.parametrize("profile", ["permissive-open", "restrictive-closed"])
def test_a_granted_socket_can_be_reached_and_its_neighbour_cannot(make_box, box, profile):
    folder = make_box(box.uid, "/tmp").outside
    with unix_server(box, folder / "a") as granted, unix_server(box, folder / "b") as other:
        flags = ("--sandbox-profile", profile, "--allow-socket", folder / "a")
        assert box.pen(reach(granted), *flags).stdout == "reached\n"
        assert box.pen(reach(other), *flags).stdout == ""
        agent = {"SSH_AUTH_SOCK": str(folder / "a")}
        assert box.pen("echo $SSH_AUTH_SOCK", *flags, env=agent).stdout == f"{folder}/a\n"
        assert box.pen("echo $SSH_AUTH_SOCK", env=agent).stdout == "\n"


def test_outside_shared_memory_cannot_be_reached(box):
    segment = box.must([box.need("ipcmk"), "-M", "4096"]).split()[-1]
    assert box.pen(["ipcrm", "-m", segment]).returncode != 0
    box.must(["ipcrm", "-m", segment])


@pytest.mark.parametrize("profile", PROFILES)
def test_only_open_profiles_reach_the_hosts_loopback(box, profile):
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
    ):
        udp.bind(("127.0.0.1", 0))
        done = box.pen(reach(tcp), "--sandbox-profile", profile)
        box.pen(reach(udp), "--sandbox-profile", profile)
        udp.sendto(b"end", udp.getsockname())
        expected = ("reached\n", b"x") if profile.endswith("open") else ("", b"end")
        assert (done.stdout, udp.recv(10)) == expected


def test_a_closed_pen_has_no_route(box):
    done = box.pen(
        "cat /proc/net/route; cat /proc/net/if_inet6", "--sandbox-profile=permissive-closed"
    )
    assert [row for row in done.stdout.splitlines()[1:] if not row.endswith("lo")] == []


def held(path):
    with open(path) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


DAEMON = "exec 9< lock; flock 9; (trap '' HUP TERM; setsid sleep 30 > /dev/null 2>&1 &); echo up"


def test_nothing_outlives_the_command(box):
    lock = box.file("lock")
    assert box.pen(DAEMON).stdout == "up\n"
    assert not held(lock)
    survivor = box.must("exec 9< lock; flock 9; setsid sleep 30 > /dev/null 2>&1 & echo $!")
    assert held(lock)
    os.kill(int(survivor), signal.SIGKILL)


def test_the_time_limit_ends_a_pen_that_resists(box):
    lock = box.file("lock")
    done = box.pen(f"trap '' TERM; {DAEMON}; kill -STOP $$; sleep 30", "--timeout", "1")
    assert (done.returncode, held(lock)) == (124, False)
    assert "time limit of 1 s" in done.stderr


def test_the_time_limit_holds_while_goosepen_is_stopped(user_box):
    lock = user_box.file("lock")
    pen = user_box.start_pen(f"{DAEMON}; sleep 30", "--timeout=2s", stderr=subprocess.DEVNULL)
    pen.stdout.readline()
    pen.send_signal(signal.SIGSTOP)
    assert (pen.wait(20), held(lock)) == (124, False)


def test_with_no_user_namespace_the_linux_method_is_refused(user_box):
    done = user_box.pen([GOOSEPEN, "run", "--sandbox=linux", "touch", "ran"])
    assert (done.returncode, os.listdir(user_box.project)) == (125, [])
    assert "cannot make a user namespace" in done.stderr
