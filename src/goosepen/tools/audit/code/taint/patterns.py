"""What a regular expression lets through. None is ever run: one could take for ever."""

import re
import string
import warnings
from collections.abc import Iterator, Set
from functools import lru_cache
from importlib import import_module
from typing import Any, NamedTuple

from goosepen.tools.audit.code.form import HOLE
from goosepen.tools.audit.code.taint import facts as fx
from goosepen.tools.audit.code.taint import values as v

_PARSER = import_module("re._parser")
_LONGEST = 2000
EVERY = frozenset(map(chr, range(1, 128)))
_CATEGORIES = {
    "DIGIT": frozenset(string.digits),
    "SPACE": frozenset(string.whitespace),
    "WORD": frozenset(string.ascii_letters + string.digits + "_"),
}
# A value is harmless as the first if it has none of the second.
_SPECIAL = {fx.SHELL: ";&|`$\n'\"", fx.SQL: "'\"`;\\", fx.CODE: "'\"`(\\", fx.HOST: "./:"}
_FIXED_HOST = re.compile(r"\^?https?\??:\\?/\\?/(?:(?!\.[*+]|\[\^|\\S)[^/])*\\\.\w+\)?\\?/")

Tree = list[tuple[Any, Any]]


class Triggers(NamedTuple):
    """A text that has any of these is sure to match."""

    characters: frozenset[str] = frozenset()
    words: frozenset[str] = frozenset()
    starts: frozenset[str] = frozenset()


def harmless(characters: Set[str], first: Set[str]) -> int:
    """The marks of a text made of `characters`, that starts with one of `first`."""
    safe = sum(mark for mark, special in _SPECIAL.items() if characters.isdisjoint(special))
    if ":" not in characters:
        safe |= fx.SCHEME
    if "-" not in first:
        safe |= fx.OPTION
    if "." not in characters or "/" not in characters:
        safe |= fx.NO_DOTS
    return safe | (fx.NO_ROOT if "/" not in first else 0)


@lru_cache(1024)
def if_matched(pattern: v.Pattern, from_start: bool, to_end: bool) -> int:
    tree = _parse(pattern.source)
    if not tree or "m" in pattern.flags:
        return 0
    from_start = from_start or _is_anchored(tree, 0)
    if not from_start:
        return 0
    first, may_be_empty = _first(tree)
    if to_end or _is_anchored(tree, -1):
        nodes = list(_leaves(tree))
        if all(str(op) in ("LITERAL", "AT") for op, _ in nodes) and not set("*+") & set(pattern[0]):
            return fx.ALL
        safe = harmless(frozenset().union(*(_set(*node) for node in nodes)), first)
        dots = [node for node in nodes if "." in _set(*node)]
        if len(dots) == 1 and re.search(r"\\\.(?:\\[dw]|\w)", pattern.source):
            safe |= fx.NO_DOTS  # its one dot has a letter after it
    else:
        safe = harmless(EVERY, EVERY if may_be_empty else first)
    if pattern.source.lstrip("^(?:").startswith("http"):
        safe |= fx.SCHEME
    return safe | (fx.HOST if _FIXED_HOST.match(pattern.source) else 0)


@lru_cache(1024)
def refusal(pattern: v.Pattern) -> Triggers:
    characters: set[str] = set()
    starts: set[str] = set()
    words = set()
    for tree in _alternatives(_parse(pattern.source)):
        anchored = _is_anchored(tree, 0)
        rest = tree[1:] if anchored else tree
        if len(rest) == 1 and str(rest[0][0]).endswith("REPEAT") and rest[0][1][0] == 1:
            rest = list(rest[0][1][2])
        if len(rest) == 1 and str(rest[0][0]) in ("LITERAL", "NOT_LITERAL", "IN"):
            (starts if anchored else characters).update(_set(*rest[0]))
        elif not anchored and all(str(op) == "LITERAL" for op, _ in rest):
            words.add("".join(chr(code) for _, code in rest))
    return Triggers(frozenset(characters), frozenset(words), frozenset(starts))


def _parse(source: str) -> Tree:
    source = re.sub(r"\(\?<(?=\w)", "(?P<", re.sub(r"\\p\{[LNM]\w*\}", r"\\w", source))
    if len(source) > _LONGEST or HOLE in source:
        return []
    try:
        with warnings.catch_warnings(action="ignore"):
            return list(_PARSER.parse(source.replace(r"\w-", r"\w\-").replace(r"\z", r"\Z")))
    except (re.error, OverflowError, ValueError):
        return []


def _inner(op: Any, argument: Any) -> list[Tree]:
    name = str(op)
    if name == "BRANCH":
        return [list(tree) for tree in argument[1]]
    return [list(argument[-1])] if name == "SUBPATTERN" or name.endswith("REPEAT") else []


def _alternatives(tree: Tree) -> Iterator[Tree]:
    if len(tree) == 1 and str(tree[0][0]) in ("BRANCH", "SUBPATTERN"):
        for inner in _inner(*tree[0]):
            yield from _alternatives(inner)
    elif tree:
        yield tree


def _leaves(tree: Tree) -> Iterator[tuple[Any, Any]]:
    for node in tree:
        if inner := _inner(*node):
            for one in inner:
                yield from _leaves(one)
        else:
            yield node


def _is_anchored(tree: Tree, end: int) -> bool:
    if not tree:
        return False
    op, argument = tree[end]
    if str(op) == "AT":
        return str(argument).startswith("AT_END" if end else "AT_BEGINNING")
    inner = _inner(op, argument) if str(op) in ("BRANCH", "SUBPATTERN") else []
    return bool(inner) and all(_is_anchored(one, end) for one in inner)


def _set(op: Any, argument: Any) -> frozenset[str]:
    match str(op):
        case "LITERAL":
            return frozenset(chr(argument))
        case "NOT_LITERAL":
            return EVERY - {chr(argument)}
        case "RANGE":
            return frozenset(one for one in EVERY if argument[0] <= ord(one) <= argument[1])
        case "CATEGORY":
            members = _CATEGORIES[str(argument).rpartition("_")[2]]
            return EVERY - members if "NOT" in str(argument) else members
        case "IN":
            members = frozenset().union(*(_set(*node) for node in argument))
            return EVERY - members if str(argument[0][0]) == "NEGATE" else members
        case "AT" | "NEGATE" | "ASSERT" | "ASSERT_NOT":
            return frozenset()
    return EVERY


def _first(tree: Tree) -> tuple[frozenset[str], bool]:
    """The characters that it can start with, and whether it can be empty."""
    found: frozenset[str] = frozenset()
    barred: frozenset[str] = frozenset()
    for op, argument in tree:
        if str(op) == "ASSERT_NOT" and argument[0] == 1 and len(argument[1]) == 1 and not found:
            barred |= (
                _set(*argument[1][0]) if str(argument[1][0][0]) in ("LITERAL", "IN") else barred
            )
        inner = [_first(one) for one in _inner(op, argument)]
        own = frozenset().union(*(first for first, _ in inner)) if inner else _set(op, argument)
        found |= own
        optional = str(op).endswith("REPEAT") and not argument[0]
        if own and not optional and not any(empty for _, empty in inner):
            return found - barred, False
    return found - barred, True
