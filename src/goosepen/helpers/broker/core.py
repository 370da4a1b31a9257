"""What `shell` needs of a protocol. A core takes bytes and leaves bytes, and does no I/O."""

from __future__ import annotations

from typing import TYPE_CHECKING

from goosepen.helpers.broker import wire

if TYPE_CHECKING:
    from goosepen.helpers.broker.canonical import LargeLine

    Messages = list[bytes | LargeLine]


class Core:
    """Each method appends whole messages to the four lists, which the shell empties."""

    def __init__(self) -> None:
        self.to_client: Messages = []
        self.to_server: Messages = []
        self.to_journal: Messages = []
        self.to_guard: Messages = []  # the flow guard
        self.holding = 0  # messages that are yet to be passed on, though their sender has ended
        self.paused = False  # the client is not read until the new server has been greeted
        self.finished = False  # read no more: the shell writes what is left, and returns
        self.alarm: float | None = None  # seconds after which the shell is to call `woken`

    def from_client(self, data: bytes) -> None:
        raise NotImplementedError

    def from_server(self, data: bytes) -> None:
        raise NotImplementedError

    def from_journal(self, kind: str, fields: wire.Fields) -> None:
        """One of `wire.FROM_JOURNAL`. A core that never asks gets none."""

    def from_guard(self, data: bytes) -> None:
        """No bytes means that it has ended."""

    def client_ended(self) -> None:
        """The shell closes the server's input once that is written and nothing is held."""

    def server_ended(self) -> None:
        self.finished = True

    def is_idle(self) -> bool:
        """Whether the server has answered all that it was asked."""
        return True

    def renew(self) -> bool:
        """A new server waits. If the old one is done with, take that up and return True."""
        return False

    def woken(self) -> None:
        """The time of `alarm` has passed, and `alarm` is None again."""

    def tell(self, kind: str, /, **fields: str | int) -> None:
        """One of `wire.FROM_BROKER`."""
        self.to_journal.append(wire.encode(kind, **fields))
