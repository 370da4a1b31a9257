"""Lists, sets, dicts, maps and plain objects, and the arguments that may be any of them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from goosepen.tools.audit.code.taint import catalogue, guards
from goosepen.tools.audit.code.taint import facts as fx
from goosepen.tools.audit.code.taint import values as v
from goosepen.tools.audit.code.taint.values import (
    ANY,
    GAP,
    Arguments,
    Data,
    Row,
    Site,
    Thing,
    Value,
)

if TYPE_CHECKING:
    from goosepen.tools.audit.code.taint.machine import Machine

_MOST_VISITS = 64


def chain(machine: Machine, parts: Sequence[Value]) -> Row:
    row = Row([], stamp=machine.stamp)
    for part in parts:
        machine.extend(row, part)
    return row


def merge(machine: Machine, target: Value, sources: Sequence[Value]) -> Value:
    for thing in v.choices(target):
        for source in sources if isinstance(thing, Thing) else ():
            assert isinstance(thing, Thing)
            machine.members.spread(thing, source)
    return target


def joined(machine: Machine, items: Value, separator: Value, at: int) -> Data:
    spot, results = machine.spot(at, "is put into a longer text"), []
    for one in v.choices(items):
        listed = [item for item in chain(machine, [one]).items if item is not GAP]
        parts = [part for item in listed for part in (separator, item)][1:]
        results.append(v.concatenate(parts or [ANY], spot)._replace(no=fx.NO_FACTS))
    return v.as_text(v.join(results))


def _pairs(machine: Machine, owner: Value) -> Row:
    members, found = machine.members, list[Value]()
    for one in v.choices(owner):
        if isinstance(one, Thing):
            named = [*one.fields, *one.later][: v.MOST_ITEMS]
            found += [Row([v.constant(name), members.get(one, name)]) for name in named]
            found += [Row([ANY, value]) for value in one.loose]
            found += [Row([members.each(more), members.each(more, False)]) for more in one.spread]
        else:
            found.append(
                Row([ANY if isinstance(one, Row) else members.each(one), members.each(one)])
            )
    return Row(found, exact=False)


def _table(machine: Machine, source: Value, named: dict[str, Value]) -> Value:
    thing = Thing(dict(named), stamp=machine.stamp)
    if not isinstance(source, Row):
        return merge(machine, thing, [source])
    for pair in source.items:
        key, value = (machine.members.get(pair, index) for index in "01")
        if pair is not GAP:
            machine.members.put(thing, v.word(key), value)
    return thing


def function(machine: Machine, site: Site) -> Value | None:
    members, given = machine.members, site.given
    first = given.listed[0] if given.listed else given.more or v.NONE
    match site.name:
        case "dict" | "Map" | "Object.fromEntries" | "collections.OrderedDict":
            thing = _table(machine, first, given.named)
            return merge(machine, thing, [given.mapping or v.NONE])
        case "list" | "set" | "Set" | "tuple" | "frozenset" | "sorted" | "Array.from":
            return first if isinstance(first, Data) and first.flows else chain(machine, [first])
        case "Object.assign":
            return merge(machine, first, given.listed[1:])
        case "Object.defineProperty" if isinstance(given[2], Thing):
            fields = given[2].fields
            if isinstance(getter := fields.get("get"), v.Closure):
                getter.function.kind = "getter"
            members.put(first, v.word(given[1]), getter or fields.get("value", ANY))
            return first
        case "Object.entries":
            return _pairs(machine, first)
        case "Object.values":
            return Row([members.each(first, keys=False)], exact=False)
        case "Object.keys":
            return Row([members.get(members.each(_pairs(machine, first)), "0")], exact=False)
        case "Object.hasOwn":
            return guards.within(machine, given[1], first, site.at)
        case "enumerate":
            return Row([Row([ANY, members.each(first)])], exact=False)
        case "zip":
            return Row([Row([members.each(one) for one in given.listed])], exact=False)
        case "next":
            return v.join([members.each(first), *given.listed[1:]])
        case "asyncio.gather":
            return Row(given.listed, exact=given.more is None)
        case "any" | "all":
            yes, no = v.outcomes(members.each(first))
            yes, no = yes or fx.NO_FACTS, no or fx.NO_FACTS
            items = [one for one in (*yes, *no) if one.is_an_item and one not in machine.facts]
            if site.name == "any":
                return Data(yes=yes, no=fx.of_all(no, items))
            return Data(yes=fx.of_all(yes, items), no=no)
        case "globals" | "inspect.getmembers" if machine.python:
            top = machine.index.scopes[machine.frame.scope.module.top]
            if site.name == "globals":
                return Thing(members.functions(top))
            return Row([Row([ANY, members.item(first, ANY, site.at)])], exact=False)
        case "map" | "filter" if machine.python:
            return _visit(machine, given[1], site.name, first, site.at)
        case "setattr":
            members.put(first, v.word(given[1]), given[2])
            return ANY
    return None


def _visit(machine: Machine, owner: Value, how: str, callback: Value, at: int) -> Value:
    each = machine.members.each(owner)
    items = v.items_in(each)
    start = fx.without(machine.facts, items)
    several = isinstance(each, v.Choice) and len(each.among) <= _MOST_VISITS
    results, after = [], start
    for item in v.choices(each) if several else (each,):
        machine.facts = start
        results.append(machine.calls.call(callback, Arguments([item], more=ANY), at))
        after = fx.add(after, machine.facts)
        machine.ended = False
    result = v.join(results)
    yes, no = v.outcomes(result)
    machine.facts = fx.of_all(after, items) if how in ("forEach", "map", "flatMap") else start
    if how in ("some", "every"):
        own = {flow.origin for flow in v.flows_of(owner)}  # one item proves nothing of the others
        weak, strong = (yes, no) if how == "some" else (no, yes)
        weak = {origin: safe for origin, safe in (weak or {}).items() if origin not in own}
        strong = fx.of_all(strong or {}, items)
        return Data(yes=weak, no=strong) if how == "some" else Data(yes=strong, no=weak)
    if how == "filter":
        kept = owner.items if isinstance(owner, Row) else [each]
        return Row([v.seal(item, yes or fx.NO_FACTS) for item in kept], exact=False)
    if how in ("find", "findLast"):
        return v.join((each, v.NONE)) if v.is_live(owner) else _found(each, yes, no)
    if how == "flatMap":
        return chain(machine, [result])
    return Row([result], exact=False) if how == "map" else ANY


def _found(each: Value, yes: fx.Facts | None, no: fx.Facts | None) -> Value:
    if isinstance(each, Data):
        return Data((*each.texts, None), (), yes or fx.NO_FACTS, no or fx.NO_FACTS)
    return v.join((each, v.NONE))


def method(machine: Machine, owner: Value, site: Site) -> Value | None:
    name, given = site.name, site.given
    if name in catalogue.VISITING and not machine.python and not v.word(given[0]):
        if isinstance(given[0], v.Closure) or isinstance(owner, Row) or v.is_live(owner):
            return _visit(machine, owner, name, given[0], site.at)
    if isinstance(owner, Row):
        return _of_row(machine, owner, site)
    plain = isinstance(owner, Thing) and not owner.kind
    if plain or (isinstance(owner, Data) and owner.flows):
        return _of_table(machine, owner, site)
    if isinstance(owner, Thing) and name in ("model_dump", "dict", "model_copy"):
        return owner
    return None


def _of_row(machine: Machine, row: Row, site: Site) -> Value | None:
    given = site.given
    match site.name:
        case "push" | "append" | "add" | "extend":
            if row.stamp != machine.stamp and row.items:
                row.items.append(GAP)
            row.exact &= row.stamp == machine.stamp
            row.stamp = machine.stamp
            machine.extend(row, given[0] if site.name == "extend" else Row(given.listed))
        case "unshift" | "insert" | "splice":
            added = given.listed[("unshift", "insert", "splice").index(site.name) :]
            first = site.name == "unshift" or (isinstance(given[0], Data) and given[0][0] == (0,))
            at = 0 if first else 1
            row.items[at:at], row.exact = [*added, GAP][: v.MOST_ITEMS - len(row.items)], False
        case "concat":
            parts = [one if isinstance(one, Row | v.Choice) else Row([one]) for one in given.listed]
            return chain(machine, [row, *parts])
        case "join":
            return joined(machine, row, given[0], site.at)
        case "includes" | "has":
            return guards.within(machine, given[0], row, site.at)
        case "indexOf":
            return guards.within(machine, given[0], row, site.at)._replace(name="index")
        case "pop" | "shift" | "at":
            row.exact = False
            return machine.members.each(row)
        case "slice":
            start = given[0].texts[0] if isinstance(given[0], Data) and row.exact else 0
            return Row(row.items[start if isinstance(start, int) else 0 :], exact=False)
        case "copy" | "sort" | "reverse" | "values" | "toSorted":
            return Row(list(row.items), exact=False)
        case "flat":
            return chain(machine, row.items)
        case "entries":
            return _pairs(machine, row)
        case "reduce":
            passed = Arguments([given[1], machine.members.each(row)], more=ANY)
            return machine.calls.call(given[0], passed, site.at)
    return ANY


def _of_table(machine: Machine, owner: Value, site: Site) -> Value | None:
    members, given = machine.members, site.given
    match site.name:
        case "get" | "pop" | "setdefault" if given.listed:
            if site.name == "setdefault":
                members.put(owner, v.word(given[0]), given[1])
            found = members.item(owner, given[0], site.at)
            if len(given.listed) < 2 or (isinstance(found, Data) and found.flows):
                return found
            default = given[1]._replace(soft=True) if isinstance(given[1], Data) else given[1]
            missing = isinstance(found, Data) and found.texts == (None,)
            return default if missing else v.join((found, default))
        case "items" | "entries":
            return _pairs(machine, owner)
        case "values":
            return Row([members.each(owner, keys=False)], exact=False)
        case "keys":
            return Row([members.get(members.each(_pairs(machine, owner)), "0")], exact=False)
        case "set" | "append" if isinstance(owner, Thing):
            members.put(owner, v.word(given[0]), given[1])
            return owner
        case "update":
            return merge(machine, owner, [*given.listed, Thing(given.named)])
        case "has" | "hasOwnProperty" if isinstance(owner, Thing):
            return guards.within(machine, given[0], owner, site.at)
        case "copy" if isinstance(owner, Thing):
            return merge(machine, Thing(stamp=machine.stamp), [owner])
    return None
