"""Carries the client's session over to a new start of the server, which has more rights.

The old server first answers all that it was asked. The new one is then greeted as the client
greeted the old, and is told again what the client has subscribed to. The client notices nothing.
"""

from goosepen.helpers.broker import canonical, limits
from goosepen.helpers.broker.mcp import methods
from goosepen.helpers.broker.mcp.endpoint import Endpoint
from goosepen.helpers.broker.mcp.lines import Lines
from goosepen.helpers.broker.mcp.messages import Json, member

_ID = "goosepen-again"
_LASTING = ("initialize", "logging/setLevel", "resources/subscribe", methods.LISTEN)
_LONGEST = 64 * 1024


class Renewal:
    def __init__(self, core: Endpoint) -> None:
        self._core = core
        self._said: dict[tuple[str, str], Json] = {}

    def note(self, request: Json) -> None:
        """One of the client's, as it is passed on."""
        method, subject = request["method"], str(member(request, "params", "uri"))
        if method == "resources/unsubscribe":
            self._said.pop(("resources/subscribe", subject), None)
        elif method in _LASTING and len(self._said) < limits.ASKS:
            if len(canonical.line(request)) < _LONGEST:
                self._said[method, str(request["id"]) if method == methods.LISTEN else subject] = (
                    request
                )

    def is_idle(self) -> bool:
        core = self._core
        awaited = core.all_awaited(core.server)
        return all(each.cancelled or each.method == methods.LISTEN for each in awaited)

    def begin(self) -> None:
        core = self._core
        core.server.lines = Lines()
        for request in list(core.server.requests.values()):
            core.server.close(request)
        if greeting := self._said.get(("initialize", "None")):
            core.server.send(greeting | {"id": _ID})
            core.paused = True
        else:
            self._go_on()

    def takes(self, reply: Json) -> bool:
        """Whether this answers one of its own requests."""
        if not str(reply.get("id")).startswith(_ID):
            return False
        if self._core.paused and reply["id"] == _ID:
            self._core.server.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
            self._go_on()
        return True

    def _go_on(self) -> None:
        core = self._core
        core.paused = False
        for number, ((method, _), request) in enumerate(self._said.items()):
            if method == methods.LISTEN:
                if (listening := core.client.awaiting(request["id"])) and not listening.cancelled:
                    core.server.send(request)
            elif method != "initialize":
                core.server.send(request | {"id": f"{_ID}-{number}"})
