"""A session stays safe while its monitor is stopped, and when a helper or an agent goes wrong."""

import os
import signal

import pytest

from support.goose import stand_in
from support.patched import patched
from support.sandbox import GOOSEPEN, PYTHON, is_running, process_named, wait_for
from support.terminal import Terminal

TASKS = ".vscode/tasks.json"
AFTER_GO = "touch up; until test -e go; do sleep 0.02; done; "
PLANT = f"mkdir -p .vscode; echo planted > {TASKS}; touch planted; "
ON_ITS_OWN_PTY = """
import os, subprocess
ours, theirs = os.openpty()
subprocess.run('set -- one 60; . "$GOOSEPEN_SHIM"', shell=True, close_fds=False,
    stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=theirs)
os.set_blocking(ours, False)
print("the agent read", os.read(ours, 9999).decode().upper())
"""


def stopped(box, script, goosepen=GOOSEPEN):
    """The monitor is stopped, as by Ctrl-Z, while the command's background jobs run on."""
    box.file(".env")
    monitor = box.start([goosepen, "run", "--hide=.env", "--", "sh", "-c", AFTER_GO + script])
    wait_for((box.project / "up").exists)
    monitor.send_signal(signal.SIGSTOP)
    return monitor


def test_changes_are_held_while_a_cover_waits_for_the_monitor(user_box):
    """The pen ends as soon as it is covered, and so before the guard's next check."""
    wait = "for i in $(seq 9000); do grep -qs replaced .env || break; sleep 0.01; done; cat .env"
    monitor = stopped(user_box, PLANT + wait)
    os.rename(user_box.file("new", "replaced"), user_box.project / ".env")
    user_box.file("go")
    wait_for((user_box.project / "planted").exists)
    wait_for(lambda: not (user_box.project / TASKS).exists())
    monitor.send_signal(signal.SIGCONT)
    out, said = monitor.communicate(timeout=60)
    assert "replaced" not in out and "while goosepen was stopped" in said, said


def test_changes_are_held_while_the_monitor_reads_no_notes(user_box):
    many = "self._take_notes(), failure)", "[*self._take_notes(), *map(str, range(2000))], failure)"
    noisy = patched({"helpers.guard.checking": many})
    stopped(user_box, f"sleep 1; {PLANT}sleep 60", noisy.goosepen)
    user_box.file("go")
    wait_for((user_box.project / "planted").exists)
    wait_for(lambda: not (user_box.project / TASKS).exists())


@pytest.mark.parametrize("how", ["fails", "is killed"])
def test_no_pen_outlives_its_guard_while_the_monitor_is_stopped(user_box, how):
    line = "            pause = self._check(at_end=False)"
    fail = "            if os.path.exists(self._brief.project + '/go'): raise Refused('a test')"
    failing = patched({"helpers.guard.checking": (line, f"{fail}\n{line}")})
    monitor = stopped(user_box, "sleep 60", failing.goosepen)
    first = process_named(monitor.pid, "pen-init")
    if how == "fails":
        user_box.file("go")
    else:
        os.kill(process_named(monitor.pid, "goosepen-guard"), signal.SIGKILL)
    wait_for(lambda: not is_running(first))
    assert ("a test" if how == "fails" else "ended early") in monitor.communicate(timeout=30)[1]


def test_a_last_check_that_fails_twice_is_told(user_box):
    line = "    def finish(self) -> list[str]:"
    broken = patched({"helpers.guard.checking": (line, f"{line}\n        raise OSError('a test')")})
    done = user_box.bare([broken.goosepen, "run", "true"])
    assert "were not checked" in done.stderr


def test_a_session_does_not_go_on_without_its_journal(user_box):
    monitor = user_box.start_pen(AFTER_GO)
    wait_for((user_box.project / "up").exists)
    os.kill(process_named(monitor.pid, "goosepen-journal"), signal.SIGKILL)
    assert "journal" in monitor.communicate(timeout=60)[1]
    assert monitor.returncode == 125


def test_a_terminal_that_an_agent_passes_is_not_taken_for_the_users(user_box):
    box, command = user_box, "['/bin/sh', '-c', 'echo spoken >&2']"
    config = "extensions: {one: {enabled: true, type: stdio, cmd: /bin/sh, args: "
    config += "[-c, 'echo spoken >&2'], envs: {API_TOKEN: "
    box.file(box.home / ".config/goose/config.yaml", config + "a-token-0123456789}}}")
    manifest = f"version = 1\ncommand = {command}\n[secrets]\nAPI_TOKEN = {{}}"
    box.file(box.home / ".config/goosepen/extensions/one.toml", manifest)
    stand_in(box, f"{PYTHON} {box.file('agent.py', ON_ITS_OWN_PTY)}; echo over")
    box.env["GOOSE_DISABLE_KEYRING"] = "1"
    with Terminal(box, [GOOSEPEN, "goose", "run", "--sandbox"], own_pids=True) as terminal:
        shown = terminal.expect("over")
    assert "SPOKEN" in shown and "spoken" not in shown


def test_an_extension_can_be_tried_out_on_a_terminal(user_box):
    answer = """read line; echo '{"jsonrpc":"2.0","id":1,"result":{}}'; read line"""
    server = ["/bin/sh", "-c", f"echo started >&2; {answer}"]
    with Terminal(user_box, [GOOSEPEN, "ext", "run", "any", "--", *server], True) as terminal:
        terminal.expect("started")
        terminal.type('{"jsonrpc":"2.0","id":1,"method":"ping"}\n')
        terminal.expect('"result"')
        terminal.type("\x04")
        terminal.process.wait(60)


def test_the_watchdog_forgets_a_child_whose_end_it_missed(user_box):
    """Else it would go on signalling that id, which another process may have by then."""
    missing = """
_reaped = reaped
def reaped(signals, known):
    return (each for each in _reaped(signals, known) if each[1] != -signal.SIGVTALRM)"""
    command = [patched({"backends.family": missing}).goosepen, "run", "--ask", "sh", "-c", AFTER_GO]
    monitor = user_box.start(command)
    wait_for((user_box.project / "up").exists)
    watchdog = process_named(monitor.pid, "goosepen-watch")
    os.kill(process_named(monitor.pid, "goosepen-gate"), signal.SIGVTALRM)
    user_box.file("go")
    monitor.wait(20)
    wait_for(lambda: not is_running(watchdog))


KILLED_WHEN_READY = """
_whole_start = Pen._start
async def _start(self):
    await _whole_start(self)
    os.kill(self.first.heard["held"][0], signal.SIGKILL)
    await until(lambda: self.first.closed)
Pen._start = _start"""


def test_a_pen_that_is_killed_just_before_its_command_says_so(user_box):
    goosepen = patched({"monitor.pens": KILLED_WHEN_READY}).goosepen
    done = user_box.bare([goosepen, "run", "touch", "made"])
    assert done.returncode == 137 and "held its pen was killed" in done.stderr
    assert not (user_box.project / "made").exists()
