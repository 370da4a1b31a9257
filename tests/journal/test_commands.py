"""The journal, `ps` and `log` through the installed command."""

import json
import os
import resource
import shutil
import signal

import pytest

from support.sandbox import CANARY, GOOSEPEN, PROFILES, need, python, wait_for

WAITS = "echo ready; read line; exit 7"


def folder(box):
    return box.home / ".local/state/goosepen/journal"


def ps(box, *flags):
    return json.loads(box.must([GOOSEPEN, "ps", "--json", *flags]))


def records(box, *session):
    return list(map(json.loads, box.must([GOOSEPEN, "log", "--json", *session]).splitlines()))


def verdict(box, *session):
    done = box.goosepen("log", "--verify", "--json", *session)
    return done.returncode, json.loads(done.stdout)["state"]


def waiting(box, *flags):
    host = box.start_pen(WAITS, *flags, stdin=-1)
    assert host.stdout.readline() == "ready\n", host.stderr.read()
    return host


def test_a_session_is_recorded_privately(box):
    assert box.pen("exit 3", "--hide", box.file("a"), "--timeout", "90", umask=0).returncode == 3
    start, policy, *rest = records(box)
    assert start["command"] == ["/bin/sh", "-c", "exit 3"] and start["project"] == str(box.project)
    assert {"access": "hide", "path": f"{box.project}/a", "origin": "--hide"} in policy["paths"]
    assert policy["limits"] == {"timeout": 90}
    assert [record["kind"] for record in rest] == ["pen", "exit", "end"]
    assert "exit        status 3\n" in box.must([GOOSEPEN, "log"])
    (path,) = folder(box).glob("*.jsonl")
    assert box.must([GOOSEPEN, "log", "--json"]) == path.read_text()
    modes = [each.stat().st_mode & 0o777 for each in (path, *path.parents[:2])]
    assert modes == [0o600, 0o700, 0o700]
    assert verdict(box) == (0, "intact")
    path.write_text(path.read_text().replace('"status":3', '"status":0'))
    assert verdict(box) == (1, "altered")


@pytest.mark.parametrize("profile", PROFILES[::3])
def test_no_pen_reaches_a_journal(box, profile):
    script = f"""ls -l /proc/[0-9]*/fd/; cat {folder(box)}/*
        for file in {folder(box)}/*.jsonl {folder(box)}/new; do echo x >> $file; done
        rm -rf {folder(box)}; mv ~/.local/state ~/.local/moved; echo tried"""
    for flags in ([], ["--allow-write", box.home / ".local"]):
        done = box.pen(script, "--sandbox-profile", profile, *flags)
        assert done.stdout.endswith("tried\n"), done.stderr
        assert "jsonl" not in done.stdout and '"seq"' not in done.stdout
    assert [verdict(box, each["session"]) for each in ps(box, "--all")] == [(0, "intact")] * 2
    assert not (folder(box) / "new").exists()


def test_no_secret_is_stored(box):
    env = {"A_TOKEN": f"{CANARY}-removed", "KEPT_PASSWORD": f"{CANARY}-kept"}
    words = [*env.values(), "--password", CANARY, f"https://me:{CANARY}@host.test/"]
    flags = ["--allow-env", "KEPT_PASSWORD", "--hide", box.file(env["A_TOKEN"])]
    assert box.pen(["echo", *words], *flags, env=env).stdout.split() == words
    assert box.pen([env["A_TOKEN"]], env=env).returncode == 127
    stored = "".join(path.read_text() for path in folder(box).iterdir())
    assert CANARY not in stored and "[secret KEPT_PASSWORD]" in stored


def test_a_running_session_is_listed_followed_and_keeps_its_name(box):
    assert box.must([GOOSEPEN, "ps"]) == "no session is running\n"
    host = waiting(box, "--name", "job")
    (listed,) = ps(box)
    assert listed.items() >= {"name": "job", "pid": host.pid, "state": "running"}.items()
    assert box.must([GOOSEPEN, "ps"]).splitlines()[1].split()[:2] == [listed["session"], "job"]
    assert verdict(box) == (2, "running")
    second = box.pen("touch ran", "--name", "job")
    assert second.returncode == 125 and "a running session is named job" in second.stderr
    assert not (box.project / "ran").exists()
    follower = box.start([GOOSEPEN, "log", "job", "--follow", "--json"])
    assert json.loads(follower.stdout.readline())["kind"] == "start" and follower.poll() is None
    host.communicate("\n", timeout=60)
    assert json.loads(follower.stdout.readlines()[-1])["kind"] == "end"
    assert follower.wait(60) == 0 and ps(box) == []
    (listed,) = ps(box, "--all")
    assert (listed["state"], listed["pid"], listed["exit"]["status"]) == ("ended", None, 7)


def test_the_latest_session_is_yours_and_not_an_audit_or_an_install(user_box):
    box = user_box
    audit = [GOOSEPEN, "audit", box.file("fine.py", "print(1)\n")]
    box.must(audit)
    assert "for its own work" in box.must([GOOSEPEN, "log"])  # there is no other
    box.pen(["echo", "mine"])
    box.must(audit)
    assert records(box)[0]["command"] == ["echo", "mine"]
    assert [each["own_work"] for each in ps(box, "--all")] == [True, False, True]


def test_a_killed_host_leaves_a_sound_journal_and_a_free_name(box):
    host = waiting(box, "--name", "job")
    follower = box.start([GOOSEPEN, "log", "--follow"])
    assert follower.stdout.readline()
    host.send_signal(signal.SIGKILL)
    assert "the journal is unfinished" in follower.communicate(timeout=60)[1]
    assert ps(box) == [] and ps(box, "--all")[0]["state"] == "unfinished"
    assert verdict(box, "job") == (2, "unfinished")
    wait_for(lambda: box.pen("true", "--name", "job").returncode == 0)
    assert verdict(box, "job") == (0, "intact")


FLOOD = """
import os
from goosepen.helpers.journal.writer import Journal
from goosepen.policy.model import Options
from goosepen.policy.resolve import resolve
from goosepen.policy.sources import FLAGS, gather
policy = resolve(gather(Options(FLAGS), os.environ, os.getcwd()), ["true"])
journal = Journal(policy, ["true"], None)
for n in range(10**6):
    journal.record("command", {"text": "x" * (n % 5000)})
    if n == 100:
        print(flush=True)
"""


def test_a_kill_in_the_midst_of_writing_is_not_taken_for_tampering(user_box):
    writer = user_box.start(python(FLOOD))
    assert writer.stdout.readline()
    writer.kill()
    writer.wait()
    assert verdict(user_box) in [(2, "unfinished"), (2, "torn")]
    assert len(records(user_box)) > 100


def test_many_sessions_at_once_and_one_winner_for_a_name(user_box):
    names = ["same"] * 4 + ["a", "b", "c"]
    hosts = [user_box.start_pen(WAITS, "--name", name, stdin=-1) for name in names]
    assert sum(host.stdout.readline() == "ready\n" for host in hosts) == 4
    assert sorted(each["name"] for each in ps(user_box)) == ["a", "b", "c", "same"]
    for host in hosts:
        host.communicate(timeout=60)
    assert [each["state"] for each in ps(user_box, "--all")] == ["ended"] * 4
    assert not list(folder(user_box).glob("*.name"))


def test_a_session_is_found_by_id_then_name_then_prefix(desk):
    def made(session, name):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(os, "urandom", lambda _: bytes.fromhex(session))
            desk.open(name).close()
        return session

    first, second = made("abc111111111", "job"), made("abc222222222", "job")
    third, last = made("def333333333", "abc1"), made("fed444444444", first)
    for wanted, session in {first: first, "job": second, "abc2": second, "abc1": third}.items():
        assert records(desk.box, wanted)[0]["session"] == session
    assert records(desk.box)[0]["session"] == last
    for wanted, why in {"abc": "2 ids start with", "nope": "no session has", "": "no ses"}.items():
        done = desk.box.goosepen("log", wanted)
        assert done.returncode == 2 and why in done.stderr


def test_bad_files_spoil_nothing_else(user_box):
    box = user_box
    assert "no session has a journal yet" in box.goosepen("log").stderr
    box.pen(["echo", "\x1b[2J\n"])
    box.file(folder(box) / "20200101T000000.000000Z-aaaaaaaaaaaa.jsonl", b"\xff\n")
    os.mkfifo(folder(box) / "20200101T000000.000000Z-bbbbbbbbbbbb.jsonl")
    assert [each["state"] for each in ps(box, "--all")] == ["ended", "unreadable", "unreadable"]
    listing = box.must([GOOSEPEN, "ps", "--all"])
    assert "\x1b" not in listing and listing.count("\n") == 4
    assert verdict(box, "aaaaa") == (1, "altered")
    done = box.goosepen("log", "--verify", "bbbbb")
    assert done.returncode == 2 and "not a regular file" in done.stderr


def test_the_command_runs_where_no_journal_can_be_made(box):
    done = box.pen(
        "echo ran", "--name", "job", env={"XDG_STATE_HOME": str(box.file(box.home / "f"))}
    )
    assert (done.returncode, done.stdout) == (0, "ran\n")
    assert "this session has no journal" in done.stderr


def test_root_leaves_no_journal_in_another_users_home(user_box):
    need(os.geteuid() == 0, "root")
    user_box.root.chmod(0o755)
    done = user_box.pen("echo ran", user=0, group=0)
    assert done.stdout == "ran\n" and "it is another user's" in done.stderr, done.stderr
    assert not folder(user_box).exists()


def test_a_write_that_fails_midway_is_taken_back(box):
    box.pen("exit 3")
    (path,) = folder(box).glob("*.jsonl")
    room = path.stat().st_size - 50

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    done = box.pen("exit 3", preexec_fn=limit)
    assert done.returncode == 3 and "the journal is incomplete: File too large" in done.stderr
    assert verdict(box) == (2, "unfinished") and records(box)[-1]["status"] == 3


def test_the_command_runs_on_a_full_disk(box):
    need(shutil.which("unshare"), "unshare")
    state = box.folder(box.home / "state")
    script = f"""mount -t tmpfs -o size=4m tmpfs {state} || exit
        head -c 5000000 /dev/zero > {state}/filler 2> /dev/null
        goosepen run -- echo ran; goosepen ps --all
        rm {state}/filler; goosepen run -- true; goosepen log --verify"""
    own = ["unshare", "--mount", *(["--map-root-user"] if box.uid else [])]
    done = box.bare([*own, "sh", "-c", script], env={"XDG_STATE_HOME": str(state)})
    assert done.stdout.startswith("ran\nno session has a journal\nintact"), done.stderr
    assert "no journal" in done.stderr and "No space left on device" in done.stderr
