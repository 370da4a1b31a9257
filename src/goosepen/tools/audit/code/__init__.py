"""Finds faults in Python, JavaScript and TypeScript without running them, and with no I/O.

parsing, python, javascript, bundlers   source -> form, the intermediate form
scopes, survey                          the variables of a function; what the code mentions
taint/                                  follows each tool's arguments through the code
plain                                   the faults that need no taint
rules, faults, weighing                 each kind of fault; the search for all; which count less
"""

import gc
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from goosepen.tools.audit.code.form import Module
from goosepen.tools.audit.code.lowering import GaveUp
from goosepen.tools.audit.code.parsing import MAX_BYTES, grammar_of, parse
from goosepen.tools.audit.code.survey import Survey
from goosepen.tools.audit.findings import Finding, Handlers, NotExamined, Progress, Tool

__all__ = ["MAX_BYTES", "Analysis", "analyse", "grammar_of"]

_FRAMES = 20_000


@dataclass
class Analysis:
    findings: list[Finding]
    not_examined: list[NotExamined]
    modules: list[Module]
    survey: Survey
    handlers: Handlers
    tools: list[Tool]


def analyse(
    files: Mapping[str, bytes], deadline: float, progress: Progress = lambda path: None
) -> Analysis:
    """Files that are not source code are passed over. The deadline is by `time.monotonic()`."""
    from goosepen.tools.audit.code import faults  # slow, and only the audit's pen needs it

    modules, skipped = [], []
    with _room():
        for path, source in sorted(files.items()):
            if not (grammar := grammar_of(path, source)):
                continue
            progress(path)
            try:
                if time.monotonic() > deadline:
                    raise GaveUp("out of time")
                module, error_line = parse(path, source, grammar, deadline)
            except GaveUp as reason:
                skipped.append(NotExamined(path, str(reason)))
                continue
            modules.append(module)
            if error_line:
                reason_text = f"syntax error at line {error_line}: examined only in part"
                skipped.append(NotExamined(path, reason_text))
        progress("")
        survey = Survey(modules)
        results = list(faults.find(modules, survey, deadline, progress))
    findings = [one for one in results if isinstance(one, Finding)]
    skipped += [one for one in results if isinstance(one, NotExamined)]
    handlers = next(one for one in results if isinstance(one, Handlers))
    tools = [one for one in results if isinstance(one, Tool)]
    return Analysis(findings, skipped, modules, survey, handlers, tools)


@contextmanager
def _room() -> Iterator[None]:
    """Trees are deep, and the collector would go through their millions of nodes many times."""
    frames, thresholds = sys.getrecursionlimit(), gc.get_threshold()
    sys.setrecursionlimit(max(frames, _FRAMES))
    gc.set_threshold(200_000, 20, 100)
    try:
        yield
    finally:
        sys.setrecursionlimit(frames)
        gc.set_threshold(*thresholds)
