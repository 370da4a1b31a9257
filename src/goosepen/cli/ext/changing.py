"""What `outdated`, `upgrade` and `sync` share: a manifest's next command, beside the last."""

import contextlib
import os
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from goosepen.base.errors import Refused
from goosepen.cli import output
from goosepen.cli.ext import auditing, offering, shared
from goosepen.cli.progress import Progress
from goosepen.plan import supply
from goosepen.plan.extensions import (
    Configured,
    commands,
    inventory,
    launch,
    shelf,
    wording,
    wrapped,
)
from goosepen.plan.extensions.places import Places
from goosepen.plan.supply import choosing, order, store
from goosepen.plan.supply.wanted import is_commit
from goosepen.policy.manifest import Manifest
from goosepen.tools.audit.findings import Finding
from goosepen.tools.audit.report import where
from goosepen.tools.clients import granting

_MOST_SHOWN = 10


def approved(name: str, places: Places) -> Manifest:
    manifest, content = shelf.load(name, places.sources.folders)
    if not shelf.is_approved(name, content, places.sources.folders):
        raise Refused(f"{name} needs approval first: goosepen ext approve {name}")
    return manifest


def of_clients(name: str, places: Places) -> list[Configured]:
    """What Goose and the protected clients start under this name."""
    found = []
    for key, entry in shared.of_goose(places.sources).items():
        if isinstance(entry, Configured):
            inner = wrapped.read(entry.command)
            if not inner and key == name:
                found.append(entry)
            elif inner and inner.name == name and inner.command:
                found.append(replace(entry, command=inner.command))
    return [*found, *(granting.given(server, places) for server in granting.routed(name, places))]


def followed(name: str, manifest: Manifest, places: Places) -> supply.Wanted | None:
    """Its package as the user asks for it: with the range, tag or branch that they gave, if any."""
    named = commands.package_of(manifest.command) if manifest.command else None
    if named is None:
        return None
    here = places.as_in_a_project()
    for configured in of_clients(name, places):
        if not launch.is_for(manifest, configured, here):
            raise Refused(f"a client has another command for it; run `goosepen ext sync {name}`")
        if asked := commands.package_of(configured.command):
            return named.replace(packages=asked.packages)
    requests = store.requests_for(named, places.sources.folders)
    ranged = [packages for packages in requests if any(each.range for each in packages)]
    loose = tuple(each.replace(version=None) for each in named.packages)
    return named.replace(packages=ranged[0] if ranged else loose)


def pinned(manifest: Manifest, places: Places) -> supply.Wanted:
    """The exact packages of a manifest that has some."""
    present = inventory.installed_for(manifest.command, places.sources.folders)
    wanted = commands.package_of(present.pinned if present else manifest.command)
    assert wanted
    return wanted


def versions(old: supply.Wanted, new: supply.Wanted) -> str:
    pairs = zip(old.packages, new.packages, strict=True)
    return ", ".join(
        f"{a.short_name} {short(a.version)} -> {short(b.version)}" for a, b in pairs if a != b
    ) or short(new.version)


def newest(asked: supply.Wanted, places: Places) -> supply.Wanted:
    request = order.of(asked, places.sources)
    try:
        exact = choosing.exact(request, choosing.installers(request)[0])
    except Refused as error:
        raise Refused(f"cannot look up {asked}: {error}") from None
    return asked.replace(packages=exact.packages)


@contextlib.contextmanager
def on_trial(wanted: supply.Wanted | None, places: Places) -> Iterator[supply.Installed | None]:
    """An install that is removed again, unless it was there before or a manifest now names it."""
    if wanted is None:
        yield None
        return
    folders = places.sources.folders
    was_there = supply.find(wanted, folders)
    with Progress("installing") as progress:
        installed = supply.install(wanted, places.sources, say=progress.say)
    try:
        yield installed
    finally:
        if not was_there and not inventory.is_used(installed.folder, folders, {}):
            supply.remove(installed)


def compare(
    name: str,
    old: Manifest,
    new: Manifest,
    installed: supply.Installed | None,
    places: Places,
    configured: Configured | None = None,
) -> Manifest:
    """Shows how the audits differ. Returns `new` with the rights that are offered for it."""
    if configured is None:
        configured = next(iter(of_clients(name, places)), Configured(new.command, new.variables))
        configured = offering.without_unset(configured)
    present = inventory.installed_for(old.command, places.sources.folders, name)
    before = auditing.review(name, old, replace(configured, command=old.command), present, places)
    after = auditing.review(name, new, replace(configured, command=new.command), installed, places)
    for text in (*_findings(before, after), *_needs(new, before.offered, after.offered)):
        output.line(f"  {text}")
    return after.offered


def switch(name: str, old: Manifest, new: Manifest, args: Namespace, places: Places) -> bool:
    """Asks, and stores `new`. Until then nothing that runs has changed."""
    new, folders = offering.checked(new, places), places.sources.folders
    if not shared.agrees(name, old, new, args):
        return False
    kept = shelf.keep_previous(name, folders)
    offering.store(name, new, places)
    if kept:
        output.line(f"the manifest that you had edited is kept as {kept}")
    inventory.tidy(old, folders, shared.of_goose(places.sources))
    return True


def takes(new: Manifest, offered: Manifest, args: Namespace) -> Manifest:
    """The code chose these rights, so `--yes` does not grant them."""
    new = new.replace(tools=offered.tools)  # these grant nothing
    more = [text for text in _rights(offered) if text not in _rights(new)]
    if not more or args.inferred:
        return offered if more else new
    if args.yes or not os.isatty(0):
        output.line("Nothing more is granted; pass --inferred to grant what it seems to need.")
        return new
    output.line("Beyond its manifest, it seems to need to:")
    for text in more:
        output.line(f"  {text}")
    return offered if output.agrees("Add those to its manifest?") else new


def short(version: str | None) -> str:
    return version[:12] if version and is_commit(version) else version or "-"


def _findings(before: auditing.Review, after: auditing.Review) -> Iterator[str]:
    if after.section is None:
        yield f"the new code is NOT audited: {after.failure}"
        return
    if before.section is None:
        yield f"the present code is not audited, so every finding counts as new: {before.failure}"
    old = [each.finding for each in before.section.counted] if before.section else []
    new = [each.finding for each in after.section.counted]
    added, gone = _without(new, old), _without(old, new)
    yield f"findings: {len(added)} new, {len(gone)} gone, {len(new) - len(added)} as before"
    for mark, findings in (("+", added), ("-", gone)):
        for each in findings[:_MOST_SHOWN]:
            yield f"  {mark} {each.severity:6}  {where(each.place)}  {each.message}"
        if findings[_MOST_SHOWN:]:
            yield f"  {mark} and {len(findings) - _MOST_SHOWN} more, none of them more severe"
    if unread := [each.path for each in after.section.not_examined]:
        yield f"not examined: {', '.join(unread[:_MOST_SHOWN])}"


def _without(findings: list[Finding], others: list[Finding]) -> list[Finding]:
    """Lines move and folders are renamed between releases, so only what is said is compared."""
    known, found = Counter((f.rule, f.severity, f.message) for f in others), []
    for each in findings:
        known[key := (each.rule, each.severity, each.message)] -= 1
        if known[key] < 0:
            found.append(each)
    return found


def _needs(granted: Manifest, before: Manifest, after: Manifest) -> Iterator[str]:
    old, new = _rights(before), _rights(after)
    changes = [f"  + {text}" for text in new if text not in (*old, *_rights(granted))]
    changes += [f"  - {text}" for text in old if text not in new]
    yield "rights that it seems to need, beyond its manifest:" + ("" if changes else " no change")
    yield from changes


def _rights(manifest: Manifest) -> list[str]:
    return [*wording.permissions(manifest), *wording.terms(manifest)]
