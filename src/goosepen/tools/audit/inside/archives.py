"""The members of a wheel, an sdist or an npm tarball.

Each is written under a number, and no link is made, so no name in an archive decides where
anything goes.
"""

import io
import os
import posixpath
import stat
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import IO

from goosepen.base.errors import reason
from goosepen.tools.audit.findings import File, Finding, NotExamined, Place
from goosepen.tools.audit.inside import folders

MAX_BYTES = 512 << 20  # unpacked
MAX_MEMBERS = 50_000

ZIPS = (".whl", ".zip", ".egg", ".vsix", ".xpi", ".mcpb", ".dxt", ".pyz")
TARS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"BZ": "bz2", b"\xfd7": "lzma"}
_EXPANDS = "it expands past the limit of {} MiB"


@dataclass(frozen=True)
class _Member:
    name: str
    mode: int  # with the kind of file
    size: int  # as the archive claims
    open: Callable[[], IO[bytes] | None]
    link: str = ""
    capabilities: bytes = b""


class _TooLarge(Exception):
    pass


class _Expanding(io.RawIOBase):
    """A compressed file. The limit holds for its headers and padding too."""

    def __init__(self, location: str) -> None:
        with open(location, "rb") as file:
            library = _COMPRESSIONS.get(file.read(2), "io")
        self._stream: IO[bytes] = import_module(library).open(location, "rb")
        self._room = MAX_BYTES + 2048 * MAX_MEMBERS

    def read(self, size: int = -1) -> bytes:
        data = self._stream.read(size)
        self._room -= len(data)
        if self._room < 0:
            raise _TooLarge(_EXPANDS.format(MAX_BYTES >> 20))
        return data


def is_archive(name: str) -> bool:
    return name.lower().endswith(ZIPS + TARS)


def unpack(archive: File, into: str, *, dependencies: bool) -> list[File | NotExamined | Finding]:
    found: list[File | NotExamined | Finding] = []
    files: dict[str, File] = {}
    zipped, room = archive.path.lower().endswith(ZIPS), MAX_BYTES
    try:
        for count, member in enumerate((_of_zip if zipped else _of_tar)(archive.location)):
            room -= member.size
            if count >= MAX_MEMBERS:
                raise _TooLarge(f"it has more than the limit of {MAX_MEMBERS} members")
            if room < 0:
                raise _TooLarge(_EXPANDS.format(MAX_BYTES >> 20))
            path = posixpath.normpath("/" + member.name.replace("\\", "/")).lstrip("/")
            if _escapes(member.name):
                found.append(_escape(path, f"Its name, {member.name}, leads out of the folder."))
            if member.link and _escapes(posixpath.join(posixpath.dirname(path), member.link)):
                found.append(_escape(path, f"It is a link to {member.link}, outside the folder."))
            elif member.link and folders.is_renamed(path, member.link):
                found.append(NotExamined(path, "a link that gives another member its name"))
            if stat.S_ISREG(member.mode):
                while path in files:  # whichever an installer keeps, both are examined
                    folder, name = posixpath.split(path)
                    path = posixpath.join(folder, f"{count}+{name}")
                try:
                    files[path] = _written(member, path, f"{into}/{count}")
                except Exception as error:
                    found.append(NotExamined(path, f"cannot be unpacked: {reason(error)}"))
            elif not (stat.S_ISDIR(member.mode) or member.link):
                found.append(NotExamined(path, "not a regular file"))
    except _TooLarge as error:
        found.append(NotExamined(archive.path, f"{error}; the rest is left packed"))
    except Exception as error:  # each kind of compression has errors of its own
        found.append(NotExamined(archive.path, f"cannot be unpacked: {reason(error)}"))
    kept = list(files.values()) if zipped else _without_top(list(files.values()))
    return [*found, *(kept if dependencies else _without_dependencies(kept))]


def _written(member: _Member, path: str, location: str) -> File:
    """Both libraries end a member at the size that it claims."""
    source = member.open()
    assert source is not None
    with source, open(location, "xb") as target:
        while chunk := source.read(1 << 20):
            target.write(chunk)
    return File(path, location, os.path.getsize(location), member.mode, member.capabilities)


def _of_zip(location: str) -> Iterator[_Member]:
    with zipfile.ZipFile(location) as archive:
        for info in archive.infolist():
            # Installers write a member that is marked as a link as a plain file.
            kind = stat.S_IFDIR if info.is_dir() else stat.S_IFREG
            mode = kind | stat.S_IMODE(info.external_attr >> 16)
            yield _Member(info.filename, mode, info.file_size, partial(archive.open, info))


def _of_tar(location: str) -> Iterator[_Member]:
    # node-tar reads on past a single empty block, where tarfile would stop.
    with _Expanding(location) as raw, tarfile.open(None, "r|", raw, ignore_zeros=True) as archive:
        for info in archive:
            kind = stat.S_IFREG if info.isreg() else stat.S_IFDIR if info.isdir() else 0
            attribute = info.pax_headers.get("SCHILY.xattr.security.capability", "")
            yield _Member(
                info.name,
                kind | stat.S_IMODE(info.mode),
                max(info.size, 0),
                partial(archive.extractfile, info),
                info.linkname if info.issym() or info.islnk() else "",
                attribute.encode(errors="surrogateescape"),
            )
        if not archive.getmembers():
            raise ValueError("it has no members")


def _escapes(name: str) -> bool:
    return posixpath.normpath(name.replace("\\", "/")).partition("/")[0] in ("", "..")


def _escape(path: str, message: str) -> Finding:
    fix = "Do not unpack or install this archive."
    return Finding("archive-escape", "high", 22, message, Place(path), fix)


def _without_top(files: list[File]) -> list[File]:
    """`package/` or `name-1.0/`, which would make each version's paths differ."""
    tops = {file.path.partition("/")[:2] for file in files}
    if len(tops) != 1 or not tops.pop()[1]:
        return files
    return [replace(file, path=file.path.partition("/")[2]) for file in files]


def _without_dependencies(files: list[File]) -> Iterator[File | NotExamined]:
    skipped: dict[str, None] = {}
    for file in files:
        parts = file.path.split("/")[:-1]
        at = next((n for n, part in enumerate(parts) if folders.is_of_dependencies(part)), None)
        if at is None:
            yield file
        else:
            skipped["/".join(parts[: at + 1])] = None
    yield from (NotExamined(path, folders.SKIPPED) for path in skipped)
