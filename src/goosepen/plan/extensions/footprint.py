"""Where an extension's files are, under names that are the same on every machine.

These are the files that its pen shows as its own code, less the interpreter.
"""

import os
import sys
from collections.abc import Iterator

from goosepen.base.errors import Refused
from goosepen.base.paths import entries, follow, parent, within
from goosepen.plan.extensions import checkouts, commands
from goosepen.plan.extensions.code import Code
from goosepen.plan.extensions.model import Launch
from goosepen.plan.extensions.places import NOWHERE, Places
from goosepen.policy import toolchains

_INTERPRETERS = "python pypy node nodejs bun deno sh bash dash zsh ruby perl php java"


class Unknown(Refused):
    """Its code is nowhere that goosepen can find."""


class Footprint:
    def __init__(self, launch: Launch, places: Places) -> None:
        self._places = places
        self._runtimes = [follow(path)[0] for path in toolchains.runtimes(places.sources.folders)]
        launch = checkouts.own_code(launch)
        command = launch.command
        if not launch.installed and commands.family(command[0]) in commands.LAUNCHERS:
            raise Unknown(f"{commands.family(command[0])} chooses its code when it starts")
        at, self.module = commands.script_at(command), commands.module_of(command)
        start = command[at] if at else command[0]
        if not (start.startswith("/") and os.path.exists(start)):
            raise Unknown(f"{start} is not there")
        self.start = follow(start)[0]  # the script, or else the program
        # The session's project must not decide what counts as its code.
        shown = sorted(Code(launch, Places(places.sources.replace(project=NOWHERE))).rules)
        interpreters = [path for path in shown if self.is_runtime(path)]
        if launch.installed:
            interpreters, shown = [follow(command[0])[0]], [launch.installed.folder]
            interpreters += [follow(f"{launch.installed.folder}/bin/python")[0]]
        pythons = (p for p in interpreters if commands.is_python(p) and os.path.isfile(p))
        self.python = next(filter(self.is_runtime, pythons), None)
        paths = list(self._own(shown, interpreters))
        if not (paths and (self.module or any(within(self.start, path) for path in paths))):
            raise Unknown("its command names no file or virtual environment that holds its code")
        self.roots = self._named([*paths, *self._shadows(paths)])

    def is_runtime(self, path: str) -> bool:
        """Whether a real path is named like an interpreter, and is out of the reach of pens."""
        return (
            commands.family(path) in _INTERPRETERS.split()
            and not os.path.isdir(path)
            and "/node_modules/" not in path
            and (self._places.reach_of(path) is None or _in_any(path, self._runtimes))
        )

    def _own(self, shown: list[str], interpreters: list[str]) -> Iterator[str]:
        prefixes = {parent(parent(path)) for path in interpreters}
        isolated = any(map(is_environment, shown))
        for path in shown:
            if parent(path) in prefixes and path.endswith(("/lib", "/lib64")):
                if not (isolated or within(path, "/usr")):  # as in a conda environment
                    yield from site_packages(parent(path))
            elif path not in interpreters:
                yield path

    def _shadows(self, paths: list[str]) -> Iterator[str]:
        """Python looks beside a script first, for every import, and keeps its bytecode there."""
        folder = parent(self.start)
        if not self.python or self.module or _in_any(folder, paths):
            return
        beside = {_stem(path) for path in paths if parent(path) == folder}
        sites = [site for path in filter(is_environment, paths) for site in site_packages(path)]
        names = {*sys.stdlib_module_names, *beside}
        names |= {_stem(entry.name) for site in sites for entry in entries(site)}
        for entry in entries(folder):
            importable = entry.name.endswith((".py", ".pyc", ".so"))
            importable |= any(each.name.startswith("__init__.") for each in entries(entry.path))
            if importable and _stem(entry.name) in names:
                yield entry.path
        cached = entries(f"{folder}/__pycache__")
        yield from (entry.path for entry in cached if _stem(entry.name) in beside)

    def _named(self, paths: list[str]) -> dict[str, str]:
        tops = sorted({path for path in paths if not _in_any(parent(path), paths)})
        main = next((path for path in tops if within(self.start, path)), tops[0])
        anchor = main if os.path.isdir(main) else parent(main)
        names: dict[str, str] = {}
        for path in tops:
            if path != main and is_environment(path):
                name = "[environment]"
            elif within(path, anchor) or within(anchor, parent(path)):
                name = "" if path == anchor else os.path.relpath(path, anchor)
            else:
                name = f"[{os.path.basename(path)}]"
            while name in names.values():
                name += "'"
            names[path] = name
        return names


def is_environment(path: str) -> bool:
    return os.path.isfile(f"{path}/pyvenv.cfg")


def site_packages(prefix: str) -> list[str]:
    found = (f"{entry.path}/site-packages" for entry in entries(f"{prefix}/lib"))
    return sorted({follow(path)[0] for path in found if os.path.isdir(path)})


def _stem(path: str) -> str:
    return os.path.basename(path).partition(".")[0]


def _in_any(path: str, folders: list[str]) -> bool:
    return any(within(path, folder) for folder in folders)
