"""Overwrites a secret that a server sends back. The length stays.

What is held back, and where the output is cut, never depends on whether data resembles a value.
A pen can have a server quote its guesses, and would learn the value from that a byte at a time.
"""

from collections.abc import Collection, Iterable

SHORTEST = 8  # a shorter value would turn up in ordinary data, and masking it would do damage
_LENGTH_BYTES = {126: 2, 127: 8}  # that follow the second byte of a frame
_FINAL, _OPCODE, _CONTROL = 0x80, 0x0F, 0x08  # in its first byte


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
    """Masks what a WebSocket's server sends. A frame's head says whether more is to come.

    A value may lie across the fragments of a message, so the end of each waits for the next. Such
    a message is therefore cut into fragments anew, and a ping between them never waits.
    """

    def __init__(self, values: Collection[bytes]) -> None:
        self._of_messages, self._of_controls = Mask(values), Mask(values)
        self._head = b""  # as much of the next one as has come
        self._flags = self._left = 0  # this frame's first byte, and the length of what is to come
        self._is_fragment = False

    def stream(self, data: bytes) -> bytes:
        parts, at = [], 0
        while at < len(data):
            if not self._left:
                head = self._head = self._head + data[at : at + 1]
                at += 1
                if len(head) < 2 or len(head) < 2 + _LENGTH_BYTES.get(head[1], 0):
                    continue
                self._head, self._left = b"", int.from_bytes(head[2:] or head[1:])
                self._flags = head[0]
                self._is_fragment = not (self._flags & _FINAL and self._flags & _OPCODE)
                if not self._is_fragment:
                    parts.append(head)
            payload = data[at : at + self._left]
            at, self._left = at + len(payload), self._left - len(payload)
            parts.append(self._masked(payload))
        return b"".join(parts)

    def _masked(self, payload: bytes) -> bytes:
        more = bool(self._left) or not self._flags & _FINAL
        mask = self._of_controls if self._flags & _CONTROL else self._of_messages
        masked = mask.stream(payload, more=more)
        if not self._is_fragment:
            return masked
        flags = self._flags & ~_FINAL if more else self._flags
        self._flags &= _FINAL  # only a message's first fragment has its opcode
        return _frame(flags, masked)


def _frame(flags: int, payload: bytes) -> bytes:
    if (size := len(payload)) < 126:
        return bytes((flags, size)) + payload
    mark = 126 if size < 1 << 16 else 127
    return bytes((flags, mark)) + size.to_bytes(_LENGTH_BYTES[mark]) + payload
