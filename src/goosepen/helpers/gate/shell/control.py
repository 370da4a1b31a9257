"""The gate's line to the journal. If that stops reading, connections wait: none goes untold."""

import socket
import threading

from goosepen.helpers.gate import wire
from goosepen.policy.hosts import Target


class Control:
    def __init__(self, host: socket.socket) -> None:
        self.socket = host
        self._telling = threading.Lock()

    def tell(self, kind: str, target: Target | None = None, **fields: str | int | None) -> None:
        if target:
            fields = {"host": target.host, "port": target.port, **fields}
        line = wire.encode(kind, **fields)
        with self._telling:
            self.socket.sendall(line)

    def receive(self) -> bool:
        """When the socket is readable. Returns whether the journal waits for a drain."""
        return self.socket.recv(1) == wire.DRAIN
