"""Where each variable and field is given a value, and where each name is called."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from goosepen.tools.audit.code import form
from goosepen.tools.audit.code.form import Call, Const, Function, Member, Module, Name, Node, Op
from goosepen.tools.audit.code.imports import Imports
from goosepen.tools.audit.code.scopes import Scope
from goosepen.tools.audit.code.taint import catalogue


def names_in(target: Node) -> Iterator[str]:
    if isinstance(target, Name):
        yield target.id
    elif isinstance(target, Op):
        yield from names_in(target.operands[0]) if target.operands else ()
    elif isinstance(target, form.Items | form.Table):
        for part in form.children(target):
            yield from names_in(part)


def _is_exports(node: Node) -> bool:
    return (
        isinstance(node, Member)
        and node.name == "exports"
        and form.last_name(node.owner) == "module"
    )


class Index:
    def __init__(self, modules: Sequence[Module]) -> None:
        self.imports = Imports(modules)
        self.scopes: dict[Function, Scope] = {}
        self.classes: dict[form.Class, Scope] = {}
        self.calls: dict[str, list[tuple[Call, Scope]]] = defaultdict(list)
        self.methods: dict[str, list[Function]] = defaultdict(list)
        self.fields: dict[form.Class, dict[str, list[tuple[Node, Scope]]]] = defaultdict(dict)
        self.callbacks: dict[Function, Node] = {}  # and the list whose items each is given
        self.settings: dict[str, list[tuple[Node, Node, int, Scope]]] = defaultdict(list)
        self.dispatchers: list[Scope] = []  # functions that read JSON-RPC themselves
        # By the decorator's name, and whether it is called.
        self.decorated: dict[tuple[str, bool], list[Function]] = defaultdict(list)
        for module in modules:
            pending = [Scope(module, module.top, None)]
            while pending:
                pending += self._read(pending.pop())[::-1]

    def _read(self, scope: Scope) -> list[Scope]:
        self.scopes[scope.function] = scope
        for one in scope.function.decorators:
            self.decorated[form.last_name(one), isinstance(one, Call)].append(scope.function)
        inner: list[Scope] = []
        owners: dict[Node, form.Class] = {}
        pending = list(form.children(scope.function))[::-1]
        while pending:
            node = pending.pop()
            if isinstance(node, Const):
                if node.value in catalogue.RPC_METHODS:
                    self.dispatchers.append(scope)
            elif isinstance(node, Function):
                inner.append(Scope(scope.module, node, scope, owners.get(node)))
            elif not isinstance(node, Name):
                if isinstance(node, form.Class):
                    self.classes[node] = scope
                    for name, method in _methods_of(node):
                        owners[method] = node
                        self.methods[name].append(method)
                elif not isinstance(node, Member | Op):
                    self._note(node, scope)
                pending += reversed(form.children(node))
        return inner

    def _note(self, node: Node, scope: Scope) -> None:
        if isinstance(node, Call):
            self._call(node, scope)
        elif isinstance(node, form.Assign):
            self._assign(node, scope)
        elif isinstance(node, form.Loop) and node.target and node.over:
            self._give(node.target, Op("each", [node.over]), scope)
        elif isinstance(node, form.Table):
            for key, value in node.pairs:
                if isinstance(key, Const) and key.value in catalogue.WATCHED:
                    self.settings[str(key.value)].append((node, value, key.at or node.at, scope))

    def _call(self, call: Call, scope: Scope) -> None:
        callee, name = call.callee, form.last_name(call.callee)
        self.calls[name].append((call, scope))
        for keyword, value in call.keywords:
            if keyword in catalogue.WATCHED:
                self.settings[keyword].append((call, value, call.at, scope))
        if not isinstance(callee, Member) or not call.arguments:
            return
        first = call.arguments[0]
        if name in catalogue.VISITING and isinstance(first, Function):
            self.callbacks[first] = callee.owner
        elif name == "assign":
            self._change(first, call, scope)
        elif name in catalogue.ADDING:
            self._change(callee.owner, call, scope)

    def _assign(self, node: form.Assign, scope: Scope) -> None:
        target = Name("exports") if _is_exports(node.target) else node.target
        if not isinstance(target, Member):
            self._give(target, node.value, scope)
            return
        if (name := target.name or form.last_name(target.key)) in catalogue.WATCHED:
            self.settings[name].append((node, node.value, target.at, scope))
        if isinstance(node.value, Function) and form.last_name(target.owner) == "prototype":
            self.methods[target.name].append(node.value)
        elif fields := self._own_fields(target, scope):
            fields[0].append((node.value, scope))
        else:
            self._change(target.owner, node, scope)

    def _own_fields(self, node: Member, scope: Scope) -> tuple[list[tuple[Node, Scope]]] | None:
        """What `self.name` is given, if the node is that."""
        method = scope.method() if isinstance(node.owner, Name) else None
        if method and method.owner and node.name:
            if form.last_name(node.owner) in ("self", "cls", form.THIS, method.owner.name):
                return (self.fields[method.owner].setdefault(node.name, []),)
        return None

    def _give(self, target: Node, value: Node, scope: Scope) -> None:
        for name in names_in(target):
            home = scope.declaring(name)
            home.given.setdefault(name, []).append((target, value, scope))
            if home is not scope:
                home.shared.add(name)

    def _change(self, changed: Node, how: Node, scope: Scope) -> None:
        changed = Name("exports") if _is_exports(changed) else changed
        if isinstance(changed, Name):
            scope.declaring(changed.id).changed.setdefault(changed.id, []).append((how, scope))
        elif isinstance(changed, Member) and (fields := self._own_fields(changed, scope)):
            fields[0].append((Op("change", [how]), scope))


def _methods_of(node: form.Class) -> Iterator[tuple[str, Function]]:
    for method in node.methods:
        yield method.name, method
    for one in node.fields:
        if isinstance(one.default, Function):
            yield one.name, one.default
