"""The search for every fault in a set of modules."""

from collections.abc import Iterator, Sequence

from goosepen.tools.audit.code import plain, weighing
from goosepen.tools.audit.code.form import Module
from goosepen.tools.audit.code.lowering import GaveUp
from goosepen.tools.audit.code.survey import Survey
from goosepen.tools.audit.code.taint import entries
from goosepen.tools.audit.code.taint.index import Index
from goosepen.tools.audit.code.taint.machine import Machine
from goosepen.tools.audit.findings import Finding, Handlers, NotExamined, Progress, Tool

_SMALL = 100_000  # steps, below which the handlers are worth a second run


def find(
    modules: Sequence[Module], survey: Survey, deadline: float, progress: Progress
) -> Iterator[Finding | NotExamined | Handlers | Tool]:
    machine = Machine(Index(modules), deadline)
    others: list[Finding] = []
    handlers: list[entries.Entry] = []
    try:
        yield from dict.fromkeys(_follow(machine, handlers, progress))
        if not handlers:
            yield from _without_tools(machine)
        libraries = weighing.Libraries(one.handler.frame.scope.module.path for one in handlers)
        others += map(libraries.weigh, plain.tls(machine, survey))
        others += map(libraries.weigh, plain.dynamic(machine, survey))
        others += plain.urls(machine, survey, bool(handlers), libraries)
    except GaveUp as reason:
        yield NotExamined(".", f"{reason} while data was followed")
    except RecursionError:
        yield NotExamined(".", "the code is nested too deep for its data to be followed")
    yield Handlers(len(handlers))
    found = list(dict.fromkeys([*machine.ledger.findings(), *others]))
    yield from sorted(found, key=lambda one: (one.place.path, one.place.line, one.place.column))
    yield from machine.ledger.inventory()


def _without_tools(machine: Machine) -> Iterator[NotExamined]:
    for spot in entries.servers(machine):
        line = spot.module.place(spot.at).line
        yield NotExamined(spot.module.path, f"no tool of the server at line {line} was found")


def _follow(
    machine: Machine, handlers: list[entries.Entry], progress: Progress
) -> Iterator[NotExamined]:
    starter = entries.Starter(machine)

    def run(entry: entries.Entry) -> Iterator[NotExamined]:
        module = entry.handler.frame.scope.module
        progress(module.path)
        if not starter.run(entry):
            line = module.place(entry.handler.function.at).line
            reason = f"the handler at line {line} calls too much to follow to the end"
            yield NotExamined(module.path, reason)
        progress("")

    again = 0
    for entry in entries.find(machine):
        kept = machine.members.kept
        yield from run(entry)
        handlers.append(entry)
        again = len(handlers) if machine.members.kept > kept else again
    for spot in entries.lost(machine):
        line = spot.module.place(spot.at).line
        yield NotExamined(spot.module.path, f"the handler of the tool at line {line} was not found")
    machine.calls.forget()
    for entry in handlers[:again] if machine.steps < _SMALL else ():
        yield from run(entry)  # one tool may use what another has stored
