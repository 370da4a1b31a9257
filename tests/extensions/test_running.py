"""Which manifest applies, what is said when an extension fails, and floods."""

import json
import os

import pytest

from support.cgroups import delegated
from support.sandbox import CANARY, need, python, wait_for

# A client's own command with its variables.
AS_CLIENT = """
import json, os, sys
from goosepen.monitor import session
from goosepen.plan.extensions import running
from goosepen.plan.extensions.configured import Configured
from goosepen.policy.model import Options
from goosepen.policy.sources import FLAGS, gather
command, variables = json.loads(sys.argv[1])
sources = gather(Options(FLAGS), os.environ, os.getcwd())
configured = Configured(tuple(command), variables)
sys.exit(session.run(lambda new: running.alone(new, "nosy", configured, sources)).status)
"""


def variables_given(ext, variables):
    done = ext.box.bare(
        python(AS_CLIENT, json.dumps([ext.command, variables])), input=ext.lines(["env"])
    )
    return ext.came(done.stdout), done.stderr


def test_with_no_manifest_it_has_its_variables_and_the_user_is_told(user_ext):
    found, said = variables_given(user_ext, {"API_TOKEN": CANARY, "LEVEL": "3"})
    assert (found["API_TOKEN"], found["LEVEL"]) == (CANARY, "3")
    assert "has no manifest" in said and "goosepen ext add nosy" in said and CANARY not in said


def test_a_manifest_decides_on_the_clients_secrets_and_on_what_loads_code(user_ext):
    user_ext.write("[secrets]\nNAMED = {}")
    given = {"NAMED": "a", "LEVEL": "3", "API_TOKEN": CANARY, "PYTHONPATH": "/tmp"}
    found, said = variables_given(user_ext, given)
    assert given.keys() & found.keys() == {"NAMED", "LEVEL"}
    assert "add API_TOKEN = {} under [secrets]" in said and "does not get PYTHONPATH" in said


def test_only_the_manifests_own_command_has_its_rights(user_ext):
    ext, note = user_ext, user_ext.box.file(user_ext.box.home / "note")
    ext.write('[files]\nread = ["~/note"]')
    twin = ext.box.file(ext.box.home / "twin.py", ext.script.read_text())
    for same in (ext.command, [ext.command[0], "../../servers/nosy.py"]):
        assert ext.tries(("read", note), run=["nosy", "--", *same]) == [CANARY]
    assert "pens do not nest" in ext("run", "x", "--", "goosepen", "ext", "run", "nosy").stderr
    for other in ([ext.command[0], twin], [*ext.command, "more"]):
        assert ext.tries(("read", note), run=["nosy", "--", *other]) == ["FileNotFoundError"]
        assert "none of that manifest's rights apply" in ext.done.stderr


@pytest.mark.parametrize(
    ("rest", "words"),
    [
        ("[files]\nreed = []", "nosy.toml:4: unknown key 'files.reed'"),
        ("[files]\nread = ['~/absent']", "nosy.toml:4: files.read: ~/absent: does not exist"),
        ("[files", "(at line 3"),
    ],
)
def test_a_bad_manifest_stops_that_extension_only(user_ext, rest, words):
    user_ext.write(rest)
    user_ext.write("[tools]\nallow = ['*']", name="good")
    for arguments in ([], ["--", *user_ext.command]):
        done = user_ext("run", "nosy", *arguments, input=user_ext.lines(["thread"]))
        assert (done.returncode, done.stdout) == (125, "") and words in done.stderr
    listed = user_ext.listed()
    assert words in listed["nosy"]["detail"] and listed["good"]["state"] == "ready"


def test_a_failure_says_what_it_lacks_and_the_trace_names_the_key(ext):
    data = ext.box.file(ext.box.home / "data/x")
    ext.write(command=[ext.command[0], "-c", "import sys; open(sys.argv[1])", data])
    done = ext("run", "nosy")
    assert (done.returncode, done.stdout) == (1, "")
    for part in (f"its argument {data}", "failed with status 1", "process.spawn", "--trace nosy"):
        assert part in done.stderr
    assert f'add "{data}" to files.read' in ext("run", "--trace", "nosy").stderr


def test_a_refused_host_is_told_with_its_key(user_ext, registry):
    user_ext.write(f'[network]\nhosts = ["127.0.0.1:{registry.port}"]')
    assert user_ext.tries(("get", "http://other.test/")) == ["HTTPError"]
    assert "goosepen ext add nosy --allow-host other.test:80" in user_ext.done.stderr


def test_what_is_not_there_is_named(user_ext):
    user_ext.write(command=["no-such-program"])
    done = user_ext("run", "nosy")
    assert done.returncode == 127 and "no-such-program: command not found" in done.stderr
    assert "those with one are nosy" in user_ext("run", "nosey").stderr
    assert "an extension's name is" in user_ext("run", "../config").stderr


def test_two_clients_run_one_extension_and_each_ends_with_its_host(user_ext):
    user_ext.write()
    first = user_ext.start("nosy")
    assert user_ext.exchange(first, ["thread"]) == "done"
    assert user_ext.exchange(second := user_ext.start("nosy"), ["thread"]) == "done"
    print(user_ext.lines(["hang"]), file=first.stdin, flush=True)
    first.kill()
    assert first.stdout.read() == ""
    assert user_ext.exchange(second, ["thread"]) == "done"


def test_a_crash_a_hang_and_floods_harm_no_other_extension(ext):
    ext.write(name="calm")
    ext.write('[process]\nspawn = true\nmemory = "64M"\npids = 20')
    ext.write("[process]\ntimeout = 0.3", name="slow")
    with delegated(ext.box) as groups:
        inside = {"preexec_fn": groups.enter}
        calm = ext.start("calm", **inside)
        assert ext.exchange(calm, ["thread"]) == "done"
        crashed = ext("run", "calm", input=ext.lines(["crash"]), **inside)
        assert crashed.returncode == 134 and "ended by signal 6" in crashed.stderr
        hung = ext("run", "slow", input=ext.lines(["hang"]), **inside)
        assert hung.returncode == 124 and "process.timeout" in hung.stderr
        filled = ext("run", "nosy", input=ext.lines(["fill", 200]), **inside)
        assert filled.returncode == 137 and "64M (process.memory)" in filled.stderr
        assert 0 < ext.tries(("flood", 60), **inside)[0] < 20
        assert ext.tries(("flood", 60), run=["calm"], **inside) == [0]
        assert ext.exchange(calm, ["fill", 100]) == 100
        limit = wait_for(lambda: list(groups.folders["pids"].glob("goosepen-*/**/pids.max")))
        assert "512\n" in [path.read_text() for path in limit]


def test_with_no_cgroup_each_of_its_processes_still_has_a_memory_limit(user_ext):
    need(os.geteuid() == 0, "root, to put a user in a cgroup that is not theirs")
    user_ext.write()
    with delegated(user_ext.box, owner=0) as groups:
        assert user_ext.tries(("reserve", 2100), preexec_fn=groups.enter) == ["MemoryError"]
    assert user_ext.control(("reserve", 2100)) == [2100]
