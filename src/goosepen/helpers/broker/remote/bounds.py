"""Every bound on what the relay holds and how long it waits."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from goosepen.helpers.broker import limits

MESSAGE_BYTES = limits.MESSAGE_BYTES
ARRIVING_BYTES = 2 * MESSAGE_BYTES  # of all unfinished messages together
VALUES = limits.VALUES
ERROR_BYTES = 64 << 10  # of the body of an HTTP error
IN_FLIGHT = 128  # each has a connection and up to two threads
TOLD_AT_ONCE = 64  # notifications and responses; beyond that the client waits
STACK_BYTES = 2 << 20  # a thread's stack counts towards the memory limit
REMEMBERED = limits.TOOLS  # tools with mirrored parameters; subscriptions
PAGES = limits.PAGES
REDIRECTS = 5
RESUMPTIONS = 5  # in a row that bring nothing

# In seconds.
CONNECTING = 45.0  # the gate gives up sooner, and says why
BRIEF = 60.0  # for an answer that takes no work: to a handshake or a notification
SILENCE = 3600.0  # for any other; a client that tires sooner cancels
IDLE = 4.0  # common servers close a connection after 5, and a POST is never sent twice
RETRY, SOONEST_RETRY, LATEST_RETRY = 1.0, 0.05, 300.0
LAST_ANSWERS = 10.0  # once the client has closed stdin
FAREWELL = 2.0


class Failure(Exception):
    """Says in plain words what went wrong. It never quotes the URL's path or query."""


class Room:
    """Counts the bytes of messages that are still arriving."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._used = 0

    @contextmanager
    def share(self) -> Iterator[Callable[[int], None]]:
        """Gives a function with which one stream says how much it now holds."""
        held = 0

        def hold(size: int) -> None:
            nonlocal held
            if size > MESSAGE_BYTES:
                raise Failure(f"sent a message of more than {MESSAGE_BYTES >> 20} MiB")
            with self._lock:
                if size > held and self._used + size - held > ARRIVING_BYTES:
                    raise Failure(f"sent more than {ARRIVING_BYTES >> 20} MiB at once")
                self._used += size - held
            held = size

        try:
            yield hold
        finally:
            hold(0)
