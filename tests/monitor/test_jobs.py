"""Signals and the terminal behave as with no sandbox: most tests here run both ways."""

import os
import signal
import subprocess

import pytest

from support.sandbox import GOOSEPEN, command_lines, python, state_of, wait_for
from support.terminal import OWN_PIDS, PROMPT, Terminal

LISTENER = """
import os, signal, sys
def heard(number, _):
    os.write(1, f"got {signal.Signals(number).name}.\\n".encode())
for name in sys.argv[1:]:
    signal.signal(getattr(signal, name), heard)
# Python would sit on a signal that comes just before a read, until that read ends.
signal.signal(signal.SIGALRM, lambda *_: None), signal.setitimer(signal.ITIMER_REAL, 0.1, 0.1)
os.write(1, b"listening\\n")
with open("/dev/tty") as terminal:
    while (line := terminal.readline().strip()) != "end":
        print(f"read {line} at {os.get_terminal_size(terminal.fileno()).columns}.", flush=True)
signal.setitimer(signal.ITIMER_REAL, 0)  # Python drops its handlers as it ends
"""
SIGNALLER = """
import os, signal, subprocess, sys
name, whom, *command = sys.argv[1:]
pen = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True)
pen.stdout.readline()
os.kill(-pen.pid if whom == "group" else pen.pid, getattr(signal, "SIG" + name))
output = pen.stdout.read()
print(pen.wait(20), output, sep="\\n", end="")
"""
SHAPES = {"alone": "{}", "pipeline": "{} | cat", "script": "bash -c '{}; exit $?'"}


@pytest.fixture(params=["goosepen run -- ", ""], ids=["pen", "control"])
def prefix(request):
    return request.param


@pytest.fixture
def shell(user_box):
    user_box.file("listen.py", LISTENER)
    with Terminal(user_box, own_pids=True) as terminal:
        terminal.expect(PROMPT)
        yield terminal


def has_stopped(pid):
    """Whether the listener has, somewhere below `pid`."""
    lines = command_lines(pid).items()
    return any(state_of(each) == "T" for each, its in lines if its.startswith("python\0listen.py"))


@pytest.mark.parametrize("shape", SHAPES)
def test_ctrl_z_fg_and_resize(shell, prefix, shape):
    shell.type(SHAPES[shape].format(f"{prefix}python listen.py SIGWINCH") + "\n")
    shell.expect("listening")
    for _ in range(2):
        shell.type("\x1a")
        shell.expect(f"(?s)Stopped.*{PROMPT}")
        wait_for(lambda: has_stopped(shell.process.pid))  # or it may read the shell's next line
        assert shell.status() == 148
        shell.type("fg\nback\n")
        shell.expect("read back at 80")
    shell.resize(30, 101)
    shell.expect("got SIGWINCH")
    shell.type("wide\nend\n")
    assert "SIGWINCH" not in shell.expect("read wide at 101")
    assert shell.status() == 0


@pytest.mark.parametrize("shape", ["alone", "script"])
def test_ctrl_c_arrives_once(shell, prefix, shape):
    shell.type(SHAPES[shape].format(f"{prefix}python listen.py SIGINT") + "\n")
    shell.expect("listening")
    shell.type("\x03")
    shell.expect("got SIGINT")
    shell.type("more\nend\n")
    assert "SIGINT" not in shell.expect(f"(?s)read more.*{PROMPT}")


@pytest.mark.parametrize("loop", ["{}", 'bash -c "{}"'])
def test_ctrl_c_leaves_a_loop(shell, prefix, loop):
    shell.type(
        loop.format(
            f"for i in 1 2; do {prefix}sh -c 'echo in-a-\"\"turn; exec sleep 30'; done\n"
        ).replace("\n", "")
        + "\n"
    )
    shell.expect("in-a-turn\r")
    shell.type("\x03")
    assert "in-a-turn" not in shell.expect(PROMPT)
    assert shell.status() == 130


def test_a_background_job_stops_to_read_and_goes_on_in_front(shell, prefix):
    shell.type(f"set -b; {prefix}python listen.py &\n")
    shell.expect("Stopped")
    shell.type("fg\nfront\nend\n")
    shell.expect("read front")
    assert shell.status() == 0


@pytest.mark.parametrize("shape", ["alone", "script"])
def test_an_interactive_shell_has_job_control_and_gives_the_terminal_back(shell, prefix, shape):
    after = "; read line; echo after-$line" if shape == "script" else ""
    shell.type(SHAPES[shape].format(f"{prefix}bash --norc --noediting{after}") + "\n")
    shell.type("python listen.py\n")
    assert "job control" not in shell.expect("listening")
    shell.type("\x1a")
    shell.expect("Stopped")
    shell.type("fg\nend\ntty\n")
    shell.expect(r"(?s)/dev/(console|pts).*[$>] ")
    shell.type("exit 0\n" + ("wards\n" if after else ""))
    shell.expect("after-wards" if after else PROMPT)
    assert shell.status() == 0


def test_text_typed_ahead_is_left_for_the_shell(shell, prefix):
    shell.type(f"{prefix}true\necho next-$((1 + 1))\n")
    shell.expect("next-2")


def test_the_terminals_mode_cannot_be_changed(shell, prefix):
    before = os.fstat(shell.slave).st_mode
    shell.type(f"{prefix}python -c 'import os; os.fchmod(0, 0o666)'\n")
    assert (shell.status() != 0) == bool(prefix)
    assert (os.fstat(shell.slave).st_mode == before) == bool(prefix)


def test_a_hangup_reaches_the_command(box):
    script = "trap 'touch hung-up; exit' HUP; echo up; for i in $(seq 300); do sleep 0.1; done"
    with Terminal(box, [GOOSEPEN, "run", "sh", "-c", script]) as terminal:
        terminal.expect("up")
    wait_for((box.project / "hung-up").exists)


@pytest.mark.parametrize("start", [[], [GOOSEPEN, "run"]], ids=["control", "pen"])
def test_a_command_that_outlives_a_hangup_finds_its_terminal_gone(user_box, start):
    script = "trap '' HUP; stty raw; echo up; sleep 1; cat; echo 2>/dev/null || touch gone"
    with Terminal(user_box, [*start, "sh", "-c", script]) as terminal:
        terminal.expect("up")
        os.kill(terminal.process.pid, signal.SIGSTOP)  # so that it hears of it by the signal first
    os.kill(terminal.process.pid, signal.SIGCONT)
    assert terminal.process.wait(20) == 0 and (user_box.project / "gone").exists()


def signalled(box, command, name, to_group=False):
    """Sends the signal once the command has printed a line. Returns its status and its output."""
    words = [name, "group" if to_group else "process", GOOSEPEN, "run", "--", *command]
    status, _, output = box.must([*OWN_PIDS, *python(SIGNALLER, *words)]).partition("\n")
    return int(status), output


@pytest.mark.parametrize("name", ["TERM", "INT", "HUP", "QUIT", "USR1", "USR2", "ALRM"])
def test_a_signal_to_goosepen_reaches_the_command(user_box, name):
    source = f"""import signal, sys, time
signal.signal(signal.SIG{name}, lambda *_: sys.exit(42))
print(flush=True)
for _ in range(1200):  # Python would sit on a signal that comes just before a long wait
    time.sleep(0.05)"""
    assert signalled(user_box, python(source), name)[0] == 42


@pytest.mark.parametrize(("to_group", "heard"), [(True, "child\nparent\n"), (False, "parent\n")])
def test_children_get_only_what_is_sent_to_the_group(user_box, to_group, heard):
    child = "trap 'echo child; exit' TERM; echo; until [ -e go ]; do sleep 0.05; done"
    script = f'trap "sleep 0.2; : >go; wait; echo parent; exit" TERM; sh -c "{child}" & wait'
    assert signalled(user_box, ["sh", "-c", script], "TERM", to_group)[1] == heard


@pytest.mark.parametrize(
    ("script", "status"),
    [("exit 0", 0), ("exit 7", 7), ("exit 255", 255), ("kill -INT $$", 130), ("kill -9 $$", 137)],
)
def test_the_status_is_the_commands_own(box, script, status):
    done = box.pen(script)
    assert (done.returncode, done.stderr) == (status, "")


def test_ignored_signals_stay_ignored_and_no_others_are(user_box):
    script = "trap '' HUP; {} grep -E 'Sig(Ign|Blk)' /proc/self/status"
    assert user_box.must(script.format("goosepen run")) == user_box.must(script.format(""))


def test_a_command_that_stops_itself_with_no_shell_does_not_stop_goosepen(user_box):
    later = "until grep -q ') T' /proc/$$/stat; do sleep 0.02; done; sleep 0.3; kill -CONT $$"
    done = user_box.pen(f"({later}) & kill -STOP $$; echo on", start_new_session=True)
    assert (done.returncode, done.stdout) == (0, "on\n")


def test_closing_stdout_is_seen_at_once(user_box):
    pen = user_box.start_pen("exec >&-; read line", stdin=subprocess.PIPE)
    assert (pen.stdout.read(), pen.poll()) == ("", None)
