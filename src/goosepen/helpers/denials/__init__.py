"""Explains what a traced pen was refused: what, by which rule, and the flag that would allow it.

denial    one explanation
offers    which grants may be suggested at all
files     refusals of paths, told from failures that the command would have had anyway
calls     refusals of system calls and of the network
places    which path a flag should name
summary   many refusals in a few lines
"""

from goosepen.backends import events
from goosepen.helpers.denials import calls, summary
from goosepen.helpers.denials.denial import Denial
from goosepen.helpers.denials.files import Judge
from goosepen.policy.model import Policy

MAX_REFUSALS = 2000


class Denials:
    def __init__(self, policy: Policy) -> None:
        self.policy, self._judge = policy, Judge(policy)
        self._refusals: dict[tuple[str, str], Denial] = {}
        self.gaps: dict[str, None] = {}  # the reasons why there may have been more

    def add(self, text: str) -> dict[str, str | int] | None:
        """Takes a report from the tracer. Returns the journal's record of a new refusal."""
        refusal = self.explain(events.decode(text))
        return refusal.record() if refusal and self.keep(refusal) else None

    def explain(self, event: events.Event) -> Denial | None:
        if event.action == events.LOST:
            self.gaps[event.subject] = None
            return None
        if event.action in calls.ACTIONS:
            return calls.explain(event, self.policy)
        return self._judge.explain(event) if event.subject.startswith("/") else None

    def keep(self, refusal: Denial) -> bool:
        """Add it to the summary. Returns whether it is new there."""
        if (key := (refusal.what, refusal.subject)) in self._refusals:
            return False
        if len(self._refusals) >= MAX_REFUSALS:
            self.gaps[f"only the first {MAX_REFUSALS} refusals are kept"] = None
            return False
        self._refusals[key] = refusal
        return True

    @property
    def refusals(self) -> list[Denial]:
        return list(self._refusals.values())

    def listing(self) -> list[str]:
        return summary.lines(self._refusals.values(), self._judge.offers)

    def summary(self) -> list[str]:
        listing = self.listing()
        if listing:
            first = "the pen refused to:"
        elif self.policy.hosts is None:
            first = "the trace saw nothing refused"
        else:  # the gate's refusals are out of its sight
            first = "the trace saw no file or system call refused"
        return [first, *listing, *(f"the trace is incomplete: {gap}" for gap in self.gaps)]
