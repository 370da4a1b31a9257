"""Reading objects from a repository that a pen could have forged.

Every object is checked against its name, so a loose file, a pack or an alternate can hide an object
but not change one. Replace refs and grafts are never looked at. Sizes and chains are bounded, and
no read can block, which a general git library does not promise.
"""

import hashlib
import os
import stat
import struct
import zlib
from bisect import bisect_left
from functools import lru_cache

from goosepen.base.files import read_if_possible
from goosepen.base.paths import entries

MAX_BYTES, MAX_CHAIN, MAX_PACKS, MAX_ALTERNATES = 8 << 20, 200, 1000, 10
_KINDS = {1: b"commit", 2: b"tree", 3: b"blob", 4: b"tag"}
_OFFSET_DELTA, _NAME_DELTA = 6, 7
_INDEX_HEAD = b"\xfftOc\0\0\0\2"
_NAMES_AT = len(_INDEX_HEAD) + 256 * 4
_BAD = (OSError, ValueError, IndexError, KeyError, OverflowError, struct.error, zlib.error)


def name_of(kind: bytes, content: bytes, like: str) -> str:
    """An object's name, by the hash that made the name `like`."""
    data = b"%b %d\0%b" % (kind, len(content), content)
    return hashlib.new("sha1" if len(like) == 40 else "sha256", data).hexdigest()


class Objects:
    def __init__(self, git_folder: str) -> None:
        own = f"{git_folder}/objects"
        alternates = (read_if_possible(f"{own}/info/alternates", 1 << 16) or b"").splitlines()
        others = (os.path.join(own, os.fsdecode(line)) for line in alternates[:MAX_ALTERNATES])
        self._folders = [own, *(folder for folder in others if "\0" not in folder)]
        found = (entry.path for folder in self._folders for entry in entries(f"{folder}/pack"))
        self._packs = [path[:-4] for path in found if path.endswith(".idx")][:MAX_PACKS]
        self._open: dict[str, int] = {}
        self._unpacked = lru_cache(256)(self._unpack)

    def close(self) -> None:
        while self._open:
            os.close(self._open.popitem()[1])

    def read(self, name: str) -> tuple[bytes, bytes] | None:
        """Its kind and content. None if it is missing, damaged or too large."""
        for place in (*self._packs, *self._folders):
            try:
                read = self._loose if place in self._folders else self._packed
                if (found := read(place, name)) and name_of(*found, name) == name:
                    return found
            except (*_BAD, RecursionError):
                continue
        return None

    def _loose(self, folder: str, name: str) -> tuple[bytes, bytes] | None:
        if (data := read_if_possible(f"{folder}/{name[:2]}/{name[2:]}", MAX_BYTES)) is None:
            return None
        head, _, content = zlib.decompressobj().decompress(data, MAX_BYTES).partition(b"\0")
        return head.partition(b" ")[0], content

    def _packed(self, pack: str, name: str) -> tuple[bytes, bytes] | None:
        offset = self._offset(pack, bytes.fromhex(name))
        return None if offset is None else self._unpacked(pack, offset, len(name) // 2)

    def _offset(self, pack: str, name: bytes) -> int | None:
        index, size = f"{pack}.idx", len(name)
        head = self._at(index, 0, _NAMES_AT)
        if not head.startswith(_INDEX_HEAD):
            return None
        counts = (0, *struct.unpack_from(">256I", head, len(_INDEX_HEAD)))

        def name_at(number: int) -> bytes:
            return self._at(index, _NAMES_AT + number * size, size)

        count = counts[-1]
        number = bisect_left(range(count), name, counts[name[0]], counts[name[0] + 1], key=name_at)
        if name_at(number) != name:
            return None
        offsets = _NAMES_AT + count * (size + 4)
        offset = int.from_bytes(self._at(index, offsets + number * 4, 4))
        if offset >> 31:
            return int.from_bytes(self._at(index, offsets + count * 4 + (offset - 2**31) * 8, 8))
        return offset

    def _unpack(self, pack: str, offset: int, name_size: int) -> tuple[bytes, bytes]:
        deltas: list[bytes] = []
        for _ in range(MAX_CHAIN):
            head = self._at(f"{pack}.pack", offset, 64)
            kind, at = head[0] >> 4 & 7, _number(head, 0)[1]
            base = None
            if kind == _OFFSET_DELTA:
                distance, at = head[at] & 127, at + 1
                while head[at - 1] & 128:
                    distance, at = (distance + 1) << 7 | head[at] & 127, at + 1
                base = offset - distance
            elif kind == _NAME_DELTA:
                base, at = self._offset(pack, head[at : at + name_size]), at + name_size
            content = self._inflate(f"{pack}.pack", offset + at)
            if base is None:
                for delta in reversed(deltas):
                    content = _patched(content, delta)
                return _KINDS[kind], content
            deltas.append(content)
            if sum(map(len, deltas)) > MAX_BYTES:
                break
            offset = base
        raise ValueError("too long a chain")

    def _inflate(self, path: str, offset: int) -> bytes:
        stream, content = zlib.decompressobj(), b""
        for at in range(offset, offset + MAX_BYTES, 8192):
            if len(content) >= MAX_BYTES or not (data := self._at(path, at, 8192)):
                break
            content += stream.decompress(data, MAX_BYTES)
            if stream.eof:
                return content
        raise ValueError("too large, or cut short")

    def _at(self, path: str, offset: int, size: int) -> bytes:
        if path not in self._open:
            if len(self._open) > 100:
                self.close()
            if not stat.S_ISREG(os.stat(path).st_mode):
                raise ValueError("not a regular file")
            self._open[path] = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        return os.pread(self._open[path], size, offset)


def _number(data: bytes, at: int) -> tuple[int, int]:
    """A number in groups of seven bits, and where it ends."""
    value = 0
    for shift in range(0, 70, 7):
        value, at = value | (data[at] & 127) << shift, at + 1
        if not data[at - 1] & 128:
            return value, at
    raise ValueError("too long a number")


def _patched(base: bytes, delta: bytes) -> bytes:
    at = _number(delta, _number(delta, 0)[1])[1]
    result = bytearray()
    while at < len(delta) and len(result) <= MAX_BYTES:
        code, at = delta[at], at + 1
        if code & 128:  # a copy; each low bit says whether one byte of its offset or size follows
            fields = bytearray(7)
            for bit in range(7):
                if code >> bit & 1:
                    fields[bit], at = delta[at], at + 1
            start, size = int.from_bytes(fields[:4], "little"), int.from_bytes(fields[4:], "little")
            result += base[start : start + (size or 0x10000)]
        else:
            result += delta[at : at + code]
            at += code
    return bytes(result)
