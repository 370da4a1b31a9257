"""The intermediate form: what is left of Python, JavaScript and TypeScript once lowered.

It is a tree. Any node may stand as a statement. `at` is an offset in bytes, which
`Module.place` turns into a line and a column.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from goosepen.tools.audit.findings import Place

Language = Literal["python", "javascript"]
Scalar = str | int | float | bool | None

HOLE = "\ufffc"  # in a text, stands for a part that is known only at run time
THIS = "this"
_SNIPPET = 160


class Node:
    __slots__ = ()


@dataclass(slots=True, eq=False)
class Const(Node):
    value: Scalar
    at: int = 0


@dataclass(slots=True, eq=False)
class Regex(Node):
    pattern: str
    flags: str


@dataclass(slots=True, eq=False)
class Name(Node):
    id: str  # a variable of a JavaScript block has "#" and a number after its name


@dataclass(slots=True, eq=False)
class Import(Node):
    module: str  # as written, less any "node:"


@dataclass(slots=True, eq=False)
class Member(Node):
    """Both `a.b` and `a["b"]`."""

    owner: Node
    key: Node
    at: int = 0

    @property
    def name(self) -> str:
        key = self.key
        return key.value if isinstance(key, Const) and isinstance(key.value, str) else ""


@dataclass(slots=True, eq=False)
class Call(Node):
    callee: Node
    arguments: Sequence[Node]
    keywords: Sequence[tuple[str, Node]]  # the name of `**mapping` is ""
    at: int
    new: bool = False


@dataclass(slots=True, eq=False)
class Op(Node):
    """`text` joins its operands, `if` is (test, yes, no), `last` is the comma, `...` spreads, and
    `default` is (target, value) in a pattern. `==`, `in`, `not`, `and`, `or`, `??`, `+`, `/`, `%`,
    `|`, `typeof` and `slice` are as in the source. `each` is any item of a list, and `other` has a
    result of no interest.
    """

    op: str
    operands: Sequence[Node]
    at: int = 0


@dataclass(slots=True, eq=False)
class Items(Node):
    """A list, tuple or set."""

    items: Sequence[Node]


@dataclass(slots=True, eq=False)
class Table(Node):
    """A dict or an object."""

    pairs: Sequence[tuple[Node | None, Node]]  # with no key, the value is spread
    at: int = 0


@dataclass(slots=True, eq=False)
class Assign(Node):
    target: Node  # a Name, a Member, or Items or a Table of targets
    value: Node


@dataclass(slots=True, eq=False)
class Parameter(Node):
    target: Node
    at: int
    default: Node | None = None
    annotation: Node | None = None
    rest: Literal["", "*", "**"] = ""

    @property
    def name(self) -> str:
        return self.target.id if isinstance(self.target, Name) else ""


@dataclass(slots=True, eq=False)
class Function(Node):
    """A method's receiver is `this` in JavaScript, and its first parameter in Python."""

    name: str
    at: int
    kind: Literal["function", "arrow", "getter", "static", "classmethod"] = "function"
    parameters: Sequence[Parameter] = ()
    body: Sequence[Node] = ()
    decorators: Sequence[Node] = ()
    doc: Const | None = None
    variables: set[str] = field(default_factory=set)
    words: set[str] = field(default_factory=set)  # members and functions that its own body names
    inner: list[Function] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class Class(Node):
    name: str
    bases: Sequence[Node]
    methods: Sequence[Function]
    fields: Sequence[Parameter]


@dataclass(slots=True, eq=False)
class If(Node):
    test: Node
    yes: Sequence[Node]
    no: Sequence[Node] = ()


@dataclass(slots=True, eq=False)
class Loop(Node):
    """With no `over`, a block that `break` leaves. A comprehension's value is what it yields."""

    target: Node | None
    over: Node | None
    body: Sequence[Node]
    otherwise: Node | None = None  # Python's `else`


@dataclass(slots=True, eq=False)
class Try(Node):
    body: Sequence[Node]
    handlers: Sequence[Sequence[Node]]
    final: Sequence[Node]


@dataclass(slots=True, eq=False)
class Jump(Node):
    kind: Literal["return", "raise", "break", "continue", "yield"]
    value: Node | None = None


NOTHING = Op("other", ())


@dataclass(eq=False)
class Module:
    path: str
    language: Language
    source: bytes  # in UTF-8
    top: Function

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer(b"\n", self.source))]

    @cached_property
    def _ascii(self) -> bool:
        return self.source.isascii()

    def place(self, at: int) -> Place:
        line = bisect_right(self._line_starts, at)
        start = self._line_starts[line - 1]
        column = at - start if self._ascii else len(self.source[start:at].decode(errors="replace"))
        first = start if at - start < _SNIPPET // 2 else at
        text = self.source[first : first + _SNIPPET].partition(b"\n")[0]
        return Place(self.path, line, column + 1, text.decode(errors="replace").strip())


def children(node: Node) -> Sequence[Node]:
    match node:
        case Const() | Name():
            return ()
        case Member():
            return node.owner, node.key
        case Call():
            return node.callee, *node.arguments, *[value for _, value in node.keywords]
        case Op():
            return node.operands
        case Assign():
            return node.target, node.value
        case If():
            return node.test, *node.yes, *node.no
        case Jump():
            return (node.value,) if node.value else ()
        case Items():
            return node.items
        case Table():
            return [part for pair in node.pairs for part in pair if part]
        case Parameter():
            return [part for part in (node.target, node.default, node.annotation) if part]
        case Function():
            return *node.decorators, *node.parameters, *node.body
        case Class():
            return *node.bases, *node.fields, *node.methods
        case Loop():
            return *[part for part in (node.target, node.over, node.otherwise) if part], *node.body
        case Try():
            return *node.body, *[part for body in node.handlers for part in body], *node.final
    return ()


def walk(root: Node) -> Iterator[Node]:
    """Every node, parents first, in the order of the source."""
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        pending.extend(reversed(children(node)))


def last_name(node: Node) -> str:
    """The `c` of `c`, `a.b.c` or `a.b.c(...)`."""
    if isinstance(node, Call):
        node = node.callee
    if isinstance(node, Name):
        return node.id.partition("#")[0]
    return node.name if isinstance(node, Member) else ""
