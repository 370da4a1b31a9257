"""The tools that a server lists, less those that the manifest or a pin holds back."""

from collections.abc import Callable

from goosepen.helpers.broker import limits, schemas, spelling
from goosepen.helpers.broker.mcp import messages, pins
from goosepen.helpers.broker.mcp.apps import Apps
from goosepen.helpers.broker.mcp.messages import INVALID_PARAMS, Blocked, Invalid, Json, member
from goosepen.helpers.broker.settings import INSTRUCTIONS, TOOL, Settings

_IN_LISTING, _IN_GREETING = spelling.Words("tools", "nextCursor"), spelling.Words("instructions")
_IN_TOOL, _OF_A_TASK = spelling.Words("name"), spelling.Words("task", "resultType")


def is_name(name: object) -> bool:
    return isinstance(name, str) and 0 < len(name) <= limits.ID_CHARACTERS


def _check_final(result: Json) -> None:
    """What came later, as the outcome of a task, would not be checked against a pin."""
    messages.check_keys(result, _OF_A_TASK)
    if result.get("resultType") == "task" or result.get("task") is not None:
        raise Invalid("tools and instructions cannot come as the outcome of a task")


class Catalogue:
    def __init__(self, settings: Settings, tell: Callable[..., None]) -> None:
        self._settings, tools = settings, settings.tools
        self._allows = spelling.exactly(("*",) if tools.allow is None else tools.allow)
        self._denies = spelling.loosely(tools.deny)
        self.asks = spelling.loosely(tools.ask)
        self.pins = pins.Pins(settings, tell)
        self.apps = Apps(settings, self.pins, tell)
        # Each tool that matched its pin when it was last listed, with what its schema says
        self.offered: dict[str, schemas.Schema] = {}
        self._annotations: dict[str, object] = {}
        self.current: set[str] = set()  # those listed since the list last began or changed

    def check_allowed(self, name: str) -> None:
        if reason := self._why_denied(name):
            raise Blocked(f"the tool {name}", reason, INVALID_PARAMS)

    def annotations(self, name: str) -> Json:
        """Of a tool on offer, such as `readOnlyHint`. Pinned, but only the server's word."""
        found = self._annotations.get(name) if name in self.offered else None
        return found if isinstance(found, dict) else {}

    def why_absent(self, name: str) -> Blocked:
        reason = "the server lists no tool of that name"
        if self.pins.was_withheld(name):
            reason = (
                "it is new, or has changed, since this extension's tools were pinned. To see the "
                f"difference and allow it, run `goosepen ext approve {self._settings.name}`"
            )
        return Blocked(f"the tool {name}", reason, INVALID_PARAMS)

    def screen_listing(self, result: Json, *, is_first_page: bool) -> None:
        """Leaves in `result` only the tools that may be offered."""
        messages.check_keys(result, _IN_LISTING)
        _check_final(result)
        listed = result.get("tools")
        if not isinstance(listed, list) or len(listed) > limits.TOOLS:
            raise Invalid(f"a listing has a list of at most {limits.TOOLS} tools")
        kept: dict[str, Json] = {}
        changed: dict[str, object] = {}
        for tool in listed:
            if not is_name(name := member(tool, "name")) or _IN_TOOL.misspelled(tool):
                self.pins.flag(TOOL, "?", "has no single, usable name, so it is withheld")
                continue
            definition = pins.definition(tool)
            # A denied tool is pinned too, so that allowing it later does not make it new.
            approved = self.pins.approved(TOOL, name, definition, may_pin=self.pins.first_use)
            if self._why_denied(name):
                continue
            self.pins.examine(TOOL, name, definition)
            if name in kept or name in changed:
                self.pins.flag(TOOL, name, "is listed twice; only the pinned one is offered")
            if approved is definition:
                kept.setdefault(name, tool)
            elif isinstance(approved, dict):
                kept.setdefault(name, pins.as_approved(tool, approved))
            else:
                changed[name] = definition
        for name, definition in changed.items():
            if name not in kept:
                self.offered.pop(name, None)
                self.pins.withhold(TOOL, name, definition)
        if is_first_page:
            self.current.clear()
        for name, tool in kept.items():
            self.offered[name] = schemas.read(tool.get("inputSchema"))
            self._annotations[name] = tool.get("annotations")
            self.current.add(name)
        result["tools"] = list(kept.values())
        self.apps.screen_tools(result, listed, is_first_page=is_first_page)

    def screen_greeting(self, result: Json) -> None:
        """Having no instructions is pinned too, so that they cannot be added later."""
        messages.check_keys(result, _IN_GREETING)
        _check_final(result)
        text = result.get("instructions")
        if not isinstance(text, str | None):
            raise Invalid("instructions must be a string")
        self.pins.examine(INSTRUCTIONS, "", text)
        approved = self.pins.approved(INSTRUCTIONS, "", text or "", may_pin=True)
        if text and approved:
            result["instructions"] = approved
        elif text:
            self.pins.approved(INSTRUCTIONS, "", "", may_pin=True)  # if it was too large to pin
            self.pins.withhold(INSTRUCTIONS, "", text)
            del result["instructions"]

    def _why_denied(self, name: str) -> str | None:
        manifest = self._settings.manifest
        if self._denies(name):
            return f"it matches tools.deny. To allow it, take it out of that list in {manifest}"
        if not (self._allows(name) or self.asks(name)):
            return f"it is not in tools.allow. To allow it, add it to that list in {manifest}"
        return None
