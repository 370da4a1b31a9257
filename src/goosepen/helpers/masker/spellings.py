"""The ways in which a secret's value turns up in an extension's output, as bytes to look for."""

from __future__ import annotations

import binascii
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    Covers = dict[bytes, bytes]  # a spelling, and as many bytes to put in its place

SHORTEST = 6  # a shorter value would turn up in ordinary data
# Masking a part of one of these would break the protocol or rename tools, and hide nothing.
_COMMON = """
    jsonrpc method params result message content structuredContent description inputSchema
    outputSchema properties additionalProperties required string number integer boolean object
    default annotations resources resource_link mimeType prompts arguments assistant capabilities
    instructions protocolVersion serverInfo version listChanged nextCursor progressToken complete
    notifications resultType isError 2024-11-05 2025-03-26 2025-06-18 2025-11-25 2026-07-28
    password postgresql secret example localhost
"""
_ESCAPES = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"}
_ESCAPES |= {"\b": "\\b", "\f": "\\f"}
_UNRESERVED = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"
# What Python's quote, encodeURIComponent and URLSearchParams each leave as it is.
_LEFT_IN_URLS = (b"~", b"~/", b"~!*'()", b"*")
_URL_SAFE = bytes.maketrans(b"+/", b"-_")


def can_mask(value: str) -> bool:
    return len(value) >= SHORTEST and value not in _COMMON


def in_text(values: Iterable[str]) -> Covers:
    """As a program would print them."""
    covers: Covers = {}
    for value in filter(can_mask, values):
        data = os.fsencode(value)
        covers |= dict(_in_base64(data))
        for form in (data, *map(os.fsencode, _in_json(value)), *_in_urls(data)):
            covers[form] = b"*" * len(form)
    return covers


def in_messages(covers: Covers) -> Covers:
    """The same inside a JSON string, so that what was escaped once is now escaped twice."""
    found = {}
    for form, cover in covers.items():
        text = form.decode(errors="replace")
        for escaped in {_escaped(text, "").encode(), _escaped(text, _wide(text)).encode()}:
            found[escaped] = cover if escaped == form else b"*" * len(escaped)
    return found


def _in_json(value: str) -> set[str]:
    """As JavaScript, Python, PHP and Go write it."""
    narrow = _escaped(value, _wide(value))
    return {_escaped(value, ""), narrow, narrow.replace("/", "\\/"), _escaped(value, "<>&")}


def _wide(text: str) -> str:
    return "".join(character for character in text if character > "~")


def _escaped(text: str, by_number: str) -> str:
    def number(character: str) -> str:
        return "\\u" + character.encode("utf-16-be", "surrogatepass").hex(" ", 2).replace(
            " ", "\\u"
        )

    return "".join(_ESCAPES.get(c) or (number(c) if c < " " or c in by_number else c) for c in text)


def _in_urls(data: bytes) -> Iterator[bytes]:
    for left in _LEFT_IN_URLS if data.translate(None, _UNRESERVED) else ():
        for escape in (b"%%%02X", b"%%%02x"):
            form = b"".join(b"%c" % b if b in _UNRESERVED + left else escape % b for b in data)
            yield from (form, form.replace(b"%20", b"+"))


def _in_base64(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """At each of three offsets, the characters that depend on the value alone.

    The cover is base64 too, since a client refuses a file or an image that is not.
    """
    for offset in range(3):
        inner = slice((offset * 8 + 5) // 6, (offset + len(data)) * 8 // 6)
        form, cover = (
            binascii.b2a_base64(bytes(offset) + each)[inner] for each in (data, b"*" * len(data))
        )
        yield from ((form, cover), (form.translate(_URL_SAFE), cover))
