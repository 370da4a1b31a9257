"""What the guard keeps in a project's state folder.

    held/PLACE/VERSION.json       a change that waits for `goosepen approve`
    held/PLACE/VERSION.content    the file that the pen wrote, if it left one
    had/PLACE/VERSION             a version that the user had: a letter for its type, then itself

PLACE is the digest of a path, taken from the project if it lies there, so that all of this follows
a renamed project.
"""

import json
import os
import shutil
import stat
import time
from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import blake2b

from goosepen.base.files import read_bounded, read_if_possible, write_atomically
from goosepen.base.paths import entries, parent, within
from goosepen.helpers.guard import files
from goosepen.helpers.guard.files import Entry
from goosepen.helpers.guard.git import Change
from goosepen.policy.gitconfig import Setting

VERSION = 1
MAX_HAD = 50  # versions of one path
MAX_COPY_BYTES = 256 << 20
_MODES = {b"l": stat.S_IFLNK | 0o777, b"x": stat.S_IFREG | 0o755, b"-": stat.S_IFREG | 0o644}


@dataclass(frozen=True)
class Held:
    path: str
    origin: str
    why: str
    change: Change | None = None  # for a git config, in place of a file
    in_copy: bool = False  # it is at work in the pens' own copy of git's config and hooks
    mode: int | None = None  # of the file that the pen left; None if it left none
    time: float = 0
    record: str = ""

    @property
    def content_path(self) -> str:
        return self.record.removesuffix(".json") + ".content"


class Store:
    """Its methods raise OSError."""

    def __init__(self, project_state: str, project: str) -> None:
        self._state, self._project = project_state, project

    def remember(self, path: str, entry: Entry) -> None:
        """Note that the user had this at `path`."""
        if not entry.whole:
            return
        folder = self._folder("had", path)
        if os.path.exists(place := f"{folder}/{_digest(entry.essence)}"):
            os.utime(place)
            return
        write_atomically(place, entry.essence)
        for old in _newest_first(folder)[MAX_HAD:]:
            os.unlink(old)

    def had(self, path: str) -> Iterator[Entry]:
        for place in _newest_first(self._folder("had", path)):
            data = read_if_possible(place, files.MAX_BYTES + 1) or b""
            if os.path.basename(place) == _digest(data):
                yield Entry(_MODES[data[:1]], data[1:])

    def place_of(self, path: str, entry: Entry) -> str:
        return f"{self._folder('had', path)}/{_digest(entry.essence)}"

    def hold(self, held: Held, entry: Entry | None, source: str | None = None) -> str:
        """Returns its record. What is too large to be an entry is copied from `source`."""
        change = None
        if held.change:
            parts = (held.change.added, held.change.removed)
            change = [[(s.section, s.subsection, s.key, s.value) for s in part] for part in parts]
        version = _digest(entry.essence if entry else json.dumps(change).encode())
        record = f"{self._folder('held', held.path)}/{version}"
        if entry and entry.whole:
            write_atomically(f"{record}.content", entry.content)
        elif entry and source:
            _copy(source, f"{record}.content")
        about = {
            "version": VERSION,
            "path": self._relative(held.path),
            "origin": held.origin,
            "why": held.why,
            "mode": entry.mode if entry else None,
            "change": change,
            "in_copy": held.in_copy,
            "time": time.time(),
        }
        write_atomically(f"{record}.json", json.dumps(about).encode() + b"\n")
        return f"{record}.json"

    def held(self, path: str | None = None) -> list[Held]:
        """Oldest first. A record that cannot be read is left where it is."""
        every = (entry.path for entry in entries(f"{self._state}/held"))
        folders = [self._folder("held", path)] if path else every
        records = (e.path for folder in folders for e in entries(folder) if e.name.endswith("json"))
        return sorted(filter(None, map(self._load, records)), key=lambda held: held.time)

    def entry_of(self, held: Held) -> Entry | None:
        if held.mode is None:
            return None
        return Entry(held.mode, read_bounded(held.content_path, MAX_COPY_BYTES))

    def forget(self, held: Held) -> None:
        for path in (held.record, held.content_path):
            if os.path.lexists(path):
                os.unlink(path)
        if not entries(parent(held.record)):
            os.rmdir(parent(held.record))

    def _load(self, record: str) -> Held | None:
        try:
            about = json.loads(read_bounded(record, files.MAX_BYTES))
            if about["version"] != VERSION:
                return None
            change = None
            if about["change"]:
                change = Change(*(tuple(Setting(*s) for s in part) for part in about["change"]))
            path = os.path.join(self._project, about["path"])
            fields = (about["origin"], about["why"], change, about["in_copy"], about["mode"])
            return Held(path, *fields, float(about["time"]), record)
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def _relative(self, path: str) -> str:
        return os.path.relpath(path, self._project) if within(path, self._project) else path

    def _folder(self, kind: str, path: str) -> str:
        return f"{self._state}/{kind}/{_digest(os.fsencode(self._relative(path)))}"


def _copy(source: str, target: str) -> None:
    with open(files.open_file(source, os.O_RDONLY), "rb") as file:
        info = os.fstat(file.fileno())
        if not stat.S_ISREG(info.st_mode) or info.st_size > MAX_COPY_BYTES:
            raise OSError(0, "it is too large, or not a regular file")
        os.makedirs(parent(target), mode=0o700, exist_ok=True)
        with open(os.open(target, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as copy:
            shutil.copyfileobj(file, copy)


def _newest_first(folder: str) -> list[str]:
    found = [entry for entry in entries(folder) if "." not in entry.name]
    return [entry.path for entry in sorted(found, key=lambda entry: -entry.stat().st_mtime_ns)]


def _digest(data: bytes) -> str:
    return blake2b(data, digest_size=16).hexdigest()
