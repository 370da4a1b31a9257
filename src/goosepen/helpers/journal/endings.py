"""What the user is told about how a pen ended."""

from __future__ import annotations

import errno
import os
import signal
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from goosepen.base.messages import quoted
from goosepen.base.record import Record
from goosepen.helpers.journal.interface import Report
from goosepen.policy import values
from goosepen.policy.model import CONTAINERS, Limits, Policy
from goosepen.policy.plans import Outcome
from goosepen.policy.toolchains import find_program

if TYPE_CHECKING:
    from goosepen.helpers.denials import Denials

# How a client stops a server, and what a server dies of when its client has gone.
_STOPS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGPIPE)
_GIT_FAILED, _SSH_FAILED = 128, 255


class Advice(Record):
    """For an extension, whose rights are in its manifest and not in flags."""

    name: str
    program: str = ""
    if_missing: str = ""  # why its program may not be found
    if_failed: tuple[str, ...] = ()  # what it has, and how to grant more; empty for a relay
    known_as: str = ""  # to `goosepen allow`, if `ext add` would not find it

    def granting(self, flags: str) -> str:
        """The command that gives it these rights from now on."""
        if self.known_as:
            return f"goosepen allow --always --extension {quoted(self.known_as)} {flags}"
        return f"goosepen ext add {self.name} {flags}"

    def refused_host(self, host: str) -> str:
        mend = self.granting(f"--allow-host {quoted(host)}")
        return f"extension {self.name}: was refused {host}; to allow it: {mend}"


def messages(
    report: Report, outcome: Outcome, ran: bool, denials: Denials | None
) -> Iterator[Sequence[str]]:
    advice, policy = report.advice, report.policy
    if advice:
        if outcome.failure:
            yield [
                f"extension {advice.name}: {'ended' if ran else 'not started'}: {outcome.failure}"
            ]
        elif policy and (lines := _of_extension(advice, outcome, policy.limits)):
            yield [f"extension {advice.name}: {lines[0]}", *lines[1:]]
        if denials and ran:
            from goosepen.helpers.denials import manifests

            first, *more = manifests.summary(denials)
            yield [f"extension {advice.name}: {first}", *more]
        return
    if denials and ran:
        yield denials.summary()
    if outcome.failure and report.label and ran:
        yield [f"{report.label}: {outcome.failure}"]
    elif policy and report.explains and outcome.not_started:
        yield [_why_not_started(policy, report.command[0], outcome.not_started)]
    elif policy and report.explains and outcome.out_of_time:
        yield [f"ended the pen at its time limit of {policy.limits.timeout:g} s (--timeout)"]
    elif policy and report.explains and not policy.role and ran and outcome.code > 0:
        yield from _what_it_lacked(policy, " ".join(report.command), outcome.code, bool(denials))


def _what_it_lacked(policy: Policy, command: str, code: int, traced: bool) -> Iterator[list[str]]:
    """Guesses, since goosepen does not see the output. A test that simply fails gets none."""
    needs_key = code in (_GIT_FAILED, _SSH_FAILED)
    if not (policy.removed or needs_key):
        return
    from goosepen.helpers.denials import offers

    for grant in offers.agents_worth_naming(policy, command, None) if needs_key else ():
        yield [f"your keys are hidden from the pen; if it needs one, pass {grant}"]
    names = offers.removed_worth_naming(policy, command, "")
    if traced and not names:
        names = offers.removed_worth_naming(policy, command, " ".join(policy.removed))
    if names:
        flags = " ".join(f"--allow-env {quoted(name)}" for name in names)
        them = "it" if len(names) == 1 else "them"
        yield [f"the pen did not get {', '.join(names)}; if the command needs {them}, pass {flags}"]


def _of_extension(advice: Advice, outcome: Outcome, limits: Limits) -> list[str]:
    if outcome.not_started == errno.ENOENT:
        return [advice.if_missing]
    if outcome.not_started:
        return [f"cannot run {advice.program}: {os.strerror(outcome.not_started)}"]
    if outcome.out_of_time:
        return [f"was ended at its time limit of {limits.timeout:g} s (process.timeout)"]
    if outcome.code == 0 or outcome.status - 128 in _STOPS:
        return []
    how = f"failed with status {outcome.code}"
    if outcome.code < 0:
        how = f"was ended by signal {-outcome.code} ({signal.strsignal(-outcome.code)})"
    if outcome.code == -signal.SIGKILL:  # no missing right ends a process so
        memory = limits.memory
        limit = f", or it passed {values.show_size(memory)} (process.memory)" if memory else ""
        return [f"{how}: something killed it{limit}"]
    if not advice.if_failed:
        return [f"its relay {how}"]
    return [f"{how}. If its pen is the cause, it may need more than this:", *advice.if_failed]


def _why_not_started(policy: Policy, name: str, number: int) -> str:
    if number != errno.ENOENT:
        return f"{name}: cannot run it: {os.strerror(number)}"
    if policy.method in CONTAINERS:
        return f"{name}: command not found in the image {policy.image}, or its interpreter is not"
    outside = find_program(name, policy.environment, policy.folder)
    if outside is None:
        return f"{name}: command not found"
    from goosepen.helpers.denials.offers import why_not_offered
    from goosepen.policy import verdict

    found = verdict.on(outside, policy)
    if found.read:
        return f"{name}: its interpreter is missing, or out of the pen's sight (see --allow-read)"
    offered = [flag for flag in found.allow if not why_not_offered(flag, found.path, policy)]
    fix = f"; pass {offered[0]} {quoted(found.path)}" if offered else ""
    return f"{name}: {found.path} is out of the pen's sight ({found.origin}){fix}"
