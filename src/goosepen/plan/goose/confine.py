"""The plan of a session of Goose: its own pen, with its shell and each extension beside it."""

import os
import shlex
from collections.abc import Callable, Mapping

from goosepen.backends import choice
from goosepen.base.errors import Refused
from goosepen.base.messages import debug
from goosepen.helpers.flows.order import Order
from goosepen.helpers.goose.brought import Item
from goosepen.helpers.goose.config import SETTINGS
from goosepen.helpers.goose.tokens import TOKEN_CACHES
from goosepen.helpers.journal.interface import Report
from goosepen.plan import pens, sessions, siblings
from goosepen.plan.extensions import Configured, locks, newcomers
from goosepen.plan.goose import (
    briefing,
    folders,
    library,
    needs,
    other_store,
    places,
    plugins,
    reach,
    recipes,
    remotes,
    serving,
    trust,
    waiting,
)
from goosepen.plan.goose.arguments import CommandLine
from goosepen.plan.goose.options import CHANGES_GOOSE, TALKS
from goosepen.plan.goose.program import Program
from goosepen.policy import approvals
from goosepen.policy.model import CONTAINERS, READ, Policy
from goosepen.policy.plans import Job, SessionPlan
from goosepen.policy.resolve import resolve
from goosepen.policy.rules import named
from goosepen.policy.sources import Sources, ceiling
from goosepen.policy.toolchains import find_program


def plan(
    session: str,
    program: Program,
    line: CommandLine,
    sources: Sources,
    offers: int,
    can_ask: Callable[[], bool],
) -> SessionPlan | None:
    """None if the person is first to be asked about an extension, or what the project brings."""
    _refuse_changes(line, program)
    shell = _shell(sources)
    # The user's own policy, which says what is hidden and what is writable.
    plain = resolve(sources, [shell]).replace(session=session, pen_id=os.urandom(16))
    try:
        locks.check_agent("goose", program.path, sources, plain)
    except pens.Recorded as error:
        return pens.refused(session, error)
    where = places.find(sources.folders, sources.environment)
    trust.check_restraints(sources, where, plain)
    method = choice.choose(plain.method)
    if waiting.find(line, where, plain) and can_ask():
        return None
    needed = needs.work_out(line, sources, where, plain, mounts=method.mounts)
    _refuse_sign_in(line, needed, program)
    if (new := newcomers.among(needed.programs, sources.folders)) and can_ask():
        return None
    arguments, tls = serving.with_certificate(needed.arguments, line, plain)
    command = [program.path, *arguments]
    readable = library.rules(where, needed.settings, sources.environment, plain)
    if method.name in CONTAINERS:  # wherever it is installed, the image need not have it
        readable.append(named(READ, program.path, "Goose itself").replace(links=()))
        command[0] = readable[-1].path

    descriptors = siblings.descriptors(command)
    told = briefing.text(plain, method.mounts) + remotes.hint(needed.programs, sources.folders)
    told += briefing.about_newcomers(new)
    files = {**needed.files, briefing.FILE: told.encode()}
    files |= other_store.consult(line, sources, where, plain)
    if any(trust.in_reach(f"{where.config}/{name}", plain) for name in SETTINGS):
        offers = -1  # a pen could have put a link there
    notes = [*needed.notes, *([serving.SCHEDULER] if "--enable-scheduler" in line.goose else [])]
    copies = plugins.copies(where, needed.settings, plain, notes if line.uses_model else [])
    made = folders.make(
        sources,
        where,
        files,
        needed.caches,
        copies,
        descriptors[1],
        offers,
        mounts=method.mounts,
        with_memory=library.has_memory(where, plain),
    )
    if other_store.FILE in files:
        command = other_store.importing(command, where.config if method.mounts else made.config)
    debug(f"Goose's history: {made.history}")
    added, variables = folders.additions(made, where, needed, plain, mounts=method.mounts)
    variables = {**needed.variables, **program.variables, **variables}
    variables["GOOSE_SHELL"] = siblings.shell_shim(shell)
    variables["PATH"] = trust.search_path(plain.environment, plain)
    variables[briefing.SETTING] = briefing.file_names(needed.settings)

    agent = resolve(
        sources, command, grants=readable + folders.grants(made, where), variables=variables
    )
    agent = sessions.without(agent, needed.private - variables.keys()).with_rules(
        [*needed.copies, *tls, *added]
    )
    agent = reach.add_to(agent.replace(notes=(*agent.notes, *notes)), needed, line)
    agent = sessions.as_agent(agent, session, sources, needed.unspoken).replace(system_trust=True)
    agent = agent.replace(unlisted=folders.unlisted(where, agent.environment))
    agent = siblings.for_agent(agent, shell, made.tmp, descriptors[0])

    programs = dict(needed.programs)
    for name, copy in copies.items() if line.uses_model else ():
        programs |= copy.configured(made.plugins[name])
    order = _flows(line, sources, where, plain)
    report = Report("", command=tuple(command), explains=True, flows=order)
    filters = [Job("acp")] if line.subcommand == "acp" and not line.asks_help else []
    other_hooks = any(copy.has_hooks for copy in copies.values()) or folders.has_other_hooks(where)
    approved = tuple(approvals.below(sources.folders, sources.project).values())
    scripts = (
        *library.skills(where, plain),
        *folders.of_plugins(made, where, mounts=method.mounts),
    )
    recipe = sessions.Shell(
        sources, session, shell, made.tmp, needed.private, needed.variables, plain.pen_id, scripts
    )
    return sessions.plan(
        agent,
        report,
        recipe,
        plain,
        programs,
        method,
        descriptors,
        other_hooks=other_hooks,
        filters=filters,
        approved=approved,
    )


def programs(line: CommandLine, sources: Sources) -> Mapping[str, Configured]:
    """The extensions that would get pens of their own."""
    plain = resolve(sources, [_shell(sources)])
    where, mounts = (
        places.find(sources.folders, sources.environment),
        choice.choose(plain.method).mounts,
    )
    return needs.work_out(line, sources, where, plain, mounts=mounts).programs


def brought(line: CommandLine, sources: Sources) -> list[Item]:
    """The project's plugins and recipes that the person is to be asked about."""
    where = places.find(sources.folders, sources.environment)
    return waiting.find(line, where, resolve(sources, [_shell(sources)]))


def _flows(
    line: CommandLine, sources: Sources, where: places.Places, shell: Policy
) -> Order | None:
    own = recipes.libraries(where, sources.environment)
    chosen = (recipes.as_written(name, own, shell) for name in line.given("--recipe"))
    typed = (*line.given("-t", "--text", "--system", "--params"), *chosen)
    has_history = line.resumes or line.subcommand in ("acp", "serve")
    return sessions.flow_order(sources, shell, typed, has_history=has_history)


def _shell(sources: Sources) -> str:
    """The one that Goose would choose."""
    chosen = sources.environment.get("GOOSE_SHELL")
    for name in [chosen] if chosen else ["bash", "sh", "/bin/sh"]:
        if path := find_program(name, sources.environment, sources.folder):
            return path
    raise Refused(f"cannot find the shell {chosen or 'sh'}; check GOOSE_SHELL and PATH")


def _refuse_changes(line: CommandLine, program: Program) -> None:
    if line.subcommand == "term init" and not line.asks_help:
        raise Refused(
            "the aliases from `goose term init` would run Goose with no sandbox. Use this instead:"
            " alias @g='goosepen goose run --sandbox -t'"
        )
    what = CHANGES_GOOSE.get(line.subcommand)
    if what and not line.asks_help:
        raise Refused(
            f"`goose {line.subcommand}` changes Goose's own {what}, which no sandbox may do;"
            f" {_without_sandbox(line.subcommand, program)}"
        )


def _refuse_sign_in(line: CommandLine, needed: needs.Needs, program: Program) -> None:
    """Goose would begin one, and save it in a folder that ends with the session.

    A subagent's provider may never be used, and a resumed session has the one that it had.
    """
    if line.subcommand not in TALKS or line.only_shows_recipe or not needed.providers:
        return
    if line.resumes and not line.given("--provider"):
        return
    main = needed.providers[0]
    cache = None if main.definition else TOKEN_CACHES.get(main.name)
    has_key = any(name in needed.variables for name in main.secrets)
    if cache and cache not in needed.signed_in and not has_key:
        raise Refused(
            f"Goose is not signed in to {main.name}, and a sandbox cannot keep a new"
            " sign-in. Sign in with `goosepen goose configure`;"
            f" {_without_sandbox('configure', program)}"
        )


def _without_sandbox(subcommand: str, program: Program) -> str:
    if (limit := ceiling()) and limit.sandbox:
        command = shlex.join([program.path, *subcommand.split()])
        return f"under {limit.name}, run it without goosepen: {command}"
    return "run it with --sandbox=false"
