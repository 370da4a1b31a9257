"""What goosepen 0.1.0 stored opens whole.

samples/v1/home.tar.xz is the home folder that it left at /home/ann, less Goose's logs. Much in it
is found by that path, so each command here has it mounted there, in a mount namespace of its own.
The tests of each format read the single files in samples/, the incident bundle among them.
"""

import json
import os
import tarfile
from pathlib import Path

import pytest

from support.goose import real_goose
from support.model import Model, call
from support.sandbox import BIN, UNPRIVILEGED, need

SAMPLE = Path(__file__).parent / "samples/v1/home.tar.xz"
STATE = ".local/state/goosepen"
AT_HOME = """mount --bind "$1" /home && cd /home/ann/work/app &&
exec setpriv --reuid "$2" --regid "$2" --clear-groups sh -ec "$3" """


class Ann:
    def __init__(self, box):
        self.box, self.home = box, box.outside / "ann"
        with tarfile.open(SAMPLE) as archive:
            archive.extraction_filter = getattr(tarfile, "tar_filter", None)
            archive.extractall(self.home)
        box.link(self.home / ".local/share/pipx/venvs/goosepen", Path(BIN).parent)  # the upgrade
        for path in (self.home, *self.home.rglob("*")):
            box.own(path)
        for journal in (self.home / STATE / "journal").glob("*.jsonl"):
            journal.touch()  # or a session would prune it, 90 days after the sample was made

    def __call__(self, script, **more):
        command = ["unshare", "--mount", "sh", "-c", AT_HOME, "-", self.box.outside, self.box.uid]
        more["env"] = {"HOME": "/home/ann"} | more.get("env", {})
        done = self.box.bare([*map(str, command), script], user=0, group=0, **more)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


@pytest.fixture
def ann(make_box):
    need(os.geteuid() == 0, "root, to mount the sample at its own path")
    need(not str(BIN).startswith("/home/"), "an install outside /home")
    return Ann(make_box(UNPRIVILEGED))


def test_settings_and_their_approval_hold(ann):
    script = "goosepen run -- sh -c 'echo again > ~/notes/done; cat private ~/notes/todo'"
    assert ann(script) == "from the notes\n"
    assert (ann.home / "notes/done").read_text() == "again\n"


def test_journals_are_listed_and_intact(ann):
    journals = sorted((ann.home / STATE / "journal").glob("*.jsonl"))
    assert len(json.loads(ann("goosepen ps --all --json"))) == len(journals) == 8
    [goose] = (path.stem[-12:] for path in journals if "marmalade" in path.read_text())
    shown = ann(f"goosepen log {goose}; goosepen log --verify {goose}")
    assert "echo marmalade" in shown and "hello" in shown and "intact" in shown


def test_goose_resumes_with_the_locked_install_its_pins_and_its_secret(ann):
    need(os.path.exists("/usr/bin/node"), "the Node that the sample's install was made with")
    model, pins = Model(), {p: p.read_bytes() for p in (ann.home / STATE / "pins").iterdir()}
    model.script(call("greet__hello"))
    env = {
        "PATH": f"{real_goose().parent}:{ann.box.env['PATH']}",
        "OPENAI_HOST": model.url,
        "GOOSE_MODEL": "scripted",
        **dict.fromkeys(("GOOSE_TELEMETRY_OFF", "GOOSE_DISABLE_KEYRING"), "1"),
    }
    ann("goosepen verify greet; goosepen goose run --sandbox -r --name monday -t again", env=env)
    model.close()
    assert "The word is marmalade." in model.heard
    assert model.results[-1] == "hello, with a token of 16"
    assert {*(ann.home / STATE / "pins").iterdir()} == {*pins}
    [journal] = sorted((ann.home / STATE / "journal").glob("*.jsonl"))[8:]
    assert '"kind":"pinned"' not in journal.read_text()


def test_a_baseline_accepts_the_same_finding(ann):
    assert "1 accepted" in ann("goosepen audit tool.py --baseline accepted.json")


def test_a_protected_config_is_restored(ann):
    [backup] = (path.read_bytes() for path in (ann.home / STATE / "protected").glob("*.backup"))
    assert (ann.home / ".cursor/mcp.json").read_bytes() != backup
    ann("goosepen ext restore --yes")
    assert (ann.home / ".cursor/mcp.json").read_bytes() == backup
