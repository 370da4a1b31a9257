"""Questions and sign-ins under kills and a full disk. CI does not run these."""

import json
import socket
from contextlib import closing

import pytest

from stress.disks import Disk, in_own_mounts
from stress.sessions import assert_clear
from stress.stages import FILL, KILL, KILL_CHILDREN, at_each_stage, stopping_goosepen
from support import oauth
from support.goose import stand_in
from support.hosts import Handler, Server
from support.sandbox import GOOSEPEN, UNPRIVILEGED
from support.terminal import Terminal
from support.tmux import READY

pytestmark = pytest.mark.timeout(1800)
EARLIER = {"project /elsewhere": [["--allow-host", "earlier.test"]]}
HOOK = "#!/bin/sh\ntrue\n"


def with_small_disk(make_box, fault):
    box = make_box(UNPRIVILEGED)
    fault.disk = Disk(box, box.folder(box.home / ".local"))
    return box


def answered(box, fault, key, arguments):
    """What the terminal showed, and whether the question came so far as to be answered."""
    script = '"$@"; stty -a; echo "the" "end"'
    with fault, Terminal(box, ["sh", "-c", script, "sh", stopping_goosepen(), *arguments]) as tty:
        fault.top = tty.process
        shown = tty.expect(f"{READY}|the end", 100)
        if is_asked := shown.endswith(READY):
            tty.type(f"{key}\r")
            shown += tty.expect("the end", 100)
    assert_clear(shown)
    assert fault.kind == KILL_CHILDREN or "isig icanon iexten echo " in shown, shown
    return shown, is_asked


@pytest.mark.parametrize("kind", [KILL, KILL_CHILDREN, FILL])
@pytest.mark.parametrize("about", ["host", "path"])
@in_own_mounts
def test_always_is_stored_whole_or_not_at_all(make_box, about, kind):
    def trial(fault):
        box = with_small_disk(make_box, fault)
        stored = box.home / ".local/state/goosepen/allowed.json"
        box.file(stored, json.dumps({"version": 1, "allowed": EARLIER}), 0o600)
        reports = box.folder(box.home / "reports")
        stand_in(
            box,
            '"$GOOSE_SHELL" -c "goosepen request --allow-write ~/reports"\n'
            '"$GOOSE_SHELL" -c "touch ~/reports/a" >/dev/null 2>&1',
        )
        box.env |= {"GOOSE_PROVIDER": "ollama", "GOOSE_DISABLE_KEYRING": "1"}
        with closing(Server("own", socket.create_server(("127.0.0.1", 0)), Handler, None)) as site:
            fetch = ["run", "--ask", "--", "curl", "-s", f"127.0.0.1:{site.port}"]
            arguments = fetch if about == "host" else ["goose", "run", "--sandbox"]
            shown, is_asked = answered(box, fault, "a", arguments)
        was_used = bool(site.connections) or (reports / "a").exists()
        allowed = json.loads(stored.read_text())["allowed"]
        assert allowed.items() >= EARLIER.items()
        assert is_asked or not (was_used or allowed != EARLIER), shown
        if kind == FILL or not fault.struck:
            assert was_used and "failed" not in shown, shown
            assert allowed != EARLIER or "No space left" in shown, shown
        box.must([GOOSEPEN, "allow", "--always", "--allow-host", "later.test"])
        assert "later.test" in stored.read_text()
        if kind != KILL_CHILDREN:  # an orphan's draft stays until that process has been reaped
            assert not [*stored.parent.glob("*.draft")]

    at_each_stage("prompt", kind, trial)


@pytest.mark.parametrize("kind", [KILL, FILL])
@in_own_mounts
def test_a_held_change_is_applied_or_stays_held(make_box, kind):
    def trial(fault):
        box = make_box(UNPRIVILEGED)
        box.must("git init -q --template= . && mkdir .git/hooks")
        fault.disk, hook = Disk(box, box.home), box.project / ".git/hooks/pre-push"
        script = f"printf '{HOOK}' > {hook}; chmod +x {hook}"
        shown, is_asked = answered(box, fault, "o", ["run", "--ask", "--", "sh", "-c", script])
        assert is_asked or not hook.exists()
        if not hook.exists():
            assert fault.struck and (kind != FILL or "No space left" in shown), shown
            box.must([GOOSEPEN, "approve", "--yes"])
        assert hook.read_text() == HOOK

    at_each_stage("prompt", kind, trial)


def signed_in(make_box, fault, sdk):
    sdk.set(reset=True)
    oauth.manifest(box := with_small_disk(make_box, fault), sdk.url)
    assert oauth.login(box).returncode == 0
    return box


def whoami(box):
    session = oauth.Session(box)
    answer = session.call()
    assert_clear(session.end())
    return answer


@pytest.mark.parametrize("kind", [KILL, KILL_CHILDREN, FILL])
@in_own_mounts
def test_a_sign_in_that_is_cut_short_leaves_the_last_one(make_box, sdk, kind):
    def trial(fault):
        box = signed_in(make_box, fault, sdk)
        before = oauth.stored(box).read_text()
        with fault:
            fault.top = box.start([stopping_goosepen(), "ext", "login", "far"], env=oauth.BROWSER)
            assert_clear(said := "".join(fault.top.communicate(timeout=100)))
        after = oauth.stored(box).read_text()
        assert len(sdk.tokens_in(after)) == 2 and not sdk.tokens_in(said)
        if kind != KILL:
            assert (after == before) == ("no sign-in to far was made" in said), said
        box.must([GOOSEPEN, "ext", "logout", "far"])
        left = b"".join(p.read_bytes() for p in box.home.rglob("*") if p.is_file())
        assert not sdk.tokens_in(left.decode("latin-1"))

    at_each_stage("login", kind, trial)


@pytest.mark.parametrize("kind", [KILL, FILL])
@in_own_mounts
def test_a_renewal_that_is_cut_short_keeps_its_token_or_says_what_to_do(make_box, sdk, kind):
    def trial(fault):
        box = signed_in(make_box, fault, sdk)
        with fault:
            fault.is_armed = False
            session = oauth.Session(box, program=stopping_goosepen())
            session.call()  # which pins its tools, while there is room
            oauth.age(box, 3590)
            fault.is_armed = True
            first = session.call()
        assert kind == KILL or first == oauth.SIGNED_IN, first
        assert_clear(session.end())
        is_spent = kind == KILL and "_caught_up" in (fault.stage or "")
        answer = whoami(box)
        # The server has taken the old token, and the process that had the new one is gone.
        assert answer == oauth.SIGNED_IN or (is_spent and oauth.ADVICE in answer), answer

    at_each_stage("keeper", kind, trial)
