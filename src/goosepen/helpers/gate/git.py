"""What a push would change, which git states at the start of its request's body.

The body is a list of lines, each with its length in four hexadecimal digits before it. `0000` ends
the list, and the objects follow. See gitprotocol-pack(5). Anything unexpected is `Unreadable`.
"""

import json
import re
import zlib
from dataclasses import dataclass

from goosepen.helpers.gate import limits
from goosepen.policy.scopes import Update

_ID = rb"(?:[0-9a-f]{40}|[0-9a-f]{64})"
_COMMAND = re.compile(rb"%b (%b) (refs/[^\x00-\x20\x7f~^:?*\[\\]+)(?:\0([ -~]*))?\n?" % (_ID, _ID))
_SHALLOW = re.compile(rb"shallow %b\n?" % _ID)
_ODD_REF = re.compile(rb"\.\.|/[./]|[./]$")  # could lead out of the branch's folder
_LENGTH = re.compile(rb"[0-9a-f]{4}")
_END, _LONGEST_LINE = b"0000", 65520


class Unreadable(Exception):
    """Says why, and quotes nothing."""


@dataclass(frozen=True)
class Push:
    updates: tuple[Update, ...]
    capabilities: frozenset[bytes]


def decoded(body: bytes, encoding: bytes) -> bytes:
    """As much of it as has come."""
    if encoding in (b"", b"identity"):
        return body
    if encoding not in (b"gzip", b"x-gzip"):
        raise Unreadable("its body is compressed in a way that the gate cannot read")
    try:
        return zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(body, limits.CHECKED_BYTES)
    except zlib.error:
        raise Unreadable("its body is not well-formed gzip") from None


def push(body: bytes) -> Push | None:
    """None until the whole list has come."""
    updates, at = [], 0
    capabilities: set[bytes] = set()
    while (length := body[at : at + 4]) != _END:
        if len(length) < 4:
            return None
        if not _LENGTH.fullmatch(length) or not 4 < (size := int(length, 16)) <= _LONGEST_LINE:
            raise Unreadable("this push is not well-formed")
        line, at = body[at + 4 : at + size], at + size
        if at > len(body):
            return None
        if line.startswith(b"push-cert"):
            raise Unreadable("the gate cannot check a signed push")
        if (command := _COMMAND.fullmatch(line)) and not _ODD_REF.search(command[2]):
            updates.append(Update(command[2].decode("latin-1"), not command[1].strip(b"0")))
            capabilities.update((command[3] or b"").split())
        elif not _SHALLOW.fullmatch(line):
            raise Unreadable("this push is not well-formed")
    if any(b"push-options" in each for each in capabilities):
        raise Unreadable("this push has options, with which a server may merge it elsewhere")
    return Push(tuple(updates), frozenset(capabilities))


def only_downloads(batch: bytes) -> bool:
    """Of an LFS batch. Some servers take a key in any case, and the last of two."""
    try:
        pairs = json.loads(batch, object_pairs_hook=tuple)
    except (ValueError, RecursionError):
        return False
    if not isinstance(pairs, tuple):
        return False
    return [value for key, value in pairs if key.casefold() == "operation"] == ["download"]


def rejection(refused: Push, reason: str) -> bytes:
    """An answer that git shows beside each branch. Of a 403 it would show only the number."""
    refs = (update.ref.encode("latin-1")[:1024] for update in refused.updates)
    lines = [b"unpack ok\n", *(b"ng %b %b\n" % (ref, reason.encode()) for ref in refs)]
    body = b"".join(map(_line, lines)) + _END
    if refused.capabilities & {b"side-band", b"side-band-64k"}:
        body = b"".join(_line(b"\1" + body[at : at + 990]) for at in range(0, len(body), 990))
        body += _END
    return (
        b"HTTP/1.1 200 OK\r\nContent-Type: application/x-git-receive-pack-result\r\n"
        b"Content-Length: %d\r\nConnection: close\r\n\r\n%b" % (len(body), body)
    )


def _line(data: bytes) -> bytes:
    return b"%04x%b" % (len(data) + 4, data)
