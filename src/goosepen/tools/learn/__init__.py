"""Runs a command in a traced pen, and works out the smallest policy for what it did.

rehearsal   the pen that it runs in
notebook    what it did there, and what it was refused
consent     asking the user about hosts and sockets
paths       from the files that it used to a few grants
proposal    the whole policy
formats     as flags, settings or a manifest
destination where it is written
advice      what to tell the user beside it
"""

import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from goosepen.base.errors import Refused
from goosepen.helpers.denials.calls import HOST
from goosepen.helpers.denials.denial import Grant
from goosepen.helpers.journal.interface import Report
from goosepen.monitor import session
from goosepen.plan import pens
from goosepen.policy.model import Policy
from goosepen.policy.plans import Outcome
from goosepen.policy.resolve import resolve
from goosepen.policy.sources import Sources
from goosepen.tools.learn import rehearsal
from goosepen.tools.learn.consent import Terminal
from goosepen.tools.learn.notebook import Notebook

MAX_RUNS = 10


def watch(sources: Sources, command: Sequence[str]) -> tuple[Notebook, Outcome]:
    """Run it, and again each time that the user allows it more and wants it run again."""
    if sys.platform == "darwin":
        raise Refused("`goosepen learn` needs the linux method, which macOS does not have")
    notebook, terminal = Notebook(), Terminal.find()
    for runs_left in reversed(range(MAX_RUNS)):
        policy = resolve(sources, command)
        pen = rehearsal.policy_for(policy)
        notebook.begin(policy, pen)
        with _signals_put_back():
            outcome = _run(pen, command, notebook)
        if terminal is None or not (allowed := terminal.choose(notebook.undecided())):
            break
        notebook.allow(allowed)
        if not runs_left or not terminal.wants_another_run():
            break
        sources = _with(sources, allowed)
    return notebook, outcome


def _run(policy: Policy, command: Sequence[str], notebook: Notebook) -> Outcome:
    def listener(kind: str, value: Any) -> None:
        if kind == "traced":
            notebook.traced(value)
        else:
            notebook.at_gate(kind, value)

    report = Report("", command=tuple(command))
    outcome = session.run(lambda new: pens.alone(new, policy, report), listener=listener)
    if outcome.failure:
        raise Refused(outcome.failure)
    return outcome


def _with(sources: Sources, grants: Sequence[Grant]) -> Sources:
    """As if the user had typed these flags too."""
    typed, *others = sources.layers
    hosts = (*(typed.options.hosts or ()), *(g.value for g in grants if g.flag == HOST))
    sockets = (*typed.options.sockets, *(g.value for g in grants if g.flag != HOST))
    options = typed.options.replace(hosts=hosts or None, sockets=sockets)
    return sources.replace(layers=(typed.replace(options=options), *others))


@contextmanager
def _signals_put_back() -> Iterator[None]:
    """A session takes them over, and Ctrl-C must work at the questions after it."""
    before = {number: signal.getsignal(number) for number in signal.valid_signals()}
    try:
        yield
    finally:
        signal.set_wakeup_fd(-1)
        for number, handler in before.items():
            if handler is not None and signal.getsignal(number) != handler:
                signal.signal(number, handler)
