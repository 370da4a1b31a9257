"""Keeping git from taking a hold for an edit.

If git has a version in its index and the guard puts the user's back, git sees a modified file. A
rebase or a switch then refuses to start, and `commit -a` records the guard's doing. So the hold is
marked, in one of three ways:

- The file that came back: the index entry gets that file's times, inode and size, by which git
  knows an unchanged file. Any later save changes those, and git sees it as usual.
- No file came back: the entry gets git's "assume unchanged" bit. So it does if pre-commit has
  checked the file out, to set the unstaged edits aside. To bring any of those back it must check it
  out again, which git does in spite of the bit, but not for a file that it takes to be unchanged.
- The file came back but the commit lacks it: it is listed in `info/exclude`, so that git may
  overwrite it. That is only so while a pen runs, since nothing else would notice an edit to it.

The marks are listed in the project's state folder. One is taken away when its file changes, or when
the hold ends. The index is changed in place and without its lock, which a pen's git would fail on.
If git saves it in that moment, or keeps the entry in a split index, git shows the file as modified.
"""

import contextlib
import hashlib
import json
import os
import stat
import struct
from collections.abc import Callable, Iterator
from typing import BinaryIO

from goosepen.base.files import read_if_possible, write_atomically
from goosepen.base.paths import parent
from goosepen.helpers.guard import files
from goosepen.helpers.guard.indexes import listed, object_format
from goosepen.policy.hidden import MAX_INDEX_BYTES
from goosepen.policy.repositories import Checkout, checkout_of

VERSION = 1
# An index entry begins with ctime, mtime, device, inode, mode, owner, group and size.
_ENTRY = struct.Struct(">10I")
_MTIME, _INODE, _MODE, _SIZE = 2, 5, 6, 9
_ASSUME_UNCHANGED = 0x80  # in the byte after the object's name
_EXCLUDED = b"\n# goosepen holds the removal of this file\n/%b\n"

Key = list[int]  # an entry's mtime, inode and size
_BY_THE_BIT: Key = []  # git keeps the bit through a checkout, so such an entry is found by its path


class Marks:
    """Use it under the project's lock. Its methods raise OSError."""

    def __init__(self, project_state: str, project: str, writable: Callable[[str], bool]) -> None:
        self._path, self._project = f"{project_state}/{files.MARKS}", project
        self._writable = writable

    def cover_change(self, path: str, taken: os.stat_result, *, is_stashed: bool) -> None:
        """`taken` is the file that the guard has just moved away from `path`."""
        self.release(path)
        if (checkout := checkout_of(path)) and self._writable(f"{checkout.git_folder}/index"):
            with _opened(checkout) as index:
                if (at := index.find(_key(taken))) is None:
                    return
                if os.path.lexists(path) and not is_stashed:
                    now = _backdate(path, index.saved)
                    self._note(path, _key(now))
                    index.set_status(at, now)
                else:
                    self._note(path, _BY_THE_BIT)
                    index.assume_unchanged(at)

    def cover_ahead(self, path: str) -> None:
        """Before a file goes with none in its place, or a git that starts then would miss it."""
        self.release(path)
        if (checkout := checkout_of(path)) and self._writable(f"{checkout.git_folder}/index"):
            with _opened(checkout) as index:
                if (at := index.find(_key(os.lstat(path)))) is not None:
                    index.assume_unchanged(at)

    def cover_removal(self, path: str) -> None:
        self.release(path)
        self._note(path, None)
        self._set_exclusion(path, on=True)

    def release(self, path: str) -> None:
        """Let git see the file as it is."""
        marks = self._load()
        if (mark := marks.pop(os.path.relpath(path, self._project), None)) is None:
            return
        if mark["entry"] is None:
            self._set_exclusion(path, on=False)
        elif (checkout := checkout_of(path)) and self._writable(f"{checkout.git_folder}/index"):
            with contextlib.suppress(FileNotFoundError), _opened(checkout) as index:
                if mark["entry"] == _BY_THE_BIT:
                    index.stop_assuming(os.fsencode(os.path.relpath(path, checkout.tree)))
                elif (at := index.find(mark["entry"])) is not None:
                    index.invalidate(at)
        self._save(marks)

    def release_changed(self) -> None:
        for name, mark in self._load().items():
            path = os.path.normpath(os.path.join(self._project, name))
            if mark["file"] == _stamp(path):
                continue
            # The git that wrote the file may be about to save its index, with the bit still set.
            if mark["entry"] != _BY_THE_BIT or not _is_locked(path):
                self.release(path)

    def set_exclusions(self, *, on: bool) -> None:
        for name, mark in self._load().items():
            if mark["entry"] is None:
                self._set_exclusion(os.path.normpath(os.path.join(self._project, name)), on=on)

    def _set_exclusion(self, path: str, *, on: bool) -> None:
        checkout = checkout_of(path)
        if checkout and self._writable(exclude := f"{checkout.common}/info/exclude"):
            line = _exclusion(path, checkout)
            _edit(exclude, lambda text: text.replace(line, b"", 1) + (line if on else b""))

    def _note(self, path: str, entry: Key | None) -> None:
        mark = {"file": _stamp(path), "entry": entry}
        self._save({**self._load(), os.path.relpath(path, self._project): mark})

    def _load(self) -> dict[str, dict[str, Key | None]]:
        try:
            about = json.loads(read_if_possible(self._path, files.MAX_BYTES) or b"")
            return dict(about["marks"]) if about["version"] == VERSION else {}
        except (ValueError, KeyError, TypeError):
            return {}

    def _save(self, marks: dict[str, dict[str, Key | None]]) -> None:
        if marks:
            write_atomically(self._path, json.dumps({"version": VERSION, "marks": marks}).encode())
        else:
            os.unlink(self._path)


class _Index:
    """Entries are found by their first fields, which are alike in every version of the format."""

    def __init__(self, checkout: Checkout, file: BinaryIO) -> None:
        is_long = object_format(checkout.git_folder) == "sha256"
        self._hash = hashlib.sha256 if is_long else hashlib.sha1
        self._name_size = self._hash().digest_size
        self._file = file
        self._info = os.fstat(file.fileno())
        usable = stat.S_ISREG(self._info.st_mode) and self._info.st_nlink == 1
        usable = usable and self._info.st_size <= MAX_INDEX_BYTES
        self._data = bytearray(self._file.read(self._info.st_size) if usable else b"")
        self.saved = self._info.st_mtime_ns

    def find(self, key: Key) -> int | None:
        last = len(self._data) - _ENTRY.size - 2 * self._name_size - 2
        for found in _places(self._data, key[1].to_bytes(4)):
            if 12 <= (at := found - 4 * _INODE) <= last:
                fields = _ENTRY.unpack_from(self._data, at)
                if [fields[_MTIME], fields[_INODE], fields[_SIZE]] == key:
                    return at
        return None

    def set_status(self, at: int, info: os.stat_result) -> None:
        times = (*divmod(info.st_ctime_ns, 10**9), *divmod(info.st_mtime_ns, 10**9))
        mode = _ENTRY.unpack_from(self._data, at)[_MODE]
        fields = (*times, info.st_dev, info.st_ino, mode, info.st_uid, info.st_gid, info.st_size)
        _ENTRY.pack_into(self._data, at, *(field % 2**32 for field in fields))
        self._save(at)

    def assume_unchanged(self, at: int) -> None:
        self._data[at + _ENTRY.size + self._name_size] |= _ASSUME_UNCHANGED
        self._save(at)

    def stop_assuming(self, name: bytes) -> None:
        with contextlib.suppress(ValueError):  # git did not write it, and it is moved away
            for at, path, _, _, end in listed(bytes(self._data), self._name_size):
                if path == name and end:
                    self._data[at + _ENTRY.size + self._name_size] &= ~_ASSUME_UNCHANGED
                    self._save(at)
                    return

    def invalidate(self, at: int) -> None:
        """With no times and no size, git compares the content."""
        mode = _ENTRY.unpack_from(self._data, at)[_MODE]
        _ENTRY.pack_into(self._data, at, 0, 0, 0, 0, 0, 0, mode, 0, 0, 0)
        self._save(at)

    def _save(self, start: int) -> None:
        end = len(self._data) - self._name_size
        if any(self._data[end:]):  # with `index.skipHash` there is no checksum
            self._data[end:] = self._hash(self._data[:end]).digest()
        self._file.seek(start)
        self._file.write(self._data[start:])
        self._file.flush()
        # git distrusts the entries of files that are as new as the index, and must go on doing so.
        os.utime(self._file.fileno(), ns=(self._info.st_atime_ns, self.saved))


@contextlib.contextmanager
def _opened(checkout: Checkout) -> Iterator[_Index]:
    with open(files.open_file(f"{checkout.git_folder}/index", os.O_RDWR), "r+b") as file:
        yield _Index(checkout, file)


def _is_locked(path: str) -> bool:
    checkout = checkout_of(path)
    return checkout is not None and os.path.lexists(f"{checkout.git_folder}/index.lock")


def _places(data: bytearray, wanted: bytes) -> Iterator[int]:
    at = -1
    while (at := data.find(wanted, at + 1)) >= 0:
        yield at


def _backdate(path: str, index_saved: int) -> os.stat_result:
    """git compares the content of a file that is not older than the index."""
    folder, name = files.open_folder(parent(path)), os.path.basename(path)
    try:
        earlier = max(0, index_saved - 2 * 10**9)
        os.utime(name, ns=(earlier, earlier), dir_fd=folder, follow_symlinks=False)
        return os.lstat(name, dir_fd=folder)
    finally:
        os.close(folder)


def _key(info: os.stat_result) -> Key:
    return [field % 2**32 for field in (info.st_mtime_ns // 10**9, info.st_ino, info.st_size)]


def _stamp(path: str) -> Key | None:
    try:
        info = os.lstat(path)
    except OSError:
        return None
    return [info.st_ino, info.st_ctime_ns]


def _exclusion(path: str, checkout: Checkout) -> bytes:
    name = os.path.relpath(path, checkout.tree).replace("\n", "?")
    return _EXCLUDED % os.fsencode("".join(f"\\{c}" if c in "\\*[ " else c for c in name))


def _edit(path: str, change: Callable[[bytes], bytes]) -> None:
    old = files.read_at(path)
    if old is None or old.is_file:
        files.replace(path, files.regular(change(old.content if old else b""), old))
