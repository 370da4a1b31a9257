"""The folders that a package manager or a compiler can make again.

To look like one is not enough to be skipped, since a pen can give any folder these names and
markers. The scanner also asks where the folder came from.
"""

from __future__ import annotations

import os

from goosepen.base.files import read_if_possible

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection

BY_NAME = frozenset(
    (
        *("node_modules", ".next", ".nuxt", ".svelte-kit", ".turbo", ".parcel-cache", ".angular"),
        *("__pycache__", ".mypy_cache", ".ruff_cache", ".pytest_cache", ".tox", ".nox"),
        *(".gradle", ".ccache", ".zig-cache", ".dart_tool", ".stack-work", "dist-newstyle"),
    )
)
# Names that people use for their own files too, each with what only a build tool leaves there.
_BY_MARKER = {
    "target": ("CACHEDIR.TAG", "maven-status"),
    "build": ("CMakeCache.txt", "meson-private", "intermediates"),
    ".cache": ("CACHEDIR.TAG",),
}
_IN_ENVIRONMENT = frozenset(
    (
        *("pyvenv.cfg", "bin", "lib", "lib64", "include", "share", "etc", "man"),
        *(".gitignore", ".lock", ".project", "CACHEDIR.TAG"),
    )
)
_EXTENDED, _LENGTH = 0x4000, 0xFFF  # in the flags of an entry of git's index


def looks_so(name: str, names: Collection[str]) -> bool:
    """`names` are those in the folder."""
    if name in BY_NAME or any(marker in names for marker in _BY_MARKER.get(name, ())):
        return True
    return "pyvenv.cfg" in names and (name in (".venv", "venv") or set(names) <= _IN_ENVIRONMENT)


def index_of(work_tree: str) -> bytes:
    """Empty if there is none. In a submodule or a linked work tree, `.git` names the folder."""
    pointer = read_if_possible(f"{work_tree}/.git", 4096) or b".git"
    named = os.fsdecode(pointer.partition(b"\0")[0]).removeprefix("gitdir: ").rstrip("\r\n")
    return read_if_possible(os.path.join(work_tree, named, "index"), 256 << 20) or b""


def is_tracked(path: str, index: bytes) -> bool:
    """Whether git's index lists a file below `path`, which is relative to the work tree."""
    start = os.fsencode(f"{path}/")
    if index[4:8] == b"\0\0\0\4":  # this version leaves out the start that paths share
        return any(name.startswith(start) for name in _names_in(index, 20) or _names_in(index, 32))
    return index.count(start) > index.count(b"/" + start)


def _names_in(index: bytes, hash_size: int) -> list[bytes]:
    """Of version 4, which dulwich misreads after a long path. Empty if the hash size is wrong."""
    names, name, at = [], b"", 12
    try:
        for _ in range(int.from_bytes(index[8:12])):
            at += 40 + hash_size  # past the file's times, sizes and hash
            flags = int.from_bytes(index[at : at + 2])
            at += 4 if flags & _EXTENDED else 2
            dropped = index[at] & 0x7F  # bytes from the end of the name before
            while index[at] & 0x80 and dropped <= len(name):
                at += 1
                dropped = (dropped + 1) << 7 | index[at] & 0x7F
            end = index.index(b"\0", at + 1)
            name, at = name[: len(name) - dropped] + index[at + 1 : end], end + 1
            if len(name) != flags & _LENGTH:
                return []
            names.append(name)
    except (IndexError, ValueError):
        return []
    return names
