"""The calls that wait for the person. One is asked at a time, and silence denies."""

from __future__ import annotations

import _socket
import os
import time

from goosepen.base.errors import reason
from goosepen.base.messages import printable
from goosepen.base.signals import signal
from goosepen.helpers.broker import limits
from goosepen.host.brokers import spawning

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection

    from goosepen.policy.model import Policy

SECONDS = 120
# What a courier says.
ALLOW, DENY, NOBODY = b"allow", b"deny", b"nobody"
DESKTOP = (
    *("DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "XDG_RUNTIME_DIR", "XDG_CURRENT_DESKTOP"),
    *("DBUS_SESSION_BUS_ADDRESS", "HOME", "LANG", "LC_ALL"),
)
_HOW = "to be asked, the user runs `goosepen ask` in another terminal"
_REFUSALS = {ALLOW: "", DENY: "the user said no", NOBODY: f"nobody is there to ask; {_HOW}"}


class Questions:
    def __init__(self, extension: str, policy: Policy, seconds: float = SECONDS) -> None:
        self._extension, self._policy, self._seconds = extension, policy, seconds
        self._waiting: dict[str, tuple[str, str, float]] = {}  # tool, arguments and deadline
        self._courier: tuple[int, _socket.socket] | None = None  # has the first of them

    @property
    def deadline(self) -> float | None:
        return next((deadline for _, _, deadline in self._waiting.values()), None)

    def descriptors(self) -> list[int]:
        return [self._courier[1].fileno()] if self._courier else []

    def add(self, number: str, tool: str, arguments: str) -> None:
        if number in self._waiting or len(self._waiting) >= limits.ASKS:
            raise ValueError("one question too many")
        self._waiting[number] = (tool, arguments, time.monotonic() + self._seconds)

    def withdraw(self, number: str) -> None:
        if number == next(iter(self._waiting), None):
            self._dismiss()
        self._waiting.pop(number, None)

    def answers(self, readable: Collection[int]) -> list[tuple[str, str, str]]:
        """Each with its number, its tool, and why it is denied; that is empty if it is allowed."""
        found = []
        for number, (tool, arguments, deadline) in list(self._waiting.items()):
            if time.monotonic() >= deadline:
                refusal = f"nobody answered in {self._seconds:g} s; {_HOW}"
            elif self._courier is None:
                try:
                    self._send(tool, arguments)
                    break
                except OSError as error:
                    refusal = f"cannot ask the user: {reason(error)}"
            elif self._courier[1].fileno() in readable:
                refusal = _REFUSALS.get(_word(self._courier[1]), f"asking the user failed; {_HOW}")
            else:
                break
            self.withdraw(number)
            found.append((number, tool, refusal))
        return found

    def close(self) -> None:
        self._dismiss()
        self._waiting.clear()

    def _send(self, tool: str, arguments: str) -> None:
        policy, (ours, theirs) = self._policy, _socket.socketpair()
        environment = {name: os.environ[name] for name in DESKTOP if name in os.environ}
        call, fd = f"main({policy.folders.own_state!a})", theirs.fileno()
        try:
            pid = spawning.python("asking.courier", call, environment, fd, fd)
        finally:
            theirs.close()
        self._courier = (pid, ours)
        fields = map(printable, (self._extension, policy.project, tool, arguments))
        ours.sendall("\t".join(fields).encode() + b"\n")

    def _dismiss(self) -> None:
        """With any dialog that it has opened."""
        if self._courier:
            (pid, connection), self._courier = self._courier, None
            try:
                os.killpg(pid, signal.SIGKILL)
            except PermissionError:
                pass  # macOS, if it has already ended
            spawning.end(pid)
            connection.close()


def _word(connection: _socket.socket) -> bytes:
    try:
        return connection.recv(16)
    except OSError:
        return b""
