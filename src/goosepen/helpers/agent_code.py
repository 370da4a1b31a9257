"""Which parts of an agent's settings and pages can make it run a program.

One judgement serves for a project's files and for what the agent has written in its own folders.
A setting counts as harmless only if the agent's profile lists it. Nothing here touches a file.
"""

import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

from goosepen.base.record import Record

ABSENT: Any = object()
ANY = "*"
Keys = tuple[str, ...]

# OpenCode replaces {env:NAME} and {file:PATH} in the text, before it parses that.
_TOKEN = r'"(?:[^"\\]++|\\.)*+"?|//[^\r\n]*+|/\*.*?(?:\*/|\Z)'
_REFERENCE = r"\{(?:env|file):"
_HEADER_KEY = r"([A-Za-z][\w-]*):(?: .*)?"
_RUNS_IN_A_HEADER = r"(?i)hooks|mcp.?servers|auth\b"


class Judge(Record):
    """A pattern is KEY.KEY, with * for any text in a key. It covers all that is below it."""

    harmless: tuple[str, ...] = ()
    runs: tuple[str, ...] = ()  # these win, and count even if they are empty

    def kept(self, value: Any, trusted: Any, keys: Keys = ()) -> Any:
        """`value` where it is harmless, and `trusted` elsewhere. Either may be ABSENT."""
        if value is False and _switches_off(value, trusted):
            return value
        if _covers(self.runs, keys):
            return trusted
        is_harmless = _covers(self.harmless, keys)
        is_mixed = not keys or _leads_to(self.runs if is_harmless else self.harmless, keys)
        if is_mixed and isinstance(trusted if value is ABSENT else value, dict):
            return self._table(value, trusted, keys)
        is_empty = trusted is ABSENT and value in ({}, [])
        return value if is_harmless or is_empty or _switches_off(value, trusted) else trusted

    def _table(self, value: Any, trusted: Any, keys: Keys) -> Any:
        own, other = (each if isinstance(each, dict) else {} for each in (value, trusted))
        table = {
            key: self.kept(own.get(key, ABSENT), other.get(key, ABSENT), (*keys, key))
            for key in own | other
        }
        table = {key: each for key, each in table.items() if each is not ABSENT}
        if table == own:
            return value
        # The rest of a new entry, such as a server with no command, would be a broken setting.
        is_new_entry = len(keys) == 2 and trusted is ABSENT and ANY not in self.harmless
        return ABSENT if is_new_entry else table


def left_out(
    table: Mapping[str, Any], kept: Mapping[str, Any], keys: Keys = ()
) -> Iterator[tuple[Keys, Any]]:
    """What `table` has, and `kept` has not."""
    for key, value in table.items():
        if isinstance(value, dict) and isinstance(kept.get(key), dict):
            yield from left_out(value, kept[key], (*keys, key))
        elif key not in kept or value != kept[key]:
            yield (*keys, key), value


def may_hide_keys(data: bytes) -> bool:
    """Whether a reference in this JSON could change where a string or a comment ends."""
    if b"{env:" not in data and b"{file:" not in data:
        return False
    for token in re.findall(_TOKEN, data.decode(errors="replace"), re.DOTALL):
        for rest in re.split(_REFERENCE, token)[1:]:
            if token.startswith("/*") or "}" not in rest:
                return True
    return False


def running_header(page: bytes) -> str:
    """The header of a skill, command or subagent, if it can name a hook or a server.

    A command in the page's text goes to the shell's pen, like the model's own.
    """
    lines = page.decode(errors="replace").lstrip("\ufeff").lstrip().split("\n")
    if not lines[0].startswith("---"):
        return ""
    end = next((n for n, line in enumerate(lines) if n and line.rstrip() == "---"), len(lines))
    header = "\n".join(lines[1:end])
    if lines[0].rstrip() != "---":  # some readers take a header in another language, and run it
        return f"{lines[0]}\n{header}" if lines[0].strip().strip("-") else header
    said = [line for line in header.splitlines() if line.strip() and line.lstrip()[0] != "#"]
    # If these are plain keys, then the header has no others, however YAML may spell one.
    tops = [*said[:1], *(line for line in said[1:] if not line.startswith((" ", "\t", "- ")))]
    keys = [found[1] for line in tops if (found := re.fullmatch(_HEADER_KEY, line))]
    if len(keys) == len(tops):
        return header if any(re.fullmatch(_RUNS_IN_A_HEADER, key) for key in keys) else ""
    return header if re.search(rf"{_RUNS_IN_A_HEADER}|\\[xu\r\n]|!!|!<", header) else ""


def _switches_off(value: Any, trusted: Any) -> bool:
    """Whether `value` differs only by what it sets to false, such as one plugin of several."""
    if not (value and isinstance(value, dict)):
        return value is False and (trusted is ABSENT or trusted is True)
    other = {} if trusted is ABSENT else trusted
    if not isinstance(other, dict):
        return False
    pairs = ((value.get(key, ABSENT), other.get(key, ABSENT)) for key in value | other)
    return all(own == given or _switches_off(own, given) for own, given in pairs)


def _covers(patterns: tuple[str, ...], keys: Keys) -> bool:
    return any(pattern.count(".") < len(keys) and _begins(pattern, keys) for pattern in patterns)


def _leads_to(patterns: tuple[str, ...], keys: Keys) -> bool:
    return any(pattern.count(".") >= len(keys) and _begins(pattern, keys) for pattern in patterns)


def _begins(pattern: str, keys: Keys) -> bool:
    pairs = zip(keys, pattern.split("."), strict=False)
    return all(fnmatchcase(key, part) if ANY in part else key == part for key, part in pairs)
