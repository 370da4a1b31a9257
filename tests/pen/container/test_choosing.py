"""The engine and the image. The engines here are scripts that note what they were asked."""

import json
import os
import signal
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goosepen.base.errors import Refused
from goosepen.policy import values
from support.remote import on_loopback
from support.sandbox import BIN, GOOSEPEN, wait_for

ADVICE = ("--sandbox can be linux, landlock", "unset GOOSE_SANDBOX")


def engine(box, script="", folder=None):
    folder = folder or box.home / "bin"
    box.file(folder / "docker", f'#!/bin/sh\necho "$@" >> {box.outside}/asked\n{script}\n', 0o755)
    box.env["PATH"] = f"{folder}:{BIN}:{box.outside}"
    return box.outside / "asked"


@pytest.mark.parametrize("name", ["podman", "docker"])
def test_a_missing_engine_is_refused(user_box, name):
    done = user_box.pen(": > ran", f"--sandbox={name}", env={"PATH": str(BIN)})
    assert (done.returncode, os.listdir(user_box.project)) == (125, [])
    assert all(part in done.stderr for part in (f"no {name} on PATH", "for Linux", *ADVICE))


def test_an_engine_that_fails_is_quoted_as_text(user_box):
    asked = engine(user_box, r"printf 'Cannot connect\033[2J\n' >&2; exit 1")
    done = user_box.pen(": > ran", "--sandbox=docker", "--sandbox-image=some:1")
    assert (done.returncode, os.listdir(user_box.project)) == (125, [])
    assert all(part in done.stderr for part in ("Cannot connect", *ADVICE))
    assert "\033" not in done.stderr and "--pull=never" in asked.read_text()


def test_explain_and_a_run_name_the_same_differences(user_box):
    box = user_box
    engine(box, "exit 1")
    flags = ["--sandbox=docker", "--sandbox-image=some:1"]

    def lacks():
        named = json.loads(box.must([GOOSEPEN, "explain", "--json", *flags]))["lacks"]
        assert f"pen, {'; '.join(named.values())}\n" in box.pen("true", *flags).stderr
        return list(named)

    assert lacks() == ["scratch"]
    box.file(".git/config", "")
    flags.append(f"--allow-read={box.folder(box.home / '.npm/shown')}")
    assert lacks() == ["scratch", "protected", "fifos"]


def test_an_engine_that_hangs_is_given_up(user_box):
    asked = engine(user_box, '[ "$1" = rm ] || exec /bin/sleep 60')
    pen = user_box.start_pen("true", "--sandbox=docker", "--sandbox-image=some:1")
    wait_for(asked.exists, 60)
    pen.terminate()
    assert pen.wait(50) in (-signal.SIGTERM, 128 + signal.SIGTERM)  # alike, to a shell
    wait_for(lambda: asked.read_text().splitlines()[-1].startswith("rm --force"))
    wait_for(lambda: not os.listdir(user_box.home / ".local/state/goosepen/pens"))


def test_an_engine_in_the_project_is_never_run(user_box):
    asked = engine(user_box, folder=user_box.project / "node_modules/.bin")
    done = user_box.pen("true", "--sandbox=docker", "--sandbox-image=some:1")
    assert done.returncode == 125 and "the pen can write" in done.stderr and not asked.exists()


def test_a_pen_may_not_write_where_its_own_files_would_lie(user_box):
    asked = engine(user_box)
    flags = ["--sandbox=docker", "--sandbox-image=some:1", "--allow-write=/tmp"]
    done = user_box.pen("true", *flags, env={"XDG_STATE_HOME": str(user_box.home / "a b")})
    assert done.returncode == 125 and "would lie in /tmp" in done.stderr and not asked.exists()


def test_the_relay_of_a_remote_extension_needs_nothing_of_an_image(user_box):
    box, asked = user_box, engine(user_box, "exit 1")
    box.env |= {"GOOSE_SANDBOX": "docker", "GOOSE_SANDBOX_IMAGE": "some:1"}
    about = {"capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    request = {"jsonrpc": "2.0", "id": 1, "method": "initialize"}
    request["params"] = {"protocolVersion": "2025-11-25", **about}
    with on_loopback() as server:
        box.file(box.home / ".config/goosepen/extensions/far.toml", f'url = "{server.url}"\n')
        relay = box.start([GOOSEPEN, "ext", "run", "far"], stdin=subprocess.PIPE)
        print(json.dumps(request), file=relay.stdin, flush=True)
        answer, said = relay.stdout.readline(), relay.communicate(timeout=60)[1]
    assert '"echo"' in answer and not asked.exists(), said


def test_the_image_is_the_users_choice(user_box):
    box = user_box
    asked = engine(box)

    def plan(*flags, **env):
        done = box.bare([GOOSEPEN, "explain", "--sandbox=docker", "--plan", *flags], env=env)
        return done.stdout + done.stderr

    assert "needs an image" in plan()
    box.file(box.home / ".config/goosepen/config.toml", '\ufeffImage = "stored:1"\r\n')
    assert "stored:1" in plan()
    assert "variable:1" in plan(GOOSE_SANDBOX_IMAGE="variable:1")
    assert "flag:1" in plan("--sandbox-image=flag:1", GOOSE_SANDBOX_IMAGE="variable:1")
    box.link(asked.with_name("podman"), box.home / "bin/docker")
    assert "from a file" in plan("--sandbox=podman", "--sandbox-image=oci-archive:home/a.tar")
    box.file(".goosepen.toml", 'image = "theirs:1"')
    assert "a project cannot choose the image" in plan()
    assert not asked.exists()


@pytest.mark.parametrize(
    "text", ["", "--privileged", "a b", "docker://x", "dir:/x", "é", "a" * 600]
)
def test_what_is_no_image_is_refused(text):
    with pytest.raises(Refused, match="not the name of an image"):
        values.image(text, "here")


@given(st.text("ab1.:/@_- \n=,", max_size=12))
def test_an_image_is_one_plain_word(text):
    try:
        name = values.image(text, "here")
    except Refused:
        return
    assert name.split() == [text.strip()] and name[0].isalnum() and "://" not in name
