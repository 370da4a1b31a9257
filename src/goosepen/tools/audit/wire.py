"""Results as lines of JSON. What the pen sends is believed only as far as it has this shape."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from typing import Any, get_args

from goosepen.tools.audit.findings import (
    SEVERITIES,
    Dependency,
    Extent,
    Fact,
    Finding,
    Handlers,
    Identity,
    NotExamined,
    Place,
    Power,
    Reach,
    Reached,
    Result,
    Right,
    Start,
    Step,
    Tool,
    Trigger,
    Use,
)

LONGEST_TEXT = 2000
MOST_STEPS = 40


@dataclass(frozen=True)
class Working:
    """Progress."""

    stage: str
    path: str


@dataclass(frozen=True)
class Done:
    """The last message. Without it, the audit is incomplete."""

    files: int


@dataclass(frozen=True)
class Silenced:
    """By a comment, which the user has asked to count."""

    finding: Finding


Message = Result | Working | Done | Silenced
_Reader = Callable[[Any], Any]


def encode(message: Message) -> bytes:
    return json.dumps([type(message).__name__, _plain(message)]).encode() + b"\n"


def _plain(value: object) -> object:
    if is_dataclass(value):
        return [_plain(field) for field in vars(value).values()]
    if isinstance(value, tuple | list):
        half = MOST_STEPS // 2  # the source and the sink matter most
        kept = value if len(value) <= MOST_STEPS else [*value[:half], *value[-half:]]
        return [_plain(each) for each in kept]
    return value[:LONGEST_TEXT] if isinstance(value, str) else value


def decode(line: bytes) -> Message:
    """Raises `ValueError` for anything that `encode` would not have made."""
    try:
        name, fields = json.loads(line)
        message: Message = _MESSAGES[name](fields)
    except (TypeError, KeyError, RecursionError) as error:
        raise ValueError("not a message") from error
    return message


def _where(test: Callable[[Any], object]) -> _Reader:
    def read(value: Any) -> Any:
        if not test(value):
            raise ValueError("a field is out of its range")
        return value

    return read


def _record(kind: type, *readers: _Reader) -> _Reader:
    return lambda fields: kind(*(r(f) for r, f in zip(readers, _list(fields), strict=True)))


def _one_of(*words: str) -> _Reader:
    return _where(words.__contains__)


_list = _where(lambda value: isinstance(value, list) and len(value) <= MOST_STEPS)
_text = _where(lambda value: isinstance(value, str) and len(value) <= LONGEST_TEXT)
_count = _where(lambda value: type(value) is int and 0 <= value < 1 << 31)
_flag = _where(lambda value: isinstance(value, bool))
_rule = _where(re.compile("[a-z][a-z0-9-]{0,63}").fullmatch)
_place = _record(Place, _text, _count, _count, _text)
_step = _record(Step, _place, _text)
_finding = _record(
    Finding,
    *(_rule, _one_of(*SEVERITIES), _count, _text, _place, _text, _one_of(*get_args(Right))),
    lambda steps: tuple(map(_step, _list(steps))),
    lambda tools: tuple(map(_text, _list(tools))),
    _text,
    lambda places: tuple(map(_place, _list(places))),
)
_power = _record(Power, _one_of(*get_args(Reach)), _text, _one_of(*get_args(Extent)), _place)
_kind = _one_of("host", "read", "write", "variable", "secret", "program")
_MESSAGES = {
    "Finding": _finding,
    "NotExamined": _record(NotExamined, _text, _text),
    "Fact": _record(Fact, _text, _text, _text),
    "Use": _record(Use, _kind, _text, _place),
    "Dependency": _record(Dependency, _one_of("PyPI", "npm"), _text, _text, _place),
    "Start": _record(Start, _one_of(*get_args(Trigger)), _text, _place),
    "Reached": _record(Reached, _text),
    "Handlers": _record(Handlers, _count),
    "Tool": _record(Tool, _text, lambda powers: tuple(map(_power, _list(powers))), _flag),
    "Identity": _record(
        Identity, _text, _text, _where(re.compile("[0-9a-f]{64}|unread").fullmatch)
    ),
    "Working": _record(Working, _text, _text),
    "Done": _record(Done, _count),
    "Silenced": _record(Silenced, _finding),
}
