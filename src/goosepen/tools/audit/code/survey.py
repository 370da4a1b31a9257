"""What the code mentions, wherever it is and whether or not anything calls it.

Names are followed through imports, aliases and files, and constants are folded. What folds is a
str, number, bool, None, list or dict. Any part known only at run time is `HOLE`, so a value that
is wholly unknown is the text `HOLE`. The home folder is "~", and a variable of the environment
is its default if the code gives one.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass

from goosepen.tools.audit.code import form
from goosepen.tools.audit.code.form import (
    HOLE,
    Call,
    Const,
    Function,
    Member,
    Module,
    Name,
    Node,
    Op,
)
from goosepen.tools.audit.code.imports import Imports, dotted, submodule
from goosepen.tools.audit.code.scopes import Scope
from goosepen.tools.audit.findings import Place

Folded = form.Scalar | list["Folded"] | dict[str, "Folded"]

_FUEL = 200  # nodes looked at for one answer: definitions may be circular, or double at each step
_LONGEST = 1 << 16
_ENVIRONMENTS = {"os.environ", "process.env", "Bun.env", "process.environ"}
_GETENV = {"os.getenv", "os.environ.get", "os.environ.pop", "os.environ.setdefault", "Deno.env.get"}
_HOME = {"os.homedir", "pathlib.Path.home"}
_JOIN = {"os.path.join", "path.join", "path.resolve", "pathlib.Path", "pathlib.PurePath"}
_SAME = {
    *("str", "String", "URL", "url.URL", "os.fspath", "Object.freeze", "path.normalize"),
    *(f"os.path.{name}" for name in ("expanduser", "abspath", "realpath", "normpath")),
}
_SAME_METHODS = {"expanduser", "resolve", "absolute", "toString", "strip", "rstrip", "trim"}
_DESCRIBING = {"description", "instructions", "describe"}


@dataclass(slots=True)
class Mention:
    module: Module
    at: int
    text: str

    @property
    def place(self) -> Place:
        return self.module.place(self.at)


@dataclass(slots=True)
class Invocation:
    """`name` is like "subprocess.run", "fs.readFile" (also for fs/promises and fs-extra), "open",
    "httpx.Client().get" or "pathlib.Path().read_text". An unknown owner is "?": "?.execute".
    """

    name: str
    node: Call
    _survey: Survey
    _scope: Scope

    @property
    def module(self) -> Module:
        return self._scope.module

    @property
    def function(self) -> Function:
        return self._scope.function

    @property
    def place(self) -> Place:
        return self.module.place(self.node.at)

    @property
    def arguments(self) -> list[Folded]:
        return [self._survey.fold(node, self._scope) for node in self.node.arguments]

    @property
    def keywords(self) -> dict[str, Folded]:
        return {name: self._survey.fold(node, self._scope) for name, node in self.node.keywords}

    @property
    def receiver(self) -> Folded:
        """The path of `Path("/etc/hosts").read_text()`."""
        callee = self.node.callee
        return self._survey.fold(callee.owner, self._scope) if isinstance(callee, Member) else HOLE


class Survey:
    def __init__(self, modules: Sequence[Module]) -> None:
        self._imports = Imports(modules)
        self._tops: dict[Module, Scope] = {}
        # Variables, and as ".name" the fields of `self` or `this`.
        self._bound: dict[tuple[Scope, str], list[tuple[Node, Scope]]] = defaultdict(list)
        self._calls: list[tuple[Call, Scope]] = []
        self._members: list[tuple[Member, Scope]] = []
        self._settings: list[tuple[str, int, Node, Scope]] = []
        self._strings: list[Mention] = []
        self._docs: list[Mention] = []
        self._fuel = 0
        self._invocations: list[Invocation] | None = None
        for module in modules:
            self._tops[module] = Scope(module, module.top, None)
            self._read(self._tops[module])

    def calls(self) -> list[Invocation]:
        if self._invocations is None:
            self._invocations = [
                Invocation(self.name(call.callee, scope), call, self, scope)
                for call, scope in self._calls
            ]
        return self._invocations

    def strings(self) -> list[Mention]:
        """Every string constant, and every constant part of a template."""
        return self._strings

    def settings(self, names: Container[str] | None = None) -> Iterator[tuple[Mention, Folded]]:
        """Each name given a value: as a variable, a field, a key or a keyword argument."""
        for name, at, value, scope in self._settings:
            if names is None or name in names:
                yield Mention(scope.module, at, name), self.fold(value, scope)

    def variables(self) -> Iterator[Mention]:
        """Each read of the environment. The text is the variable's name, and may have holes."""
        for member, scope in self._members:
            if self.name(member.owner, scope) in _ENVIRONMENTS:
                if member.name not in dir(dict):
                    yield Mention(scope.module, member.at, _text(self.fold(member.key, scope)))
        for call in self.calls():
            if call.name in _GETENV and call.node.arguments:
                yield Mention(call.module, call.node.at, _text(call.arguments[0]))

    def descriptions(self) -> Iterator[Mention]:
        """Text meant for the model: descriptions, and the docstrings of decorated functions."""
        yield from self._docs
        for mention, value in self.settings(_DESCRIBING):
            if isinstance(value, str) and value.strip(HOLE):
                yield Mention(mention.module, mention.at, value)
        for call in self.calls():
            method = call.name.rpartition(".")[2]
            if method in ("describe", "tool", "prompt", "resource", "add_tool"):
                for value in call.arguments[:2]:
                    if isinstance(value, str) and " " in value:
                        yield Mention(call.module, call.node.at, value)
                for node in call.node.arguments[:1] if method == "add_tool" else ():
                    function, scope = self._follow(node, call._scope, _FUEL)
                    if isinstance(function, Function) and function.doc:
                        yield Mention(scope.module, function.doc.at, str(function.doc.value))

    def _read(self, top: Scope) -> None:
        scopes = [top]
        while scopes:
            scope = scopes.pop()
            pending = list(form.children(scope.function))[::-1]
            while pending:
                node = pending.pop()
                if isinstance(node, Const):
                    if node.at and isinstance(node.value, str) and node.value:
                        self._strings.append(Mention(scope.module, node.at, node.value))
                elif isinstance(node, Function):
                    if node.decorators and node.doc:
                        self._docs.append(Mention(scope.module, node.doc.at, str(node.doc.value)))
                    scopes.append(Scope(scope.module, node, scope))
                elif not isinstance(node, Name):
                    self._note(node, scope)
                    pending += reversed(form.children(node))

    def _note(self, node: Node, scope: Scope) -> None:
        if isinstance(node, Member):
            if isinstance(node.owner, Name) or form.last_name(node.owner) in ("env", "environ"):
                self._members.append((node, scope))
        elif isinstance(node, Call):
            self._calls.append((node, scope))
            self._settings += [(name, node.at, value, scope) for name, value in node.keywords]
        elif isinstance(node, form.Assign):
            self._bind(node.target, node.value, scope)
        elif isinstance(node, form.Table):
            for key, value in node.pairs:
                if isinstance(key, Const) and isinstance(key.value, str):
                    self._settings.append((key.value, key.at or node.at, value, scope))
        elif isinstance(node, form.Class):
            for one in node.fields:
                if one.default:
                    self._bind(Member(Name("self"), Const(one.name), one.at), one.default, scope)
        elif isinstance(node, form.Parameter) and node.name in scope.function.variables:
            if node.annotation:  # `client: httpx.Client` is what `httpx.Client()` gives
                made = Call(node.annotation, (), (), node.at)
                self._bound[scope, node.name].append((made, scope))

    def _bind(self, target: Node, value: Node, scope: Scope) -> None:
        if isinstance(target, form.Table):
            for key, inner in target.pairs:
                member = Member(value, key or form.NOTHING, target.at)
                self._members.append((member, scope))
                self._bind(inner, member, scope)
        elif isinstance(target, Op) and target.op == "default":
            self._bind(target.operands[0], Op("??", [value, target.operands[1]]), scope)
        elif name := form.last_name(target):
            at = getattr(target, "at", 0) or getattr(value, "at", 0)
            self._settings.append((name, at, value, scope))
            if isinstance(value, Const) and value.value is None:
                return
            if isinstance(target, Name):
                self._bound[scope.declaring(target.id), target.id].append((value, scope))
            elif isinstance(target, Member) and _is_own(target.owner):
                self._bound[self._tops[scope.module], f".{name}"].append((value, scope))

    def _follow(self, node: Node, scope: Scope, fuel: int = 0) -> tuple[Node, Scope]:
        """The expression that a variable or a field was first given."""
        self._fuel = fuel or self._fuel
        while self._fuel > 0:
            self._fuel -= 1
            found = None
            if isinstance(node, Name):
                owner = scope.declaring(node.id)
                found = self._bound.get((owner, node.id))
                if not found and owner.outer:
                    break
            elif isinstance(node, Member):
                found = self._field(node, scope)
            if not found:
                return node, scope
            if len(found) > 1 and isinstance(found[0][0], Const | Op):
                break  # a variable, not a constant
            node, scope = found[0]
        return form.NOTHING, scope

    def _field(self, node: Member, scope: Scope) -> list[tuple[Node, Scope]] | None:
        if _is_own(node.owner):
            return self._bound.get((self._tops[scope.module], f".{node.name}"))
        owner, where = self._follow(node.owner, scope)
        if isinstance(owner, form.Table):
            pairs = owner.pairs[:_FUEL]
            return [(v, where) for k, v in pairs if isinstance(k, Const) and k.value == node.name]
        if isinstance(owner, form.Import):
            if module := self._imports.find(owner.module, where.module):
                for name in (f".{node.name}", node.name):
                    if found := self._bound.get((self._tops[module], name)):
                        return found
            inner = submodule(owner.module, node.name)
            if where.module.language == "python" and self._imports.find(inner, where.module):
                return [(form.Import(inner), where)]
        return None

    def name(self, node: Node, scope: Scope) -> str:
        self._fuel = _FUEL
        return self._name(node, scope)

    def _name(self, node: Node, scope: Scope) -> str:
        node, scope = self._follow(node, scope)
        match node:
            case Name():
                return "?" if _is_own(node) else node.id
            case form.Import():
                return dotted(node.module)
            case Member():
                key = node.name or _text(self._fold(node.key, scope))
                return dotted(self._name(node.owner, scope), key.replace(HOLE, "?"))
            case Call():
                callee = self._name(node.callee, scope)
                if callee.endswith("promisify") and node.arguments:
                    return self._name(node.arguments[0], scope)
                if callee == "pathlib.Path.home" or (
                    callee.startswith("pathlib.Path().") and callee[15:] in _SAME_METHODS
                ):
                    return "pathlib.Path()"
                return "?" if callee.startswith("?") else f"{callee}()"
            case Op(op="/" | "or" | "??"):
                return self._name(node.operands[0], scope)
        return "?"

    def fold(self, node: Node, scope: Scope) -> Folded:
        self._fuel = _FUEL
        return self._fold(node, scope)

    def _fold(self, node: Node, scope: Scope) -> Folded:
        if not isinstance(node, Const):
            node, scope = self._follow(node, scope)
        match node:
            case Const():
                return node.value
            case form.Items():
                return [self._fold(item, scope) for item in node.items[:_FUEL]]
            case form.Table():
                pairs = [(key, value) for key, value in node.pairs[:_FUEL] if key]
                return {_text(self._fold(k, scope)): self._fold(v, scope) for k, v in pairs}
            case Op(op="text" | "+" | "/"):
                values = [self._fold(operand, scope) for operand in node.operands]
                if isinstance(values[0], list):
                    return [*values[0], *(values[-1] if isinstance(values[-1], list) else [HOLE])]
                return ("/" if node.op == "/" else "").join(map(_text, values))[:_LONGEST]
            case Op(op="or" | "??"):
                first = self._fold(node.operands[0], scope)
                return first if first and first != HOLE else self._fold(node.operands[1], scope)
            case Member(name="HOME" | "USERPROFILE"):
                return "~"
            case Call():
                return self._fold_call(node, scope)
        return HOLE

    def _fold_call(self, call: Call, scope: Scope) -> Folded:
        name, callee = self._name(call.callee, scope), call.callee
        if name in _HOME:
            return "~"
        if name in _JOIN | _SAME | _GETENV and call.arguments:
            values = [self._fold(argument, scope) for argument in call.arguments]
            if name in _GETENV:
                return "~" if values[0] == "HOME" else values[1] if values[1:] else HOLE
            return "/".join(map(_text, values)) if name in _JOIN else values[0]
        if isinstance(callee, Member) and callee.name in _SAME_METHODS:
            return self._fold(callee.owner, scope)
        return HOLE


def _is_own(node: Node) -> bool:
    return isinstance(node, Name) and node.id in ("self", "cls", form.THIS, "exports")


def _text(value: Folded) -> str:
    return str(value) if type(value) in (str, int) else HOLE
