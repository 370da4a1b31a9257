"""Against GNOME's Secret Service, on a bus of the test's own."""

import os
import signal
import subprocess

import pytest

from support.sandbox import BIN, CANARY, python, wait_for

# It names no service folder, so the bus starts nothing, and nothing prompts.
BUS = """<busconfig><listen>unix:path={}</listen><policy context="default">
<allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy></busconfig>"""
COLLECTION = """
import secretstorage
login = "/org/freedesktop/secrets/collection/login"
collection = secretstorage.Collection(secretstorage.dbus_init(), login)
"""


@pytest.fixture
def secrets(make_secrets, make_box):
    """A bus serves only a user who has an account."""
    return make_secrets(make_box(os.geteuid()))


@pytest.fixture
def daemon(secrets):
    box = secrets.box
    programs = box.need("dbus-daemon"), box.need("gnome-keyring-daemon")
    run = box.folder(box.root / "run")
    run.chmod(0o700)
    settings = box.file(run / "bus.conf", BUS.format(run / "bus"))
    box.start([programs[0], f"--config-file={settings}", "--print-address"]).stdout.readline()
    box.env |= {"DBUS_SESSION_BUS_ADDRESS": f"unix:path={run}/bus", "XDG_RUNTIME_DIR": str(run)}
    command = [programs[1], "--foreground", "--unlock", "--components=secrets"]
    daemon = box.start(command, stdin=subprocess.PIPE)
    daemon.stdin.write("a made-up password")
    daemon.stdin.close()
    wait_for(
        lambda: box.bare(python(COLLECTION + "assert not collection.is_locked()")).returncode == 0
    )
    return daemon


def test_the_value_is_in_the_keyring_and_in_no_file(secrets, daemon):
    box, in_keyring = secrets.box, [BIN / "keyring", "get", "goosepen", "TOKEN"]
    secrets.set("TOKEN", CANARY, "--no-keyring")
    assert secrets.set("TOKEN", CANARY) == "stored TOKEN in the keyring\n"
    assert (secrets.get("TOKEN"), secrets.listed()) == (CANARY, {"TOKEN": "keyring"})
    assert box.must(in_keyring) == f"{CANARY}\n"
    assert box.bare(["grep", "-rq", CANARY, box.home]).returncode == 1

    assert secrets.run("remove", "TOKEN").returncode == 0
    assert box.bare(in_keyring).returncode == 1 and secrets.listed() == {}


def test_a_value_in_the_file_takes_the_place_of_the_keyrings(secrets, daemon):
    secrets.set("TOKEN", CANARY)
    assert "old value" not in secrets.set("TOKEN", "new", "--no-keyring")
    assert secrets.box.bare([BIN / "keyring", "get", "goosepen", "TOKEN"]).returncode == 1


def test_a_locked_keyring_is_an_error_and_no_reason_to_use_the_file(secrets, daemon):
    secrets.set("TOKEN", CANARY)
    secrets.box.must(python(COLLECTION + "collection.lock()"))
    assert "the keyring is locked" in secrets.get("TOKEN")["refused"]
    assert "the keyring is locked" in secrets.run("set", "OTHER", input=CANARY).stderr
    assert secrets.listed() == {"TOKEN": "keyring"}
    assert "old value stays in the keyring" in secrets.set("TOKEN", "new", "--no-keyring")
    assert secrets.get("TOKEN") == "new"


def test_a_hanging_keyring_is_given_up_on(secrets, daemon):
    secrets.set("TOKEN", CANARY)
    daemon.send_signal(signal.SIGSTOP)
    assert "no answer in 2 s" in secrets.get("TOKEN", patience=2)["refused"]
    assert secrets.get("NEVER_SET") is None
