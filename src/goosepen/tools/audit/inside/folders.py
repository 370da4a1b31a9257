"""The files of a folder. No link is followed out of it."""

import os
import re
import stat
from collections.abc import Iterator

from goosepen.base.paths import follow, within
from goosepen.plan.goose.loaded import DEPENDENCIES
from goosepen.tools.audit.checks.reading import is_of_git
from goosepen.tools.audit.findings import File, NotExamined

MAX_FILES = 100_000
MAX_DEPTH = 100

_HISTORIES = frozenset((".git", ".hg", ".svn"))
_CODE = (".py", ".pyc", ".js", ".mjs", ".cjs", ".ts", ".sh", ".so", ".node")
_MAY_BE_LOADED = re.compile(r"(?:^|/)(?:\.(?!bin/)|hooks\b|(?:AGENTS|SKILL)\.md$)")
SKIPPED = "a folder of dependencies; pass --dependencies to examine it"
FOREIGN = "bytecode of another Python, which cannot be compared with its source"


class OnlyLoaded(File):
    """Only for the check of what is loaded: a file under a link's path, which can be what makes an
    agent load it, or one of a repository's own hooks and settings.
    """


def is_of_dependencies(path: str) -> bool:
    return path.rpartition("/")[2] in DEPENDENCIES


def is_renamed(link: str, target: str) -> bool:
    """Whether a link gives a file another ending, and so perhaps makes code of data."""
    ending = os.path.splitext(link)[1]
    is_library = ending == ".so" or ending[1:].isdigit()  # known by its content, under any name
    return ending not in ("", os.path.splitext(target)[1]) and not is_library


def walk(
    top: str, name: str, *, dependencies: bool, links: bool = False
) -> Iterator[File | NotExamined]:
    """`name` is what the report calls `top`, and may be empty for a folder. With `links`, a file
    is also listed under the path of each link to it.
    """
    waiting, count = [(top, name, File)], 0
    while waiting:
        location, path, kind = waiting.pop()
        if (count := count + 1) > MAX_FILES:
            yield NotExamined(name or ".", f"it has more than the limit of {MAX_FILES} files")
            return
        try:
            status = os.lstat(location)
            if stat.S_ISREG(status.st_mode):
                os.close(os.open(location, os.O_RDONLY | os.O_NONBLOCK))
                kind = OnlyLoaded if is_of_git(path) else kind
                yield kind(path, location, status.st_size, status.st_mode, _capabilities(location))
            elif stat.S_ISLNK(status.st_mode):
                if not within(real := follow(location)[0], top):
                    yield NotExamined(path, "a link that leads out of the target")
                elif os.path.isfile(real) and (links or is_renamed(location, real)):
                    waiting.append((real, path, kind))
                elif _MAY_BE_LOADED.search(path) and os.path.exists(real):
                    if not within(location, real):
                        waiting.append((real, path, OnlyLoaded))
                    elif kind is File:
                        yield NotExamined(path, "a link to a folder above it")
            elif not stat.S_ISDIR(status.st_mode):
                yield NotExamined(path, "not a regular file")
            elif location != top and not dependencies and _is_installed(location):
                yield NotExamined(path, SKIPPED)
            elif path.count("/") > MAX_DEPTH:
                yield NotExamined(path, f"more than {MAX_DEPTH} folders deep")
            else:
                inner = sorted(_names_in(location, path), reverse=True)
                waiting += [(f"{location}/{n}", f"{path}/{n}" if path else n, kind) for n in inner]
        except OSError as error:
            yield NotExamined(path or ".", f"cannot be read: {error.strerror}")


def _is_installed(folder: str) -> bool:
    return is_of_dependencies(folder) or os.path.isfile(f"{folder}/pyvenv.cfg")


def _names_in(folder: str, path: str) -> list[str]:
    """Of a repository's own records, only its hooks, its settings and what is named as code."""
    with os.scandir(folder) as listing:
        if _HISTORIES.isdisjoint(path.split("/")):
            return [entry.name for entry in listing]
        return [
            entry.name
            for entry in listing
            if entry.is_dir() or entry.name.endswith(_CODE) or is_of_git(f"{path}/{entry.name}")
        ]


def _capabilities(location: str) -> bytes:
    try:
        return bytes(os.getxattr(location, "security.capability", follow_symlinks=False))
    except (OSError, AttributeError):  # it has none, or this is not Linux
        return b""
