"""Reading a model's `goosepen request`. Only what may be offered to the person gets through."""

import os
import shlex

from goosepen.backends import events
from goosepen.base.messages import quoted
from goosepen.base.paths import follow
from goosepen.helpers.asking import failures
from goosepen.helpers.asking.question import REQUEST
from goosepen.helpers.denials import offers
from goosepen.helpers.denials.places import Places
from goosepen.policy import allowed
from goosepen.policy.model import Policy

_MOST_REQUESTED = 8


def rights(command: str, policy: Policy) -> list[tuple[str, str]]:
    """Raises ValueError, with what to tell the model."""
    words = shlex.split(command.strip().removesuffix("2>&1"))[2:]
    flat = [part for word in words for part in (word.split("=", 1) if word[:2] == "--" else [word])]
    pairs = list(zip(flat[::2], flat[1::2], strict=False))
    if not 0 < 2 * len(pairs) == len(flat) <= 2 * _MOST_REQUESTED or any(
        flag not in allowed.FIELDS for flag, _ in pairs
    ):
        usage = " | ".join(f"{flag} VALUE" for flag in allowed.FIELDS)
        raise ValueError(f"run `{REQUEST} {usage}` as a command of its own")
    found = []
    for flag, text in pairs:
        value = text
        if flag in (allowed.READ, allowed.WRITE, allowed.SOCKET) and text[:1] != "@":
            value = follow(failures.absolute(text, policy.folder, policy))[0]
            value = _to_write(value, text, policy) if flag == allowed.WRITE else value
        if flag != allowed.HOST:
            if why := offers.why_not_offered(flag, value.rstrip("/") or "/", policy):
                raise ValueError(f"the user is not asked for {quoted(text)}, since {why}")
            if flag == allowed.READ and not os.path.exists(value):
                raise ValueError(f"{quoted(text)} does not exist")
        found.append((flag, value))
    return found


def _to_write(path: str, text: str, policy: Policy) -> str:
    """A new file takes its folder, since programs save by a rename."""
    if os.path.lexists(path):
        return path
    if text.endswith("/") or "." not in os.path.basename(path)[1:]:
        return f"{path}/"
    grant = Places(policy).to_write(events.WRITE, path)
    return grant.value + ("/" if grant.new == "folder" else "") if grant else path
