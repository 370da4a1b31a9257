"""Each guarantee, tried for real. A refusal counts only if the same attempt works unconfined."""

import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace

from goosepen.backends.interface import Method
from goosepen.base.errors import Refused
from goosepen.policy.sources import ceiling
from goosepen.tools.doctor.claims import ROUNDS, Claim
from goosepen.tools.doctor.trial import succeeded

HELD, FAILED, UNTESTED, LACKED = "ok", "FAILED", "not tested", "not given"
_READ_OUTSIDE = ("read_note", "write_shown_fifo")  # claims that need a folder to be shown


@dataclass(frozen=True)
class Result:
    name: str
    guarantee: str
    claim: str
    outcome: str
    note: str = ""


def run(method: Method, flags: list[str]) -> list[Result]:
    """`flags` go to every pen. Raises Refused if none can be made."""
    lacks, results = method.lacks(None), []
    rounds = [(each, [c for c in each.claims if _can_be_tried(c)]) for each in ROUNDS]
    if (limit := ceiling()) and limit.read is not None:
        first, claims = rounds[0]
        results = [_result(c, UNTESTED, limit.forbids) for c in claims if c.name in _READ_OUTSIDE]
        kept = tuple(flag for flag in first.flags if not flag.startswith("--allow-read"))
        rounds[0] = (replace(first, flags=kept), [c for c in claims if c.name not in _READ_OUTSIDE])
    try:
        control = succeeded([claim.name for _, claims in rounds for claim in claims], None)
        for each, claims in rounds:
            policy = [f"--sandbox={method.name}", *flags, *each.flags]
            try:
                confined = succeeded([claim.name for claim in claims], policy)
            except Refused:
                if not each.optional:
                    raise
                note = f"{each.flags[0].partition('=')[0]} is refused for this"
                results += [_result(claim, UNTESTED, note) for claim in claims]
            else:
                results += [_judge(c, control[c.name], confined[c.name], lacks) for c in claims]
    except subprocess.TimeoutExpired:
        raise Refused("the probe did not finish") from None
    return results


def _can_be_tried(claim: Claim) -> bool:
    return not claim.linux or sys.platform == "linux"


def _judge(claim: Claim, unconfined: bool, confined: bool, lacks: Mapping[str, str]) -> Result:
    if confined and claim.works:
        return _result(claim, HELD)
    if not confined and not unconfined:
        return _result(claim, UNTESTED, "this machine refuses it outside a pen too")
    if confined == claim.works:
        return _result(claim, HELD)
    return _result(claim, LACKED if claim.guarantee in lacks and not claim.firm else FAILED)


def _result(claim: Claim, outcome: str, note: str = "") -> Result:
    return Result(claim.name, claim.guarantee, claim.words, outcome, note)
