"""--memory, --pids and --cpus, through the installed command. Every load here is bounded."""

import os
import resource
import subprocess
from pathlib import Path

import pytest

from goosepen.backends.linux.cgroups import placement
from support.cgroups import delegated, need_cgroups, numbers, version
from support.sandbox import GOOSEPEN, python, wait_for

ALL = ["--memory", "64M", "--pids", "20", "--cpus", "1"]
WAIT = "echo ready; read line"

FILL = "import sys; data = b'x' * (int(sys.argv[1]) << 20); print('filled')"

FORK = """
import os
hold, release = os.pipe()
made = 0
try:
    while made < 30:
        if os.fork() == 0:
            os.close(release)
            os.read(hold, 1)
            os._exit(0)
        made += 1
except BlockingIOError:
    pass
os.close(release)
for _ in range(made):
    os.wait()
print(made)
"""

SPIN = """
import sys, time
end = time.process_time() + 0.2
while time.process_time() < end:
    pass
print("ready", flush=True)
sys.stdin.read()
"""

CLONE_INTO = """
import ctypes, os, struct
target = os.open(input(), os.O_PATH)
arguments = struct.pack("11Q", 1 << 33, 0, 0, 0, 17, 0, 0, 0, 0, 0, target)
pid = ctypes.CDLL(None).syscall(435, arguments, ctypes.c_size_t(len(arguments)))
if pid == 0:
    os._exit(0)
print("left" if pid > 0 else "stayed")
"""


@pytest.fixture
def cgroup(box):
    with delegated(box) as delegation:
        yield delegation


def started(box, cgroup, command, *flags):
    pen = box.start_pen(command, *flags, stdin=subprocess.PIPE, preexec_fn=cgroup.enter)
    assert pen.stdout.readline() == "ready\n", pen.stderr.read()
    return pen


def test_memory_over_the_limit_is_killed_and_reported(box, cgroup):
    assert box.pen(python(FILL, 128), preexec_fn=cgroup.enter).stdout == "filled\n"
    done = box.pen(python(FILL, 128), "--memory", "64M", preexec_fn=cgroup.enter)
    assert (done.returncode, done.stdout) == (137, "")
    assert "--memory" in done.stderr and "64M" in done.stderr
    assert cgroup.children() == []


def test_work_within_the_limits_is_left_alone(box, cgroup):
    done = box.pen(python(FILL, 16), *ALL, preexec_fn=cgroup.enter)
    assert (done.returncode, done.stdout, done.stderr) == (0, "filled\n", "")
    assert cgroup.children() == []


def test_files_in_the_private_tmp_count_as_memory(box, cgroup):
    script = "head -c 96M /dev/zero >/tmp/big && echo filled"
    assert box.pen(script, preexec_fn=cgroup.enter).stdout == "filled\n"
    done = box.pen(script, "--memory", "32M", preexec_fn=cgroup.enter)
    assert done.returncode not in (0, 125) and done.stdout == ""


def test_swap_is_inside_the_memory_limit(box, cgroup):
    started(box, cgroup, WAIT, "--memory", "64M")
    swap = {1: ("memory.memsw.limit_in_bytes", 64 << 20), 2: ("memory.swap.max", 0)}
    file, expected = swap[version("memory")]
    assert int((cgroup.holding("memory") / file).read_text()) == expected


def test_forks_stop_at_the_limit_and_are_reported(box, cgroup):
    assert box.pen(python(FORK), preexec_fn=cgroup.enter).stdout == "30\n"
    done = box.pen(python(FORK), "--pids", "8", preexec_fn=cgroup.enter)
    assert (done.returncode, done.stdout) == (0, "7\n")
    assert "--pids" in done.stderr


def test_goosepens_own_processes_do_not_count(box, cgroup):
    done = box.pen(["echo", "alone"], "--pids", "1", preexec_fn=cgroup.enter)
    assert (done.returncode, done.stdout, done.stderr) == (0, "alone\n", "")


@pytest.mark.parametrize(("cpus", "throttled"), [("0.1", True), ("64", False)])
def test_cpu_time_is_throttled(box, cgroup, cpus, throttled):
    started(box, cgroup, python(SPIN), "--cpus", cpus)
    assert (numbers(cgroup.holding("cpu") / "cpu.stat")["nr_throttled"] > 0) == throttled


def test_more_cpus_than_the_caller_has_is_no_error(box, cgroup):
    file = "cpu.max" if version("cpu") == 2 else "cpu.cfs_quota_us"
    (cgroup.folders["cpu"] / file).write_text("90000")
    done = box.pen(["true"], "--cpus", "4", preexec_fn=cgroup.enter)
    assert (done.returncode, done.stderr) == (0, "")


def test_the_command_can_neither_lift_its_limit_nor_leave(box, cgroup):
    script = """
        echo ready; read own; read callers
        echo max >"$own/pids.max" && echo lifted
        echo 0 >"$callers/cgroup.procs" && echo left
        mkdir "$own/inner" && echo made
        ls -l /proc/$$/fd/ | grep cgroup
        echo tried
    """
    pen = started(box, cgroup, script, "--pids", "20")
    host = cgroup.folders["pids"] / (f"goosepen-host-{pen.pid}" if version("pids") == 2 else "")
    assert pen.communicate(f"{cgroup.holding('pids')}\n{host}\n")[0] == "tried\n"


def test_no_child_can_be_born_in_another_cgroup(box, cgroup):
    """clone3 asks only who owns the cgroup, so a read-only /sys does not stop it."""
    if version("pids") != 2:
        pytest.skip("clone3 takes only a v2 cgroup")
    own = cgroup.folders["pids"]
    assert box.must(python(CLONE_INTO), input=str(own), preexec_fn=cgroup.enter) == "left\n"
    command = ["sh", "-c", 'echo ready; exec "$@"', "sh", *python(CLONE_INTO)]
    pen = started(box, cgroup, command, "--pids", "20")
    assert pen.communicate(f"{own}/goosepen-host-{pen.pid}")[0] == "stayed\n"


def test_nothing_is_left_when_goosepen_is_killed(box, cgroup):
    pen = started(box, cgroup, WAIT, *ALL)
    assert cgroup.children()
    pen.kill()
    wait_for(lambda: not cgroup.children())
    assert box.pen(["true"], *ALL, preexec_fn=cgroup.enter).returncode == 0


def test_nothing_is_left_when_the_command_is_missing(box, cgroup):
    assert box.pen(["no-such-program"], *ALL, preexec_fn=cgroup.enter).returncode == 127
    assert cgroup.children() == []


def test_no_cgroup_is_made_without_a_limit(box, cgroup):
    if box.uid == 0:
        pytest.skip("root's default limit on processes is a cgroup")
    started(box, cgroup, WAIT, "--timeout", "1h")
    assert cgroup.children() == []


def test_limits_hold_in_the_cgroup_that_the_tests_were_given(make_box):
    """Under systemd on v2, this is the way through a transient scope."""
    need_cgroups()
    box = make_box(os.geteuid())
    script = '"$@"; echo status $?'  # the run must survive the loss of one of its processes
    done = box.pen(["sh", "-c", script, "sh", *python(FILL, 128)], *ALL)
    assert (done.returncode, done.stdout) == (0, "status 137\n"), done.stderr
    assert "--memory" in done.stderr


def need_systemd():
    need_cgroups()
    if version("memory") != 2 or not os.path.isdir("/run/systemd/system"):
        pytest.skip("needs systemd on cgroup v2")


@pytest.mark.parametrize("delegate", [True, False])
def test_only_a_delegated_scope_is_used_as_it_is(make_box, delegate):
    need_systemd()
    box = make_box(os.geteuid())
    unit = f"test-{os.urandom(6).hex()}.scope"
    scope = ["systemd-run", "--user" if box.uid else "--system", "--scope", f"--unit={unit}"]
    run = [GOOSEPEN, "run", "--memory", "64M", "--", "cat", "/proc/self/cgroup"]
    env = {"XDG_RUNTIME_DIR": f"/run/user/{box.uid}"}
    where = box.must([*scope, f"--property=Delegate={delegate:d}", *run], env=env)
    assert where.endswith("/command\n") and (unit in where) == delegate


def test_no_program_in_the_project_is_run_to_get_a_cgroup(make_box):
    need_systemd()
    box = make_box(os.geteuid())
    for name in ("busctl", "systemd-run", "systemctl"):
        box.file(f"bin/{name}", f"#!/bin/sh\n: >{box.outside}/ran\n", 0o755)
    env = {"PATH": f"{box.project}/bin:{box.env['PATH']}", "RUST_LOG": "debug"}
    done = box.pen(["true"], "--pids", "8", env=env)
    assert done.returncode == 0 and ".scope/goosepen-" in done.stderr
    assert not (box.outside / "ran").exists()


@pytest.mark.parametrize("flag", [ALL[0:2], ALL[2:4], ALL[4:6]], ids=ALL[::2])
def test_a_limit_without_a_cgroup_is_refused(user_box, flag):
    if Path(f"/run/user/{user_box.uid}/bus").exists():
        pytest.skip("systemd gives this user a cgroup")
    with delegated(user_box, owner=os.geteuid()) as cgroup:
        for folder in cgroup.folders.values():
            folder.chmod(0o555)
        done = user_box.pen("touch ran", *flag, preexec_fn=cgroup.enter)
        assert done.returncode == 125 and not (user_box.project / "ran").exists()
        assert f"{flag[0]} cannot be enforced" in done.stderr
        assert "may not make cgroups" in done.stderr
        assert "sudo" in done.stderr or "loginctl" in done.stderr or "as root" in done.stderr
        assert user_box.pen("touch ran", preexec_fn=cgroup.enter).returncode == 0


def test_the_commands_in_a_v1_refusal_do_give_a_cgroup(user_box):
    if version("pids") != 1 or os.geteuid() != 0:
        pytest.skip("the commands are for root, on cgroup v1")
    with delegated(user_box, owner=0) as cgroup:
        refusal = user_box.pen(python(FORK), "--pids", "8", preexec_fn=cgroup.enter).stderr
        advice = refusal.partition("run: ")[2].strip().replace("sudo ", "")
        uid = user_box.uid
        become = f"exec setpriv --reuid {uid} --regid {uid} --clear-groups"
        command = ["sh", "-c", f'{advice} >/dev/null && {become} "$@"', "sh"]
        command += [GOOSEPEN, "run", "--pids", "8", "--", *python(FORK)]
        as_root = {"user": 0, "group": 0, "preexec_fn": cgroup.enter}
        assert user_box.must(command, **as_root) == "7\n"


THREADS = """
import _thread, resource, sys, time
try:
    resource.setrlimit(resource.RLIMIT_NPROC, (int(sys.argv[1]) * 2,) * 2)
except ValueError:
    pass
_thread.stack_size(1 << 16)
made = 0
try:
    while made < int(sys.argv[1]):
        _thread.start_new_thread(time.sleep, (60,))
        made += 1
except RuntimeError:
    time.sleep(1.2)
print(made)
"""


def users_own_limit(most):
    """The default is at most half of it, which keeps these loops small."""
    return lambda: resource.setrlimit(resource.RLIMIT_NPROC, (most, most))


@pytest.mark.parametrize("method", ["linux", "landlock"])
def test_a_fork_loop_is_stopped_by_default_and_pids_lifts_that(box, method):
    if box.uid == 0 and not placement.is_at_hand("pids"):
        pytest.skip("root has a default only where a cgroup is at hand")
    machines = int(Path("/proc/loadavg").read_text().split()[3].partition("/")[2])
    default = machines + 1000
    loop, flag = python(THREADS, tries := 2 * default - 500), f"--sandbox={method}"
    limited = {"preexec_fn": users_own_limit(2 * default)}
    done = box.pen(loop, flag, **limited)
    assert default - 500 < int(done.stdout) < tries
    assert str(default) in done.stderr and "--pids raises it" in done.stderr
    shown = box.goosepen("explain", flag, **limited).stdout
    assert ["pids", str(default), "the", "default"] in [line.split() for line in shown.splitlines()]
    done = box.pen(loop, flag, "--pids", "20000", **limited)
    assert int(done.stdout) == tries and "--pids" not in done.stderr


def test_a_projects_settings_cannot_lift_the_default(user_box):
    most = python("import resource; print(resource.getrlimit(resource.RLIMIT_NPROC)[1])")
    usual = user_box.pen(most).stdout
    user_box.file(".goosepen.toml", "[process]\npids = 1000000\n")
    done = user_box.pen(most)
    assert done.stdout == usual and "goosepen approve" in done.stderr
