"""What a broker or a masker gives up before it reads a byte, by platform."""

from __future__ import annotations

import sys

from goosepen.base.files import close_all_but

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable


def withdraw(name: bytes, host: int, kept: Iterable[int]) -> None:
    """Close all but `kept`, end with the parent `host`, and be unreadable to other programs."""
    close_all_but(kept, first=0)
    if sys.platform == "darwin":
        from goosepen.backends.seatbelt import confinement as own

        own.withdraw()
        return
    if sys.platform != "linux":
        raise OSError(f"it cannot be confined on {sys.platform}")
    from goosepen.host.brokers import linux

    linux.withdraw(name, host)


def confine(memory: int) -> None:
    """After `withdraw`, with one thread. It can then map `memory` more bytes than it has now."""
    if sys.platform == "darwin":  # where its memory is not limited
        from goosepen.backends.seatbelt import confinement as own

        own.confine_to_descriptors()
        return
    from goosepen.host.brokers import linux

    linux.confine(memory)


def give_back_memory() -> None:
    """What large messages took, and the C library would keep for the next."""
    if sys.platform == "linux":
        from goosepen.host.brokers import linux

        linux.give_back_memory()
