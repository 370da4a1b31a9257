"""Taking one step in the text of a JSON or YAML entry, and leaving every other character alone.

What is written is JSON, which is YAML too.
"""

from __future__ import annotations

import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from goosepen.plan.clients import jsonc
from goosepen.tools.clients.steps import ADD, DROP, PREPEND, REMOVE, RENAME, SET, Step

_GAP = r"(?:\s|(?://|#)[^\n]*+|/\*.*?\*/)*+"
_COMMA = re.compile(_GAP + ",", re.DOTALL)
_REST_OF_LINE = re.compile(r"[ \t]*+(,?)[ \t]*+(?:(?://|#)[^\r\n]*+)?(?=\r?\n)")
_BETWEEN = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


@dataclass(frozen=True)
class Span:
    """A member of a table, or an item of a list."""

    key: str | None
    start: int  # of its key, or of the item
    key_end: int
    value_start: int
    end: int
    inside: tuple[Span, ...] = ()
    block: bool = False  # whether those are told apart by lines, as in YAML, and not by commas

    def member(self, key: str | None) -> Span:
        return {span.key: span for span in self.inside}[key]


def json_outline(text: str, only: Collection[tuple[str, ...]] | None = None) -> Span:
    """Of a text that `jsonc` has read. With `only`, just as deep as the ways to those keys."""
    plain = jsonc.strict(text)
    opened = {keys[:length] for keys in only or () for length in range(len(keys))}

    def skip(at: int) -> int:
        return gap.end() if (gap := _BETWEEN.match(plain, at)) else at

    def span(key: str | None, start: int, key_end: int, way: tuple[str, ...]) -> Span:
        first = skip(key_end)
        if plain[first] not in "[{" or not (only is None or way in opened):
            return Span(key, start, key_end, first, _DECODER.raw_decode(plain, first)[1])
        inside, at = [], skip(first + 1)
        while plain[at] not in "]}":
            name, end = _DECODER.raw_decode(plain, at) if plain[first] == "{" else (None, at)
            inside.append(span(name, at, end, (*way, name or "")))
            at = skip(inside[-1].end)
        return Span(key, start, key_end, first, at + 1, tuple(inside))

    return span(None, 0, 0, ())


def take(step: Step, text: str, entry: Span) -> str:
    table = entry
    for key in step.table:
        table = table.member(key)
    if step.action == ADD:
        member = f"{_key(step.key, table)}: {_value(step.value)}"
        if step.after is None:
            return _before(text, table, table.inside[0], [member])
        return _after(text, table, table.member(step.after), member)
    span = table.member(step.key)
    if step.action == REMOVE:
        return _without(text, table, table.inside.index(span))
    if step.action == RENAME:
        return text[: span.start] + _key(step.value, table) + text[span.key_end :]
    if step.action == PREPEND:
        return _before(text, span, span.inside[0], [*map(_value, step.value)])
    if step.action == DROP:
        for at in reversed(range(step.value)):
            text = _without(text, span, at)
        return text
    assert step.action == SET
    if span.block or span.value_start == span.end:
        return f"{text[: span.key_end]}: {_value(step.value)}{text[span.end :]}"
    return text[: span.value_start] + _value(step.value) + text[span.end :]


def _value(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if text.isprintable() else json.dumps(value)


def _key(key: str, table: Span) -> str:
    plain = table.block and re.fullmatch(r"[A-Za-z_][\w-]{2,}", key, re.ASCII)
    return key if plain else _value(key)


def _line_start(text: str, at: int) -> int:
    return text.rfind("\n", 0, at) + 1


def _line_end(text: str, at: int) -> int:
    return at + len(text[at:].partition("\n")[0].rstrip("\r"))


def _before(text: str, holder: Span, first: Span, parts: list[str]) -> str:
    lead = text[_line_start(text, first.start) : first.start]  # with the dash of a YAML item
    between = f"\n{lead}" if holder.block else ", " if lead.strip() else f",\n{lead}"
    return text[: first.start] + "".join(part + between for part in parts) + text[first.start :]


def _after(text: str, table: Span, last: Span, member: str) -> str:
    lead = text[_line_start(text, last.start) : last.start]
    if table.block:
        at = _line_end(text, last.end)
        return f"{text[:at]}\n{lead}{member}{text[at:]}"
    rest = _REST_OF_LINE.match(text, last.end)
    if lead.strip() or not rest or (not rest[1] and _COMMA.match(text, last.end)):
        return f"{text[: last.end]}, {member}{text[last.end :]}"
    line = text[: last.end] + ("" if rest[1] else ",") + rest[0]
    return f"{line}\n{lead}{member}{rest[1]}{text[rest.end() :]}"


def _without(text: str, holder: Span, at: int) -> str:
    span = holder.inside[at]
    if holder.block:
        start, end = _line_start(text, span.start), _line_end(text, span.end)
        return text[: start - 1] + text[end:] if start else text[end + 1 :]
    start, end = span.start, span.end
    if comma := _COMMA.match(text, end):
        text = text[: comma.end() - 1] + text[comma.end() :]
        end = len(text) - len(text[end:].lstrip(" \t"))
    elif at and (comma := _COMMA.match(text, holder.inside[at - 1].end)):
        text = text[: comma.end() - 1] + text[comma.end() :]
        start, end = len(text[: start - 1].rstrip(" \t")), end - 1
    line, line_end = _line_start(text, start), _line_end(text, end)
    if line and not (text[line:start] + text[end:line_end]).strip():
        start, end = line - 1, line_end
    return text[:start] + text[end:]
