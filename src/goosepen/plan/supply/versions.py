"""The versions of an install's dependencies: read for a lock, and given to a later install.

Both an install and a project's lock are untrusted, so only a name and a version pass either way.
"""

import re
from collections.abc import Iterator, Mapping

from jiter import from_json

from goosepen.base.errors import Refused
from goosepen.base.files import read_bounded
from goosepen.plan.supply.wanted import NPM, is_name, is_version, normal

_MAX_BYTES = 1 << 20  # of a package.json
_NAME = r"(?:@[A-Za-z0-9][\w.-]*/)?[A-Za-z0-9][\w.-]*"
_FOLDER = re.compile(rf"node_modules/{_NAME}(?:/node_modules/{_NAME}){{0,50}}", re.ASCII)
_METADATA = re.compile(r"lib/python/site-packages/([^/-]+)-([^/-]+)\.dist-info/METADATA")


def installed(paths: Mapping[str, str], ecosystem: str) -> dict[str, str]:
    """`paths` are those of an install's files, by their names in a lock."""
    found = _of_npm(paths) if ecosystem == NPM else _of_pypi(paths)
    return {name: version for name, version in found if _is_sound(name, version, ecosystem)}


def checked(versions: Mapping[str, str], ecosystem: str) -> tuple[tuple[str, str], ...]:
    for name, version in versions.items():
        if not _is_sound(name, version, ecosystem):
            raise Refused(f"the lock's dependency {name[:60]!r} is not a name with a version")
    return tuple(sorted(versions.items()))


def _is_sound(name: str, version: str, ecosystem: str) -> bool:
    if ecosystem == NPM:  # to npm, anything but three numbers may be a file or a tag
        is_exact = re.fullmatch(r"\d+\.\d+\.\d+([-+].+)?", version) and is_version(version)
        is_file = version.lower().endswith((".tgz", ".tar", ".tar.gz"))
        return bool(_FOLDER.fullmatch(name) and is_exact and not is_file)
    return is_name(name) and is_version(version)


def _of_pypi(paths: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    for found in filter(None, map(_METADATA.fullmatch, paths)):
        yield normal(found[1]), found[2]


def _of_npm(paths: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    for name, path in paths.items():
        folder, _, last = name.rpartition("/")
        if last != "package.json" or not _FOLDER.fullmatch(folder):
            continue
        try:
            about = from_json(read_bounded(path, _MAX_BYTES))
        except (OSError, ValueError):
            continue
        # One that is installed under an alias is left to npm.
        if isinstance(about, dict) and about.get("name") == folder.rpartition("node_modules/")[2]:
            yield folder, str(about.get("version"))
