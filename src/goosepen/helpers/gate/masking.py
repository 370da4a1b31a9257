"""Overwrites a secret that a server sends back. The length stays, and so does any framing.

What is held back, and where the output is cut, never depends on whether data resembles a value.
A pen can have a server quote its guesses, and would learn the value from that a byte at a time.
"""

from collections.abc import Iterable

SHORTEST = 8  # a shorter value would turn up in ordinary data, and masking it would do damage
_LENGTH_BYTES = {126: 2, 127: 8}  # that follow the second byte of a frame


class Mask:
    def __init__(self, values: Iterable[bytes] = ()) -> None:
        self._values = {value for value in values if len(value) >= SHORTEST}
        self._reach = max(map(len, self._values), default=1) - 1
        self._tail = b""  # that much of the end of the stream so far
        self._held = b""  # what has not been let out of it

    def __bool__(self) -> bool:
        return bool(self._values)

    def whole(self, data: bytes) -> bytes:
        masked = None
        for value in self._values:
            at = data.find(value)
            while at >= 0:
                masked = masked or bytearray(data)
                masked[at : at + len(value)] = b"*" * len(value)
                at = data.find(value, at + 1)
        return data if masked is None else bytes(masked)

    @property
    def withholds(self) -> bool:
        return bool(self._held)

    def stream(self, data: bytes, *, more: bool = False) -> bytes:
        """The next part of a stream.

        With `more`, the end waits for the rest, so that no value slips through. No value has a line
        break, so what comes before one never waits. Without `more`, all is let out.
        """
        if not self._values:
            return data
        seen = self._tail + data
        masked = self.whole(seen)[len(self._tail) - len(self._held) :]
        if b"*" in self._held:  # the end of one value may also be the start of another
            again = zip(self._held, masked, strict=False)
            masked = bytes(a if a == ord("*") else b for a, b in again) + masked[len(self._held) :]
        cut = max(len(masked) - self._reach, masked.rfind(b"\n") + 1) if more else len(masked)
        self._tail, self._held = seen[-self._reach :], masked[cut:]
        return masked[:cut]


class Frames:
    """Masks what a WebSocket's server sends. A frame's length says whether more is to come."""

    def __init__(self, mask: Mask) -> None:
        self._mask, self._head, self._left = mask, b"", 0

    def stream(self, data: bytes) -> bytes:
        at = 0
        while at < len(data):
            if self._left:
                taken = min(self._left, len(data) - at)
                at, self._left = at + taken, self._left - taken
                continue
            head = self._head = self._head + data[at : at + 1]
            at += 1
            if len(head) >= 2 and len(head) == 2 + _LENGTH_BYTES.get(head[1], 0):
                self._head, self._left = b"", int.from_bytes(head[2:] or head[1:])
        return self._mask.stream(data, more=bool(data and self._left))
