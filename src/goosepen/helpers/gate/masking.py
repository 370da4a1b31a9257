"""Overwrites a secret that a server sends back. The length stays, and so does any framing.

What is held back, and where the output is cut, never depends on whether data resembles a value.
A pen can have a server quote its guesses, and would learn the value from that a byte at a time.
"""

from collections.abc import Iterable

SHORTEST = 8  # a shorter value would turn up in ordinary data, and masking it would do damage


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

    def stream(self, data: bytes, *, more: bool = False) -> bytes:
        """The next part of a stream.

        With `more`, the rest is sure to follow, so the end waits for it and no value slips through.
        Without, all is let out, and of a value that is split here only the rest can be masked.
        """
        if not self._values:
            return data
        seen = self._tail + data
        masked = self.whole(seen)[len(self._tail) - len(self._held) :]
        if b"*" in self._held:  # the end of one value may also be the start of another
            again = zip(self._held, masked, strict=False)
            masked = bytes(a if a == ord("*") else b for a, b in again) + masked[len(self._held) :]
        cut = max(len(masked) - self._reach, 0) if more else len(masked)
        self._tail, self._held = seen[-self._reach :], masked[cut:]
        return masked[:cut]
