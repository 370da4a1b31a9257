"""What the model is told when one of Goose's own file tools is refused."""

import json
import socket
import subprocess

import pytest

from goosepen.helpers.checkpoints import steps
from support.goose import Goose
from support.model import call


@pytest.mark.parametrize("flags", [["--sandbox=linux"], ["--sandbox=landlock", "--no-checkpoint"]])
def test_a_refused_call_says_how_to_ask_and_nothing_of_hidden_files(user_box, model, flags):
    box, goose = user_box, Goose(user_box, model)
    docs, keys = box.home / "docs", box.home / ".ssh"
    for path in (docs / "here.png", docs / "id_rsa", keys / "here", box.project / "mine"):
        box.file(path, "old")
    box.must(f"ln -s {docs} out; ln -s {box.home}/elsewhere {docs}/link")
    script = [
        call("write", path="out/report.md", content="new"),
        call("edit", path=f"{keys}/here", before="old", after="new"),
        call("edit", path=f"{keys}/gone", before="old", after="new"),
        call("read_image", source=f"{docs}/here.png"),
        call("read_image", source=f"{docs}/gone.png"),
        call("tree", path=f"{docs}/id_rsa"),
        call("tree", path=f"{docs}/id_dsa"),
        call("tree", path=f"{docs}/link"),
        call("edit", path="mine", before="old", after="x" * 200_000),
        call("tree", path="."),
    ]
    results = goose.run(script, *flags, "--sandbox-profile=restrictive-open")
    assert f"refused to write {docs}/report.md" in results[0]
    assert f"`goosepen request --allow-write {docs}`" in results[0]
    assert (
        "cannot be asked for" in results[1] and results[1].replace("/here", "/gone") == results[2]
    )
    assert f"request --allow-read {docs}/here.png`" in results[3]
    assert results[3].replace("here.png", "gone.png") == results[4]
    assert "goosepen request" not in results[5] and results[5].replace("_rsa", "_dsa") == results[6]
    assert "refused to read" in results[7] and "elsewhere" not in results[7]
    assert (box.project / "mine").stat().st_size == 200_000 and "mine" in results[9]
    assert f"refused to write {docs}/report.md" in goose.done.stderr
    assert f"write {docs}/report.md" in box.must("goosepen log")


def test_a_hook_takes_no_answer_that_was_left_for_another():
    ours, theirs = socket.socketpair(type=socket.SOCK_DGRAM)
    command = json.loads(steps.hooks(9))["hooks"]["PreToolUse"][0]["hooks"][0]["command"]
    ours.settimeout(20)
    ours.send(b"1 stale")
    start = ["bash", "-c", f'exec sh -c "$0" 9<&{theirs.fileno()}', command]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "pass_fds": [theirs.fileno()]}
    with ours, theirs, subprocess.Popen(start, **pipes) as hook:
        hook.stdin.write(b"{}")
        hook.stdin.close()
        assert ours.recv(100) == b"{}"
        ours.send(ours.recv(100).strip() + b" its own")
        assert hook.stdout.read() == b"its own" and hook.wait() == 0
