"""The one format of the messages between goosepen's processes.

A message is one line of ASCII: a JSON array that holds its kind and then its values. If descriptors
come with it, their number stands before the array. Bytes, sets and records are written as objects
with a tag, and a record leaves out the fields that have their defaults.

Reading a message runs no code and builds only data, so it is safe whoever wrote it. The reader must
still check each value, since a helper may have been taken over.

This uses the accelerator of `json` directly, because importing `json` also imports `re`.
"""

from __future__ import annotations

import _json
import _socket
import os
import sys

from goosepen.base.record import KINDS, Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    Message = tuple[str, list[Any], list[int]]  # its kind, its values and its descriptors

LONGEST = 64 << 20  # bytes
_TAG = "\0"  # no path and no variable has this name
_MOST_DESCRIPTORS = 512  # macOS leaves open those that there is no room for


def dumps(value: object) -> str:
    return "".join(_encode(value, 0))


def loads(text: str, *, trusted: bool = False) -> Any:
    """Raises ValueError. Only a `trusted` text can have the module of a record imported."""
    try:
        value, end = (_scan_trusted if trusted else _scan)(text, 0)
    except Exception:  # the accelerator raises what `json` would translate
        raise ValueError("not a message") from None
    if end != len(text):
        raise ValueError("not a message")
    return value


def frame(kind: str, *values: object, descriptors: int = 0) -> bytes:
    return f"{descriptors or ''}{dumps([kind, *values])}\n".encode()


class Reader:
    """Cuts a stream into messages."""

    def __init__(self, longest: int = LONGEST, *, trusted: bool = False) -> None:
        self._longest, self._trusted = longest, trusted
        self._unread = bytearray()
        self._descriptors: list[int] = []

    def feed(self, data: bytes, descriptors: Sequence[int] = ()) -> list[Message]:
        """Raises ValueError for anything that `frame` would not have written."""
        self._descriptors += descriptors
        self._unread += data
        lines = []
        if b"\n" in data:
            *lines, self._unread = self._unread.split(b"\n")
        if any(len(line) > self._longest for line in (*lines, self._unread)):
            raise ValueError("a line is too long")
        return [self._parse(line.decode("ascii")) for line in lines]

    def _parse(self, line: str) -> Message:
        start = line.find("[", 0, 4)
        count, message = int(line[:start] or 0), loads(line[start:], trusted=self._trusted)
        if start < 0 or not message or type(message[0]) is not str:
            raise ValueError("not a message")
        if not 0 <= count <= len(self._descriptors):
            raise ValueError("its descriptors are missing")
        taken, self._descriptors = self._descriptors[:count], self._descriptors[count:]
        return message[0], message[1:], taken


class Channel:
    """A line to another process, usually one with more rights. Its calls wait."""

    def __init__(self, fd: int, *, trusted: bool = True) -> None:
        self.socket, self._reader = _socket.socket(fileno=fd), Reader(trusted=trusted)
        self.waiting: list[Message] = []  # read already, so that a poll does not show them

    def fileno(self) -> int:
        return self.socket.fileno()

    def send(self, kind: str, *values: object, fds: Sequence[int] = ()) -> bool:
        """Returns whether the other side is still there."""
        data = frame(kind, *values, descriptors=len(fds))
        try:
            if fds:
                data = data[send(self.socket, data, fds) :]
            while data:
                data = data[os.write(self.fileno(), data) :]
        except OSError:
            return False
        return True

    def receive(self) -> Message:
        """Once the other side has gone, the kind is empty."""
        while not self.waiting:
            data, fds = receive(self.socket)
            if not data:
                return "", [], []
            self.waiting += self._reader.feed(data, fds)
        return self.waiting.pop(0)


def pair() -> tuple[int, int]:
    first, second = _socket.socketpair()
    return first.detach(), second.detach()


def ask_for_line(monitor: Channel, kind: str, *values: object) -> Channel:
    """Make a request, and return a line to the process that the monitor starts for it."""
    ours, theirs = (Channel(fd) for fd in pair())
    monitor.send(kind, *values, fds=[theirs.fileno()])
    if sys.platform == "darwin":  # it may shut a socket that is closed while on its way
        import time

        time.sleep(0.05)
    theirs.socket.close()
    return ours


def send(socket: _socket.socket, data: bytes, fds: Sequence[int], flags: int = 0) -> int:
    packed = b"".join(fd.to_bytes(4, sys.byteorder) for fd in fds)
    rights = [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, packed)] if fds else []
    return socket.sendmsg([data], rights, flags)


def receive(socket: _socket.socket, size: int = 1 << 18) -> tuple[bytes, list[int]]:
    """Some bytes, and the descriptors that came with them. No bytes is the end."""
    try:
        data, rights, _, _ = socket.recvmsg(size, _socket.CMSG_SPACE(4 * _MOST_DESCRIPTORS))
    except ConnectionError:
        return b"", []
    fds = [fd for _, _, packed in rights for fd in memoryview(packed).cast("i")]
    for fd in fds:
        os.set_inheritable(fd, False)
    return data, fds


def _tagged(value: object) -> dict[str, object]:
    if isinstance(value, Record):
        return {_TAG: value._kind, **value.to_fields()}
    if isinstance(value, bytes):
        return {_TAG: "bytes", "text": value.decode("latin-1")}
    if isinstance(value, frozenset):
        return {_TAG: "set", "items": list(value)}
    raise TypeError(f"a message cannot hold a {type(value).__name__}")


def _built(fields: dict[str, Any]) -> Any:
    if _TAG not in fields:
        return fields
    kind = fields.pop(_TAG)
    if kind == "bytes":
        return fields["text"].encode("latin-1")
    for name, value in fields.items():
        if type(value) is list:
            fields[name] = _frozen(value)
    return frozenset(fields["items"]) if kind == "set" else KINDS[kind].from_fields(fields)


def _imported_and_built(fields: dict[str, Any]) -> Any:
    if (kind := fields.get(_TAG, "")) not in KINDS and kind.startswith("goosepen."):
        __import__(kind.partition(":")[0])
    return _built(fields)


def _frozen(items: list[Any]) -> tuple[Any, ...]:
    return tuple([_frozen(item) if type(item) is list else item for item in items])


def _scanner(object_hook: object) -> Any:
    numbers = {"parse_float": float, "parse_int": int, "parse_constant": float}
    hooks = {"object_hook": object_hook, "object_pairs_hook": None}
    return _json.make_scanner(type("Settings", (), {"strict": True, **numbers, **hooks}))  # type: ignore[arg-type]


_scan, _scan_trusted = _scanner(_built), _scanner(_imported_and_built)
_encode = _json.make_encoder(
    None, _tagged, _json.encode_basestring_ascii, None, ":", ",", False, False, True
)
