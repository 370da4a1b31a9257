"""The faults that need no tool's argument."""

from collections.abc import Container, Iterator
from dataclasses import replace
from functools import cache

from goosepen.tools.audit.checks.reading import is_test
from goosepen.tools.audit.code import form
from goosepen.tools.audit.code.form import HOLE, Module
from goosepen.tools.audit.code.rules import RULES
from goosepen.tools.audit.code.scopes import Scope
from goosepen.tools.audit.code.survey import Invocation, Survey
from goosepen.tools.audit.code.taint import catalogue
from goosepen.tools.audit.code.taint import facts as fx
from goosepen.tools.audit.code.taint import values as v
from goosepen.tools.audit.code.taint.entries import STEPS
from goosepen.tools.audit.code.taint.machine import Machine
from goosepen.tools.audit.findings import Finding, Right, Severity

_EVALUATING = catalogue.names("eval exec")
_COMPILING = catalogue.names("Function vm.{runInContext,runInNewContext,runInThisContext,Script}")
_UNPICKLING = catalogue.names("{pickle,dill,cloudpickle,marshal}.load{,s} yaml.unsafe_load")
_UNVERIFIED = "ssl._create_unverified_context"
_BUNDLE = 200_000  # bytes, from which a file is mostly other people's libraries


def _finding(
    rule: str, severity: Severity, message: str, module: Module, at: int, right: Right
) -> Finding:
    cause = (
        "the checks are off" if rule == "tls-off" else ""
    )  # often in many places, by one setting
    severity = "low" if is_test(module.path) else severity
    cwe, fix = RULES[rule]
    return Finding(rule, severity, cwe, message, module.place(at), fix, right, cause=cause)


def tls(machine: Machine, survey: Survey) -> Iterator[Finding]:
    conditional = cache(_conditional)
    for name in sorted(catalogue.TLS_SWITCHES):
        for home, node, at, scope in machine.index.settings[name]:
            if not _is_about_tls(name, home, scope):
                continue
            value = machine.alone(node, scope)
            if isinstance(node, form.Op) and node.op == "??" and not v.is_constant(value):
                value = machine.alone(node.operands[1], scope)  # the default
                value = value._replace(soft=True) if isinstance(value, v.Data) else value
            if isinstance(value, v.Data) and _is_off(name, value):
                uses = machine.index.calls.get((scope.owner or scope.function).name, [])
                optional = home in conditional(scope.function) or (
                    bool(uses and scope.outer and not value.soft)
                    and all(call in conditional(where.function) for call, where in uses)
                )
                when = " on some condition" if optional else " by default" if value.soft else ""
                message = f"`{name}` turns the checks of TLS certificates off{when}."
                severity: Severity = "low" if optional else "medium"
                yield _finding("tls-off", severity, message, scope.module, at, "network")
    for module, at in _unverified(survey):
        message = "It makes a TLS context that checks no certificate."
        yield _finding("tls-off", "medium", message, module, at, "network")


def _unverified(survey: Survey) -> Iterator[tuple[Module, int]]:
    yield from ((call.module, call.node.at) for call in survey.calls() if call.name == _UNVERIFIED)
    for mention, _ in survey.settings({"_create_default_https_context"}):
        if "unverified" in mention.place.snippet:
            yield mention.module, mention.at


def _is_about_tls(name: str, home: form.Node, scope: Scope) -> bool:
    if name == "ssl":  # elsewhere it means no TLS at all
        called = form.last_name(home) if isinstance(home, form.Call) else ""
        return called in catalogue.CLIENT_METHODS or called == "TCPConnector"
    if name == "verify":
        return scope.module.language == "python" and form.last_name(home) != "decode"
    return True


def _is_off(name: str, value: v.Data) -> bool:
    if name in ("verify_mode", "cert_reqs"):
        return value.name.endswith("CERT_NONE") or v.word(value) == "CERT_NONE"
    if name.isupper():
        return value.texts in (("0",), (0,))
    wanted = name.startswith(("ignore", "tlsAllow"))
    return len(value.texts) == 1 and value.texts[0] is wanted


def _conditional(function: form.Function) -> set[form.Node]:
    """The calls, objects and assignments in it that stand under a test."""
    found: set[form.Node] = set()
    pending: list[tuple[form.Node, bool]] = [(node, False) for node in function.body]
    while pending:
        node, under = pending.pop()
        if under and isinstance(node, form.Call | form.Table | form.Assign):
            found.add(node)
        if not isinstance(node, form.Function):
            tests = isinstance(node, form.If) and not _is_main(node.test)
            tests |= isinstance(node, form.Op) and node.op in ("if", "and")
            pending += [(part, under or tests) for part in form.children(node)]
    return found


def _is_main(test: form.Node) -> bool:
    return any(form.last_name(node) == "__name__" for node in form.children(test))


def dynamic(machine: Machine, survey: Survey) -> Iterator[Finding]:
    """Calls that would be faults if an argument reached them by a way that was not followed."""
    reported = {(module, at) for module, at, _ in machine.ledger.faults} | machine.sinks.constant
    for call in survey.calls():
        module, at = call.module, call.node.at
        if (module, at) in reported or not call.node.arguments:
            continue
        if call.name in _EVALUATING | _COMPILING and _is_dynamic(call, -(call.name == "Function")):
            if call.name != "exec" or module.language == "python":
                checked = (module, at) in machine.sinks.reached or len(module.source) > _BUNDLE
                severity: Severity = "medium" if call.name in _EVALUATING and not checked else "low"
                message = f"`{call.name}` runs code that is made at run time."
                yield _finding("dynamic-code", severity, message, module, at, "code")
        elif (module, at) in machine.sinks.reached:
            continue
        elif call.name in _UNPICKLING:
            message = f"`{call.name}` runs any code that is in its input."
            yield _finding("dynamic-deserialisation", "low", message, module, at, "code")
        elif _uses_a_shell(call) and _is_dynamic(call, 0):
            message = "A shell runs a command that is made at run time."
            yield _finding("dynamic-command", "low", message, module, at, "spawn")


def _is_dynamic(call: Invocation, number: int) -> bool:
    text = call.arguments[number]
    return isinstance(text, str) and HOLE in text


def _kinds(call: Invocation) -> set[str]:
    return {sink.kind for sink in catalogue.SINKS.get(call.name, ())}


def _uses_a_shell(call: Invocation) -> bool:
    kinds = _kinds(call)
    return "shell" in kinds or ("argv" in kinds and call.keywords.get("shell") is True)


def urls(
    machine: Machine, survey: Survey, has_handlers: bool, libraries: Container[str]
) -> Iterator[Finding]:
    """Functions that no tool reaches, and that request whatever URL they are given."""
    sinks, ledger, functions = machine.sinks, machine.ledger, dict[form.Function, None]()
    for call in survey.calls():
        given = call.node.arguments or call.node.keywords
        if (
            given
            and _kinds(call) & {"url", "any url"}
            and (call.module, call.node.at) not in sinks.reached
        ):
            if call.module.path not in libraries:  # whose very job that may be
                functions[call.function] = None
    reported = {module.place(at) for module, at, rule in ledger.faults if rule == "ssrf"}
    for function in functions:
        scope = machine.index.scopes[function]
        if not function.name or not scope.outer or (has_handlers and scope.outer.outer):
            continue
        known, ledger.faults = ledger.faults, {}
        try:
            _run_on_parameters(machine, scope)
            found = [one for one in ledger.findings() if one.rule == "ssrf"]
        finally:
            ledger.faults = known
        exposed = not has_handlers and len(scope.module.source) <= _BUNDLE
        for one in found:
            if one.place not in reported and one.severity != "low":
                severity: Severity = "medium" if exposed else "low"
                yield replace(one, rule="unchecked-url", severity=severity, cause="")


def _run_on_parameters(machine: Machine, scope: Scope) -> None:
    handler = machine.members.closure(scope.function)
    bound = scope.module.language == "python" and handler.this and scope.function.kind != "static"
    given: list[v.Value] = []
    with machine.apart(scope):
        for number, one in list(enumerate(scope.function.parameters))[bool(bound) :]:
            passed = v.texts_of(machine.callers.passed_to(scope, number))
            fixed = passed and not any(text.startswith(HOLE) for text in passed)
            called = machine.callers.of(scope)
            origin = fx.Origin("parameter", one.name, machine.spot(one.at))
            given.append(v.ANY if fixed and called else v.Data(flows=(fx.Flow(origin),)))
        machine.calls.limit = machine.steps + STEPS // 100
        machine.calls.call(handler, v.Arguments(given), 0)
