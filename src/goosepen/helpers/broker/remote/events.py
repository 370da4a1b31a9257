"""Server-sent events, as the HTML standard reads them. No I/O."""

from collections.abc import Iterator

_BOM = b"\xef\xbb\xbf"
_LONGEST_ID = 4096  # it goes back in a header


class Events:
    """One stream, over however many connections."""

    def __init__(self) -> None:
        self.last_id = b""
        self.retry: float | None = None  # seconds
        self.restart()

    def restart(self) -> None:
        """On a new connection. An event that the last one left unfinished never happened."""
        self._line, self._data = bytearray(), bytearray()
        self._kind, self._id = b"", self.last_id
        self._first, self._after_return = True, False

    @property
    def held(self) -> int:
        return len(self._line) + len(self._data)

    def feed(self, data: bytes) -> Iterator[bytes]:
        """The data of each `message` event that is now whole, unless it is blank."""
        skip = self._after_return and data.startswith(b"\n")
        self._after_return = data.endswith(b"\r")
        for piece in data[skip:].splitlines(keepends=True):
            self._line += piece.rstrip(b"\r\n")
            if piece.endswith((b"\r", b"\n")):
                line, self._line = bytes(self._line), bytearray()
                if self._first:
                    line, self._first = line.removeprefix(_BOM), False
                if line:
                    self._field(line)
                elif event := self._finish():
                    yield event

    def _field(self, line: bytes) -> None:
        name, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if name == b"data":
            self._data += value
            self._data += b"\n"
        elif name == b"event":
            self._kind = value[:64]
        elif name == b"id" and b"\0" not in value and len(value) <= _LONGEST_ID:
            self._id = value
        elif name == b"retry" and value.isdigit() and len(value) < 16:
            self.retry = int(value) / 1000

    def _finish(self) -> bytes:
        data, kind = bytes(self._data).strip(), self._kind
        self._data, self._kind, self.last_id = bytearray(), b"", self._id
        return data if kind in (b"", b"message") else b""
