"""Runs uv or pip, in a pen. `look-up` prints a version for each package; `install`, its programs.

The Python that runs this is the one that the package is for, and may be as old as 3.9.
"""

from __future__ import annotations

import importlib
import importlib.metadata
import importlib.util
import json
import os
import re
import shutil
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

    def look_up(self, name: str, condition: str, python: str) -> str:
        """uv is told that the package needs nothing, so that it builds nothing to find out."""
        settings, asked = SCRATCH / "uv.toml", SCRATCH / "asked.in"
        settings.write_text(f'[[dependency-metadata]]\nname = "{name}"\n')
        asked.write_text(name + condition)
        command = [*self._pip, "compile", f"--config-file={settings}", f"--python={sys.executable}"]
        found = SCRATCH / f"{name}-{python}.txt"
        command += ["--no-header", "--no-annotate", f"--output-file={found}", str(asked)]
        call([*command, f"--python-version={python}", *self._options])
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

    def look_up(self, name: str, condition: str, python: str) -> str:
        """Reads only the index's list of files."""
        command = [sys.executable, "-I", self._pip, "index", "versions", "--pre", name]
        command.append(f"--python-version={python}")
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
    options = [os.path.expandvars(option) for option in settings["options"]]
    tool = Uv(settings["uv"], options) if settings["uv"] else Pip(options)
    if sys.argv[1] == "look-up":
        for package in settings["packages"]:
            print(newest(tool, package, settings["pythons"]))
    else:
        folder = Path(settings["folder"])
        for copy, place in settings["moves"].items():
            shutil.move(copy, place)
        venv.create(folder, symlinks=True)
        ours = set((folder / "bin").iterdir())
        named = [packed(settings["wheel"])] if settings["wheel"] else settings["requirements"]
        tool.install(folder / "bin/python", [*constraints(settings["locked"]), *named])
        list_programs(folder, settings["names"][0], set((folder / "bin").iterdir()) - ours)


def newest(tool: Uv | Pip, package: dict[str, Any], pythons: list[str]) -> str:
    """For any of the user's Pythons: for an old one alone, the answer may be an old release."""
    versions, failures = [], []
    for python in pythons:
        try:
            versions.append(tool.look_up(package["name"], condition_of(package), python))
        except SystemExit as failure:
            failures.append(failure)
    if not versions:
        raise failures[0]
    return max(versions, key=release_of)


def release_of(version: str) -> list[int]:
    numbers = re.split(r"[^\d.]", version.rpartition("!")[2])[0]
    return [int(number) for number in numbers.split(".") if number]


def packed(files: dict[str, str]) -> str:
    info = next(path for path in files if path.endswith("/METADATA")).partition("/")[0]
    wheel = SCRATCH / f"{info.removesuffix('.dist-info')}-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
        paths = (*files, f"{info}/RECORD")
        archive.writestr(paths[-1], "".join(f"{path},,\n" for path in paths))
    return str(wheel)


def constraints(locked: dict[str, str]) -> list[str]:
    """They choose among the versions that fit, and add no package."""
    path = SCRATCH / "locked.txt"
    path.write_text("".join(f"{name}=={version}\n" for name, version in locked.items()))
    return [f"--constraint={path}"] if locked else []


def condition_of(package: dict[str, Any]) -> str:
    return f"=={package['version']}" if package["version"] else str(package["range"])


def list_programs(folder: Path, name: str, programs: set[Path]) -> None:
    sites = [str(path) for path in folder.glob("lib*/*/site-packages")]
    if name.startswith(("git+", "local+")):  # it came from the scratch folder
        source = "/repository-0" if name.startswith("git+") else ".whl"
        everything = importlib.metadata.distributions(path=sites)
        found = [each for each in everything if source in (each.read_text("direct_url.json") or "")]
    else:
        found = list(importlib.metadata.distributions(name=name, path=sites))
    own = {Path(os.path.normpath(str(file.locate()))) for one in found for file in one.files or ()}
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
