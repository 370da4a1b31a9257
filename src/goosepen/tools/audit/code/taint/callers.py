"""Finds what a function is given by code that no tool reaches, such as a server's start-up."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

from goosepen.tools.audit.code import form
from goosepen.tools.audit.code.form import Call, Member
from goosepen.tools.audit.code.scopes import Scope
from goosepen.tools.audit.code.taint import catalogue, schemas
from goosepen.tools.audit.code.taint import values as v
from goosepen.tools.audit.code.taint.values import Closure, Data, Kind, Value

if TYPE_CHECKING:
    from goosepen.tools.audit.code.taint.machine import Machine

_MOST_CALLERS, _MOST_UNSURE, _MOST_DECORATED = 200, 16, 200
_OWN = ("self", form.THIS)


class Callers:
    def __init__(self, machine: Machine) -> None:
        self.machine, self.members = machine, machine.members
        self._callers: dict[Scope, list[tuple[Call, Scope]]] = {}

    def passed_to(self, scope: Scope, number: int) -> Value:
        """What any caller gives that parameter."""
        machine, function = self.machine, scope.function
        parameter = function.parameters[number]
        if function in machine.index.callbacks and scope.outer and not number:
            return self.members.each(machine.alone(machine.index.callbacks[function], scope.outer))
        if scope.owner and machine.python and function.kind != "static":
            if not number:
                return self.members.kind(scope.owner).sample
            number -= 1
        found = [] if number else self._decorated_by(scope)
        for call, where in self.of(scope):
            nodes = [node for name, node in call.keywords if name == parameter.name]
            for node in nodes or call.arguments[number : number + 1]:
                found.append(machine.elsewhere(node, where))
        is_switch = isinstance(default := parameter.default, form.Const) and default.value is False
        if parameter.annotation and all(map(v.is_unknown, found)) and not is_switch:
            found = [schemas.instance(machine, parameter.annotation)]
        if parameter.default:
            found.append(machine.run(parameter.default))
        value = v.join(found)
        return value._replace(yes={}, no={}, soft=True) if isinstance(value, Data) else value

    def _decorated_by(self, scope: Scope) -> list[Value]:
        """What it is given as `@name`, or as the function that `@name(...)` returns."""
        keys = [(scope.function.name, False)]
        keys += [(scope.outer.function.name, True)] if scope.outer else []
        functions = [one for key in keys for one in self.machine.index.decorated.get(key, ())]
        return [self.members.closure(one) for one in functions[:_MOST_DECORATED]]

    def of(self, scope: Scope) -> list[tuple[Call, Scope]]:
        if scope not in self._callers:
            if self.machine.detours > 1:  # the list would be cut short, and then kept
                return []
            self._callers[scope] = []
            self._callers[scope] = list(islice(self._find_callers(scope), _MOST_CALLERS))
        return self._callers[scope]

    def _find_callers(self, scope: Scope) -> Iterator[tuple[Call, Scope]]:
        index, function, name = self.machine.index, scope.function, scope.function.name
        only_method = scope.owner and len(index.methods[name]) == 1
        if scope.owner and name in ("__init__", "constructor"):
            name, only_method = scope.owner.name, False
        calls = index.calls.get(name, []) if name else []
        for call, where in calls[: 4 * _MOST_CALLERS]:
            callee = call.callee
            if isinstance(callee, form.Name):
                if (
                    where.declaring(callee.id).outer
                    and where.declaring(callee.id) is not scope.outer
                ):
                    continue
            elif only_method and name not in catalogue.COMMON:
                yield call, where
                continue
            elif len(calls) > _MOST_UNSURE and form.last_name(_owner(callee)) not in _OWN:
                continue
            for one in v.choices(self.machine.elsewhere(callee, where)):
                if (one.function if isinstance(one, Closure) else None) is function or (
                    isinstance(one, Kind) and one.node is scope.owner
                ):
                    yield call, where


def _owner(node: form.Node) -> form.Node:
    return node.owner if isinstance(node, Member) else node
