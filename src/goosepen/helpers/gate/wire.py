"""What the gate tells the journal. Each message has a kind, and a table of printable ASCII.

The gate parses what a pen sends, so nothing is taken from it that is not in this table.
"""

from goosepen.base import wire

Fields = dict[str, str | int]
Event = tuple[str, Fields]

# What the gate is told. Hanging up ends it at once.
DRAIN = "drain"  # the pen has ended
GRANT = "grant"  # more rules
ANSWER = (
    "answer"  # a target, the rules for the connections that wait for it, and why there are none
)

LONGEST_LINE = 64 * 1024
LONGEST_TEXT = 1024

_KINDS = {
    "ready": "",  # it is confined
    "finished": "",  # its last word
    "connection": "host port address rule proxy",
    "published": "port",  # a connection from the host to the pen
    "closed": "host port sent received secrets reason",  # with no host, it was published
    "cut": "host port lost reason",  # the pen's last bytes did not all arrive
    "secret": "host port name",  # its first use on a connection
    "stray": "host port name",  # a stand-in went to another host
    "unswapped": "host port name",  # to its own, but in the URL or by plain HTTP
    "renewed": "host port name",  # the sign-in that this secret stands for
    "unsigned": "host port name reason",  # the server wants one; `reason` says how to make it
    "ask": "host port name address rule",  # see `Control.ask`
    "check": "host port",  # a granted target, for the flow guard
    "refusal": "host port reason flag",
    "unreached": "host port reason",
}
_NUMBERS = ("port", "sent", "received", "lost")


def encode(kind: str, **fields: str | int | None) -> bytes:
    kept: Fields = {}
    for key, value in fields.items():
        if isinstance(value, int) and key in _NUMBERS:
            kept[key] = value
        elif value is not None and value != "":
            kept[key] = "".join(c if " " <= c <= "~" else "?" for c in str(value)[:LONGEST_TEXT])
    return wire.frame(kind, kept)


class Reader:
    def __init__(self) -> None:
        self._reader = wire.Reader(LONGEST_LINE)

    def feed(self, data: bytes) -> list[Event]:
        """Raises ValueError for anything that `encode` would not have written."""
        return [_checked(kind, values) for kind, values, _ in self._reader.feed(data)]


def _checked(kind: str, values: list[object]) -> Event:
    if kind not in _KINDS or len(values) != 1 or not isinstance(fields := values[0], dict):
        raise ValueError("unknown kind")
    for key, value in fields.items():
        if key not in _KINDS[kind].split():
            raise ValueError("unknown field")
        if key in _NUMBERS:
            if type(value) is not int or not 0 <= value < 1 << 63:
                raise ValueError("not a number")
        elif not (isinstance(value, str) and value.isascii() and value.isprintable()):
            raise ValueError("not a text")
        elif len(value) > LONGEST_TEXT:
            raise ValueError("a text is too long")
    return kind, fields
