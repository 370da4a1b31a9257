"""With --ask, a connection waits for a question on the session's own terminal."""

import os
import re
import signal
import socket

import pytest

from goosepen.base.loop import Loop
from goosepen.helpers.gate import wire
from goosepen.helpers.journal.network import GateEvents
from support.patched import patched
from support.sandbox import GOOSEPEN, process_named, wait_for
from support.terminal import Terminal
from support.tmux import READY, Tmux

CLOSED = ("--sandbox-profile", "permissive-closed")


def asking(net, script, *flags, goosepen=GOOSEPEN):
    return Terminal(net, [goosepen, "run", "--ask", *flags, "--", "sh", "-c", script])


def test_each_answer_holds_for_as_long_as_it_says(net, records):
    sites = {name: net.serve(f"{name}.test") for name in ("once", "session", "always", "no")}
    script = "for s in once session always no; do for n in 1 2; do curl -s $s.test; done; done"
    with asking(net, script) as terminal:
        for name in ("once", "once", "session", "always", "no"):
            question = terminal.expect(READY)
            assert f"The command asks to reach {name}.test." in question and "curl -s" in question
            assert not sites["no"].connections and "no.test" not in net.looked_up
            terminal.type(f"{name[0]}\r")
        terminal.expect(r"the user said no \(2 times\)")
        assert terminal.process.wait(20) == 0
    assert [len(site.requests) for site in sites.values()] == [2, 2, 2, 0]
    assert [each["scope"] for each in records(net, "grant")] == [
        "once",
        "once",
        "session",
        "always",
    ]

    assert "allowed always" in net.goosepen("explain", *CLOSED, "always.test").stdout
    assert "--allow-host always.test" in net.goosepen("explain").stdout
    both = "curl -s always.test session.test"
    assert net.pen(both, *CLOSED).stdout.count("hello") == 1
    assert net.pen(both).stdout.count("hello") == 2  # it does not narrow an open network
    assert net.goosepen("allow", "--revoke", "--allow-host", "always.test").returncode == 0
    assert "hello" not in net.pen(both, *CLOSED).stdout


def test_with_nobody_there_or_no_flag_nothing_is_asked(net):
    site = net.serve("files.test")
    done = net.pen("curl -s files.test", "--ask", timeout=20)
    assert "nobody is there to ask" in done.stdout and "--allow-host files.test" in done.stderr
    net.file(".goosepen.toml", "ask = true")  # which a pen could have written
    with Terminal(net, [GOOSEPEN, "run", *CLOSED, "--", "curl", "files.test"]) as terminal:
        assert "goosepen asks" not in terminal.expect("refused files.test:80")
    assert site.connections == 0


def test_repeats_merge_and_a_registry_is_offered_whole(net):
    index, files = net.serve("index.test"), net.serve("files.test")
    net.env |= {"PIP_INDEX_URL": "http://index.test/", "PIP_FIND_LINKS": "http://files.test/"}
    script = "for n in 1 2 3 4; do curl -s index.test & curl -s files.test & done; wait; echo over"
    with asking(net, script) as terminal:
        assert "asks to reach @pypi" in terminal.expect(READY)
        terminal.type("s\r")
        assert "goosepen asks" not in terminal.expect("over")
    assert len(index.requests) == len(files.requests) == 4


def test_a_mirror_of_two_registries_is_offered_by_its_name(net):
    net.env |= dict.fromkeys(("PIP_INDEX_URL", "npm_config_registry"), "http://mirror.test/")
    with asking(net, "curl -s mirror.test") as terminal:
        assert "asks to reach mirror.test." in terminal.expect(READY)


def test_a_name_that_leads_to_this_machine_shows_the_address_before_a_yes(net):
    site = net.serve("listed.test", 8080, address="127.0.0.1")
    net.host("other.test", "127.0.0.1")
    net.configure("near", "echo 127.0.0.1 listed.test >>/etc/hosts")
    with asking(net, "curl -s listed.test:8080; curl -s other.test:8080; echo over") as terminal:
        assert "puts listed.test at 127.0.0.1" in terminal.expect(READY)
        terminal.type("o\r")
        assert "asks to reach other.test:8080." in terminal.expect(READY)
        terminal.type("s\r")
        assert "asks to reach 127.0.0.1:8080." in terminal.expect(READY)
        terminal.type("n\r")
        terminal.expect("over")
    assert len(site.requests) == 1


def test_a_flood_gives_few_questions(net):
    with asking(net, "curl -s -Z 'http://host[1-200].test/' >/dev/null; echo over") as terminal:
        for _ in range(3):
            terminal.expect(READY)
            terminal.type("n\r")
        assert "goosepen asks" not in terminal.expect("over")
    assert net.looked_up == set()


def test_neither_earlier_keys_nor_the_terminals_reports_answer_and_silence_is_a_no(net):
    site = net.serve("files.test")
    impatient = patched({"helpers.asking.question": "SECONDS = 2"}).goosepen
    script = "echo started; until [ -e go ]; do sleep 0.02; done; curl -s files.test"
    with asking(net, script, goosepen=impatient) as terminal:
        terminal.expect("started")
        terminal.type("s\rs\r")
        net.file("go")
        terminal.expect("goosepen asks")
        terminal.type("s\r")  # too soon to have been read
        terminal.expect(READY)
        terminal.type("\x1b]lTitle s\r\x1b\\\x1bP1$rs\r\x1b\\\x1b[1;1R")
        terminal.expect("nobody answered in 2 s")
    assert site.connections == 0


@pytest.mark.parametrize("program", ["printf 'one\\ntwo'", "less page"])
def test_a_pen_cannot_hide_the_question_and_the_screen_is_as_it_was(net, program):
    net.serve("files.test")
    net.file("page", "one\ntwo\n" * 50)
    # Hidden text, a region of one row, line drawing, and a title that never ends.
    hiding = r"printf '\033[8m\033(0\033]0;'" if "less" not in program else "true"
    net.file(
        "job",
        f"""(until [ -e go ]; do sleep 0.02; done; {hiding}
        (while [ ! -e got ]; do printf '\\0'; sleep 0.05; done) & curl -so got files.test) &
        {program}; sleep 60""",
    )
    with Tmux(net, f"{GOOSEPEN} run --ask --no-checkpoint -- sh job # \x1b[2J") as tmux:
        before = tmux.expect("page$" if "less" in program else "two$").removesuffix("page")
        net.file("go")
        assert "two" not in tmux.answer("asks to reach files.test", "o")
        wait_for((net.project / "got").exists)
        tmux.expect(f"^{re.escape(before)}:?$")


def test_a_question_goes_when_its_command_has(net):
    with Terminal(net) as terminal:
        script = "curl files.test & until [ -e go ]; do sleep 0.02; done; kill $!; exit 28"
        terminal.type(f"{GOOSEPEN} run --ask -- sh -c '{script}'\n")
        terminal.expect(READY)
        net.file("go")
        terminal.expect(r"\x1b\[\?1049l(?s:.*)ready> ")
        assert terminal.status() == 28


def test_a_prompt_that_is_killed_gives_nothing_and_leaves_the_terminals_modes(net):
    site = net.serve("files.test")
    script = f"{GOOSEPEN} run --ask -- curl -s files.test; stty -a; echo over"
    with Terminal(net, ["sh", "-c", script]) as terminal:
        terminal.expect(READY)
        os.kill(process_named(terminal.process.pid, "goosepen-prompt"), signal.SIGKILL)
        assert "isig icanon iexten echo " in terminal.expect("over")
    assert site.connections == 0


def test_a_held_change_is_shown_and_applied_on_a_yes(net):
    net.must("git init -q")
    script = "printf '#!/bin/sh\\ntrue # \\033[2J\\n' >.git/hooks/pre-push; chmod +x .git/hooks/*"
    with asking(net, script) as terminal:
        assert "+true # \\x1b[2J" in terminal.expect(READY)
        assert not (net.project / ".git/hooks/pre-push").exists()
        terminal.type("y\r")
        assert terminal.process.wait(20) == 0
    assert (net.project / ".git/hooks/pre-push").exists()


def test_many_held_changes_do_not_count_as_noes(net):
    net.must("git init -q")
    script = """cd .git/hooks; for n in 1 2 3 4; do echo true >pre-$n; done; chmod +x pre-?
        until [ -e ../../go ]; do sleep 0.02; done; sleep 0.5; curl -s files.test; echo over"""
    with asking(net, script) as terminal:
        for _ in range(4):
            terminal.expect(READY)
            terminal.type("y\r")
        net.file("go")
        assert "asks to reach files.test" in terminal.expect(f"{READY}|over\r")


def test_no_question_is_put_where_a_pipe_can_print_over_it(net):
    with Terminal(net) as terminal:
        terminal.type(f"{GOOSEPEN} run --ask -- curl -s files.test | cat\n")
        assert "goosepen asks" not in terminal.expect("nobody is there to ask|goosepen asks")
        terminal.expect("ready> ")
        terminal.type(f"{GOOSEPEN} run --ask -- curl -s files.test >file\n")
        terminal.expect(READY)


def test_a_gate_is_not_ended_because_its_refusal_was_read_early():
    loop, heard, (gate, ours) = Loop(), [], socket.socketpair()
    events = GateEvents(loop, fd := ours.detach(), lambda kind, fields: heard.append(kind))
    with gate:
        gate.sendall(wire.encode("refusal", host="a.test", port=80, reason="no rule"))
        events.catch_up()
        loop.readers[fd]()  # the loop saw it in the same turn as the command's end
        assert heard == ["refusal"] and fd in loop.readers
    events.catch_up()
    assert fd not in loop.readers


def test_a_program_with_no_proxy_setting_waits_for_its_answer(net):
    far, local = net.serve("db.test", 5432), net.serve("127.0.0.1", 8000)
    refused = net.serve("other.test", 5432)
    places = "localhost:8001 db.test:5432 other.test:5432 localhost:8000"
    script = f"for at in {places}; do curl -s --noproxy '*' $at; done; echo over"
    with asking(net, script) as terminal:
        for place, key in (
            ("db.test:5432", "s"),
            ("other.test:5432", "n"),
            ("127.0.0.1:8000", "o"),
        ):
            assert f"asks to reach {place}" in terminal.expect(READY)
            assert place.partition(":")[0] not in net.looked_up
            terminal.type(f"{key}\r")
        assert "hello from 127.0.0.1" in terminal.expect("over")
    assert (len(far.requests), len(local.requests), refused.connections) == (1, 1, 0)
    assert net.looked_up == {"db.test"}
