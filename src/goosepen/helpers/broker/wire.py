"""What the broker and the journal say to each other: a kind, then its fields as printable text.

The broker parses what an extension sends, so nothing is taken from it that is not in this table.
"""

from collections.abc import Callable

from goosepen.base import wire
from goosepen.base.messages import printable
from goosepen.helpers.broker.settings import KINDS

Fields = dict[str, str]
Event = tuple[str, Fields]

LONGEST_FIELD = 8192  # characters; `encode` cuts a longer one
LONGEST_TEXT = 512 * 1024  # the same for `text`, the one field that may have several lines
LONGEST_LINE = 12 * (LONGEST_TEXT + 8 * LONGEST_FIELD)  # bytes

FROM_BROKER = {
    "ready": (),  # it is confined
    "failed": ("reason",),
    "call": ("tool", "arguments"),  # was passed on
    "refusal": ("what", "reason"),  # the reason names the rule, and how to allow it
    "dropped": ("sender", "reason"),  # input that broke the protocol
    "pin": ("kind", "name", "digest", "text"),  # seen at first use, and passed on
    "withheld": ("kind", "name", "digest", "text"),  # changed or new since then
    "listed": (),  # first use is over
    "surveyed": ("listing",),  # an app that such a listing has from now on is new
    "trimmed": ("what", "reason"),  # taken out of what an app may use
    "flag": ("kind", "name", "reason"),
    "ask": ("number", "tool", "arguments"),  # never cut; it must be answered, if only on timeout
    "held": ("number", "tool", "arguments", "text"),  # the same, by the flow guard, and its `Hold`
    "withdrawn": ("number",),  # the client no longer wants that call
    "erred": ("number", "text"),  # a call has failed, and its result waits to be explained
    "named": ("number", "text"),  # a result names files in the pen's /tmp, and waits likewise
    "renewed": (),  # it has let go of the old server
    "idle": (),  # no call is under way
}
FROM_JOURNAL = {
    "allow": ("number",),
    "deny": ("number", "reason"),
    "explained": ("number", "text"),
    "granted": ("path",),
    "renew": (),  # with the descriptors to and from a new start of the server
    "await_idleness": (),  # and then say "idle"
}

_EVENTS = FROM_BROKER | FROM_JOURNAL
_SHAPES: dict[str, Callable[[str], bool]] = {
    "number": lambda text: text.isascii() and text.isdigit() and len(text) < 20,
    "digest": lambda text: len(text) == 64 and not text.strip("0123456789abcdef"),
    "kind": lambda text: text in KINDS,
    "listing": lambda text: text in ("tools", "resources"),
    "sender": lambda text: text in ("client", "server"),
    "text": lambda text: len(text) <= LONGEST_TEXT and text.replace("\n", "").isprintable(),
}


def encode(kind: str, /, **fields: str | int) -> bytes:
    parts = []
    for key in _EVENTS[kind]:
        text = str(fields[key])
        if key == "text":
            parts.append("\n".join(map(printable, text.split("\n")))[:LONGEST_TEXT])
        else:
            parts.append(printable(text[:LONGEST_FIELD])[:LONGEST_FIELD])
    return wire.frame(kind, *parts)


class Reader:
    def __init__(self, kinds: dict[str, tuple[str, ...]] = FROM_BROKER) -> None:
        self._kinds, self._reader = kinds, wire.Reader(LONGEST_LINE)

    def feed(self, data: bytes) -> list[Event]:
        """Raises ValueError for anything that is not in the table."""
        return [self._checked(kind, parts) for kind, parts, _ in self._reader.feed(data)]

    def _checked(self, kind: str, parts: list[str]) -> Event:
        if kind not in self._kinds or len(parts) != len(self._kinds[kind]):
            raise ValueError("unknown kind, or the wrong number of fields")
        fields = dict(zip(self._kinds[kind], parts, strict=True))
        for key, text in fields.items():
            if not isinstance(text, str) or not _SHAPES.get(key, _is_plain)(text):
                raise ValueError(f"not a {key}")
        return kind, fields


def _is_plain(text: str) -> bool:
    return len(text) <= LONGEST_FIELD and text.isprintable()
