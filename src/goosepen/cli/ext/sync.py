"""`goosepen ext sync`: give a manifest the command that the client's config now has."""

from goosepen.base.errors import Refused
from goosepen.cli import output
from goosepen.cli.ext import changing, offering, shared
from goosepen.cli.parser import Parser
from goosepen.plan import supply
from goosepen.plan.extensions import (
    Configured,
    checkouts,
    commands,
    drafting,
    launch,
    remote,
    remote_drafting,
    shelf,
)
from goosepen.plan.extensions.places import Places
from goosepen.policy.manifest import Manifest
from goosepen.policy.model import Options
from goosepen.tools.clients import granting

HELP = """\
usage: goosepen ext sync NAME [--inferred] [--yes]

A manifest's rights are for one command. When you change that command in Goose's config, or in that
of a protected client, this puts the new one in the manifest, after showing the change and asking.
The same package or program keeps its rights. Other code starts again from none.

{flags}

examples:
  goosepen ext sync files"""


def main(arguments: list[str]) -> int:
    parser = Parser(HELP)
    parser.add_switch("--inferred", "also grant what its settings and its code seem to need")
    parser.add_switch("--yes", "approve without asking")
    args = parser.read(arguments)
    name, places = shared.one_name(args, "sync"), shared.here()
    old, here = changing.approved(name, places), places.as_in_a_project()
    listed = changing.of_clients(name, places)
    if not listed:
        raise Refused(f"neither Goose nor a protected client has a command for {name}")
    others = [each for each in listed if not launch.is_for(old, each, here)]
    if not others:
        output.line(f"the manifest of {name} already has its client's command")
        return 0
    if len(others) < len(listed):
        output.line(
            "Another client has the present command under this name, and would lose its rights."
        )
    if others[0].url:
        is_done = changing.switch(name, old, _for_url(old, others[0]), args, places)
    else:
        configured = offering.without_unset(offering.with_secrets(others[0], places.sources))
        new, wanted = _for_command(name, old, configured, places)
        with changing.on_trial(wanted, places) as installed:
            if installed:
                new = new.replace(command=installed.pinned)
            offering.install_for_uv_run(new, places)
            output.line(f"{name}, with its new command:")
            offered = changing.compare(name, old, new, installed, places, configured)
            is_done = changing.switch(name, old, changing.takes(new, offered, args), args, places)
    if is_done:
        output.line(f"the manifest of {name} now has its client's command")
    return int(not is_done)


def _for_url(old: Manifest, configured: Configured) -> Manifest:
    """Its rules for tools stay. Its secrets were for the old URL."""
    new = remote.drafted(remote_drafting.of_client(configured))
    return new.replace(tools=old.tools, arguments=old.arguments) if old.url else new


def _for_command(
    name: str, old: Manifest, configured: Configured, places: Places
) -> tuple[Manifest, supply.Wanted | None]:
    new = drafting.of_command(configured, Manifest(Options(drafting.ORIGIN)), places)
    wanted = commands.package_of(new.command)
    if not old.command or _code_of(old, places) != _code_of(new, places):
        return granting.without_secrets(new) if shelf.is_projects(name) else new, wanted
    if wanted:  # a change of arguments is no upgrade
        known = {each.name: each.version for each in changing.pinned(old, places).packages}
        packages = (
            each if each.version or each.range else each.replace(version=known.get(each.name))
            for each in wanted.packages
        )
        wanted = wanted.replace(packages=tuple(packages))
    return old.replace(command=new.command, folder=new.folder), wanted


def _code_of(manifest: Manifest, places: Places) -> tuple[str | None, ...]:
    """What stays the same when only a version or the arguments change."""
    if wanted := commands.package_of(manifest.command):
        return (wanted.identity,)
    try:
        command, folder = launch.of_manifest(manifest, places.as_in_a_project())
        if checkout := checkouts.find(command, folder):
            return checkout.files[:1] or command
    except Refused:  # it is not there any more
        return manifest.command
    if at := commands.script_at(command):
        return (command[at],)
    if module := commands.module_of(command):
        return (command[0], module, folder)
    return command if commands.runs_other_code(command[0]) else command[:1]
