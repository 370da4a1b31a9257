"""One connection from the user's machine to a port that the pen publishes."""

import socket
import threading
from collections.abc import Callable, Sequence

from goosepen.helpers.gate.refusal import Failure
from goosepen.helpers.gate.shell import dial, endings
from goosepen.helpers.gate.shell.control import Control
from goosepen.helpers.gate.shell.flows import tunnel
from goosepen.helpers.gate.shell.stream import Stream


class Call:
    """`make` gives a socket of the pen's network."""

    def __init__(
        self,
        control: Control,
        addresses: Sequence[str],
        port: int,
        make: Callable[[socket.AddressFamily], socket.socket],
        client: Stream,
    ) -> None:
        self._control, self._port, self._make, self._client = control, port, make, client
        self._addresses = addresses
        self._server: Stream | None = None
        self._told, self._telling = False, threading.Lock()

    @property
    def ends(self) -> tuple[Stream | None, Stream | None]:
        return self._server, self._client

    def serve(self) -> None:
        client, port = self._client, self._port
        try:
            server, _ = dial.connect(self._addresses, port, self._make)
        except Failure as failure:
            self._control.tell("unreached", port=port, reason=f"in the pen: {failure.reason}")
            return
        self._server, reason = server, None
        with server.socket:
            self._control.tell("published", port=port)
            try:
                tunnel(client, server)
            except OSError as error:
                reason = endings.describe(error, server, client, "the client")
                client.reset()
                server.reset()
            finally:
                self._tell_closed(reason)

    def give_up(self, lost: int, reason: str) -> None:
        if lost:
            self._control.tell("cut", port=self._port, lost=lost, reason=reason)
        self._tell_closed(None if self._client.finished else endings.WITH_THE_PEN)

    def _tell_closed(self, reason: str | None) -> None:
        with self._telling:
            if self._server and not self._told:
                self._told, sent, received = True, self._client.sent, self._client.received
                self._control.tell(
                    "closed", port=self._port, sent=sent, received=received, reason=reason
                )
