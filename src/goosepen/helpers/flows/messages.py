"""What is said to the guard, and what it answers. Apart from a tool's name, all are numbers."""

from collections.abc import Sequence
from typing import Any

from goosepen.base import wire
from goosepen.helpers.flows.calls import Action
from goosepen.helpers.flows.core import RULES, Claim, Doubt, Guard
from goosepen.helpers.flows.readings import MIXED, TRUSTED, Reading, packed, unpacked

READ, JUDGE, VERDICT = "read", "judge", "verdict"
TRUST, LINE = "trust", "line"  # only from the journal; a line comes with a broker's socket
LONGEST = 16 << 20  # bytes
MOST_DOUBTS = 8  # that one question shows; with more, the call counts as too large
_LONGEST_NAME = 100


def read(tool: str, reading: Reading, *, informs: bool = True) -> bytes:
    digests = packed(reading.mentions), packed(reading.fields)
    return wire.frame(READ, tool[:_LONGEST_NAME], reading.kind, *digests, reading.is_cut, informs)


def judge(number: str, action: Action) -> bytes:
    return wire.frame(JUDGE, number, [target.claim for target in action.targets])


def verdict(values: Sequence[Any]) -> tuple[str, str, list[Doubt]]:
    """Its number, what was last read from outside, and the doubts."""
    number, last_source, doubts = values
    return number, last_source, [Doubt(*doubt) for doubt in doubts]


class Line:
    """The guard's side of one line. Raises ValueError, TypeError or LookupError at bad input."""

    def __init__(self, guard: Guard, prefix: str, *, may_vouch: bool) -> None:
        self._guard, self._prefix, self._may_vouch = guard, prefix, may_vouch

    def read(self, values: Sequence[Any]) -> None:
        tool, kind, mentions, fields, is_cut, informs = values
        kind = MIXED if kind == TRUSTED and not self._may_vouch else kind
        reading = Reading(kind, unpacked(mentions), unpacked(fields), bool(is_cut))
        source = self._prefix + tool[:_LONGEST_NAME]
        self._guard.read(source, reading, informs=bool(informs), is_extension=bool(self._prefix))

    def judge(self, values: Sequence[Any]) -> bytes:
        number, listed = values
        claims = [Claim(*claim) for claim in listed]
        if any(claim.rule not in RULES for claim in claims):
            raise ValueError("no such rule")
        doubts = self._guard.judge(claims)[: MOST_DOUBTS + 1]
        return wire.frame(VERDICT, number[:20], self._guard.last_source, doubts)
