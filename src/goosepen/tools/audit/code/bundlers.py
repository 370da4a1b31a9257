"""Turns the idioms of compilers and bundlers back into what was written."""

from goosepen.tools.audit.code.form import (
    Call,
    Const,
    Function,
    Import,
    Jump,
    Member,
    Name,
    Node,
    Table,
    last_name,
)

_REQUIRE = {"require", "import", "__require", "__non_webpack_require__"}
_INTEROP = {
    *("__toESM", "__toCommonJS", "__importDefault", "__importStar", "getDefaultExportFromCjs"),
    *("_interopRequireDefault", "_interopRequireWildcard", "_interopDefault", "_interopNamespace"),
    *("_interopDefaultLegacy", "_interopNamespaceDefault", "__name"),
}
_MERGE = {"__assign", "__spreadValues", "__spreadProps", "_extends", "_objectSpread"}
_ASYNC = {"__awaiter", "__async"}
# Under a minified name, `require` is known by what it is given.
_NODE_MODULES = {"child_process", "fs/promises", "fs", "vm", "os", "util"}


def as_written(name: str) -> str:
    """A bundler keeps names apart by numbering them, as in `params2` and `params$1`."""
    return name.rstrip("$0123456789")


def export_all(origin: Node) -> Node:
    return _merge([Name("exports"), origin], 0)


def _merge(objects: list[Node], at: int) -> Node:
    return Call(Member(Name("Object"), Const("assign")), objects, (), at)


def plain(call: Call) -> Node:
    arguments = call.arguments
    if not arguments:
        return call
    name, first, last = as_written(last_name(call.callee)), arguments[0], arguments[-1]
    if len(arguments) == 1 and isinstance(first, Const) and isinstance(first.value, str):
        module = first.value.removeprefix("node:")
        minified = isinstance(call.callee, Name) and len(name) < 4 and module in _NODE_MODULES
        created = isinstance(call.callee, Call) and "createRequire" in name
        if name in _REQUIRE or minified or created or (module != first.value and module.isalpha()):
            return Import(module)
    if name in _INTEROP:
        return first
    if isinstance(first, Import) and isinstance(call.callee, Name) and len(name) < 4:
        if all(isinstance(argument, Const) for argument in arguments[1:]):
            return first
    if name == "__exportStar":
        return export_all(first)
    if name in _MERGE:
        return _merge(list(arguments), call.at)
    if name in _ASYNC and isinstance(last, Function):
        last.kind = "arrow"
        return Call(last, (), (), call.at)
    if len(arguments) == 2 and isinstance(first, Name) and isinstance(last, Table):
        getters = [value for _, value in last.pairs if isinstance(value, Function)]
        if len(getters) == len(last.pairs) and all(map(_returns_a_variable, getters)):
            for getter in getters:  # __export(exports, {name: () => variable})
                getter.kind = "getter"
            return Call(Member(Name("Object"), Const("assign")), arguments, (), call.at)
    return call


def _returns_a_variable(function: Function) -> bool:
    match function.body:
        case [Jump(kind="return", value=Name() | Member())]:
            return not function.parameters
    return False
