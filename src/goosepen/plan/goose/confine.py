"""Running Goose in a pen, with its shell and each extension in a pen beside it."""

from __future__ import annotations

from contextlib import nullcontext
from functools import partial

from goosepen import backends as pen
from goosepen.base.errors import Refused, reason
from goosepen.base.messages import debug
from goosepen.helpers.goose import history, hooks
from goosepen.helpers.goose.config import StandIn
from goosepen.host.siblings import Siblings
from goosepen.monitor import session
from goosepen.plan.extensions import confinement, locks, running, shelf, wrapped
from goosepen.plan.extensions.places import Places
from goosepen.plan.goose import briefing, library, needs, places, reach, trust
from goosepen.plan.goose.options import CHANGES_GOOSE
from goosepen.policy.model import AGENT_CACHES, CONTAINERS, READ, WRITE
from goosepen.policy.resolve import resolve
from goosepen.policy.rules import named
from goosepen.policy.toolchains import find_program

TYPE_CHECKING = False
if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from goosepen.host.siblings.link import Link
    from goosepen.plan.extensions import Configured
    from goosepen.plan.goose.arguments import CommandLine
    from goosepen.plan.goose.needs import Needs
    from goosepen.plan.goose.program import Program
    from goosepen.policy.model import Policy, Rule
    from goosepen.policy.sources import Sources


def run(program: Program, line: CommandLine, sources: Sources) -> int:
    """Run Goose and return its exit status."""
    _refuse_changes(line)
    steps = hooks.StepHooks(line.goose) if sources.checkpoints else None
    shell = _shell(sources)
    plain = resolve(sources, [shell])  # the user's policy: what is hidden and what is writable
    locks.check_agent("goose", program.path, sources, plain)
    where = places.find(sources.folders, sources.environment)
    trust.check_restraints(sources, where, plain)
    method = pen.choose(plain.method)
    needed = needs.work_out(line, sources, where, plain, mounts=method.mounts)
    command = [program.path, *needed.arguments]
    readable = library.rules(where, needed.settings, sources.environment, plain)
    if method.name in CONTAINERS:  # wherever it is installed, the image need not have it
        readable.append(named(READ, program.path, "Goose itself").replace(links=()))
        command[0] = readable[-1].path
    kept = history.History(sources)
    files = {**needed.files, briefing.FILE: briefing.text(plain, method.mounts).encode()}
    stand_in = StandIn(sources.folders, where.config, mounts=method.mounts)
    variables = {**needed.variables, **program.variables}
    try:
        try:
            own = [*kept.open(where), stand_in.fill(files, needed.caches)]
            added, more = _folders(
                stand_in, kept, steps, where, needed, plain, mounts=method.mounts
            )
            variables |= more
        except OSError as error:
            error.filename = error.filename or sources.folders.own_state
            raise Refused(f"cannot set up Goose's folders: {reason(error)}") from None
        debug(f"Goose's history: {kept.folder}")
        services = {n: partial(_serve, n, each, sources) for n, each in needed.programs.items()}
        siblings = Siblings(_for_shell(plain, needed), shell, services, kept.tmp, stand_in.close)
        siblings.writable = _written_by(needed, sources)
        if steps:
            siblings.hooks, siblings.inherited = steps.for_helper, [steps.for_agent]
        variables["GOOSE_SHELL"] = siblings.shell_shim
        variables[briefing.SETTING] = briefing.file_names(needed.settings)
        agent = resolve(sources, command, grants=readable + own, variables=variables)
        agent = _without(agent, needed.private - variables.keys()).with_rules(
            [*needed.copies, *added]
        )
        agent = agent.with_rules(
            rule.replace(store=AGENT_CACHES) for rule in agent.rules.values() if rule.store
        )
        agent = reach.add_to(agent.replace(notes=(*agent.notes, *needed.notes)), needed, line)
        masked = {f"EXTENSION_SECRET_{n}": value for n, value in enumerate(needed.unspoken)}
        agent = agent.replace(given={**agent.given, **masked}, system_trust=True)
        with _towards_editor(line):
            return session.run(siblings.for_agent(agent), command, siblings=siblings)
    finally:
        stand_in.close()
        kept.close()


def _folders(
    stand_in: StandIn,
    kept: history.History,
    steps: hooks.StepHooks | None,
    where: places.Places,
    needed: Needs,
    policy: Policy,
    *,
    mounts: bool,
) -> tuple[list[Rule], dict[str, str]]:
    """The rules and variables by which Goose finds its own folders, and the plugin for steps."""
    rules, variables, agents = [], {}, where.agents
    if not mounts:
        rules.append(stand_in.as_root(kept.folder, None if steps else agents))
        variables[places.ROOT_SETTING], agents = rules[0].path, f"{rules[0].path}/.agents"
    if steps:
        steps.look_for_others(where.agents, f"{policy.folder}/.agents")
        variables[hooks.SETTING] = steps.setting(agents, needed.settings.get_table(hooks.SETTING))
        if mounts:
            rules += steps.shown_in(agents, stand_in.spare(), policy)
        else:
            steps.beside_links_to(where.agents, agents)
    return rules, variables


def _shell(sources: Sources) -> str:
    """The one that Goose would choose."""
    chosen = sources.environment.get("GOOSE_SHELL")
    for name in [chosen] if chosen else ["bash", "sh", "/bin/sh"]:
        if path := find_program(name, sources.environment, sources.folder):
            return path
    raise Refused(f"cannot find the shell {chosen or 'sh'}; check GOOSE_SHELL and PATH")


def _for_shell(policy: Policy, needed: Needs) -> Policy:
    """The user's own policy, less Goose's secrets. The session's time limit is the agent's."""
    return _without(policy, needed.private).replace(
        given={**policy.given, **needed.variables},  # --secret may name one that Goose has stored
        limits=policy.limits.replace(timeout=None),
        notes=(),
    )


def _without(policy: Policy, names: frozenset[str]) -> Policy:
    gone = (names & policy.environment.keys()) - policy.allowed.keys()
    kept = {name: value for name, value in policy.environment.items() if name not in gone}
    return policy.replace(environment=kept, removed=tuple(sorted({*policy.removed, *gone})))


def _written_by(needed: Needs, sources: Sources) -> list[str]:
    """What the extensions' manifests grant for writing."""
    found, folders = [], sources.folders
    for key, configured in needed.programs.items():
        inner = wrapped.read(configured.command)
        name = inner.name if inner else configured.name or key
        try:
            if shelf.has(name, folders):
                rules = confinement.granted_by(shelf.load(name, folders)[0], Places(sources))
                found += [rule.path for rule in rules if rule.kind == WRITE]
        except Refused:
            continue  # it will not start either, and its own host says why
    return found


def _serve(name: str, configured: Configured, sources: Sources, link: Link) -> int:
    return running.run(name, configured, sources, link=link)


def _towards_editor(line: CommandLine) -> AbstractContextManager[None]:
    if line.subcommand != "acp" or line.asks_help:
        return nullcontext()
    from goosepen.helpers.acp.entry import filtered

    return filtered()


def _refuse_changes(line: CommandLine) -> None:
    what = CHANGES_GOOSE.get(line.subcommand)
    if what and not line.asks_help:
        raise Refused(
            f"`goose {line.subcommand}` changes Goose's own {what}, which no sandbox may do;"
            " run it with --sandbox=false"
        )
