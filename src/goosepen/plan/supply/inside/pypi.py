"""Runs uv or pip, in a pen. `look-up` prints a version for each package; `install`, its programs.

The Python that runs this is the one that the package is for, and may be as old as 3.9.
"""

from __future__ import annotations

import importlib
import importlib.metadata
import importlib.util
import json
import os
import subprocess
import sys
import sysconfig
import tempfile
import venv
import zipfile
from pathlib import Path
from typing import Any

SCRATCH = Path(tempfile.gettempdir())  # the pen's own


class Uv:
    def __init__(self, program: str, options: list[str]) -> None:
        self._pip = [program, "--quiet", "--color=never", "--no-python-downloads", "pip"]
        self._options = options

    def look_up(self, name: str, condition: str) -> str:
        """uv is told that the package needs nothing, so that it builds nothing to find out."""
        settings, asked = SCRATCH / "uv.toml", SCRATCH / "asked.in"
        settings.write_text(f'[[dependency-metadata]]\nname = "{name}"\n')
        asked.write_text(name + condition)
        command = [*self._pip, "compile", f"--config-file={settings}", f"--python={sys.executable}"]
        found = SCRATCH / f"{name}.txt"
        command += ["--no-header", "--no-annotate", f"--output-file={found}", str(asked)]
        call([*command, *self._options])
        return found.read_text().partition("==")[2].strip()

    def install(self, python: Path, requirements: list[str]) -> None:
        # The folder is read-only from now on, so bytecode is made now or at every start.
        command = [*self._pip, "install", "--no-config", f"--python={python}", "--link-mode=copy"]
        call([*command, "--compile-bytecode", *self._options, *requirements])


class Pip:
    def __init__(self, options: list[str]) -> None:
        os.environ.update(PIP_CONFIG_FILE=os.devnull, PIP_DISABLE_PIP_VERSION_CHECK="1")
        self._pip = find_pip()
        if sys.platform == "darwin":  # where a newer pip would ask trustd, which this pen may not
            version = importlib.import_module("pip").__version__.split(".")[:2]
            if [int(part) if part.isdigit() else 0 for part in version] >= [24, 2]:
                os.environ["PIP_USE_DEPRECATED"] = "legacy-certs"
        self._options = ["--no-input", "--no-cache-dir", "--retries=2", *options]

    def look_up(self, name: str, condition: str) -> str:
        """Reads only the index's list of files."""
        command = [sys.executable, "-I", self._pip, "index", "versions", "--pre", name]
        listed = call([*command, *self._options]).partition("Available versions:")[2]
        versions = listed.split("\n")[0].replace(",", " ").split()  # newest first
        specifiers = importlib.import_module("pip._vendor.packaging.specifiers")
        for early in (None, True):
            for version in specifiers.SpecifierSet(condition).filter(versions, early):
                return str(version)
        if condition.startswith("==") and not {"*", ","} & set(condition):
            return condition[2:]  # a yanked release is not listed, but can be had by its number
        sys.exit(f"the index has no {name}{condition}; it has {', '.join(versions[:10])}")

    def install(self, python: Path, requirements: list[str]) -> None:
        call([str(python), "-I", self._pip, "install", "--quiet", *self._options, *requirements])


def find_pip() -> str:
    """A pip that any Python can run, and that this one can import. None is put in the install."""
    if (spec := importlib.util.find_spec("pip")) and spec.origin:
        if (runner := Path(spec.origin).with_name("__pip-runner__.py")).exists():
            return str(runner)
    bundled = Path(sysconfig.get_path("stdlib"), "ensurepip/_bundled")
    for folder in filter(None, (bundled, sysconfig.get_config_var("WHEEL_PKG_DIR"))):
        for wheel in sorted(Path(folder).glob("pip-*.whl"), reverse=True):
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(SCRATCH / "pip")
            sys.path.insert(0, str(SCRATCH / "pip"))
            return str(SCRATCH / "pip/pip")
    sys.exit(f"{sys.executable} has no pip, and there is no uv on PATH; install either")


def main() -> None:
    settings = json.loads(Path(__file__).with_name("settings.json").read_bytes())
    options = settings["options"]
    tool = Uv(settings["uv"], options) if settings["uv"] else Pip(options)
    if sys.argv[1] == "look-up":
        for package in settings["packages"]:
            print(tool.look_up(package["name"], condition_of(package)))
    else:
        folder = Path(settings["folder"])
        venv.create(folder, symlinks=True)
        ours = set((folder / "bin").iterdir())
        requirements = [*constraints(settings["locked"]), *settings["requirements"]]
        tool.install(folder / "bin/python", requirements)
        list_programs(folder, settings["names"][0], set((folder / "bin").iterdir()) - ours)


def constraints(locked: dict[str, str]) -> list[str]:
    """They choose among the versions that fit, and add no package."""
    path = SCRATCH / "locked.txt"
    path.write_text("".join(f"{name}=={version}\n" for name, version in locked.items()))
    return [f"--constraint={path}"] if locked else []


def condition_of(package: dict[str, Any]) -> str:
    return f"=={package['version']}" if package["version"] else str(package["range"])


def list_programs(folder: Path, name: str, programs: set[Path]) -> None:
    sites = [str(path) for path in folder.glob("lib*/*/site-packages")]
    own = {
        Path(os.path.normpath(str(file.locate())))
        for found in importlib.metadata.distributions(name=name, path=sites)
        for file in found.files or ()
    }
    for path in sorted(programs, key=lambda path: (path not in own, path)):
        print("own" if path in own else "other", path.name, f"bin/{path.name}", sep="\t")


def call(command: list[str]) -> str:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        lines = (done.stdout + done.stderr).splitlines()
        sys.exit("\n".join(line for line in lines if "experimental command" not in line))
    return done.stdout


if __name__ == "__main__":
    main()
