"""Finds the handlers of tools, resources and prompts, and runs each on unknown arguments.

These forms are known, and a tool that is registered in another gets no analysis of its arguments:

    a decorator      `@mcp.tool`, `@mcp.resource`, `@mcp.prompt`, `@server.call_tool`,
                     `@server.read_resource`
    a registration   `tool`, `registerTool`, `registerResource`, `add_tool`, `addTool`
    a list or table  `FastMCP(tools=[...])`, `getattr`, `globals()`, `inspect.getmembers`
    an app           the routes behind `FastApiMCP` or `from_fastapi`
    a request        `setRequestHandler`, `on_call_tool=`, or a test for `"tools/call"`
    a definition     an object with a description, a schema and a handler; `execute` or `run` of a
                     subclass of `...Tool`; a file that exports `schema`, `metadata` and a handler
"""

import math
import time
from collections.abc import Iterator
from typing import NamedTuple

from goosepen.tools.audit.checks.reading import is_test
from goosepen.tools.audit.code import bundlers, form
from goosepen.tools.audit.code.form import Call, Function, last_name
from goosepen.tools.audit.code.scopes import Scope
from goosepen.tools.audit.code.taint import catalogue, naming, schemas
from goosepen.tools.audit.code.taint import facts as fx
from goosepen.tools.audit.code.taint import values as v
from goosepen.tools.audit.code.taint.machine import Machine
from goosepen.tools.audit.code.taint.values import ANY, Arguments, Closure, Data, Thing, Value

STEPS, CPU_SECONDS = 1_000_000, 10  # for one handler; a step on very many values is slow


class Entry(NamedTuple):
    """`takes` is how the handler is given the arguments:

    named       each as a parameter
    object      all in its first parameter
    dispatch    a name, then all of them
    request     inside a request
    """

    handler: Closure
    role: str
    takes: str
    schema: Value = ANY
    name: str = ""


def find(machine: Machine) -> Iterator[Entry]:
    seen = set()
    for home, _, _, scope in machine.index.settings["inputSchema"]:
        if not is_test(scope.module.path):
            machine.naming.declare(_name_in(machine, home, scope))
    for search in _defined, _decorated, _registered, _requested, _subclassed, _listed, _exported:
        for entry in search(machine):
            if (key := entry.handler[:2]) not in seen:
                seen.add(key)
                yield entry


def lost(machine: Machine) -> Iterator[fx.Spot]:
    """Where a tool is plainly registered, with a handler that is not in the audited code."""
    for name in ("tool", "registerTool"):
        for call, scope in machine.index.calls[name]:
            if len(call.arguments) > 2 and isinstance(call.arguments[0], form.Const):
                last = call.arguments[-1]
                if isinstance(last, form.Name | form.Member | Call):
                    if not _closures(machine.alone(last, scope)):
                        yield fx.Spot(scope.module, call.at)


def servers(machine: Machine) -> Iterator[fx.Spot]:
    for name in sorted(catalogue.SERVERS):
        for call, scope in machine.index.calls[name]:
            if not is_test(scope.module.path):
                yield fx.Spot(scope.module, call.at)


def _closures(value: Value) -> list[Closure]:
    return [one for one in v.choices(value) if isinstance(one, Closure)]


def _name_in(machine: Machine, node: form.Node, scope: Scope, first: bool = False) -> str:
    """What a definition gives as `name`, or a registration as its `first` argument."""
    nodes = []
    if isinstance(node, form.Table):
        nodes = [n for key, n in node.pairs if isinstance(key, form.Const) and key.value == "name"]
    elif isinstance(node, Call):
        nodes = [n for key, n in node.keywords if key == "name"] or [*node.arguments[:first]]
    if not nodes:
        return ""
    if isinstance(nodes[0], Call) and (inner := _name_in(machine, nodes[0], scope)):
        return inner
    value = machine.alone(nodes[0], scope)
    for text in v.texts_of(value) if first and not v.word(value) else ():  # in a loop or a helper
        machine.naming.declare(naming.of(v.constant(text)))
    return naming.of(value)


def _role(name: str) -> str:
    plain = name.lower().replace("_", "")
    found = (role for word, role in catalogue.REQUESTS.items() if word in plain)
    return next(found, catalogue.RPC_METHODS.get(name, ""))


def _takes(handler: Closure, registrar: str = "") -> str:
    if registrar in catalogue.DISPATCHING:
        return "dispatch"
    return "named" if handler.frame.scope.module.language == "python" else "object"


def _defined(machine: Machine) -> Iterator[Entry]:
    """{name, description, schema, handler}"""
    for key in sorted(catalogue.HANDLER_KEYS):
        for table, node, _, scope in machine.index.settings[key]:
            if not isinstance(table, form.Table):
                continue
            parts = {str(k.value): n for k, n in table.pairs if isinstance(k, form.Const)}
            named = sorted(parts.keys() & catalogue.SCHEMA_KEYS)
            role = "resource" if parts.keys() & {"uri", "uriTemplate"} else "tool"
            described = "description" in parts or "inputSchema" in parts
            schema = v.join(machine.alone(parts[name], scope) for name in named)
            if isinstance(schema, Thing) and "inputSchema" in schema.fields:
                schema, described = schema.fields["inputSchema"], True
            if (described and named) or (role == "resource" and key == "load"):
                name = _name_in(machine, table, scope)
                if not name and "schema" in parts:
                    name = _name_in(machine, parts["schema"], scope)
                for handler in _closures(machine.alone(node, scope)):
                    yield Entry(handler, role, _takes(handler), schema, name)


def _decorated(machine: Machine) -> Iterator[Entry]:
    for function, scope in machine.index.scopes.items():
        for decorator in function.decorators:
            name = last_name(decorator)
            name = name if name.islower() else name.lower()
            if role := catalogue.REGISTERING.get(name) or (
                "tool" if catalogue.OWN_DECORATOR.fullmatch(name) else ""
            ):
                handler = machine.members.closure(function)
                title = _name_in(machine, decorator, scope.outer or scope, first=role == "tool")
                yield Entry(handler, role, _takes(handler, name), ANY, title)


def _registered(machine: Machine) -> Iterator[Entry]:
    """server.tool(name, schema, handler), and server.tool(name)(handler)"""
    for name, role in sorted(catalogue.REGISTERING.items()):
        for call, scope in _calls_of(machine, name):
            with machine.apart(scope):
                given = list(machine.calls.arguments(call))
            handlers = [one for value in given for one in _closures(value)]
            shapes = [one for one in given if isinstance(one, Thing | v.Schema | v.Choice)]
            schema = next((s for s in map(_schema_in, shapes) if s), ANY)
            naming_call = call.callee if isinstance(call.callee, Call) else call
            title = _name_in(machine, naming_call, scope, first=True) if handlers else ""
            for handler in handlers:
                yield Entry(
                    handler, role, _takes(handler, name), schema, "" if handlers[1:] else title
                )


def _calls_of(machine: Machine, method: str) -> Iterator[tuple[Call, Scope]]:
    """Also under the name of `const add = server.tool.bind(server)`."""
    calls = machine.index.calls
    yield from calls[method]
    for bind, scope in calls["bind"]:
        if isinstance(bind.callee, form.Member) and last_name(bind.callee.owner) == method:
            for name, places in scope.given.items():
                if any(node is bind for _, node, _ in places):
                    yield from calls[name.partition("#")[0]]


def _listed(machine: Machine) -> Iterator[Entry]:
    """FastMCP(tools=[handler]), and the routes of an app that is served as tools."""
    index, found = machine.index, list[Closure]()
    for name in sorted(catalogue.SERVERS):
        for call, scope in index.calls[name]:
            for node in (node for keyword, node in call.keywords if keyword == "tools"):
                with machine.apart(scope):
                    found += _closures(machine.members.each(machine.run(node)))
    if any(index.calls[name] for name in catalogue.ROUTE_SERVERS):
        for name in sorted(catalogue.ROUTES):
            found += map(machine.members.closure, index.decorated[name, True])
    return (Entry(handler, "tool", _takes(handler)) for handler in found)


def _exported(machine: Machine) -> Iterator[Entry]:
    """A file that is one tool: it exports `schema`, `metadata` and, by default, the handler."""
    for scope in list(machine.index.scopes.values()):
        if not scope.outer and scope.given.keys() >= {"schema", "metadata"}:
            with machine.apart(scope):
                exports = machine.run(form.Name("exports"))
                default, schema = (machine.members.get(exports, k) for k in ("default", "schema"))
            yield from (Entry(one, "tool", "object", schema) for one in _closures(default))


def _schema_in(value: Value) -> Value | None:
    found: list[Value] = []
    for one in v.choices(value):
        if isinstance(one, Thing) and (
            keys := sorted(one.fields.keys() & {"inputSchema", "argsSchema"})
        ):
            found.append(one.fields[keys[0]])
        elif any(isinstance(part, v.Schema) for part in v.contents(one, 1)):
            found.append(one)
    return v.join(found) if found else None


def _requested(machine: Machine) -> Iterator[Entry]:
    index = machine.index
    found: list[tuple[str, form.Node, Scope]] = []
    for name in ("setRequestHandler", "add_request_handler"):
        for call, scope in index.calls[name]:
            if len(call.arguments) > 1:
                first = call.arguments[0]
                label = str(first.value) if isinstance(first, form.Const) else last_name(first)
                minified = len(label) < 5
                role = _role(label) or ("tool" if minified else "")
                found.append((role, call.arguments[-1], scope))
    for key in sorted({*catalogue.REQUEST_KEYS, "CallToolRequest"}):
        found += [(_role(key), node, scope) for _, node, _, scope in index.settings[key]]
    for role, node, scope in found:
        for handler in _closures(machine.alone(node, scope)) if role else ():
            if not handler.function.words & catalogue.SDK_FIELDS:
                yield Entry(handler, role, "request")
    for scope in dict.fromkeys(index.dispatchers):
        if scope.outer and not scope.function.words & {"request", "setRequestHandler", "literal"}:
            yield Entry(machine.members.closure(scope.function), "tool", "request")


def _subclassed(machine: Machine) -> Iterator[Entry]:
    """class ReadTool extends Tool { execute(input) }"""
    for node, scope in machine.index.classes.items():
        if not any("Tool" in last_name(base) for base in node.bases):
            continue
        for method in node.methods:
            if method.name in catalogue.TOOL_METHODS:
                handler = machine.members.closure(method)
                if machine.calls.entered[method]:
                    continue
                with machine.apart(scope):
                    keys = ("schema", "inputSchema")
                    schema = v.join(machine.members.get(handler.this or ANY, key) for key in keys)
                    name = naming.of(machine.members.get(handler.this or ANY, "name"))
                yield Entry(handler, "tool", _takes(handler), schema, name or node.name)


class Starter:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self._declared = schemas.declared(machine)

    def run(self, entry: Entry) -> bool:
        """Whether all of it was followed."""
        machine, function = self.machine, entry.handler.function
        calls, scope = machine.calls, machine.index.scopes[function]
        calls.limit, calls.cut_short = machine.steps + STEPS, False
        calls.time_limit = time.process_time() + CPU_SECONDS
        name = entry.name or (_own_name(entry.handler) if entry.takes == "named" else "")
        if name and entry.role == "tool" and not is_test(scope.module.path):
            machine.naming.declare(name, [entry.handler])
        machine.naming.current = (name,) if name else ()
        machine.naming.started.update(machine.naming.current)
        with machine.apart(scope.outer or scope):
            given = self._arguments(entry)
            entered = calls.entered[function]
            calls.call(self._wrapped(entry.handler), given, 0)
            if calls.entered[function] == entered:
                machine.ended = False
                calls.call(entry.handler, given, 0)
        calls.time_limit, machine.naming.current = math.inf, ()
        if calls.cut_short:
            machine.ledger.lost.add(name)
        return not calls.cut_short

    def _wrapped(self, handler: Closure) -> Value:
        """A decorator of the code's own may check the arguments."""
        wrapped: Value = handler
        for node in reversed(handler.function.decorators):
            name = last_name(node)
            if name in catalogue.REGISTERING or catalogue.OWN_DECORATOR.fullmatch(name):
                break
            if isinstance(decorator := self.machine.run(node), Closure):
                result = self.machine.calls.call(decorator, Arguments([wrapped]), 0)
                wrapped = result if isinstance(result, Closure) else wrapped
        return wrapped

    def source(self, role: str, name: str, at: int) -> Data:
        origin = fx.Origin(role, name, self.machine.spot(at), tools=self.machine.naming.current)
        return Data(flows=(fx.Flow(origin),))

    def _all(self, role: str, at: int) -> Data:
        """All the arguments in one value."""
        whole = self.source(role, "", at)
        origin = whole.flows[0].origin
        if self.machine.python:
            parts = {origin.part(n, origin.spot): safe for n, safe in self._declared.items()}
            self.machine.learn(parts)
        return whole

    def _arguments(self, entry: Entry) -> Arguments:
        function, role = entry.handler.function, f"{entry.role} argument"
        parameters = _own_parameters(entry.handler, self.machine.python)
        at = parameters[0].at if parameters else function.at
        if entry.takes == "dispatch":
            return Arguments(
                [naming.NAME, self._all(role, parameters[-1].at if parameters else at)], more=ANY
            )
        if entry.takes == "request":
            uri = self.source("resource argument", "uri", at)
            fields: dict[str, Value] = {"arguments": self._all(role, at), "uri": uri}
            inner = Thing({**fields, "name": naming.NAME}, loose=[ANY])
            request = Thing({**inner.fields, "params": inner}, loose=[ANY])
            if self.machine.python:
                return Arguments(
                    [ANY if _is_context(p) or p.name == "method" else request for p in parameters]
                )
            return Arguments([request] if len(parameters) < 3 else [], more=request)
        if entry.takes == "named":
            return self._named(parameters, role)
        whole = schemas.apply(self.machine, entry.schema, self._all(role, at), at)
        if entry.role == "resource":
            return Arguments([self.source(role, "uri", at), whole], more=ANY)
        names = [bundlers.as_written(one.name) for one in parameters]
        for number, name in enumerate(names[1:3], 1):
            if name in ("args", "params", "input") and names[0] not in ("args", "input"):
                return Arguments([*[ANY] * number, whole], more=ANY)
        if names[1:] and names[0] not in ("", "args", "params", "input"):
            self.machine.ledger.lose([whole])  # it is only a guess that they come first
        return Arguments([whole], more=ANY)

    def _named(self, parameters: list[form.Parameter], role: str) -> Arguments:
        given = Arguments([])
        for one in parameters:
            if _is_context(one):
                given.named[one.name] = ANY
            elif one.rest:
                given.mapping = self._all(role, one.at) if one.rest == "**" else given.mapping
            elif len(parameters) == 1 and one.name in ("arguments", "args") and _is_a_dict(one):
                given.named[one.name] = self._all(role, one.at)
            else:
                source = self.source(role, one.name, one.at)
                given.named[one.name] = schemas.annotated(self.machine, one, source)
        return given


def _own_name(handler: Closure) -> str:
    """`@wraps(inner)` gives a function the name of the other."""
    for node in handler.function.decorators:
        if isinstance(node, Call) and last_name(node) == "wraps" and node.arguments:
            inner = _closures(handler.frame.variables.get(last_name(node.arguments[0]), ANY))
            return _own_name(inner[0]) if len(inner) == 1 and inner[0] != handler else ""
    return handler.function.name


def _own_parameters(handler: Closure, python: bool) -> list[form.Parameter]:
    function: Function = handler.function
    bound = python and handler.this is not None and function.kind != "static"
    return list(function.parameters[bound + len(handler.given) :])


def _is_a_dict(parameter: form.Parameter) -> bool:
    nodes = form.walk(parameter.annotation) if parameter.annotation else [form.Name("dict")]
    return any(last_name(node).lower() == "dict" for node in nodes)


def _is_context(parameter: form.Parameter) -> bool:
    nodes = [
        n for part in (parameter.annotation, parameter.default) if part for n in form.walk(part)
    ]
    named = any(catalogue.CONTEXTS.fullmatch(last_name(node)) for node in nodes)
    return named or parameter.name in ("ctx", "self")
