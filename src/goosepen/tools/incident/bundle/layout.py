"""Version 1 of the bundle: what its items are called, and the header before each."""

import hashlib
import os
import tarfile
from unicodedata import ucd_3_2_0

VERSION = 1
SUFFIX = ".tar.zst.age"
HEAD, MANIFEST = "bundle.json", "manifest.json"  # the first item, and the last
SOCKETS, PROCESSES, CHANGES = "sockets.json", "processes.json", "changes.json"
JOURNAL, VERSIONS, ROTATION = "goosepen/journal.jsonl", "versions.json", "rotation.json"
REVIEW = "review.json"

BLOCK = tarfile.BLOCKSIZE
CHUNK = 256 << 10  # small enough to stay in the processor's cache from reading to compressing
MOST_ITEMS = 60_000
LONGEST_NAME = 700  # bytes, which leaves room for the folder it is opened in on any system
_LONGEST_PART = 200
# With these, a shell's prompt or an editor would have git obey the suspect's repository.
_OF_GIT = (".git", "head")


def header(name: str, size: int, mtime: int) -> bytes:
    info = tarfile.TarInfo(name)
    info.size, info.mtime, info.mode = size, mtime, 0o600
    return info.tobuf(tarfile.GNU_FORMAT, "utf-8")


def name_for(folder: str, path: str) -> str:
    """Where a file with a name of the suspect's choosing goes."""
    name = "/".join([folder, *(_harmless(part) for part in path.split("/") if part)])
    return name if len(name.encode()) <= LONGEST_NAME else f"{folder}/%long/{_digest(path)}"


def is_safe(name: str) -> bool:
    parts = name.split("/")
    plain = name.isprintable() and len(name.encode()) <= LONGEST_NAME
    return plain and not any(part.lower() in ("", ".", "..", *_OF_GIT) for part in parts)


def _harmless(part: str) -> str:
    escaped = "".join(c if _is_plain(c) else _escape(c) for c in part)
    if part.lower() in (".", "..", *_OF_GIT):
        return _escape(part[0]) + part[1:]
    return escaped if len(escaped.encode()) <= _LONGEST_PART else f"{escaped[:32]}%{_digest(part)}"


def _is_plain(character: str) -> bool:
    """By an old Unicode, so that every Python that may read the bundle agrees."""
    return character.isprintable() and character != "%" and ucd_3_2_0.category(character) != "Cn"


def _escape(character: str) -> str:
    return "".join(f"%{byte:02X}" for byte in os.fsencode(character))


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:32]
