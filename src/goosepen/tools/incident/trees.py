"""Folders: a hashed listing, and contents within the cap. No link is followed."""

import hashlib
import json
import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from goosepen.base.errors import reason
from goosepen.base.paths import ancestors
from goosepen.tools.incident.bundle import layout
from goosepen.tools.incident.scene import NOT_THEIRS, Scene, chunks_of

MOST_ENTRIES = 500_000
DEEPEST = 64
LARGEST_HASHED = 1 << 30  # bytes: a sparse file could use up all the time
_SHARE = 4  # no file gets more than a quarter of the cap
_LISTING_BYTES = 1 << 20  # in each part
_MOST_CHANGES = 2000
_CAREFULLY = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY

Row = dict[str, Any]


@dataclass(frozen=True)
class Entry:
    path: str  # from the top
    folder: int  # a descriptor, which lasts until the next entry
    name: str
    status: os.stat_result

    def open(self) -> int:
        return os.open(self.name, _CAREFULLY, dir_fd=self.folder)


class Miss(Protocol):
    def __call__(self, path: str, why: str, /, *, lasts: bool = False) -> None: ...


def ignore(path: str, why: str, /, *, lasts: bool = False) -> None:
    pass


def walk(scene: Scene, top: str, miss: Miss) -> Iterator[Entry]:
    def below(folder: int, above: str, depth: int) -> Iterator[Entry]:
        try:
            with os.scandir(folder) as listing:
                for found in listing:
                    path = above + found.name
                    try:
                        entry = Entry(path, folder, found.name, found.stat(follow_symlinks=False))
                        yield from visit(entry, depth)
                    except OSError as error:
                        miss(path, error.strerror or reason(error))
        finally:
            os.close(folder)

    def visit(entry: Entry, depth: int) -> Iterator[Entry]:
        status = entry.status
        if why := scene.why_not(status):
            miss(entry.path, why, lasts=True)
            return
        yield entry
        if not stat.S_ISDIR(status.st_mode):
            return
        if status.st_dev != device:
            miss(entry.path, "it is another file system", lasts=True)
        elif depth == DEEPEST:
            miss(entry.path, f"it is over {DEEPEST} folders deep")
        else:
            yield from below(entry.open(), f"{entry.path}/", depth + 1)

    device = os.stat(top).st_dev
    real = os.path.realpath(top)
    if NOT_THEIRS in (scene.why_not(os.stat(path)) for path in (top, *ancestors(real))):
        miss("", NOT_THEIRS)
        return
    for count, entry in enumerate(below(os.open(top, os.O_RDONLY | os.O_DIRECTORY), "", 1)):
        if count == MOST_ENTRIES:
            miss("", f"it has over {MOST_ENTRIES} entries")
            return
        yield entry


class Tree:
    """`shown` is how the user knows the folder; None if the suspect could not read it."""

    def __init__(self, scene: Scene, top: str, name: str, shown: str | None) -> None:
        self._scene, self._top, self._name, self._shown = scene, top, name, shown
        self._listing, self._parts = bytearray(), 0
        self._left_out = 0
        self.changes: list[Row] = []
        self.changed = 0
        self.links: list[str] = []

    def collect(self) -> None:
        """What has changed since the suspect began has first claim on the cap and the time."""
        scene = self._scene
        since = scene.since or float("inf")
        try:
            for changed in (True, False):
                for entry in walk(scene, self._top, self._miss if changed else ignore):
                    if (entry.status.st_ctime >= since) == changed:  # unlike mtime, hard to forge
                        self._add(entry, changed)
        finally:
            self._flush()
            if self._left_out:
                why = f"{scene.why_full}, or a quarter of that for one file; the listing names them"
                scene.miss(f"{self._name}: the contents of {self._left_out} files", why)

    def _add(self, entry: Entry, changed: bool) -> None:
        status = entry.status
        row: Row = {"path": entry.path, "mode": stat.filemode(status.st_mode)}
        row |= {"size": status.st_size, "uid": status.st_uid, "changed": changed}
        row |= {"mtime": status.st_mtime, "ctime": status.st_ctime}
        try:
            if stat.S_ISLNK(status.st_mode):
                row["target"] = os.readlink(entry.name, dir_fd=entry.folder)
                self.links.append(entry.path)
            elif stat.S_ISREG(status.st_mode):
                row |= self._content(entry)
        except OSError as error:
            self._miss(entry.path, error.strerror or reason(error))
        self.changed += changed
        if changed and len(self.changes) < _MOST_CHANGES:
            self.changes.append(row)
        self._listing += json.dumps(row).encode() + b"\n"
        if len(self._listing) > _LISTING_BYTES:
            self._flush()

    def _content(self, entry: Entry) -> Row:
        scene, size = self._scene, entry.status.st_size
        fits = size <= min(scene.room, scene.cap // _SHARE) and not scene.bundle.is_crowded
        if not fits and size > LARGEST_HASHED:
            self._miss(entry.path, "it is too large to hash")
            return {}
        fd = entry.open()
        try:
            chunks = chunks_of(fd, size)
            if self._shown:
                chunks = scene.ledger.on_disk(chunks, f"{self._shown}/{entry.path}")
            if fits:
                name = scene.bundle.free_name(layout.name_for(self._name, entry.path))
                return {"sha256": scene.store(name, size, chunks), "item": name}
            self._left_out += 1
            digest = hashlib.sha256()
            for chunk in chunks:
                digest.update(chunk)
            return {"sha256": digest.hexdigest()}
        finally:
            os.close(fd)

    def _miss(self, path: str, why: str, /, *, lasts: bool = False) -> None:
        self._scene.miss(f"{self._name}/{path}", why, lasts=lasts)

    def _flush(self) -> None:
        data, self._listing = self._listing, bytearray()
        if data and self._scene.bundle.is_full:
            self._scene.miss(f"part of the listing of {self._name}", self._scene.why_full)
        elif data:
            self._parts += 1
            name = f"listings/{self._name}.{self._parts}.jsonl"
            self._scene.bundle.add(name, len(data), [data])
