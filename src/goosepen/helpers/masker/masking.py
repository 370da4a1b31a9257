"""Overwriting secrets in a stream. Lengths stay, and JSON stays valid.

Where the output is cut never depends on whether data resembles a value: a model that can have its
guesses quoted would learn the value from that, a byte at a time.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from goosepen.helpers.masker.spellings import Covers

LONGEST_TEXT_LINE = 64 * 1024  # a longer one is let out in pieces
_PAIR = b"\1\2"  # in place of an escaped quote or backslash; JSON has no such bytes
# The client matches these with what it sent.
_ID = b'{"jsonrpc":"2.0","id":'
_IDS = (b"\n" + _ID, b"\n[" + _ID, b"}," + _ID)  # alone, and in a batch
_NEWS = b'\n{"jsonrpc":"2.0","method":"notifications/'
_IDS_IN_NEWS = (b'"progressToken":', b'"requestId":')
_LOOK_BACK = 1024


class Text:
    """For stderr."""

    def __init__(self, covers: Covers) -> None:
        self._covers = covers
        self._reach = max(map(len, covers), default=1) - 1
        self._seen = b""  # the end of the stream so far, as it came
        self._held = bytearray()  # what has not been let out of it, masked

    def whole(self, data: bytes) -> bytes:
        return bytes(_covered(data, bytearray(data), self._covers))

    def feed(self, data: bytes) -> list[bytes]:
        """Empty data is the end."""
        seen, gone = self._seen + data, len(self._seen) - len(self._held)
        masked = _covered(seen, bytearray(gone) + self._held + data, self._covers)[gone:]
        cut = masked.rfind(b"\n") + 1 if data else len(masked)
        if len(masked) - cut > LONGEST_TEXT_LINE + self._reach:
            cut = len(masked) - self._reach
        self._held = masked[cut:]
        self._seen = seen[max(len(seen) - len(self._held) - self._reach, 0) :]
        return [bytes(masked[:cut])]


class Messages:
    """For the broker's output: one message on a line, with no spaces between its values."""

    def __init__(self, covers: Covers) -> None:
        self._covers = covers
        self._reach = max(map(len, covers), default=1) - 1
        self._held: list[bytes] = []
        self._tail = b""  # of what is held
        self._found = False  # in what is held, which is searched while the rest is on its way

    def feed(self, data: bytes) -> list[bytes]:
        """Half a message is never let out."""
        done = []
        if cut := data.rfind(b"\n") + 1:
            self._hold(data[:cut])
            done = [self.whole(b"".join(self._held))] if self._found else self._held
            self._held, self._tail, self._found = [], b"", False
        if cut < len(data):
            self._hold(data[cut:])
        return done

    def _hold(self, piece: bytes) -> None:
        self._held.append(piece)
        seen = self._tail + piece
        self._found = self._found or any(map(seen.__contains__, self._covers))
        self._tail = seen[max(len(seen) - self._reach, 0) :]

    def whole(self, lines: bytes) -> bytes:
        if not (found := [form for form in self._covers if form in lines]):
            return lines
        # With these out of the way, each quote opens or closes a string.
        bare, masked = lines.replace(b"\\\\", _PAIR).replace(b'\\"', _PAIR), bytearray(lines)
        for form in found:
            quotes = counted = 0
            for start in _places(form, lines):
                quotes, counted = quotes + bare.count(b'"', counted, start), start
                end = start + len(form)
                if b'"' in bare[start:end] or _is_id(bare, start):
                    continue
                if quotes % 2:
                    first, last = _between_escapes(bare, start, end)
                    whole = (first, last) == (start, end)
                    masked[first:last] = self._covers[form] if whole else b"*" * (last - first)
                elif form.isdigit():
                    masked[start:end] = b"9" * len(form)
        return bytes(masked)


class Frames:
    """The same for native messaging, where each message comes after four bytes of length."""

    def __init__(self, covers: Covers) -> None:
        self._messages, self._held = Messages(covers), bytearray()

    def feed(self, data: bytes) -> list[bytes]:
        held, done = self._held, []
        held += data
        while (end := 4 + int.from_bytes(held[:4], sys.byteorder)) <= len(held):
            done += [bytes(held[:4]), self._messages.whole(bytes(held[4:end]))]
            del held[:end]
        return [b"".join(done)]


def _covered(data: bytes, masked: bytearray, covers: Covers) -> bytearray:
    for form, cover in covers.items():
        for start in _places(form, data):
            masked[start : start + len(form)] = cover
    return masked


def _places(form: bytes, data: bytes) -> Iterator[int]:
    at = -1
    while (at := data.find(form, at + 1)) >= 0:
        yield at


def _is_id(bare: bytes, at: int) -> bool:
    before = bare[at - _LOOK_BACK : at] if at > _LOOK_BACK else b"\n" + bare[:at]
    key, colon, value = before.rpartition(b'":')
    keys = _IDS_IN_NEWS if key.startswith(_NEWS, max(key.rfind(b"\n"), 0)) else _IDS
    return (key + colon).endswith(keys) and b'"' not in value[1:] and value[:1] != b"["


def _between_escapes(bare: bytes, start: int, end: int) -> tuple[int, int]:
    """The part of a stretch that cuts no escape in two."""
    while start < end and _is_in_escape(bare, start):
        start += 1
    while start < end and _is_in_escape(bare, end):
        end -= 1
    return start, end


def _is_in_escape(bare: bytes, at: int) -> bool:
    return bare[at - 1] in b"\\\1" or b"\\u" in bare[max(at - 5, 0) : at]
