"""`goosepen allow`, and what a model is told. A script stands for the agent."""

import subprocess
from pathlib import Path

import pytest

from support.goose import stand_in
from support.sandbox import CANARY, GOOSEPEN, wait_for
from support.terminal import Terminal
from support.tmux import READY

CLOSED = ("--sandbox-profile", "restrictive-closed")
AGENT = """while read -r line; do "$GOOSE_SHELL" -c "$line" </dev/null 2>&1; echo "[$?]"; done"""
PROMPT = r"\[y/N\] "
PROVIDER = {"GOOSE_PROVIDER": "ollama", "GOOSE_DISABLE_KEYRING": "1"}


class Agent:
    def __init__(self, box, *flags, env=None):
        stand_in(box, AGENT)
        command = [GOOSEPEN, "goose", "run", *flags]
        self.process = box.start(command, stdin=subprocess.PIPE, env=PROVIDER | (env or {}))
        assert self.run("true") == "[0]"

    def run(self, command):
        print(command, file=self.process.stdin, flush=True)
        return self.result()

    def request(self, flags, desk, key, meanwhile=lambda: None):
        print(f"goosepen request {flags}", file=self.process.stdin, flush=True)
        desk.expect(PROMPT)
        meanwhile()
        desk.type(f"{key}\n")
        return self.result()

    def result(self):
        told = ""
        while not told.endswith("]\n"):
            line = self.process.stdout.readline()
            assert line, self.process.stderr.read()
            told += line
        return told.strip()

    def end(self):
        return self.process.communicate(timeout=30)[1]


def test_a_host_holds_at_once_and_a_plain_run_takes_nothing_else(net, records):
    net.serve("files.test")
    script = "curl -sf files.test; touch up; read x; curl -sf files.test"
    session = net.start_pen(script, *CLOSED, stdin=subprocess.PIPE)
    wait_for((net.project / "up").exists)
    assert "at once" in net.must([GOOSEPEN, "allow", "--allow-host", "files.test"])
    done = net.goosepen("allow", "--allow-read", net.outside)
    assert done.returncode == 1 and "a running process cannot" in done.stderr
    assert session.communicate("\n")[0] == "hello from files.test\n"
    assert [each["flag"] for each in records(net, "grant")] == ["--allow-host files.test"]
    assert "no session is running" in net.goosepen("allow", "--allow-host", "a.test").stderr
    assert list((net.home / ".local/state/goosepen/allow").iterdir()) == []


@pytest.mark.parametrize("method", ["linux", "landlock"])
def test_a_pen_cannot_allow(box, method):
    sockets = box.home / ".local/state/goosepen/allow"
    connect = f"import os, socket; os.chdir('{sockets}'); socket.socket(1).connect(input())"
    script = f"""touch up; read id; {GOOSEPEN} allow $id --always --allow-host a.test; echo $?
        echo $id | python3 -c "{connect}" 2>/dev/null; echo $?"""
    flags = ("--sandbox-profile", "permissive-closed", f"--sandbox={method}")
    session = box.start_pen(script, *flags, stdin=subprocess.PIPE)
    wait_for((box.project / "up").exists)
    name = next(sockets.iterdir()).name
    box.must(["python3", "-c", connect], input=name)
    out, said = session.communicate(f"{name}\n")
    assert out.split() == ["125", "1"] and "does nothing in a pen" in said
    assert box.must([GOOSEPEN, "allow", "--list"]) == "nothing is always allowed\n"


@pytest.mark.parametrize("method", ["linux", "landlock"])
def test_the_shells_next_command_has_a_path_and_earlier_servers_run_on(net, method):
    net.serve("files.test")
    reports = net.folder(net.home / "reports")
    agent = Agent(net, f"--sandbox={method}", *CLOSED, env={"DATABASE_URL": "pg://me:secret@db/x"})
    agent.run("python3 -m http.server 8123 >/dev/null 2>&1 &")
    served = "curl -so /dev/null --retry 20 --retry-all-errors --retry-delay 1 127.0.0.1:8123"
    assert agent.run(served) == "[0]"
    told = agent.run("echo one >~/reports/a.md")
    assert "refused to write" in told and f"goosepen request --allow-write {reports}" in told
    assert "DATABASE_URL" not in told
    assert "--allow-host files.test` in another terminal" in agent.run("curl -s files.test")
    assert "removed DATABASE_URL" in agent.run('test -n "$DATABASE_URL"')

    flags = ["--allow-write", reports, "--allow-env", "DATABASE_URL", "--allow-host", "files.test"]
    assert "next command" in net.must([GOOSEPEN, "allow", *flags])
    assert agent.run('echo one >~/reports/a.md && test -n "$DATABASE_URL"') == "[0]"
    assert agent.run("curl -s files.test") == "hello from files.test\n[0]"
    had = "--allow-write ~/reports/b.md --allow-read . --allow-env DATABASE_URL --allow-env LANG"
    assert agent.run(f"goosepen request {had} 2>&1").endswith("have that already\n[0]")
    assert agent.run(served) == "[0]"
    agent.run("goosepen request --stop-servers")
    wait_for(lambda: agent.run("curl -s 127.0.0.1:8123") == "[7]")
    assert "refused" not in agent.end()  # all of it was allowed later
    assert (reports / "a.md").read_text() == "one\n"
    net.must([GOOSEPEN, "undo", "--yes"])
    assert not (reports / "a.md").exists()


def test_the_model_can_ask_but_not_for_a_key_and_once_is_one_command(user_box):
    box = user_box
    box.file(box.home / ".ssh/id_ed25519")
    box.file(box.home / "notes/plan.txt")
    with Terminal(box, [GOOSEPEN, "ask"]) as desk:
        desk.expect("Waiting")
        agent = Agent(box, *CLOSED)
        for path in ("~/.ssh/id_ed25519", "~/.local/state/goosepen", "~"):
            assert "is not asked" in agent.run(f"goosepen request --allow-read {path}")
        told = agent.run("cat ~/.ssh/id_ed25519")
        assert "credential store" in told and "--allow-read" not in told
        assert told == agent.run("cat ~/.ssh/id_ed25518").replace("25518", "25519")
        assert "asks about no hosts" in agent.run("goosepen request --allow-host a.test")

        print("goosepen request --allow-read ~/notes", file=agent.process.stdin, flush=True)
        assert f"The shell asks to read {box.home}/notes" in desk.expect(r"\[y/N\] ")
        desk.type("o\n")
        assert "has allowed it" in agent.process.stdout.readline()
        while agent.process.stdout.readline() != "[0]\n":
            pass
        assert agent.run("cat ~/notes/plan.txt") == f"{CANARY}[0]"
        assert CANARY not in agent.run("cat ~/notes/plan.txt")
        print("goosepen request --allow-read ~/notes", file=agent.process.stdin, flush=True)
        desk.expect("The shell asks to read")


def test_all_that_was_given_once_is_for_the_next_command_alone(user_box):
    box = user_box
    for name in "abc":
        box.file(box.home / name / "file", name)
    with Terminal(box, [GOOSEPEN, "ask"]) as desk:
        desk.expect("Waiting")
        agent = Agent(box, *CLOSED)
        for name, key in zip("abc", "oos", strict=True):
            assert "has allowed it" in agent.request(f"--allow-read ~/{name}", desk, key)
        assert [agent.run("cat ~/?/file") for _ in range(2)] == ["abc[0]", "c[0]"]

        def swap():
            new.rmdir()
            box.link(new, box.outside)

        new = box.folder(box.home / "new")
        assert "has become a link" in agent.request("--allow-write ~/new/made/", desk, "s", swap)
        assert list(box.outside.iterdir()) == []


def test_a_host_that_was_given_once_goes_with_its_command(net):
    site = net.serve("files.test")
    later = "(until [ -e go ]; do sleep 0.02; done; curl -s files.test; touch over) >/dev/null 2>&1"
    with Terminal(net, [GOOSEPEN, "ask"]) as desk:
        desk.expect("Waiting")
        agent = Agent(net, *CLOSED, "--ask")
        print(f"{later} & curl -s files.test files.test", file=agent.process.stdin, flush=True)
        desk.expect(PROMPT)
        desk.type("o\n")
        assert agent.result().count("hello") == 2
        net.file("go")
        assert "[o] once   " in desk.expect(PROMPT)
        desk.type("n\n")
        wait_for((net.project / "over").exists)
    assert len(site.requests) == 2


def test_an_extension_that_starts_later_has_the_host_that_it_was_given(net, records):
    site = net.serve("files.test")
    config = "extensions: {one: {enabled: true, type: stdio, cmd: curl, args: [files.test]}}"
    net.file(net.home / ".config/goose/config.yaml", config)
    stand_in(net, """touch up; read x; /bin/sh -c '. "$GOOSEPEN_SHIM"' sh one 60""")
    session = net.start([GOOSEPEN, "goose", "run", *CLOSED], stdin=subprocess.PIPE, env=PROVIDER)
    wait_for((net.project / "up").exists)
    net.must([GOOSEPEN, "allow", "--extension", "one", "--allow-host", "files.test"])
    session.communicate("\n")
    assert len(site.requests) == 1
    assert [each["pen"] for each in records(net, "grant")] == ["extension one"]


def test_what_is_always_allowed_is_checked_and_outlasts_its_path(user_box):
    box, out = user_box, user_box.home / "out"
    for right in (["--allow-read", "~/.local/state/goosepen"], ["--allow-host", "a b"], []):
        assert box.goosepen("allow", "--always", *right).returncode == 125
    box.must([GOOSEPEN, "allow", "--always", "--allow-write", out])
    assert box.pen(f"touch {out}/a").returncode == 0
    assert box.pen(f"touch {out}/b", cwd=box.folder("../other")).returncode == 1
    box.must(f"rm -r {out}; ln -s {box.outside} {out}")
    assert box.pen(f"touch {out}/a").returncode == 1 and not (box.outside / "a").exists()
    assert "taken back" in box.must([GOOSEPEN, "allow", "--revoke", "--allow-write", out])
    box.file(box.home / ".local/state/goosepen/allowed.json", '{"version": 1, "allowed": 3}')
    assert "allowed.json is damaged" in box.pen("true").stderr


def test_a_refused_write_is_asked_about_with_the_flag(user_box):
    stand_in(
        user_box, 'for n in 1 2; do "$GOOSE_SHELL" -c "echo a >~/reports/a.md" 2>&1; done | cat'
    )
    user_box.folder(user_box.home / "reports")
    user_box.env |= PROVIDER
    with Terminal(user_box, [GOOSEPEN, "goose", "run", "--ask"]) as terminal:
        assert "during:   echo a >~/reports/a.md" in terminal.expect(READY)
        terminal.type("s\r")
        terminal.expect("Run the command again")
        assert terminal.process.wait(30) == 0
    assert (user_box.home / "reports/a.md").exists()


def test_version_1_of_what_is_always_allowed_opens(user_box):
    sample = Path(__file__).parents[1] / "samples/allowed-1.json"
    user_box.file(user_box.home / ".local/state/goosepen/allowed.json", sample.read_text())
    assert user_box.must([GOOSEPEN, "allow", "--list"]).split("\n")[:-1] == [
        *("extension mail", "  --allow-tool send"),
        *("project /work/shop", "  --allow-host @npm", "  --allow-write /tmp"),
    ]
