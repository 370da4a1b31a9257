"""Reading a bundle in one pass, and checking it on the way. Anyone may have made it.

Only what the writer writes is accepted, byte for byte. `tarfile` would also take links, devices
and headers of any size.
"""

import hashlib
import json
import os
import tarfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import IO, Any

import zstandard

from goosepen.base.errors import Refused, reason
from goosepen.helpers.journal.files import open_regular
from goosepen.tools.incident.bundle import layout, sealing
from goosepen.tools.incident.bundle.layout import BLOCK, CHUNK

INTACT, ALTERED, UNFINISHED = "intact", "altered", "unfinished"
MOST_LOADED = 32 << 20  # bytes of an item that is parsed
_WINDOW = 8 << 20
_AGE = b"age-encryption.org/"

Taker = Callable[[str, int, Iterator[bytes]], None]  # gets each item's name, size and content


@dataclass(frozen=True)
class Verdict:
    state: str
    detail: str
    items: int
    seal: str | None = None
    manifest: dict[str, Any] | None = None


class _Altered(Exception):
    pass


def read(
    path: str, identities: Sequence[Any], take: Taker | None = None, seal: str | None = None
) -> Verdict:
    try:
        file = open_regular(path)
    except OSError as error:
        raise Refused(f"cannot read {reason(error)}") from None
    if os.pread(file, len(_AGE), 0) != _AGE:
        os.close(file)
        raise Refused(f"{path} is not a bundle: it does not begin as an age file does")
    opener = sealing.unseal(file, identities)
    try:
        with open(opener.pipe, "rb", closefd=False) as pipe:
            unpacker = zstandard.ZstdDecompressor(max_window_size=_WINDOW)
            verdict = _Archive(unpacker.stream_reader(pipe, read_across_frames=True)).check(take)
    finally:
        status = opener.finish()
    if status == sealing.NOT_FOR_THIS_KEY:
        raise Refused(f"{path} is sealed to another key, or its header was changed; see --identity")
    if status and verdict.state != ALTERED:
        detail = "its encryption does not hold to the end: it was changed, or cut short"
        return Verdict(ALTERED, detail, verdict.items)
    if verdict.state == UNFINISHED and seal is not None:
        return replace(verdict, state=ALTERED, detail="it has no end, yet a seal says that it had")
    if verdict.seal and seal is not None and seal.strip().lower() != verdict.seal:
        return replace(verdict, state=ALTERED, detail="its seal is not the one given")
    return verdict


def load(data: bytes, name: str) -> Any:
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        raise Refused(f"{name} in the bundle is not JSON") from None


class _Archive:
    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._seen: dict[str, tuple[int, str]] = {}
        self._mtimes: set[int] = set()

    def check(self, take: Taker | None) -> Verdict:
        try:
            own = b""
            while found := self._header():
                own = self._item(*found, take)
            if self._exactly(BLOCK) != bytes(BLOCK) or self._stream.read(1):
                raise _Altered("something follows the end of the archive")
            return self._compared(own)
        except EOFError:
            detail = "the archive has no end: the capture crashed, so its items cannot be checked"
            return Verdict(UNFINISHED, detail, len(self._seen))
        except (_Altered, zstandard.ZstdError, tarfile.HeaderError) as error:
            return Verdict(ALTERED, str(error), len(self._seen))

    def _header(self) -> tuple[str, int] | None:
        if not any(raw := self._exactly(BLOCK)):
            return None
        info = _parsed(raw)
        name = info.name
        if info.type == tarfile.GNUTYPE_LONGNAME and 0 < info.size <= layout.LONGEST_NAME + 1:
            more = self._exactly(info.size + -info.size % BLOCK + BLOCK)
            name = more.partition(b"\0")[0].decode(errors="surrogateescape")
            raw, info = raw + more, _parsed(more[-BLOCK:])
        if not layout.is_safe(name) or name in self._seen or info.size < 0:
            raise _Altered(f"goosepen writes no such item as {name!r}")
        if raw != layout.header(name, info.size, int(info.mtime)):
            raise _Altered(f"{name} is not a plain file as goosepen writes one")
        if len(self._seen) > layout.MOST_ITEMS:
            raise _Altered(f"it has over {layout.MOST_ITEMS} items")
        if (name == layout.HEAD) == bool(self._seen):
            raise _Altered(f"it does not begin with {layout.HEAD}")
        self._mtimes.add(int(info.mtime))
        return name, info.size

    def _item(self, name: str, size: int, take: Taker | None) -> bytes:
        """Returns the content, if it is one of the bundle's own two."""
        digest, kept = hashlib.sha256(), bytearray()
        is_own = name in (layout.HEAD, layout.MANIFEST)
        if is_own and size > MOST_LOADED:
            raise _Altered(f"{name} is over {MOST_LOADED >> 20} MiB")

        def chunks() -> Iterator[bytes]:
            left = size
            while left:
                if not (chunk := self._stream.read(min(left, CHUNK))):
                    raise EOFError
                left -= len(chunk)
                digest.update(chunk)
                kept.extend(chunk if is_own else b"")
                yield chunk

        content = chunks()
        if take:
            take(name, size, content)
        for _ in content:
            pass
        if any(self._exactly(-size % BLOCK)):
            raise _Altered(f"something follows {name}")
        self._seen[name] = (size, digest.hexdigest())
        if name == layout.HEAD:
            _check_version(load(bytes(kept), name))
        return bytes(kept) if name == layout.MANIFEST else b""

    def _compared(self, last: bytes) -> Verdict:
        if not last:
            raise _Altered(f"it does not end with {layout.MANIFEST}")
        seal, seen = self._seen.pop(layout.MANIFEST)[1], self._seen
        try:
            manifest = load(last, layout.MANIFEST)
            listed = {item["name"]: (item["size"], item["sha256"]) for item in manifest["items"]}
            same_times = self._mtimes == {manifest["mtime"]}
        except (Refused, LookupError, TypeError):
            raise _Altered(f"{layout.MANIFEST} is damaged") from None
        for name in (*seen, *listed):
            if seen.get(name) != listed.get(name):
                how = "changed" if name in seen else "removed"
                raise _Altered(f"{name} was {how if name in listed else 'added'}")
        if not same_times or list(seen) != list(listed):
            raise _Altered("the order or the times of its items were changed")
        return Verdict(INTACT, "every item matches its hash", len(seen), seal, manifest)

    def _exactly(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (more := self._stream.read(size - len(data))):
                raise EOFError
            data += more
        return data


def _parsed(block: bytes) -> tarfile.TarInfo:
    return tarfile.TarInfo.frombuf(block, "utf-8", "surrogateescape")


def _check_version(head: object) -> None:
    if not isinstance(head, dict) or head.get("version") != layout.VERSION:
        raise Refused("the bundle is in a later format; upgrade goosepen to read it")
