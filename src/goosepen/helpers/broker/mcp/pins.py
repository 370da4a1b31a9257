"""What is pinned of a tool or of a server's instructions, and whether it is still the same."""

import json
from _blake2 import blake2b  # hashlib would load OpenSSL
from collections.abc import Callable, Iterator

from goosepen.helpers.broker import canonical, limits, reordering, spelling, wire
from goosepen.helpers.broker.mcp.messages import Json
from goosepen.helpers.broker.settings import TOOL, Pin, Settings

# These are for the client rather than the model, and differ between revisions.
_NOT_PINNED = ("_meta", "icons", "execution")
_laid_out = json.JSONEncoder(ensure_ascii=False, indent=1).encode


def digest(value: object) -> str:
    """Pins are stored, so this and `definition` can never change."""
    return blake2b(canonical.serialise(value), digest_size=32).hexdigest()


def definition(tool: Json) -> object:
    kept = {key: part for key, part in tool.items() if key not in _NOT_PINNED and part is not None}
    return _ordered(kept)


def as_approved(tool: Json, approved: Json) -> Json:
    return approved | {key: tool[key] for key in _NOT_PINNED if key in tool}


def _ordered(value: object, key: str = "") -> object:
    if isinstance(value, dict):
        return {name: _ordered(value[name], name) for name in sorted(value)}
    if isinstance(value, list):
        if key == "required" and all(isinstance(item, str) for item in value):
            return sorted(value)  # servers often make it from a set
        return [_ordered(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


class Pins:
    def __init__(self, settings: Settings, tell: Callable[..., None]) -> None:
        self._tell = tell
        self._stored: dict[tuple[str, str], list[Pin]] = {}  # the texts under each kind and name
        for pin in settings.pins:
            self._stored.setdefault((pin.kind, pin.name), []).append(pin)
        # A digest covers the name, which the journal may have stored escaped or masked.
        self._accepted = {(pin.kind, pin.digest) for pin in settings.pins}
        self.first_use = not (settings.listed or self.has_tools)
        self._withheld: dict[tuple[str, str], str] = {}  # the digest that the journal was told of
        self._flagged: set[tuple[str, str, str]] = set()
        self._room = limits.PINNED_CHARACTERS
        self._others = {
            spelling.folded(name): (owner, tool)
            for owner, tool in settings.others
            for name in (tool, owner + tool)  # clients show the model OWNER__TOOL
        }
        self._own: dict[str, str] = {}

    @property
    def has_tools(self) -> bool:
        return any(kind == TOOL for kind, _ in self._stored)

    def end_first_use(self) -> None:
        if self.first_use:
            self.first_use = False
            self._tell("listed")

    def has(self, kind: str, value: object) -> bool:
        return (kind, digest(value)) in self._accepted

    def was_withheld(self, name: str) -> bool:
        return (TOOL, name) in self._withheld

    def approved(self, kind: str, name: str, value: object, *, may_pin: bool) -> object:
        """What the client may be given for it, or None. `may_pin` pins it if it has no pin yet.

        That is `value` itself, or a pinned text that has the same lists in another order.
        """
        found = digest(value)
        if may_pin and (kind, name) not in self._stored and len(self._stored) <= limits.TOOLS:
            if (text := self._report("pin", kind, name, found, value)) is not None:
                self._stored[kind, name] = [Pin(kind, name, found, text)]
                self._accepted.add((kind, found))
        if (kind, found) in self._accepted:
            return value
        for pin in reversed(self._stored.get((kind, name), ())):
            pinned = reordering.value_of(kind, pin.text)
            if reordering.unordered(pinned) == reordering.unordered(value):
                if digest(pinned) == pin.digest:
                    return pinned
        return None

    def withhold(self, kind: str, name: str, value: object) -> None:
        found = digest(value)
        if self._withheld.get((kind, name)) != found and len(self._withheld) < limits.TOOLS:
            self._withheld[kind, name] = found
            if self._report("withheld", kind, name, found, value) is None:
                self.flag(kind, name, "is too large to pin and to show, so it is withheld")

    def examine(self, kind: str, name: str, value: object) -> None:
        if hidden := spelling.hidden_in("\n".join(_texts(value))[: wire.LONGEST_TEXT]):
            self.flag(kind, name, f"has hidden characters: {', '.join(hidden)}")
        if kind != TOOL:
            return
        folded = spelling.folded(name)
        if not name.isascii():
            self.flag(kind, name, "has a name that is not ASCII, so it may pass for another")
        if folded in self._others:
            owner, tool = self._others[folded]
            self.flag(kind, name, f"shadows the tool {tool} of the extension {owner}")
        if len(self._own) < limits.TOOLS and self._own.setdefault(folded, name) != name:
            self.flag(kind, name, f"has a name like that of its tool {self._own[folded]}")

    def flag(self, kind: str, name: str, reason: str) -> None:
        if (kind, name, reason) not in self._flagged and len(self._flagged) < limits.TOOLS:
            self._flagged.add((kind, name, reason))
            self._tell("flag", kind=kind, name=name, reason=reason)

    def _report(self, event: str, kind: str, name: str, found: str, value: object) -> str | None:
        """Nothing is pinned, or put up for approval, that the person could not be shown whole."""
        if len(canonical.readable(value)) > min(wire.LONGEST_TEXT, self._room):
            return None
        text = value if isinstance(value, str) else _laid_out(value).replace("\\n", "\\n\n")
        if len(text) <= wire.LONGEST_TEXT:
            text = "\n".join(map(spelling.shown, text.split("\n")))
        self._room -= len(text) + len(name) + len(found)
        if len(text) > wire.LONGEST_TEXT:
            return None
        self._tell(event, kind=kind, name=name, digest=found, text=text)
        return text


def _texts(value: object) -> Iterator[str]:
    stack = [value]
    while stack:
        part = stack.pop()
        if isinstance(part, str):
            yield part
        elif isinstance(part, dict):
            stack += (*part, *part.values())
        elif isinstance(part, list):
            stack += part
