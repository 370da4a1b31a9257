"""The audit of a new extension: its summary, and the rights that are offered beyond those asked."""

import os
from argparse import Namespace
from collections.abc import Collection
from dataclasses import dataclass, field

from goosepen.base.errors import Refused
from goosepen.cli import output
from goosepen.cli.progress import Progress
from goosepen.plan.extensions import Configured, catalogue, commands, launch, managed, wording
from goosepen.plan.extensions.model import Launch
from goosepen.plan.extensions.places import Places
from goosepen.plan.supply import Installed
from goosepen.policy.manifest import Manifest
from goosepen.policy.model import Options
from goosepen.tools.audit import machine, wire
from goosepen.tools.audit.examining import Settings
from goosepen.tools.audit.findings import Finding
from goosepen.tools.audit.inside.folders import SKIPPED
from goosepen.tools.audit.permissions import offers, services
from goosepen.tools.audit.report import Report, where
from goosepen.tools.audit.sections import Auditor, Section

SECONDS = 120
_MOST_SHOWN = 5


@dataclass(frozen=True)
class Review:
    offered: Manifest
    summary: list[str]
    notes: list[str] = field(default_factory=list)
    failure: str = ""  # why it was not audited
    section: Section | None = None


def review(
    name: str,
    new: Manifest,
    configured: Configured,
    installed: Installed | None,
    places: Places,
    *,
    decided: Collection[str] = (),
    infers_all: bool = False,
) -> Review:
    """A reference server has rights written for it. Only `infers_all` adds to those."""
    places = places.as_in_a_project()
    try:
        section = _audit(name, new, configured, installed, places)
    except Refused as error:
        offered, _ = offers.widened(new, configured, None, services.Service(), places)
        return Review(offered, [f"{name} is NOT audited: {error}"], failure=str(error))
    inference, service = section.inference, services.Service()
    if _is_shipped(new) and not infers_all:
        offered, _ = offers.widened(new, configured, None, service, places)
        return Review(offered, _summary(name, section), section=section)
    service = services.find(section.target, [installed.name if installed else name, *new.revealed])
    inferred = inference.manifest if inference else Manifest(Options(new.path))
    offered, notes = offers.widened(new, configured, inferred, service, places, decided=decided)
    notes = [*(inference.notes if inference else ()), *notes]
    return Review(offered, _summary(name, section), notes, section=section)


def reviewed(
    name: str,
    new: Manifest,
    installed: Installed | None,
    args: Namespace,
    places: Places,
    configured: Configured | None = None,
) -> Manifest:
    """For `ext add`: `new`, with the rights that are offered if the user takes those too."""
    configured = configured or Configured(new.command, new.variables)
    decided = getattr(args, "secret", ())
    found = review(
        name, new, configured, installed, places, decided=decided, infers_all=args.inferred
    )
    if found.failure and args.inferred and found.offered == new:
        raise Refused(f"cannot infer the rights of {name}: {found.failure}")
    for text in found.summary:
        output.line(text)
    offered = managed.offered(found.offered, places.as_in_a_project().sources)
    new = new.replace(tools=offered.tools)  # these grant nothing, so they need no consent
    before, after = ([*wording.permissions(m), *wording.terms(m)] for m in (new, offered))
    if more := [text for text in after if text not in before]:
        output.line("By its settings and its code, it also seems to need to:")
    for text in (*more, *found.notes):
        output.line(f"  {text}" if text in more else f"note: {text}")
    return offered if more and (args.inferred or _takes(args)) else new


def _audit(
    name: str, new: Manifest, configured: Configured, installed: Installed | None, places: Places
) -> Section:
    command, folder = launch.of_manifest(new, places)
    command = tuple(installed.command) if installed else command
    target = machine.of_launch(Launch(name, new, command, folder, {}, installed), places)
    with Progress() as progress:

        def tell(working: wire.Working) -> None:
            progress.text = f"auditing {name}: {working.stage} {working.path}"

        auditor = Auditor(places.sources, Settings(SECONDS), tell, secrets=configured.variables)
        return auditor.audit(target)


def grave(section: Section) -> list[Finding]:
    return [each.finding for each in section.counted if each.finding.severity in ("high", "medium")]


def _summary(name: str, section: Section) -> list[str]:
    lines = [f"audit of {name}: {Report((section,)).summary}"]
    for finding in grave(section)[:_MOST_SHOWN]:
        lines.append(f"  {finding.severity:6}  {where(finding.place)}  {finding.message}")
    for each in section.not_examined[:_MOST_SHOWN]:
        why = "its dependencies" if each.reason in (SKIPPED, machine.APART) else each.reason
        lines.append(f"  not examined: {each.path}: {why}")
    if section.counted or section.not_examined:
        lines.append(f"  for all of it, once it is added: goosepen audit {name} --dependencies")
    return lines


def _is_shipped(new: Manifest) -> bool:
    wanted = commands.package_of(new.command)
    return bool(wanted and catalogue.for_package(wanted))


def _takes(args: Namespace) -> bool:
    """The user has not named these rights, so `--yes` does not grant them."""
    if args.yes or not os.isatty(0):
        output.line("Those are not granted; pass --inferred to grant them.")
        return False
    return output.agrees("Add those to its manifest?")
