"""Where a value came from, and what is known about it.

A test proves something about an *origin*, such as one argument of one tool, and so about every
value made from it. That is how a check in a helper or a caller guards a call somewhere else.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from goosepen.tools.audit.code.form import Module

# Marks: what an origin is known to be harmless as.
OPTION, PROGRAM, CODE, BYTES, HOST, SCHEME, NO_DOTS, NO_ROOT = (1 << bit for bit in range(8))
# An escape is good only inside the quotes that it was made for.
SHELL_BARE, SHELL_SINGLE, SHELL_DOUBLE, SQL_BARE, SQL_QUOTED = (1 << bit for bit in range(8, 13))
SHELL = SHELL_BARE | SHELL_SINGLE | SHELL_DOUBLE
SQL = SQL_BARE | SQL_QUOTED
PATH = NO_DOTS | NO_ROOT
ALL = (1 << 13) - 1
# Code that refuses private addresses has too many shapes to prove, so these two need hold on only
# one of the ways to a call.
SCREENED, LOOKED_UP = 1 << 13, 1 << 14
SCREENED_AS_HOST = 1 << 15  # which is no screen if it is a whole URL
PARTLY = 1 << 16  # only among doubts: a sound test of a path, which some way may go round
EVERY_WORD = 1 << 17  # its marks hold of each of its words too
PREFIXED = 1 << 18  # it has passed a test of its prefix, sound or not
_OF_THE_START = OPTION | HOST | SCHEME | NO_ROOT
_ON_ANY_WAY = SCREENED | LOOKED_UP | SCREENED_AS_HOST

_DEEPEST_ORIGIN, _MOST_PARTS = 6, 64
EACH = "00"  # the key of the part that stands for any one item, word or character


class Spot(NamedTuple):
    module: Module
    at: int
    note: str = ""
    time: int = 0  # puts the steps of a finding in order


@dataclass(eq=False, slots=True)
class Origin:
    role: str  # "tool argument"
    name: str
    spot: Spot
    parent: Origin | None = None
    depth: int = 0
    size: list[int] = field(default_factory=lambda: [0])  # shared by all parts of one argument
    parts: dict[str, Origin] = field(default_factory=dict)
    doubts: dict[int, Spot] = field(default_factory=dict)  # weak checks, by the mark they miss
    is_cut: bool = False  # out of its parent's text, and not from the start
    encoded: Origin | None = None  # what it was decoded from
    tools: tuple[str, ...] = ()  # whose argument it is, if the handler serves no others

    @property
    def is_an_item(self) -> bool:
        return self.parent is not None and self.parent.parts.get(EACH) is self

    @property
    def is_a_piece(self) -> bool:
        """Whether it was made from its parent's text, and is no field of it."""
        return bool(self.parent and self.parent.name == self.name)

    def part(self, key: str, spot: Spot, is_cut: bool = False) -> Origin:
        if self.depth >= _DEEPEST_ORIGIN or (key not in self.parts and self.size[0] > _MOST_PARTS):
            return self
        if key not in self.parts:
            name = self.name if key.isdigit() else f"{self.name}.{key}".lstrip(".")
            where = self.spot if self.name or not spot.at else spot
            size = self.size if self.name else [0]
            size[0] += 1
            part = Origin(self.role, name, where, self, self.depth + 1, size, tools=self.tools)
            self.parts[key] = part
        self.parts[key].is_cut |= is_cut
        return self.parts[key]


View = Literal[
    "whole",  # the origin itself, or all but its case and spaces
    "changed",
    "pieces",  # a list of its words
    "path",
    "resolved",  # a path with no ".." left
    "relative",  # the way to it from a folder
    "common",  # the folders that it shares with another path
    "parents",
    "url",
    "host",
    "scheme",
]


class Flow(NamedTuple):
    origin: Origin
    before: str = ""  # the text in front of it
    view: View = "whole"
    safe: int = 0
    trail: tuple[Spot, ...] = ()


Facts = Mapping[Origin, int]
NO_FACTS: Facts = {}


def of_a_piece(safe: int) -> int:
    """How a text starts says nothing of what is cut out of it, unless it is one plain word."""
    return safe if safe & (EVERY_WORD | SHELL_BARE) else safe & ~_OF_THE_START


def marks(facts: Facts, origin: Origin | None, is_cut: bool = False) -> int:
    found = 0
    while origin and facts:
        safe = facts.get(origin, 0)
        found |= of_a_piece(safe) if is_cut else safe
        is_cut, origin = is_cut or origin.is_cut, origin.parent
    return found


def known(flow: Flow, facts: Facts) -> int:
    return flow.safe | marks(facts, flow.origin, flow.view == "pieces")


def both(one: Facts | None, other: Facts | None) -> Facts | None:
    return None if one is None or other is None else add(one, other)


def add(one: Facts, other: Facts) -> Facts:
    if not one or not other or one is other:
        return one or other
    return {**one, **{origin: safe | one.get(origin, 0) for origin, safe in other.items()}}


def without(facts: Facts, origins: Set[Origin]) -> Facts:
    if origins.isdisjoint(facts):
        return facts
    return {origin: safe for origin, safe in facts.items() if origin not in origins}


def of_all(facts: Facts, items: Iterable[Origin]) -> Facts:
    """What held of each item in turn holds of the whole."""
    held = {one.parent: facts[one] for one in items if one.parent and one in facts}
    return add(facts, {o: s | (EVERY_WORD if s & _OF_THE_START else 0) for o, s in held.items()})


def meet(one: Facts, other: Facts) -> Facts:
    if one is other or one == other:
        return one
    shared = {}
    for origin, safe in {**one, **other}.items():
        if one.get(origin) == other.get(origin):
            shared[origin] = safe
            continue
        here, there = marks(one, origin), marks(other, origin)
        if common := here & there | (here | there) & _ON_ANY_WAY:
            shared[origin] = common
    return shared


def either(one: Facts | None, other: Facts | None) -> Facts | None:
    return other if one is None else one if other is None else meet(one, other)
