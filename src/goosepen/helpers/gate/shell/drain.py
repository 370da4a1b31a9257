"""Once the pen is gone: what it sent last may still be on its way through the gate."""

import time
from collections.abc import Callable, Collection
from typing import Protocol

from goosepen.helpers.gate import limits
from goosepen.helpers.gate.shell.stream import Stream

_FIRST_PAUSE, _LONGEST_PAUSE = 0.0005, 0.05


class Passage(Protocol):
    """A connection through the gate, whichever side made it."""

    @property
    def ends(self) -> tuple[Stream | None, Stream | None]:
        """The pen's and the other, each if it is connected."""

    def serve(self) -> None: ...

    def give_up(self, lost: int, reason: str) -> None:
        """Tell the host that it ends with the gate, and `lost` bytes of the pen's with it."""


def drain(passages: Collection[Passage], pause: Callable[[float], bool]) -> str:
    """Wait while any of these has more to pass on. Returns why what is left will not arrive.

    Each passage's thread removes it when it is done. `pause` returns whether to go on.
    """
    started, seconds = time.monotonic(), _FIRST_PAUSE
    moved: dict[Passage, tuple[tuple[int, int], float]] = {}  # how far each is, and since when

    def is_moving(passage: Passage, now: float) -> bool:
        pen, other = passage.ends
        if pen is None or (other and other.finished):
            return False
        waiting = _waiting(pen, other)
        state = (pen.received, waiting)
        if passage not in moved or moved[passage][0] != state:
            moved[passage] = (state, now)
        patience = limits.STALLED_SECONDS if waiting and other else limits.IDLE_SECONDS
        return now - moved[passage][1] < patience

    while (now := time.monotonic()) - started < limits.DRAIN_SECONDS:
        if not [passage for passage in list(passages) if is_moving(passage, now)]:
            return f"it took nothing for {limits.STALLED_SECONDS:g} s after the command ended"
        if not pause(seconds):
            return "goosepen was told to stop"
        seconds = min(2 * seconds, _LONGEST_PAUSE)
    return f"it was still reading {limits.DRAIN_SECONDS:g} s after the command ended"


def give_up(passages: Collection[Passage], reason: str) -> None:
    """The kernel delivers the rest of a finished stream, and resets the others as the gate ends."""
    for passage in list(passages):
        pen, other = passage.ends
        passage.give_up(_waiting(pen, other) if pen and other and not other.finished else 0, reason)


def _waiting(pen: Stream, other: Stream | None) -> int:
    """At least this many of the pen's bytes have not arrived. Its own socket may hold more."""
    outgoing = other.outgoing if other else 0  # first, so that no moving byte is counted twice
    return outgoing + pen.incoming
