"""Why a connection goes no further.

A reason quotes nothing of the pen's but a canonical host or address, and a plain path or branch.
"""

from __future__ import annotations

from goosepen.policy.hosts import Target

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.helpers.gate.git import Push


class Refusal(Exception):
    """The policy does not allow it."""

    kind, status = "refusal", 403

    def __init__(self, reason: str, target: Target | None = None, flag: str | None = None) -> None:
        super().__init__(reason)
        self.reason, self.target, self.flag = reason, target, flag

    def __str__(self) -> str:
        verb = "refused" if self.kind == "refusal" else "could not reach"
        advice = f"; to allow it, pass {self.flag}" if self.flag else ""
        return f"goosepen {verb} {self.target or 'a request'}: {self.reason}{advice}"


class Forbidden(Refusal):
    """By the administrator's policy, so no flag would allow it."""


class RefusedPush(Refusal):
    """It is put to the client in git's own words."""

    def __init__(self, reason: str, target: Target, flag: str | None, push: Push) -> None:
        super().__init__(reason, target, flag)
        self.push = push


class Malformed(Refusal):
    status = 400


class TooSlow(Refusal):
    status = 408


class TooLarge(Refusal):
    status = 431


class Untrusted(Refusal):
    """The server's certificate did not verify."""

    status = 502


class Busy(Refusal):
    status = 503


class Failure(Refusal):
    """It is allowed, but did not work."""

    kind, status = "unreached", 502
