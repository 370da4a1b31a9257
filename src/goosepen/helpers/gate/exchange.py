"""One HTTP request and its response. Bytes go in, and what comes out was framed by the gate."""

from collections.abc import Callable

import h11

from goosepen.helpers.gate import limits
from goosepen.helpers.gate.heads import Head, Headers
from goosepen.helpers.gate.masking import Mask
from goosepen.helpers.gate.refusal import Failure, Malformed


class Exchange:
    """For both `from_` methods, no bytes means that the sender has finished."""

    def __init__(
        self, head: Head, mask: Mask, hear: Callable[[int, Headers], None] | None = None
    ) -> None:
        self._hear = hear  # told the response's status and headers before the client is
        self._client, self._method, self._mask = head.parser, head.method, mask
        self._server = h11.Connection(h11.CLIENT, limits.HEAD_BYTES)
        self.requested = False  # all of the request has gone by
        self.heard = False  # the server has sent something
        self.answering = False  # some of the response has gone by
        self.answered = False  # all of it has
        self.switched = False  # to another protocol, such as WebSocket
        # How much of the response's body is still to come, if it may go by unseen. Whoever
        # passes it on directly must be done with `from_server`.
        self.verbatim = 0
        self.is_websocket = False
        self._sized = self._chunked = False  # how the response's body is framed
        self._body: list[bytes] = []  # of one read, to be masked together
        self._promised = False  # the framing says that more of the body follows

    def start(self, path: bytes, headers: Headers) -> bytes:
        request = h11.Request(method=self._method, target=path, headers=headers)
        return (self._server.send(request) or b"") + self._request_body()

    def from_client(self, data: bytes) -> bytes:
        if data:
            self._client.receive_data(data)
        elif not self.requested:
            raise ConnectionAbortedError
        return self._request_body()

    def from_server(self, data: bytes) -> bytes:
        self._server.receive_data(data)
        self.heard |= bool(data)
        parts = []
        try:
            while not self.answered and isinstance(event := self._server.next_event(), h11.Event):
                parts += [self._client.send(each) or b"" for each in self._passed_on(event)]
            parts += [self._client.send(each) or b"" for each in self._masked_body()]
        except h11.ProtocolError:
            raise Failure("its response is cut short, or is not well-formed HTTP/1") from None
        self.answering |= any(parts) and self._client.our_state is not h11.SEND_RESPONSE
        return b"".join(parts)

    @property
    def withholds(self) -> bool:
        """Whether the end of the body so far waits for more, which may be long in coming."""
        return self._mask.withholds and not self._promised

    def release(self) -> bytes:
        return self._client.send(h11.Data(self._mask.stream(b""))) or b""

    @property
    def reusable(self) -> bool:
        """Once it is answered: whether both connections can carry another request."""
        kept_alive = self._client.their_state is self._server.our_state is h11.DONE
        return kept_alive and not self.after_response

    @property
    def after_request(self) -> bytes:
        """What the client has sent that is no part of this request."""
        return self._client.trailing_data[0] if self.requested else b""

    @property
    def after_response(self) -> bytes:
        return self._server.trailing_data[0]

    def _request_body(self) -> bytes:
        parts = []
        try:
            while not self.requested and isinstance(event := self._client.next_event(), h11.Event):
                if isinstance(event, h11.EndOfMessage):
                    event, self.requested = h11.EndOfMessage(), True  # less any unchecked trailers
                parts.append(self._server.send(event) or b"")
        except h11.ProtocolError:
            raise Malformed("its body is not well-formed") from None
        return b"".join(parts)

    def _masked_body(self) -> list[h11.Event]:
        body, self._body = b"".join(self._body), []
        data = self._mask.stream(body, more=not self.answered)
        return [h11.Data(data)] if data else []

    def _passed_on(self, event: h11.Event) -> list[h11.Event]:
        if isinstance(event, h11.Data):
            self.verbatim = max(self.verbatim - len(event.data), 0)
            if not self._mask:
                return [event]
            self._body.append(event.data)
            self._promised = self._sized or (self._chunked and not event.chunk_end)
            return []
        if isinstance(event, h11.EndOfMessage):
            self.answered, self.verbatim = True, 0
            return [*self._masked_body(), h11.EndOfMessage()]
        if not isinstance(event, h11.Response | h11.InformationalResponse):
            raise Failure("it closed the connection with no response")
        if self._hear:
            self._hear(event.status_code, list(event.headers))
        if event.status_code == 101:
            self.answered = self.switched = True
        elif event.status_code < 200 and self._client.their_http_version == b"1.0":
            return []
        fields = dict(event.headers)
        self.is_websocket = b"sec-websocket-accept" in fields
        self._chunked = b"transfer-encoding" in fields
        self._sized = not self._chunked and b"content-length" in fields
        if event.status_code >= 200 and self._sized and not self._mask:
            self.verbatim = int(fields[b"content-length"])
        whole = self._mask.whole
        headers = [(whole(name), whole(value)) for name, value in event.headers.raw_items()]
        return [
            type(event)(status_code=event.status_code, headers=headers, reason=whole(event.reason))
        ]
