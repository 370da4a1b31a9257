"""Keeps what the tools' arguments reach, and tells a power from a bug.

Every argument that arrives at a dangerous call is a *power* of its tool, and goes into the
inventory. It is also a *fault* if nothing sound guards it, unless that is what the tool is for:
the call takes the whole argument, nothing tries to check it, and the names say so, as in
`run(command)` or `fetch(url)`. Faults that one change would mend are given the same cause.

That no power was found proves little. So a tool's powers count as complete only if its code was
run, and no argument was *lost*: given to a function that is unknown, or that was not followed.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from goosepen.tools.audit.checks.reading import is_test
from goosepen.tools.audit.code.form import Module
from goosepen.tools.audit.code.rules import RULES
from goosepen.tools.audit.code.taint import catalogue, guards
from goosepen.tools.audit.code.taint import facts as fx
from goosepen.tools.audit.code.taint import values as v
from goosepen.tools.audit.code.taint.facts import Flow, Spot
from goosepen.tools.audit.findings import (
    SEVERITIES,
    Extent,
    Finding,
    Power,
    Reach,
    Right,
    Severity,
    Step,
    Tool,
)

if TYPE_CHECKING:
    from goosepen.tools.audit.code.taint.machine import Machine

_MOST_STEPS = 16
_OTHERS_NAMED = 3
_NARROW = ("argument-injection", "url-traversal")  # they give less than all of a kind
_RIGHTS: dict[Reach, Right] = {
    "command": "spawn",
    "code": "code",
    "read": "read",
    "write": "write",
    "host": "network",
}


@dataclass(slots=True, eq=False)
class Fault:
    rule: str
    severity: Severity
    effect: str  # "reaches a shell command"
    reach: Reach
    flow: Flow
    weakness: Spot | None = None
    is_whole: bool = False  # the call takes the argument as it is, which may be the tool's purpose
    is_moot: bool = False  # another argument already chooses all that this one could
    cause: str = ""  # if all of the server's faults with this cause have one mend
    steps: list[Spot] = field(default_factory=list)
    tools: tuple[str, ...] = ()

    @property
    def rank(self) -> tuple[int, bool, int]:
        return SEVERITIES.index(self.severity), not self.weakness, len(self.steps)


class Ledger:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        # By call and rule, and then by tools, argument and whether all of it arrives.
        self.faults: dict[tuple[Module, int, str], dict[object, Fault]] = {}
        self.tools: dict[str, dict[tuple[Reach, str], tuple[Extent, Spot]]] = {}
        self.confines = False  # some path is tested for the folder that it is in
        self.lost: set[str] = set()  # tools
        self.losses = self.arrivals = 0  # so far

    def lose(self, values: Iterable[v.Value]) -> None:
        for flow in (flow for value in values for flow in v.flows_of(value)):
            self.lost.update(self._tools_of(flow))
            self.losses += 1

    def _tools_of(self, flow: Flow) -> tuple[str, ...]:
        if flow.origin.role == "parameter" or is_test(flow.origin.spot.module.path):
            return ()
        return flow.origin.tools or self.machine.naming.current or ("",)

    def reach(self, reach: Reach, flow: Flow, at: int, extent: Extent = "some") -> None:
        self.arrivals += 1
        for tool in self._tools_of(flow):
            powers, key = self.tools.setdefault(tool, {}), (reach, flow.origin.name)
            if key not in powers or extent < powers[key][0]:  # the widest sorts first
                powers[key] = extent, self.machine.spot(at)

    def add(self, fault: Fault, at: int) -> None:
        machine, origin = self.machine, fault.flow.origin
        extent: Extent = "any" if fault.is_whole else "some" if fault.is_moot else "escapes"
        self.reach(fault.reach, fault.flow, at, "some" if fault.rule in _NARROW else extent)
        # All the arguments at once are what is left when a call could not be followed.
        is_vague = not origin.name and fault.reach not in ("command", "code")
        if is_vague or is_test(origin.spot.module.path):
            fault.severity = "low"
        between = {
            spot._replace(note=f"goes into `{spot.note}`" if spot.note else "goes into a function")
            for _, spot in machine.calls.stack[1:]
            if spot.at
        }
        if fault.weakness:
            between.add(fault.weakness._replace(note=f"passes {fault.weakness.note}"))
        ordered = sorted({*fault.flow.trail, *between}, key=lambda spot: (spot.time, spot.at))
        sink = machine.spot(at, fault.effect)
        fault.tools = origin.tools or machine.naming.current
        source = origin.spot._replace(note=_describe(origin, ()))
        fault.steps = [source, *ordered[-_MOST_STEPS:], sink]
        known = self.faults.setdefault((sink.module, at, fault.rule), {})
        key = fault.tools, origin.name, fault.is_whole, fault.is_moot
        if key not in known or fault.rank < known[key].rank:
            known[key] = fault

    def _is_meant(self, fault: Fault, works_on_files: bool) -> bool:
        # A server may let its user confine paths. Any other guard shows a wish that has failed.
        is_guarded = fault.weakness and fault.weakness.note != guards.OPTIONAL
        if not fault.is_whole or is_guarded or fault.flow.origin.role == "parameter":
            return fault.is_moot
        argument = _words(fault.flow.origin.name.rpartition(".")[2])
        by_argument, by_tool = catalogue.PURPOSES[fault.reach]
        by_name = by_argument.search(argument)
        if fault.reach in ("read", "write"):
            if self.confines:
                return False
            by_name = by_name if works_on_files else catalogue.FOLDER.search(argument)
        return bool(by_name or any(by_tool.search(_words(tool)) for tool in fault.tools))

    def findings(self) -> Iterator[Finding]:
        for name in self.machine.naming.declared.values():
            self.tools.setdefault(name, {})
        with_files = [p for p in self.tools.values() if any(r in ("read", "write") for r, _ in p)]
        works_on_files = 2 * len(with_files) >= len(self.tools)
        causes: dict[object, str] = {}
        for known in self.faults.values():
            if faults := [one for one in known.values() if not self._is_meant(one, works_on_files)]:
                worst = min(faults, key=lambda one: one.rank)
                found = _finding(worst, faults, _cause(worst, causes))
                others = {one.steps[0][:2]: None for one in known.values() if one not in faults}
                yield replace(found, meant=tuple(module.place(at) for module, at in others))

    def inventory(self) -> Iterator[Tool]:
        naming = self.machine.naming
        followed = set(naming.started)
        if "" not in self.lost and "" not in self.tools:  # which could be any that share a handler
            followed.update(naming.compared, naming.served)
        for name, reached in sorted(self.tools.items()):
            powers = (
                Power(reach, argument, extent, spot.module.place(spot.at))
                for (reach, argument), (extent, spot) in reached.items()
            )
            is_complete = name in followed and name not in self.lost
            yield Tool(name, tuple(sorted(powers, key=lambda one: one.extent)), is_complete)


def _cause(fault: Fault, known: dict[object, str]) -> str:
    """Faults have one cause if they share an argument, or else a weak guard, a kind that is mended
    all at once, or the place where the argument is put into a text.
    """
    origin = fault.flow.origin
    mend = fault.weakness or (None if fault.cause else next(iter(fault.flow.trail), None))
    keys = [(fault.rule, origin.name, fault.tools or origin.spot[:2])]
    shared = [(fault.rule, mend[:2] if mend else fault.cause)] if mend or fault.cause else []
    cause = next((known[key] for key in (*shared, *keys) if key in known), str(len(known)))
    known.update(dict.fromkeys((*shared, *keys), cause))
    return cause


def _finding(fault: Fault, alike: list[Fault], cause: str) -> Finding:
    origin = fault.flow.origin
    message = f"{_describe(origin, fault.tools)} {fault.effect}"
    if fault.weakness:
        message += f"; its guard is {fault.weakness.note}"
    names = dict.fromkeys(one.flow.origin.name for one in alike)
    if others := [f"`{name}`" for name in names if name and name != origin.name]:
        more = ", ..." if len(others) > _OTHERS_NAMED else ""
        message += f" (also {', '.join(others[:_OTHERS_NAMED])}{more})"
    steps = tuple(Step(spot.module.place(spot.at), spot.note) for spot in fault.steps)
    tools = tuple(dict.fromkeys(tool for one in (fault, *alike) for tool in one.tools))
    return Finding(
        fault.rule,
        fault.severity,
        RULES[fault.rule].cwe,
        f"{message[0].upper()}{message[1:]}.",
        steps[-1].place,
        RULES[fault.rule].fix,
        _RIGHTS.get(fault.reach, "none"),
        steps,
        tools,
        cause,
    )


def _describe(origin: fx.Origin, tools: tuple[str, ...]) -> str:
    if not tools:
        return f"the {origin.role} `{origin.name}`" if origin.name else f"a {origin.role}"
    owner = f"the {origin.role.partition(' ')[0]} `{tools[0]}`"
    return f"the argument `{origin.name}` of {owner}" if origin.name else f"an argument of {owner}"


def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).lower()
