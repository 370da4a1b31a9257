"""What the last search found in each folder and file, kept for as long as that is unchanged.

Every record has a stamp, and is checked against it at every start. A change within the last tick of
a file system's clock could be followed by another with the same stamp, so what is that fresh gets a
stamp that matches nothing.

The index holds names and offsets, and no secret. One of another version, or a damaged one, is
ignored, and the search then examines everything again.
"""

from __future__ import annotations

import marshal
import os
import time

from goosepen.base.files import read_bounded, read_if_possible, write_atomically
from goosepen.base.version import __version__
from goosepen.policy.home import stamps, ways

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.policy.folders import Folders
    from goosepen.policy.home.blanking import Edits

    Search = tuple[str, str, int]  # the top folder, how it is searched, and how deep
    Suspects = tuple[tuple[str, str], ...]  # names, each with its kind or how to examine it
    # The folders with a NUL between them, their stamps, and the suspects of those that have any.
    Tree = tuple[str, list[int], dict[str, Suspects]]
    # A stamp, the kind of secret that the file is or "", its edits, and the paths that it names.
    Reading = tuple[int, str, Edits, tuple[str, ...]]

_VERSION = (6, __version__)  # raise the number with each change to what counts as a secret
_MAX_BYTES = 256 * 1024 * 1024
_TICK_NS = 2_000_000_000  # the coarsest clock, which is FAT's
_LARGE = 100  # folders
_FOLDERS_PER_NEWS = 1000  # to write so many takes as long as to make one record again


class Index:
    def __init__(self, folders: Folders) -> None:
        self._settled = time.time_ns() - _TICK_NS
        self._trees: dict[Search, Tree] = {}
        self._readings: dict[str, dict[str, Reading]] = {}  # by how, and then by path
        self._ahead: tuple[list[Search], stamps.Ahead] | None = None
        self._checked: dict[Search, list[str]] = {}
        self._news = 0
        try:
            version, trees, readings = marshal.loads(read_bounded(_file(folders), _MAX_BYTES))
        except (OSError, EOFError, ValueError, TypeError):
            return
        if version == _VERSION:
            self._trees, self._readings = trees, readings

    def look_ahead(self) -> None:
        """Begin to check the large trees, if `changed_in` will soon be asked about them."""
        large = {key: tree for key, tree in self._trees.items() if len(tree[1]) >= _LARGE}
        if sum(len(tree[1]) for tree in large.values()) >= stamps.WORTH_A_CHILD:
            lists = [(tree[0].split("\0"), tree[1]) for tree in large.values()]
            self._ahead = list(large), stamps.Ahead(lists)

    def changed_in(self, search: Search) -> list[str]:
        """The folders that must be listed again. Those that are new lie below them."""
        if self._ahead and search in self._ahead[0]:
            self._catch_up()
        if search in self._checked:
            return self._checked.pop(search)
        paths, known, _ = self.tree(search)
        return stamps.changed(paths.split("\0"), known)

    def tree(self, search: Search) -> Tree:
        return self._trees.get(search) or (search[0], [stamps.NONE], {})

    def keep(self, search: Search, folders: dict[str, int], suspects: dict[str, Suspects]) -> None:
        folders.setdefault(search[0], stamps.NONE)
        self._trees[search] = ("\0".join(folders), list(folders.values()), suspects)

    def reading(self, path: str, how: str) -> Reading:
        known = self._readings.setdefault(how, {}).get(path)
        if known is not None and known[0] == _stamp_at(path):
            return known
        return self._read(path, how)[0]

    def edited(self, path: str, how: str) -> bytes | None:
        """The file without its secrets, or None if that cannot be had."""
        data = read_if_possible(path, ways.MAX_FILE_BYTES)
        reading = self._readings.get(how, {}).get(path)
        if reading is None or reading[0] != _stamp_at(path):  # the offsets may be another text's
            reading, data = self._read(path, how)
        if data is None or reading[1]:
            return None
        return with_edits(data, reading[2])

    def to_save(self) -> bytes:
        """What `save` should be given; nothing if that would gain little."""
        self._catch_up()
        if self._news <= sum(len(tree[1]) for tree in self._trees.values()) // _FOLDERS_PER_NEWS:
            return b""
        trees = {key: tree for key, tree in self._trees.items() if os.path.isdir(key[0])}
        readings = {
            how: {path: each for path, each in table.items() if os.path.exists(path)}
            for how, table in self._readings.items()
        }
        return marshal.dumps((_VERSION, trees, readings))

    def _catch_up(self) -> None:
        if self._ahead:
            (searches, ahead), self._ahead = self._ahead, None
            self._checked = dict(zip(searches, ahead.results(), strict=True))

    def _read(self, path: str, how: str) -> tuple[Reading, bytes | None]:
        from goosepen.policy.home import kinds

        try:
            info = os.stat(path)
        except OSError:
            return (stamps.NONE, "", (), ()), None
        data = read_if_possible(path, ways.MAX_FILE_BYTES)
        kind, edits, paths = kinds.examine(path, data, how)
        # It may have failed for a passing reason, such as a lack of descriptors.
        failed = data is None and info.st_size <= ways.MAX_FILE_BYTES
        reading = (stamps.NONE if failed else self.stamp(info), kind, edits, paths)
        self._readings.setdefault(how, {})[path] = reading
        return reading, data

    def stamp(self, info: os.stat_result) -> int:
        """For a new record. `info` must have been taken before the file or folder was read."""
        if info.st_ctime_ns > self._settled:
            return stamps.NONE
        self._news += 1
        return stamps.of(info)


def save(folders: Folders, data: bytes) -> None:
    try:
        write_atomically(_file(folders), data)
    except OSError:
        pass  # the next start is slower, and as safe


def _file(folders: Folders) -> str:
    return f"{folders.own_state}/home/index"


def _stamp_at(path: str) -> int | None:
    try:
        info = os.stat(path)
    except OSError:
        return None
    return stamps.of(info)


def with_edits(data: bytes, edits: Edits) -> bytes:
    for start, end, new in reversed(edits):
        data = data[:start] + new + data[end:]
    return data
