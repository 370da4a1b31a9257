"""Variables, imports, classes and fields.

Only the code that a tool reaches is run. Anything else gets its value when it is first asked for,
from every place that gives it one.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from goosepen.tools.audit.code import form
from goosepen.tools.audit.code.form import Module, Name, Node, Op
from goosepen.tools.audit.code.imports import dotted, submodule
from goosepen.tools.audit.code.scopes import Scope
from goosepen.tools.audit.code.taint import catalogue, complaints, naming, operators
from goosepen.tools.audit.code.taint import values as v
from goosepen.tools.audit.code.taint.index import names_in
from goosepen.tools.audit.code.taint.values import (
    ANY,
    Closure,
    Data,
    Frame,
    Kind,
    Row,
    Thing,
    Value,
)

if TYPE_CHECKING:
    from goosepen.tools.audit.code.taint.machine import Machine

_MOST_PLACES = 200  # that give one variable its value
_MOST_OWNERS = 8  # that one assignment changes
_DEEPEST = 40  # definitions that wait for one another


class Members:
    def __init__(self, machine: Machine) -> None:
        self.machine, self.index = machine, machine.index
        self._frames: dict[Scope, Frame] = {}
        self._kinds: dict[form.Class, Kind] = {}
        self.kept = 0  # how often an argument was stored where a later call can find it
        self._waiting = 0
        self._asked: set[tuple[object, str]] = set()

    def frame_of(self, scope: Scope) -> Frame:
        if scope not in self._frames:
            outer = self.frame_of(scope.outer) if scope.outer else None
            self._frames[scope] = Frame(scope, outer, lazy=True)
        return self._frames[scope]

    def closure(self, function: form.Function) -> Closure:
        """A function or method, apart from any call of what is around it."""
        scope = self.index.scopes[function]
        this = self.kind(scope.owner).sample if scope.owner else None
        return Closure(function, self.frame_of(scope.outer or scope), this)

    # Variables

    def _holder(self, name: str) -> Frame:
        frame = self.machine.frame
        while frame.outer and name not in frame.scope.function.variables:
            frame = frame.outer
        return frame

    def variable(self, name: str) -> Value:
        frame = self._holder(name)
        value = frame.variables.get(name)
        if value is None:
            if name in (form.THIS, "super") and not self.machine.python:
                return self.this(name == "super")
            if frame.lazy:
                return self._defined(frame, name)
            return ANY
        return _softened(value) if name in frame.scope.shared else value

    def assign(self, name: str, value: Value) -> None:
        frame = self._holder(name)
        if frame is self.machine.frame and not frame.lazy:
            frame.variables[name] = value
            complaints.assigned(frame, name, value)
        elif not frame.lazy or v.is_live(value):
            self.kept += frame.lazy
            known = name in frame.variables or frame.lazy
            frame.variables[name] = v.join((self.variable(name), value)) if known else value

    def this(self, above: bool = False) -> Value:
        frame: Frame | None = self.machine.frame
        while frame and frame.this is None and not frame.scope.owner:
            frame = frame.outer
        if not frame:
            return ANY
        kind = self.kind(frame.scope.owner) if frame.scope.owner else None
        this = frame.this or (kind.sample if kind else ANY)
        if not above:
            return this
        inherited: dict[str, Value] = {
            name: Closure(method, self.frame_of(base.scope), this)
            for base in (kind.lineage[:0:-1] if kind else ())
            for name, method in base.methods.items()
        }
        foreign = [Data(name=f"{base}()") for base in (kind.foreign[:1] if kind else ())]
        return Thing(inherited, spread=[*foreign])

    def _defined(self, frame: Frame, name: str) -> Value:
        scope, machine = frame.scope, self.machine
        if known := catalogue.bundled(name) if scope.module.language != "python" else "":
            return Data(name=known)
        given = scope.given.get(name, [])
        exports = name == "exports" and scope.module.language != "python"
        if not scope.outer and not given and not exports:
            return self._starred(scope, name) or Data(name=dotted(name))
        if self._waiting > _DEEPEST:
            return ANY
        frame.variables[name] = ANY
        self._waiting += 1
        try:
            found: list[Value] = [Thing()] if exports else []
            with machine.apart(scope):
                found += self._as_parameter(scope, name)
            for target, node, where in given[:_MOST_PLACES]:
                with machine.apart(where):
                    parts = self.unpack(target, machine.run(node))
                    found += [one for to, one in parts if isinstance(to, Name) and to.id == name]
                frame.variables[name] = v.join(found)
            value = frame.variables[name] = _softened(v.join(found))
            self._change(value, scope.changed.get(name, []))
        finally:
            self._waiting -= 1
        return value

    def _change(self, value: Value, changes: Sequence[tuple[Node, Scope]]) -> None:
        holders = [one for one in v.choices(value) if isinstance(one, Thing | Row)]
        for number, (node, scope) in enumerate(changes if holders else ()):
            match node, holders[-1]:
                case form.Assign(target=form.Member(name=key)), Thing() as thing if key:
                    thing.later.setdefault(key, []).append((node.value, scope))
                case _ if number < _MOST_PLACES:
                    self.machine.elsewhere(node, scope)

    def _as_parameter(self, scope: Scope, name: str) -> Iterator[Value]:
        for number, parameter in enumerate(scope.function.parameters):
            if name in names_in(parameter.target):
                value = self.machine.callers.passed_to(scope, number)
                for target, part in self.unpack(parameter.target, value):
                    if isinstance(target, Name) and target.id == name:
                        yield part

    def unpack(self, target: Node, value: Value) -> Iterator[tuple[Node, Value]]:
        if isinstance(target, form.Items):
            for number, item in enumerate(target.items):
                rest = isinstance(item, Op) and item.op == "..."
                start = v.constant(number)
                part = operators.sliced(value, start) if rest else self.get(value, str(number))
                yield from self.unpack(item, part)
        elif isinstance(target, form.Table):
            for key, inner in target.pairs:
                part = self.item(value, self.machine.run(key), target.at) if key else value
                yield from self.unpack(inner, part)
        elif isinstance(target, Op) and target.operands:
            if target.op == "default":
                value = self.defaulted(value, target.operands[1])
            yield from self.unpack(target.operands[0], value)
        else:
            yield target, value

    def defaulted(self, value: Value, default: Node) -> Value:
        if isinstance(value, Data) and value.texts == (None,):
            fallback = self.machine.run(default)
            return _softened(fallback) if value.soft else fallback
        return value

    # Modules and classes

    def imported(self, name: str, importer: Module) -> Value:
        module = self.index.imports.find(name, importer)
        if importer.language == "python":
            return (
                v.Package(name, importer) if module or name[0] == "." else Data(name=dotted(name))
            )
        if not module:
            return ANY if name.startswith(".") else Data(name=dotted(name))
        return self.machine.alone(Name("exports"), self.index.scopes[module.top])

    def _of_package(self, package: v.Package, name: str) -> Value:
        inner = submodule(package.name, name)
        module = self.index.imports.find(package.name, package.importer)
        scope = self.index.scopes[module.top] if module else None
        if scope and name in scope.given:
            if (value := self.machine.alone(Name(name), scope)) is not ANY:
                return value
        if not self.index.imports.find(inner, package.importer) and scope:
            if starred := self._starred(scope, name):
                return starred
        return v.Package(inner, package.importer) if len(inner) < 200 else ANY

    def _starred(self, scope: Scope, name: str) -> Value | None:
        """What `from module import *` gives the name."""
        if (scope, name) in self._asked:
            return None
        self._asked.add((scope, name))
        try:
            for _, node, _ in scope.given.get("*", ()):
                origin = node.module if isinstance(node, form.Import) else ""
                if module := self.index.imports.find(origin, scope.module):
                    top = self.index.scopes[module.top]
                    if name in top.given:
                        return self.machine.alone(Name(name), top)
                    if found := self._starred(top, name):
                        return found
                elif dotted(origin, name) in catalogue.SINKS:
                    return Data(name=dotted(origin, name))
            return None
        finally:
            self._asked.discard((scope, name))

    def kind(self, node: form.Class) -> Kind:
        if node in self._kinds:
            return self._kinds[node]
        scope = self.index.classes[node]
        later = {name: list(places) for name, places in self.index.fields[node].items()}
        methods = {method.name: method for method in node.methods}
        for one in node.fields:
            if isinstance(one.default, form.Function):
                methods[one.name] = one.default
                continue
            typed = [Op("typed", [one.annotation])] if one.annotation else []
            for given in [one.default] if one.default else typed:
                later.setdefault(one.name, []).insert(0, (given, scope))
        kind = self._kinds[node] = Kind(node, scope, methods, Thing(later=later))
        kind.sample.kind, kind.lineage = kind, [kind]
        for base in node.bases:
            for above in v.choices(self.machine.alone(base, scope)):
                if isinstance(above, Kind):
                    kind.lineage += [one for one in above.lineage if one not in kind.lineage]
                    kind.foreign += [one for one in above.foreign if one not in kind.foreign]
                else:
                    named = above.name if isinstance(above, Data) else ""
                    kind.foreign.append(named or form.last_name(base))
        return kind

    def method(self, kind: Kind, name: str, this: Value | None) -> Closure | None:
        for one in kind.lineage:
            if name in one.methods:
                return Closure(one.methods[name], self.frame_of(one.scope), this)
        return None

    # Fields

    def item(self, owner: Value, key: Value, at: int) -> Value:
        if isinstance(key, Data) and v.is_constant(key) and not key.soft:
            return self.get(owner, str(key.texts[0]), at)
        if isinstance(owner, Data) and owner.name in catalogue.ENVIRONMENTS:
            return v.UNSET
        found = [self.each(owner, keys=False), v.UNSET]
        for one in v.choices(owner):
            for name, entry in one.fields.items() if isinstance(one, Thing) else ():
                if naming.is_name(key) and not isinstance(entry, Data):
                    self.machine.naming.declare(name, v.contents(entry, 1))
            if isinstance(one, Thing) and one.kind:  # getattr(self, f"tool_{name}")
                start = "".join(v.texts_of(key)[:1]).partition(form.HOLE)[0]
                names = [n for k in one.kind.lineage for n in k.methods if n.startswith(start)]
                found += [self.get(one, name) for name in names if start or name[0] != "_"]
            elif isinstance(one, v.Package):  # getattr(tools, name)
                if module := self.index.imports.find(one.name, one.importer):
                    found += self.functions(self.index.scopes[module.top]).values()
        return v.join(found)

    def functions(self, top: Scope) -> dict[str, Value]:
        """The functions that a module defines."""
        return {
            name: self.closure(node)
            for name, places in top.given.items()
            for _, node, _ in places
            if isinstance(node, form.Function)
        }

    def each(self, owner: Value, keys: bool = True) -> Value:
        """Any item of it. Python goes through the `keys` of a dict."""
        found: list[Value] = []
        for one in v.choices(owner):
            if isinstance(one, Row):
                found += one.items
            elif isinstance(one, Thing):
                if keys and self.machine.python:
                    found += [*map(v.constant, one.fields), *filter(v.is_live, one.spread), ANY]
                elif (one, "") not in self._asked:
                    self._asked.add((one, ""))
                    found += [self.get(one, name) for name in [*one.fields, *one.later]]
                    found += [*one.loose, *(self.each(more, False) for more in one.spread)]
                    self._asked.discard((one, ""))
            elif isinstance(one, Data):
                found.append(operators.any_item(one))
        return v.join(found)

    def get(self, owner: Value, name: str, at: int = 0) -> Value:
        if isinstance(owner, Data):
            return operators.attribute(self.machine, owner, name, at)
        if isinstance(owner, Thing):
            return self._field(owner, name, at)
        if isinstance(owner, v.Choice):
            self.machine.steps += len(owner.among)
            return v.join(self.get(one, name, at) for one in owner.among if not v.is_constant(one))
        if isinstance(owner, Row):
            if owner.exact and name.isdecimal() and len(name) < 9 and int(name) < len(owner.items):
                return owner.items[int(name)]
            return self.each(owner) if name.lstrip("-").isdecimal() else ANY
        if isinstance(owner, v.Package):
            return self._of_package(owner, name)
        if name == "default":
            return owner
        if isinstance(owner, Kind):
            found = self._field(owner.sample, name, at)
            if isinstance(found, Closure) and found.function.kind == "function":
                return found._replace(this=None) if self.machine.python else found
            return found
        if isinstance(owner, v.Schema) and name == "shape":
            return owner.shape or ANY
        return ANY

    def _field(self, thing: Thing, name: str, at: int) -> Value:
        found = self.own(thing, name)
        if found is None and (kind := thing.kind):
            found = self.method(kind, name, thing)
            for one in kind.lineage:
                found = found or self.own(one.sample, name)
        if isinstance(found, Closure) and found.function.kind == "getter":
            found = self.machine.calls.call(found, v.Arguments([]), at)
        if found is not None:
            return _softened(found)
        if (thing, name) in self._asked:
            return ANY
        self._asked.add((thing, name))
        others = [*thing.loose, *(self.get(more, name, at) for more in thing.spread)]
        self._asked.discard((thing, name))
        if others or thing.kind:
            return v.join(others)
        return thing if name == "default" else v.seal(v.UNSET, thing.facts)

    def own(self, thing: Thing, name: str) -> Value | None:
        if name in thing.later and self._waiting <= _DEEPEST:
            places = thing.later.pop(name)[:_MOST_PLACES]
            found = [thing.fields[name]] if name in thing.fields else []
            thing.fields[name] = ANY
            changes = []
            self._waiting += 1
            try:
                for node, scope in places:
                    if isinstance(node, Op) and node.op == "change":
                        changes.append((node.operands[0], scope))
                    else:
                        found.append(self.machine.alone(node, scope))
                real = [one for one in found if not isinstance(one, Data) or one.texts != (None,)]
                thing.fields[name] = v.join([*real, v.UNSET] if thing.kind else real or found)
                if len(real) == len(found):
                    thing.fields[name] = v.join(found)
                self._change(thing.fields[name], changes)
            finally:
                self._waiting -= 1
        return thing.fields.get(name)

    def put(self, owner: Value, name: str, value: Value) -> None:
        for one in v.choices(owner)[:_MOST_OWNERS]:
            if isinstance(one, Row) and len(one.items) < v.MOST_ITEMS:
                one.items += v.GAP, value
                one.exact = False
            elif isinstance(one, Thing) and not name:
                one.loose = [v.join((*one.loose, value))]
            elif isinstance(one, Thing):
                self.kept += bool(one.kind and one is one.kind.sample and v.is_live(value))
                old = self.own(one, name)
                certain = old is None or (one.stamp == self.machine.stamp and one is owner)
                one.fields[name] = value if certain else v.join((old or ANY, value))
            else:
                self.machine.ledger.lose([value])

    def spread(self, thing: Thing, source: Value) -> None:
        for one in v.choices(source):
            if isinstance(one, Thing) and not one.later and one is not thing:
                for name, value in one.fields.items():
                    old = thing.fields.get(name) if one is not source else None
                    thing.fields[name] = v.join((old, value)) if old else value
                thing.spread = [*thing.spread, *one.spread][: v.MOST_ITEMS]
                thing.loose = [v.join((*thing.loose, *one.loose))] if one.loose else thing.loose
            elif not v.is_constant(one) and one is not thing:
                thing.spread.append(one)
                for name, old in thing.fields.items() if v.is_live(one) else ():
                    thing.fields[name] = v.join((old, self.get(one, name)))


def _softened(value: Value) -> Value:
    """Code that was not run may have changed a switch."""
    if isinstance(value, Data) and not value.soft and (value.yes is None or value.no is None):
        if not any(text and isinstance(text, str) for text in value.texts):
            return value._replace(soft=True)
    return value
