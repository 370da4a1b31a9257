"""Listings on stdout. Whatever they quote stays text."""

import json
import os
import sys
from collections.abc import Sequence

from goosepen.base.errors import Refused
from goosepen.base.files import write_atomically
from goosepen.base.messages import printable

_WIDEST_COLUMN = 50  # a longer cell pushes its own row along, not every row


def line(text: str = "") -> None:
    encoding = sys.stdout.encoding
    print(printable(text).encode(encoding, "backslashreplace").decode(encoding))


def table(rows: Sequence[Sequence[str]], indent: str = "  ") -> None:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [
        max((len(cell) for cell in column if len(cell) <= _WIDEST_COLUMN), default=0)
        for column in zip(*cells, strict=True)
    ]
    for row in cells:
        line((indent + "  ".join(map(str.ljust, row, widths))).rstrip())


def as_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def save(path: str, data: bytes) -> None:
    """To a file that the user has named. A link there is replaced, since a pen may have made it."""
    full = os.path.abspath(path)
    try:
        if full.startswith("/dev/") and not full.startswith("/dev/shm/"):
            with open(full, "ab") as stream:
                stream.write(data)
        else:
            write_atomically(full, data)
    except OSError as error:
        raise Refused(f"cannot write {path}: {error.strerror}") from None


def answer(question: str, purpose: str) -> str:
    """What the user types, in lower case. `purpose` is what --yes would do."""
    sys.stdout.flush()
    if not os.isatty(0):
        raise Refused(f"there is no terminal to ask on; pass --yes to {purpose}")
    print(question, end=" ", flush=True)
    return sys.stdin.readline().strip().lower()


def agrees(question: str, purpose: str = "go ahead") -> bool:
    return answer(f"{question} [y/N]", purpose) in ("y", "yes")


def has_colour() -> bool:
    return os.isatty(1) and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
