"""What the scanner remembers of each folder, so that it need not read unchanged files again."""

from __future__ import annotations

import marshal
import os
import sys
import time

from goosepen.base.files import read_if_possible
from goosepen.helpers.checkpoints import trees
from goosepen.helpers.checkpoints.store import Damaged, Store, digest, remove, write_all

TYPE_CHECKING = False
if TYPE_CHECKING:
    Stamp = tuple[int, int, int]  # change time, inode and size
    Plain = tuple[str, int, int, str]  # an entry
    # The folder's own stamp; the hash of its tree; when it was read; the latest change time in it;
    # the names and stamps of its files; and the names and entries of its subfolders.
    Folder = tuple[Stamp, str, int, int, list[str], list[Stamp], list[str], list[Plain]]

NEVER = 1 << 63  # as a folder's latest change: it is always looked at again
BOOT_ID = "/proc/sys/kernel/random/boot_id"
_CHECK_EVERY = 24 * 3600  # seconds
_FORM = f"2 {sys.version_info[:2]}"


class Cache:
    """`folders` is by path. Load and save it while holding the store."""

    def __init__(self, store: Store) -> None:
        self.folders: dict[str, Folder] = {}
        self.changed = False
        self._store, self._path = store, f"{store.folder}/cache"
        self._loaded: tuple[int, int] | None = None
        self._state, self._checked = ("", 0), 0.0

    def load(self) -> None:
        """Another session may have saved it since. It must not vouch for an object that is gone."""
        if (version := _version(self._path)) != self._loaded:
            self._loaded, self.folders = version, {}
            data = read_if_possible(self._path, 1 << 30) or b""
            if data[:64] == digest(_FORM.encode() + data[64:]).encode():
                self._state, self._checked, self.folders = marshal.loads(data[64:])
        if self._state != self._state_now() or abs(time.time() - self._checked) > _CHECK_EVERY:
            self._check()

    def save(self) -> None:
        if not self.changed and self._state == self._state_now():
            return
        self._state, self.changed = self._state_now(), False
        data = marshal.dumps((self._state, self._checked, self.folders))
        draft = f"{self._path}.draft"
        try:
            fd = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
            try:
                write_all(fd, digest(_FORM.encode() + data).encode() + data)
            finally:
                os.close(fd)
            remove(self._path)  # ext4 would first flush a file that takes another's place
            os.rename(draft, self._path)
        except OSError:
            remove(draft)  # the next checkpoint is only slower
        self._loaded = _version(self._path)

    def _state_now(self) -> tuple[str, int]:
        """A restart may have lost what was not yet on the disk."""
        boot = read_if_possible(BOOT_ID, 64) or b""
        return boot.decode(), os.stat(self._store.objects).st_ctime_ns

    def _check(self) -> None:
        for path, (own, ref, _, _, _, _, names, below) in self.folders.items():
            if not self._is_whole(ref):
                self.folders[path] = (own, ref, 0, NEVER, *self.folders[path][4:6], names, below)
        self._checked, self.changed = time.time(), True

    def _is_whole(self, ref: str) -> bool:
        try:
            entries = self._store.tree(ref).values()
        except Damaged:
            return False
        held = (entry for entry in entries if entry.kind in (trees.FILE, trees.LINK))
        return self._store.has(ref) and all(self._store.has(e.ref, e.size) for e in held)


def _version(path: str) -> tuple[int, int] | None:
    try:
        info = os.stat(path)
    except FileNotFoundError:
        return None
    return info.st_ino, info.st_ctime_ns
