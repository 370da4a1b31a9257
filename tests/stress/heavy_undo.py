"""Checkpoints and undo under kills, a full disk, crowds and size. CI does not run these."""

import json
import os
import subprocess

import pytest

from stress.disks import Disk, in_own_mounts
from stress.sessions import METHODS, assert_clear, temporary_files
from stress.stages import FILL, KILL, KILL_ALL, at_each_stage, stopping_goosepen
from support.goose import stand_in
from support.sandbox import GOOSEPEN, UNPRIVILEGED
from support.trees import picture

pytestmark = pytest.mark.timeout(1800)
WRECK = "rmdir a; echo x > a; chmod 755 b; rm -r b link; echo new > c; mkdir -m 700 made"
FULL = ("No space left", "is full", "no room")


# It speaks as Goose's hooks do, with no shell in between.
THOUSAND_CALLS = """exec python3 - <<'END'
import glob, json, os, re
(hooks,) = glob.glob(os.path.expanduser("~/.agents/plugins/*/hooks/hooks.json"))
fd = int(re.search(r"null >&(\\d+)", open(hooks).read())[1])
for number in range(1, 1001):
    call = {"tool_name": "write", "tool_call_id": number, "tool_input": {"path": str(number)}}
    os.write(fd, json.dumps({"event": "PreToolUse"} | call).encode())
    os.write(fd, b"1")
    os.read(fd, 100)
    for name in ("latest", f"{number // 50}/{number}"):
        os.makedirs(f"steps/{number // 50}", exist_ok=True)
        with open(f"steps/{name}", "w") as file:
            file.write(str(number))
    os.write(fd, json.dumps({"event": "PostToolUse"} | call).encode())
END"""


def furnished(box):
    """On a small disk, with goosepen's state. A fault strikes once, so the worst is first."""
    box.folder("a").chmod(0o777)  # which no umask leaves as it is
    box.file("b/large", bytes(100_000)).parent.chmod(0o555)
    box.file("c", "old\n")
    box.link("link", "c")
    return Disk(box, box.home)


def attempt(box, *arguments):
    done = box.goosepen(*arguments, "--yes")
    assert_clear(done.stdout + done.stderr)
    return done.stdout + done.stderr


def differences(box, wanted):
    return sorted(dict(picture(box.project).items() ^ wanted.items()))


@pytest.mark.parametrize("kind", [KILL, KILL_ALL, FILL])
@in_own_mounts
def test_a_checkpoint_holds_or_says_so_before_the_command_runs(make_box, kind):
    def trial(fault):
        box = make_box(UNPRIVILEGED)
        fault.disk = Disk(box, box.folder(box.home / ".local"))
        box.file("a", "old\n")
        box.file("sub/large", bytes(100_000))
        before, script = picture(box.project), "echo started >&2; echo new > a; rm -r sub"
        with fault:
            fault.top = box.start([stopping_goosepen(), "run", "--", "sh", "-c", script])
            said = fault.top.communicate(timeout=100)[1]
        assert_clear(said)
        assert kind == KILL_ALL or fault.top.returncode == 0, said
        said += attempt(box, "undo")
        if "undo does not cover" not in said.partition("started")[0]:
            assert not differences(box, before), said
        box.file("sub/large", bytes(100_000))  # of which the store may have a part
        before = picture(box.project)
        assert "does not cover" not in box.pen("rm -r a sub").stderr
        said = attempt(box, "undo")
        assert not differences(box, before), said

    at_each_stage("checkpoints", kind, trial)


@pytest.mark.parametrize(
    ("command", "kind", "then"),
    [
        ("undo", KILL, "undo"),
        ("undo", KILL, "redo"),
        ("undo", FILL, "undo"),
        ("redo", KILL, "redo"),
        ("redo", FILL, "redo"),
    ],
)
@in_own_mounts
def test_an_undo_that_was_cut_short_is_finished_or_reversed(make_box, command, kind, then):
    def trial(fault):
        fault.disk = furnished(box := make_box(UNPRIVILEGED))
        wanted = {"undo": picture(box.project)}
        assert box.pen(WRECK).returncode == 0
        wanted["redo"] = picture(box.project)
        if command == "redo":
            attempt(box, "undo")
        with fault:
            done = box.bare([stopping_goosepen(), command, "--yes"])
        assert_clear(said := done.stdout + done.stderr)
        if done.returncode == 0:
            assert not differences(box, wanted[command]), said
        elif kind == FILL:
            assert any(words in said for words in FULL), said
        for each in dict.fromkeys((then, "redo")):
            said += attempt(box, each)
            assert not differences(box, wanted[each]), said

    at_each_stage(command, kind, trial)


def test_fifty_sessions_change_one_project(user_box):
    box, numbers = user_box, range(50)
    box.must("git init -q --template= . && mkdir .git/hooks")
    box.file(box.home / ".cache/pip/users")
    for number in numbers:
        box.file(f"old/{number}", f"old {number}\n")
    before = picture(box.project / "old")
    cache = "${XDG_CACHE_HOME:-$HOME/.cache}/pip"
    script = f"""set -e; echo up; read x; rm old/$0; echo $0 > new-$0
        mkdir -p {cache}; echo $0 > {cache}/pens-$0
        echo "true hook-$0." > .git/hooks/pre-$0; chmod +x .git/hooks/pre-$0"""
    pens = [
        box.start_pen(["sh", "-c", script, n], f"--sandbox={METHODS[n % 2]}", stdin=subprocess.PIPE)
        for n in numbers
    ]
    assert [pen.stdout.readline() for pen in pens] == ["up\n"] * 50
    for pen in pens:
        print(file=pen.stdin, flush=True)
    for pen in pens:
        assert_clear(said := pen.communicate(timeout=900)[1])
        assert pen.returncode == 0 and "goosepen: cannot" not in said, said
        assert "does not cover" not in said, said
    after = picture(box.project)
    assert len([*box.project.glob("new-*")]) == 50 and not os.listdir(box.project / "old")

    held = box.must([GOOSEPEN, "approve", "--show"])
    assert [n for n in numbers if f"hook-{n}." not in held] == []
    assert not os.listdir(box.project / ".git/hooks")
    assert os.listdir(box.home / ".cache/pip") == ["users"]
    for first, method in enumerate(METHODS):
        cached = box.pen(f"cat {cache}/pens-*", f"--sandbox={method}").stdout
        assert sorted(map(int, cached.split())) == [*numbers[first::2]]

    listed = json.loads(box.must([GOOSEPEN, "ps", "--all", "--json"]))
    assert [each["state"] for each in listed] == ["ended"] * 52
    said = "".join(attempt(box, "undo", each["session"]) for each in listed)
    assert picture(box.project / "old") == before and not [*box.project.glob("new-*")], said
    assert not os.listdir(box.project / ".git/hooks")
    for _ in range(said.count("reverses it")):
        attempt(box, "redo")
    assert not differences(box, after) and not temporary_files(box)


def test_a_hundred_thousand_files_come_back(user_box):
    box = user_box
    make = """import os
for folder in range(1000):
    os.makedirs(top := f"src/{folder // 30}/{folder}")
    for number in range(100):
        with open(f"{top}/{number}", "w") as file:
            file.write("" if number % 10 else f"{folder} {number}")"""
    box.must(["python3", "-c", make], timeout=900)
    before = picture(box.project)
    assert box.pen("rm -r src", timeout=900).returncode == 0
    assert len(box.must([GOOSEPEN, "diff", "--stat"], timeout=900)) > 0
    assert len(box.must([GOOSEPEN, "undo", "--yes"], timeout=900).splitlines()) < 40
    assert not differences(box, before)


def test_half_of_a_thousand_steps_are_taken_back(user_box):
    box = user_box
    stand_in(box, THOUSAND_CALLS)
    provider = {"GOOSE_PROVIDER": "ollama", "GOOSE_DISABLE_KEYRING": "1"}
    box.must([GOOSEPEN, "goose", "run", "--sandbox"], env=provider, timeout=900)
    box.must([GOOSEPEN, "undo", "--step", "501", "--yes"], timeout=900)
    assert sorted(int(path.name) for path in box.project.glob("steps/*/*")) == [*range(1, 501)]
    assert (box.project / "steps/latest").read_text() == "500"
