"""Each of the client's messages becomes a POST. Every request gets exactly one answer."""

import shlex
import threading
import time
from collections.abc import Callable
from typing import Any, BinaryIO

from goosepen.base.messages import say
from goosepen.helpers.broker.remote import bounds
from goosepen.helpers.broker.remote.bounds import Failure
from goosepen.helpers.broker.remote.exchange import Rejected, messages_in, written
from goosepen.helpers.broker.remote.mirror import Message, at
from goosepen.helpers.broker.remote.session import Session
from goosepen.helpers.broker.remote.web import Endpoint, Errand

FAILED = -31050  # outside the range that JSON-RPC and MCP keep for themselves
_WANTS_LOGIN = (401, 403)


class Relay:
    """`advice` is for when the server wants a login. `login` is the command that signs in."""

    def __init__(
        self,
        endpoint: Endpoint,
        write: Callable[[bytes], None],
        advice: str,
        login: str | None = None,
    ) -> None:
        self._name, self._write, self._advice, self._login = endpoint.name, write, advice, login
        self._session = Session(endpoint, self._on_message)
        self._writing = threading.Lock()
        self._waiting: dict[Any, Errand] = {}  # by id; whoever takes one out writes its answer
        self._working: dict[threading.Thread, Message] = {}
        self._before: threading.Thread | None = None  # what later messages must not overtake

    def serve(self, client: BinaryIO) -> None:
        whole = True
        while line := client.readline(bounds.MESSAGE_BYTES + 1):
            was_whole, whole = whole, len(line) <= bounds.MESSAGE_BYTES or line.endswith(b"\n")
            if was_whole and whole:
                self._take(line)
        deadline = time.monotonic() + bounds.LAST_ANSWERS
        for thread, message in self._working.copy().items():
            if message.get("method") != "subscriptions/listen":
                thread.join(max(deadline - time.monotonic(), 0))

    def close(self) -> None:
        for identity, errand in self._waiting.copy().items():
            self._fail(identity, Failure("had not answered when the client left"))
            errand.call_off()
        self._session.end()

    def _take(self, line: bytes) -> None:
        try:
            received = messages_in(line.strip())
        except Failure:
            return  # the broker lets no such message through
        for message, body in received:
            method, identity = message.get("method"), _id(message.get("id"))
            if method == "notifications/cancelled":
                cancelled = _id(at(message, "params", "requestId"))
                if errand := self._waiting.pop(cancelled, None):
                    errand.call_off()
                if self._session.is_modern(message):
                    continue  # there, closing the stream says it
            if not isinstance(method, str) or identity is None:
                self._start(self._tell, message, body, Errand())
            elif identity not in self._waiting:
                self._waiting[identity] = errand = Errand()
                if len(self._waiting) > bounds.IN_FLIGHT:
                    self._fail(identity, Failure(f"has {bounds.IN_FLIGHT} requests to answer"))
                else:
                    self._start(self._ask, message, body, errand)

    def _start(
        self,
        work: Callable[[Message, bytes, Errand], None],
        message: Message,
        body: bytes,
        errand: Errand,
    ) -> None:
        """A response waits for nothing: the server may need it to finish the handshake."""
        method = message.get("method")
        before = self._before if method else None

        def run() -> None:
            try:
                if before:
                    before.join()
                work(message, body, errand)
            finally:
                del self._working[thread]

        while len(self._working) >= bounds.IN_FLIGHT + bounds.TOLD_AT_ONCE:
            time.sleep(0.01)
        thread = threading.Thread(target=run, daemon=True)
        self._working[thread] = message
        if method in ("initialize", "notifications/initialized"):
            self._before = thread
        thread.start()

    def _ask(self, request: Message, body: bytes, errand: Errand) -> None:
        identity = request["id"]

        def answered(answer: Message, text: bytes) -> None:
            if self._waiting.pop(identity, None):
                self._send(text)

        try:
            self._session.ask(request, body, errand, answered)
            return
        except Failure as error:
            failure = error
        except Exception as error:  # whatever it was, the client must not be left waiting
            failure = Failure(f"sent what could not be read ({type(error).__name__})")
        if request["method"] == "initialize" and identity in self._waiting:
            say(self._why(failure))  # Goose shows only the stderr of one that does not start
        self._fail(identity, failure)

    def _tell(self, message: Message, body: bytes, errand: Errand) -> None:
        try:
            self._session.tell(message, body, errand)
        except Failure as failure:
            say(f"a notification or response was not delivered: {self._name} {failure}")

    def _on_message(self, message: Message, text: bytes) -> None:
        """Whatever is not the answer to the request on whose stream it came."""
        if "method" in message:
            self._send(text)
        elif errand := self._waiting.pop(_id(message.get("id")), None):
            self._send(text)
            errand.call_off()

    def _why(self, failure: Failure) -> str:
        if isinstance(failure, Rejected) and not failure.by_gate:
            if failure.scopes and self._login:
                flags = "".join(f" --scope={shlex.quote(scope)}" for scope in failure.scopes)
                return f"{self._name} wants a wider sign-in; run `{self._login}{flags}`"
            if failure.status in _WANTS_LOGIN:
                return f"{self._name} {failure}; {self._advice}"
            if failure.status in (404, 405) and not failure.error:
                return f"{self._name} {failure}; check that the URL is for streamable HTTP"
        return f"{self._name} {failure}"

    def _fail(self, identity: Any, failure: Failure) -> None:
        error = {"code": FAILED, "message": f"goosepen: {self._why(failure)}"}
        if isinstance(failure, Rejected) and failure.error:
            if not failure.by_gate and failure.status not in _WANTS_LOGIN:
                error = failure.error  # a client tells the eras apart by these
        if self._waiting.pop(identity, None):
            self._send(written({"jsonrpc": "2.0", "id": identity, "error": error}))

    def _send(self, line: bytes) -> None:
        with self._writing:
            self._write(line)


def _id(value: object) -> str | int | None:
    return value if isinstance(value, str | int) and not isinstance(value, bool) else None
