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
    return index.count(start) > index.count(b"/" + start)
