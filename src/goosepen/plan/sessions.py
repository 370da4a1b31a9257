"""What the session of any agent has: a pen that reaches its providers, and a shell beside it."""

from collections.abc import Mapping, Sequence

from goosepen.backends.interface import Method
from goosepen.base import wire
from goosepen.base.errors import Refused
from goosepen.helpers.activity import AGENT
from goosepen.helpers.flows.order import Order
from goosepen.helpers.goose.refusals import OwnPen
from goosepen.helpers.journal.interface import Report
from goosepen.plan import flows, pens, siblings
from goosepen.plan.extensions import Configured
from goosepen.plan.recipes import Recipe
from goosepen.policy import allowed
from goosepen.policy.hosts import HostRule, SecretRule
from goosepen.policy.model import AGENT_CACHES, ASK, HIDE, OFF, SHOWN, Policy, Rule, kind_at
from goosepen.policy.plans import Job, PenPlan, SessionPlan
from goosepen.policy.resolve import resolve
from goosepen.policy.sources import Sources, limits_hosts


class Shell(Recipe):
    session: str
    program: str
    tmp: str
    private: frozenset[str]  # the names of the agent's secrets
    stored: Mapping[str, str]  # the variables that the agent has stored, which --secret may name
    pen_id: bytes
    rules: tuple[Rule, ...]  # to read the scripts of skills, and to hide the agent's folders

    def first(self, policy: Policy) -> PenPlan:
        """The user's own policy, less the agent's secrets. The time limit is the agent's."""
        policy = without(policy, self.private).replace(
            given={**policy.given, **self.stored},
            limits=policy.limits.replace(timeout=None),
            notes=(),
            flows=self.sources.flows(ASK),
            home_index=b"",
        )
        policy = policy.with_rules(
            rule
            for rule in self.rules
            if rule.source or rule.kind == HIDE or kind_at(rule.path, policy.rules) not in SHOWN
        )
        return siblings.shell_pen(policy, self.program, self.tmp)

    def plan(self, rights: Sequence[tuple[str, str]]) -> PenPlan:
        sources = self.sources.widened(allowed.options(rights, allowed.LIVE_ORIGIN))
        if unset := [
            n for flag, n in rights if flag == allowed.ENV and n not in sources.environment
        ]:
            raise Refused(f"{unset[0]} was not set when the session started")
        policy = resolve(sources, [self.program])
        return self.first(policy.replace(session=self.session, pen_id=self.pen_id))


def without(policy: Policy, names: frozenset[str]) -> Policy:
    gone = (names & policy.environment.keys()) - policy.allowed.keys()
    kept = {name: value for name, value in policy.environment.items() if name not in gone}
    return policy.replace(environment=kept, removed=tuple(sorted({*policy.removed, *gone})))


def as_agent(policy: Policy, session: str, sources: Sources, unspoken: Sequence[str]) -> Policy:
    """`unspoken` are its extensions' secrets, which must not reach the journal."""
    masked = {f"EXTENSION_SECRET_{n}": value for n, value in enumerate(unspoken)}
    caches = (rule.replace(store=AGENT_CACHES) for rule in policy.rules.values() if rule.store)
    return policy.with_rules(caches).replace(
        given={**policy.given, **masked},
        session=session,
        role=AGENT,
        asks=False,
        flows=OFF if sources.flows(ASK) == OFF else ASK,  # it can fetch an image
    )


def reaching(policy: Policy, hosts: Sequence[HostRule], secrets: Sequence[SecretRule]) -> Policy:
    """With its providers. Ports that the user published are the shell's, so they are left out."""
    policy = policy.replace(published=())
    if policy.shares_network and not (secrets or limits_hosts()):
        return policy
    listed = tuple({str(rule): rule for rule in (*hosts, *(policy.hosts or ()))}.values())
    return policy.replace(
        hosts=listed or policy.hosts or (),
        any_host=policy.shares_network,
        secrets=(*policy.secrets, *secrets),
    )


def flow_order(
    sources: Sources, shell: Policy, typed: Sequence[str], *, has_history: bool
) -> Order | None:
    order = flows.order(sources, ASK)
    return order and order.replace(
        typed=tuple(typed),
        known=(*order.known, *flows.remotes(shell.project)),
        has_history=has_history,
        branch=flows.branch(shell.project),
        has_gate=shell.hosts is not None or limits_hosts(),
    )


def plan(
    agent: Policy,
    report: Report,
    shell: Shell,
    plain: Policy,
    programs: Mapping[str, Configured],
    method: Method,
    descriptors: tuple[int, int],
    *,
    other_hooks: bool,
    filters: Sequence[Job] = (),
    approved: tuple[str, ...] = (),
    runs: tuple[str, ...] = (),
) -> SessionPlan:
    """`plain` is the user's own policy, and `approved` the digests of the project's recipes."""
    extensions = {}
    if programs:
        from goosepen.plan.extensions import running  # slow

        extensions = running.siblings(agent.session, programs, shell.sources, f"{shell.tmp}/files")
    written = [path for _, paths in extensions.values() for path in paths]
    own_pen = OwnPen(agent.replace(home_index=b""), method.mounts, method.scratch(agent), approved)
    journal = pens.journal(agent, pins=True)
    return SessionPlan(
        pens.pen(agent, report, *filters, runs=runs),
        journal.replace(write=(*journal.write, f"{shell.tmp}/files/")),
        pens.checkpoints_of(
            agent, report, written, other_hooks=other_hooks, agent=wire.dumps(own_pen)
        ),
        shell.kept_with(shell.first(plain)),
        {name: pen for name, (pen, _) in extensions.items()},
        descriptors,
    )
