"""The core for MCP, in both eras: what becomes of each request, notification and reply."""

from goosepen.helpers.broker import canonical, wire
from goosepen.helpers.broker.arguments import Arguments
from goosepen.helpers.broker.canonical import BadJson
from goosepen.helpers.broker.mcp import listing, messages, methods
from goosepen.helpers.broker.mcp.calls import Calls
from goosepen.helpers.broker.mcp.endpoint import Endpoint
from goosepen.helpers.broker.mcp.features import Features
from goosepen.helpers.broker.mcp.messages import META, Blocked, Invalid, Json, is_id, member
from goosepen.helpers.broker.mcp.peer import Peer, Request
from goosepen.helpers.broker.mcp.renewal import Renewal
from goosepen.helpers.broker.settings import Settings

_WITH_BATCHES = "2025-03-26"


class Mcp(Endpoint):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._settings = settings
        self._arguments, self._features = Arguments(settings), Features(settings)
        self._calls = Calls(self, settings, self.client, self._arguments)
        self._catalogue = self._calls.catalogue
        self._envelope: Json = {}  # of the client's last listing
        self._renewal = Renewal(self)
        self._late_probes: list[object] = []  # the ids of those that were last given up

    def from_journal(self, kind: str, fields: wire.Fields) -> None:
        if kind == "explained":
            self._calls.failures.explained(fields["number"], fields["text"])
        elif kind == "granted":
            self._arguments.files.append(fields["path"])
        else:
            self._calls.answered(fields["number"], None if kind == "allow" else fields["reason"])

    def is_idle(self) -> bool:
        return self._renewal.is_idle()

    def from_guard(self, data: bytes) -> None:
        self._calls.from_guard(data)

    def renew(self) -> bool:
        if is_idle := self._renewal.is_idle():
            self._catalogue.current.clear()  # the new server's tools are checked against their pins
            self._renewal.begin()
        return is_idle

    def server_ended(self) -> None:
        super().server_ended()
        self._calls.failures.release_all()

    def receive(self, sender: Peer, message: Json) -> None:
        try:
            if "method" not in message:
                self._reply(sender, message)
            elif "id" in message:
                self._request(sender, message)
            else:
                self._notification(sender, message)
        except Blocked as refusal:
            self._journal(sender, refusal)
            if "id" in message:
                error = messages.error(message["id"], refusal.code, str(refusal))
                sender.deliver(error, sender.batch)

    def awaited(self, sender: Peer, id: object) -> Request | None:
        own = self._calls.listing_request
        return (
            own if own and sender is self.server and id == own.id else super().awaited(sender, id)
        )

    def all_awaited(self, sender: Peer) -> list[Request]:
        own = self._calls.listing_request
        return super().all_awaited(sender) + ([own] if own and sender is self.server else [])

    def give_up(self, sender: Peer, request: Request, why: str) -> None:
        if request is self._calls.listing_request:
            self._calls.listing_failed(why)
        else:
            super().give_up(sender, request, why)

    def _request(self, sender: Peer, message: Json) -> None:
        own = self._calls.listing_request
        if own and sender is self.client and message["id"] == own.id:
            raise Invalid("its id is that of a request of goosepen's own")
        request = sender.open(message)
        try:
            if sender is self.server:
                self._features.check_request(request.method)
            elif not self._prepare(request, message):
                return
            self.other(sender).send(message)
            request.sent = True
            if request.method == methods.DISCOVER:
                request.context = self.to_server[-1]
        except (Blocked, Invalid, BadJson, MemoryError):
            sender.close(request)
            raise

    def _prepare(self, request: Request, message: Json) -> bool:
        """Whether a client's request is to be sent on from here."""
        params = message.get("params", {})
        self._features.strip(request.method, params)
        if request.method == "tools/call":
            self._calls.begin(request, message)
            return False
        methods.check(request.method, params, self._settings, self._arguments)
        self._renewal.note(message)
        if request.method == "tools/list":
            request.context = params.get("cursor") is None
            self._envelope = listing.envelope(message)
        elif request.method == "resources/list":
            request.context = params.get("cursor") is None
        elif request.method == "resources/read":
            request.context = params["uri"]
            if self._calls.flows:
                self._calls.read_resource(request, message)
                return False
        elif request.method == "initialize":
            self._abandon_discovery()
        return True

    def _abandon_discovery(self) -> None:
        """The client tired of waiting, perhaps for an install, and fell back to the older era.

        A late answer would make Goose give the extension up. A server that has not been sent the
        probe yet is spared it, since Python's SDK refuses `initialize` after one.
        """
        for probe in [r for r in self.client.requests.values() if r.method == methods.DISCOVER]:
            self.to_server[:] = [line for line in self.to_server if line is not probe.context]
            self.client.close(probe)
            self._late_probes = [*self._late_probes[-1:], probe.id]

    def _reply(self, sender: Peer, message: Json) -> None:
        request = self.awaited(sender, message.get("id"))
        if request is None and sender is self.server and self._renewal.takes(message):
            return
        if request is None and sender is self.server and message.get("id") in self._late_probes:
            self._late_probes.remove(message["id"])  # a slow start, and no fault of the server's
            return
        if request is None:
            self.report(sender, "it answers no request")
            unread = (messages.PARSE_ERROR, messages.INVALID_REQUEST)
            if "id" not in message and message["error"]["code"] in unread:
                self.doubt(self.all_awaited(sender))  # one of them will get no other answer
            return
        try:
            if sender is self.server:
                self._screen(request, message)
                if self._calls.flows:
                    self._calls.flows.saw_reply(request, message)
                is_call = request.method == "tools/call" and not request.cancelled
                if is_call and self._calls.failures.holds(request, message):
                    return
        except Blocked as refusal:
            self._journal(self.client, refusal)
            message = messages.error(request.id, refusal.code, str(refusal))
        if request is not self._calls.listing_request:
            self.other(sender).answer(request, message, large=sender.large)
        elif "result" in message:
            self._calls.saw_page(message["result"])
        else:
            canonical.text(message)  # raises now, if it could not be passed on
            self._calls.listing_failed("the server answered with an error", message["error"])

    def _screen(self, request: Request, reply: Json) -> None:
        if "error" in reply:
            self._features.check_error(reply["error"])
            return
        result = reply["result"]
        self._features.check_result(result)
        methods.strip_misplaced(request.method, result)
        self._catalogue.apps.screen(result, request)
        if request.method == "tools/call":
            self._calls.saw_result(request, result)
        elif request.method in methods.GREETINGS:
            self._catalogue.screen_greeting(result)
            self.takes_batches = result.get("protocolVersion") == _WITH_BATCHES
        elif request.method == "tools/list" and request is not self._calls.listing_request:
            is_first_page = bool(request.context)
            self._catalogue.screen_listing(result, is_first_page=is_first_page)
            if is_first_page and result.get("nextCursor") is None:
                self._catalogue.pins.end_first_use()
            elif self._catalogue.pins.first_use:  # the client may never read the rest
                self._calls.start_listing(self._envelope)

    def _notification(self, sender: Peer, message: Json) -> None:
        method, params = message["method"], message.get("params", {})
        if not method.startswith("notifications/"):
            raise Invalid("a request needs an id")
        if method == "notifications/cancelled":
            self._cancellation(sender, message)
            return
        if not self._features.passes(method):
            return
        if method == "notifications/progress":
            if not self.other(sender).expects_progress(params.get("progressToken")):
                return  # often only late, so not worth a report
        if sender is self.server:
            self._features.check_result(params)
            self._catalogue.apps.screen(params)
            if method == "notifications/tools/list_changed":
                self._catalogue.current.clear()
            subscription = member(params, "_meta", f"{META}subscriptionId")
            if subscription is not None and not self._listening(subscription):
                return
        self.other(sender).send(message)

    def _cancellation(self, sender: Peer, message: Json) -> None:
        """Each side cancels its own requests. A server also ends subscriptions this way."""
        id, line = member(message, "params", "requestId"), canonical.line(message)
        request = sender.requests.get(id) if is_id(id) else None
        if request and not request.sent:
            self._calls.cancel(request)
            sender.close(request)
        elif request:
            sender.cancel(request)
            self.other(sender).out.append(line)
        elif sender is self.server and (subscription := self._listening(id)):
            self.client.cancel(subscription)
            self.to_client.append(line)

    def _listening(self, id: object) -> Request | None:
        request = self.client.awaiting(id)
        is_open = request and request.method == methods.LISTEN and not request.cancelled
        return request if is_open else None

    def _journal(self, sender: Peer, refusal: Blocked) -> None:
        """A server can be refused without end, so not each of its refusals is told."""
        if sender is self.client or self.counted(sender):
            self.tell("refusal", what=refusal.what, reason=refusal.reason)
