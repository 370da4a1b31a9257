"""What MCP asks of an HTTP client, beyond posting each message.

Until the revision of 2025-11-25, a session begins with `initialize`, and later requests carry the
headers that it led to. If the server has forgotten the session, the relay opens a new one and
sends the request again. Since 2026-07-28 there is no handshake: each request names its version,
and some of its fields are repeated in headers, which `mirror` works out.
"""

import itertools
import os
import threading
from collections.abc import Callable

from goosepen.base.messages import say
from goosepen.helpers.broker.remote import bounds, mirror
from goosepen.helpers.broker.remote.bounds import Failure
from goosepen.helpers.broker.remote.exchange import Exchange, Rejected, written
from goosepen.helpers.broker.remote.mirror import Message, at
from goosepen.helpers.broker.remote.web import Endpoint, Errand

Listener = Callable[[Message, bytes], None]

_ID = "Mcp-Session-Id"
_OPENING = ("initialize", "server/discover")
_INITIALIZED = {"jsonrpc": "2.0", "method": "notifications/initialized"}
_STREAM_OPENS_WITHIN = 0.5  # seconds; some servers send its head only with its first event


class Session:
    """`listener` takes what the server sends besides the answer that is being waited for."""

    def __init__(self, endpoint: Endpoint, listener: Listener) -> None:
        self._endpoint, self._listener = endpoint, listener
        self._room, self._mirror = bounds.Room(), mirror.Mirror()
        self._own_ids = map(f"goosepen-{os.urandom(8).hex()}-{{}}".format, itertools.count())
        self._modern: str | None = None  # the version of the last request that named one
        self._handshake: Message | None = None  # the `initialize` that succeeded
        self._headers: dict[str, str] = {}  # that it led to; replaced, never changed
        self._standing: dict[str, Message] = {}  # requests whose effect a new session would lack
        self._renewing = threading.Lock()
        self._listening = Errand()

    def is_modern(self, message: Message) -> bool:
        return self._modern_version(message) is not None

    def ask(self, request: Message, body: bytes, errand: Errand, answered: Listener) -> None:
        if version := self._modern_version(request):
            self._modern = version
            self._ask_modern(request, body, version, errand, answered)
        elif request["method"] == "initialize":
            self._modern = None  # a probe's version is not for replies during the handshake
            self._initialize(request, body, errand, answered)
        else:
            self._note(request)
            with self._renewing:
                headers = self._headers
            try:
                self._post(request, body, headers, errand, answered)
            except Rejected as rejection:
                if rejection.status != 404 or _ID not in headers:
                    raise
                self._renew(headers)  # the server has said that it did not take the request
                self._post(request, body, self._headers, errand, answered)

    def tell(self, message: Message, body: bytes, errand: Errand) -> None:
        version = self._modern_version(message)
        headers = self._mirror.headers(message, version) if version else self._headers
        self._exchange(errand, bounds.BRIEF).tell(body, headers)
        if message.get("method") == _INITIALIZED["method"] and not version:
            self._listen()

    def end(self) -> None:
        def delete() -> None:
            try:
                with self._endpoint.open("DELETE", self._headers, None, Errand(), bounds.FAREWELL):
                    pass
            except Failure:
                pass  # the server will let it expire

        self._listening.call_off()
        if _ID in self._headers:
            (thread := threading.Thread(target=delete, daemon=True)).start()
            thread.join(bounds.FAREWELL)

    def _modern_version(self, message: Message) -> str | None:
        if self._handshake:
            return None
        opens = message.get("method") == "initialize"  # as after a probe that failed
        return mirror.version_of(message) or (None if opens else self._modern)

    # Since 2026-07-28

    def _ask_modern(
        self, request: Message, body: bytes, version: str, errand: Errand, answered: Listener
    ) -> None:
        def checked(answer: Message, text: bytes) -> None:
            complaints = self._mirror.learn(answer) if request["method"] == "tools/list" else ()
            for complaint in complaints[:10]:
                say(complaint)
            answered(answer, written(answer) if complaints else text)

        headers = self._mirror.headers(request, version)
        try:
            self._post(request, body, headers, errand, checked)
        except Rejected as rejection:
            if at(rejection.error, "code") != mirror.MISMATCH or request["method"] != "tools/call":
                raise
            self._list_tools(request, version, errand)
            if (newer := self._mirror.headers(request, version)) == headers:
                raise
            self._post(request, body, newer, errand, checked)

    def _list_tools(self, call: Message, version: str, errand: Errand) -> None:
        given = at(call, "params", "_meta") or {}
        meta = {key: value for key, value in given.items() if key != "progressToken"}
        page: Message = {}
        for _ in range(bounds.PAGES):
            request = {"method": "tools/list", "params": {"_meta": meta, **page}}
            answer = self._own(request, self._mirror.headers(request, version))
            self._mirror.learn(answer)
            page = {"cursor": at(answer, "result", "nextCursor")}
            if page["cursor"] is None or errand.off.is_set():
                return

    # Until 2025-11-25

    def _initialize(
        self, request: Message, body: bytes, errand: Errand, answered: Listener
    ) -> None:
        def listener(message: Message, text: bytes) -> bool:
            if exchange.session_id:  # the server may ask for something before it answers
                self._headers = self._headers | {_ID: exchange.session_id}
            if not _answers(message, request):
                self._listener(message, text)
                return False
            if isinstance(version := at(message, "result", "protocolVersion"), str):
                session = {_ID: exchange.session_id} if exchange.session_id else {}
                self._headers = session | {mirror.VERSION: mirror.encoded(version)}
                self._handshake = request
            answered(message, text)
            return True

        exchange = Exchange(self._endpoint, self._room, errand, listener, bounds.BRIEF)
        exchange.ask(body, {}, resumable=True)

    def _note(self, request: Message) -> None:
        method, uri = request["method"], str(at(request, "params", "uri"))
        if method == "resources/unsubscribe":
            self._standing.pop(uri, None)
        elif method in ("resources/subscribe", "logging/setLevel"):
            if len(self._standing) < bounds.REMEMBERED:
                self._standing[uri if method == "resources/subscribe" else ""] = request

    def _renew(self, expired: dict[str, str]) -> None:
        """A client on stdio knows of no sessions, so its handshake is repeated for it."""
        with self._renewing:
            if self._headers is not expired or not self._handshake:
                return
            request, answers = self._handshake | {"id": next(self._own_ids)}, []
            try:
                self._initialize(request, written(request), Errand(), lambda *a: answers.append(a))
                version = at(answers[0][0], "result", "protocolVersion")
                if version != expired.get(mirror.VERSION):
                    raise Failure("refused the same version of MCP; restart the extension")
                self.tell(_INITIALIZED, written(_INITIALIZED), Errand())
                for standing in list(self._standing.values()):
                    self._own(standing, self._headers)
            except Failure as failure:
                self._headers = expired  # so that the next request tries again
                raise Failure(f"ended the session, and then {failure}") from None

    def _listen(self) -> None:
        """Wait until the stream is open: a server drops what it has nowhere to send."""

        def listen(headers: dict[str, str]) -> None:
            try:
                exchange.listen(headers)
            except Failure:
                pass  # a server need not have one, and a new session opens another
            exchange.opened.set()

        self._listening.call_off()
        self._listening = Errand()
        exchange = self._exchange(self._listening, None)
        threading.Thread(target=listen, args=(self._headers,), daemon=True).start()
        exchange.opened.wait(_STREAM_OPENS_WITHIN)

    # In both

    def _post(
        self,
        request: Message,
        body: bytes,
        headers: dict[str, str],
        errand: Errand,
        answered: Listener,
    ) -> None:
        def listener(message: Message, text: bytes) -> bool:
            if "error" in message and message.get("id") is None:  # it could not read the id
                message = message | {"id": request["id"]}
                text = written(message)
            is_answer = _answers(message, request)
            (answered if is_answer else self._listener)(message, text)
            return is_answer

        patience: float | None = bounds.BRIEF if request["method"] in _OPENING else bounds.SILENCE
        if request["method"] == "subscriptions/listen":
            patience = None
        exchange = Exchange(self._endpoint, self._room, errand, listener, patience)
        exchange.ask(body, headers, resumable=not self.is_modern(request))

    def _own(self, request: Message, headers: dict[str, str]) -> Message:
        """The answer to a request that the client does not know of."""
        answers: list[Message] = []
        request = request | {"jsonrpc": "2.0", "id": next(self._own_ids)}
        self._post(request, written(request), headers, Errand(), lambda a, _: answers.append(a))
        return answers[0]

    def _exchange(self, errand: Errand, patience: float | None) -> Exchange:
        def listener(message: Message, text: bytes) -> bool:
            self._listener(message, text)
            return False

        return Exchange(self._endpoint, self._room, errand, listener, patience)


def _answers(message: Message, request: Message) -> bool:
    given, asked = message.get("id"), request["id"]
    return "method" not in message and type(given) is type(asked) and given == asked
