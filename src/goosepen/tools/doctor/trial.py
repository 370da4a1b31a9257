"""One run of the probe in a new scene."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from goosepen.backends import container
from goosepen.base import python
from goosepen.base.errors import Refused
from goosepen.tools.doctor import probe
from goosepen.tools.doctor.scene import Scene

_SECONDS = 300
# Limits are had through the user's systemd, if at all.
_KEPT = ("PATH", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS")
GOOSEPEN = tuple(python.command("goosepen.cli:main"))


def succeeded(names: Sequence[str], policy: Sequence[str] | None) -> dict[str, bool]:
    """Whether each attempt worked: under these flags, or unconfined."""
    with Scene() as scene, open(scene.home / "documents/input") as stdin:
        (scene.project / "probe.py").write_text(Path(probe.__file__).read_text())
        attempts = [name for name in names if name in probe.ATTEMPTS]
        command = [sys.executable, "-I", "-S", "probe.py", json.dumps(scene.targets), *attempts]
        if policy is not None:
            flags = [flag.format_map(scene.targets) if "{" in flag else flag for flag in policy]
            command = [*GOOSEPEN, "run", *flags, "--", *command]
        environment = {name: os.environ[name] for name in _KEPT if name in os.environ}
        environment |= container.for_engine(dict(os.environ))
        environment |= {"HOME": str(scene.home), "SELF_TEST_TOKEN": scene.canary}
        done = subprocess.run(
            command,
            cwd=scene.project,
            env=environment,
            stdin=stdin,
            capture_output=True,
            text=True,
            timeout=_SECONDS,
        )
        if done.returncode != 0:
            last = done.stderr.strip().rpartition("\n")[2].removeprefix("goosepen: ")
            raise Refused(last or f"the probe ended with status {done.returncode}")
        results: dict[str, bool] = json.loads(done.stdout)
        return results | scene.effects()
