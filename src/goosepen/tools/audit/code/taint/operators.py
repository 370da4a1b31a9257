"""What operators, slices and fields make of a value."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from goosepen.tools.audit.code.form import HOLE
from goosepen.tools.audit.code.imports import dotted
from goosepen.tools.audit.code.taint import catalogue, containers, guards
from goosepen.tools.audit.code.taint import facts as fx
from goosepen.tools.audit.code.taint import values as v
from goosepen.tools.audit.code.taint.facts import Flow
from goosepen.tools.audit.code.taint.values import ANY, Arguments, Data, Row, Thing, Value

if TYPE_CHECKING:
    from goosepen.tools.audit.code.taint.machine import Machine

_LONGEST_NAME = 120
_SLOT = re.compile(r"\{(\w*)[^{}]*\}|%(?:\((\w+)\))?[srdf]")
_SLASH = v.constant("/")
_PARTS: dict[str, fx.View] = {
    **dict.fromkeys(("hostname", "host", "netloc", "origin"), "host"),
    **dict.fromkeys(("scheme", "protocol"), "scheme"),
}


def derived(value: Value, at: int, is_cut: bool = False) -> Data:
    """The same, as an origin of its own, so that a test of it says nothing of the whole."""
    flows = []
    for whole in v.flows_of(value):
        part = whole.origin.part(str(at), whole.origin.spot, is_cut)
        flow = whole._replace(safe=fx.of_a_piece(whole.safe)) if is_cut else whole
        if part is flow.origin or flow.before or flow.view not in ("whole", "path", "url"):
            flows.append(flow._replace(origin=part if is_cut else flow.origin, view="changed"))
        else:
            flows.append(flow._replace(origin=part, view="whole"))
    return Data(flows=tuple(flows))


def named(name: str) -> Data:
    return Data(name=name) if len(name) < _LONGEST_NAME else ANY


def operate(machine: Machine, op: str, parts: Sequence[Value], at: int) -> Value:
    spot = machine.spot(at, "is put into a longer text")
    if op in ("+", "|") and any(isinstance(one, Row) for part in parts for one in v.choices(part)):
        return containers.chain(machine, parts)
    if op in ("text", "+"):
        return v.concatenate(parts, spot)
    if op == "|" and any(isinstance(part, Thing) for part in parts):
        return containers.merge(machine, Thing(), parts)
    if op == "/" and machine.python:
        return join_path(machine, "", parts, at)
    if op == "%" and machine.python:
        listed: list[Value] = parts[1].items if isinstance(parts[1], Row) else [parts[1]]
        return formatted(machine, parts[0], Arguments(listed, mapping=parts[1]), at)
    if op == "slice":
        return sliced(parts[0], parts[1] if parts[1:] else ANY, at)
    if op == "typeof":
        return Data(flows=parts[0].flows if isinstance(parts[0], Data) else (), name="typeof")
    return parts[0] if op == "..." else ANY


def sliced(value: Value, start: Value, at: int = 0) -> Value:
    first = start.texts[0] if isinstance(start, Data) and v.is_constant(start) else None
    if isinstance(value, v.Choice):
        return v.join(sliced(one, start, at) for one in value.among)
    if isinstance(value, Row):
        skipped = first if value.exact and isinstance(first, int) and first > 0 else 0
        return Row(value.items[skipped:], skipped > 0)
    flows = v.flows_of(value)
    if all(flow.view in ("pieces", "resolved") for flow in flows):
        return Data(flows=flows)
    return derived(value, at, is_cut=first != 0)


def any_item(data: Data) -> Data:
    if 0 < len(v.word(data)) <= v.MOST_TEXTS:
        return Data(tuple(v.word(data)))
    if data.name and not data.flows:
        return ANY
    return Data(flows=tuple(map(_item, data.flows)))


def _item(flow: Flow) -> Flow:
    """An origin of its own, since a test that one item passes says nothing of the others."""
    if flow.view not in ("whole", "pieces"):
        return flow
    part = flow.origin.part(fx.EACH, flow.origin.spot, flow.view == "pieces")
    return Flow(part, "" if flow.view == "pieces" else flow.before, "whole", flow.safe, flow.trail)


def attribute(machine: Machine, owner: Data, name: str, at: int) -> Value:
    if name == "sep" and not owner.flows:
        return _SLASH
    if owner.name and not owner.flows:
        if owner.name in catalogue.ENVIRONMENTS:
            return v.UNSET
        if "ontext" in owner.name or name == "state":  # where a server keeps its own objects
            return ANY
        full = dotted(owner.name, name)
        return named(full)
    if not owner.flows or name == "length":
        return ANY
    if name in catalogue.PRIVATE_TESTS:
        guards.screen(machine, owner, at)
        return ANY
    spot = machine.spot(at)
    flows = tuple(filter(None, (_part(flow, name, spot) for flow in owner.flows)))
    return Data(flows=flows)


def _part(flow: Flow, name: str, spot: fx.Spot) -> Flow | None:
    if name == "ctx" and not flow.origin.name:  # the SDK's own, beside the arguments
        return None
    if flow.view == "url":
        if name in catalogue.SAME_FIELD or (flow.before and name in _PARTS):
            return flow
        if name in ("hash", "fragment", "query", "search", "searchParams"):
            part = flow.origin.part(str(spot.at), spot, is_cut=True)
            return Flow(part, "", "changed", fx.of_a_piece(flow.safe), flow.trail)
        return flow._replace(view=_PARTS.get(name, "changed"))
    if flow.view in ("path", "resolved"):
        if name == "parents":
            safe = flow.safe | (fx.NO_DOTS if flow.view == "resolved" else 0)
            return flow._replace(view="parents", safe=safe)
        if name in ("name", "stem", "suffix"):
            return Flow(flow.origin, "", "changed", flow.safe | fx.PATH, flow.trail)
        return flow._replace(view="pieces") if name == "parts" else flow
    if flow.view == "host":
        return flow
    if flow.view == "pieces" and name == "0" and " " in flow.before.lstrip():
        return None
    if flow.view == "changed" or (flow.before and name == "url"):
        return flow
    key = name.replace("-", "0") if name[1:].isdigit() else name
    is_parsed = not key.isdigit() and flow.origin.is_a_piece and not flow.origin.is_an_item
    part = flow.origin.part(key, spot, is_parsed or (flow.view == "pieces" and name != "0"))
    flow = flow._replace(safe=fx.of_a_piece(flow.safe)) if is_parsed else flow
    slashless = fx.PATH if flow.view == "pieces" and flow.safe & fx.NO_ROOT else 0
    view: fx.View = "changed" if part is flow.origin else "whole"
    return Flow(part, "", view, flow.safe | slashless, flow.trail)


def join_path(machine: Machine, name: str, parts: Sequence[Value], at: int) -> Data:
    joined = [one for part in parts if part is not v.GAP for one in (_SLASH, part)][1:]
    data = v.concatenate(joined, machine.spot(at, "is joined to a path"))
    rooted = name == "path.join"  # with the others, an absolute part replaces those before it
    absolute = {f.origin for part in parts for f in v.flows_of(part) if not f.safe & fx.NO_ROOT}
    view: fx.View = "resolved" if name.startswith("path.") else "path"
    flows = [
        flow._replace(
            view="resolved" if flow.view == "resolved" else view,
            safe=flow.safe & ~fx.NO_ROOT if flow.origin in absolute and not rooted else flow.safe,
            trail=flow.trail if len(parts) > 1 else flow.trail[:-1],
        )
        for flow in data.flows
    ]
    if name == "path.resolve":
        flows = [flow._replace(safe=flow.safe | fx.OPTION) for flow in flows]
    return data._replace(flows=tuple(flows))


def formatted(machine: Machine, template: Value, given: Arguments, at: int) -> Data:
    text, parts, start, count = "".join(v.texts_of(template)[:1]), [], 0, 0
    for match in _SLOT.finditer(text):
        key = match[1] or match[2] or ""
        if not key or key.isdecimal():
            value, count = given[int(key[:9] or count)], count + 1
        else:
            value = given.named.get(key) or machine.members.get(given.mapping or ANY, key)
        parts += [v.constant(text[start : match.start()]), ANY if match[0][-1] in "df" else value]
        start = match.end()
    if not parts or v.flows_of(template) or HOLE in text:
        parts, start = [template, *given], len(text)
    spot = machine.spot(at, "is put into a longer text")
    return v.concatenate([*parts, v.constant(text[start:])], spot)
