"""What the last search found in each folder and file, kept for as long as that is unchanged.

The kernel moves a folder's change time when a name in it comes or goes, and a file's when it is
written, and no program can set that time. So one `lstat` tells whether a record still holds, and
every record is checked in that way at every start. A change within the last tick of a file system's
clock could be followed by another with the same time, so what is that fresh is never recorded.

The index holds names and offsets, and no secret. One of another version, or a damaged one, is
ignored, and the search then examines everything again.
"""

from __future__ import annotations

import marshal
import os
import time

from goosepen.base.files import read_bounded, read_if_possible, write_atomically
from goosepen.base.version import __version__

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

    from goosepen.policy.folders import Folders

    # A stamp, the subfolders to search, and how to take each file that may be a secret.
    Listing = tuple[int, tuple[str, ...], tuple[tuple[str, str], ...]]
    Edits = tuple[tuple[int, int, bytes], ...]  # each with its start, its end and its new bytes
    # A stamp, the kind of secret that the file is or "", its edits, and the paths that it names.
    Reading = tuple[int, str, Edits, tuple[str, ...]]

# How a folder is searched.
DOCUMENTS = "documents"  # for files that are secrets
SETTINGS = "settings"  # likewise, and every other file is examined
SHELL = "shell"  # likewise, as a shell's start-up file
PROGRAMS = "programs"  # as settings, but only its own files, and only those named like settings
# How a file is examined, beside SETTINGS and SHELL.
KEY = "key"  # whether it is a private key or a login
VALUES = "values"  # a start-up file that is there to hold secrets, so no plain value is kept
UNKNOWN = "unknown"  # an unlisted program's settings, which the least doubt hides
LAUNCHER = "launcher"  # only for the paths that it names
LINK = "link"  # among settings: it is followed, and then examined

MAX_FILE_BYTES = 512 * 1024
_VERSION = (1, __version__)  # raise the number with each change to what counts as a secret
_MAX_BYTES = 256 * 1024 * 1024
_TICK_NS = 2_000_000_000  # the coarsest clock, which is FAT's
_FRESH = -1
_WORTH_SAVING = 8  # fewer records are made again sooner than the index is written


class Index:
    def __init__(self, folders: Folders) -> None:
        self._settled = time.time_ns() - _TICK_NS
        self._listings: dict[str, dict[str, Listing]] = {}  # by how, and then by path
        self._readings: dict[str, dict[str, Reading]] = {}
        self._news = 0
        try:
            version, listings, readings = marshal.loads(read_bounded(_file(folders), _MAX_BYTES))
        except (OSError, EOFError, ValueError, TypeError):
            return
        if version == _VERSION:
            self._listings, self._readings = listings, readings

    def listings(self, how: str) -> dict[str, Listing]:
        """Each holds only if its stamp is still the folder's."""
        return self._listings.setdefault(how, {})

    def list_again(self, folder: str, how: str, info: os.stat_result) -> Listing:
        """`info` was taken before. Raises OSError if the folder cannot be listed."""
        from goosepen.policy.home import kinds

        below, files = kinds.listing(folder, how)
        paths = tuple(f"{folder}/{name}" for name in below)
        self.listings(how)[folder] = listing = (self._to_record(info), paths, files)
        return listing

    def reading(self, path: str, how: str) -> Reading:
        known = self._readings.setdefault(how, {}).get(path)
        if known is not None and known[0] == _stamp_at(path):
            return known
        return self._read(path, how)[0]

    def edited(self, path: str, how: str) -> bytes | None:
        """The file without its secrets, or None if that cannot be had."""
        data = read_if_possible(path, MAX_FILE_BYTES)
        reading = self._readings.get(how, {}).get(path)
        if reading is None or reading[0] != _stamp_at(path):  # the offsets may be another text's
            reading, data = self._read(path, how)
        if data is None or reading[1]:
            return None
        for start, end, new in reversed(reading[2]):
            data = data[:start] + new + data[end:]
        return data

    def to_save(self) -> bytes:
        """What `save` should be given; nothing if that would gain little."""
        if self._news < _WORTH_SAVING:
            return b""
        listings = {how: _still_there(table) for how, table in self._listings.items()}
        readings = {how: _still_there(table) for how, table in self._readings.items()}
        return marshal.dumps((_VERSION, listings, readings))

    def _read(self, path: str, how: str) -> tuple[Reading, bytes | None]:
        from goosepen.policy.home import kinds

        try:
            info = os.stat(path)
        except OSError:
            return (_FRESH, "", (), ()), None
        data = read_if_possible(path, MAX_FILE_BYTES)
        kind, edits, paths = kinds.examine(path, data, how)
        # It may have failed for a passing reason, such as a lack of descriptors.
        failed = data is None and info.st_size <= MAX_FILE_BYTES
        reading = (_FRESH if failed else self._to_record(info), kind, edits, paths)
        self._readings.setdefault(how, {})[path] = reading
        return reading, data

    def _to_record(self, info: os.stat_result) -> int:
        if info.st_ctime_ns > self._settled:
            return _FRESH
        self._news += 1
        return info.st_ctime_ns + info.st_ino


def save(folders: Folders, data: bytes) -> None:
    try:
        write_atomically(_file(folders), data)
    except OSError:
        pass  # the next start is slower, and as safe


def _still_there(table: Mapping[str, Listing | Reading]) -> dict[str, Listing | Reading]:
    return {path: record for path, record in table.items() if os.access(path, os.F_OK)}


def _file(folders: Folders) -> str:
    return f"{folders.own_state}/home-index"


def _stamp_at(path: str) -> int | None:
    try:
        info = os.stat(path)
    except OSError:
        return None
    return info.st_ctime_ns + info.st_ino
