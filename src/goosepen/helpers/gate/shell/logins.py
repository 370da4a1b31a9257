"""Secrets whose value is a sign-in's access token. The keeper is asked for it at each request.

When a server answers 401, the keeper hears of it before the pen does. So if the pen tries again,
that is with a renewed token.
"""

import threading
from collections import deque

from goosepen.base import wire
from goosepen.helpers.gate.config import Config, Secret
from goosepen.helpers.gate.refusal import Failure
from goosepen.helpers.gate.shell.control import Control
from goosepen.helpers.logins.model import Answer
from goosepen.policy.hosts import Target

_REMEMBERED = 4  # earlier tokens, which a server may still quote and still take
_UNAUTHORIZED = 401


class Logins:
    def __init__(self, config: Config, control: Control) -> None:
        self._secrets, self._control = config.secrets, control
        self._keeper = wire.Channel(config.keeper) if config.keeper >= 0 else None
        self._asking = threading.Lock()
        self._sent: deque[bytes] = deque(maxlen=_REMEMBERED)

    def secrets_for(self, target: Target) -> list[Secret]:
        """All of the pen's, as they are now."""
        return [
            self._now(secret, target, None)[0] if secret.kept and secret.is_for(target) else secret
            for secret in self._secrets
        ]

    def hear(self, used: list[Secret], target: Target, status: int) -> None:
        """The server's answer to a request that had the stand-ins for `used`."""
        for secret in used:
            if secret.kept and status == _UNAUTHORIZED:
                newer, trouble, advice = self._now(secret, target, secret.value.decode())
                if newer.value and newer.value != secret.value:
                    continue
                if trouble:
                    raise Failure(f"its sign-in could not be renewed: {trouble}")
                self._control.tell("unsigned", target, name=secret.name, reason=advice)

    def _now(self, secret: Secret, target: Target, refused: str | None) -> tuple[Secret, str, str]:
        """With why it is no newer, and what the person can do."""
        assert self._keeper
        with self._asking:
            self._keeper.send("token", secret.name, refused)
            kind, values, _ = self._keeper.receive()
            if not kind:
                raise Failure("the keeper of its sign-in has ended; start it again")
            answer: Answer = values[0]
            value = secret.value if answer.token is None else answer.token.encode()
            if value not in self._sent:
                self._sent.append(value)
            earlier = tuple(self._sent)
        if answer.renewed:
            self._control.tell("renewed", target, name=secret.name)
        return secret.replace(value=value, earlier=earlier), answer.trouble, values[1]
