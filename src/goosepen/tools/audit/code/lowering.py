"""What the two lowerings share."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tree_sitter import Node as Syntax

from goosepen.tools.audit.code.form import NOTHING, Const, Function, Member, Node, Op

MAX_DEPTH = 1500  # a generated chain of `+` or `else if` can be many hundreds deep

_ESCAPE = re.compile(
    r"\\(?:x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|u\{([0-9a-fA-F]{1,6})\}|U([0-9a-fA-F]{8})"
    r"|([0-7]{1,3})|(\r\n|.))",
    re.DOTALL,
)
_LETTERS = dict(zip("ntrbfv", "\n\t\r\b\f\v", strict=True)) | {"\n": "", "\r\n": ""}


class GaveUp(Exception):
    """Its text is the reason why a file was not examined."""


def unescape(text: str, keep_unknown: bool) -> str:
    def one(match: re.Match[str]) -> str:
        if (other := match[6]) is not None:
            kept = keep_unknown and other not in "\\'\""
            return _LETTERS.get(other, match[0] if kept else other)
        code = int(match[5], 8) if match[5] else int(match[match.lastindex or 0], 16)
        return chr(min(code, 0x10FFFF))

    if "\\" not in text:
        return text
    joined_pairs = _ESCAPE.sub(one, text).encode("utf-16", "surrogatepass")
    return joined_pairs.decode("utf-16", "replace")


def parts(syntax: Syntax | None) -> list[Syntax]:
    return [part for part in syntax.named_children if part.type != "comment"] if syntax else []


class Lowering:
    """A method `on_TYPE` lowers the syntax of that type. Any other syntax keeps its parts."""

    def __init__(self, source: bytes, deadline: float) -> None:
        self.source = source
        self.deadline = deadline
        self.function = Function("", 0)
        self._depth = 0
        self._count = 0
        self._rules: dict[str, Callable[[Syntax], Node]] = {
            name[3:]: getattr(self, name) for name in dir(self) if name.startswith("on_")
        }

    def lower(self, syntax: Syntax | None) -> Node:
        if syntax is None:
            return NOTHING
        self._depth += 1
        self._count += 1
        if self._depth > MAX_DEPTH:
            raise GaveUp(f"nested more than {MAX_DEPTH} deep")
        if not self._count & 0xFFF and time.monotonic() > self.deadline:
            raise GaveUp("out of time")
        rule = self._rules.get(syntax.type)
        node = rule(syntax) if rule else Op("other", self.each(syntax))
        self._depth -= 1
        return node

    def each(self, syntax: Syntax | None) -> list[Node]:
        return [self.lower(part) for part in parts(syntax)]

    def field(self, syntax: Syntax, name: str) -> Node:
        return self.lower(syntax.child_by_field_name(name))

    def optional(self, syntax: Syntax, name: str) -> Node | None:
        part = syntax.child_by_field_name(name)
        return self.lower(part) if part else None

    def first(self, syntax: Syntax) -> Node:
        inner = parts(syntax)
        return self.lower(inner[0]) if inner else NOTHING

    def text(self, syntax: Syntax | None) -> str:
        return self.between(syntax.start_byte, syntax.end_byte) if syntax else ""

    def between(self, start: int, end: int) -> str:
        return self.source[start:end].decode(errors="replace")

    def member(self, owner: Node, name: str, at: int = 0) -> Member:
        self.function.words.add(name)
        return Member(owner, Const(name), at)

    def call_start(self, call: Syntax, callee: Node) -> int:
        """In a chain of calls over several lines, each is where its own name is."""
        start = call.start_byte
        if isinstance(callee, Member) and self.source.find(b"\n", start, callee.at) >= 0:
            return callee.at
        return start

    @contextmanager
    def inside(self, function: Function) -> Iterator[None]:
        outer, self.function = self.function, function
        outer.inner.append(function)
        yield
        self.function = outer

    def number(self, syntax: Syntax) -> Node:
        text = self.text(syntax)
        return Const(int(text)) if text.isdecimal() and len(text) < 20 else Const(0.5)

    def on_true(self, syntax: Syntax) -> Node:
        return Const(True)

    def on_false(self, syntax: Syntax) -> Node:
        return Const(False)
