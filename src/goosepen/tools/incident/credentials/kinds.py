"""Telling a credential's kind, by the table in kinds.toml."""

import re
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path


@dataclass(frozen=True)
class Kind:
    what: str
    revoke: str
    starts: str = ""
    rest: str = ""
    words: str = ""


_TABLE = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
KINDS = [Kind(**fields) for fields in _TABLE["kind"]]
UNKNOWN = Kind("secret", "the service that issued it")

STARTS = [(start.encode(), kind) for kind in KINDS for start in kind.starts.split()]
_VAGUE = b"sk-"
_FEWEST_CHARACTERS = 10  # different ones; fewer is a placeholder or a pattern


@cache
def _shape(start: bytes) -> re.Pattern[bytes]:
    return re.compile(re.escape(start) + dict(STARTS)[start].rest.encode())


def token_at(data: bytes | bytearray, at: int, start: bytes) -> bytes | None:
    if not (found := _shape(start).match(data, at)):
        return None
    token = bytes(found[0])
    rest = token[len(start) :]
    if start == _VAGUE and (data[at - 1 : at].isalpha() or not re.search(rb"\d", rest)):
        return None  # as in "task-..."
    return token if len(set(rest)) >= _FEWEST_CHARACTERS else None


def kind_of(value: bytes | None, name: str) -> Kind:
    by_value = [kind for start, kind in STARTS if value and value.startswith(start)]
    words = set(re.split("[^A-Z]+", name.upper()))
    by_name = [kind for kind in KINDS if words & set(kind.words.split())]
    sure = [kind for kind in by_value if kind.starts.encode() != _VAGUE]
    return (*sure, *by_name, *by_value, UNKNOWN)[0]
