"""Cutting a stream into lines, and telling what a line was for when it cannot be parsed."""

import io
import re
from collections.abc import Iterator

from goosepen.base.record import Record
from goosepen.helpers.broker import canonical, limits

_EDGE = 2048  # bytes; the id and the method are near one end of a message

_SCALAR = rb'(?:"(?:[^"\\]|\\.)*+"|[\w.+-]++)'
_MEMBER = re.compile(rb'"(\w++)"\s*+:\s*+(%b)' % _SCALAR)
_FIRST_MEMBERS = re.compile(rb'\{(?:\s*+"\w++"\s*+:\s*+%b\s*+[,}]?)*+' % _SCALAR)
_LAST_MEMBERS = re.compile(rb'(?:,\s*+"\w++"\s*+:\s*+%b\s*+){1,8}+\}\s*+\Z' % _SCALAR)
_OUTCOME = re.compile(rb'"(?:result|error)"\s*+:')


class Overlong(Record):
    """Comes twice: when a line passes the limit, and with a tail if it ever ends."""

    head: bytes
    tail: bytes | None = None


class Lines:
    def __init__(self) -> None:
        self._unread = io.BytesIO()  # gives up its bytes without a copy, as a bytearray cannot
        self._head: bytes | None = None  # of a line that is being thrown away

    def feed(self, data: bytes) -> Iterator[bytes | Overlong]:
        *ended, rest = data.split(b"\n") if b"\n" in data else (data,)
        for piece in ended:
            if self._unread.tell() or len(piece) > limits.MESSAGE_BYTES:
                yield from self._keep(piece)
                yield self._taken()
            else:
                yield piece
        if rest:
            yield from self._keep(rest)

    def _keep(self, piece: bytes) -> Iterator[Overlong]:
        self._unread.write(piece)
        if self._head is None and self._unread.tell() > limits.MESSAGE_BYTES:
            self._head = self._unread.getvalue()[:_EDGE]
            yield Overlong(self._head)
        if self._head is not None:
            tail, self._unread = self._unread.getvalue()[-_EDGE:], io.BytesIO()
            self._unread.write(tail)

    def _taken(self) -> bytes | Overlong:
        line, head = self._unread.getvalue(), self._head
        self._unread, self._head = io.BytesIO(), None
        return line if head is None else Overlong(head, line)


class Remains(Record):
    """A guess, used only to tell someone that they will get no answer. Nothing is passed on."""

    ids: tuple[object, ...]
    is_object: bool  # it starts as a message does, so it is not a line of a log
    has_method: bool
    has_outcome: bool


def remains(head: bytes, tail: bytes) -> Remains:
    head, tail = head[:_EDGE].strip(), tail[-_EDGE:]
    ends = (_FIRST_MEMBERS.search(head), _LAST_MEMBERS.search(tail))
    members = [member for end in ends if end for member in _MEMBER.findall(end[0])]
    ids = []
    for key, value in members:
        try:
            ids += [canonical.parse(value)] if key == b"id" else []
        except canonical.BadJson:
            continue
    is_protocol = b'"jsonrpc"' in head + tail or head.startswith((b'{"result"', b'"result"'))
    return Remains(
        tuple(dict.fromkeys(ids)),
        head.startswith(b"{"),
        any(key == b"method" for key, _ in members),
        is_protocol and bool(_OUTCOME.search(head) or _OUTCOME.search(tail)),
    )
