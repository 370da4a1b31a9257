"""Whether Goose runs in a sandbox at all."""

import os
from collections.abc import Mapping

from goosepen.base.errors import Refused
from goosepen.plan.goose.arguments import CommandLine
from goosepen.policy import values
from goosepen.policy.model import OFF, Options
from goosepen.policy.sources import Sources, ceiling, gather


def sandboxed(line: CommandLine, flags: Options, environment: Mapping[str, str]) -> Sources | None:
    """The sources of Goose's policy; None if it is to run with no sandbox."""
    if (limit := ceiling()) and limit.sandbox:
        return gather(flags, environment, _folder())  # which refuses --sandbox=false
    if flags.method == OFF:
        if len(set(line.policy)) > 1:
            raise Refused("--sandbox=false contradicts the other policy flags; remove it or them")
        return None
    switch = environment.get("GOOSE_SANDBOX")
    if not line.policy and switch is not None and values.method(switch, "GOOSE_SANDBOX") == OFF:
        return None  # no settings file could turn it on, so a broken one is no matter
    sources = gather(flags, environment, _folder())
    return sources if line.policy or sources.method not in (None, OFF) else None


def _folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:  # it was deleted, which only a sandbox need mind
        return "/"
