"""What the gate tells the host: lines of printable ASCII, with a tab before each `key=value`.

The gate parses what a pen sends, so the host takes nothing from it that is not in this table.
"""

from __future__ import annotations

Fields = dict[str, str | int]
Event = tuple[str, Fields]

DRAIN = b"D"  # all that the host says: the pen has ended. Hanging up ends the gate at once.
LONGEST_LINE = 64 * 1024
LONGEST_TEXT = 1024  # but for the certificate

_KINDS = {
    "ready": "certificate",  # of the session's authority, in base64
    "failed": "reason",  # the gate could not start
    "finished": "",  # its last word
    "connection": "host port address rule proxy",
    "published": "port",  # a connection from the host to the pen
    "closed": "host port sent received secrets reason",  # with no host, it was published
    "cut": "host port lost reason",  # the pen's last bytes did not all arrive
    "secret": "host port name",  # its first use on a connection
    "stray": "host port name",  # a stand-in went to another host
    "unswapped": "host port name",  # to its own, but in the URL or by plain HTTP
    "refusal": "host port reason flag",
    "unreached": "host port reason",
}
_NUMBERS = ("port", "sent", "received", "lost")


def encode(kind: str, **fields: str | int | None) -> bytes:
    parts = [kind]
    for key, value in fields.items():
        if value is not None and value != "":
            text = str(value) if key == "certificate" else str(value)[:LONGEST_TEXT]
            if not (text.isascii() and text.isprintable()):
                text = "".join(c if " " <= c <= "~" else "?" for c in text)
            parts.append(f"{key}={text}")
    return "\t".join(parts).encode() + b"\n"


class Reader:
    def __init__(self) -> None:
        self._unread = b""

    def feed(self, data: bytes) -> list[Event]:
        """Raises ValueError for anything that `encode` would not have written."""
        *lines, self._unread = (self._unread + data).split(b"\n")
        if any(len(line) > LONGEST_LINE for line in (*lines, self._unread)):
            raise ValueError("a line is too long")
        return [_decode(line.decode("ascii")) for line in lines]


def _decode(line: str) -> Event:
    kind, *parts = line.split("\t")
    if kind not in _KINDS:
        raise ValueError("unknown kind")
    fields: Fields = {}
    for part in parts:
        key, _, text = part.partition("=")
        if key not in _KINDS[kind].split() or key in fields or not text.isprintable():
            raise ValueError("unknown field")
        if len(text) > LONGEST_TEXT and key != "certificate":
            raise ValueError("a text is too long")
        if key in _NUMBERS and not (text.isdigit() and len(text) < 20):
            raise ValueError("not a number")
        fields[key] = int(text) if key in _NUMBERS else text
    return kind, fields
