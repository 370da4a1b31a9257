"""Downloads the servers' packages with npm and pip, and serves them from loopback."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import unquote

from benchmarks.servers.table import SERVERS
from support.registry import Registry


def download(servers, folder):
    """The only step that uses the network. It runs no server."""
    for server in servers:
        done = folder / "done" / re.sub(r"\W+", "-", server.package)
        if not done.exists():
            print(f"Downloading {server.package}", file=sys.stderr)
            if server.command.startswith("npx"):
                _from_npm(server.package, folder / "tarballs")
            else:
                python = shutil.which(server.python) if server.python else sys.executable
                pip = [python, "-m", "pip", "wheel", "--quiet", "--wheel-dir", folder / "wheels"]
                subprocess.run([*pip, server.package, *server.beside], check=True)
            done.parent.mkdir(parents=True, exist_ok=True)
            done.touch()


def _from_npm(package, tarballs):
    tarballs.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        resolve = ["npm", "install", "--package-lock-only", "--ignore-scripts", "--silent"]
        subprocess.run([*resolve, "--prefix", scratch, package], check=True)
        entries = json.loads(Path(scratch, "package-lock.json").read_text())["packages"]
    missing = set()
    for path, entry in entries.items():
        fits = "linux" in entry.get("os", ["linux"]) and not entry.get("inBundle")
        name = entry.get("name") or path.rpartition("node_modules/")[2]
        if path and fits and not (tarballs / f"{_stem(name)}-{entry['version']}.tgz").exists():
            missing.add(f"{name}@{entry['version']}")
    if missing:
        pack = ["npm", "pack", "--silent", "--pack-destination", tarballs, *missing]
        subprocess.run(pack, check=True, stdout=subprocess.DEVNULL)


def registry(folder):
    """A tarball is read only when its package is asked for."""
    served = Registry()
    for path in folder.glob("wheels/*.whl"):
        name, _, rest = path.name.partition("-")
        served.files[f"{name.replace('.', '_')}-{rest}"] = path

    def load(request):
        name = unquote(request).partition("/npm/")[2]
        if name and name not in served.releases:
            for path in sorted(folder.glob(f"tarballs/{_stem(name)}-[0-9]*"), key=_version):
                served.add_tarball(path.read_bytes())

    served.before = load
    return served


def _stem(name):
    return name.lstrip("@").replace("/", "-")


def _version(path):
    return [int(number) for number in re.findall(r"\d+", path.name)]


if __name__ == "__main__":
    download(SERVERS, Path(sys.argv[1]))
