"""From two streams of bytes to checked JSON-RPC messages. Whatever is not one ends here.

Whoever was waiting for a message that is dropped gets an error in its place.
"""

from collections.abc import Iterable

from goosepen.helpers.broker import canonical, limits
from goosepen.helpers.broker.canonical import BadJson
from goosepen.helpers.broker.core import Core
from goosepen.helpers.broker.mcp import lines, messages
from goosepen.helpers.broker.mcp.messages import (
    INVALID_REQUEST,
    PARSE_ERROR,
    UNANSWERED,
    Invalid,
    Json,
)
from goosepen.helpers.broker.mcp.peer import Batch, Peer, Request

_BOM = b"\xef\xbb\xbf"
_ROUNDS = 4  # of the alarm in DOUBT_SECONDS, so that a later doubt is not cut short by an earlier


class Endpoint(Core):
    def __init__(self) -> None:
        super().__init__()
        self.client, self.server = Peer("client", self.to_client), Peer("server", self.to_server)
        self.takes_batches = False

    def receive(self, sender: Peer, message: Json) -> None:
        """May raise Invalid or BadJson, if it has changed nothing that an answer depends on."""
        raise NotImplementedError

    def awaited(self, sender: Peer, id: object) -> Request | None:
        """The request that `sender` would answer with this id."""
        return self.other(sender).awaiting(id)

    def all_awaited(self, sender: Peer) -> list[Request]:
        return [request for request in self.other(sender).requests.values() if request.sent]

    def give_up(self, sender: Peer, request: Request, why: str) -> None:
        text = f"the {sender.name}'s answer was dropped: {why}"
        self.other(sender).answer(request, messages.error(request.id, UNANSWERED, text))

    def other(self, peer: Peer) -> Peer:
        return self.server if peer is self.client else self.client

    def from_client(self, data: bytes) -> None:
        self._feed(self.client, data)

    def from_server(self, data: bytes) -> None:
        self._feed(self.server, data)

    def client_ended(self) -> None:
        self._feed(self.client, b"\n")

    def server_ended(self) -> None:
        self._feed(self.server, b"\n")
        super().server_ended()

    def report(self, sender: Peer, reason: str) -> None:
        if count := self.counted(sender):
            more = f" ({count} so far; not each is reported)" if count >= limits.REPORTS else ""
            self.tell("dropped", sender=sender.name, reason=reason + more)

    def counted(self, sender: Peer) -> int:
        """How many bad messages it has sent with this one, or 0 if this one is not to be told."""
        count = sender.bad_messages = sender.bad_messages + 1
        return count if count <= limits.REPORTS or count.bit_count() == 1 else 0

    def doubt(self, requests: Iterable[Request]) -> None:
        """Their answers may be what was dropped, or may yet come."""
        for request in requests:
            if not request.doubts and request.method != "subscriptions/listen":
                request.doubts = _ROUNDS
                self.alarm = limits.DOUBT_SECONDS / _ROUNDS

    def woken(self) -> None:
        for sender in (self.client, self.server):
            for request in self.all_awaited(sender):
                if request.doubts == 1:
                    self.give_up(sender, request, "it was not a proper message, and no other came")
                elif request.doubts:
                    request.doubts -= 1
                    self.alarm = limits.DOUBT_SECONDS / _ROUNDS

    def _feed(self, sender: Peer, data: bytes) -> None:
        for line in sender.lines.feed(data):
            if isinstance(line, bytes):
                self._line(sender, line.removeprefix(_BOM))
            elif line.tail is None:  # while it lasts, no answer can come
                self.report(sender, _too_long())
                self.doubt(self.all_awaited(sender))
            else:
                for request in self.all_awaited(sender):
                    request.doubts = 0
                self._unreadable(sender, line.head, line.tail, _too_long())

    def _line(self, sender: Peer, line: bytes) -> None:
        if not line or line.isspace():
            return
        try:
            if b"\r" in line and b"\r" in line.rstrip():  # some readers end a line there
                raise BadJson("it has a carriage return in it")
            value = canonical.parse(line)
        except BadJson as error:
            self.report(sender, str(error))
            self._unreadable(sender, line, line, str(error))
            return
        sender.large = line if len(line) > canonical.LARGE else b""
        if isinstance(value, list) and value:
            self._batch(sender, value)
        else:
            self._value(sender, value)
        sender.large = b""

    def _batch(self, sender: Peer, values: list[object]) -> None:
        if self.takes_batches and len(values) <= limits.BATCH:
            batch = sender.batch = Batch()
            for value in values:
                self._value(sender, value)
            sender.batch = None
            sender.release(batch)
            return
        why = f"only MCP 2025-03-26 has batches, and of at most {limits.BATCH} messages"
        self.report(sender, why)
        with_ids = [value for value in values if messages.member(value, "id") is not None]
        for each in with_ids[: limits.IN_FLIGHT] or [None]:
            self._invalid(sender, each, why)

    def _value(self, sender: Peer, value: object) -> None:
        try:
            try:
                self.receive(sender, messages.checked(value))
            except MemoryError:  # escapes can make it six times as long
                raise BadJson("it takes too much memory") from None
        except (Invalid, BadJson) as error:
            self.report(sender, str(error))
            self._invalid(sender, value, str(error))

    def _invalid(self, sender: Peer, value: object, why: str) -> None:
        members = value if isinstance(value, dict) else {}
        keys, id = {key.lower() for key in members}, members.get("id")
        if type(id) is float and id.is_integer() and "method" not in keys:
            id = int(id)
        if keys & {"result", "error"} or ("method" not in keys and "jsonrpc" in keys):
            if request := self.awaited(sender, id):
                self.give_up(sender, request, why)
                return
            if "jsonrpc" in keys and not messages.is_id(id):
                self.doubt(self.all_awaited(sender))
        if "method" in keys or not keys & {"result", "error"}:
            if sender is self.client or keys >= {"jsonrpc", "method", "id"}:
                self._reject(sender, id, INVALID_REQUEST, why)

    def _unreadable(self, sender: Peer, head: bytes, tail: bytes, why: str) -> None:
        left = lines.remains(head, tail)
        requests = {request for id in left.ids if (request := self.awaited(sender, id))}
        if left.has_outcome and left.is_object and requests and not left.has_method:
            for request in requests:
                self.give_up(sender, request, why)
            return
        if left.has_outcome:  # a log may quote an answer, before or after it is sent
            quoted = left.ids and not left.is_object
            self.doubt(requests if requests or quoted else self.all_awaited(sender))
        elif left.is_object and not left.has_method:
            self.doubt(requests)
        if sender is self.client and (left.has_method or not left.has_outcome):
            for id in left.ids or (None,):
                self._reject(sender, id, PARSE_ERROR, why)
        elif left.is_object and left.has_method:
            for id in left.ids:
                self._reject(sender, id, PARSE_ERROR, why)

    def _reject(self, sender: Peer, id: object, code: int, why: str) -> None:
        """With an id that is in use, the error would pass for the answer to that request."""
        usable = (messages.is_id(id) or type(id) is int) and id not in sender.requests
        reply = messages.error(id if usable else None, code, f"dropped a message: {why}")
        sender.deliver(reply, sender.batch)


def _too_long() -> str:
    return f"it is longer than {limits.MESSAGE_BYTES >> 20} MiB"
