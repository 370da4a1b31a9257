"""From an extension's name to the plan of its pen."""

import os
import sys
from collections.abc import Mapping, Sequence

from goosepen.backends import choice
from goosepen.base import errands, projects, wire
from goosepen.base.errors import Refused, reason
from goosepen.base.paths import follow
from goosepen.helpers.journal import handing
from goosepen.helpers.journal.endings import Advice
from goosepen.helpers.journal.handing import Handover
from goosepen.helpers.journal.interface import Report
from goosepen.plan import flows, pens, supply
from goosepen.plan.extensions import (
    advice,
    brokering,
    browsing,
    checkouts,
    commands,
    confinement,
    launch,
    locks,
    managed,
    native,
    remote,
    shelf,
    wrapped,
)
from goosepen.plan.extensions.configured import Configured
from goosepen.plan.extensions.model import Launch
from goosepen.plan.extensions.places import Places
from goosepen.plan.recipes import Recipe
from goosepen.plan.siblings import HANDED
from goosepen.policy.model import ASK, OFF, TEMP, WRITE, Limits, Policy
from goosepen.policy.plans import Job, PenPlan, SessionPlan
from goosepen.policy.sources import Sources

# So that a flood ends only that extension. A limit that a manifest names is enforced or refused;
# these apply where they can.
USUAL_LIMITS = Limits(memory=2 << 30, pids=512)
_AT_ONCE = 4
_ORIGIN = "the default for an extension"


class Extension(Recipe):
    session: str
    launch: Launch
    report: Report
    filters: tuple[Job, ...]

    def plan(self, rights: Sequence[tuple[str, str]]) -> PenPlan:
        policy = confinement.policy_for(self.launch, Places(self.sources), rights)
        policy = _with_usual_limits(policy, self.launch).replace(notes=(), session=self.session)
        policy = _with_tmp(policy, self.handover)
        assert self.report.brokered
        filters = brokering.widened(self.report.brokered, self.launch, policy)
        plan = pens.pen(policy, self.report.replace(messages=(), is_again=True), *filters)
        return plan.replace(check=locks.check_at_start(self.launch, self.sources))

    @property
    def handover(self) -> Handover | None:
        return self.report.brokered.handover if self.report.brokered else None

    def completed(self, plan: PenPlan) -> PenPlan:
        """The plan of its first start."""
        if self.handover:
            plan = plan.replace(to_make=(*plan.to_make, self.handover.real))
        return self.kept_with(plan) if self.report.renewable else plan


def alone(
    session: str,
    name: str,
    configured: Configured | None,
    sources: Sources,
    *,
    trace: bool = False,
    browser: Sequence[str] | None = None,
) -> SessionPlan:
    """`browser` is the arguments of a browser that starts it as a native messaging host."""
    name = (configured and configured.name) or name
    try:
        policy, recipe = _prepared(session, "", name, configured, sources, trace, browser)
        report = recipe.report.replace(name=name if shelf.is_name(name) else None, any_name=True)
        if report.brokered and report.brokered.settings.flows != OFF:
            report = report.replace(flows=flows.order(sources, OFF))
        plan = pens.alone(session, policy, report, *recipe.filters)
        return plan.replace(main=recipe.completed(plan.main))
    except pens.Recorded as error:
        error.report = error.report.replace(advice=Advice(name))
        return pens.refused(session, error)
    except (Refused, OSError) as error:
        raise Refused(f"extension {name}: not started: {reason(error)}") from None


def siblings(
    session: str, programs: Mapping[str, Configured], sources: Sources, copies: str
) -> dict[str, tuple[PenPlan, list[str]]]:
    """They are planned side by side, since each may wait for an install or for a lock's hashes.

    `copies` is the folder for the files that they hand to the agent.
    """
    if not programs:
        return {}
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        plans = pool.map(
            lambda key: _sibling(session, key, programs[key], sources, copies), programs
        )
        return dict(zip(programs, plans, strict=True))


def _sibling(
    session: str, key: str, configured: Configured, sources: Sources, copies: str
) -> tuple[PenPlan, list[str]]:
    """With the paths that it can write. A refusal is told only if the agent asks for it."""
    name, label = configured.name or key, f"extension {key}"
    try:
        policy, recipe = _prepared(session, label, name, configured, sources, False, None, copies)
        plan = recipe.completed(pens.pen(policy, recipe.report, *recipe.filters))
        plan = plan.replace(check=locks.check_at_start(recipe.launch, recipe.sources))
        return plan, [rule.path for rule in policy.of_kind(WRITE) if rule.source is None]
    except (Refused, OSError) as error:
        records = error.report.records if isinstance(error, pens.Recorded) else ()
        report = Report(label, records=records, advice=Advice(name))
        return PenPlan(label, wire.dumps(report), reason(error)), []


def _prepared(
    session: str,
    label: str,
    name: str,
    configured: Configured | None,
    sources: Sources,
    trace: bool,
    browser: Sequence[str] | None,
    copies: str = "",
) -> tuple[Policy, Extension]:
    mode = sources.flows(ASK if label else OFF)  # another client's user types unheard
    places = Places(sources := wrapped.sources_for(configured, sources))
    chosen = launch.choose(name, configured, places).replace(code=configured and configured.code)
    chosen = chosen.replace(is_brought=bool(label) and shelf.is_projects(name))
    managed.check(chosen.command, chosen.url)
    if shelf.team_of(chosen.name):
        from goosepen.plan.extensions import team

        chosen = chosen.replace(approval=team.check_approved(chosen.name, sources))
    if wanted := commands.package_of(asked := chosen.command, chosen.name):
        installed = supply.find(wanted, sources.folders) or errands.run("install", wanted, sources)
        chosen = chosen.replace(command=tuple(installed.command), installed=installed)
        chosen = chosen.replace(package=wanted.identity)
    chosen = checkouts.resolved(chosen, sources, lambda own: errands.run("install", own, sources))
    policy = _with_usual_limits(_policy_for(chosen, places), chosen)
    locks.check_extension(chosen, places, policy)
    before, after = advice.before(chosen, policy), advice.after(chosen, policy, traced=trace)
    if browser is not None or (chosen.manifest and chosen.manifest.origins):
        chosen = native.called(chosen, browser, policy)
    brokered, notes = brokering.brokered(chosen.replace(command=asked), places, policy)
    if brokered.settings.protocol == "mcp" and not chosen.url:
        brokered = brokered.replace(handover=_handover(session, label, chosen, policy, copies))
        policy = _with_tmp(policy, brokered.handover)
    if mode != OFF and brokered.settings.protocol == "mcp":
        guarded = brokered.settings.replace(flows=mode, reach=flows.reach(policy))
        brokered = brokered.replace(settings=guarded)
    messages = (before, *((note,) for note in notes))
    report = Report(
        label,
        command=chosen.command,
        messages=messages,
        advice=after,
        brokered=brokered,
        owner=confinement.owner_of(chosen),
        always=confinement.always_allowed(chosen, sources),
        renewable=brokered.settings.protocol == "mcp" and not (chosen.url or trace),
    )
    names = chosen.manifest.secret_names if chosen.manifest and not chosen.url else ()
    secrets = {name: policy.given[name] for name in names}  # no later planner asks the keyring
    chosen = chosen.replace(variables={**chosen.variables, **secrets})
    policy = policy.replace(notes=(), trace="denials" if trace else None, session=session)
    return policy, Extension(sources, session, chosen, report, brokering.filters(brokered))


def _handover(
    session: str, label: str, chosen: Launch, policy: Policy, copies: str
) -> Handover | None:
    """None if its /tmp is not its own, or must be left to the method."""
    if (rule := policy.rules.get(follow("/tmp")[0])) is None or rule.kind != TEMP:
        return None
    mark, mounts = projects.digest(label)[:6], choice.choose(policy.method).mounts
    real, name = f"{handing.top(policy.folders)}/{session}-{mark}", label.partition(" ")[2]
    has_browser = chosen.manifest and chosen.manifest.browser
    if has_browser and not mounts and len(os.fsencode(real)) > browsing.LONGEST_TMPDIR:
        return None
    where = Handover(real, "/tmp" if mounts else real)
    if copies:
        name = name if shelf.is_name(name) else mark
        seen_at = f"{HANDED if mounts else copies}/{name}"
        where = where.replace(copies=f"{copies}/{name}", copies_seen_at=seen_at)
    return where


def _with_tmp(policy: Policy, where: Handover | None) -> Policy:
    if where is None:
        return policy
    return policy.with_rules([policy.rules[follow("/tmp")[0]].replace(source=where.real)])


def _policy_for(chosen: Launch, places: Places) -> Policy:
    if chosen.url:
        return remote.policy_for(chosen, places)
    return confinement.policy_for(chosen, places)


def _with_usual_limits(policy: Policy, chosen: Launch) -> Policy:
    if sys.platform == "darwin":  # it has no cgroups, and its RLIMIT_DATA counts reserved space
        return policy
    has_browser = chosen.manifest and chosen.manifest.browser
    usual = (browsing.LIMITS if has_browser else USUAL_LIMITS).to_fields().items()
    missing = {name: value for name, value in usual if getattr(policy.limits, name) is None}
    return policy.replace(
        limits=policy.limits.replace(**missing),
        default_limits=tuple(missing),
        origins={**policy.origins, **dict.fromkeys(missing, _ORIGIN)},
    )
