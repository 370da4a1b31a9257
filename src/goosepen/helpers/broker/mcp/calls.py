"""Decides whether a tool call reaches the server.

The manifest must allow the tool's name, and the tool must match its pin. If the broker has not yet
seen the tool's definition, it holds the call and asks the server for its list of tools. Next the
arguments are checked against the manifest's rules. A call with an effect then waits for the flow
guard's verdict. If that holds it, or the tool is under `tools.ask`, it waits again until the user
answers. Held calls are kept as bytes, and their total size is limited.
"""

from goosepen.base import wire as lines
from goosepen.base.messages import printable
from goosepen.base.record import Record
from goosepen.helpers.broker import canonical, limits, wire
from goosepen.helpers.broker.arguments import Arguments, Denied
from goosepen.helpers.broker.core import Core
from goosepen.helpers.broker.mcp import catalogue, listing, messages, pins
from goosepen.helpers.broker.mcp.failures import Failures
from goosepen.helpers.broker.mcp.messages import INVALID_PARAMS, UNANSWERED, Blocked, Json
from goosepen.helpers.broker.mcp.peer import Peer, Request
from goosepen.helpers.broker.settings import Settings
from goosepen.helpers.broker.spelling import Words
from goosepen.policy.model import OFF

IN_PARAMS = Words("name", "arguments")
_CALL = "tools/call"
_SHORT_CALL = 1024  # bytes; the journal keeps about this much


class _Held(Record):
    request: Request
    line: bytes  # parsed, it could take many times the memory
    by_guard: bool = False


class Calls:
    def __init__(self, core: Core, settings: Settings, client: Peer, arguments: Arguments) -> None:
        self._core, self._manifest, self._client = core, settings.manifest, client
        self._arguments = arguments
        self.catalogue = catalogue.Catalogue(settings, core.tell)
        self.failures = Failures(core, client, self._number, settings.temporary)
        self._listing: listing.Listing | None = None
        self.listing_request: Request | None = None  # the broker's own, of which there is one
        self._unlisted: list[_Held] = []
        self._asked: dict[str, _Held] = {}
        self._held_bytes = self._numbers = 0
        self._resumable: dict[str, None] = {}
        self._judged: dict[str, _Held] = {}
        self.flows = None
        if settings.flows != OFF:
            from goosepen.helpers.broker.mcp.flows import Flows

            self.flows = Flows(core, settings)

    def begin(self, request: Request, message: Json) -> None:
        params = message.get("params", {})
        messages.check_keys(params, IN_PARAMS)
        name = params.get("name")
        if not (catalogue.is_name(name) and isinstance(params.get("arguments"), dict | None)):
            reason = "it needs a tool's name, and its arguments as an object"
            raise Blocked("a call", reason, INVALID_PARAMS)
        self.catalogue.check_allowed(name)
        line = canonical.line(message)
        known = name in self.catalogue.current and name in self.catalogue.offered
        if known and not (self._unlisted or self.catalogue.pins.first_use):
            self._decide(request, message, line)
        else:
            self._unlisted.append(self._hold(request, line))
            self.start_listing(listing.envelope(message))

    def read_resource(self, request: Request, message: Json) -> None:
        self._judge(request, message, canonical.line(message))

    def from_guard(self, data: bytes) -> None:
        assert self.flows
        for number, hold in self.flows.verdicts(data):
            if (held := self._judged.pop(number, None)) is None:
                continue
            self._release(held)
            request, message = held.request, canonical.parse(held.line)
            if isinstance(hold, str):
                self._fail(request, message, hold)
            elif hold is None:
                self._go_on(request, message, held.line)
            elif request.method == _CALL and self._resumes(request, message["params"]):
                self._send(request, message, held.line)
            else:
                self._ask(request, message, held.line, lines.dumps(hold))

    def cancel(self, request: Request) -> None:
        """Of a call that the server has not seen."""
        for number, held in list(self._judged.items()):
            if held.request is request:
                self._release(self._judged.pop(number))
        for number, held in list(self._asked.items()):
            if held.request is request:
                self._release(self._asked.pop(number))
                self._core.tell("withdrawn", number=number)
        for held in self._unlisted:
            if held.request is request:
                self._unlisted.remove(held)
                self._release(held)
                if not self._unlisted:  # the server may never answer it
                    self._listing = self.listing_request = None
                break

    def answered(self, number: str, why_not: str | None) -> None:
        if (held := self._asked.pop(number, None)) is None:
            return
        self._release(held)
        message = canonical.parse(held.line)
        name = _name(message)
        if why_not is not None:
            how = f". To allow it unasked, take it out of tools.ask in {self._manifest}"
            self._fail(held.request, message, why_not + ("" if held.by_guard else how))
        elif held.by_guard:
            self._go_on(held.request, message, held.line)
        elif name not in self.catalogue.offered:
            self._refuse(held.request, self.catalogue.why_absent(name))
        else:
            self._send(held.request, message, held.line)

    def saw_result(self, request: Request, result: Json) -> None:
        """A call that is made again with the input that the server wanted is the same call."""
        if request.context and result.get("resultType") == "input_required":
            self._resumable[pins.digest([request.context, result.get("requestState")])] = None
            if len(self._resumable) > limits.ASKS:
                del self._resumable[next(iter(self._resumable))]

    def start_listing(self, meta: Json) -> None:
        if self._listing is None:
            self._listing = listing.Listing(meta)
            self._ask_for_page(self._listing)

    def saw_page(self, page: Json) -> None:
        assert self._listing
        self.catalogue.screen_listing(page, is_first_page=not self._listing.pages)
        if self._listing.goes_on(page):
            self._ask_for_page(self._listing)
            return
        names = self._listing.names & self.catalogue.offered.keys()
        self.catalogue.pins.end_first_use()
        for held in self._end_listing():
            message = canonical.parse(held.line)
            name = message["params"]["name"]
            try:
                if name not in names:
                    raise self.catalogue.why_absent(name)
                self._decide(held.request, message, held.line)
            except Blocked as refusal:
                self._refuse(held.request, refusal)

    def listing_failed(self, why: str, error: Json | None = None) -> None:
        """An error of the server's is passed on: it may be about the version, or a login."""
        if self.catalogue.pins.has_tools:
            self.catalogue.pins.end_first_use()
        reason = f"it cannot be checked against its pin, as the listing of tools failed: {why}"
        for held in self._end_listing():
            self._refuse(held.request, Blocked("a call", reason, UNANSWERED), error)

    def _ask_for_page(self, current: listing.Listing) -> None:
        while (id := f"goosepen-{self._number()}") in self._client.requests:
            pass
        message = current.request(id)
        self.listing_request = Request(message)
        self.listing_request.sent = True
        self._core.to_server.append(canonical.line(message))

    def _end_listing(self) -> list[_Held]:
        waiting, self._unlisted = self._unlisted, []
        self._listing = self.listing_request = None
        for held in waiting:
            self._release(held)
        return waiting

    def _decide(self, request: Request, message: Json, line: bytes) -> None:
        params = message["params"]
        name, given = params["name"], params.get("arguments") or {}
        try:
            self._arguments.check(given, name, self.catalogue.offered[name])
        except Denied as denied:
            self._fail(request, message, str(denied), denied.path)
            return
        self._judge(request, message, line)

    def _judge(self, request: Request, message: Json, line: bytes) -> None:
        action = self.flows.action(request, message["params"]) if self.flows else None
        if not (self.flows and action):
            self._go_on(request, message, line)
        elif reason := self.flows.why_refused(action):
            self._fail(request, message, reason)
        elif number := self.flows.asks_guard(action, self._number):
            self._judged[number] = self._hold(request, line)
        else:
            self._go_on(request, message, line)

    def _go_on(self, request: Request, message: Json, line: bytes) -> None:
        name = _name(message)
        if request.method != _CALL:
            self._core.to_server.append(line)
            request.sent = True
        elif name not in self.catalogue.offered:
            self._refuse(request, self.catalogue.why_absent(name))
        elif not self.catalogue.asks(name) or self._resumes(request, message["params"]):
            self._send(request, message, line)
        else:
            self._ask(request, message, line)

    def _ask(self, request: Request, message: Json, line: bytes, hold: str = "") -> None:
        """With a `hold` it is the flow guard's question, for which long values are cut."""
        params, name = message["params"], _name(message)
        given = params.get("arguments") or {} if request.method == _CALL else {"uri": params["uri"]}
        shown = canonical.readable(_short_first(given) if hold else given)
        shown = printable(shown[: wire.LONGEST_FIELD + 1])
        if len(shown) > wire.LONGEST_FIELD and not hold:
            reason = (
                f"its arguments are too long to show (over {wire.LONGEST_FIELD} characters). To "
                f"allow it unasked, take it out of tools.ask in {self._manifest}"
            )
            self._fail(request, message, reason)
        elif len(self._asked) >= limits.ASKS:
            self._fail(request, message, f"{limits.ASKS} calls wait for the user; try again later")
        else:
            number, kind = self._number(), "held" if hold else "ask"
            self._asked[number] = self._hold(request, line).replace(by_guard=bool(hold))
            self._core.tell(kind, number=number, tool=name, arguments=shown, text=hold)

    def _resumes(self, request: Request, params: Json) -> bool:
        request.context = pins.digest([params["name"], params.get("arguments") or {}])
        key = pins.digest([request.context, params.get("requestState")])
        if key in self._resumable and (params.get("inputResponses") or params.get("requestState")):
            del self._resumable[key]
            return True
        return False

    def _send(self, request: Request, message: Json, line: bytes) -> None:
        params = message["params"]
        given = params.get("arguments") or {}
        shown = canonical.readable(_short_first(given) if len(line) > _SHORT_CALL else given)
        self._core.tell("call", tool=params["name"], arguments=shown)
        self._core.to_server.append(line)
        request.sent = True

    def _fail(self, request: Request, message: Json, reason: str, unseen: str = "") -> None:
        """As the tool's own failure, which clients show to the model so that it can do better."""
        refusal = Blocked(f"a call of {_name(message)}", reason)
        if "task" in message["params"] or request.method != _CALL:  # no tool's result is expected
            self._refuse(request, refusal)
            return
        result = {"content": [{"type": "text", "text": f"goosepen: {refusal}"}], "isError": True}
        if listing.envelope(message):
            result["resultType"] = "complete"
        self._core.tell("refusal", what=refusal.what, reason=refusal.reason)
        reply = {"jsonrpc": "2.0", "id": request.id, "result": result}
        error = f"cannot read '{unseen}': no such file"
        if not (unseen and self.failures.hold(request, reply, "erred", error)):
            self._client.answer(request, reply)

    def _refuse(self, request: Request, refusal: Blocked, error: Json | None = None) -> None:
        self._core.tell("refusal", what=refusal.what, reason=refusal.reason)
        reply = messages.error(request.id, refusal.code, str(refusal))
        self._client.answer(request, reply | {"error": error} if error else reply)

    def _hold(self, request: Request, line: bytes) -> _Held:
        if self._held_bytes + len(line) > limits.HELD_BYTES:
            raise Blocked("a call", "too much is waiting already; try again later")
        self._held_bytes += len(line)
        self._core.holding += 1
        return _Held(request, line)

    def _release(self, held: _Held) -> None:
        self._held_bytes -= len(held.line)
        self._core.holding -= 1

    def _number(self) -> str:
        self._numbers += 1
        return str(self._numbers)


def _name(message: Json) -> str:
    return str(message["params"]["name"] if message["method"] == _CALL else message["method"])


def _short_first(value: object) -> object:
    """For the journal, where a long argument must not push the others out."""
    if isinstance(value, dict):
        items = sorted(value.items(), key=lambda item: len(item[0]) + _weight(item[1]))
        return {key: _short_first(item) for key, item in items[:_SHORT_CALL]}
    if isinstance(value, list):
        return [_short_first(item) for item in value[:_SHORT_CALL]]
    return value[: wire.LONGEST_FIELD] if isinstance(value, str) else value


def _weight(value: object) -> int:
    if isinstance(value, dict | list):
        return _SHORT_CALL
    return len(value) if isinstance(value, str) else 0
