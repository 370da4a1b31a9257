"""SHA-256 of files, and a memory of earlier answers that keeps a start quick.

A remembered answer holds while the file has the same inode and ctime. Unlike an mtime, no program
can set a ctime. One can still change a mapped file without moving it, so the caller says which
files are out of every pen's reach.
"""

import errno
import hashlib
import marshal
import os
import stat
import time

from goosepen.base.files import read_bounded, write_atomically
from goosepen.policy.folders import Folders

VERSION = 1
MAX_BYTES = 8 << 30  # of one extension's files

_CHUNK = 1 << 18
_SETTLED = 2_000_000_000  # nanoseconds: a younger file can change again within its clock's step
_MAX_MEMORY = 64 << 20


class Digests:
    def __init__(self, subject: str, folders: Folders, *, afresh: bool) -> None:
        """With `afresh`, every file is read."""
        name = hashlib.sha256(os.fsencode(subject)).hexdigest()[:32]
        self._path = f"{folders.own_state}/digests/{name}"
        self._before, self.faithful = self._load()
        self._now: dict[tuple[int, ...], str] = {}
        self._were_faithful = set(self.faithful)
        self._afresh, self._room = afresh, MAX_BYTES

    def of(self, path: str, status: os.stat_result, *, safe: bool) -> str:
        key = _key(status)
        digest = self._before.get(key) if safe and not self._afresh else None
        if digest is None:
            settled = time.time_ns() - status.st_ctime_ns > _SETTLED
            digest, after = self._read(path)
            safe = safe and settled and after == key
        if safe:
            self._now[key] = digest
        return digest

    def save(self) -> None:
        if (self._now, self.faithful) != (self._before, self._were_faithful):
            try:
                write_atomically(self._path, marshal.dumps((VERSION, self._now, self.faithful)))
            except OSError:
                pass  # the next start only takes longer

    def _read(self, path: str) -> tuple[str, tuple[int, ...]]:
        fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        try:
            if not stat.S_ISREG(os.fstat(fd).st_mode):
                raise OSError(errno.EINVAL, "not a regular file", path)
            digest = hashlib.sha256()
            while chunk := os.read(fd, _CHUNK):
                digest.update(chunk)
                self._room -= len(chunk)
                if self._room < 0:
                    raise OSError(errno.EFBIG, f"past the limit of {MAX_BYTES >> 30} GiB", path)
            return digest.hexdigest(), _key(os.fstat(fd))
        finally:
            os.close(fd)

    def _load(self) -> tuple[dict[tuple[int, ...], str], set[str]]:
        try:
            version, digests, faithful = marshal.loads(read_bounded(self._path, _MAX_MEMORY))
            return (dict(digests), set(faithful)) if version == VERSION else ({}, set())
        except (OSError, ValueError, TypeError, EOFError):
            return {}, set()


def _key(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
