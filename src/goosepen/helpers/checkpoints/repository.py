"""A git folder as a checkpoint holds it. Nothing is run, and the real folder is not read."""

import io
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property

from dulwich.index import read_index
from dulwich.object_format import SHA1, SHA256
from dulwich.objects import Commit, ObjectID, ShaFile, Tag
from dulwich.pack import Pack, PackData, load_pack_index

from goosepen.helpers import reftable
from goosepen.helpers.checkpoints import trees
from goosepen.helpers.checkpoints.store import Damaged, Store

_LARGEST_OBJECT, _LARGEST_FILE = 16 << 20, 256 << 20
_MOST_TAGS_IN_A_ROW = 10


class Repository:
    """What a pen has broken reads as absent."""

    def __init__(self, store: Store, checkpoint: str, folder: str) -> None:
        self._store, self._checkpoint, self._folder = store, checkpoint, folder
        self.exists = self._entry("HEAD") is not None and (
            self._entry("objects") is not None or self._entry("commondir") is not None
        )
        self.format = SHA256 if b"sha256" in self._read("config") else SHA1

    @cached_property
    def refs(self) -> dict[str, str]:
        """By name, HEAD among them. A value is an object's id, or `ref: ` and another name."""
        if not self.exists:
            return {}
        found = {"HEAD": self._line("HEAD")}
        for line in os.fsdecode(self._read("packed-refs")).splitlines():
            value, _, name = line.partition(" ")
            if name.startswith("refs/"):
                found[name] = value
        found |= {name: self._line(name) for name in self._files("refs") if ".lock" not in name}
        found |= {os.fsdecode(n): os.fsdecode(value) for n, value in self._tabled_refs() if value}
        return {n: value for n, value in found.items() if n == "HEAD" or n.startswith("refs/")}

    def commit(self, name: str) -> Commit | None:
        found = self._object(name)
        for _ in range(_MOST_TAGS_IN_A_ROW):
            if isinstance(found, Tag):
                found = self._object(found.object[1].decode())
        return found if isinstance(found, Commit) else None

    def has(self, name: str) -> bool:
        loose = self._entry(f"objects/{name[:2]}/{name[2:]}")
        return loose is not None or self._pack_with(name) is not None

    def staged(self) -> list[tuple[object, ...]] | bytes:
        """What the index means, without the file times that `git status` renews."""
        data = self._read("index")
        try:
            entries = read_index(io.BytesIO(data), self.format)
            return [(e.name, e.mode, e.sha, e.stage(), e.extended_flags) for e in entries]
        except Exception:  # dulwich has no one error for a broken file
            return data

    def _tabled_refs(self) -> Iterable[tuple[bytes, bytes]]:
        found: dict[bytes, bytes] = {}
        for name in os.fsdecode(self._read("reftable/tables.list")).split():  # the oldest first
            table = self._read(f"reftable/{name}")
            with suppress(ValueError):
                found |= reftable.refs(table)
        return found.items()

    def _object(self, name: str) -> ShaFile | None:
        try:
            if data := self._read(f"objects/{name[:2]}/{name[2:]}"):
                found = ShaFile.from_file(
                    io.BytesIO(data), object_format=self.format, max_size=_LARGEST_OBJECT
                )
            elif pack := self._pack_with(name):
                found = pack[ObjectID(name.encode())]
            else:
                return None
            if isinstance(found, Commit):
                found.commit_time + found.author_time  # raises unless it has both
            return found
        except Damaged:
            raise
        except Exception:
            return None

    def _pack_with(self, name: str) -> Pack | None:
        try:
            return next((pack for pack in self._packs if ObjectID(name.encode()) in pack), None)
        except Exception:
            return None

    @cached_property
    def _packs(self) -> list[Pack]:
        found = []
        for name in self._files("objects/pack"):
            index, data = self._entry(name), self._entry(name.removesuffix("idx") + "pack")
            if name.endswith(".idx") and index and data and data.kind == trees.FILE:
                try:
                    found.append(
                        Pack.from_objects(
                            PackData(f"{self._store.objects}/{data.ref}", self.format),
                            load_pack_index(f"{self._store.objects}/{index.ref}", self.format),
                        )
                    )
                except Exception:
                    continue
        return found

    def _entry(self, name: str) -> trees.Entry | None:
        return trees.look_up(self._store.tree, self._checkpoint, f"{self._folder}/{name}")

    def _read(self, name: str) -> bytes:
        entry = self._entry(name)
        if entry is None or entry.kind != trees.FILE or entry.size > _LARGEST_FILE:
            return b""
        return self._store.get(entry.ref)

    def _line(self, name: str) -> str:
        return os.fsdecode(self._read(name)[:1024]).strip()

    def _files(self, folder: str) -> Iterator[str]:
        below = trees.compare(self._store.tree, folder, None, self._entry(folder))
        return (change.path for change in below if change.new and change.new.kind == trees.FILE)
