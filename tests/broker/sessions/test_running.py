"""Rules, the journal and endings, through `ext run`."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from support.patched import patched
from support.sandbox import CANARY, wait_for

# A broker that says what its first rule spells in hex, and then waits.
SAYS = """
def main(monitor, job, fds):
    given = lines.Channel(os.dup(fds[4])).receive()[1][0]
    os.write(fds[4], bytes.fromhex(given.tools.deny[0]))
    __import__("time").sleep(20)
"""
READY, ASK = b'["ready"]\n', b'["ask","1","a","{}"]\n'


def test_calls_and_refusals_are_journaled(own, method):
    own.manifest('[tools]\ndeny = ["wipe"]\n[secrets]\nPIN = {}')
    client = own.start(env={"GOOSE_SANDBOX": method, "PIN": CANARY})
    assert client.tools() == ["get", "leak", "noise", "large"]
    assert client.call("get", note=f"a\x1b[2J {CANARY}") == "get ran"
    assert "tools.deny" in client.call("wipe")
    assert "file: URL" in client.call("get", url="file:///a")
    assert client.call("noise") == client.call("noise") == "noise ran"
    assert client.end().count("dropped a message from the server") == 1
    assert [each["tool"] for each in own.journal("call")] == ["get", "noise", "noise"]
    assert [each["what"] for each in own.journal("refusal")] == ["the tool wipe", "a call of get"]
    assert len(own.journal("bad_message")) == 2
    log = own.box.goosepen("log").stdout
    assert 'get {"note":' in log and CANARY not in log and "\x1b" not in log


def test_the_last_answer_arrives_though_the_extension_has_ended(own):
    client = own.start()
    client.begin("large", size=900_000)
    client.process.stdin.close()
    first = Path(f"/proc/{wait_for(lambda: own.journal('pen'))[0]['pid']}/cmdline")
    wait_for(lambda: has_ended(first))
    assert len(client.text()) == 900_000
    assert client.process.wait() == 0


def test_memory_is_given_back_after_large_results(own):
    own.manifest("[secrets]\nPIN = {}")
    client = own.start(env={"PIN": CANARY})
    helpers = [client.child(f"goosepen-{name}") / "statm" for name in ("broker", "masker")]

    def resident():
        return sum(int(each.read_text().split()[1]) for each in helpers) * os.sysconf("SC_PAGESIZE")

    assert client.call("get") == "get ran"
    before = resident()
    for size in (14_000_000, 12_000_000):  # after the first, the C library keeps what is freed
        assert len(client.call("large", size=size)) == size
    wait_for(lambda: resident() < before + 6_000_000)


def has_ended(command_line):
    try:
        return not command_line.read_bytes()
    except OSError:
        return True


@pytest.mark.parametrize("name", ["broker", "masker"])
def test_the_extension_ends_with_its_broker(own, method, name):
    own.manifest("[secrets]\nPIN = {}")
    script = Path(own.command[2])
    script.write_text(
        f"import atexit, time; atexit.register(time.sleep, 100)\n{script.read_text()}"
    )
    client = own.start(env={"GOOSE_SANDBOX": method, "PIN": CANARY})
    os.kill(int(client.child(f"goosepen-{name}").name), signal.SIGKILL)
    assert f"extension own: ended: the {name} ended with signal 9" in client.end(125)
    assert "signal 9" in own.journal("failure")[0]["reason"]


def test_a_signal_ends_it_though_the_client_reads_nothing(own):
    client = own.start()
    client.begin("large", size=900_000)
    client.process.stdout.buffer.peek()
    client.process.terminate()
    assert client.process.wait(60) == 128 + signal.SIGTERM


@pytest.mark.parametrize(
    ("said", "why"),
    [
        (b'["listed"]\n', "(listed came out of turn)"),
        (READY + b'["exit","0"]\n', "(unknown kind, or the wrong number of fields)"),
        (READY + b'["call","a\\u001b","{}"]\n', "(not a tool)"),
        (READY + ASK + ASK, "(one question too many)"),
        (b'["failed","why"]\n', "cannot start the broker: why"),
    ],
)
def test_the_journal_takes_from_a_broker_only_what_is_in_the_table(own, said, why):
    own.manifest(f'[tools]\ndeny = ["{said.hex()}"]')
    command = [patched({"helpers.broker.entry": SAYS}).goosepen, "ext", "run", "own"]
    done = own.box.bare(command, stdin=subprocess.PIPE)
    assert done.returncode == 125 and why in done.stderr
