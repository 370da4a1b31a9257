"""Extensions are installed before Goose starts. A script stands in for Goose."""

import json
import threading

from support.goose import stand_in
from support.registry import Registry

SAYS_PID = "import os, sys; print('pid', os.getpid(), file=sys.stderr)"


def test_they_are_installed_side_by_side_and_one_that_fails_stops_no_other(user_box):
    box, names = user_box, ("one", "absent", "two")
    entries = {n: {"enabled": True, "type": "stdio", "cmd": "uvx", "args": [n]} for n in names}
    box.file(box.home / ".config/goose/config.yaml", json.dumps({"extensions": entries}))
    stand_in(
        box, "echo started >&2; for n in one absent two; do /run/goosepen/extension $n 60; done"
    )
    together, asked = threading.Barrier(len(names), timeout=30), set()

    def wait_for_the_others(path):
        if path.startswith("/simple/") and path not in asked:
            asked.add(path)
            together.wait()

    with Registry() as registry:
        for name in ("one", "two"):
            registry.python(name, "1.0", SAYS_PID)
        registry.before = wait_for_the_others
        env = registry.env | {"GOOSE_DISABLE_KEYRING": "1"}
        done = box.goosepen("goose", "run", "--sandbox", env=env)
    before, _, after = done.stderr.partition("started\n")
    assert not together.broken and done.returncode == 0, done.stderr
    assert "installing pypi:one==1.0" in before and "installing pypi:two==1.0" in before
    assert "extension absent: not started: cannot install pypi:absent" in after
    pids = [int(line.split()[1]) for line in after.splitlines() if line.startswith("pid ")]
    assert len(pids) == 2 and max(pids) < 10  # each has a pid namespace of its own
