"""The audit in `ext add`: its summary, and the rights that it offers beyond those asked for."""

import os
from argparse import Namespace

from goosepen.base.errors import Refused
from goosepen.cli import output
from goosepen.cli.progress import Progress
from goosepen.plan.extensions import catalogue, commands, drafting, launch, wording
from goosepen.plan.extensions.model import Launch
from goosepen.plan.extensions.places import PROJECT, Places
from goosepen.plan.secrets import store
from goosepen.plan.supply import Installed
from goosepen.policy.manifest import Manifest
from goosepen.tools.audit import machine, permissions, wire
from goosepen.tools.audit.examining import Settings
from goosepen.tools.audit.inside.folders import SKIPPED
from goosepen.tools.audit.report import Report, where
from goosepen.tools.audit.sections import Auditor, Section

SECONDS = 120
_MOST_SHOWN = 5


def reviewed(
    name: str, new: Manifest, installed: Installed | None, args: Namespace, places: Places
) -> Manifest:
    """`new`, with the rights that its code seems to need if the user takes those too."""
    places, wanted = places.as_in_a_project(), args.inferred
    try:
        section = _audit(name, new, installed, places)
    except Refused as error:
        if wanted:
            raise Refused(f"cannot infer the rights of {name}: {error}") from None
        output.line(f"{name} is NOT audited: {error}")
        return new
    _summarise(name, section)
    if _is_shipped(new) and not wanted:
        return new
    wider, notes = _widened(new, section, places)
    before, after = ([*wording.permissions(m), *wording.terms(m)] for m in (new, wider))
    if more := [text for text in after if text not in before]:
        output.line("Its code also seems to need to:")
    for text in (*more, *notes):
        output.line(f"  {text}" if text in more else f"note: {text}")
    return wider if more and (wanted or _takes(args)) else new


def _audit(name: str, new: Manifest, installed: Installed | None, places: Places) -> Section:
    command, folder = launch.of_manifest(new, places)
    command = tuple(installed.command) if installed else command
    target = machine.of_launch(Launch(name, new, command, folder, {}, installed), places)
    with Progress() as progress:

        def tell(working: wire.Working) -> None:
            progress.text = f"auditing {name}: {working.stage} {working.path}"

        return Auditor(places.sources, Settings(SECONDS), tell).audit(target)


def _summarise(name: str, section: Section) -> None:
    output.line(f"audit of {name}: {Report((section,)).summary}")
    grave = [j.finding for j in section.counted if j.finding.severity in ("high", "medium")]
    for finding in grave[:_MOST_SHOWN]:
        output.line(f"  {finding.severity:6}  {where(finding.place)}  {finding.message}")
    for each in section.not_examined[:_MOST_SHOWN]:
        why = "its dependencies" if each.reason == SKIPPED else each.reason
        output.line(f"  not examined: {each.path}: {why}")
    if section.counted or section.not_examined:
        output.line(f"  for all of it, once it is added: goosepen audit {name} --dependencies")


def _is_shipped(new: Manifest) -> bool:
    """Then its rights were written for it, which is better than inferred."""
    wanted = commands.package_of(new.command)
    return bool(wanted and catalogue.for_package(wanted))


def _widened(new: Manifest, section: Section, places: Places) -> tuple[Manifest, list[str]]:
    if section.inference is None:
        return new, []
    inferred, notes = permissions.startable(
        _unnamed(section.inference.manifest, new),
        lambda text: places.expand(text, drafting.ORIGIN),
        lambda name: _has_value(name, places),
    )
    return drafting.combined(new, inferred), [*section.inference.notes, *notes]


def _takes(args: Namespace) -> bool:
    """The code chose these rights, so `--yes` does not grant them."""
    if args.yes or not os.isatty(0):
        output.line("Those are not granted; pass --inferred to grant them.")
        return False
    return output.agrees("Add those to its manifest?")


def _unnamed(inferred: Manifest, new: Manifest) -> Manifest:
    """What the user has said of a secret, a variable or the folders to work in stands."""
    options, named = inferred.options, {*new.secret_names, *new.variables, *new.options.env}
    instead = PROJECT if new.options.read or new.options.write else ()
    return inferred.replace(
        options=options.replace(
            read=tuple(path for path in options.read if path not in instead),
            write=tuple(path for path in options.write if path not in instead),
            env=tuple(name for name in options.env if name not in named),
            secrets=tuple(text for text in options.secrets if text.partition("@")[0] not in named),
        ),
        revealed=tuple(name for name in inferred.revealed if name not in named),
        variables={name: value for name, value in inferred.variables.items() if name not in named},
    )


def _has_value(name: str, places: Places) -> bool:
    try:
        return bool(places.sources.environment.get(name) or store.get(name, places.sources.folders))
    except Refused:
        return False
