"""Writing a bundle in one pass. No plain text reaches the disk."""

import hashlib
import json
import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import zstandard

from goosepen.base.errors import Refused, reason
from goosepen.helpers.journal.lines import now
from goosepen.tools.incident.bundle import layout, sealing
from goosepen.tools.incident.bundle.layout import BLOCK, CHUNK

_MOST_INDEX_BYTES = 14 << 20
_SPARE_ITEMS = 5000  # for listings and records, when the suspect's files have used up the rest

Chunk = bytes | bytearray


class Unwritable(Exception):
    """Nothing more can go into the bundle. It is no OSError, so that no collector catches it."""


class Writer:
    """No signal may raise inside `calm`, so the archive stays well formed whatever is cut short."""

    def __init__(
        self, path: str, recipients: Sequence[Any], calm: AbstractContextManager[None]
    ) -> None:
        try:
            file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        except OSError as error:
            raise Refused(f"cannot make the bundle: {reason(error)}") from None
        self.path, self._calm, self._mtime = path, calm, int(time.time())
        self._sealer = sealing.seal(file, recipients)
        self._zstd = zstandard.ZstdCompressor(level=-20)
        self._waiting = bytearray()
        self._index: list[bytes] = []
        self._index_bytes = 0
        self._taken: set[int] = set()  # the hashes of names, which take less memory
        self._name, self._size, self._left, self._hash = "", 0, 0, hashlib.sha256()
        self._broken: Unwritable | None = None

    @property
    def is_crowded(self) -> bool:
        many = len(self._index) >= layout.MOST_ITEMS - _SPARE_ITEMS
        return many or self._index_bytes > _MOST_INDEX_BYTES

    @property
    def is_full(self) -> bool:
        """Only the bundle's own few records still fit."""
        return len(self._index) >= layout.MOST_ITEMS - _SPARE_ITEMS // 100

    def free_name(self, name: str) -> str:
        """A reader stops at a name that comes twice, and the suspect chooses most of them."""
        if hash(name) not in self._taken:
            return name
        return f"{name.partition('/')[0]}/%again/{len(self._taken)}"

    def add(self, name: str, size: int, chunks: Iterable[Chunk]) -> str | None:
        """Returns the hash; None if `chunks` ended early, and zeros stand for the rest."""
        try:
            with self._calm:
                self.end_item()  # a signal may have come just before the last one's end
                self._taken.add(hash(name := self.free_name(name)))
                self._put(layout.header(name, size, self._mtime))
                self._name, self._size, self._left = name, size, size
                self._hash = hashlib.sha256()
            for chunk in chunks:
                with self._calm:
                    self._put_content(chunk if len(chunk) <= self._left else chunk[: self._left])
        finally:
            with self._calm:
                digest = self.end_item()
        return digest

    def end_item(self) -> str | None:
        if not self._name or self._broken:
            return None
        padded = self._left
        while self._left:
            self._put_content(bytes(min(self._left, CHUNK)))
        self._put(bytes(-self._size % BLOCK))
        self._flush()
        digest = self._hash.hexdigest()
        entry = {"name": self._name, "size": self._size, "sha256": digest, "time": now()}
        self._index.append(json.dumps(entry | ({"padded": padded} if padded else {})).encode())
        self._index_bytes += len(self._index[-1])
        self._name = ""
        return None if padded else digest

    def close(self, facts: Mapping[str, object]) -> str:
        """Add the manifest, and wait for the disk. Returns the seal: the manifest's hash."""
        start = json.dumps({"version": layout.VERSION, "mtime": self._mtime, **facts}, indent=1)
        index, self._index = self._index, []

        def manifest() -> Iterator[bytes]:
            yield start.removesuffix("\n}").encode() + b',\n "items": ['
            for number, entry in enumerate(index):
                yield b",\n  "[number == 0 :] + entry
            yield b"\n ]\n}\n"

        seal = self.add(layout.MANIFEST, sum(map(len, manifest())), manifest())
        self._put(bytes(2 * BLOCK))
        self._flush()
        if self._sealer.finish() or not seal:
            raise self._failure()
        return seal

    def _put_content(self, chunk: Chunk) -> None:
        self._hash.update(chunk)
        self._left -= len(chunk)
        self._put(chunk)

    def _put(self, data: Chunk) -> None:
        if len(data) >= CHUNK:
            self._flush()
            self._send(data)
        else:
            self._waiting += data
            if len(self._waiting) >= CHUNK:
                self._flush()

    def _flush(self) -> None:
        data, self._waiting = self._waiting, bytearray()
        if data:
            self._send(data)

    def _send(self, data: Chunk) -> None:
        """As a frame of its own, which is quicker than a stream, and whole if nothing follows."""
        if self._broken:
            raise self._broken
        try:
            sealing.write_all(self._sealer.pipe, self._zstd.compress(data))
        except OSError:
            raise self._failure() from None

    def _failure(self) -> Unwritable:
        self._broken = Unwritable(f"cannot write {self.path}: {os.strerror(self._sealer.finish())}")
        return self._broken
