"""Each secret's value, from the user's environment, and the stand-in that the pen gets for it."""

from __future__ import annotations

import os

from goosepen.base.errors import Refused
from goosepen.helpers.gate.config import Secret, digest, words_of
from goosepen.policy.hosts import SecretRule
from goosepen.policy.model import Policy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

_SHORTEST_SOUGHT = 8  # a shorter value would be found in other variables and arguments by chance


def make(policy: Policy) -> tuple[Secret, ...]:
    by_name: dict[str, list[SecretRule]] = {}
    for rule in policy.secrets:
        by_name.setdefault(rule.name, []).append(rule)
    return tuple(
        Secret(
            name=name,
            stand_in=stand_in(name, rules[0].seed or policy.pen_id).encode(),
            value=_value(rules[0], policy.given),
            hosts=tuple(rule.host for rule in rules),
            kept=rules[0].kept is not None,
            reads_only=any(rule.reads_only for rule in rules),
        )
        for name, rules in by_name.items()
    )


def put_in(environment: Mapping[str, str], secrets: Sequence[Secret]) -> dict[str, str]:
    """`environment` with the stand-ins, also wherever another variable repeats a value."""
    changed = {name: replaced(text, secrets) for name, text in environment.items()}
    return changed | {secret.name: secret.stand_in.decode() for secret in secrets}


def own_logins(policy: Policy, secrets: Sequence[Secret]) -> tuple[bytes, ...]:
    """What the user has put in the pen's variables or settings is not someone else's login."""
    values = [*put_in(policy.environment, secrets).values()] if secrets else []
    values += [value for rule in policy.secrets for value in rule.beside]
    return tuple(sorted({digest(word) for value in values for word in words_of(value)}))


def replaced(text: str, secrets: Sequence[Secret]) -> str:
    for secret in sorted(secrets, key=lambda secret: -len(secret.value)):
        if len(value := os.fsdecode(secret.value)) >= _SHORTEST_SOUGHT:
            text = text.replace(value, secret.stand_in.decode())
    return text


def stand_in(name: str, seed: bytes) -> str:
    from hashlib import blake2b

    mark = blake2b(name.encode(), key=seed or os.urandom(16), digest_size=16)
    return f"goosepen_stand_in_{mark.hexdigest()}"


def _value(rule: SecretRule, given: Mapping[str, str]) -> bytes:
    value = given.get(rule.name, "").strip()
    if not (value or rule.kept):
        # A name that is unlike a variable's may be the value, given by mistake.
        name = rule.name if rule.name.isupper() else "the variable before the @"
        raise Refused(f"{rule.origin}: {name} is not set, so there is no secret for {rule.host}")
    if not value.isprintable():
        raise Refused(
            f"{rule.origin}: {rule.name} has a line break or a control character in it, so it "
            f"cannot go in a header. To give the pen the real value, pass --allow-env {rule.name}"
        )
    return os.fsencode(value)
