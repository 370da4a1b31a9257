"""Signing in and renewing, against the official SDK's authorization server."""

import json
import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from support.macos import _mac, mac  # noqa: F401
from support.manual import blocks
from support.oauth import (
    ADVICE,
    BROWSER,
    SIGNED_IN,
    Session,
    age,
    journal,
    login,
    manifest,
    stored,
)
from support.patched import patched
from support.sandbox import GOOSEPEN, descendants, python, wait_for
from support.terminal import Terminal


def signed_in(box, sdk):
    manifest(box, sdk.url)
    done = login(box)
    assert done.returncode == 0, done.stderr
    return done


def started(box):
    session = Session(box)
    assert session.call(None) == "listed"
    return session


def status(box):
    return json.loads(box.goosepen("ext", "show", "far", "--json").stdout)["sign_in"]


def test_a_running_session_follows_sign_in_renewal_and_sign_out(box, sdk):
    manifest(box, sdk.url)
    session = Session(box)
    assert ADVICE in session.call(None)
    assert "far: sign-in: wanted" in box.goosepen("ext", "list").stdout
    said = signed_in(box, sdk).stdout
    assert "signed in at 127.0.0.1" in said and stored(box).stat().st_mode & 0o777 == 0o600
    assert session.call(None) == "listed" and session.call() == SIGNED_IN

    age(box, 3590)  # it is about to expire
    assert session.call() == SIGNED_IN and sdk.seen == ["register", "code", "refresh"]
    assert session.call("expire") == "expired"  # before its time
    assert session.call() == SIGNED_IN and sdk.seen.count("refresh") == 2
    assert status(box)["state"] == "signed in" and status(box)["renews"]

    assert "deleted and revoked" in box.goosepen("ext", "logout", "far").stdout
    assert sdk.seen[-2:] == ["revoke", "revoke"] and status(box)["state"] == "signed out"
    assert ADVICE in session.call()
    told = session.end()
    assert ADVICE in told and '"renewed"' in journal(box)
    assert not sdk.tokens_in(said + told + journal(box) + stored(box).read_text())


def test_removing_an_extension_signs_out_of_it(user_box, sdk):
    signed_in(user_box, sdk)
    assert sdk.tokens_in(stored(user_box).read_text())
    assert "deleted and revoked" in user_box.goosepen("ext", "remove", "far").stdout
    assert "revoke" in sdk.seen and not sdk.tokens_in(stored(user_box).read_text())


def test_the_manual_s_commands(user_box, sdk):
    _, signing_in = blocks("docs/remote.md", "sh")
    lines = signing_in.replace("https://example.com/mcp", sdk.url).splitlines()
    lines[0] = lines[0].replace("ext add", "ext add --yes")
    shown = [user_box.must(line, env=BROWSER) for line in lines]
    assert "docs: sign-in: signed in" in shown[2] and "revoked" in shown[3]


def test_no_pen_has_a_token(user_box, sdk):
    box = user_box
    signed_in(box, sdk)
    read = f"cat {stored(box)}"
    assert len(sdk.tokens_in(box.must(read))) == 2
    assert not sdk.tokens_in(box.pen(read, "--allow-read", box.home).stdout)
    session = started(box)
    assert session.call("expire") and session.call() == SIGNED_IN
    if os.geteuid() == 0:  # only root can read their memory
        holders = {
            Path(f"/proc/{pid}/comm").read_text().strip(): len(sdk.tokens_in(memory_of(pid)))
            for pid in (session.process.pid, *descendants(session.process.pid))
        }
        holding = {name for name, count in holders.items() if count}
        assert holding == {"goosepen-gate", "goosepen-keeper", "goosepen-login"}
        assert holders["goosepen-gate"] == 2  # the access tokens, and neither refresh token


ATTEMPTS = """
import os, socket
def attempts():
    for attempt in (
        lambda: open({canary!r}).close(),
        lambda: open({tokens!r}).close(),
        lambda: socket.socket().connect(("127.0.0.1", {port})),
        lambda: os.spawnl(os.P_WAIT, "/bin/true", "true") and os.close(-1),
    ):
        try:
            attempt()
            yield "1"
        except OSError:
            yield "0"
"""
IN_THE_CLIENT = "def refresh(*_): raise Failed(''.join(attempts()))"
IN_THE_KEEPER = """
from goosepen.helpers.logins import renewal
renewal.Answer = lambda token, trouble="", real=renewal.Answer: real(
    token, trouble=f"keeper {''.join(attempts())}, client {trouble}"
)"""


def test_the_keeper_has_one_folder_and_the_client_only_the_network(user_box, sdk):
    signed_in(user_box, sdk)
    places = {"canary": str(user_box.file("canary")), "tokens": str(stored(user_box))}
    source = ATTEMPTS.format(port=sdk.top.rpartition(":")[2], **places)
    assert user_box.must(python(f"{source}print(*attempts(), sep='')")) == "1111\n"
    changes = {"tokens": source + IN_THE_CLIENT, "keeper": source + IN_THE_KEEPER}
    install = patched({f"helpers.logins.{name}": text for name, text in changes.items()})
    sdk.set(expire=True)
    assert "keeper 0100, client 0010" in Session(user_box, program=install.goosepen).call(None)


def memory_of(pid):
    parts = []
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            if line.split()[1].startswith("rw"):
                start, end = (int(n, 16) for n in line.split()[0].split("-"))
                memory.seek(start)
                parts.append(memory.read(end - start).decode("latin-1"))
    return "".join(parts)


@pytest.mark.parametrize("method", ["landlock", "seatbelt"])
def test_other_methods_renew(user_box, sdk, mac, method):  # noqa: F811
    """The Mac is imitated, and confines nothing."""
    program = mac.goosepen if method == "seatbelt" else GOOSEPEN
    manifest(user_box, sdk.url)
    user_box.must([program, "ext", "login", "far"], env=BROWSER)
    session = Session(user_box, program=program, env={"GOOSE_SANDBOX": method})
    assert session.call(None) and session.call("expire") and session.call() == SIGNED_IN
    assert not session.end().count("sign-in") and f'"method":"{method}"' in journal(user_box)


def test_sessions_that_need_a_renewal_at_once_make_one(user_box, sdk):
    signed_in(user_box, sdk)
    sessions = [started(user_box) for _ in range(3)]
    sdk.set(expire=True, delay=0.3)
    for session in sessions * 2:
        session.send("whoami")
    assert [session.answer() for session in sessions * 2] == [SIGNED_IN] * 6
    assert sdk.seen == ["register", "code", "refresh"]


def test_a_session_that_is_killed_in_a_renewal_still_stores_the_new_token(user_box, sdk):
    signed_in(user_box, sdk)
    before, session = stored(user_box).read_text(), started(user_box)
    sdk.set(expire=True, delay=1.5)
    session.send("whoami")
    wait_for(lambda: "refresh" in sdk.seen)
    session.process.send_signal(signal.SIGKILL)
    assert started(user_box).call() == SIGNED_IN
    assert sdk.seen == ["register", "code", "refresh"]
    assert not set(sdk.tokens_in(before)) & set(sdk.tokens_in(stored(user_box).read_text()))


def test_a_passing_error_loses_nothing_and_a_server_that_takes_no_token_causes_no_loop(
    user_box, sdk
):
    signed_in(user_box, sdk)
    session = started(user_box)
    sdk.set(down=503)
    age(user_box, 3590)
    assert session.call() == SIGNED_IN  # the old token still works
    session.call("expire")
    assert "could not be renewed: 127.0.0.1" in session.call() and sdk.seen.count("down") == 1
    assert "the last renewal failed" in user_box.goosepen("ext", "list").stdout
    sdk.set(down=None)
    age(user_box, 10)
    assert session.call() == SIGNED_IN

    sdk.set(deaf=True)
    assert all(ADVICE in session.call() for _ in range(5)) and sdk.seen.count("refresh") == 2
    sdk.set(deaf=False)
    assert session.call() == SIGNED_IN


def test_a_token_with_no_refresh_token_serves_for_as_long_as_it_works(user_box, sdk):
    sdk.set(refreshes=False)
    assert "no way to renew" in signed_in(user_box, sdk).stdout
    age(user_box, 3590)
    session = started(user_box)
    assert session.call() == SIGNED_IN and session.call("expire") and ADVICE in session.call()


def test_a_sign_in_is_for_one_url(user_box, sdk):
    signed_in(user_box, sdk)
    manifest(user_box, sdk.url.replace("127.0.0.1", "localhost"))
    assert ADVICE in Session(user_box).call(None)
    assert status(user_box)["state"] == "for another URL"


def test_a_sign_in_that_fails_says_why_and_changes_nothing(user_box, sdk):
    box, folder = user_box, stored(user_box).parent
    manifest(box, sdk.url)
    sdk.set(registers=False)
    done = login(box)
    assert "(by invitation only)" in done.stderr and "--client-id" in done.stderr
    assert done.returncode == 125 and not folder.parent.exists()
    sdk.set(registers=True)
    before = signed_in(box, sdk) and {path: path.read_bytes() for path in folder.iterdir()}
    for fault, why in (({"down": 503}, "temporarily_unavailable"), ({"denies": True}, "not today")):
        sdk.set(**fault)
        [line] = login(box).stderr.splitlines()
        assert line.startswith("goosepen: no sign-in to far was made: ") and why in line
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_the_address_can_be_pasted_and_other_visitors_do_not_end_the_wait(user_box, sdk):
    manifest(user_box, sdk.url)
    with Terminal(user_box, [GOOSEPEN, "ext", "login", "far"]) as terminal:
        page = terminal.expect("ends at.").split()
        page = next(word for word in page if word.startswith("http://"))
        back = subprocess.check_output(["curl", "-sw%{redirect_url}", page], text=True)
        with socket.create_connection(("127.0.0.1", int(back.split(":")[2].split("/")[0]))):
            wrong = subprocess.check_output(["curl", "-s", back.replace("state=", "state=x")])
            assert b"not the sign-in" in wrong
            terminal.type(f"{back}\n")
            terminal.expect("far: signed in")
