"""The life of a pen's cgroup, on the real kernel. Each script starts alone in a delegated one."""

import os

import pytest

from support.cgroups import delegated, version
from support.sandbox import python

PRELUDE = """
import os, sys
from goosepen.base.errors import Refused
from goosepen.backends.linux import cgroups
from goosepen.policy.model import Limits
ALL = Limits(memory=64 << 20, pids=8, cpus=0.5)
"""


@pytest.fixture
def cgroup(box):
    with delegated(box) as delegation:
        yield delegation


@pytest.fixture
def run(box, cgroup):
    return lambda source, *more: box.must(python(PRELUDE + source, *more), preexec_fn=cgroup.enter)


def test_removal_restores_the_callers_cgroup_and_descriptors(run, cgroup):
    run("""
state = lambda: (open("/proc/self/cgroup").read(), os.listdir("/proc/self/fd"))
before = state()
made = cgroups.create(ALL)
assert made.descriptors and not any(map(os.get_inheritable, made.descriptors))
made.remove()
made.remove()
assert state() == before
""")
    assert cgroup.children() == []


@pytest.mark.parametrize(
    "limits",
    [
        "memory=1 << 20, pids=1, cpus=0.01",
        "memory=1 << 60, pids=1 << 22, cpus=65536",
        "memory=10_000_001, cpus=1 / 3",
    ],
)
def test_every_amount_that_a_policy_allows_can_be_set(run, limits):
    run(f"cgroups.create(Limits({limits})).remove()")


def test_a_failure_halfway_leaves_nothing(run, cgroup):
    said = run("""
try:
    cgroups.create(ALL.replace(cpus=0.0001))
except Refused as error:
    print(error)
""")
    assert "--cpus cannot be enforced" in said
    assert cgroup.children() == []


def test_a_limit_that_does_not_read_back_is_refused(run, cgroup):
    said = run("""
cgroups.controllers.write = lambda path, value: None
try:
    cgroups.create(Limits(pids=8))
except Refused as error:
    print(error)
""")
    assert said.startswith("--pids cannot be enforced") and "holds max" in said
    assert cgroup.children() == []


def test_only_the_cgroups_of_dead_runs_are_swept(run):
    run("""
live = cgroups.create(ALL)
parent = cgroups.placement.choose("pids").folder
dead, busy, foreign = (f"{parent}/goosepen-{name}" for name in ("a" * 16, "b" * 16, "mine"))
for folder in (dead, f"{dead}/command", busy, foreign):
    os.mkdir(folder)
import subprocess
with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as cat:
    cgroups.files.write(f"{busy}/cgroup.procs", cat.pid)
    cgroups.create(ALL)
assert not os.path.exists(dead)
assert all(map(os.path.exists, (live.folders["pids"], busy, foreign)))
""")


def test_a_cpu_limit_rules_out_real_time_scheduling(box, cgroup):
    allow = ["prlimit", "--rtprio=5"]
    if box.bare([*allow, "true"]).returncode:
        pytest.skip("this user may not have a real-time priority")
    source = """
import resource
cgroups.create(Limits(cpus=1)).join()
print(resource.getrlimit(resource.RLIMIT_RTPRIO))
"""
    assert box.must([*allow, *python(PRELUDE + source)], preexec_fn=cgroup.enter) == "(0, 0)\n"


def test_describing_changes_nothing(run, cgroup):
    said = run("print(*cgroups.describe().items(), sep='\\n')").splitlines()
    for line, (controller, folder) in zip(said, cgroup.folders.items(), strict=True):
        assert f"cgroup v{version(controller)}, below {folder}" in line
    assert cgroup.children() == []


def test_a_shared_v2_cgroup_is_never_rearranged(box, run, cgroup):
    if version("pids") != 2:
        pytest.skip("v1 lets a cgroup hold both processes and limited children")
    other = box.start(["sleep", "600"], preexec_fn=cgroup.enter)
    said = run("""
try:
    print(cgroups.create(Limits(pids=8)).folders["pids"])
except Refused as error:
    print(error)
""")
    has_manager = box.uid == os.geteuid() and os.path.isdir("/run/systemd/system")
    assert (".scope/goosepen-" if has_manager else "with other processes") in said
    assert (cgroup.folders["pids"] / "cgroup.procs").read_text() == f"{other.pid}\n"
    assert cgroup.children() == []


def test_v2_limits_cannot_be_switched_off_from_above(run):
    if version("pids") != 2:
        pytest.skip("v1 has no such switch")
    run("""
import errno
cgroups.create(ALL)
parent = cgroups.placement.choose("pids").folder
try:
    cgroups.files.write(f"{parent}/cgroup.subtree_control", "-pids")
except OSError as error:
    sys.exit(error.errno != errno.EBUSY)
sys.exit("switched off")
""")


# As in a session with extensions: several keepers at once, beside a process that keeps forking.
AT_ONCE = """
import os
from goosepen.backends.linux import cgroups
from goosepen.backends.linux.cgroups.unified import Turn
from goosepen.policy.model import Limits

def keep():
    turn = Turn(monitor)
    for _ in range(5):
        with turn:
            cgroup = cgroups.first_of([Limits(pids=50)], monitor)
        assert open(cgroup.folders["pids"] + "/pids.max").read() == "50\\n"
        with turn:
            cgroup.remove()

def churn():
    for _ in range(100):
        os.waitpid(os.fork() or os._exit(0), 0)

monitor = os.getpid()
for work in (churn, keep, keep, keep):
    if os.fork() == 0:
        work()
        os._exit(0)
print([os.wait()[1] for _ in range(4)])"""


@pytest.mark.parametrize("where", ["in a cgroup of its own", "in the caller's"])
def test_several_keepers_of_one_session_work_at_once(make_box, where):
    box = make_box(os.geteuid())
    with delegated(box) as own:
        done = box.bare(python(AT_ONCE), preexec_fn=own.enter if "own" in where else None)
        assert done.stdout == "[0, 0, 0, 0]\n", done.stderr
        assert not own.children()
