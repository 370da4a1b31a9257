"""What the `ext` commands have in common: the session, Goose's config, and asking the user."""

import os
import sys

from goosepen.base.errors import Refused
from goosepen.base.inheritance import current_folder
from goosepen.base.messages import say
from goosepen.cli import flags, output
from goosepen.plan.extensions import Configured, wording
from goosepen.plan.extensions.places import Places
from goosepen.plan.goose.extensions import configured
from goosepen.policy.manifest import Manifest
from goosepen.policy.model import Options
from goosepen.policy.sources import FLAGS, Sources, gather


def here() -> Places:
    return Places(gather(Options(FLAGS), os.environ, current_folder()))


def of_goose(sources: Sources) -> dict[str, Configured | str]:
    """By name. A string is a remote one's URL."""
    try:
        return configured(sources.environment)
    except Refused as error:
        say(f"Goose's extensions are left out: {error}")
        return {}


def one_name(line: flags.Line, command: str) -> str:
    if len(line.operands) != 1:
        raise Refused(f"name one extension; usage: goosepen ext {command} NAME")
    return line.operands[0]


def agrees(name: str, old: Manifest | None, new: Manifest, line: flags.Line) -> bool:
    """Show what `new` asks for, beside `old` if there is one, and ask."""
    if old:
        output.line(f"{name} asks for these changes (+ new, - gone):")
    else:
        output.line(f"{name} asks to:")
    lines = wording.difference(old, new, os.environ) if old else wording.in_full(new, os.environ)
    for text in lines:
        output.line(text)
    return confirms(line)


def confirms(line: flags.Line) -> bool:
    sys.stdout.flush()
    if "--yes" in line.values:
        return True
    if not os.isatty(0):
        raise Refused("there is no terminal to ask on; pass --yes to approve")
    print("Approve? [y/N] ", end="", flush=True)
    if sys.stdin.readline().strip().lower() in ("y", "yes"):
        return True
    output.line("not approved")
    return False
