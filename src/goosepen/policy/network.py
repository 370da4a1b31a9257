"""Which hosts a pen may reach, with which secrets, and which of its ports can be reached."""

from __future__ import annotations

from goosepen.base.errors import Refused
from goosepen.policy import hosts
from goosepen.policy.hosts import HostRule
from goosepen.policy.model import WRITE, Policy
from goosepen.policy.sources import Layer, Sources, limits_hosts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence


def add_to(policy: Policy, sources: Sources) -> Policy:
    secrets, published = [], []
    for layer in sources.layers:
        for text in layer.options.secrets:
            secrets.append(hosts.parse_secret(text, layer.origin("--secret")))
        for text in layer.options.publish:
            published.append(hosts.parse_publish(text, layer.origin("--publish")))
    listing = host_lists(sources, network=policy.profile.network)
    if policy.profile.network and not (listing or secrets or policy.asks):
        if limits_hosts():  # it will get a gate after all
            return policy.replace(published=tuple(published))
        for port in published:  # the pen is on the host's own network
            if port.host_port != port.port:
                raise Refused(
                    f"--publish {port}: with an open network, a pen's ports are already the "
                    "host's. To use another number, close the network or name hosts"
                )
        return policy
    if all(layer.options.hosts for layer in listing):
        listing += [layer for layer in sources.layers if layer.only_widens]
    given = [(layer, rule) for layer in listing for rule in _rules_of(layer, sources, policy)]
    rules, always = [r for _, r in given], [r for layer, r in given if layer.only_widens]
    narrow = [rule for rule in (*rules, *(s.host for s in secrets)) if rule.is_narrow]
    of_secrets = [secret.host for secret in secrets if not _follows(secret.host, narrow, always)]
    secrets += [
        secret.replace(host=rule)
        for secret in secrets
        for rule in always
        if secret.host.is_narrow and rule.extends_secrets and secret.host.covers(rule)
    ]
    return policy.replace(
        hosts=_once(rules + of_secrets),
        secrets=tuple(secrets),
        published=tuple(published),
        notes=(*policy.notes, *_without_effect(rules, rules + of_secrets)),
    )


def _follows(host: HostRule, narrow: Sequence[HostRule], always: Sequence[HostRule]) -> bool:
    """A secret with no limits of its own must not undo those that a rule sets for its host."""
    same = (r for r in narrow if hosts.same_host(r.host, host.host) and r not in always)
    return not host.scope and any(set(rule.ports) & set(host.ports) for rule in same)


def _without_effect(listed: Sequence[HostRule], rules: Sequence[HostRule]) -> Iterator[str]:
    for rule in listed:
        if rule.is_narrow and not rule.preset:
            if wider := next((r for r in rules if not r.is_narrow and r.covers(rule)), None):
                yield f"{rule} limits nothing, since {wider} ({wider.origin}) grants the host"


def host_lists(sources: Sources, *, network: bool) -> list[Layer]:
    """The sources whose hosts count. Lists add up, down to the first that is empty."""
    found, layers = [], [layer for layer in sources.layers if not layer.only_widens]
    for layer in layers:
        listed = layer.options.hosts
        if listed is not None and not (layer.only_narrows and listed):
            found.append(layer)
            if not listed:
                break
    if found or not network or sources.asks or any(o.secrets for o in sources.options):
        return found
    # To a pen that would reach every host, any list is a loss. A pen could have made the
    # innermost of these files, so the outermost decides.
    return [layer for layer in layers if layer.options.hosts][-1:]


def _rules_of(layer: Layer, sources: Sources, policy: Policy) -> Iterator[HostRule]:
    origin = layer.origin("--allow-host")
    for text in layer.options.hosts or ():
        if text.startswith("@"):
            writable = [rule.path for rule in policy.of_kind(WRITE)]
            from goosepen.policy import presets  # slow: it loads parsers for many formats

            yield from presets.expand(text, origin, sources.folders, sources.environment, writable)
        else:
            yield hosts.parse(text, origin)


def _once(rules: Sequence[HostRule]) -> tuple[HostRule, ...]:
    first: dict[str, HostRule] = {}
    for rule in rules:
        first.setdefault(str(rule), rule)
    return tuple(first.values())
