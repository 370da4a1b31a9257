"""`goosepen ext add`: write a manifest, once the user has seen what it grants."""

import os
from argparse import Namespace

from goosepen.base.errors import Refused
from goosepen.cli import flags, output
from goosepen.cli.ext import auditing, offering, shared
from goosepen.cli.parser import Parser
from goosepen.cli.progress import Progress
from goosepen.plan import supply
from goosepen.plan.agents import servers
from goosepen.plan.extensions import (
    Configured,
    catalogue,
    commands,
    drafting,
    inventory,
    launch,
    managed,
    remote,
    remote_drafting,
    shelf,
)
from goosepen.plan.extensions.places import Places
from goosepen.policy import values
from goosepen.policy.manifest import Manifest
from goosepen.policy.sources import ceiling
from goosepen.policy.variables import looks_secret
from goosepen.tools.clients import granting

HELP = """\
usage: goosepen ext add [NAME] pypi:PACKAGE[==VERSION] [FLAGS] [-- ARGUMENTS...]
       goosepen ext add [NAME] npm:PACKAGE[@VERSION] [FLAGS] [-- ARGUMENTS...]
       goosepen ext add NAME [FLAGS] -- COMMAND...
       goosepen ext add NAME URL [FLAGS]
       goosepen ext add NAME --manifest FILE
       goosepen ext add NAME [FLAGS]
       goosepen ext add --all [--yes]

Audits the extension's code, shows what it may do, asks you, and writes its manifest. A package is
installed at an exact version. NAME alone grants more to one that you have added or protected, or
that an agent's config has, or adds a reference server:
{shipped}.

{flags}

examples:
  goosepen ext add git
  goosepen ext add npm:@modelcontextprotocol/server-filesystem --allow-read ~/notes
  goosepen ext add tickets --secret API_TOKEN@api.example.com -- python3 server.py"""

_POLICY_FLAGS = {
    "--allow-read PATH": "let it read PATH; '$PROJECT' is each session's project",
    "--allow-write PATH": "let it read and change PATH",
    "--hide PATH": "hide PATH, whatever else grants it",
    "--allow-host HOST[:PORT]": "let it reach HOST",
    "--allow-socket PATH": "let it connect to an outside unix socket",
    "--publish [OUTER:]PORT": "let programs on this machine reach that port of its pen",
    "--allow-env NAME": "pass on the variable NAME",
    "--memory SIZE": "limit its memory",
    "--pids COUNT": "limit its processes and threads",
    "--cpus COUNT": "limit its CPU time",
    "--timeout TIME": "end it after that time",
}
_PACKAGES = ("pypi:", "npm:")
_URLS = ("https://", "http://")


def _parser() -> Parser:
    parser = Parser(HELP.replace("{shipped}", ", ".join(catalogue.shipped())))
    for usage, what in _POLICY_FLAGS.items():
        parser.add_policy_flag(usage, what)
    about = "let it use the secret NAME on HOST, without seeing its value; with no HOST, it sees it"
    parser.add_repeated("--secret", "NAME[@HOST[:PORT]]", about)
    parser.add_switch("--allow-spawn", "let it start other programs")
    parser.add_repeated("--set", "NAME=VALUE", "set a variable that is no secret")
    about = "send this to its URL; ${NAME} in VALUE or the URL is a secret"
    parser.add_repeated("--header", "'NAME: VALUE'", about)
    parser.add_argument("--folder", help="start it there, which grants nothing")
    parser.add_argument("--manifest", metavar="FILE", help="take its command and rights from FILE")
    parser.add_switch("--all", "offer a manifest for each extension of Goose's that has none")
    parser.add_switch("--inferred", "also grant what its settings and its code seem to need")
    parser.add_switch("--no-audit", "do not audit its code")
    parser.add_switch("--yes", "approve without asking")
    return parser


def main(arguments: list[str]) -> int:
    args = _parser().read(arguments)
    if args.inferred and args.no_audit:
        raise Refused("--inferred takes its rights from the audit; leave out --no-audit")
    places = shared.here()
    sources, folders = places.sources, places.sources.folders
    if args.all:
        if {*arguments} - {"--all", "--yes", "--inferred"}:
            raise Refused(
                "--all takes no name and no rights; usage: goosepen ext add --all [--yes]"
            )
        return offering.add_all(places, lambda: shared.confirms(args))
    asked = drafting.anchored(_asked(args), places)
    name, wanted, words = _operands(args, arguments)
    old = _current(name, places)
    if file := args.manifest:
        if wanted or words:
            raise Refused("--manifest FILE has the command in it; leave out the other one")
        base = shelf.read(os.path.abspath(file))[0]
    elif wanted:
        base, wanted = drafting.of_package(wanted.replace(arguments=(*words,)), old, asked, places)
    elif words and words[0].lower().startswith(_URLS):
        base = remote_drafting.of_url(words, old)
    elif words:
        base = drafting.of_command(Configured(tuple(words)), asked, places)
    else:
        base, wanted = _by_name(name, asked, places)
    wanted = wanted or (commands.package_of(base.command) if base.command else None)
    new = drafting.combined(base, asked)
    new = remote.drafted(new) if new.url else new
    launch.check_enforceable(new)
    if limit := ceiling():
        anywhere = places.as_in_a_project()
        limit.check(asked.options, anywhere.sources)
        command = () if wanted or new.url else launch.of_manifest(new, anywhere)[0]
        managed.check(command, new.url, wanted)

    fresh = installed = None
    if wanted:
        wanted = wanted.replace(team=shelf.team_of(name))
        was_there = supply.find(wanted, folders)
        with Progress("installing") as progress:
            installed = supply.install(wanted, sources, say=progress.say)
        fresh = None if was_there else installed
        new = new.replace(command=tuple(installed.pinned))
    try:
        offering.install_for_uv_run(new, places)
        if _is_to_be_audited(new, old, args):
            new = auditing.reviewed(
                name, new, installed, args, places, _in_goose(name, new, places)
            )
        new = offering.checked(new, places)
        if not shared.agrees(name, old, new, args):
            return 1
        kept = shelf.keep_previous(name, folders)
        offering.store(name, new, places)
        fresh = None
    finally:
        if fresh:
            supply.remove(fresh)
    client = shared.of_goose(sources)
    inventory.tidy(old, folders, client)
    output.line(f"added {name}: {shelf.path_of(name, folders)}")
    if kept:
        output.line(f"the one that you had edited is kept as {kept}")
    for text in _next_steps(inventory.entry(name, client.get(name), places), new):
        output.line(text)
    return 0


def _in_goose(name: str, new: Manifest, places: Places) -> Configured | None:
    """Goose's entry for it, with the values of its variables."""
    configured = shared.of_goose(places.sources).get(name)
    if isinstance(configured, Configured) and launch.is_for(
        new, configured, places.as_in_a_project()
    ):
        return offering.with_secrets(configured, places.sources)
    return None


def _is_to_be_audited(new: Manifest, old: Manifest | None, args: Namespace) -> bool:
    """To grant more to the same command is not to trust new code."""
    if args.no_audit or not new.command:
        return False
    return args.inferred or old is None or old.command != new.command


def _asked(args: Namespace) -> Manifest:
    """The flags, as a manifest with no command."""
    secrets = args.secret
    revealed = tuple(text for text in secrets if text.isidentifier() and not looks_secret("", text))
    swapped = [text for text in secrets if text not in revealed]
    options = flags.options(args.policy | {"--secret": swapped})
    variables = {}
    for text in args.set:
        name, equals, value = text.partition("=")
        if not equals or looks_secret(name, value):
            raise Refused(
                "--set takes NAME=VALUE, and no secret. For one of those, pass --secret NAME and "
                "store it with `goosepen secret set NAME`"
            )
        variables[values.variable(name, "--set")] = value
    asked = Manifest(options, (), None, args.folder, variables, revealed, args.allow_spawn)
    return asked.replace(headers=remote_drafting.headers_of(args.header))


def _operands(args: Namespace, arguments: list[str]) -> tuple[str, supply.Wanted | None, list[str]]:
    """The name, the package if one is named, and its arguments or else the command."""
    after = len(arguments) - arguments.index("--") - 1 if "--" in arguments else 0
    words, name = list(args.operands), None
    if len(words) > after and not words[0].startswith((*_PACKAGES, *_URLS)):
        name = words.pop(0)
    wanted = supply.parse(words.pop(0)) if words and words[0].startswith(_PACKAGES) else None
    if name is None and (package := wanted or (words and commands.package_of(words))):
        name = drafting.usual_name(package)
    if name is None:
        raise Refused("give it a name; usage: goosepen ext add NAME [FLAGS] -- COMMAND...")
    return shelf.checked(name), wanted, words


def _current(name: str, places: Places) -> Manifest | None:
    """What the user has approved under this name so far."""
    folders = places.sources.folders
    try:
        manifest, content = shelf.load(name, folders)
    except Refused:
        return None
    return manifest if shelf.is_approved(name, content, folders) else None


def _by_name(name: str, asked: Manifest, places: Places) -> tuple[Manifest, supply.Wanted | None]:
    if shelf.has(name, places.sources.folders):
        manifest = shelf.load(name, places.sources.folders)[0]
        brought = servers.named(name, places.sources) if shelf.is_projects(name) else None
        # If a project has changed its server's command, that begins again with no rights.
        if not brought or launch.is_for(manifest, brought, places.as_in_a_project()):
            return manifest, None
    if protected := granting.draft(name, asked, places):
        return protected, None
    configured = shared.of_goose(places.sources).get(name) or servers.named(name, places.sources)
    if isinstance(configured, Configured):
        if configured.url:
            return remote_drafting.of_client(configured), None
        if not launch.wrapped_name(configured.command):
            return drafting.of_command(configured, asked, places), None
    if usual := catalogue.package_named(name):
        return drafting.of_package(usual.replace(arguments=()), None, asked, places)
    raise Refused(
        f"there is no extension {name} yet; add pypi:PACKAGE, npm:PACKAGE or -- COMMAND. The "
        f"reference servers are {', '.join(catalogue.shipped())}"
    )


def _next_steps(found: inventory.Entry, new: Manifest) -> list[str]:
    steps = [f"{found.state}: {found.detail}"] if found.state != inventory.READY else []
    client = found.configured
    given = (*client.secrets, *client.variables) if isinstance(client, Configured) else ()
    unset = (secret for secret in new.secret_names if secret not in given)
    steps += [f"to store its secret: goosepen secret set {secret}" for secret in unset]
    if not new.url:
        steps.append(f"to grant more: goosepen ext add {found.name} --allow-host HOST, and so on")
    if found.configured is None:
        command = f"goosepen ext run {found.name}"
        steps.append(f"the command for `goose configure` or any MCP client: {command}")
        # Goose takes a label with a dot, or of one character, for a part of the command.
        label = found.name.replace(".", "_").ljust(2, "_")
        option = f"--with-extension '{label}:{command}'"
        steps.append(f"to try it: goosepen goose session --sandbox {option}")
    return steps
