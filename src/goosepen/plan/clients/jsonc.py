"""Reading JSON with comments and trailing commas."""

import json
import re
from typing import Any

from goosepen.base.errors import Refused

# The closing marks are optional, so that a text without them is still passed over only once.
_STRING = r'"(?:[^"\\]++|\\.)*+"?'
_COMMENT = re.compile(rf"{_STRING}|(//[^\r\n]*+|/\*.*?(?:\*/|\Z))", re.DOTALL)
_LAST_COMMA = re.compile(rf"{_STRING}|(,)(?=\s*+[\]}}])", re.DOTALL)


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
        table = json.loads(strict(text).rstrip() or "{}", object_pairs_hook=once)
    except json.JSONDecodeError as error:
        raise Refused(f"{path}, line {error.lineno}: not valid JSON: {error.msg}") from None
    except RecursionError:
        raise Refused(f"{path}: nested too deeply") from None
    except ValueError:
        raise Refused(f"{path}: has a number that is too long") from None
    if not isinstance(table, dict):
        raise Refused(f"{path}: not a JSON object")
    return table


def strict(text: str) -> str:
    """Strict JSON, with every character where it was."""
    return _LAST_COMMA.sub(_blank, _COMMENT.sub(_blank, text))


def _blank(match: re.Match[str]) -> str:
    return re.sub(r"[^\r\n]", " ", match[0]) if match[1] else match[0]
