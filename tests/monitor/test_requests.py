"""The monitor's requests, the shim and the shell pen. A script stands in for the agent."""

import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goosepen.monitor import requests
from support.goose import stand_in
from support.sandbox import CANARY, GOOSEPEN, PYTHON, descendants, is_running, wait_for

SH = 'sh() { "$GOOSE_SHELL" -c "$1"; }\n'
CHANNEL = """
import os, socket
host = socket.socket(fileno=int(open(os.environ["GOOSE_SHELL"]).read().split()[-3]))
def ask(data, count=1):
    ours, theirs = socket.socketpair()
    socket.send_fds(host, [data], [theirs.fileno()] * count)
    theirs.close()
    return ours.recv(9)
"""


def agent(box, script, *flags, **more):
    stand_in(box, SH + script)
    box.env["GOOSE_DISABLE_KEYRING"] = "1"
    return box.goosepen("goose", "run", "--sandbox", *flags, **more)


@given(
    st.binary(max_size=20) | st.sampled_from([b"shell", b"extension a", b"extension a "]),
    st.integers(0, 5),
)
def test_only_what_the_table_lists_is_a_request(data, count):
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            verb, text = requests.parse(data, [connection.fileno()] * count, {"a"})
        except requests.BadRequest:
            return
    assert (verb, count) == ("shell", 1) or (verb, text, count) == ("extension", "a", 4)


def test_a_command_runs_as_it_would_in_the_agents_place(box):
    box.folder("sub dir")
    script = """
        cd 'sub dir'; export AGENT_SESSION_ID=7
        echo in | sh 'cat; pwd; echo $AGENT_SESSION_ID; echo e >&2; exit 3'
        echo $?; sh 'kill $$'; echo $?
        sh "echo $(seq 20000 | xargs) | wc -w"; sh 'yes | head -1'"""
    done = agent(box, script)
    assert done.stdout.splitlines() == [
        "in",
        f"{box.project}/sub dir",
        "7",
        "3",
        "143",
        "20000",
        "y",
    ]
    assert done.stderr == "e\n"


@pytest.mark.parametrize("profile", ["permissive-open", "restrictive-closed"])
def test_the_shell_pen_lasts_and_shares_only_the_project_and_tmp(box, profile):
    box.file(box.home / ".config/goose/config.yaml", "GOOSE_PROVIDER: aws_bedrock\nnote: seen\n")
    box.file(
        "serve.py",
        "import socket\ns = socket.socket(socket.AF_UNIX); s.bind('/tmp/s'); s.listen()\n"
        "open('up', 'w'); s.accept()[0].send(b'answer')",
    )
    box.file(
        "ask.py",
        "import socket\ns = socket.socket(socket.AF_UNIX); s.connect('/tmp/s')\nprint(s.recv(9))",
    )
    look = "env; cat ~/.config/goose/config.yaml ~/.local/share/goose/a /proc/[0-9]*/environ"
    script = f"""
        echo history > ~/.local/share/goose/a; echo shared > /tmp/a
        sh 'python serve.py > /dev/null 2>&1 &'
        for i in $(seq 500); do test -e up || sleep 0.02; done
        python ask.py 2> /dev/null || echo not for the agent
        sh 'cat /tmp/a; python ask.py'
        count() {{ grep -aoE '{CANARY}|history|seen' | sort -u | wc -l; }}
        ({look}) 2> /dev/null | count; sh '{look}' 2> /dev/null | count"""
    done = agent(box, script, f"--sandbox-profile={profile}", env={"AWS_SECRET_ACCESS_KEY": CANARY})
    assert done.stdout.splitlines() == ["not for the agent", "shared", "b'answer'", "3", "0"]
    assert list((box.home / ".local/state/goosepen/goose-config").iterdir()) == []


def test_the_shell_cannot_ask_the_monitor_or_see_the_agent(user_box):
    script = "sh 'ls /proc/self/fd /run/goosepen; cat /proc/[0-9]*/comm'"
    seen = set(agent(user_box, script).stdout.split())
    assert "pen-shell" in seen
    assert not seen & {"goose", "shim.py", "extension", "4"}


def test_giving_up_on_a_command_ends_it_and_its_children(user_box):
    script = """
        "$GOOSE_SHELL" -c 'exec 9> lock; flock 9; touch up; sleep 100 & wait' &
        for i in $(seq 500); do test -e up || sleep 0.02; done
        flock -n lock true || echo held; kill -9 $!; flock -w 20 lock echo free"""
    assert agent(user_box, script).stdout == "held\nfree\n"


def test_a_shell_pen_that_was_killed_comes_back(user_box):
    script = """
        sh 'p=pyth; pkill ${p}on; pkill -f ${p}on; kill $PPID; echo alive'
        sh 'echo kept > /tmp/a; kill -9 $PPID; sleep 30'; echo $?; sh 'cat /tmp/a'"""
    user_box.need("pkill")  # in the shell pen, it sees only that pen's processes
    assert agent(user_box, script).stdout == "alive\n125\nkept\n"


def test_a_peer_that_errs_is_dropped_and_the_next_is_served(user_box):
    wrong = '(b"", 1), (b"run sh", 1), (b"extension ../a", 4), (b"shell", 2)'
    wrong += ', (b"shell " * 23000, 1)'
    user_box.file("err.py", f"{CHANNEL}\nprint({{ask(*each) for each in [{wrong}]}})")
    done = agent(user_box, f"{PYTHON} err.py; sh 'echo served'")
    assert done.stdout == "{b''}\nserved\n"
    log = user_box.must([GOOSEPEN, "log"])
    assert ("did not start the extension" in log, "too long" in log, "echo served" in log) == (
        True,
    ) * 3


def test_a_peer_that_keeps_erring_is_not_heard_again(user_box):
    user_box.file("err.py", f"{CHANNEL}\nfor _ in range(32): ask(b'no')")
    done = agent(user_box, f"{PYTHON} err.py; sh 'echo served'; echo $?")
    assert done.stdout == "125\n"
    assert "stopped listening" in done.stderr


def test_commands_leak_nothing_and_all_ends_with_the_monitor(box):
    def state():
        late = ("goosepen-view", "goosepen-watch", "goosepen-mounte")  # or yet to take its name
        found = [pid for pid, name in descendants(host.pid).items() if name not in late]
        seen = [f"/proc/{pid}" for pid in found if os.access(f"/proc/{pid}/fdinfo", os.R_OK)]
        mounts = sum(Path(f"{path}/mounts").read_text().count("\n") for path in seen)
        return found, mounts, sum(len(os.listdir(f"{path}/fd")) for path in seen)

    rounds = "for n in 1 100; do for i in $(seq $n); do sh true; done; echo; read line; done"
    stand_in(box, SH + rounds)
    command = [GOOSEPEN, "goose", "run", "--sandbox"]
    host = box.start(command, stdin=subprocess.PIPE, env={"GOOSE_DISABLE_KEYRING": "1"})
    host.stdout.readline()
    before = state()
    print(file=host.stdin, flush=True)
    host.stdout.readline()
    assert state()[:2] == before[:2]
    wait_for(lambda: state()[2] <= before[2])  # the last answer may come before its close
    everyone = descendants(host.pid)
    assert len(everyone) <= len(before[0]) + 3  # the watchdog, and a view for each pen
    host.send_signal(signal.SIGKILL)
    wait_for(lambda: not any(map(is_running, everyone)))


def test_the_shell_reads_the_agents_temporary_files_and_cannot_plant_one(user_box):
    script = """echo saved > $TMPDIR/out; sh "cat $TMPDIR/out; ln -s ~ $TMPDIR/link"; ls $TMPDIR"""
    assert agent(user_box, script).stdout == "saved\nout\n"


def test_a_shell_pen_that_cannot_be_made_stops_the_run(user_box):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        flags = ("--sandbox-profile=permissive-closed", f"--publish={busy.getsockname()[1]}")
        done = agent(user_box, "echo ran", *flags)
    assert (done.returncode, done.stdout) == (125, "")
    assert "cannot publish" in done.stderr


def test_signals_to_the_shim_reach_the_command(user_box):
    user_box.file(
        "drive.py",
        """
import os, signal, subprocess as s, time
def shell(script, **more):
    return s.Popen([os.environ["GOOSE_SHELL"], "-c", script], close_fds=False, stdout=-1, **more)
def becomes(pid, states):
    for _ in range(500):
        if shell(f"cut -d' ' -f3 /proc/{pid}/stat").communicate()[0].strip() in states:
            return True
        time.sleep(0.01)
command = shell("trap 'exit 9' TERM; sleep 30 & echo $$; wait", process_group=0)
pid = int(command.stdout.readline())
becomes(pid, b"S")
for number, state in ((signal.SIGTSTP, b"T"), (signal.SIGCONT, b"S")):
    command.send_signal(number)
    print(becomes(pid, state))
command.terminate()
print(command.wait())
""",
    )
    assert agent(user_box, f"{PYTHON} drive.py").stdout == "True\nTrue\n9\n"


def test_asking_for_an_unlisted_extension_is_explained_and_costs_nothing(user_box):
    script = "for i in $(seq 33); do /run/goosepen/extension gone 5 2>&-; done; sh 'echo served'"
    done = agent(user_box, script)
    assert done.stdout == "served\n"
    assert done.stderr.count("did not start the extension 'gone'") == 1
