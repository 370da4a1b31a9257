"""A call under tools.ask waits for the person, on a channel that no pen has."""

import os
import time

import pytest

from goosepen.helpers.asking import dialogs
from goosepen.helpers.broker import spelling
from support.hosts import Network
from support.patched import patched
from support.sandbox import GOOSEPEN, python, wait_for
from support.terminal import Terminal

ASKS = '[tools]\nask = ["wipe"]'
PROMPT = r"Allow\? \[y/N\] "
# What it takes to put a question to the person, to answer for them, or to write on their screen.
INTERFERES = """
import os, socket, sys
folder, terminal = sys.argv[1:]
def at(use, name):
    with socket.socket(socket.AF_UNIX) as own:
        use(own, f"{folder}/{name}")
for name, attempt in {
    "ask": lambda: at(socket.socket.connect, "questions-2"),
    "listen": lambda: at(socket.socket.bind, "another"),
    "write": lambda: os.open(terminal, os.O_WRONLY | os.O_NOCTTY),
    "read": lambda: os.open(terminal, os.O_RDONLY | os.O_NOCTTY),
    "replace": lambda: os.unlink(f"{folder}/questions-2"),
}.items():
    try:
        attempt()
        print(name)
    except OSError:
        pass
"""


def test_the_person_decides_each_call(own):
    own.manifest(ASKS)
    client = own.start()
    assert "nobody is there to ask" in client.call("wipe")
    with Terminal(own.box, [GOOSEPEN, "ask"]) as terminal:
        terminal.expect("Waiting")
        terminal.type("y\n")  # before there is a question
        client.begin("wipe", what="a\x1b[2J\nAllow?")
        shown = terminal.expect(PROMPT)
        assert '"what": "a\\u001b[2J\\nAllow?"' in shown and "\x1b" not in shown
        assert client.call("get") == "get ran"  # other calls do not wait
        terminal.type("\n")
        assert "the user said no" in client.text()

        client.begin("wipe")
        terminal.expect(PROMPT)
        cancelled = time.monotonic()
        client.write(method="notifications/cancelled", params={"requestId": client.id})
        terminal.expect("not made")

        client.begin("wipe", what="b")
        terminal.expect(PROMPT)
        assert time.monotonic() - cancelled >= 2  # a yes to the last one does not fall on this
        terminal.type("y\n")
        assert client.text() == "wipe ran"
        client.begin("wipe")
        terminal.expect(PROMPT)
        terminal.process.kill()
        assert "nobody is there" in client.text()
    client.end()
    assert [bool(each["reason"]) for each in own.journal("answer")] == [True, True, False, True]
    assert [each["tool"] for each in own.journal("call")] == ["get", "wipe"]


def test_no_pen_can_ask_answer_or_imitate(box, method):
    with Terminal(box, [GOOSEPEN, "ask"]) as terminal:
        terminal.expect("Waiting")
        folder = box.home / ".local/state/goosepen/ask"
        command = python(INTERFERES, folder, os.ttyname(terminal.slave))
        around = ["--allow-write" if method == "linux" else "--allow-read", folder.parents[1]]
        for flags in ([], around):
            done = box.pen(command, f"--sandbox={method}", *flags)
            assert (done.returncode, done.stdout) == (0, ""), done.stderr
        granted = box.pen("true", f"--sandbox={method}", "--allow-socket", folder / "questions-2")
        assert granted.returncode == 125
        assert box.must(command).split() == ["ask", "listen", "write", "read", "replace"]


@pytest.mark.parametrize("how", ["", "setsid", "2>/dev/null setsid"])
def test_it_waits_only_at_a_terminal_of_its_own(user_box, how):
    assert "needs a terminal" in user_box.goosepen("ask").stderr
    session = f"{how} {GOOSEPEN} run -- sh -c 'echo >up; sleep 60'"
    script = f"mkfifo up; {session} & read x <up; {GOOSEPEN} ask"
    with Terminal(user_box, ["sh", "-c", f"{script}; kill $!; wait"]) as terminal:
        terminal.expect("has this terminal too")


def test_silence_denies(own):
    own.manifest(ASKS)
    impatient = patched({"helpers.asking.question": "SECONDS = 2"})
    client = own.start([impatient.goosepen, "ext", "run", "own"])
    with Terminal(own.box, [GOOSEPEN, "ask"]) as terminal:
        terminal.expect("Waiting")
        with Terminal(own.box, [GOOSEPEN, "ask"]) as second:
            second.expect("already waiting")
        client.begin("wipe")
        terminal.expect(PROMPT)
        assert "nobody answered in 2 s" in client.text()
        terminal.expect("not made")
    client.end()
    assert own.journal("call") == []


@pytest.mark.parametrize(
    ("name", "script", "allowed"),
    [
        ("zenity", "grep -q wipe", "o"),
        ("zenity", "echo always; exit 1", "a"),
        ("zenity", "exit 1", ""),
        ("kdialog", "echo o", "o"),
        ("kdialog", "echo", ""),
        ("osascript", "grep -qF 'a \\\"wipe\\\"' && echo once", "o"),
        ("osascript", "echo false", ""),
    ],
)
def test_a_dialog_allows_only_by_its_own_yes(tmp_path, name, script, allowed):
    (program := tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    dialog, choices = (
        dialogs.Dialog(str(program), {"PATH": os.defpath}),
        {"o": "once", "a": "always"},
    )
    assert dialog.ask(['a "wipe"'], choices | {"n": "no"}, os.pipe()[0]) == allowed


def test_only_the_systems_dialog_on_a_local_display_is_used(user_box):
    mine = user_box.file(user_box.home / "bin/zenity", "", 0o755)
    assert dialogs.find({"DISPLAY": ":9"}, "linux", [str(mine.parent)]) is None
    if os.geteuid() == 0:
        for path in (mine, mine.parent):
            os.chown(path, 0, 0)
        for display, found in ((":9", True), ("localhost:9", False), ("", False)):
            assert bool(dialogs.find({"DISPLAY": display}, "linux", [str(mine.parent)])) == found


def test_a_question_has_no_invisible_character():
    arguments = '{"a\ufe01": "b\U000e0141"}'
    for text in (arguments, arguments[:-1]):
        assert "".join(spelling.listed(text)).isascii()


def test_a_tool_can_be_allowed_for_the_session_or_always(own):
    own.manifest('[tools]\nask = ["wipe", "get"]')
    with Terminal(own.box, [GOOSEPEN, "ask"]) as terminal:
        terminal.expect("Waiting")
        client = own.start()
        for tool, key in (("get", "s"), ("wipe", "a")):
            client.begin(tool)
            assert f"The extension own asks to call {tool}." in terminal.expect(PROMPT)
            terminal.type(f"{key}\n")
            assert client.text() == client.call(tool, size=1) == f"{tool} ran"
        client.end()
    client = own.start()
    assert client.call("wipe") == "wipe ran" and "nobody is there" in client.call("get")
    client.end()
    assert "always allowed" in own.ext("remove").stdout


def test_grants_in_quick_succession_all_reach_a_server_that_is_restarting(own):
    own.offer(save="Saves.")
    slow = """
start = Pen.start
async def slowly(self):
    await until(lambda: not self.running, 1.5)
    await start(self)
Pen.start = slowly"""
    client = own.start([patched({"monitor.pens": slow}).goosepen, "ext", "run", "own"])
    assert "Error" in client.call("save", name=f"{own.box.outside}/note")
    folders = [own.box.folder(own.box.outside / name) for name in "ab"]
    for folder in folders:
        own.box.must([GOOSEPEN, "allow", "own", "--allow-write", folder])
    for folder in folders:
        assert client.call("save", name=f"{folder}/note") == "save ran"
    client.end()


def test_a_right_goes_to_an_extension_only_if_that_is_named(own):
    box, right = own.box, ("--always", "--allow-read", own.box.outside)
    client = own.start()
    assert client.call("get") == "get ran"
    assert "for the project" in box.must([GOOSEPEN, "allow", *right])
    assert own.journal("grant") == []
    box.start_pen("touch up; sleep 60", "--sandbox-profile", "permissive-closed")
    wait_for((box.project / "up").exists)
    told = box.must([GOOSEPEN, "allow", "--extension", "own", *right])
    assert "once the extension has restarted" in told and "for the extension own" in told
    client.end()


def test_once_for_a_host_ends_with_the_call(own):
    own.offer(fetch="Fetches.", fetch_later="Fetches when it has answered.")
    with Network(own.box) as own.box, Terminal(own.box, [GOOSEPEN, "ask"]) as terminal:
        site = own.box.serve("files.test")
        terminal.expect("Waiting")
        client = own.start()
        client.begin("fetch_later", name="http://files.test/")
        terminal.expect(PROMPT)
        terminal.type("o\n")
        assert client.text() == "hello from files.test\n"
        assert "[o] once   " in terminal.expect(PROMPT)
        assert len(site.requests) == 1


def test_a_refused_call_says_why_and_a_yes_restarts_the_server_behind_its_broker(own, method):
    own.offer(save="Saves.", fetch="Fetches.")
    note = own.box.folder(own.box.home / "notes") / "note"
    with Network(own.box) as own.box:
        own.box.serve("files.test")
        client = own.start(env={"GOOSE_SANDBOX": method})
        for tool, name, flag in (
            ("fetch", "http://files.test/", "--allow-host files.test"),
            ("save", str(note), f"--allow-write {note.parent}"),
        ):
            client.begin(tool, name=name)
            told = client.receive()["result"]["content"][1]["text"]
            assert "nobody is there to ask" in told and f"{flag}`" in told

        with Terminal(own.box, [GOOSEPEN, "ask"]) as terminal:
            terminal.expect("Waiting")
            client.begin("fetch", name="http://files.test/")
            assert "during:   the call fetch" in terminal.expect(PROMPT)
            terminal.type("s\n")
            assert client.text() == "hello from files.test\n"
            client.begin("save", name=str(note))
            terminal.expect(PROMPT)
            terminal.type("s\n")
            assert "Make the call again" in client.receive()["result"]["content"][1]["text"]
        assert client.call("save", name=str(note)) == "save ran"
        assert note.read_text().endswith("['initialize', 'notifications/initialized']")
        assert client.call("fetch", name="http://files.test/") == "hello from files.test\n"
        own.box.must([GOOSEPEN, "allow", "own", "--allow-write", own.box.outside])
        assert client.call("save", name=f"{own.box.outside}/a") == "save ran"
        assert client.call("save", name=str(note)) == "save ran"
        said = client.end()
        assert "was refused files.test" in said and "pass --allow-host" not in said
