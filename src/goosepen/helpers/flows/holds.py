"""Why an action is held, as data that a broker can tell the journal, and in words."""

from collections.abc import Sequence

from goosepen.base import wire
from goosepen.base.record import Record
from goosepen.helpers.flows import core, messages
from goosepen.helpers.flows.calls import Action
from goosepen.helpers.flows.core import Doubt
from goosepen.policy.model import STRICT

# Why it is held, whatever its targets are.
DESTROYS, EVERY_EFFECT, TOO_LARGE = "destroys", "strict", "too large"
GONE = "the flow guard has ended, so no effect is let through. Start the session again"
_SHORTEST_KEY = 20

_OF_A_TARGET = {
    core.MENTIONED: "{target} first appeared in the result of {source}",
    core.BESIDE_TEXT: "{target} came beside a stranger's text in the result of {source}, and more "
    "has been read since",
    core.UNKNOWN: "{target} is not known to come from the user, and {source} has been read",
    core.TOO_MUCH: "{target} may come from {source}, which was too much to keep track of",
}
_OF_THE_ACTION = {
    DESTROYS: "it destroys something, and the result of {source} has been read",
    EVERY_EFFECT: "it has an effect, and --flows is strict",
    TOO_LARGE: "it has more destinations or data than can be examined",
}


class Hold(Record):
    cause: str  # one of the three above, or empty
    source: str  # what was last read from outside
    doubts: tuple[tuple[str, str, str], ...]  # a target, why, and where it came from

    @property
    def can_last(self) -> bool:
        """Whether one yes can stand for later actions that have the same cause."""
        return self.cause != TOO_LARGE

    def reasons(self) -> list[str]:
        found = [_OF_A_TARGET[why].format(target=t, source=s) for t, why, s in self.doubts]
        return found + (
            [_OF_THE_ACTION[self.cause].format(source=self.source)] if self.cause else []
        )


def read(text: str) -> Hold:
    """From a broker, which may have been taken over. Raises ValueError."""
    hold = wire.loads(text)
    try:
        texts = [hold.cause, hold.source, *(part for doubt in hold.doubts for part in doubt)]
        if isinstance(hold, Hold) and all(type(each) is str for each in texts):
            if len(hold.doubts) <= messages.MOST_DOUBTS and hold.reasons():
                return hold
    except (AttributeError, LookupError, TypeError):
        pass
    raise ValueError("not a reason to hold a call")


def needs_verdict(action: Action, mode: str) -> bool:
    return action.is_effect and (
        mode == STRICT or action.destroys or action.is_cut or bool(action.targets)
    )


def of(action: Action, mode: str, last_source: str, doubts: Sequence[Doubt]) -> Hold | None:
    cause = ""
    if last_source and (action.is_cut or len(doubts) > messages.MOST_DOUBTS):
        cause = TOO_LARGE
    elif last_source and action.destroys:
        cause = DESTROYS
    elif mode == STRICT:
        cause = EVERY_EFFECT
    shown = doubts[: messages.MOST_DOUBTS]
    named = tuple(dict.fromkeys((_as_written(action, d.claim), d.why, d.source) for d in shown))
    return Hold(cause, last_source, named) if cause or named else None


def _as_written(action: Action, number: int) -> str:
    """With its capitals, by which the journal tells a key that it must mask."""
    text = action.targets[number].text
    if len(text) < _SHORTEST_KEY or "@" in text:
        return text
    at = action.text.encode("ascii", "replace").lower().find(text.encode(errors="replace"))
    return action.text[at : at + len(text)] if at >= 0 else text
