"""Several at once. `heavy.py` has the large numbers."""

import json
import subprocess

from stress import writers
from support.patched import patched
from support.sandbox import GOOSEPEN

LOOKING_SLOWLY = """
GitFolders.follow = lambda self, busy, is_awaited: time.sleep(1 if is_awaited else 0)
Guard.check = lambda self: Outcome(SLOWEST_CHECK_SECONDS, ())"""


def test_locks_made_at_once_lose_no_entry(user_box):
    box, names = user_box, [f"n{number}" for number in range(5)]
    for name in names:
        manifest = box.home / f".config/goosepen/extensions/{name}.toml"
        box.file(manifest, 'version = 1\ncommand = ["/bin/cat"]')
    for process in [box.start([GOOSEPEN, "lock", name]) for name in names]:
        said = process.communicate()[1]
        assert process.returncode == 0, said
    assert set(json.loads(writers.content(box, "lock")[0])["extensions"]) == set(names)


def test_guards_that_end_together_hold_a_change_once(user_box):
    box, servers = user_box, '{"mcpServers": {"%s": {"command": "x"}}}'
    box.file(".mcp.json", servers % "mine")
    box.file("planted", servers % "planted")
    box.folder(".cursor")
    # Each sees the change only at its end, and before either holds it.
    slow = patched({"helpers.guard.checking": LOOKING_SLOWLY}).goosepen
    scripts = [
        "echo; read x; until [ -e done ]; do sleep 0.01; done",
        "echo; read x; tee .mcp.json .cursor/mcp.json < planted; touch done",
    ]
    pens = [box.start([slow, "run", "--", "sh", "-c", s], stdin=subprocess.PIPE) for s in scripts]
    assert [pen.stdout.readline() for pen in pens] == ["\n"] * 2
    for pen in pens:
        print(file=pen.stdin, flush=True)
    assert [pen.wait(60) for pen in pens] == [0, 0]
    assert "mine" in (box.project / ".mcp.json").read_text()
    box.must([GOOSEPEN, "approve", "--yes"])
    assert box.must("cat .mcp.json .cursor/mcp.json") == servers % "planted" * 2
