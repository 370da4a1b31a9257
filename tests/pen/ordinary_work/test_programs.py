"""Programs that mind who owns a file, want a privilege, or ignore TMPDIR."""

import os
import subprocess

import pytest

from support.sandbox import GOOSEPEN, PROFILES, need, python

# In a network of its own, with only a loopback. The setting is that network's alone.
IN_OWN_NETWORK = 'ip link set lo up; echo "$0" >/proc/sys/net/ipv4/ping_group_range; exec "$@"'
WITH_SSH_SETTINGS = 'mount --bind "$0" /etc/ssh; exec "$@"'
PING = ["ping", "-c1", "-W1", "127.0.0.1"]
FROM_A_NAME_SERVICE = """
import os, pwd
entry = ("ann", "x", os.getuid(), os.getgid(), "", os.environ["HOME"], "/bin/sh")
pwd.getpwuid = lambda _: pwd.struct_passwd(entry)
from goosepen.cli import main
main()"""
SYSTEM_V = """
import ctypes, sys
libc = ctypes.CDLL(None)
key, shm, sem, msg = map(int, sys.argv[1:])
room = ctypes.create_string_buffer(b"\\1", 512)
own = libc.shmget(key + 1, 4096, 0o1600)
assert own >= 0 and libc.shmget(key + 1, 0, 0) == own and libc.shmget(key + 1, 1, 0o3600) < 0
print(own, libc.semget(0, 1, 0o600), libc.msgget(0, 0o600))
tries = {
    "key": libc.shmget(key, 0, 0), "attach": libc.shmat(shm, None, 0),
    "table": libc.shmctl(shm & 0x7FFF, 13, room), "value": libc.semctl(sem, 0, 16, 1),
    "send": libc.msgsnd(msg, room, 1, 0), "remove": libc.msgctl(msg, 0, None),
}
print(*(name for name, result in tries.items() if result != -1))
"""
MAKE_OBJECTS = """
import ctypes, sys
libc = ctypes.CDLL(None)
print(libc.shmget(int(sys.argv[1]), 4096, 0o3600), libc.semget(0, 1, 0o600), libc.msgget(0, 0o600))
"""
TEMP_FILE = "class T { public static void main(String[] a) throws Exception { %s; } }"


@pytest.fixture(params=["linux", "landlock"])
def method(request):
    return f"--sandbox={request.param}"


def unshared(box, kind, script, argument, *command, groups="--clear-groups"):
    """Root sets the scene in a namespace of its own, and the box's user runs `command` there."""
    need(os.geteuid() == 0, "root, to make a namespace")
    become = ["setpriv", f"--reuid={box.uid}", f"--regid={box.uid}", groups]
    words = ["unshare", kind, "sh", "-ec", script, argument, *become, *command]
    return box.bare(words, user=0, group=0, env={"PATH": f"{box.env['PATH']}:/usr/sbin"})


def test_ping_works_where_the_kernel_allows_it_and_else_says_why(box, method):
    box.need("ping")
    run = [GOOSEPEN, "run", method, "--", *PING]
    done = unshared(box, "--net", IN_OWN_NETWORK, "0 2147483647", *run)
    assert done.returncode == 0 and "ping" not in done.stderr, done.stderr
    done = unshared(box, "--net", IN_OWN_NETWORK, "1 0", *run)
    assert done.returncode != 0 and "ping_group_range" in done.stderr


def test_ping_reaches_a_closed_pens_own_loopback(box):
    done = box.pen(PING, "--sandbox=linux", "--sandbox-profile=permissive-closed")
    assert done.returncode == 0 and "network is closed" in done.stderr


@pytest.mark.parametrize(
    "flag", [*(f"--sandbox-profile={p}" for p in PROFILES), "--allow-host=a.test"]
)
def test_ssh_reads_what_roots_settings_include(user_box, flag):
    box = user_box
    box.need("ssh")
    (settings := box.root / "ssh/d").mkdir(parents=True)
    (settings / "../ssh_config").write_text("Include /etc/ssh/d/*.conf\n")
    (settings / "site.conf").write_text("Host lab\n  Include nested\n")
    (settings / "../nested").write_text("Port 2200\n")
    run = python(FROM_A_NAME_SERVICE, "run", flag, "--", "ssh", "-TG", "lab")
    done = unshared(box, "--mount", WITH_SSH_SETTINGS, settings.parent, *run)
    assert {"port 2200", "user ann"} <= set(done.stdout.splitlines()), done.stderr
    (settings / "site.conf").chmod(0o666)  # which ssh refuses outside too
    done = unshared(box, "--mount", WITH_SSH_SETTINGS, settings.parent, *run)
    assert "Bad owner or permissions" in done.stderr


def test_sudo_is_told_why(user_box):
    assert "run it outside" in user_box.pen("sudo -n true").stderr


def test_owners_in_archives_and_copies(box, method):
    box.need("fakeroot")
    box.must("echo x >a; tar cf other.tar --owner=7 --group=7 a; rm a")
    script = "tar xf other.tar && cp -a /etc/passwd . && fakeroot sh -ec 'chown 7 a; stat -c %u a'"
    done = box.pen(script, method)
    assert (done.returncode, done.stdout) == (0, "7\n") and "chown" not in done.stderr
    assert "not permitted" in box.pen("chown 7 a", method).stderr
    assert (box.project / "a").stat().st_uid == box.uid


def test_rsync_copies_roots_files_for_a_user_who_is_in_other_groups(user_box):
    box = user_box
    rsync = [GOOSEPEN, "run", "--", box.need("rsync"), "-a", "/etc/passwd", "."]
    done = unshared(box, "--mount", 'exec "$@"', "sh", *rsync, groups="--groups=54322")
    assert (done.returncode, done.stderr) == (0, "")


def test_system_v_objects_are_the_pens_own_and_end_with_it(user_box):
    box, key = user_box, int.from_bytes(os.urandom(3)) + 1
    outside = box.must(python(MAKE_OBJECTS, key)).split()
    made = [outside]
    try:
        done = box.pen(python(SYSTEM_V, key, *outside), "--sandbox=landlock")
        own, reached = done.stdout.splitlines()
        assert reached == "" and "-1" not in own
        for flag, number in zip("msq", own.split(), strict=True):
            assert box.bare(["ipcs", f"-{flag}", "-i", number]).stdout == ""
        own, reached = box.must(python(SYSTEM_V, key, *outside)).splitlines()
        made.append(own.split())
        assert reached == "key attach table value send remove"
    finally:
        for shm, sem, msg in made:
            subprocess.run(["ipcrm", "-m", shm, "-s", sem, "-q", msg], capture_output=True)


def test_programs_that_ignore_tmpdir(user_box, method):
    box = user_box
    box.need("java"), box.need("tmux")
    box.file("T.java", TEMP_FILE % 'java.io.File.createTempFile("abc", "")')
    box.file("tmpfile.py", "import ctypes; assert ctypes.CDLL(None).tmpfile()")
    done = box.pen("java T.java && python tmpfile.py && tmux new -d 'sleep 9' && tmux ls", method)
    assert done.returncode == 0, done.stderr


def test_headless_chromium(user_box, method):
    browser = [user_box.need("chromium"), "--headless", "--no-sandbox", "--disable-gpu"]
    closed = "--sandbox-profile=permissive-closed"
    done = user_box.pen([*browser, "--dump-dom", "data:text/html,shown"], method, closed)
    assert "<body>shown" in done.stdout, done.stderr
