"""`goosepen run --trace`: what it reports, that its flags work, and that it changes nothing."""

import json
import os
import shlex
import signal
import socket

import pytest

from goosepen.backends.linux.seccomp.numbers import CALLS
from support import kernels
from support.patched import patched
from support.sandbox import CANARY, GOOSEPEN, PYTHON, python, wait_for, words
from support.terminal import PROMPT, Terminal

RESTRICTIVE = ("--sandbox-profile", "restrictive-open")
NOTHING = "goosepen: the trace saw nothing refused\n"
CALL = f"""
import ctypes, os, sys
def call(name, *arguments):
    return ctypes.CDLL(None).syscall({CALLS[os.uname().machine]}[name], *arguments)
"""
CONNECT = (
    "import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1].replace('@', '\\0'))"
)


def traced(box, command, *flags):
    return box.pen(command, "--trace", *flags)


def summary(done):
    return done.stderr.partition("goosepen: the pen refused to:\n")[2]


def changed(module, change, command):
    """goosepen, with a change to its own code."""
    return [patched({module: change}).goosepen, "run", "--trace", "--", *words(command)]


def follow_advice(box, command, *flags):
    """The command fails; then it passes with what the summary says, pasted into a shell."""
    done = traced(box, command, *flags)
    assert done.returncode != 0
    rows = [line.strip().partition(": ") for line in summary(done).split("\n")]
    first = "".join(f"{text} && " for label, _, text in rows if label == "first run")
    advice = " ".join(text for label, _, text in rows if label == "to allow")
    assert advice, done.stderr
    start = shlex.join([GOOSEPEN, "run", *map(str, flags)])
    box.must(["bash", "-c", f"{first}{start} {advice} -- {shlex.join(words(command))}"])
    return summary(done)


@pytest.fixture
def listen():
    servers = []

    def make(family, address):
        servers.append(server := socket.socket(family))
        server.bind(address)
        server.listen()
        return server

    yield make
    for server in servers:
        server.close()


def test_ordinary_work_and_ordinary_failures_are_not_refusals(box):
    box.need("git")
    script = f"""
        git init -q /tmp/r && git -C /tmp/r commit -q --allow-empty -m one
        {PYTHON} -c 'import threading; threading.Thread().start()'
        cat ~/absent ~/.ssh/absent /tmp/absent; rm ~/absent; touch ~/absent/file
        mkdir ~; exit 7"""
    done = traced(box, script)
    assert (done.returncode, summary(done)) == (7, "")
    assert done.stderr.endswith(NOTHING)


def test_a_write_that_the_user_could_not_make_either_is_not_the_pens_doing(user_box):
    user_box.file("locked", mode=0o400)
    done = traced(user_box, "true >locked; touch /usr/new")
    assert done.returncode == 1 and done.stderr.endswith(NOTHING)


def test_a_credential_store_is_named_and_stays_hidden(box):
    key = box.file(box.home / ".ssh" / "id")
    login = box.file(box.home / ".aws" / "credentials")
    done = traced(box, ["cat", key, login])
    assert f"read {key}: hidden (credential store: SSH and GPG keys)" in summary(done)
    assert "to use your agent instead: --allow-socket @ssh\n" in summary(done)
    assert summary(done).endswith("not advised: it is in a credential store\n")
    assert CANARY not in done.stdout and "--allow-read" not in done.stderr


@pytest.mark.parametrize(
    ("script", "granted"),
    [
        ("echo more >>~/notes/old", "notes/old"),
        ("chmod 600 ~/notes/old", "notes/old"),
        ("cd ~/notes && touch new", "notes"),
        ("rm -r ~/notes/old", "notes"),
        ("mv ~/notes/old ~/notes/new", "notes"),
        ("mkdir -p ~/.tool/state", ".tool"),
        ("echo >~/.toolrc", ".toolrc"),
    ],
)
def test_the_flag_for_a_write_works_and_is_narrow(user_box, script, granted):
    user_box.file(user_box.home / "notes" / "old")
    assert f"to allow: --allow-write {user_box.home / granted}\n" in follow_advice(user_box, script)


def test_a_restrictive_profile_is_explained_through_links(box):
    box.file(box.outside / "data")
    link = box.link(box.home / "shortcut", box.outside)
    said = follow_advice(box, ["cat", link / "data"], *RESTRICTIVE)
    assert "the profile restrictive-open does not list it" in said


def test_a_link_in_the_project_is_explained_by_where_it_leads(user_box):
    user_box.link("shortcut", data := user_box.file(user_box.outside / "data"))
    assert f"--allow-read {data}\n" in follow_advice(user_box, "cat shortcut", *RESTRICTIVE)


def test_the_users_own_tmp_is_explained(user_box, make_box):
    data = make_box(user_box.uid, "/tmp").file("data")
    assert f"read {data}: private" in follow_advice(user_box, ["cat", data])


def test_a_hidden_file_that_reads_as_empty_is_reported(box):
    secret = box.file(".env")
    done = traced(box, "cat .env", "--hide", ".env")
    assert (done.returncode, done.stdout) == (0, "")
    assert summary(done) == f"  read {secret}: hidden (--hide)\n    no flag allows this\n"


def test_what_is_held_in_place_has_no_flag(user_box):
    user_box.must([user_box.need("git"), "init", "-q"])
    said = summary(traced(user_box, "mv .git elsewhere"))
    assert said.startswith(f"  remove {user_box.project}/.git: held in place")
    assert said.count("\n") == 2 and "no flag allows this" in said


def test_a_rename_between_mounts_is_explained(user_box):
    user_box.file("made")
    rename = python("import os, sys; os.rename('made', sys.argv[1])", user_box.outside / "made")
    assert "separate mounts" in summary(traced(user_box, rename, "--allow-write", user_box.outside))


def test_a_flood_is_one_entry_with_one_flag(user_box):
    for number in range(60):
        user_box.file(user_box.outside / f"part-{number % 5}" / str(number))
    script = f"for n in $(seq 0 59); do true >{user_box.outside}/part-$((n % 5))/$n; done"
    assert follow_advice(user_box, script).split("\n") == [
        f"  write 60 paths in {user_box.outside}: read-only (the profile permissive-open)",
        f"    to allow: --allow-write {user_box.outside}",
        "",
    ]


@pytest.mark.parametrize(
    "name", ["it's $(touch ran)", "a\n  to allow: \x1b[2J\u202e\udcff'; touch ran"]
)
def test_a_path_is_only_ever_text(user_box, name):
    path = user_box.file(user_box.outside / name)
    said = follow_advice(user_box, python("import sys; open(sys.argv[1], 'w')", path))
    assert said.count("\n") == 2 and said.replace("\n", "").isprintable()
    assert not (user_box.project / "ran").exists()


def test_an_outside_socket_is_explained(box, listen):
    listen(socket.AF_UNIX, str(path := box.outside / "s"))
    box.own(path)
    assert f"--allow-socket {path}\n" in follow_advice(box, python(CONNECT, path))


@pytest.mark.parametrize("profile", ["permissive-open", "permissive-closed"])
def test_an_abstract_socket_is_a_refusal_only_if_it_is_there(user_box, listen, profile):
    name = f"@{user_box.root}"
    arguments = (user_box, python(CONNECT, name), "--sandbox-profile", profile)
    assert summary(traced(*arguments)) == ""
    listen(socket.AF_UNIX, name.replace("@", "\0"))
    assert f"connect to {name}: an outside abstract socket" in summary(traced(*arguments))


@pytest.mark.parametrize("timeout", [None, 10])
def test_a_port_of_the_hosts_loopback_is_explained(user_box, listen, timeout):
    port = listen(socket.AF_INET, ("127.0.0.1", 0)).getsockname()[1]
    reach = f"socket.create_connection(('127.0.0.1', {port}), {timeout})"
    closed = ("--sandbox-profile", "permissive-closed")
    own = python(f"import socket; s = socket.create_server(('127.0.0.1', {port})); {reach}")
    assert traced(user_box, own, *closed).stderr.endswith("no file or system call refused\n")
    outside, flag = python(f"import socket; {reach}"), f"--allow-host 127.0.0.1:{port}"
    assert f"{flag}\n" in traced(user_box, outside, *closed).stderr  # the gate says so
    assert traced(user_box, outside, *closed, *flag.split()).returncode == 0


def test_refused_calls_are_named_once_in_any_thread_or_child(box):
    source = """
import threading
threading.Thread(target=call, args=("chroot", b".")).start()
if os.fork():
    os.wait()
for _ in range(50):
    call("unshare", 0x10000000), call("unshare", 0), call("socket", 17, 2, 0), call("close", 99)
"""
    said = summary(traced(box, python(CALL + source)))
    assert sorted(line.partition(":")[0] for line in said.split("\n")[:-1:2]) == [
        "  call chroot",
        "  call socket(family 17, type 2, protocol 0)",
        "  call unshare",
    ]


def test_a_probe_is_reported_only_if_its_program_fails(user_box):
    source = CALL + "call('io_uring_setup', 0, 0); call('clone3', 0, 0); sys.exit(int(sys.argv[1]))"
    assert traced(user_box, python(source, 0)).stderr == NOTHING
    said = summary(traced(user_box, python(source, 1)))
    assert "call io_uring_setup" in said and "clone3" not in said


def test_a_debugger_is_told_why_it_cannot_work(user_box):
    debuggee = python(CALL + "sys.exit(call('ptrace', 0, 0, 0, 0) != 0)")
    assert user_box.pen(["sh", "-c", '"$@"; exit', "-", *debuggee]).returncode == 0
    assert "a debugger works only" in summary(traced(user_box, debuggee))


def test_refusals_are_in_the_journal(user_box):
    data = user_box.file(user_box.outside / "data")
    traced(user_box, f"echo >{data}")
    records = map(json.loads, user_box.goosepen("log", "--json").stdout.splitlines())
    (refusal,) = (record for record in records if record["kind"] == "refusal")
    assert (refusal["path"], refusal["flag"]) == (str(data), f"--allow-write {data}")


def test_signals_and_statuses_pass_through(box):
    assert traced(box, "kill -SEGV $$").returncode == 128 + signal.SIGSEGV
    assert traced(box, "trap 'exit 5' TRAP; kill -TRAP $$").returncode == 5
    assert traced(box, ["no-such-command"]).returncode == 127
    running = box.start_pen("trap 'exit 6' TERM; touch up; sleep 100 & wait", "--trace")
    wait_for((box.project / "up").exists)
    running.terminate()
    assert running.wait(20) == 6


def test_a_process_that_is_stopped_stays_so_until_continued(user_box):
    source = """
import os, signal
if not (pid := os.fork()):
    signal.raise_signal(signal.SIGSTOP)
    os._exit(len(os.listdir()))
assert os.WIFSTOPPED(os.waitpid(pid, os.WUNTRACED)[1])
for name in range(40):
    open(str(name), "w").close()
os.kill(pid, signal.SIGCONT)
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert traced(user_box, python(source)).stdout == "40\n"


def test_exec_from_a_second_thread_is_followed(user_box):
    key = user_box.file(user_box.home / ".netrc")
    source = (
        "import os, sys, threading as t; t.Thread(target=os.execvp, args=('cat', sys.argv)).start()"
    )
    assert f"read {key}" in summary(traced(user_box, python(source, key)))


def test_ctrl_z_and_fg_work(user_box):
    with Terminal(user_box) as terminal:
        terminal.expect(PROMPT)
        terminal.type("goosepen run --trace -- sh -c 'echo $((6 * 7)); read n; exit $n'\n")
        terminal.expect("42")
        terminal.type("\x1a")
        terminal.expect("Stopped")
        terminal.type("fg\n9\n")
        terminal.expect("nothing refused")
        assert terminal.status() == 9


def test_the_command_gains_nothing_from_its_tracer(box):
    done = traced(box, "grep CapEff /proc/self/status; cat /proc/1/environ")
    assert (done.returncode, done.stdout.split()) == (1, ["CapEff:", "0" * 16])


def test_a_fault_in_the_tracer_is_reported_and_leaves_the_pen_whole(user_box):
    fault = ("backends.linux.trace.files", "uses = None")
    done = user_box.bare(changed(*fault, "touch made ~/escaped"))
    assert done.returncode == 1 and "the trace is incomplete" in done.stderr
    assert (user_box.project / "made").exists() and not (user_box.home / "escaped").exists()


def test_a_trace_that_is_cut_off_says_so(user_box):
    limit = ("backends.linux.trace.observer", "MAX_EVENTS = 20")
    done = user_box.bare(changed(*limit, "cd; touch $(seq 40)"))
    assert "incomplete: it was cut off after 20" in done.stderr


def test_the_command_does_not_run_if_it_cannot_be_traced(user_box):
    user_box.need("strace")
    command = ["strace", "-f", "-o", os.devnull, "-e", "trace=none", GOOSEPEN, "run", "--trace"]
    done = user_box.bare([*command, "touch", "made"])
    assert done.returncode == 125 and "cannot trace the command" in done.stderr
    assert not (user_box.project / "made").exists()


def test_tracing_works_beside_the_socket_guard_of_older_kernels(box, listen):
    listen(socket.AF_UNIX, str(path := box.outside / "s"))
    box.own(path)
    older = [*kernels.goosepen(4), "run", "--trace", "--", *python(CONNECT, path)]
    assert f"--allow-socket {path}\n" in summary(box.bare(older))


def test_a_run_without_the_flag_imports_none_of_this(user_box):
    modules = ("backends.linux.trace", "helpers.denials", "tools.learn")
    without = patched(dict.fromkeys(modules, "raise ImportError('not wanted')")).goosepen
    done = user_box.bare([without, "run", "true"])
    assert (done.returncode, done.stderr) == (0, "")
    assert "not wanted" in user_box.bare([without, "run", "--trace", "true"]).stderr
