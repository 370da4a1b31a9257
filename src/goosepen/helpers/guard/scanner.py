"""Looking at every watched path, with one listing of each folder on the way to any.

The watches form a tree of names. A look yields an entry for each file at or below a watched path,
and for each link on the way to one, since a link could lead to anything.
"""

from __future__ import annotations

import os
import stat

from goosepen.base.errors import Refused
from goosepen.base.paths import child, parent, within
from goosepen.helpers.guard import files
from goosepen.policy.watched import GIT_HOOK, ONLY_FILES, PROGRAM, Watch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from goosepen.helpers.guard.files import Entry

MAX_FILES, MAX_TOTAL_BYTES, MAX_DEPTH = 20_000, 64 << 20, 40  # for each watched path
OWN_CONFIG = ".goosepen-config"  # in a pen's own hooks folder


class Found:
    """One look."""

    def __init__(self) -> None:
        self.entries: dict[str, Entry] = {}
        self.watches: dict[str, Watch] = {}
        self.changed: dict[str, int] = {}  # each entry's change time
        self.folders: list[str] = []
        self.too_large: dict[str, Watch] = {}  # nothing in these is among the entries

    def refuse_too_large(self) -> None:
        for path, watch in self.too_large.items():
            raise Refused(
                f"{path} ({watch.origin}) has more than {MAX_FILES} files or {MAX_DEPTH} levels, "
                "which is too much to watch. To leave it unwatched, name it with --allow-write"
            )


class _Node:
    def __init__(self) -> None:
        self.watch: Watch | None = None
        self.below: dict[str, _Node] = {}
        self.patterns: list[tuple[str, str, Watch]] = []  # the text before and after a `*`

    def all_watches(self) -> Iterator[Watch]:
        yield from filter(None, (self.watch, *(watch for _, _, watch in self.patterns)))
        for node in self.below.values():
            yield from node.all_watches()


class _TooLargeError(Exception):
    pass


class Scanner:
    def __init__(self) -> None:
        self._roots: dict[str, _Node] = {}
        self._nodes: dict[str, _Node] = {}
        self.watches: dict[str, Watch] = {}
        self._read: dict[str, tuple[tuple[int, int], Entry]] = {}
        self._found, self._afresh = Found(), True
        self._files = self._bytes = 0

    def add(self, watch: Watch, root: str) -> None:
        """`root` is a folder above it that no pen can replace."""
        self.watches[watch.path] = watch
        start, star, end = watch.path.rpartition("/")[2].partition("*")
        if star:
            self._node(parent(watch.path), root).patterns.append((start, end, watch))
        else:
            self._node(watch.path, root).watch = watch

    def remove(self, path: str) -> None:
        del self.watches[path]
        self._nodes[path].watch = None

    def behind(self, link: str) -> list[Watch]:
        """The watches whose paths lead through `link`."""
        return list(self._nodes[link].all_watches()) if link in self._nodes else []

    def concerns(self, folder: str, name: str) -> bool:
        node = self._nodes.get(folder)
        if node is None or (node.watch and node.watch.form not in ONLY_FILES):
            return True
        return name in node.below or _matching(node, name) is not None

    def look(self, *, afresh: bool) -> Found:
        """Unless `afresh`, a file with the same change time is taken to be the same."""
        self._found, self._afresh = Found(), afresh
        for root, node in self._roots.items():
            self._enter(root, node, None, 0)
        self._read = {path: self._read[path] for path in self._found.entries if path in self._read}
        return self._found

    def _node(self, path: str, root: str) -> _Node:
        if (node := self._nodes.get(path)) is None:
            node = self._nodes[path] = _Node()
            if path == root:
                self._roots[path] = node
            else:
                self._node(parent(path), root).below[path.rpartition("/")[2]] = node
        return node

    def _enter(self, folder: str, node: _Node | None, around: Watch | None, depth: int) -> None:
        self._found.folders.append(folder)
        names = _names_in(folder)
        if node:  # the file system may ignore case
            spelled = {name.lower(): name for name in node.below}
            names = [spelled.get(name.lower(), name) for name in names]
        for name in names:
            below = node.below.get(name) if node else None
            watch = (below.watch if below else None) or (node and _matching(node, name)) or None
            if watch and not around:
                self._visit_top(child(folder, name), below, watch)
            elif around or below:
                self._visit(child(folder, name), below, watch or around, depth)

    def _visit_top(self, path: str, node: _Node | None, watch: Watch) -> None:
        self._files = self._bytes = 0
        try:
            self._visit(path, node, watch, 0)
        except _TooLargeError:
            found = self._found
            found.too_large[path] = watch
            found.entries = {p: each for p, each in found.entries.items() if not within(p, path)}

    def _visit(self, path: str, node: _Node | None, watch: Watch | None, depth: int) -> None:
        name = path.rpartition("/")[2]
        if watch and watch.form == GIT_HOOK and name.endswith(".sample") and depth == 1:
            return
        try:
            info = os.lstat(path)
        except OSError:
            return
        if stat.S_ISDIR(info.st_mode):
            inside = None if watch is None or watch.form in ONLY_FILES else watch
            if inside or node:
                if depth > MAX_DEPTH:
                    raise _TooLargeError
                self._enter(path, node, inside, depth + 1 if inside else 0)
        elif watch:
            self._files += 1
            if self._files > MAX_FILES:
                raise _TooLargeError
            self._add_entry(path, watch, info)
        elif stat.S_ISLNK(info.st_mode) and (behind := self.behind(path)):
            self._add_entry(path, Watch(path, PROGRAM, f"leads to {behind[0].origin}"), info)

    def _add_entry(self, path: str, watch: Watch, info: os.stat_result) -> None:
        stamp, known = (info.st_ino, info.st_ctime_ns), self._read.get(path)
        entry: Entry | None
        if known and known[0] == stamp and not self._afresh:
            entry = known[1]
        else:
            entry = files.read(path, limit=min(files.MAX_BYTES, MAX_TOTAL_BYTES - self._bytes))
        if entry is not None:
            self._bytes += len(entry.content)
            self._read[path] = stamp, entry
            self._found.entries[path], self._found.watches[path] = entry, watch
            self._found.changed[path] = info.st_ctime_ns


def everything_in(folder: str, form: str) -> dict[str, Entry]:
    """By relative path."""
    scanner = Scanner()
    scanner.add(Watch(folder, form, form), parent(folder))
    found = scanner.look(afresh=True)
    found.refuse_too_large()
    return {p[len(folder) + 1 :]: entry for p, entry in found.entries.items() if p != folder}


def _matching(node: _Node, name: str) -> Watch | None:
    for start, end, watch in node.patterns:
        if name.lower().startswith(start) and name.lower().endswith(end, len(start)):
            return watch
    return None


def _names_in(folder: str) -> list[str]:
    files.make_listable(folder)
    try:
        return os.listdir(folder)
    except OSError:
        return []
