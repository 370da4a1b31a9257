"""Tells a text whose lists were only shuffled from one that was changed.

Servers often make a schema or a description from a set, whose order is new at each start. Nothing
unapproved gets through here: after a match, the client is given the pinned text, in its order.
"""

import json
import re

from goosepen.helpers.broker.settings import INSTRUCTIONS

_ITEM = r"""(?:'[\w ./:@-]{1,80}+'|"[\w ./:@-]{1,80}+"|`[\w./:@-]++`|\w++(?:[./:@-]\w++)*+)"""
_SEPARATOR = re.compile(r"( ?[,|] ?)")
_LIST = re.compile(f"{_ITEM}(?: ?[,|] ?{_ITEM})*+")  # a single word too, so each is read once
_TUPLES = ("prefixItems", "items")  # in a schema, their order says which value goes where


def value_of(kind: str, text: str) -> object:
    """From the text of a pin. Masking and escapes may have changed it, so check its digest."""
    if kind == INSTRUCTIONS:
        return text
    try:
        return json.loads(text.replace("\\n\n", "\\n"))
    except (ValueError, RecursionError):
        return text


def unordered(value: object, key: str = "") -> object:
    """Equal for two values that differ only in the order of lists, or of lists in their prose."""
    if isinstance(value, dict):
        return {name: unordered(value[name], name) for name in sorted(value)}
    if isinstance(value, list):
        items = [unordered(item) for item in value]
        return items if key in _TUPLES else sorted(items, key=repr)
    if isinstance(value, str) and ("," in value or "|" in value):
        return _LIST.sub(_sorted_list, value)
    return value


def _sorted_list(found: re.Match[str]) -> str:
    parts = _SEPARATOR.split(found[0])
    parts[::2] = sorted(parts[::2])
    return "".join(parts)
