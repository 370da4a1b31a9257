"""The variables of one function, and the functions round it."""

from __future__ import annotations

from dataclasses import dataclass, field

from goosepen.tools.audit.code import form
from goosepen.tools.audit.code.form import Function, Module, Node


@dataclass(eq=False, slots=True)
class Scope:
    module: Module
    function: Function
    outer: Scope | None
    owner: form.Class | None = None  # of a method
    given: dict[str, list[tuple[Node, Node, Scope]]] = field(default_factory=dict)
    changed: dict[str, list[tuple[Node, Scope]]] = field(default_factory=dict)
    shared: set[str] = field(default_factory=set)  # variables that inner functions assign

    def declaring(self, name: str) -> Scope:
        scope = self
        while scope.outer and name not in scope.function.variables:
            scope = scope.outer
        return scope

    def method(self) -> Scope | None:
        scope: Scope | None = self
        while scope and not scope.owner:
            scope = scope.outer
        return scope
