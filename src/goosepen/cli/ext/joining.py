"""The part of `goosepen approve` for the extensions that a project carries."""

import os
from collections.abc import Sequence

from goosepen.base.errors import Refused
from goosepen.base.messages import quoted, say
from goosepen.base.paths import child
from goosepen.cli import output, verify
from goosepen.cli.ext import auditing, offering, remove, shared
from goosepen.cli.progress import Progress
from goosepen.plan import supply
from goosepen.plan.extensions import (
    Configured,
    census,
    commands,
    inventory,
    locks,
    managed,
    restoring,
    sharing,
    shelf,
    team,
)
from goosepen.plan.extensions.census import Item
from goosepen.plan.extensions.places import Places
from goosepen.plan.extensions.team import Member
from goosepen.plan.secrets import store as secrets
from goosepen.policy import allowed, approvals
from goosepen.policy.manifest import Manifest
from goosepen.policy.manifest_text import render


def approve(member: Member, places: Places, mode: str | None, *, audits: bool) -> bool:
    """Returns whether it is ready to start; with --show, nothing is amiss."""
    try:
        new = managed.offered(sharing.read(member, places), places.sources)
        sharing.check_locked(member, new)
        if member.is_approved and mode != "--show":
            output.line(f"the project's extension {member.label} is approved")
        else:
            show(member, new, places)
        if mode == "--show":
            output.line("approved" if member.is_approved else "not approved")
            return True
    except Refused as error:
        output.line(f"the project's extension {member.label} cannot be used: {error}")
        return mode == "--show"
    if not (member.is_approved or mode == "--yes" or output.agrees("Approve?", "approve")):
        return _decline(member, places)
    try:
        if not member.is_approved:
            store(member, new, places)
        item = compared(member, places)
        is_new = not member.is_approved or item.state == census.UNREAD  # or is not installed yet
        is_ready = _install(member, item, places, asking=member.is_approved and mode != "--yes")
        if audits and is_new and is_ready and new.command and _audit_is_grave(member, new, places):
            if mode != "--yes" and not output.agrees("Keep it approved?", "approve"):
                remove.forget(member.name, places.sources)
                return _decline(member, places)
        tell_what_is_left(member, new, places)
    except Refused as error:
        output.line(f"{member.label} is not ready: {error}")
        return False
    return is_ready


def _decline(member: Member, places: Places) -> bool:
    approvals.revoke(places.sources.folders, member.path)
    approvals.decline(places.sources.folders, member.path, member.terms)
    output.line("not approved")
    return False


def _audit_is_grave(member: Member, new: Manifest, places: Places) -> bool:
    """It comes after the first yes, since a project may install nothing without one."""
    wanted = commands.package_of(new.command, member.name)
    installed = supply.find(wanted, places.sources.folders) if wanted else None
    found = auditing.review(member.name, new, Configured(new.command), installed, places)
    for text in found.summary:
        output.line(text)
    return found.section is None or bool(auditing.grave(found.section))


def show(member: Member, new: Manifest, places: Places) -> None:
    old = None if member.is_approved else _shelved(member, places)
    if old and render(old) == render(new):
        output.line(f"{locks.FILE} now has other code for the project's extension {member.label}.")
        old = None
    shared.show(f"the project's extension {member.label}", old, new)
    if member.label in shared.of_goose(places.sources):
        output.line(f"In this project, it takes the place of your own {member.label}.")


def store(member: Member, new: Manifest, places: Places) -> None:
    """The approval comes last, so that a kill leaves no session with the wrong copy."""
    folders, old = places.sources.folders, _shelved(member, places)
    approvals.revoke(folders, member.path)
    if old and (old.command, old.url) != (new.command, new.url):  # other code earns them anew
        allowed.remove(folders, lambda owner, _: allowed.is_of_extension(owner, member.name))
    offering.store(member.name, new, places)
    approvals.approve(folders, member.path, member.terms)
    inventory.tidy(old, folders, {})


def forget(places: Places, but: Sequence[Member] = ()) -> bool:
    """What was approved in this project. Returns whether there was any."""
    gone = [name for name in team.shelved(places.sources) if name not in (m.name for m in but)]
    for name in gone:
        remove.forget(name, places.sources)
    return bool(gone)


def compared(member: Member, places: Places) -> Item:
    against = [census.read_lock(path, places.sources) for path in locks.in_force(places.sources)]
    with Progress("reading every file"):
        return next(census.take(places, {}, None, against, only=[member.name], everything=True))


def tell_what_is_left(member: Member, new: Manifest, places: Places) -> None:
    for name in new.secret_names:
        if not (os.environ.get(name) or secrets.get(name, places.sources.folders)):
            output.line(f"{member.label} needs a secret of yours: goosepen secret set {name}")
    if new.url and not new.secret_names:
        output.line(f"if {member.label} wants a sign-in: goosepen ext login {member.name}")


def _install(member: Member, item: Item, places: Places, *, asking: bool) -> bool:
    sources = places.sources
    against = [census.read_lock(path, sources) for path in locks.in_force(sources)]
    if item.state == census.CHANGED and item.now and item.now.package and asking:
        verify.show([item], {})
        if not output.agrees("Install it as the lock has it?", "install it"):
            return False
    if restoring.restore([item], against, {}, places, say):
        item = compared(member, places)
    elif not any(member.name in lock.parts[item.part] for lock in against):
        if item.state == census.UNREAD:
            census.launch_of(
                member.name, None, places, lambda wanted: supply.install(wanted, sources, say=say)
            )
            item = compared(member, places)
    words = {census.SAME: "ready, as the lock has it", census.ADDED: "ready, but in no lock"}
    verify.show([item], words)
    if is_amiss := item.state in (census.CHANGED, census.UNREAD):
        lock = quoted(os.path.relpath(child(sources.project, locks.FILE)))
        output.line(f"If the change is your own: goosepen lock {member.label} --lock {lock}")
    return not is_amiss


def _shelved(member: Member, places: Places) -> Manifest | None:
    try:
        return shelf.load(member.name, places.sources.folders)[0]
    except Refused:
        return None
