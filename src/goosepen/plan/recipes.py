"""All that it takes to plan a pen, kept with its plan so that it can be planned again."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from goosepen.base import wire
from goosepen.base.record import Record
from goosepen.policy.plans import PenPlan
from goosepen.policy.sources import Sources

if TYPE_CHECKING:
    from goosepen.policy.allowed import Right


class Recipe(Record):
    sources: Sources

    def plan(self, rights: Sequence[Right]) -> PenPlan:
        """With `rights` added."""
        raise NotImplementedError

    def kept_with(self, plan: PenPlan) -> PenPlan:
        return plan.replace(recipe=wire.dumps(self))
