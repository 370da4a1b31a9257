"""The record of one install. Only goosepen writes it, and no pen sees it.

It is lines of tab-separated words, since importing `json` would triple the cost of a lookup.
"""

import os
from dataclasses import dataclass

from goosepen.base.errors import Refused, reason
from goosepen.base.files import read_bounded, write_atomically
from goosepen.plan.supply.wanted import Package

VERSION = "1"
SUFFIX = ".record"
_MAX_BYTES = 1 << 20


@dataclass(frozen=True)
class Program:
    name: str
    path: str  # from the install's folder
    native: bool  # else the interpreter runs it
    own: bool  # it comes with the first package


@dataclass(frozen=True)
class Install:
    folder: str  # the record is beside it
    made: int  # nanoseconds since 1970
    packages: tuple[Package, ...]
    python: str  # as in Wanted
    interpreter: str
    runtime: tuple[str, ...]
    programs: tuple[Program, ...]
    screened: bool  # OSV answered, and knew of no malware
    requests: tuple[str, ...]  # those that were given this install, and so will be again
    registries: tuple[tuple[str, str], ...] = ()  # as in Wanted
    built_for: str = ""  # the interpreter's stamp, if some of it works with no other version


def write(install: Install) -> None:
    rows = [
        ("version", VERSION),
        ("made", str(install.made)),
        ("python", install.python),
        ("interpreter", install.interpreter),
        ("osv", "answered" if install.screened else "unanswered"),
        *(("package", p.name, p.version or "", *p.extras) for p in install.packages),
        *(("runtime", path) for path in install.runtime),
        *(
            ("program", p.name, p.path, ("script", "native")[p.native], ("other", "own")[p.own])
            for p in install.programs
        ),
        *(("request", request) for request in install.requests),
        *(("registry", *each) for each in install.registries),
        *([("built for", install.built_for)] if install.built_for else []),
    ]
    if odd := [word for row in rows for word in row if "\t" in word or "\n" in word]:
        raise Refused(f"cannot record {odd[0]!r}, which has a tab or a line break in it")
    text = "".join("\t".join(row) + "\n" for row in rows)
    write_atomically(install.folder + SUFFIX, os.fsencode(text))


def read(path: str) -> Install | None:
    """None if it has just been removed."""
    try:
        rows: dict[str, list[list[str]]] = {}
        for line in os.fsdecode(read_bounded(path, _MAX_BYTES)).split("\n"):
            key, *words = line.split("\t")
            rows.setdefault(key, []).append(words)
        if rows["version"] != [[VERSION]]:
            raise Refused(f"{path} is from a later goosepen; upgrade, or delete that file")
        return Install(
            folder=path.removesuffix(SUFFIX),
            made=int(rows["made"][0][0]),
            packages=tuple(Package(n, v, extras=tuple(e)) for n, v, *e in rows["package"]),
            python=rows["python"][0][0],
            interpreter=rows["interpreter"][0][0],
            runtime=tuple(folder for (folder,) in rows.get("runtime", ())),
            programs=tuple(
                Program(name, place, kind == "native", whose == "own")
                for name, place, kind, whose in rows.get("program", ())
            ),
            screened=rows["osv"] == [["answered"]],
            requests=tuple(request for (request,) in rows.get("request", ())),
            registries=tuple((option, url) for option, url in rows.get("registry", ())),
            built_for=rows.get("built for", [[""]])[0][0],
        )
    except FileNotFoundError:
        return None
    except OSError as error:
        raise Refused(f"cannot read the record of an install: {reason(error)}") from None
    except (LookupError, ValueError):
        raise Refused(f"{path} is damaged; delete it, and the package is installed anew") from None
