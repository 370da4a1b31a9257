"""Taking secrets out of results, before any of them is shown, stored or hashed."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from goosepen.helpers.journal.masking import Mask
from goosepen.policy.variables import looks_secret
from goosepen.tools.audit.checks.reading import CODE
from goosepen.tools.audit.findings import (
    Dependency,
    Fact,
    Finding,
    Identity,
    NotExamined,
    Place,
    Power,
    Start,
    Step,
    Tool,
    Use,
)

LONGEST_SNIPPET = 240
_LONGEST_TEXT = 1000
_HOLDS_A_SECRET = (256, 259, 260, 312, 321, 798)  # CWEs
_NEAR = 4 * LONGEST_SNIPPET  # columns

# A cut may have taken the closing quote.
_STRING = r"""(?:"(?:[^"\\]|\\.)*"?|'(?:[^'\\]|\\.)*'?|`[^`]*`?)"""
# name = "…", "name": "…", name: str = "…", get("NAME", "…") and env.NAME || "…"
_NAMED = re.compile(
    rf"""(?<![\w-])([\w-]+)(["'\]\s)]*(?::\s*\w+\s*=|[:=!]=*|\|\||\?\?|\bor\b|(?<=["']),)\s*"""
    rf"""[a-zA-Z]{{0,2}})(?=({_STRING}))"""
)
_OF_COOKIES = ("session", "sessionid", "session_id", "sid", "jsessionid", "phpsessid")
_NOT_FROM_THE_TARGET = ("rule", "severity", "right", "kind", "reach", "extent", "sha256")
_MARK = "[secret]"
_TEXT = re.compile(rf"{_STRING}|#.*|//.*")
_EXPRESSION = re.compile(r"[\[{(]|[A-Za-z_$.]+(?![\w$.-])")
# It says where the value comes from, and holds none of it.
_REFERENCE = re.compile(
    r"""["'`\\]*(?:[Bb]earer|[Bb]asic|[Tt]oken)? ?"""
    r"""(?:\$[A-Z_][A-Z\d_]*|\$?\{[\w.]+\}|\$\{env:\w+\}|\$\(.*|%s|)["'`\\,;)}\s]*"""
)
Masked = TypeVar(
    "Masked", Finding, NotExamined, Fact, Use, Dependency, Start, Tool, Power, Identity
)


class Redaction:
    def __init__(self, variables: Mapping[str, str], findings: Sequence[Finding] = ()) -> None:
        """The values of those `variables` that look secret are masked wherever they turn up."""
        self._mask = Mask(variables, ())
        self._secrets: dict[tuple[str, int], list[Place]] = {}
        for finding in findings:
            if finding.cwe in _HOLDS_A_SECRET:
                place = finding.place
                self._secrets.setdefault((place.path, place.line), []).append(place)

    def __call__(self, result: Masked, *, strictly: bool = False) -> Masked:
        """`strictly` also masks expressions after a secret's name. Baselines hash that form."""
        fields: dict[str, Any] = {}
        for name, value in vars(result).items():
            if isinstance(value, Place):
                fields[name] = self._place(value, strictly)
            elif name == "steps":
                fields[name] = tuple(
                    Step(self._place(s.place, strictly), self.text(s.note)) for s in value
                )
            elif name == "powers":
                fields[name] = tuple(map(self, value))
            elif name == "meant":
                fields[name] = tuple(self._place(place, strictly) for place in value)
            elif name == "tools":
                fields[name] = tuple(map(self.text, value))
            elif isinstance(value, str) and name not in _NOT_FROM_THE_TARGET:
                fields[name] = self.text(value)
        return replace(result, **fields)

    def text(self, text: str) -> str:
        return self._mask.text(text, _LONGEST_TEXT)

    def _place(self, place: Place, strictly: bool) -> Place:
        """On a line that has a secret, only the check that found it knows which part that is."""
        known = self._secrets.get((place.path, place.line), [])
        near = [each for each in known if abs(each.column - place.column) < _NEAR]
        snippet = place.snippet.strip()
        if near and (place not in near or len(near) > 1):
            snippet = "[a line that holds a secret]" if snippet else ""
        snippet = _without_named(snippet, strictly)
        if strictly:
            snippet = self._mask.text(snippet, LONGEST_SNIPPET)
        else:
            snippet = self._readable(snippet, is_code=place.path.lower().endswith(CODE))
        return replace(place, path=self.text(place.path), snippet=snippet)

    def _readable(self, line: str, *, is_code: bool) -> str:
        texts = [range(*found.span()) for found in _TEXT.finditer(line)]

        def is_value(start: int, end: int) -> bool:
            value = line[start:end]
            if _REFERENCE.fullmatch(value) or value.strip("\"'`,;)} ") == _MARK:
                return False
            if not is_code or any(start in text for text in texts):
                return True
            return not _EXPRESSION.match(value) or self.text(value[:200]).startswith(_MARK)

        return self._mask.source(line, LONGEST_SNIPPET, is_value)


def _without_named(code: str, strictly: bool) -> str:
    pieces, done = [], 0
    for found in _NAMED.finditer(code):
        words = re.sub("(?<=[a-z])(?=[A-Z])", "_", found[1])
        is_secret = looks_secret(words, "") or words.lower() in _OF_COOKIES
        if not strictly and _REFERENCE.fullmatch(found[3]):
            continue
        if found.end() >= done and len(found[3]) > 2 and is_secret:
            pieces += [code[done : found.end()], f"{found[3][0]}{_MARK}{found[3][0]}"]
            done = found.end(3)
    return "".join(pieces) + code[done:]
