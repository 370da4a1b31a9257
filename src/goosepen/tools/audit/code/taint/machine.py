"""Runs statements and expressions on abstract values.

A value stands for all that a variable may hold, and for the tool arguments that flow into it. Both
sides of a test are run, each with the facts that the test proves on that side, and the variables
are joined where the two ways meet. A loop's body is run once. Calls, fields and sinks are left to
`calls`, `members` and `sinks`, which call back into the machine.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from goosepen.tools.audit.code import form
from goosepen.tools.audit.code.form import Node, Op
from goosepen.tools.audit.code.lowering import GaveUp
from goosepen.tools.audit.code.scopes import Scope
from goosepen.tools.audit.code.taint import complaints, guards, operators, schemas
from goosepen.tools.audit.code.taint import facts as fx
from goosepen.tools.audit.code.taint import values as v
from goosepen.tools.audit.code.taint.callers import Callers
from goosepen.tools.audit.code.taint.calls import Calls
from goosepen.tools.audit.code.taint.facts import Facts
from goosepen.tools.audit.code.taint.index import Index, names_in
from goosepen.tools.audit.code.taint.ledger import Ledger
from goosepen.tools.audit.code.taint.members import Members
from goosepen.tools.audit.code.taint.naming import Naming
from goosepen.tools.audit.code.taint.sinks import Sinks
from goosepen.tools.audit.code.taint.values import ANY, GAP, Data, Frame, Row, Thing, Value

_DEEPEST_DETOUR, _DETOUR_STEPS = 4, 3_000
_NEVER = Data((), (), None, None)  # the value of what raises


class Way(NamedTuple):
    """One way through the code, up to some point."""

    facts: Facts
    odd: int  # how many settings must differ from their defaults for the code to go this way
    variables: dict[str, Value]


@dataclass(slots=True)
class Exits:
    returns: list[tuple[Value, Facts, int]] = field(default_factory=list)
    yields: list[Value] = field(default_factory=list)
    breaks: list[Way] = field(default_factory=list)
    continues: list[Way] = field(default_factory=list)


class Machine:
    def __init__(self, index: Index, deadline: float) -> None:
        self.index, self.deadline = index, deadline
        self.members = Members(self)
        self.calls = Calls(self)
        self.callers = Callers(self)
        self.sinks = Sinks(self)
        self.ledger = Ledger(self)
        self.naming = Naming()
        self.frame: Frame
        self.facts = fx.NO_FACTS
        self.odd = 0
        self.ended = False  # this way has returned or raised
        self.exits = Exits()
        self.steps = 0
        self.detours = 0
        self._detour_limit = 0
        self._next_look = 0  # at the clock
        self.stamp = 0  # changes wherever ways part or meet
        self._assigned: dict[Node, set[str]] = {}
        self._rules: dict[type, Callable[[Any], Value]] = {
            kind: getattr(self, f"_{kind.__name__.lower()}")
            for kind in Node.__subclasses__()
            if kind.__name__ != "Parameter"
        }

    @property
    def python(self) -> bool:
        return self.frame.scope.module.language == "python"

    def spot(self, at: int, note: str = "") -> fx.Spot:
        return fx.Spot(self.frame.scope.module, at, note, self.steps)

    def run(self, node: Node) -> Value:
        self.steps += 1
        if self.steps > self._next_look:
            self._next_look = self.steps + 500
            if time.monotonic() > self.deadline:
                raise GaveUp("out of time")
            if time.process_time() > self.calls.time_limit:
                self.calls.limit = 0
        return self._rules[type(node)](node)

    def kept(self, node: Node) -> Value:
        return v.seal(self.run(node), self.facts)

    def block(self, nodes: Sequence[Node]) -> Value:
        value: Value = ANY
        for node in nodes:
            if self.ended:
                break
            value = self.run(node)
        return value

    @contextmanager
    def apart(self, scope: Scope) -> Iterator[None]:
        """Runs code of that scope as if nothing had led to it."""
        saved = getattr(self, "frame", None), self.facts, self.odd, self.ended, self.exits
        self.frame, self.facts, self.odd = self.members.frame_of(scope), fx.NO_FACTS, 0
        self.ended, self.exits = False, Exits()
        try:
            with self.calls.afresh():
                yield
        finally:
            self.frame = saved[0] or self.frame
            self.facts, self.odd, self.ended, self.exits = saved[1:]

    def alone(self, node: Node, scope: Scope) -> Value:
        with self.apart(scope):
            return self.run(node)

    def elsewhere(self, node: Node, scope: Scope) -> Value:
        """The same, for a caller or a change. Each leads to more, so together they are bounded."""
        if self.detours and (self.detours >= _DEEPEST_DETOUR or self.steps > self._detour_limit):
            return ANY
        self._detour_limit = self._detour_limit if self.detours else self.steps + _DETOUR_STEPS
        self.detours += 1
        try:
            return self.alone(node, scope)
        finally:
            self.detours -= 1

    def learn(self, facts: Facts | None) -> None:
        self.facts = fx.add(self.facts, facts or fx.NO_FACTS)

    # Expressions

    def _const(self, node: form.Const) -> Value:
        return v.constant(node.value)

    def _regex(self, node: form.Regex) -> Value:
        return v.Pattern(node.pattern, node.flags)

    def _name(self, node: form.Name) -> Value:
        return self.members.variable(node.id)

    def _import(self, node: form.Import) -> Value:
        return self.members.imported(node.module, self.frame.scope.module)

    def _member(self, node: form.Member) -> Value:
        owner = self.run(node.owner)
        if name := node.name:
            return self.members.get(owner, name, node.at)
        return self.members.item(owner, self.run(node.key), node.at)

    def _call(self, node: form.Call) -> Value:
        return self.calls.run(node)

    def _function(self, node: form.Function) -> Value:
        return v.Closure(node, self.frame)

    def _class(self, node: form.Class) -> Value:
        return self.members.kind(node)

    def _items(self, node: form.Items) -> Row:
        row = Row([])
        for item in node.items[: v.MOST_ITEMS]:
            if isinstance(item, Op) and item.op == "...":
                self.extend(row, self.kept(item.operands[0]))
            else:
                row.items.append(self.kept(item))
        row.stamp = self.stamp
        return row

    def extend(self, row: Row, more: Value) -> None:
        several = isinstance(more, v.Choice)
        for one in v.choices(more):
            if isinstance(one, Row) and not one.exact and _is_any_word(one.items):
                row.items += [v.viewed(one.items[0], "pieces"), GAP]
            elif isinstance(one, Row):
                row.items += [GAP, *one.items, GAP] if several else one.items
            elif not v.is_constant(one):
                item = one if isinstance(one, Data) else self.members.each(one)
                row.items += [v.seal(item, self.facts), GAP]
            row.exact &= isinstance(more, Row) and more.exact
        if len(row.items) > v.MOST_ITEMS:
            half = v.MOST_ITEMS // 2
            row.items[half:], row.exact = [GAP, v.join(row.items[half:])], False

    def _table(self, node: form.Table) -> Value:
        thing = Thing(facts=self.facts)
        for key, part in node.pairs:
            value = self.kept(part)
            if key is None:
                self.members.spread(thing, value)
            elif name := v.word(self.run(key)):
                thing.fields[name] = value
            else:
                thing.loose.append(value)
        thing.stamp = self.stamp
        return thing

    def _op(self, node: Op) -> Value:
        op = node.op
        if op == "last":
            return self.block(node.operands)
        if op in ("and", "or", "??"):
            return self._logic(op, *node.operands)
        if op == "if":
            return self._pick(*node.operands)
        if op == "typed":
            return schemas.instance(self, node.operands[0])
        if op in ("not", "==", "other") and (tested := complaints.tested(self.frame, node)):
            return tested
        parts = [self.run(operand) for operand in node.operands]
        if op == "not":
            return guards.negate(parts[0])
        if op == "==":
            return guards.equal(self, parts[0], parts[1], node)
        if op == "in":
            return guards.within(self, parts[0], parts[1], node.at)
        if op == "each":
            return self.members.each(parts[0])
        return operators.operate(self, op, parts, node.at)

    def _logic(self, op: str, first: Node, second: Node) -> Value:
        left = self.run(first)
        yes, no = v.outcomes(left)
        if op == "??" and not (isinstance(left, Data) and left.texts == (None,)):
            return left if v.is_constant(left) else v.join((left, self._aside(second, None)))
        stops, goes = (no, yes) if op == "and" else (yes, no)
        if goes is None and not _is_soft(left):
            return left
        right = self._aside(second, goes, stops is None)
        if right is _NEVER:
            self.learn(stops)
        if goes is None:
            return v.prefer(left, right)
        if stops is None:
            return (
                right._replace(soft=True) if isinstance(right, Data) and _is_soft(left) else right
            )
        if op == "and":
            return v.join((Data((None,), (), None, stops), right))
        true = [
            Data(tuple(filter(None, one.texts)), one.flows, stops, None, one.soft, one.name)
            if isinstance(one, Data)
            else one
            for one in v.choices(left)
            if not isinstance(one, Data) or any(one.texts)
        ]
        return v.join((*true, right))

    def _aside(self, node: Node, given: Facts | None, certain: bool = False) -> Value:
        """The value of something that is evaluated only if `given` holds."""
        facts, self.stamp = self.facts, self.steps
        self.learn(given)
        value = self.kept(node)
        if self.ended:  # `ok(x) || fail()`
            value = _NEVER
        self.facts = self.facts if certain else facts
        self.ended, self.stamp = False, self.steps
        return value

    def _pick(self, test: Node, first: Node, second: Node) -> Value:
        tested = self.run(test)
        yes, no = v.outcomes(tested)
        if yes is not None and no is not None:
            return v.join((self._aside(first, yes), self._aside(second, no)))
        usual, other = (second, first) if yes is None else (first, second)
        value = self._aside(usual, yes or no, certain=True)
        return v.prefer(value, self._aside(other, None)) if _is_soft(tested) else value

    def _assign(self, node: form.Assign) -> Value:
        value = self.kept(node.value)
        self.store(node.target, value)
        return value

    def store(self, target: Node, value: Value) -> None:
        for place, part in self.members.unpack(target, value):
            if isinstance(place, form.Name):
                self.members.assign(place.id, part)
            elif isinstance(place, form.Member):
                self.members.put(self.run(place.owner), v.word(self.run(place.key)), part)

    # Control

    def _here(self) -> Way:
        return Way(self.facts, self.odd, self.frame.variables)

    def _follow(self, start: Way, given: Facts | None, body: Sequence[Node]) -> Way | None:
        self.facts, self.odd = start.facts, start.odd + (given is None)
        self.learn(given)
        if not self.frame.lazy:
            self.frame.variables = dict(start.variables)
        self.ended, self.stamp = False, self.steps
        self.block(body)
        return None if self.ended else self._here()

    def _meet(self, ways: Sequence[Way | None], odd: int) -> None:
        """Goes on from where any of them ends."""
        open_ways = sorted(filter(None, ways), key=lambda way: way.odd)
        self.ended, self.odd, self.stamp = not open_ways, odd, self.steps + 1
        if not open_ways:
            return
        facts, least, variables = open_ways[0]
        for way in open_ways[1:]:
            for name, theirs in way.variables.items():
                if (ours := variables.get(name)) is None:
                    variables[name] = ANY if name[0] == "[" else theirs
                elif ours is not theirs:
                    pair = v.seal(ours, facts), v.seal(theirs, way.facts)
                    variables[name] = v.prefer(*pair) if way.odd > least else v.join(pair)
            for name in [n for n in variables if n[0] == "[" and n not in way.variables]:
                del variables[name]  # see `_case`
            facts = facts if way.odd > least else fx.meet(facts, way.facts)
        self.facts, self.frame.variables = facts, variables

    def _if(self, node: form.If) -> Value:
        naming, count = self.naming, len(self.naming.compared)
        tested = complaints.tested(self.frame, node.test) or self.run(node.test)
        if self.ended:
            return ANY
        yes, no = v.outcomes(tested)
        start, soft = self._here(), _is_soft(tested) or yes is no is None
        outer, named = naming.current, tuple(naming.compared[count:]) or naming.current
        unless = isinstance(node.test, Op) and node.test.op == "not"
        case = self._case(node.test)
        ways, left = [], False
        for given, body, holds in (yes, node.yes, True), (no, node.no, False):
            if given is not None or soft:
                returns = len(self.exits.returns)
                naming.current = named if holds != unless else outer
                known = start
                if holds and case and isinstance(proved := start.variables.get(case), Data):
                    known = start._replace(facts=fx.add(start.facts, proved.yes or fx.NO_FACTS))
                way = self._follow(known, given, body)
                ways.append(way and way._replace(odd=start.odd + (given is None)))
                left |= given is not None and not way and len(self.exits.returns) > returns
        naming.current = named if unless and ways[:1] == [None] else outer
        self._meet(ways, start.odd + (left and None in (yes, no)))
        if case and len(ways) == 2 and ways[0] and not self.frame.lazy:
            self.frame.variables[case] = Data(yes=ways[0].facts)
        return ANY

    def _case(self, test: Node) -> str:
        """For `mode == "save"`, the variable that keeps what held the last time that it did."""
        match test:
            case Op(op="==", operands=[form.Name(id=name), form.Const(value=value)]):
                if isinstance(data := self.frame.variables.get(name), Data) and data.flows:
                    return f"{[id(flow.origin) for flow in data.flows]} == {value!r}"
        return ""

    def _loop(self, node: form.Loop) -> Value:
        exits, outer = self.exits, (self.exits.breaks, self.exits.continues)
        exits.breaks, yielded = [], len(exits.yields)
        if node.over is None:
            start = self._here()
            self._meet_evenly([self._follow(start, fx.NO_FACTS, node.body), *exits.breaks], start)
            exits.breaks = outer[0]
            return ANY
        exits.continues = []
        item = self.members.each(self.run(node.over))
        items = v.items_in(item)
        self.facts = fx.without(self.facts, items)  # those were of the item of an earlier loop
        start = self._here()
        if not self.frame.lazy:
            self.frame.variables = variables = dict(start.variables)
            for name in self._assigned_in(node):  # the next round may find another value
                if isinstance(value := variables.get(name), Data):
                    variables[name] = value._replace(soft=True)
            if node.target:
                self.store(node.target, item)
        last = self._follow(self._here(), fx.NO_FACTS, node.body)
        breaks, continues = exits.breaks, exits.continues
        exits.breaks, exits.continues = outer
        self._meet_evenly([last, *continues], start)
        self.facts = fx.of_all(self.facts, items)
        # It may have no rounds; but then there is nothing to check either.
        none = start if self.ended else start._replace(facts=self.facts)
        self._meet_evenly([None if self.ended else self._here(), none], start)
        self.block([node.otherwise] if node.otherwise else [])
        self._meet_evenly([None if self.ended else self._here(), *breaks], start)
        return Row(exits.yields[yielded:], exact=False)

    def _meet_evenly(self, ways: Sequence[Way | None], start: Way) -> None:
        self._meet([way._replace(odd=0) for way in ways if way], start.odd)

    def _assigned_in(self, loop: form.Loop) -> set[str]:
        if loop not in self._assigned:
            names: set[str] = set()
            pending = list(loop.body)
            while pending:
                node = pending.pop()
                if isinstance(node, form.Loop):
                    names |= self._assigned_in(node)
                elif not isinstance(node, form.Function):
                    names.update(names_in(node.target) if isinstance(node, form.Assign) else ())
                    pending += form.children(node)
            self._assigned[loop] = names
        return self._assigned[loop]

    def _try(self, node: form.Try) -> Value:
        start = self._here()
        ways = [self._follow(start, fx.NO_FACTS, node.body)]
        midway = dict(self.frame.variables)
        for name, value in start.variables.items():
            if midway.setdefault(name, value) is not value:
                midway[name] = v.join((value, midway[name]))
        caught = start._replace(variables=midway)
        ways += [self._follow(caught, fx.NO_FACTS, handler) for handler in node.handlers]
        self._meet_evenly(ways, start)
        ended, self.ended = self.ended, False
        self.block(node.final)
        self.ended |= ended
        return ANY

    def _jump(self, node: form.Jump) -> Value:
        value = self.kept(node.value) if node.value else v.seal(v.NONE, self.facts)
        if node.kind == "yield":
            self.exits.yields.append(value)
            return ANY
        if node.kind == "return" and not self.ended:
            self.exits.returns.append((value, self.facts, self.odd))
        elif node.kind == "break":
            self.exits.breaks.append(self._here())
        elif node.kind == "continue":
            self.exits.continues.append(self._here())
        self.ended = True
        return ANY


def _is_any_word(items: Sequence[Value]) -> bool:
    """Whether they stand for all the words of a text, after a filter or a map."""
    flows = items[0].flows if len(items) == 1 and isinstance(items[0], Data) else ()
    return bool(flows) and all(
        f.origin.is_cut and f.origin.is_an_item and not f.before for f in flows
    )


def _is_soft(value: Value) -> bool:
    return any(isinstance(one, Data) and one.soft for one in v.choices(value))
