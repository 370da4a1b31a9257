"""What zod's schemas, Python's annotations and JSON Schema prove about an argument."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from goosepen.tools.audit.code import form
from goosepen.tools.audit.code.form import Call, Member, Node, Op, last_name
from goosepen.tools.audit.code.taint import catalogue, guards, patterns
from goosepen.tools.audit.code.taint import facts as fx
from goosepen.tools.audit.code.taint import values as v
from goosepen.tools.audit.code.taint.values import (
    ANY,
    Arguments,
    Data,
    Kind,
    Row,
    Schema,
    Site,
    Thing,
    Value,
)

if TYPE_CHECKING:
    from goosepen.tools.audit.code.taint.machine import Machine

_DEEPEST = 4
_CLOSED = catalogue.names(
    "number int boolean bigint enum nativeEnum literal date datetime uuid cuid ulid null undefined"
)
_OPEN = catalogue.names("string any unknown record custom lazy url email")
_OBJECTS = catalogue.names("object strictObject looseObject")
_CLOSED_TYPES = catalogue.HARMLESS_TYPES | catalogue.names(
    "Literal None StrictInt StrictBool PositiveInt NonNegativeInt PositiveFloat conint confloat"
)
_LISTS = catalogue.names("list List Sequence set Set tuple Tuple Iterable")
_PLAIN_TYPES = catalogue.names("str bytes dict Dict object Any Path") | _LISTS | _CLOSED_TYPES
_VALIDATORS = catalogue.names("field_validator validator")


# zod


def create(name: str, given: Arguments) -> Schema | None:
    if name in _CLOSED:
        return Schema(fx.ALL)
    if name in _OBJECTS:
        return Schema(shape=given[0])
    if name == "array":
        return Schema(each=given[0])
    if name in ("optional", "nullable", "preprocess"):
        return Schema(either=(given[name == "preprocess"],))
    if name in ("union", "discriminatedUnion") and isinstance(row := given[name != "union"], Row):
        return Schema(either=tuple(row.items))
    return Schema(fx.OPTION if name == "url" else 0) if name in _OPEN else None


def of_namespace(machine: Machine, owner: Value, site: Site) -> Schema | None:
    """zod, where a bundler has copied it in."""
    if isinstance(owner, Thing) and all(
        name in owner.fields or name in owner.later for name in ("string", "object", "enum")
    ):
        return create(site.name, site.given) or Schema()
    return None


def bundled(call: Call, given: Arguments) -> Schema | None:
    """zod's functions, where a bundler has left each on its own, or its classes if renamed."""
    name = last_name(call).strip("_$0123456789").removesuffix("Type")
    if call.new and len(name) < 4 and isinstance(first := given[0], Thing):
        name = v.word(first.fields.get("type", ANY))
        given = Arguments([first.fields.get("shape") or first.fields.get("element") or ANY])
    if name in ("string", "number", "boolean", "enum", "object", "array"):
        return None if any(map(v.is_live, given)) else create(name, given)
    return None


def method(machine: Machine, schema: Schema, site: Site) -> Value:
    name, first = site.name, site.given[0]
    if name in ("parse", "parseAsync"):
        return apply(machine, schema, first, site.at)
    if name in ("safeParse", "safeParseAsync"):
        return Thing({"data": apply(machine, schema, first, site.at), "success": ANY})
    if name in _CLOSED or name == "url":
        return replace(schema, safe=schema.safe | (fx.OPTION if name == "url" else fx.ALL))
    if name in ("regex", "startsWith", "refine", "transform", "pipe"):
        return replace(schema, steps=(*schema.steps, (name, first)))
    if name in ("extend", "merge", "and"):
        more = first.shape if isinstance(first, Schema) else first
        return replace(schema, shape=_merged(machine, schema.shape, more))
    if name == "array":
        return Schema(each=schema)
    return Schema(either=(schema, first)) if name == "or" else schema


def _merged(machine: Machine, *shapes: Value | None) -> Thing:
    thing = Thing()
    for shape in filter(None, shapes):
        machine.members.spread(thing, shape)
    return thing


def apply(machine: Machine, schema: Value, value: Value, at: int, depth: int = 0) -> Value:
    """The value, once it has passed the schema. A plain object of schemas is one too."""
    if depth > _DEEPEST or not v.is_live(value):
        return value
    if isinstance(schema, v.Choice):
        return _any_of(machine, schema.among, value, at, depth)
    if isinstance(schema, Thing):
        return _shaped(machine, schema, value, at, depth)
    if not isinstance(schema, Schema):
        return value
    if schema.either:
        value = _any_of(machine, list(schema.either), value, at, depth + 1)
    elif schema.shape:
        value = apply(machine, schema.shape, value, at, depth)
    elif schema.each:
        value = _listed(apply(machine, schema.each, machine.members.each(value), at, depth + 1))
    value = _marked(value, schema.safe)
    for name, step in schema.steps:
        if name == "regex":
            value = _passing(value, guards.matches(machine, step, value, "search", at))
        elif name == "startsWith":
            value = _passing(value, guards.starts(machine, value, step, at))
        elif name == "pipe":
            value = apply(machine, step, value, at, depth + 1)
        elif isinstance(step, v.Closure):
            result = machine.calls.call(step, Arguments([value], more=ANY), at)
            machine.ended = False
            value = _passing(value, result) if name == "refine" else result
    return value


def _any_of(machine: Machine, schemas: list[Value], value: Value, at: int, depth: int) -> Value:
    """Of several objects, only those that have a field speak for it."""
    results = [apply(machine, one, value, at, depth) for one in schemas if not v.is_constant(one)]
    things = [one for one in results if isinstance(one, Thing) and one is not value]
    if not things:
        return v.join(results or [value])
    names = dict.fromkeys(name for thing in things for name in thing.fields)
    fields = {n: v.join(t.fields[n] for t in things if n in t.fields) for n in names}
    return Thing(fields, spread=[value])


def _shaped(machine: Machine, shape: Thing, value: Value, at: int, depth: int) -> Value:
    fields = {
        name: apply(machine, inner, machine.members.get(value, name), at, depth + 1)
        for name, inner in list(shape.fields.items())
        if any(isinstance(one, Schema) for one in v.choices(inner))
    }
    whole = len(fields) == len(shape.fields) and not shape.spread
    return Thing(fields, spread=[] if whole else [value]) if fields else value


def _listed(item: Value) -> Value:
    return item if isinstance(item, Data) else Row([item], exact=False)


def _marked(value: Value, safe: int) -> Value:
    return v.viewed(value, None, safe) if safe and isinstance(value, Data) else value


def _passing(value: Value, test: Value) -> Value:
    facts = v.outcomes(test)[0] or fx.NO_FACTS
    if isinstance(value, Thing):
        return replace(value, fields={k: v.seal(one, facts) for k, one in value.fields.items()})
    return v.seal(value, facts)


# Python


def _arguments(node: Member) -> list[Node]:
    return list(node.key.items) if isinstance(node.key, form.Items) else [node.key]


def _options(node: Node) -> list[Node]:
    """The types of a union, less None."""
    if isinstance(node, Op) and node.op == "|":
        return [one for part in node.operands for one in _options(part)]
    if (
        isinstance(node, Member)
        and not node.name
        and last_name(node.owner) in ("Optional", "Union")
    ):
        return [one for part in _arguments(node) for one in _options(part)]
    return [] if isinstance(node, form.Const) and node.value is None else [node]


def instance(machine: Machine, annotation: Node) -> Value:
    found: list[Value] = []
    for node in _options(annotation):
        if isinstance(node, form.Const):
            node = form.Name(str(node.value))  # noqa: PLW2901 - a type named before it is defined
        for one in v.choices(machine.run(node)) if last_name(node) not in _PLAIN_TYPES else ():
            if isinstance(one, Kind):
                found.append(one.sample)
            elif isinstance(one, Data) and "." in one.name and not one.name.startswith("typing"):
                found.append(Data(name=f"{one.name}()"))
    return v.join(found)


def is_enum(kind: Kind) -> bool:
    return any(base.endswith("Enum") for base in kind.foreign)


def annotated(machine: Machine, one: form.Parameter, value: Value, depth: int = 0) -> Value:
    """The value, once pydantic has checked it against a parameter or a field."""
    if one.annotation:
        value = _typed(machine, one.annotation, value, one.at, depth)
    return _constrained(machine, one.default, value, one.at)


def _typed(machine: Machine, annotation: Node, value: Value, at: int, depth: int) -> Value:
    options = _options(annotation)
    if depth > _DEEPEST or not options:
        return value
    if len(options) > 1:
        return v.join([_typed(machine, one, value, at, depth + 1) for one in options])
    node = options[0]
    generic = isinstance(node, Member) and (not node.name or last_name(node.owner) == "Literal")
    inner = _arguments(node) if isinstance(node, Member) and generic else []
    name = last_name(node.owner if isinstance(node, Member) and generic else node)
    if name in _CLOSED_TYPES:
        return _marked(value, fx.ALL)
    if name == "Annotated" and inner:
        value = _typed(machine, inner[0], value, at, depth)
        for extra in inner[1:]:
            value = _constrained(machine, extra, value, at)
        return value
    if name in _LISTS and inner:
        return _listed(_typed(machine, inner[0], machine.members.each(value), at, depth + 1))
    if name.endswith("Url"):
        return v.viewed(value, "url", fx.OPTION | (fx.SCHEME if "Http" in name else 0))
    if name in _PLAIN_TYPES or isinstance(node, Call):
        return _constrained(machine, node, v.viewed(value, "path") if name == "Path" else value, at)
    if isinstance(kind := machine.run(node), Kind):
        if is_enum(kind):
            return _marked(value, fx.ALL)
        return fill(machine, Thing(kind=kind), Arguments([], mapping=value), at, depth + 1)
    for _, alias, scope in machine.frame.scope.declaring(name).given.get(name, [])[:1]:
        if isinstance(alias, Member) and isinstance(alias.owner, form.Import):
            module = machine.index.imports.find(alias.owner.module, scope.module)
            if not module:
                break
            scope, alias = machine.index.scopes[module.top], form.Name(alias.name)  # noqa: PLW2901
        with machine.apart(scope):
            return _typed(machine, alias, value, at, depth + 1)
    return value


def _constrained(machine: Machine, node: Node | None, value: Value, at: int) -> Value:
    if not isinstance(node, Call):
        return value
    for keyword, pattern in node.keywords:
        if keyword in ("pattern", "regex"):
            value = _passing(
                value, guards.matches(machine, machine.run(pattern), value, "search", at)
            )
    if last_name(node) in ("AfterValidator", "BeforeValidator") and node.arguments:
        value = _validated(machine, machine.run(node.arguments[0]), value, at)
    return value


def _validated(machine: Machine, validator: Value, value: Value, at: int) -> Value:
    result = machine.calls.call(validator, Arguments([value], more=ANY), at)
    machine.ended = False
    return result if v.is_live(result) else v.seal(value, machine.facts)


def fill(machine: Machine, thing: Thing, given: Arguments, at: int, depth: int = 0) -> Thing:
    """A dataclass or a model, made from its fields."""
    assert thing.kind
    checked = any(base.endswith("BaseModel") for base in thing.kind.foreign)
    fields = [(one, kind) for kind in thing.kind.lineage[::-1] for one in kind.node.fields]
    thing.fields.update(given.named)
    for number, (one, kind) in enumerate(pair for pair in fields if pair[0].annotation):
        value = given.listed[number] if given.listed[number:] else given.named.get(one.name)
        if value is None and given.mapping:
            value = machine.members.get(given.mapping, one.name)
        if value is not None:
            with machine.apart(kind.scope):
                thing.fields[one.name] = annotated(machine, one, value, depth) if checked else value
    thing.spread += [given.mapping] if given.mapping and not fields else []
    for function in (f for kind in thing.kind.lineage for f in kind.node.methods):
        bound = machine.members.closure(function)._replace(this=thing)
        marks = {last_name(node): node for node in function.decorators}
        for node in (marks[name] for name in marks.keys() & _VALIDATORS):
            listed = node.arguments if isinstance(node, Call) else ()
            for key in {str(n.value) for n in listed if isinstance(n, form.Const)} & {
                *thing.fields
            }:
                thing.fields[key] = _validated(machine, bound, thing.fields[key], at)
        if function.name.endswith(("post_init", "post_init__")) or "model_validator" in marks:
            machine.calls.call(bound, Arguments([], more=ANY), at)
            machine.ended = False
    return thing


def of_model(machine: Machine, owner: Value, site: Site) -> Value | None:
    if isinstance(owner, Kind) and site.name in ("model_validate", "parse_obj"):
        return fill(machine, Thing(kind=owner), Arguments([], mapping=site.given[0]), site.at)
    return None


# JSON Schema


def declared(machine: Machine) -> dict[str, int]:
    """What every JSON Schema in the Python code says of a property of each name.

    Python's SDK checks arguments against these; JavaScript's does not.
    """
    found: dict[str, int] = {}
    for _, table, _, scope in machine.index.settings["properties"]:
        if scope.module.language != "python" or not isinstance(table, form.Table):
            continue
        for key, node in table.pairs:
            if isinstance(key, form.Const):
                name = str(key.value)
                found[name] = found.get(name, fx.ALL) & _property(machine.alone(node, scope))
    return {name: safe for name, safe in found.items() if safe}


def _property(schema: Value) -> int:
    fields = schema.fields if isinstance(schema, Thing) else {}
    if "enum" in fields or v.word(fields.get("type", ANY)) in catalogue.HARMLESS_TYPES:
        return fx.ALL
    if source := v.word(fields.get("pattern", ANY)):
        return patterns.if_matched(v.Pattern(source), False, False)
    return _property(fields["items"]) if fields.get("items", schema) is not schema else 0
