"""The store: `installs/ECOSYSTEM/NAME/` holds a folder for each install, and beside it a record.

A folder counts only once its record exists, so it is filled in place, where a virtual environment
expects to stay. Lookups take no lock.
"""

import os
from dataclasses import replace

from goosepen.base.errors import Refused, reason
from goosepen.base.paths import entries, follow, parent
from goosepen.base.record import Record
from goosepen.plan.supply import records, upkeep
from goosepen.plan.supply.launchers import command_line, package
from goosepen.plan.supply.records import Install, Program
from goosepen.plan.supply.repositories import shelf_name
from goosepen.plan.supply.wanted import NPM, PYPI, Package, Wanted, normal
from goosepen.policy.folders import Folders

VENV_PYTHON = "bin/python"


class Installed(Record):
    name: str
    version: str
    ecosystem: str
    folder: str  # a real path; all that is in it is untrusted
    command: tuple[str, ...]
    runtime: tuple[str, ...]  # what `command` needs to read besides `folder` and /usr
    pinned: tuple[str, ...]  # the npx or uvx command for exactly this
    screened: bool  # OSV answered when it was installed

    def __repr__(self) -> str:  # the arguments may hold secrets
        return f"<Installed {self.ecosystem}:{self.name} {self.version}>"


def find(wanted: Wanted, folders: Folders) -> Installed | None:
    """Raises `Refused` if the package is there, but the program is not in it."""
    install = next(filter(is_usable, matching(wanted, folders)), None)
    return described(install, wanted) if install else None


def listed(folders: Folders) -> list[Install]:
    shelves = [
        each.path for ecosystem in entries(root(folders)) for each in entries(ecosystem.path)
    ]
    paths = [e.path for each in shelves for e in entries(each) if e.name.endswith(records.SUFFIX)]
    return list(filter(None, map(records.read, sorted(paths))))


def remove(installed: Installed) -> None:
    remove_folder(installed.folder)


def remove_folder(install: str) -> None:
    try:
        with upkeep.locked(parent(install)):
            upkeep.discard(install)
    except OSError as error:
        raise Refused(f"cannot remove {install}: {reason(error)}") from None


def root(folders: Folders) -> str:
    return follow(f"{folders.own_data}/installs")[0]


def shelf(wanted: Wanted, folders: Folders) -> str:
    """The folder for all installs of one package."""
    first = wanted.packages[0]
    name = shelf_name(first) if first.is_repository else first.name.replace("/", "+")
    return f"{root(folders)}/{wanted.ecosystem}/{name}{wanted.team and '+'}{wanted.team}"


def matching(wanted: Wanted, folders: Folders) -> list[Install]:
    """Oldest first, so that a later install changes the meaning of no request."""
    paths = [e.path for e in entries(shelf(wanted, folders)) if e.name.endswith(records.SUFFIX)]
    found = [each for each in map(records.read, paths) if each and _fits(each, wanted)]
    return sorted(found, key=lambda install: install.made)


def is_usable(install: Install) -> bool:
    if not (os.path.isdir(install.folder) and os.access(install.interpreter, os.X_OK)):
        return False
    return not install.built_for or install.built_for == stamp(install.interpreter)


def stamp(interpreter: str) -> str:
    """It changes with an upgrade in place."""
    info = os.stat(interpreter)
    return f"{info.st_size} {int(info.st_mtime)}"


def request(wanted: Wanted) -> str:
    return "; ".join(each.written(wanted.ecosystem) for each in wanted.packages)


def requests_for(wanted: Wanted, folders: Folders) -> list[tuple[Package, ...]]:
    """What was asked for when the install of `wanted` was given."""
    texts = (text for install in matching(wanted, folders) for text in install.requests)
    return [tuple(package(wanted.ecosystem, each) for each in text.split("; ")) for text in texts]


def add_request(installed: Installed, wanted: Wanted) -> None:
    try:
        with upkeep.locked(parent(installed.folder)):
            if install := records.read(installed.folder + records.SUFFIX):
                requests = dict.fromkeys((*install.requests, request(wanted)))
                records.write(replace(install, requests=tuple(requests)))
    except OSError as error:
        raise Refused(f"cannot write the record of an install: {reason(error)}") from None


def described(install: Install, wanted: Wanted) -> Installed:
    folder, is_python = install.folder, wanted.ecosystem == PYPI
    interpreter = f"{folder}/{VENV_PYTHON}" if is_python else install.interpreter
    if wanted.program in (("python", "python3") if is_python else ("node",)):
        start, name = [interpreter], wanted.program
    else:
        program = _program(install, wanted)
        start = [*([] if program.native else [interpreter]), f"{folder}/{program.path}"]
        # uvx, unlike npx, does not take a package's only program by itself.
        name = program.name if is_python and program.name != wanted.name else wanted.program
    return Installed(
        name=wanted.name,
        version=install.packages[0].version or "",
        ecosystem=wanted.ecosystem,
        folder=folder,
        command=(*start, *wanted.arguments),
        runtime=install.runtime,
        pinned=command_line(wanted.replace(packages=install.packages, program=name)),
        screened=install.screened,
    )


def _fits(install: Install, wanted: Wanted) -> bool:
    if (install.python, install.registries) != (wanted.python, wanted.registries):
        return False
    if len(install.packages) != len(wanted.packages):
        return False
    return request(wanted) in install.requests or all(
        asked in (has, has.replace(version=None))
        for asked, has in zip(wanted.packages, install.packages, strict=True)
    )


def _program(install: Install, wanted: Wanted) -> Program:
    own = [program for program in install.programs if program.own]
    if wanted.program:
        found = [program for program in install.programs if program.name == wanted.program]
    else:
        usual = normal(wanted.packages[0].short_name)
        found = [program for program in own if normal(program.name) == usual]
        found += own if len({program.path for program in own}) == 1 else []
    if found:
        return found[0]
    language, form = ("Node", "npx -p") if wanted.ecosystem == NPM else ("Python", "uvx --from")
    if not own:
        raise Refused(f"{wanted} has no program to start, either native or for {language}")
    problem = f"has no program {wanted.program}" if wanted.program else "has several programs"
    names = ", ".join(program.name for program in own[:10])
    raise Refused(f"{wanted} {problem}; use `{form} {wanted.name} PROGRAM` with one of {names}")
