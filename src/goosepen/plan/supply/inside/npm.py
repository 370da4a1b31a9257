"""Runs npm, in a pen. `look-up` prints a version for each package; `install`, its programs."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

QUIET = ("--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error", "--logs-max=0")


def main() -> None:
    settings = json.loads(Path(__file__).with_name("settings.json").read_bytes())
    programs = Path(settings["node"]).parent
    os.environ["PATH"] = f"{programs}:{os.environ['PATH']}"
    if (programs.parent / "include/node/node.h").exists():  # node-gyp would download these
        os.environ["npm_config_nodedir"] = str(programs.parent)  # noqa: SIM112
    npm = [settings["node"], settings["npm"], *QUIET, "--fetch-retries=1"]
    npm += ["--fetch-retry-mintimeout=500", *map(os.path.expandvars, settings["options"])]
    if sys.argv[1] == "look-up":
        for package in settings["packages"]:
            print(look_up(npm, package))
    else:
        folder, requirements = Path(settings["folder"]), settings["requirements"]
        for copy, place in settings["moves"].items():
            shutil.move(copy, place)
        install(npm, folder, requirements, settings["locked"])
        saved = json.loads((folder / "package.json").read_bytes())["dependencies"]
        names = {source.partition("#")[0]: name for name, source in saved.items()}
        for at, (name, asked) in enumerate(zip(settings["names"], requirements)):  # noqa: B905
            list_programs(folder, names.get(asked.partition("#")[0], name), own=at == 0)


def look_up(npm: list[str], package: dict[str, Any]) -> str:
    """Reads only the registry's description. As npm does, it prefers `latest` within a range."""
    asked = f"{package['name']}@{package['version'] or package['range'] or 'latest'}"
    answer = json.loads(call([*npm, "view", "--json", asked, "version", "dist-tags"]) or "[]")
    releases = answer if isinstance(answer, list) else [answer]
    if not releases:
        sys.exit(f"the registry has no {asked}")
    if isinstance(releases[0], str):  # it has no tags, and npm prints a lone field bare
        releases = [{"version": version} for version in releases]
    versions: list[str] = [release["version"] for release in releases]
    latest = releases[0].get("dist-tags", {}).get("latest")
    return str(latest) if latest in versions else max(versions, key=rank)


def rank(version: str) -> tuple[list[int], bool, list[tuple[bool, str]]]:
    numbers, _, early = version.partition("+")[0].partition("-")
    labels = [(not p.isdigit(), p.zfill(20) if p.isdigit() else p) for p in early.split(".")]
    return [int(number) for number in numbers.split(".")], not early, labels


def install(npm: list[str], folder: Path, requirements: list[str], locked: dict[str, str]) -> None:
    top: dict[str, Any] = {"private": True}
    if locked:
        top["dependencies"] = dict(each.rsplit("@", 1) for each in requirements if ":" not in each)
        named = {f"node_modules/{name}": v for name, v in top["dependencies"].items()}
        (folder / "package-lock.json").write_text(json.dumps(lock_of(locked | named)))
    (folder / "package.json").write_text(json.dumps(top) + "\n")
    call([*npm, "install", f"--prefix={folder}", "--save-exact", *requirements])


def lock_of(versions: dict[str, str]) -> dict[str, Any]:
    """In npm's first format, for which it asks the registry all but the versions, and drops
    whatever nothing needs.
    """
    top: dict[str, Any] = {"lockfileVersion": 1, "requires": True}
    for folder, version in versions.items():
        entry = top
        for name in f"/{folder}".split("/node_modules/")[1:]:
            entry = entry.setdefault("dependencies", {}).setdefault(name, {})
        entry["version"] = version
    return top


def list_programs(folder: Path, package: str, *, own: bool) -> None:
    top = folder / "node_modules" / package
    programs = json.loads((top / "package.json").read_bytes()).get("bin") or {}
    if isinstance(programs, str):
        programs = {package: programs}
    for name, path in programs.items():
        place = os.path.relpath(os.path.realpath(top / path), folder)
        print("own" if own else "other", name.rpartition("/")[2], place, sep="\t")


def call(command: list[str]) -> bytes:
    done = subprocess.run(command, capture_output=True)
    if done.returncode:
        lines = done.stderr.decode(errors="replace").splitlines()
        lines = [line.removeprefix("npm error").removeprefix("npm ERR!") for line in lines]
        sys.exit("\n".join(line for line in lines if "log" not in line.lower().split()[:3]))
    return done.stdout.strip()


if __name__ == "__main__":
    main()
