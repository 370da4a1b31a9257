"""One HTTP request, and the messages that answer it: as JSON, or as events that can be resumed."""

import json
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping

from goosepen.helpers.broker.remote import bounds
from goosepen.helpers.broker.remote.bounds import Failure
from goosepen.helpers.broker.remote.events import Events
from goosepen.helpers.broker.remote.mirror import Message, at
from goosepen.helpers.broker.remote.web import Broken, Endpoint, Errand, Response, gates_words

_JSON, _EVENTS = "application/json", "text/event-stream"
_SCOPES = re.compile(r'\bscope="([\w .:/@+*=-]{1,1000})"', re.ASCII)
_READ_BYTES = 256 << 10
_LINE_ENDS = bytes.maketrans(b"\r\n", b"  ")
_STREAM_ENDS_WITHIN = 0.5  # seconds after its answer, or its connection is not worth keeping
_parsing = threading.Lock()  # a parsed message can be many times the size of its text

Received = tuple[Message, bytes]  # a message, and its text on one line


class Rejected(Failure):
    """The status was not one of success. `error` is the JSON-RPC error in the body, if any."""

    def __init__(self, response: Response) -> None:
        self.status = response.status
        self.by_gate = gates_words(response)
        self.error: Message | None = None
        challenge = response.getheader("WWW-Authenticate", "")
        wanted = _SCOPES.search(challenge) if "insufficient_scope" in challenge else None
        self.scopes = wanted[1].split() if wanted else []  # that the token lacks
        try:
            error = at(json.loads(response.read(bounds.ERROR_BYTES)), "error")
            if type(at(error, "code")) is int and isinstance(at(error, "message"), str):
                self.error = error
        except (ValueError, RecursionError):
            pass  # any other body may be a page that quotes the request
        said = f": {self.error['message'][:300]}" if self.error else ""
        super().__init__(
            f"could not be reached: {self.by_gate}"
            if self.by_gate
            else f"answered HTTP {self.status}{said}"
        )


def written(message: Message) -> bytes:
    return json.dumps(message, separators=(",", ":")).encode()


def messages_in(data: bytes) -> list[Received]:
    """The text is passed on as it came, so that the broker judges what the server wrote."""
    if len(data) > bounds.VALUES and sum(map(data.count, (b",", b"[", b"{"))) > 2 * bounds.VALUES:
        raise Failure(f"sent a message of more than {bounds.VALUES:,} values")
    try:
        with _parsing:
            value = json.loads(data.decode())
        if isinstance(value, list):  # a batch, as of 2025-03-26
            return [(each, written(each)) for each in value if isinstance(each, dict)]
    except (ValueError, RecursionError):
        return []
    return [(value, data.translate(_LINE_ENDS))] if isinstance(value, dict) else []


class Exchange:
    """`listener` takes each message, and says whether it was the answer that ends this exchange."""

    def __init__(
        self,
        endpoint: Endpoint,
        room: bounds.Room,
        errand: Errand,
        listener: Callable[[Message, bytes], bool],
        patience: float | None,
    ) -> None:
        self._endpoint, self._room, self._errand = endpoint, room, errand
        self._listener, self._patience = listener, patience
        self._events = Events()
        self._answered = False
        self.opened = threading.Event()  # set once a GET has been accepted
        self.session_id: str | None = None  # known before any message is received

    def tell(self, body: bytes, headers: Mapping[str, str]) -> None:
        """Send a notification or a response. Nothing answers those."""
        with self._endpoint.open(
            "POST", _for_post(headers), body, self._errand, self._patience
        ) as response:
            _check(response)

    def ask(self, body: bytes, headers: Mapping[str, str], *, resumable: bool) -> None:
        try:
            with self._endpoint.open(
                "POST", _for_post(headers), body, self._errand, self._patience
            ) as response:
                _check(response)
                self.session_id = response.getheader("Mcp-Session-Id")
                self._read(response)
        except Failure as failure:
            if self._answered:
                return
            if not (isinstance(failure, Broken) and resumable and self._events.last_id):
                raise
        if not self._answered and resumable and self._events.last_id:
            session = {"Mcp-Session-Id": self.session_id} if self.session_id else {}
            self._resume({**session, **headers})
        if not self._answered:
            raise Failure("ended its response with no answer in it")

    def listen(self, headers: Mapping[str, str]) -> None:
        """Listen to the server's own stream, until it is called off or the server refuses it."""
        failures = 0
        while True:
            since, before = time.monotonic(), self._events.last_id
            try:
                self._get(headers)
            except Rejected as rejection:
                if rejection.status < 500 and rejection.status not in (409, 429):
                    raise
            except Broken:
                pass
            worked = time.monotonic() - since > bounds.IDLE or self._events.last_id != before
            failures = 0 if worked else failures + 1
            if not self._pause(failures):
                return

    def _resume(self, headers: Mapping[str, str]) -> None:
        failures, heard_at = 0, time.monotonic()
        while not self._answered and failures < bounds.RESUMPTIONS and self._pause(failures):
            before = self._events.last_id
            try:
                self._get(headers)
            except Rejected as rejection:  # not to be taken for a request that never arrived
                raise Failure(f"broke off its answer, and then {rejection}") from None
            except Broken:
                failures += 1
            else:  # a server that asks to be polled may have nothing new for a long time
                failures += self._events.retry is None
            if self._events.last_id != before:
                failures, heard_at = 0, time.monotonic()
            elif time.monotonic() - heard_at > (self._patience or bounds.SILENCE):
                return

    def _pause(self, failures: int) -> bool:
        asked = bounds.RETRY if self._events.retry is None else self._events.retry
        seconds = max(asked, bounds.SOONEST_RETRY) * 2 ** min(failures, 12)
        return not self._errand.off.wait(min(seconds, bounds.LATEST_RETRY))

    def _get(self, headers: Mapping[str, str]) -> None:
        headers = {**headers, "Accept": _EVENTS}
        if last := self._events.last_id:
            headers["Last-Event-ID"] = last.decode(errors="surrogateescape")
        with self._endpoint.open("GET", headers, None, self._errand, self._patience) as response:
            _check(response)
            if response.headers.get_content_type() != _EVENTS:
                raise Failure("has no stream of events")
            self.opened.set()
            self._read(response)

    def _read(self, response: Response) -> None:
        kind = response.headers.get_content_type()
        if kind not in (_JSON, _EVENTS):
            raise Failure("answered with neither JSON nor events; check that the URL is MCP's")
        timer = threading.Timer(_STREAM_ENDS_WITHIN, self._errand.call_off)
        try:
            with self._room.share() as hold:
                for data in (self._streamed if kind == _EVENTS else _whole)(response, hold):
                    for received in messages_in(data):
                        if self._listener(*received) and not self._answered:
                            self._answered = True
                            if kind == _EVENTS:
                                timer.start()
        finally:
            timer.cancel()

    def _streamed(self, response: Response, hold: Callable[[int], None]) -> Iterator[bytes]:
        self._events.restart()
        while data := response.read1(_READ_BYTES):
            hold(self._events.held + len(data))
            yield from self._events.feed(data)
            hold(self._events.held)


def _whole(response: Response, hold: Callable[[int], None]) -> Iterator[bytes]:
    body = bytearray()
    while data := response.read(_READ_BYTES):
        hold(len(body) + len(data))
        body += data
    yield bytes(body)


def _for_post(headers: Mapping[str, str]) -> dict[str, str]:
    return {**headers, "Content-Type": _JSON, "Accept": f"{_JSON}, {_EVENTS}"}


def _check(response: Response) -> None:
    if not 200 <= response.status < 300:
        raise Rejected(response)
