"""From an entry of Goose's config to the manifest that is offered for it, and on to the shelf."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from goosepen.base.errors import Refused
from goosepen.base.messages import say
from goosepen.cli import output
from goosepen.cli.ext import auditing, shared
from goosepen.cli.progress import Progress
from goosepen.helpers.goose import document
from goosepen.plan import supply
from goosepen.plan.extensions import (
    Configured,
    checkouts,
    commands,
    drafting,
    launch,
    managed,
    newcomers,
    shelf,
    wording,
)
from goosepen.plan.extensions.model import Launch
from goosepen.plan.extensions.places import Places
from goosepen.plan.goose import credentials, settings
from goosepen.plan.goose import places as goose_places
from goosepen.policy import manifest as manifests
from goosepen.policy.manifest import Manifest
from goosepen.policy.manifest_text import render
from goosepen.policy.model import Options
from goosepen.policy.sources import Sources


@dataclass(frozen=True)
class Offer:
    name: str
    manifest: Manifest
    lines: list[str]  # all that the person is shown


def prepare(name: str, configured: Configured, places: Places) -> Offer:
    """Installs it, and audits it. None of its code runs with any right of the offer."""
    new = drafting.of_command(configured, Manifest(Options(drafting.ORIGIN)), places)
    installed = None
    if wanted := commands.package_of(new.command):
        with Progress(f"installing {name}") as progress:
            installed = supply.install(wanted, places.sources, say=progress.say)
        new = new.replace(command=tuple(installed.pinned))
    install_for_uv_run(new, places)
    review = auditing.review(name, new, configured, installed, places)
    new = checked(review.offered, places)
    environment = {**os.environ, **configured.variables}
    lines = [f"The extension {name} asks to:", *wording.in_full(new, environment)]
    lines += drafting.about_journals(new.options)
    return Offer(name, new, [*lines, "", *review.summary])


def install_for_uv_run(new: Manifest, places: Places) -> None:
    """Now, so that a failure is told before the person is asked, and not at its first start."""
    sources = places.sources
    if not new.command or (not places.has_project and "$" in f"{new.command}{new.folder}"):
        return
    chosen = Launch("", new, *launch.of_manifest(new, places), {})
    with Progress("installing") as progress:
        checkouts.resolved(
            chosen, sources, lambda own: supply.install(own, sources, say=progress.say)
        )


def checked(new: Manifest, places: Places) -> Manifest:
    """As it will be read back."""
    content = render(managed.offered(new, places.as_in_a_project().sources))
    if len(content) > manifests.MAX_BYTES:
        raise Refused(f"a manifest may be {manifests.MAX_BYTES // 1024} KiB long")
    new = manifests.parse(content, drafting.ORIGIN)
    if not new.url:
        launch.of_manifest(new, places.as_in_a_project())
    return new


def store(name: str, new: Manifest, places: Places) -> None:
    drafting.make_missing(new, places)
    shelf.store(name, render(new), places.sources.folders)


def with_secrets(configured: Configured, sources: Sources) -> Configured:
    """Goose keeps every variable that it has asked for as a secret, a URL or a path too."""
    unset = [name for name in configured.secrets if not configured.variables.get(name)]
    if not unset:
        return configured
    given = sources.environment
    config = goose_places.find(sources.folders, given).config
    layers = filter(None, map(document.load, settings.files(config, given)))
    uses_keyring = settings.Settings([layer.table for layer in layers], given).uses_keyring
    found = credentials.collect((), unset, given, config, uses_keyring)
    values = {name: found.get(name.upper(), "") for name in unset}
    return replace(configured, variables={**configured.variables, **values})


def add_all(places: Places, agrees: Callable[[], bool]) -> int:
    """`ext add --all`. One that fails does not stop the rest."""
    sources, status = places.sources, 0
    listed: Mapping[str, Configured | str] = shared.of_goose(sources, only_enabled=True)
    new = {
        name: entry
        for name, entry in listed.items()
        if isinstance(entry, Configured) and newcomers.can_be_offered(name, entry, sources.folders)
    }
    if not new:
        output.line("no extension that is enabled in Goose's config lacks a manifest")
    for name, entry in new.items():
        try:
            offer = prepare(name, without_unset(with_secrets(entry, sources)), places)
        except Refused as error:
            say(f"extension {name}: not added: {error}")
            status = 1
            continue
        for text in offer.lines:
            output.line(text)
        if agrees():
            store(name, offer.manifest, places)
            output.line(f"added {name}: {shelf.path_of(name, sources.folders)}")
        else:
            newcomers.decline(name, entry, sources.folders)
            status = 1
        output.line()
    return status


def without_unset(configured: Configured) -> Configured:
    """Goose starts an extension without the secrets that have no value. A manifest would not."""
    secrets = tuple(name for name in configured.secrets if configured.variables.get(name))
    unset = set(configured.secrets).difference(secrets)
    variables = {name: value for name, value in configured.variables.items() if name not in unset}
    return replace(configured, variables=variables, secrets=secrets)
