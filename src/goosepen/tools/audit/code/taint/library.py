"""The functions and methods that the audited code does not define."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from goosepen.tools.audit.code.imports import dotted
from goosepen.tools.audit.code.taint import catalogue, containers, guards, schemas
from goosepen.tools.audit.code.taint import facts as fx
from goosepen.tools.audit.code.taint import values as v
from goosepen.tools.audit.code.taint.facts import Flow
from goosepen.tools.audit.code.taint.operators import (
    attribute,
    derived,
    formatted,
    join_path,
    named,
    sliced,
)
from goosepen.tools.audit.code.taint.values import (
    ANY,
    Arguments,
    Closure,
    Data,
    Row,
    Site,
    Thing,
    Value,
)

if TYPE_CHECKING:
    from goosepen.tools.audit.code.taint.machine import Machine

_PLAIN_WORD = fx.SHELL | fx.SQL | fx.CODE | fx.PATH
_NO_QUOTES = str.maketrans("", "", "'\"")
_COMPOSED = "psycopg.sql.SQL()"


def blend(given: Arguments) -> Data:
    """The result of something unknown, which may hold what it was given."""
    return v.viewed(Row(list(given)), "changed")


# Functions


def function(machine: Machine, site: Site) -> Value:
    name, given = site.name, site.given
    if machine.sinks.check(site, None):
        _call_back(machine, given, ANY)
        return _opened(name, given)
    if (known := _known(machine, site)) is not None:
        return known
    if not catalogue.HARMLESS.match(name):
        machine.ledger.lose(given)
    if results := _call_back(machine, given, ANY):
        return v.join(results)
    functions = [one for one in given if any(isinstance(f, Closure) for f in v.choices(one))]
    if len(functions) == 1 and not v.is_live(functions[0]):
        return functions[0]  # a wrapper
    last = name.rpartition(".")[2]
    if "()" not in name and not last[:1].isupper() and not catalogue.OPAQUE.match(name):
        if (result := derived(Row(list(given)), site.at)).flows:
            return result
    if name.endswith(("BytesIO", "StringIO")):  # a file, and not the name of one
        return v.viewed(given[0], None, fx.PATH)
    if name == "httpx.Request":
        return given.named.get("url", given[1])
    if name.endswith("sql.SQL"):  # its `format` quotes what it is given
        return Data(flows=v.flows_of(given[0]), name=_COMPOSED)
    return named(f"{name}()") if name else ANY


def _opened(name: str, given: Arguments) -> Data:
    """Whoever chooses a file also chooses the objects that are loaded from it."""
    if name == "open" and v.flows_of(given[0]):
        return v.viewed(given[0], "changed", fx.ALL & ~fx.BYTES)
    return named(f"{name}()") if name else ANY


def _known(machine: Machine, site: Site) -> Value | None:
    name, given, at = site.name, site.given, site.at
    first, last = given[0], name.rpartition(".")[2]
    if name in catalogue.PARSERS:
        machine.learn(guards.proves(first, fx.ALL).yes)
    if (made := containers.function(machine, site)) is not None:
        return made
    if name in catalogue.CONVERSIONS:
        return _convert(machine, site)
    if name in catalogue.PATH_JOINS:
        return join_path(machine, name, given.listed, at)
    if name in catalogue.GETENV:
        default = given.listed[1] if given.listed[1:] else given.named.get("default", v.NONE)
        return default._replace(soft=True) if isinstance(default, Data) else default
    if name in catalogue.EXITS:
        machine.ended = True
    elif name in catalogue.PREDICATES:
        return guards.proves(first, fx.ALL)
    elif name in catalogue.CONTAINING:
        return guards.proves(first, fx.PATH)
    elif name in catalogue.PRIVATE_LIBRARIES:
        guards.screen_host(machine, first, at)
        return ANY
    elif name in catalogue.DECODERS:
        return Data(flows=tuple(map(_decoded, v.flows_of(v.seal(first, machine.facts)))))
    elif name in catalogue.LOOKUPS or f"*.{last}" in catalogue.LOOKUPS:
        guards.screen(machine, first, at, fx.LOOKED_UP)
        _call_back(machine, given, v.viewed(first, "host"))
        return v.viewed(first, "host")
    elif last == "promisify" or name == "functools.wraps()":
        return first
    elif name.startswith("zod") and (schema := schemas.create(last, given)):
        return schema
    match name:
        case "bool" | "Boolean":
            return guards.negate(guards.negate(first))
        case "isinstance":
            types = [one for one in v.contents(given[1]) if isinstance(one, Data)]
            harmless = types and all(one.name in catalogue.HARMLESS_TYPES for one in types)
            return guards.has_type(first, "int" if harmless else "".join(t.name for t in types))
        case "os.path.isabs" | "path.isAbsolute":
            return guards.proves(first, no=fx.NO_ROOT)
        case "os.path.relpath" | "path.relative":
            return v.viewed(first if machine.python else given[1], "relative")
        case "os.path.commonprefix":
            guards.starts(machine, v.as_text(first), ANY, at)
            return ANY
        case "ipaddress.ip_network" | "ipaddress.IPv4Network" | "typing.cast":
            return given[1] if last == "cast" else first
        case "urllib.parse.urljoin":
            return _resolve_url(given[1], first)
        case "pydantic.Field" if given.named.get("default", first) == v.constant(False):
            return v.constant(False, soft=True)
        case "compile":
            return v.as_text(first)
        case "json.loads" | "JSON.parse" | "yaml.safe_load" | "ast.literal_eval":
            return Data(flows=tuple(f._replace(before="") for f in v.flows_of(first)))
        case "re.compile" | "RegExp":
            found = guards.patterns_in(first)
            return v.join(one._replace(flags=v.word(given[1])) for one in found)
        case "re.match" | "re.fullmatch" | "re.search" | "re.sub" | "re.findall":
            rest = replace(site, name=last, given=Arguments(given.listed[1:]))
            return _of_pattern(machine, v.join(guards.patterns_in(first)), rest)
        case "functools.partial" if isinstance(first, Closure) and not given.named:
            return first._replace(given=(*first.given, *given.listed[1:]))
        case "functools.partial":
            machine.calls.call(first, replace(given, listed=given.listed[1:]), at)
            return first
        case "super":
            return machine.members.this(above=True) if machine.python else ANY
        case "Promise":
            resolved = Row([])
            machine.calls.call(first, Arguments([resolved, ANY]), at)
            machine.ended = False
            return v.join(resolved.items)
    return None


def _decoded(flow: Flow) -> Flow:
    """No earlier test holds of it, but for one that lets only plain words through."""
    if flow.safe & _PLAIN_WORD == _PLAIN_WORD:
        return flow
    old = flow.origin
    new = fx.Origin(old.role, old.name, old.spot, None, old.depth + 1, old.size, encoded=old)
    view = "whole" if flow.view == "changed" else flow.view
    return Flow(old.parts.setdefault("%", new), flow.before, view, 0, flow.trail)


def _convert(machine: Machine, site: Site) -> Value:
    view, safe = catalogue.CONVERSIONS[site.name]
    given = site.given
    first = given.listed[0] if given.listed else given.named.get("url", given[0])
    if view is None:
        return first if not isinstance(first, Data) or not first.name else ANY
    if view == "url" and len(given.listed) > 1 and not machine.python:
        first = _resolve_url(first, given[1])
    if view == "common" and (flows := v.flows_of(first)):
        safe = fx.NO_DOTS if all(flow.view == "resolved" for flow in flows) else 0
    if site.name.endswith(("dumps", "stringify")) and isinstance(first, Data):
        for flow in (flow for flow in first.flows if flow.origin.name):
            why = "JSON's quotes, inside which a shell still runs `$(...)`"
            guards.doubt(machine, flow, fx.SHELL, site.at, why)
    if site.name.endswith("dirname"):
        return v.viewed(first, None)
    if "realpath" in site.name or "abspath" in site.name:
        safe |= fx.OPTION
    if site.name == "urllib.parse.quote":  # it leaves slashes alone unless it is told otherwise
        kept = given.named.get("safe", given[1])
        safe |= fx.PATH if v.is_constant(kept) and "/" not in v.word(kept) else 0
    made = v.viewed(first, view, safe)
    if view == "pieces":
        return made._replace(
            flows=tuple(f._replace(safe=fx.of_a_piece(f.safe)) for f in made.flows)
        )
    if safe == fx.SHELL_BARE:  # the quotes in what is quoted no longer count
        flows = tuple(f._replace(before=f.before.translate(_NO_QUOTES)) for f in made.flows)
        return made._replace(flows=flows)
    return made


def _resolve_url(reference: Value, base: Value) -> Data:
    """A reference that starts with the argument, or with a slash and then it, can name a host."""
    flows = [
        flow._replace(before="") if flow.before == "/" else flow for flow in v.flows_of(reference)
    ]
    return Data(flows=v.distinct([*flows, *v.flows_of(base)]))


def _call_back(machine: Machine, given: Arguments, value: Value) -> list[Value]:
    """Runs the functions that something unknown is given, as `to_thread(f, x)` would."""
    results = []
    for number, one in enumerate([*given.listed, *given.named.values()]):
        after = given.listed[number + 1 :] if machine.python else []
        name = one.name if isinstance(one, Data) else ""
        if after and (name in catalogue.SINKS or name in catalogue.LOOKUPS):
            results.append(function(machine, Site(name, replace(given, listed=after), 0)))
        if not isinstance(one, Closure):
            continue
        passed = Arguments(after, dict(given.named), value, given.mapping)
        if not machine.python and v.is_live(rest := Row(given.listed[number + 1 :])):
            passed.more = v.join(rest.items)  # in some place, as by `page.evaluate(f, x)`
        if isinstance(packed := given.named.get("args"), Row):
            passed.listed = packed.items
        if one.frame.live or any(map(v.is_live, passed)):
            facts = machine.facts
            results.append(machine.calls.call(one, passed, one.function.at))
            machine.facts, machine.ended = machine.facts if after else facts, False
    return results


# Methods


def method(machine: Machine, owner: Value, site: Site) -> Value:
    name, given = site.name, site.given
    if isinstance(owner, v.Schema):
        return schemas.method(machine, owner, site)
    if isinstance(owner, v.Pattern):
        return _of_pattern(machine, owner, site)
    if name in ("then", "catch", "finally") and not machine.python:
        result = machine.calls.call(
            given[0], Arguments([owner if name == "then" else ANY]), site.at
        )
        machine.ended = False
        return result if name == "then" else owner
    if name in ("call", "apply", "bind") and not machine.python:
        if isinstance(owner, Closure) or (
            isinstance(owner, Data) and owner.name in catalogue.SINKS
        ):
            return _indirect(machine, owner, site)
    if (made := schemas.of_model(machine, owner, site)) is not None:
        return made
    if (made := containers.method(machine, owner, site)) is not None:
        return made
    data = owner if isinstance(owner, Data) else ANY
    if isinstance(owner, Thing) and owner.kind and owner.kind.foreign:
        if (made := machine.calls.by_name(site)) is not None:  # of a subclass, or a mixin
            return made
        data = named(f"{owner.kind.foreign[0]}()")
    full = replace(site, name=dotted(data.name or "?", name))
    is_module = data.name and not data.name.endswith(")") and not data.flows
    if full.name in catalogue.SINKS or (is_module and name not in _ON_ANY_TEXT):
        return function(machine, full)
    if is_module and (made := _known(machine, full)) is not None:
        return made
    if not data.name and not data.flows and name not in _ON_ANY_TEXT:
        if (made := machine.calls.by_name(site)) is not None:
            return made
    if machine.sinks.check(full, data):
        _call_back(machine, given, ANY)
        return named(f"{full.name}()") if data.name else ANY
    if (made := _of_text(machine, data, site)) is not None:
        return made
    if not data.name and (made := schemas.create(name, given) if site.receiver == "z" else None):
        return made
    if data.name:
        return function(machine, full)
    machine.ledger.lose([owner, *given])
    changed = derived(data, site.at)
    return v.join(_call_back(machine, given, changed) or [changed])


_ON_ANY_TEXT = {"format", "join", "replace", "includes", "has", "joinpath"}


def _indirect(machine: Machine, function: Value, site: Site) -> Value:
    given, rest = site.given, site.given.listed[1:]
    if isinstance(function, Closure) and isinstance(given[0], Thing):
        function = function._replace(this=given[0])
    if site.name == "bind":
        return function._replace(given=tuple(rest)) if isinstance(function, Closure) else function
    if site.name == "apply":
        rest = containers.chain(machine, [given[1]]).items
    return machine.calls.call(function, Arguments(rest, more=given.more), site.at)


def _of_pattern(machine: Machine, pattern: Value, site: Site) -> Value:
    if site.name == "sub":
        subject = v.as_text(site.given[1])
        return guards.replaced(machine, subject, pattern, site.given[0], True, site.at)
    how = site.name if site.name in ("match", "fullmatch") else "search"
    result = guards.matches(machine, pattern, site.given[0], how, site.at)
    return result._replace(flows=()) if site.name == "test" else result


def _of_text(machine: Machine, data: Data, site: Site) -> Value | None:
    name, given, at = site.name, site.given, site.at
    first = given[0]
    if data.name == _COMPOSED:
        return data
    if name in catalogue.SAME_TEXT:
        if v.word(data) and name in ("lower", "toLowerCase"):
            return v.constant(v.word(data).lower(), data.soft)
        if name == "lstrip" and v.word(first):
            return v.viewed(data, None, fx.OPTION if "-" in v.word(first) else 0)
        return data if not data.name or name == "copy" else ANY
    if name in catalogue.HARMLESS_IF:
        return guards.proves(data, fx.ALL)
    if name in catalogue.SQL_QUOTING:
        return v.viewed(first, "changed", fx.SQL)
    match name:
        case "startswith" | "startsWith":
            return guards.starts(machine, data, first, at)
        case "endswith" | "endsWith":
            return guards.ends(machine, data, first, at)
        case "includes" | "has" | "hasOwnProperty":
            return guards.within(machine, first, data, at)
        case "indexOf" | "find":
            return guards.within(machine, first, data, at)._replace(name="index")
        case "match" if not machine.python:
            return guards.matches(machine, first, data, "search", at)
        case "replace" | "replaceAll":
            every = machine.python or name == "replaceAll"
            return guards.replaced(machine, data, first, given[1], every, at)
        case "format":
            return formatted(machine, data, given, at)
        case "join":
            items, separator = (first, data) if machine.python else (data, first)
            return containers.joined(machine, items, separator, at)
        case "concat" | "substitute" | "safe_substitute" | "format_map":
            return v.concatenate([data, *given], machine.spot(at, "is put into a longer text"))
        case "split" | "rsplit" | "splitlines" | "partition" | "rpartition":
            safe = fx.NO_ROOT if v.word(first) == "/" else 0
            flows = [
                f._replace(view="pieces", safe=fx.of_a_piece(f.safe) & ~fx.NO_ROOT | safe)
                if f.view != "host"
                else f
                for f in data.flows
            ]
            return Data(data.texts if flows else ANY.texts, tuple(flows))
        case "slice" | "substring" | "substr" | "removeprefix":
            return sliced(data, first, at)
        case "charAt":
            return attribute(machine, data, "0", at)
        case "at" | "pop" | "shift" if data.flows:
            return attribute(machine, data, "0" if name == "shift" else str(at), at)
        case "joinpath":
            return join_path(machine, "", [data, *given.listed], at)
        case "resolve" if machine.python:
            return v.viewed(data, "resolved", fx.OPTION)
        case "is_absolute":
            return guards.proves(data, no=fx.NO_ROOT)
        case "is_relative_to":
            return guards.inside(machine, data, first, at)
        case "relative_to":
            machine.learn(guards.inside(machine, data, first, at).yes)
            return v.seal(data, machine.facts)
        case "exists" | "is_file" | "is_dir" | "stat" | "hexdigest" | "count" | "isoformat":
            return ANY
        case "parse" | "parseAsync" | "validate" | "model_validate" if v.is_live(first):
            return first
        case "safeParse" | "safeParseAsync":
            return Thing({"data": first, "success": ANY})
    return None
