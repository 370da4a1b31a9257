"""Which hosts a pen may reach, with which secrets, and which of its ports can be reached."""

from __future__ import annotations

from goosepen.base.errors import Refused
from goosepen.policy import hosts
from goosepen.policy.hosts import HostRule
from goosepen.policy.model import WRITE, Policy
from goosepen.policy.sources import Layer, Sources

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
        for port in published:  # the pen is on the host's own network
            if port.host_port != port.port:
                raise Refused(
                    f"--publish {port}: with an open network, a pen's ports are already the "
                    "host's. To use another number, close the network or name hosts"
                )
        return policy
    if all(layer.options.hosts for layer in listing):
        listing += [layer for layer in sources.layers if layer.only_widens]
    rules = [rule for layer in listing for rule in _rules_of(layer, sources, policy)]
    rules += [secret.host for secret in secrets]
    return policy.replace(hosts=_once(rules), secrets=tuple(secrets), published=tuple(published))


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
