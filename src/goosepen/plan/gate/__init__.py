"""Planning a pen's gate: what the gate is told, and what leads the pen's programs to it."""

from __future__ import annotations

from goosepen.base import wire
from goosepen.helpers.gate import config, upstream
from goosepen.helpers.guard.interface import PORT_MARK, Authorities
from goosepen.helpers.logins.model import Order, Route
from goosepen.plan.gate import authorities, clients, ports, standins
from goosepen.policy.hosts import ANY_PUBLIC
from goosepen.policy.model import Policy
from goosepen.policy.plans import Job
from goosepen.policy.sources import ceiling

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence


def plan(
    policy: Policy, command: Sequence[str], *, is_shell: bool = False
) -> tuple[Job, Policy, list[str], Authorities | None]:
    """The gate's job, and the policy and the command with stand-ins in place of the secrets.

    The last is for the guard, if the gate has an authority that the pen must trust.
    """
    secrets = standins.make(policy)
    proxies = upstream.from_environment(policy.given)
    verifies = secrets or any(p and p.scheme == "https" for p in (proxies.plain, proxies.tunnels))
    trusted = authorities.trusted(policy) if verifies else ()
    read = [rule for rule in policy.hosts or () if rule.is_narrow]
    vouched = {rule.host for rule in (*read, *(rule for s in secrets for rule in s.hosts))}
    # A running pen cannot be made to trust a new authority, and these are often granted more.
    if (policy.asks or is_shell) and not policy.any_host:
        vouched = {ANY_PUBLIC}
    in_pen = None
    java_stores: tuple[str, ...] = ()
    if vouched:
        from goosepen.helpers.gate import keystore
        from goosepen.plan.gate import java

        in_pen = clients.authorities_in_pen(policy)
        if ANY_PUBLIC in vouched or any(rule.preset in ("", "@maven") for rule in read):
            java_stores = java.stores(policy, for_the_gate=True)
        if verifies:
            trusted = (*trusted, *keystore.in_files(java_stores))
    settings = config.Config(
        rules=policy.hosts or (),
        proxy_port=ports.of_proxy(policy),
        published=tuple(dict.fromkeys((p.host_port, p.port) for p in policy.published)),
        secrets=secrets,
        upstream=proxies,
        trusted=trusted,
        authority_files=() if verifies else authorities.safe_files(policy),
        java_stores=() if verifies else java_stores,
        vouches_for=tuple(sorted(vouched)),
        own_logins=standins.own_logins(policy, secrets),
        any_host=policy.any_host,
        asks=policy.asks,
        flows=policy.flows,
        ceiling=policy.ceiling,
    )
    words = [standins.replaced(word, secrets) for word in command]  # the user's shell expands them
    return (
        Job("gate", wire.dumps(settings)),
        clients.prepared(policy, PORT_MARK, secrets, in_pen),
        words,
        in_pen,
    )


def keeper(policy: Policy) -> Job | None:
    """For the secrets that stand for sign-ins."""
    logins = {rule.name: rule.kept for rule in policy.secrets if rule.kept}
    return Job("keeper", wire.dumps(Order(logins, route(policy)))) if logins else None


def route(policy: Policy) -> Route:
    """For the process that makes or renews a sign-in: the gate's proxy and authorities."""
    proxies = upstream.from_environment(policy.given)
    return Route(proxies, authorities.safe_files(policy), ceiling())
