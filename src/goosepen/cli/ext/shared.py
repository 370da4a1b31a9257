"""What the `ext` commands have in common: the session, Goose's config, and asking the user."""

import contextlib
import os
from argparse import Namespace

from goosepen.base.errors import Refused
from goosepen.base.inheritance import current_folder
from goosepen.base.messages import say
from goosepen.cli import output
from goosepen.plan.extensions import Configured, wording, wrapped
from goosepen.plan.extensions.places import Places
from goosepen.plan.goose.extensions import configured, settings_of
from goosepen.policy.manifest import Manifest
from goosepen.policy.model import Options
from goosepen.policy.sources import FLAGS, Sources, gather


def here(flags: Options | None = None) -> Places:
    sources = gather(flags or Options(FLAGS), os.environ, current_folder())
    with contextlib.suppress(Refused):  # `of_goose` tells of that
        sources = wrapped.with_search_paths(settings_of(os.environ).search_paths, sources)
    return Places(sources)


def of_goose(sources: Sources, *, only_enabled: bool = False) -> dict[str, Configured | str]:
    """By name. A string is a remote one's URL."""
    try:
        return configured(sources.environment, only_enabled=only_enabled)
    except Refused as error:
        say(f"Goose's extensions are left out: {error}")
        return {}


def one_name(args: Namespace, command: str) -> str:
    if len(args.operands) != 1:
        raise Refused(f"name one extension; usage: goosepen ext {command} NAME")
    return str(args.operands[0])


def agrees(name: str, old: Manifest | None, new: Manifest, args: Namespace) -> bool:
    show(name, old, new)
    return confirms(args)


def show(name: str, old: Manifest | None, new: Manifest) -> None:
    """What `new` asks for, beside `old` if there is one."""
    if old:
        output.line(f"{name} asks for these changes (+ new, - gone):")
    else:
        output.line(f"{name} asks to:")
    lines = wording.difference(old, new, os.environ) if old else wording.in_full(new, os.environ)
    for text in lines:
        output.line(text)


def confirms(args: Namespace) -> bool:
    if args.yes or output.agrees("Approve?", "approve"):
        return True
    output.line("not approved")
    return False
