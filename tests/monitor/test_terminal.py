"""A pen has a terminal of its own, and it behaves as the user's does: most tests run both ways."""

import hashlib
import os
import signal
import termios
from pathlib import Path

import pytest

from support.patched import patched
from support.sandbox import process_named, wait_for
from support.terminal import PROMPT, Terminal

THIEF = """
import os, select, signal, time
def wait_for(name):
    while not os.path.exists(name):
        time.sleep(0.02)
signal.signal(signal.SIGTTOU, signal.SIG_IGN)
wait_for("in-front")
terminal = os.open("/dev/tty", os.O_RDWR)
os.tcsetpgrp(terminal, os.getpgrp())
open("waiting", "w").close()
wait_for("typed")
heard = os.read(terminal, 99) if select.select([terminal], [], [], 1)[0] else b""
open("heard", "wb").write(heard + b".")
"""
RAW = """
import hashlib, os, sys, time, tty
tty.setraw(0)
os.write(1, b"\\x1b[?1049h\\x1b[?25lraw\\nnow")
data = b""
while len(data) < int(sys.argv[1]):
    data += os.read(0, 65536)
os.write(1, hashlib.sha256(data).hexdigest().encode() + b".")
time.sleep(float(sys.argv[2]))
"""
LIMIT_ON_A_SIGNAL = {  # so that the time is up only when the test says so
    "backends.init": "Waiter.on_signal = lambda self, *_: setattr(self, '_deadline', 0)"
}
WAYS_TO_WAIT = {
    "read": "",
    "select": "select.select([0], [], [])",
    "poll": "p = select.poll(); p.register(0, select.POLLIN); p.poll()",
    "epoll": "p = select.epoll(); p.register(0, select.EPOLLIN); p.poll()",
}


@pytest.fixture(params=["goosepen run -- ", ""], ids=["pen", "control"])
def prefix(request):
    return request.param


@pytest.fixture
def shell(user_box):
    user_box.file("raw.py", RAW)
    with Terminal(user_box, own_pids=True) as terminal:
        terminal.expect(PROMPT)
        yield terminal


def test_a_pen_in_the_background_cannot_read_what_is_typed_next(user_box, shell, prefix):
    user_box.file("thief.py", THIEF)
    shell.type(f"{prefix}python thief.py & sh -c ': >in-front; exec sleep 100'\n")
    wait_for((user_box.project / "waiting").exists)
    shell.type("# canary\n")
    user_box.file("typed")
    heard = user_box.project / "heard"
    wait_for(lambda: heard.exists() and heard.read_text().endswith("."))
    assert ("canary" in heard.read_text()) == (not prefix)


@pytest.mark.parametrize("method", ["linux", "landlock"])
def test_no_descriptor_of_a_pen_leads_to_the_users_terminal(user_box, shell, method):
    listing = "python -c 'import os; print([os.fstat(fd).st_rdev for fd in (0, 1, 2)], 1 + 1)'"
    own = str(os.fstat(shell.slave).st_rdev)
    for start, is_users in (("", True), (f"goosepen run --sandbox={method} -- ", False)):
        shell.type(f"{start}{listing}\n")
        assert (own in shell.expect(r"\[\d+, \d+, \d+\] 2")) == is_users


def test_what_is_typed_while_a_command_works_is_left_for_the_shell(shell, prefix):
    shell.type(f"{prefix}sh -c 'echo at-\"\"work; sleep 1'\n")
    shell.expect("at-work")
    shell.type("echo next-$((1 + 1))\n")
    shell.expect("next-2")


@pytest.mark.parametrize("way", WAYS_TO_WAIT)
def test_a_command_takes_one_line_echoed_once_and_leaves_the_next(user_box, shell, prefix, way):
    reader = f"import os, select\nprint('waits')\n{WAYS_TO_WAIT[way]}\nprint(len(os.read(0, 99)))"
    user_box.file("reader.py", reader)
    shell.type(f"{prefix}python reader.py\n")
    shell.expect("waits\r\n")
    shell.type("minx\x7fe\n")
    shown = shell.expect("5\r\n")
    assert shown.count("min") == 1
    shell.type(f"{prefix}python reader.py\nmine\necho next-$((1 + 1))\n")
    shell.expect("(?s)5\r\n.*next-2")


def field(pid, name):
    return int(Path(f"/proc/{pid}/status").read_text().partition(f"\n{name}:")[2].split()[0])


def test_an_empty_line_reaches_a_command_that_only_glances(user_box, shell, prefix):
    glances = "while not select.select([0], [], [], 0)[0]: time.sleep(0.05)"
    user_box.file(
        "glance.py", f"import select, time\nprint('waits')\n{glances}\nprint(input() * 2)"
    )
    shell.type(f"{prefix}python glance.py\n")
    shell.expect("waits")
    shell.type("ab\n")
    if prefix:  # it must have counted the first line before the second comes
        monitor = field(process_named(shell.process.pid, "goosepen-watch"), "PPid")
        turns = field(monitor, "voluntary_ctxt_switches")
        wait_for(lambda: field(monitor, "voluntary_ctxt_switches") > turns + 10)
    shell.type("\n")
    shell.expect("abab")


def test_ctrl_d_ends_the_input_and_a_long_paste_arrives_whole(user_box, shell, prefix):
    shell.type(f"{prefix}sh -c 'echo wai\"\"ts; wc -l'\n")
    shell.expect("waits")
    for _ in range(10):
        shell.type("line\n" * 30)
        shell.expect("(line\r\n){30}")
    shell.type("\x04")
    shell.expect("300\r\n")


def test_a_password_is_not_echoed(shell, prefix):
    shell.type(f"{prefix}python -c 'import getpass; print(getpass.getpass()[::-1], input())'\n")
    shell.expect("Password: ")
    shell.type("secret\n")
    shown = shell.expect("\r\n")
    shell.type("after\n")
    shown += shell.expect("terces after")
    assert "secret" not in shown and shown.count("after") == 2


def test_a_raw_program_gets_every_byte_and_its_output_is_untouched(shell, prefix):
    data = bytes(range(128)) * 200
    shell.type(f"{prefix}python raw.py {len(data)} 0\n")
    shell.expect("raw\nnow")
    for at in range(0, len(data), 1000):
        shell.type(data[at : at + 1000].decode())
    shell.expect(hashlib.sha256(data).hexdigest())


def test_lines_end_as_they_do_with_no_pen(shell, prefix):
    shell.type(f"{prefix}printf 'a\\nb\\r\\nc.'\n")
    shell.expect("a\r\nb\r\r\nc\\.")


def test_a_flood_arrives_whole_and_leaves_the_modes_as_they_were(shell, prefix):
    before = termios.tcgetattr(shell.slave)
    shell.type(f"{prefix}seq 50000\n")
    shown = shell.expect("\n50000\r\n")
    assert shown.split("\r\n")[1:-1] == [str(n) for n in range(1, 50001)]
    shell.expect(PROMPT)
    assert termios.tcgetattr(shell.slave) == before


@pytest.mark.parametrize("ending", ["exit", "time limit", "kill"])
def test_the_terminal_is_left_sane_after_any_ending(user_box, shell, ending):
    before = termios.tcgetattr(shell.slave)
    start = f"goosepen run -- python raw.py 0 {0 if ending == 'exit' else 100}"
    if ending == "time limit":
        start = f"{patched(LIMIT_ON_A_SIGNAL).goosepen} run --timeout 99 -- python raw.py 0 100"
    if ending == "kill":  # a shell that edits lines would restore the modes by itself
        wait = "until [ -e {} ]; do sleep 0.02; done".format
        start = f"sh -c '{start} </dev/tty & {wait('raw')}; kill -9 $!; {wait('sane')}'"
    shell.type(f"{start}\n")
    shell.expect("\nnow")
    if ending != "exit":
        assert termios.tcgetattr(shell.slave) != before
    if ending == "time limit":
        monitor = field(process_named(shell.process.pid, "goosepen-watch"), "PPid")
        os.kill(monitor, signal.SIGUSR1)
    if ending == "kill":
        user_box.file("raw")
        wait_for(lambda: termios.tcgetattr(shell.slave) == before)
        user_box.file("sane")
    shown = shell.expect(PROMPT)
    assert termios.tcgetattr(shell.slave) == before
    assert ending == "kill" or ("\x1b[?1049l" in shown and "\x1b[?25h" in shown)
    assert ("time limit" in shown) == (ending == "time limit")


def test_a_raw_program_is_stopped_with_the_terminal_given_back(user_box, shell, prefix):
    user_box.need("less")
    user_box.file("long", "".join(f"row {n}\n" for n in range(100)))
    before = termios.tcgetattr(shell.slave)
    shell.type(f"TERM=xterm {prefix}less long\n")
    shell.expect("(?s)row 22.*long")
    shell.type("\x1a")
    shell.expect(f"(?s)Stopped.*{PROMPT}")
    assert termios.tcgetattr(shell.slave) == before
    shell.type("fg\n")
    shell.expect("row 22")
    shell.type("G")
    shell.expect("row 99")
    shell.type("q")
    shell.expect(PROMPT)


@pytest.mark.parametrize("pipeline", ["{}sh -c 'seq 100; sleep 1' | less", "seq 100 | {}less"])
def test_a_pager_on_either_side_of_a_pipe_gets_the_keys(user_box, shell, prefix, pipeline):
    user_box.need("less")
    shell.type(f"export TERM=xterm; {pipeline.format(prefix)}\n")
    shell.expect("\n23\r")
    shell.type(" ")
    shell.expect("\n46\r")
    shell.type("q")
    shell.expect(PROMPT)
    assert shell.status() == 0


def test_ctrl_c_in_a_program_with_modes_of_its_own_ends_the_script_around_it(shell, prefix):
    inner = "sh -c 'stty -echo; echo qui\"\"et; exec sleep 30'"
    shell.type(f'bash -c "{prefix}{inner}; echo went-on"\n'.replace('qui""et', "qui''et"))
    shell.expect("quiet")
    shell.type("\x03")
    assert "went-on" not in shell.expect(PROMPT)


def test_a_line_typed_after_a_password_is_left_for_the_shell(shell, prefix):
    shell.type(f"{prefix}bash -c 'read -sp \"say$?: \" word; echo ${{#word}}.; sleep 0.3'\n")
    shell.expect("say0: ")
    shell.type("secret\necho next-$((1 + 1))\n")
    assert "secret" not in shell.expect(r"(?s)6\..*next-2")


def test_a_control_character_in_a_line_is_text_and_is_echoed_once(shell, prefix):
    shell.type(f"{prefix}python -c 'print(6 * 7); print(ascii(input()))'\n")
    shell.expect("42\r\n")
    shell.type("one\x16\x03\x16\x7f\x1b[A\n")
    assert shell.expect(r"'one\\x03\\x7f\\x1b\[A'").count("one") == 2


def test_keys_typed_before_a_raw_program_starts_gain_no_ctrl_d(user_box, prefix):
    reader = "import sys, termios, tty\ntty.setraw(0, termios.TCSANOW)\nprint('raw')\n"
    user_box.file("keys.py", f"{reader}print(sys.stdin.buffer.read(4))")
    with Terminal(user_box, ("bash", "--norc", "-i"), own_pids=True) as shell:
        shell.expect(PROMPT)
        shell.type(f"{prefix}python keys.py\rab\r")
        shell.expect("raw")
        shell.type("c")
        shell.expect(r"b'ab\\rc'")


@pytest.mark.parametrize("work", ["stty raw -echo </dev/tty", "stty -echo </dev/tty", "seq 30000"])
def test_pens_side_by_side_leave_the_terminal_sane(user_box, shell, work):
    """The first to change the modes is also the first to end."""
    wait = "until [ -e {} ]; do sleep 0.05; done".format
    user_box.file("1", f"{wait('up')}; {work}; sleep 0.2; : >a; {wait('b')}")
    user_box.file("2", f": >up; {wait('a')}; {work}; sleep 0.2; : >b; {wait('over1')}; sleep 0.2")
    before = termios.tcgetattr(shell.slave)
    shell.type("seq 2 | xargs -P2 -n1 sh -c 'goosepen run -- sh $0 && : >over$0'; echo end-$?\n")
    shell.expect("end-0")
    assert termios.tcgetattr(shell.slave) == before


def test_ctrl_c_in_a_pager_reaches_what_feeds_it(user_box, shell, prefix):
    user_box.need("less")
    feeder = "sh -c 'trap \": >heard; exit\" INT; sleep 100 & seq 100; wait'"
    shell.type(f"{feeder} | TERM=xterm {prefix}less\n")
    shell.expect("\n23\r")
    shell.type("\x03")
    wait_for((user_box.project / "heard").exists)


def test_a_resize_while_the_job_is_stopped_is_known_after_fg(shell, prefix):
    shell.type(f"{prefix}sh -c 'echo up-$?; read _; stty size'\n")
    shell.expect("up-0")
    shell.type("\x1a")
    shell.expect(f"(?s)Stopped.*{PROMPT}")
    shell.resize(30, 91)
    shell.type("fg\n\n")
    shell.expect("30 91")
