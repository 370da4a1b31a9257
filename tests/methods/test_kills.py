"""kill -9 of each of goosepen's processes. The pen ends, is judged, and leaves nothing behind."""

import os
import signal
import subprocess
import sys

import pytest

from support.cgroups import delegated
from support.sandbox import descendants, is_running, process_named, wait_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it finds processes in /proc")

NAMES = {
    "watchdog": "goosepen-watch",
    "guard": "goosepen-guard",
    "first": "pen-init",
    "launcher": "goosepen-launch",
}
# Only the guard's last check finds a new repository.
WORK = """trap '' HUP TERM; git init -q new; git -C new config alias.x '!true'
    python3 -c 'import os, time; os.fork() or (os.setsid(), time.sleep(100))'
    echo up; read line"""


def kill_and_look(method, victim, *flags, **more):
    box = method.box
    pen = box.start(
        method.command(WORK, *flags), start_new_session=True, stdin=subprocess.PIPE, **more
    )
    assert pen.stdout.readline() == "up\n", pen.stderr.read()
    everyone = descendants(pen.pid)
    if method.engine:
        (name,) = method.containers()
        first = int(method.engine.ask("inspect", "--format={{.State.Pid}}", name, uid=box.uid))
        everyone |= {first: "pen-init"} | descendants(first)
    assert {"sh", "python3"} <= set(everyone.values())
    # The first of each name: a new child of the watchdog still has its parent's.
    ids = {
        kind: pid
        for pid, name in reversed(everyone.items())
        for kind in NAMES
        if NAMES[kind] == name
    }
    os.kill({"monitor": pen.pid, "group": -pen.pid, **ids}[victim], signal.SIGKILL)

    pen.wait(90)
    said = pen.stderr.read()
    if victim in ("monitor", "group"):
        assert pen.returncode == -signal.SIGKILL
    else:
        assert pen.returncode == 137 and "ended early" in said, said
    assert (
        said.count("alias.x") == 1 and "alias" not in (box.project / "new/.git/config").read_text()
    )
    wait_for(lambda: not any(map(is_running, everyone)), 60)
    assert not method.containers() and not list(box.home.glob(".local/state/goosepen/pens/*"))
    for pid in everyone:
        assert not [name for name in os.listdir("/var/tmp") if name.startswith(f"goosepen-{pid}-")]


@pytest.mark.parametrize("method_for_each_user", ["podman", "docker"], indirect=True)
@pytest.mark.parametrize("victim", ["monitor", "group", *NAMES])
def test_a_container(method_for_each_user, victim):
    kill_and_look(method_for_each_user, victim)


@pytest.mark.parametrize(
    "method_for_each_user", ["linux", "landlock", "linux-root", "landlock-root"], indirect=True
)
@pytest.mark.parametrize("victim", ["monitor", "group", "watchdog", "guard", "first"])
def test_a_pen_with_a_cgroup(method_for_each_user, victim):
    method = method_for_each_user
    with delegated(method.box) as cgroups:
        kill_and_look(method, victim, "--pids=200", preexec_fn=cgroups.enter)
        assert not cgroups.children()


def test_the_limits_outlast_their_keeper(user_box):
    with delegated(user_box) as cgroups:
        more = {"stdin": subprocess.PIPE, "preexec_fn": cgroups.enter}
        pen = user_box.start_pen("echo; read line", "--pids=200", **more)
        pen.stdout.readline()
        os.kill(keeper := process_named(pen.pid, "goosepen-limits"), signal.SIGKILL)
        wait_for(lambda: not os.path.exists(f"/proc/{keeper}"))
        assert (cgroups.holding("pids") / "pids.max").read_text() == "200\n"
        pen.communicate("\n")
        assert pen.returncode == 0 and not cgroups.children()
