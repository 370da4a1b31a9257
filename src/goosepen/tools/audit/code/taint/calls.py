"""Follows calls in the audited code.

A function is run afresh at each call, with the values that it is given there. To keep that
affordable, the depth is limited, and more tightly for calls that carry none of a tool's arguments.
After a few runs on the same origins, a function's last result is used again. In a very long
analysis, a function whose long runs keep reaching nothing, such as a bundled parser, is given up,
and the handler counts as cut short. If the callee may be one of several values, each is tried, and
their results are joined.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from goosepen.tools.audit.code import form
from goosepen.tools.audit.code.form import Call, Function, Member, Op
from goosepen.tools.audit.code.taint import catalogue, complaints, library, schemas
from goosepen.tools.audit.code.taint import facts as fx
from goosepen.tools.audit.code.taint import values as v
from goosepen.tools.audit.code.taint.values import (
    ANY,
    Arguments,
    Closure,
    Data,
    Kind,
    Row,
    Site,
    Thing,
    Value,
)

if TYPE_CHECKING:
    from goosepen.tools.audit.code.taint.machine import Machine

DEEPEST = 48  # calls that carry a tool's arguments
_DEEPEST_IDLE = 4  # calls that carry none, which are run only for what they return
_IDLE_STEPS = 5_000
_REPEATS = 2  # of a function on the same origins, before its last result is used
_ROUGH_REPEATS, _COSTLY = 4, 200  # the same, for a function of so many steps that reaches no sink
_LONG_RUN, _MOST_WASTED = 5_000, 250_000  # steps of one run, and of all such runs of a function
_AMPLE = 1_000_000  # steps of the whole analysis, before which no function is given up
_MOST_NAMESAKES, _MOST_HANDLERS = 6, 200


class Outcome(NamedTuple):
    runs: int
    result: Value
    facts: fx.Facts
    ended: bool
    loses: bool


class Calls:
    def __init__(self, machine: Machine) -> None:
        self.machine, self.members = machine, machine.members
        self.stack: list[tuple[Function, fx.Spot]] = []
        self.entered: Counter[Function] = Counter()
        self.limit = 0  # of the machine's steps
        self.time_limit = math.inf  # of this process's CPU time
        self.cut_short = False
        self._idle = 0
        self._idle_limit = 0
        self._outcomes: dict[Hashable, Outcome] = {}
        self._wasted: Counter[Function] = Counter()

    @contextmanager
    def afresh(self) -> Iterator[None]:
        saved = self.stack, self._idle, self._idle_limit
        self.stack, self._idle = [], 0
        try:
            yield
        finally:
            self.stack, self._idle, self._idle_limit = saved

    def forget(self) -> None:
        self._outcomes.clear()

    def arguments(self, node: Call) -> Arguments:
        machine, given = self.machine, Arguments([])
        for argument in node.arguments:
            if isinstance(argument, Op) and argument.op == "...":
                spread = machine.kept(argument.operands[0])
                row = Row([])
                machine.extend(row, spread)
                given.listed += row.items
                given.more = given.more if row.exact else self.members.each(spread)
            else:
                given.listed.append(machine.kept(argument))
        for name, argument in node.keywords:
            value = machine.kept(argument)
            if name:
                given.named[name] = value
            else:
                given.mapping = v.join((given.mapping, value)) if given.mapping else value
        return given

    def run(self, node: Call) -> Value:
        machine, callee = self.machine, node.callee
        if not isinstance(callee, Member) or not callee.name:
            function, given = machine.run(callee), self.arguments(node)
            if form.last_name(callee) == "AsyncFunction":  # it has no global name
                function = Data(name="AsyncFunction")
            if not machine.python and (made := schemas.bundled(node, given)):
                return made
            return self.call(function, given, node.at)
        label = form.last_name(callee.owner)
        if catalogue.LOGGERS.fullmatch(label) and callee.name in catalogue.LEVELS:
            self.arguments(node)
            return ANY
        owner = machine.run(callee.owner)
        complaints.called(machine.frame, callee)
        site = Site(callee.name, self.arguments(node), node.at, label)
        owners = v.choices(owner)
        if len(owners) == 1:
            return self._method(owner, site)
        telling = [o for o in owners if not isinstance(o, Data) or o.flows or o.name]
        return self._any_of(telling or owners, site)

    def _any_of(self, values: Sequence[Value], site: Site, owners: bool = True) -> Value:
        machine, start = self.machine, self.machine.facts
        results, after = [], None
        for one in values:
            machine.facts, machine.ended = start, False
            result = self._method(one, site) if owners else self.call(one, site.given, site.at)
            if not machine.ended:
                results.append(result)
                after = fx.either(after, machine.facts)
        machine.facts, machine.ended = after or start, False
        return v.join(results)

    def _method(self, owner: Value, site: Site) -> Value:
        if isinstance(owner, Thing | Kind | v.Package):
            if made := schemas.of_namespace(self.machine, owner, site):
                return made
            found = self.members.get(owner, site.name, site.at)
            real = [
                one._replace(this=owner) if _takes_receiver(one, owner) else one
                for one in v.choices(found)
                if isinstance(one, Closure) and not _is_abstract(one.function)
            ]
            others = [o for o in v.choices(found) if isinstance(o, Kind) or _is_named(o)]
            if (real or others) and not (site.name in catalogue.ADDING and _is_map(owner)):
                return self._any_of([*real, *others], site, owners=False)
        return library.method(self.machine, owner, site)

    def by_name(self, site: Site) -> Value | None:
        """A method of an unknown object may be any of that name."""
        named = self.machine.index.methods.get(site.name, [])[: 2 * _MOST_HANDLERS]
        if not (found := [one for one in named if not _is_abstract(one)]):
            return None
        flows = [flow for value in site.given for flow in v.flows_of(value)]
        whole = any(not flow.origin.name for flow in flows)
        whole = whole and bool(catalogue.HANDLING.search(site.name))
        most = _MOST_HANDLERS if whole else _MOST_NAMESAKES if flows else 1
        if not flows and self.machine.detours:
            return None
        if len(found) > most or (site.name in catalogue.COMMON and not whole):
            return None
        self.machine.ledger.lose(site.given)  # it may also be none of them
        return self._any_of([self.members.closure(one) for one in found], site, owners=False)

    def call(self, callee: Value, given: Arguments, at: int) -> Value:
        if isinstance(callee, Closure):
            return self._enter(callee, given, at)
        if isinstance(callee, Kind):
            return self._construct(callee, given, at)
        if isinstance(callee, v.Choice):
            known = [one for one in callee.among if not isinstance(one, Data) or one.name]
            return self._any_of(known or [ANY], Site("", given, at), owners=False)
        if isinstance(callee, Row):  # the `resolve` of a promise
            callee.items.append(given[0])
            return ANY
        if isinstance(callee, Thing):  # or JavaScript's `super`
            method = self.members.get(callee, "__call__" if callee.kind else "constructor")
            if isinstance(method, Closure):
                return self._enter(method, given, at)
        name = callee.name if isinstance(callee, Data) else ""
        return library.function(self.machine, Site(name, given, at))

    def _construct(self, kind: Kind, given: Arguments, at: int) -> Value:
        if any(base.endswith(("Error", "Exception")) for base in kind.foreign):
            return ANY
        if schemas.is_enum(kind):
            self.machine.learn({flow.origin: fx.ALL for flow in v.flows_of(given[0])})
            return ANY
        if not any(v.is_live(one) or isinstance(one, Closure) for one in given):
            return kind.sample
        thing = Thing(kind=kind, stamp=self.machine.stamp)
        for name in ("__init__", "constructor"):
            if method := self.members.method(kind, name, thing):
                self._enter(method, given, at)
                return thing
        return schemas.fill(self.machine, thing, given, at)

    def _enter(self, closure: Closure, given: Arguments, at: int) -> Value:
        machine, ledger, function = self.machine, self.machine.ledger, closure.function
        if closure.given:
            given = replace(given, listed=[*closure.given, *given.listed])
        inputs = [*given, *([closure.this] if closure.this else [])]
        live = closure.frame.live or any(map(v.is_live, inputs))
        wraps = any(isinstance(value, Closure) for value in given)
        if sum(function is one for one, _ in self.stack) > 2 * wraps:
            ledger.lose(given)
            return library.blend(given) if live else ANY
        is_given_up = machine.steps > _AMPLE and self._wasted[function] > _MOST_WASTED
        if live and (len(self.stack) >= DEEPEST or machine.steps > self.limit or is_given_up):
            self.cut_short = True
            ledger.lose(inputs)
            return library.blend(given)
        if not live and self._idle:
            if self._idle >= _DEEPEST_IDLE or machine.steps > self._idle_limit:
                return ANY

        outlines = tuple(self._outline(value, live) for value in inputs)
        exact = function, closure.frame, outlines, live and machine.naming.current
        rough = function, frozenset(_argument(f.origin) for one in inputs for f in v.flows_of(one))
        for key, enough in (exact, _REPEATS if live else 1), (rough, _ROUGH_REPEATS):
            if (known := self._outcomes.get(key)) and known.runs >= enough:
                machine.learn(known.facts)
                machine.ended |= known.ended
                ledger.lose(inputs if known.loses else ())
                return _copy(known.result)

        before, steps, calls = machine.facts, machine.steps, machine.sinks.calls
        losses, arrivals = ledger.losses, ledger.arrivals
        result = self._nested(closure, given, at, live)
        if live and not wraps and ledger.arrivals == arrivals and machine.steps - steps > _LONG_RUN:
            self._wasted[function] += machine.steps - steps
        gained = {o: new for o, safe in machine.facts.items() if (new := safe & ~before.get(o, 0))}
        machine.learn(before)
        # Parsers and the like call themselves on every piece of a value, to no further effect.
        barren = machine.steps - steps > _COSTLY and calls == machine.sinks.calls
        for key, keep in (
            (exact, live or not self._idle),
            (rough, barren and rough[1] and not wraps),
        ):
            if keep:
                count = self._outcomes[key].runs if key in self._outcomes else 0
                self._outcomes[key] = Outcome(
                    count + 1, _copy(result), gained, machine.ended, ledger.losses > losses
                )
        return result

    def _nested(self, closure: Closure, given: Arguments, at: int, live: bool) -> Value:
        machine = self.machine
        if not live:
            machine.facts = fx.NO_FACTS
            self._idle_limit = self._idle_limit if self._idle else machine.steps + _IDLE_STEPS
        self._idle += not live
        self.stack.append((closure.function, machine.spot(at, closure.function.name)))
        self.entered[closure.function] += live
        tools, owner = machine.naming.current, machine.index.scopes[closure.function].owner
        if live and not tools:
            found = machine.naming.served_by(closure.function, owner.name if owner else "")
            machine.naming.current = found
            machine.naming.served.update(found)
        try:
            return self._body(closure, given, live)
        finally:
            machine.naming.current = tools
            self.stack.pop()
            self._idle -= not live

    def _outline(self, value: Value, live: bool) -> object:
        """Equal for values on which a function does the same."""
        if isinstance(value, Closure):
            return value.function, value.frame
        facts = self.machine.facts
        flows = frozenset(
            (flow.origin, fx.known(flow, facts), flow.view, bool(flow.before))
            for flow in (v.flows_of(value) if live else ())
        )
        if isinstance(value, Data):
            return flows, value.name, () if flows else value.texts
        if isinstance(value, Row) and flows:
            return flows, tuple(map(v.word, value.items))
        return (flows, type(value)) if flows else value

    def _body(self, closure: Closure, given: Arguments, live: bool) -> Value:
        machine, function = self.machine, closure.function
        saved = machine.frame, machine.exits, machine.odd, machine.ended
        scope = machine.index.scopes[function]
        this = None if function.kind == "arrow" and not scope.owner else closure.this
        machine.frame = v.Frame(scope, closure.frame, live=live, this=this)
        machine.exits = exits = type(machine.exits)()
        machine.ended, start = False, machine.facts
        try:
            if machine.python and this is not None and function.kind != "static":
                kind = this.kind if isinstance(this, Thing) else None
                first = kind if function.kind == "classmethod" and kind else this
                given = replace(given, listed=[first, *given.listed])
            self._bind(function, given)
            machine.block(function.body)
            if not machine.ended:
                exits.returns.append((v.seal(v.NONE, machine.facts), machine.facts, machine.odd))
        finally:
            machine.frame, machine.exits, machine.odd, machine.ended = saved
        if not exits.returns:
            machine.facts = start
            machine.ended |= len(function.body) < 5 and isinstance(function.body[-1], form.Jump)
            return ANY
        least = min(odd for _, _, odd in exits.returns)
        usual = [(value, facts) for value, facts, odd in exits.returns if odd == least]
        machine.facts = usual[0][1]
        for _, facts in usual[1:]:
            machine.facts = fx.meet(machine.facts, facts)
        result = v.join(value for value, _ in usual)
        if others := [value for value, _, odd in exits.returns if odd > least]:
            result = v.prefer(result, v.join(others))
        if exits.yields and _is_generator(function):
            managed = any("contextmanager" in form.last_name(d) for d in function.decorators)
            return v.join(exits.yields) if managed else Row(exits.yields, exact=False)
        return result

    def _bind(self, function: Function, given: Arguments) -> None:
        machine, named = self.machine, dict(given.named)
        listed = [value for value in given.listed if value is not v.GAP]
        for number, parameter in enumerate(function.parameters):
            value: Value | None
            if parameter.rest == "*":
                rest = given.listed[number:]
                value, listed = Row(rest, exact=given.more is None, stamp=machine.stamp), []
            elif parameter.rest:
                value = Thing(named)
                self.members.spread(value, given.mapping or v.NONE)
            elif number < len(listed):
                value = listed[number]
            elif (value := named.pop(parameter.name, None)) is None:
                value = given.more
                if given.mapping:
                    value = self.members.get(given.mapping, parameter.name)
            value = value or v.NONE
            if parameter.default:
                value = self.members.defaulted(value, parameter.default)
            if parameter.annotation and v.is_unknown(value):
                value = schemas.instance(machine, parameter.annotation)
            machine.store(parameter.target, value)


def _argument(origin: fx.Origin) -> fx.Origin:
    while origin.parent and origin.parent.name:
        origin = origin.parent
    return origin


def _takes_receiver(closure: Closure, owner: Value) -> bool:
    module = closure.frame.scope.module
    return closure.this is None and isinstance(owner, Thing) and module.language != "python"


def _is_named(value: Value) -> bool:
    return isinstance(value, Data) and bool(value.name)


def _is_map(value: Value) -> bool:
    return isinstance(value, Thing) and not value.kind and bool(value.loose)


def _is_abstract(function: Function) -> bool:
    if len(function.body) > 2:
        return False
    match [node for node in function.body if not isinstance(node, form.Const)]:
        case [] | [Op(op="other", operands=[])]:
            return bool(function.decorators or function.doc)
        case [form.Jump(kind="raise", value=form.Node() as error)]:
            words = [str(n.value) for n in form.walk(error) if isinstance(n, form.Const)]
            return "implement" in " ".join([form.last_name(error), *words]).lower()
    return False


def _is_generator(function: Function) -> bool:
    """A comprehension yields too, but such a function returns something of its own."""
    pending = list(function.body)
    while pending:
        node = pending.pop()
        if isinstance(node, form.Jump) and node.kind == "yield":
            return True
        if isinstance(node, form.If):
            pending += *node.yes, *node.no
        elif isinstance(node, form.Loop | form.Try | Op):
            pending += form.children(node)
    return False


def _copy(value: Value) -> Value:
    if isinstance(value, Row):
        return Row(list(value.items), value.exact)
    if isinstance(value, Thing) and not value.kind and value.fields and not value.later:
        return replace(value, fields=dict(value.fields), spread=list(value.spread))
    return value
