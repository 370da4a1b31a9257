"""From a sibling's host to the session's, which alone has the journal and the user's terminal.

Both ends are goosepen's own processes; no pen holds either.
"""

from __future__ import annotations

import errno
import marshal
import os
import time

from goosepen.helpers.journal.masking import Mask
from goosepen.policy.model import HIDE, PROTECT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from goosepen.policy.model import Policy

    Value = str | int | bool | None

MAX_MESSAGE = 128 * 1024
TELL, TELL_NOW, READY = "tell", "tell now", "ready"  # the kinds that are not for the journal
_LONGEST_TEXT, _MOST_LINES = 4096, 24
# The journal's last `exit` or `failure` is the session's own.
_RENAMED = {"exit": "pen_exit", "failure": "pen_failure"}


class Link:
    def __init__(self, fd: int, label: str, owners: Sequence[int], session: str) -> None:
        self.fd, self.label, self.session = fd, label, session
        self.owners = owners  # the pen ends when any of these processes does
        self._mask = Mask({}, set())

    def begin(self, policy: Policy, command: Sequence[str]) -> Link:
        # The session's host may not know this pen's secrets, so they are masked here.
        self._mask = Mask(policy.given, {secret.name for secret in policy.secrets})
        asked = [r for r in policy.rules.values() if r.origin.startswith(("--", "/"))]
        hosts = "open" if policy.shares_network else " ".join(map(str, policy.hosts or ["closed"]))
        fields: dict[str, str | bool] = {
            "command": " ".join(self._mask.words(command, _LONGEST_TEXT)),
            "paths": ", ".join(
                f"{r.kind} {r.path}" for r in asked if r.kind not in (HIDE, PROTECT)
            ),
            "network": hosts,
            "uses": " ".join(map(str, policy.secrets)),
            "spawn": policy.spawn,
        }
        self.record("pen_policy", fields)
        return self

    def record(self, kind: str, fields: Mapping[str, Value]) -> None:
        clean = {name: self._clean(name, value) for name, value in fields.items()}
        self._send(_RENAMED.get(kind, kind), {"pen": self.label, **clean})

    def tell(self, *lines: str) -> None:
        """Said when the session ends, since the agent has the terminal until then."""
        if lines and self.label.startswith("extension") and self.label not in lines[0]:
            lines = (f"{self.label}: {lines[0]}", *lines[1:])
        self._send(TELL, tuple(self._mask.message(line, 1024) for line in lines[:_MOST_LINES]))

    def tell_now(self, line: str) -> None:
        self._send(TELL_NOW, (self._mask.message(line, 1024),))

    def close(self) -> list[str]:
        return []

    def _clean(self, name: str, value: Value) -> Value:
        mask = {"host": self._mask.host, "text": self._mask.ends}.get(name, self._mask.text)
        return mask(value, _LONGEST_TEXT) if isinstance(value, str) else value

    def _send(self, kind: str, content: tuple[str, ...] | dict[str, Value]) -> None:
        while True:
            try:
                os.write(self.fd, marshal.dumps((kind, content))[:MAX_MESSAGE])
                return
            except OSError as error:
                if error.errno != errno.ENOBUFS:
                    return  # the session's host is gone, and this pen is about to be
            time.sleep(0.01)  # macOS does not wait for room
