"""Real servers at their first run in the real Goose, and how soon ten of them are ready."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.scene import TOOLS

CHECKOUT = Path(__file__).parents[2]


def measure(scene):
    path = f"{TOOLS}/node22/bin:{os.environ['PATH']}:/usr/sbin"
    needed = ("npm", "chromium", "initdb", "python3.12", "ip")
    if missing := [program for program in needed if not shutil.which(program, path=path)]:
        yield f"Not measured: it takes {', '.join(missing)} on PATH."
        return
    env = {"PATH": path, "PYTHONPATH": f"{CHECKOUT}:{CHECKOUT}/tests"}
    module, folder = [sys.executable, "-B", "-m"], TOOLS / "real-servers"
    subprocess.run(
        [*module, "benchmarks.servers.packages", folder], env=os.environ | env, check=True
    )
    apart = ["unshare", *(["--map-root-user"] if os.geteuid() else []), "--net", "--mount"]
    command = [*apart, *module, "benchmarks.servers.trial", folder]
    yield subprocess.check_output(command, env=env, text=True).strip()
