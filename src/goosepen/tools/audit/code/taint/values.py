"""Abstract values: all that a variable may hold, and the arguments that flow into it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from goosepen.tools.audit.code.form import HOLE, Class, Function, Module, Node, Scalar
from goosepen.tools.audit.code.scopes import Scope
from goosepen.tools.audit.code.taint.facts import (
    ALL,
    NO_FACTS,
    NO_ROOT,
    Facts,
    Flow,
    Origin,
    Spot,
    View,
    add,
    both,
    either,
    known,
)

MOST_TEXTS, MOST_FLOWS, MOST_CHOICES, MOST_ITEMS = 48, 48, 256, 256
_KEPT = 80  # characters at each end of a long text
_MOST_CONTENTS = 200


class Data(NamedTuple):
    """Text, a number, a truth value, something of a library's, or anything unknown."""

    texts: tuple[Scalar, ...] = (HOLE,)  # what it may be
    flows: tuple[Flow, ...] = ()
    yes: Facts | None = NO_FACTS  # what holds if it is true; None if it cannot be
    no: Facts | None = NO_FACTS
    soft: bool = False  # a setting: this is only its default
    name: str = ""  # in a library: "git.Repo().git"


@dataclass(eq=False, slots=True)
class Frame:
    """The variables of one call. A scope's own frame has those of any call, found on demand."""

    scope: Scope
    outer: Frame | None
    variables: dict[str, Value] = field(default_factory=dict)
    lazy: bool = False
    live: bool = False  # arguments of a tool may be in it
    this: Value | None = None


class Closure(NamedTuple):
    function: Function
    frame: Frame
    this: Value | None = None
    given: tuple[Value, ...] = ()


@dataclass(eq=False, slots=True)
class Row:
    """A list, tuple or set."""

    items: list[Value]
    exact: bool = True  # each item is at its own index
    stamp: int = 0  # of the stretch of code that last added to it


@dataclass(eq=False, slots=True)
class Thing:
    """An object or a dict."""

    fields: dict[str, Value] = field(default_factory=dict)
    kind: Kind | None = None
    facts: Facts = field(default_factory=dict)  # that held when it was made
    stamp: int = 0
    spread: list[Value] = field(default_factory=list)  # where to look for other fields
    loose: list[Value] = field(default_factory=list)  # values under unknown keys
    later: dict[str, list[tuple[Node, Scope]]] = field(default_factory=dict)


@dataclass(eq=False, slots=True)
class Kind:
    """A class of the audited code."""

    node: Class
    scope: Scope
    methods: dict[str, Function]
    sample: Thing  # stands for every instance that was made without a tool's arguments
    lineage: list[Kind] = field(default_factory=list)  # itself, then its bases
    foreign: list[str] = field(default_factory=list)  # bases from libraries


class Package(NamedTuple):
    """A Python module or folder of the audited code."""

    name: str
    importer: Module


class Pattern(NamedTuple):
    source: str
    flags: str = ""


@dataclass(eq=False, slots=True)
class Schema:
    safe: int = 0
    shape: Value | None = None  # of an object
    each: Value | None = None  # of an array
    either: tuple[Value, ...] = ()
    steps: tuple[tuple[str, Value], ...] = ()  # refinements and transforms


@dataclass(eq=False, slots=True)
class Choice:
    among: list[Value]


Value = Data | Closure | Row | Thing | Kind | Package | Pattern | Schema | Choice

ANY = Data()
GAP = Data(name="gap")  # in a row, between items that need not be neighbours


def constant(value: Scalar, soft: bool = False) -> Data:
    if value:
        return Data((value,), (), NO_FACTS, None, soft)
    return Data((value,), (), None, NO_FACTS, soft)


NONE, UNSET = constant(None), constant(None, soft=True)


def is_constant(value: Value) -> bool:
    if not isinstance(value, Data) or len(value.texts) != 1:
        return False
    return not isinstance(text := value.texts[0], str) or HOLE not in text


def is_unknown(value: Value) -> bool:
    return isinstance(value, Data) and value.texts == ANY.texts and not (value.flows or value.name)


def texts_of(value: Value) -> list[str]:
    datas = [one for one in choices(value) if isinstance(one, Data)]
    return [text for data in datas for text in data.texts if isinstance(text, str)]


def word(value: Value) -> str:
    """Its text, if it has exactly one."""
    if isinstance(value, Data) and is_constant(value) and isinstance(value.texts[0], str):
        return value.texts[0]
    return ""


def choices(value: Value) -> Sequence[Value]:
    return value.among if isinstance(value, Choice) else (value,)


def items_in(value: Value) -> set[Origin]:
    return {flow.origin for flow in flows_of(value) if flow.origin.is_an_item}


def outcomes(value: Value) -> tuple[Facts | None, Facts | None]:
    """What holds if it is true, and if it is false."""
    if isinstance(value, Data):
        if value.flows and value.no is not None and value.texts == ANY.texts:
            empty = {flow.origin: ALL for flow in value.flows if flow.view == "whole"}
            return value.yes, add(value.no, empty)
        return value.yes, value.no
    if isinstance(value, Choice):
        yes = no = None
        for true, false in map(outcomes, value.among):
            yes, no = either(yes, true), either(no, false)
        return yes, no
    if isinstance(value, Thing):
        return value.facts, None if value.fields and not value.kind else value.facts
    return NO_FACTS, NO_FACTS


def seal(value: Value, facts: Facts) -> Value:
    """The value with what is known now, which it keeps after this branch of the code ends."""
    if not facts or value is GAP:
        return value
    if isinstance(value, Choice):
        return Choice([seal(one, facts) for one in value.among])
    if not isinstance(value, Data):
        return value
    flows = tuple(Flow(f.origin, f.before, f.view, known(f, facts), f.trail) for f in value.flows)
    yes, no = both(value.yes, facts), both(value.no, facts)
    return Data(value.texts, flows, yes, no, value.soft, value.name)


def distinct(flows: Iterable[Flow]) -> tuple[Flow, ...]:
    kept: dict[tuple[Origin, str, str], Flow] = {}
    for flow in flows:
        key = flow.origin, flow.before[:1] + flow.before[-1:], flow.view
        if (first := kept.setdefault(key, flow)).safe & ~flow.safe:
            kept[key] = flow._replace(safe=first.safe & flow.safe)
    found = list(kept.values())
    if len(found) > MOST_FLOWS:
        found.sort(key=lambda flow: flow.safe.bit_count())
    return tuple(found[:MOST_FLOWS])


def _merge(one: Data, other: Data) -> Data:
    texts = one.texts
    if texts != other.texts:
        texts = tuple(dict.fromkeys(texts + other.texts))
        texts = texts if len(texts) <= MOST_TEXTS else (*texts[: MOST_TEXTS - 1], HOLE)
    flows = one.flows or other.flows
    if one.flows and other.flows and one.flows is not other.flows:
        flows = distinct(one.flows + other.flows)
    yes, no = either(one.yes, other.yes), either(one.no, other.no)
    return Data(texts, flows, yes, no, one.soft or other.soft, one.name)


def join(values: Iterable[Value]) -> Value:
    """Any one of them. Unknown, if there is none."""
    found: dict[object, Value] = {}
    for value in values:
        if len(found) >= MOST_CHOICES:
            break
        for one in choices(value):
            if isinstance(one, Data):
                first = found.get(one.name)
                if first is not one and one is not GAP:
                    found[one.name] = _merge(first, one) if isinstance(first, Data) else one
            elif isinstance(one, Closure):
                found[one.function, one.frame, id(one.this)] = one
            else:
                found[one] = one
    if len(found) > 1:
        return Choice(list(found.values())[:MOST_CHOICES])
    return next(iter(found.values()), ANY)


def prefer(usual: Value, other: Value) -> Value:
    """`usual` by default, and `other` only if a setting is changed."""
    if not isinstance(usual, Data) or not isinstance(other, Data) or usual.name != other.name:
        return join((usual, other))
    known = {flow.origin for flow in usual.flows}
    more = [flow for flow in other.flows if flow.before or flow.origin not in known]
    if more:
        return _merge(usual, other._replace(flows=tuple(more)))
    return usual._replace(soft=True)


def contents(value: Value, depth: int = 3) -> list[Value]:
    """The value and what is in it, the nearest first."""
    found, start = list(choices(value)), 0
    for level in range(depth):
        last, start = found[start:], len(found)
        for one in last:
            if len(found) > _MOST_CONTENTS:
                break
            if isinstance(one, Row):
                inner = one.items
            elif isinstance(one, Thing) and not (level and one.kind and one is one.kind.sample):
                inner = [*one.fields.values(), *one.spread, *one.loose]
            else:
                continue
            for part in inner[:MOST_ITEMS]:
                found += choices(part)
    return found


def flows_of(value: Value) -> tuple[Flow, ...]:
    if isinstance(value, Data):
        return value.flows
    return distinct(f for one in contents(value) if isinstance(one, Data) for f in one.flows)


def is_live(value: Value) -> bool:
    """Whether a tool's arguments can be reached from it."""
    if isinstance(value, Data):
        return bool(value.flows)
    return any(
        one.flows if isinstance(one, Data) else isinstance(one, Closure) and one.frame.live
        for one in contents(value)
    )


def as_text(value: Value) -> Data:
    if isinstance(value, Data):
        return value
    scalars = [one for one in choices(value) if isinstance(one, Data) and not one.name]
    return Data(scalars[0].texts if scalars else ANY.texts, flows_of(value))


def viewed(value: Value, view: View | None, safe: int = 0) -> Data:
    data = as_text(value)
    flows = tuple(f._replace(view=view or f.view, safe=f.safe | safe) for f in data.flows)
    return Data(ANY.texts if view == "changed" else data.texts, flows, soft=data.soft)


def concatenate(parts: Sequence[Value], spot: Spot) -> Data:
    texts, soft = [""], False
    flows: list[Flow] = []
    for part in parts:
        data = as_text(part)
        front = texts[0]
        for flow in data.flows:
            trail = (*flow.trail, spot) if len(flow.trail) < 4 else flow.trail
            safe = flow.safe | NO_ROOT if front.strip("/") else flow.safe
            flows.append(Flow(flow.origin, _short(front + flow.before), flow.view, safe, trail))
        ends = [text if isinstance(text, str) else HOLE for text in data.texts]
        ends.sort(key=lambda text: not text)
        if len(texts) * len(ends) > MOST_TEXTS:
            texts = texts[:1]
        texts = [_short(text + end) for text in texts for end in ends]
        soft |= data.soft
    no = None if all(text.strip(HOLE) for text in texts) else NO_FACTS
    return Data(tuple(texts), distinct(flows), NO_FACTS, no, soft)


def is_cut(text: str) -> bool:
    """Whether its middle may have been left out."""
    return len(text) > 2 * _KEPT and HOLE in text


def _short(text: str) -> str:
    return text if len(text) <= 3 * _KEPT else text[:_KEPT] + HOLE + text[-_KEPT:]


@dataclass(slots=True)
class Arguments:
    listed: list[Value]
    named: dict[str, Value] = field(default_factory=dict)
    more: Value | None = None  # stands for any after the listed ones
    mapping: Value | None = None  # holds any other named ones

    def __iter__(self) -> Iterator[Value]:
        yield from self.listed
        yield from self.named.values()
        yield from (value for value in (self.more, self.mapping) if value is not None)

    def __getitem__(self, index: int) -> Value:
        return self.listed[index] if index < len(self.listed) else self.more or ANY


@dataclass(slots=True)
class Site:
    """One call."""

    name: str
    given: Arguments
    at: int
    receiver: str = ""  # what the code calls it
