"""Which files a shell script names. Nothing is run, so a path that it computes is not found.

The paths keep their variables, other than those that the script itself sets to a path.
"""

import os
from itertools import pairwise

MOST_PATHS = 200
_STARTS = ("/", "~/", "$")


def sourced(script: bytes) -> tuple[str, ...]:
    """What it reads with `source` or `.`, directly or by the variable of a loop."""
    known: dict[str, list[str]] = {}
    found: list[str] = []
    for words in _commands(script):
        _note_variables(words, known)
        for command, argument in pairwise(words):
            if command in ("source", ".", "\\."):
                found += _expanded(argument, known)
    return tuple(dict.fromkeys(found))[:MOST_PATHS]


def mentioned(script: bytes) -> tuple[str, ...]:
    """Every path in it, its interpreter's too."""
    known: dict[str, list[str]] = {}
    found: list[str] = []
    for words in _commands(script.removeprefix(b"#!")):
        _note_variables(words, known)
        found += [path for word in words for path in _expanded(word, known) if "/." in path]
    return tuple(dict.fromkeys(found))[:MOST_PATHS]


def _commands(script: bytes) -> list[list[str]]:
    text = os.fsdecode(script).replace("\\\n", " ").replace('"', "").replace("'", "")
    lines = (line for line in text.splitlines() if not line.lstrip().startswith("#"))
    return [command.split() for line in lines for command in line.split(";")]


def _note_variables(words: list[str], known: dict[str, list[str]]) -> None:
    if words[:1] == ["for"] and words[2:3] == ["in"]:
        known[words[1]] = [path for word in words[3:] for path in _expanded(word, known)]
    elif words[:1] == ["set"] and len(plain := [w for w in words if w[0] != "-"]) == 3:
        known[plain[1]] = _expanded(plain[2], known)
    else:
        for name, equals, value in (word.partition("=") for word in words[:3]):
            if equals and (paths := _expanded(value, known)):
                known[name] = paths


def _expanded(word: str, known: dict[str, list[str]]) -> list[str]:
    """The paths that a word may stand for. Each begins with `/`, `~/` or `$NAME/`."""
    if word.startswith("${"):
        inner, _, rest = word[2:].partition("}")
        name, _, default = inner.replace(":=", ":-").partition(":-")
        if default.startswith("${"):
            default, rest = default + "}", rest.removeprefix("}")
        both = _expanded(f"${name}{rest}", known)
        return both + _expanded(default + rest, known) if default else both
    if not word.startswith(_STARTS):
        return []
    before, brace, rest = word.partition("{")
    if brace:
        choices, _, after = rest.partition("}")
        each = choices.split(",")[:MOST_PATHS] if "{" not in after else []
        return [path for choice in each for path in _expanded(before + choice + after, known)]
    first, slash, rest = word.partition("(")[0].partition("/")
    if first[1:] in known and first[1:] != "HOME":
        return [path + slash + rest for path in known[first[1:]]][:MOST_PATHS]
    # A lone variable may be a secret that begins with a dollar, which the index must not hold.
    return [first + slash + rest] if slash else []
