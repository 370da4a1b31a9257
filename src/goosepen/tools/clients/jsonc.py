"""JSON with comments and trailing commas: reading it, and finding where its values are."""

import json
import re
from collections.abc import Collection
from typing import Any

from goosepen.base.errors import Refused
from goosepen.tools.clients.spans import Span

# The closing marks are optional, so that a text without them is still passed over only once.
_STRING = r'"(?:[^"\\]++|\\.)*+"?'
_COMMENT = re.compile(rf"{_STRING}|(//[^\r\n]*+|/\*.*?(?:\*/|\Z))", re.DOTALL)
_LAST_COMMA = re.compile(rf"{_STRING}|(,)(?=\s*+[\]}}])", re.DOTALL)
_BETWEEN = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


def load(text: str, path: str) -> dict[str, Any]:
    """Nothing of the file is quoted in an error but the name of a repeated key."""

    def once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        table = dict(pairs)
        if len(table) < len(pairs):
            seen: set[str] = set()
            for key, _ in pairs:
                if key in seen:
                    raise Refused(f"{path}: the key {key[:40]!r} is there twice; remove one")
                seen.add(key)
        return table

    try:
        table = json.loads(_plain(text).rstrip() or "{}", object_pairs_hook=once)
    except json.JSONDecodeError as error:
        raise Refused(f"{path}, line {error.lineno}: not valid JSON: {error.msg}") from None
    except RecursionError:
        raise Refused(f"{path}: nested too deeply") from None
    except ValueError:
        raise Refused(f"{path}: has a number that is too long") from None
    if not isinstance(table, dict):
        raise Refused(f"{path}: not a JSON object")
    return table


def outline(text: str, only: Collection[tuple[str, ...]] | None = None) -> Span:
    """Of a text that `load` has accepted. With `only`, just as deep as the ways to those keys."""
    plain = _plain(text)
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


def _plain(text: str) -> str:
    """Strict JSON, with every character where it was."""
    return _LAST_COMMA.sub(_blank, _COMMENT.sub(_blank, text))


def _blank(match: re.Match[str]) -> str:
    return re.sub(r"[^\r\n]", " ", match[0]) if match[1] else match[0]
