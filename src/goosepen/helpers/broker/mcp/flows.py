"""The broker's side of the flow guard: it tells of each result, and asks about each effect.

A result may hold the extension's secrets, so the guard gets only digests of it.
"""

from collections.abc import Callable, Iterator, Sequence

from goosepen.base import wire
from goosepen.helpers.broker import spelling
from goosepen.helpers.broker.core import Core
from goosepen.helpers.broker.mcp.messages import Json
from goosepen.helpers.broker.mcp.peer import Request
from goosepen.helpers.broker.settings import Settings
from goosepen.helpers.flows import calls, holds, messages, names, readings
from goosepen.helpers.flows.calls import Action, Tool
from goosepen.helpers.flows.holds import Hold
from goosepen.helpers.flows.order import Reach

# Besides a call, these bring text for the model.
_DOCUMENTS = ("resources/read", "prompts/get", "tasks/get", "tasks/result")


class Flows:
    def __init__(self, core: Core, settings: Settings) -> None:
        self._core, self._mode, self._reach = core, settings.flows, settings.reach or Reach()
        self._reads = spelling.exactly(settings.tools.reads)
        self._effects = spelling.loosely(each for each in settings.tools.effects if each != "*")
        self._believes_hints = "*" not in settings.tools.effects
        self._trusted = spelling.exactly(settings.tools.trusted)
        self._tools: dict[str, Tool] = {}
        self._waiting: dict[str, Action] = {}
        self._reader, self._is_gone = wire.Reader(), False

    def _saw_tools(self, tools: Sequence[Json]) -> None:
        """Only those that match their pins."""
        for definition in tools:
            tool = calls.declared(name := definition["name"], definition)
            if self._effects(name) or self._reads(name):
                tool = tool._replace(reads=not self._effects(name))
            elif tool.reads and not self._believes_hints:
                tool = tool._replace(reads=False)
            self._tools[name] = tool

    def action(self, request: Request, params: Json) -> Action:
        if request.method == "tools/call":
            tool, given = (
                self._tools.get(params["name"], Tool(params["name"])),
                params.get("arguments"),
            )
        else:
            is_web = params["uri"].lower().lstrip().startswith(("http:", "https:"))
            tool, given = Tool(request.method, reads=True), {"url": params["uri"]} if is_web else {}
        found = calls.action(tool, given, self._reach)
        is_document = found.reads_document or request.method in _DOCUMENTS
        request.flow = (tool, is_document, found.text[: calls.LONGEST_ASKED])
        if (written := readings.of_effect(found.written)).mentions:
            self._core.to_guard.append(messages.read(tool.name, written))
        return found

    def asks_guard(self, action: Action, number: Callable[[], str]) -> str | None:
        """The number that its verdict will have; None if it needs none."""
        if not holds.needs_verdict(action, self._mode):
            return None
        self._waiting[given := number()] = action
        self._core.to_guard.append(messages.judge(given, action))
        return given

    def verdicts(self, data: bytes) -> Iterator[tuple[str, Hold | str | None]]:
        """By number: why it is to be asked about, why it is refused, or None."""
        for _, values, _ in self._reader.feed(data):
            number, last_source, doubts = messages.verdict(values)
            yield number, holds.of(self._waiting.pop(number), self._mode, last_source, doubts)
        if not data:
            self._is_gone, waiting, self._waiting = True, self._waiting, {}
            yield from ((number, holds.GONE) for number in waiting)

    def why_refused(self, action: Action) -> str:
        return holds.GONE if self._is_gone and action.is_effect else ""

    def saw_reply(self, request: Request, reply: Json) -> None:
        if request.method == "tools/list" and "result" in reply:
            self._saw_tools(reply["result"]["tools"])
        if request.flow is None and request.method not in _DOCUMENTS:
            return
        tool, is_document, asked = request.flow or (Tool(request.method), True, "")
        reading = readings.of_result(
            reply.get("result", reply.get("error")),
            is_document=is_document or "error" in reply,
            is_open=bool(tool.is_open),
            asked=asked,
        )
        if request.method == "tools/call" and self._trusted(tool.name):
            reading = reading._replace(kind=readings.TRUSTED)
        informs = tool.reads is not False or not names.only_changes(tool.name)
        self._core.to_guard.append(messages.read(tool.name, reading, informs=informs))
