"""From an extension's name to its exit status. This takes over the calling process."""

from __future__ import annotations

import os

from goosepen.base.errors import REFUSED, Refused, reason
from goosepen.base.messages import say
from goosepen.helpers.journal import lines as journals
from goosepen.helpers.journal import names
from goosepen.monitor import session
from goosepen.plan.extensions import commands, confinement, floods, launch, locks, shelf, wrapped
from goosepen.plan.extensions.advice import Advice
from goosepen.plan.extensions.brokering import Brokering
from goosepen.plan.extensions.places import Places
from goosepen.policy import hosts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from goosepen.host.hearing import Fields
    from goosepen.host.siblings.link import Link
    from goosepen.plan.extensions.configured import Configured
    from goosepen.policy.model import Policy
    from goosepen.policy.sources import Sources

    Tell = Callable[..., None]

_MOST_HOSTS_TOLD = 5


def run(
    name: str,
    configured: Configured | None,
    sources: Sources,
    *,
    link: Link | None = None,
    trace: bool = False,
    browser: Sequence[str] | None = None,
) -> int:
    """Run it in a pen on descriptors 0, 1 and 2. A refusal is told, and has its own status.

    `browser` is the arguments of a browser that starts it as a native messaging host.
    """
    name = (configured and configured.name) or name

    def tell(*lines: str) -> None:
        if lines:
            say(*lines)
            if link:
                link.tell(*lines)

    try:
        return _run(name, configured, sources, link, trace, tell, browser)
    except (Refused, OSError) as error:
        tell(f"extension {name}: not started: {reason(error)}")
        return REFUSED


def _run(
    name: str,
    configured: Configured | None,
    sources: Sources,
    link: Link | None,
    trace: bool,
    tell: Tell,
    browser: Sequence[str] | None,
) -> int:
    places = Places(sources := wrapped.sources_for(configured, sources))
    chosen = launch.choose(name, configured, places)
    if wanted := commands.package_of(asked := chosen.command):
        from goosepen.plan import supply

        installed = supply.install(wanted, sources, say=tell)
        chosen = chosen.replace(command=tuple(installed.command), installed=installed)
        chosen = chosen.replace(package=f"{wanted.ecosystem}:{wanted.name}")
    policy = floods.contain(_policy_for(chosen, places))
    locks.check_extension(chosen, places, policy, link)
    advice = Advice(chosen, policy)
    if browser is not None or (chosen.manifest and chosen.manifest.origins):
        from goosepen.plan.extensions import native

        chosen = native.called(chosen, browser, policy)
    tell(*advice.before())
    brokering = Brokering(chosen.replace(command=asked), places, policy, tell)
    policy, tracing = policy.replace(notes=()), None
    if trace:
        from goosepen.helpers.denials.manifests import Trace

        policy = policy.replace(trace="denials")
        tracing = Trace(policy)
    refused: set[str] = set()

    def on_event(kind: str, fields: Fields) -> None:
        if kind == "refusal" and "flag" in fields and len(refused) < _MOST_HOSTS_TOLD:
            host = hosts.join(str(fields.get("host")), int(fields.get("port", 0)))
            if host not in refused:
                refused.add(host)
                tell(*advice.refused_host(host))

    try:
        outcome = session.supervise(
            policy,
            chosen.command,
            name=name if link else _session_name(name, sources),
            link=link,
            on_trace=tracing.add if tracing else None,
            on_event=on_event,
            broker=brokering.start,
        )
    except Refused as error:
        if not (brokering.broker and brokering.broker.failure == str(error)):
            raise
        tell(f"extension {name}: ended: {error}")
        return REFUSED
    tell(*advice.after(outcome, traced=trace))
    if tracing:
        first, *more = tracing.summary()
        tell(f"extension {name}: {first}", *more)
    return outcome.status


def _policy_for(chosen: launch.Launch, places: Places) -> Policy:
    if chosen.url:
        from goosepen.plan.extensions import remote

        return remote.policy_for(chosen, places)
    return confinement.policy_for(chosen, places)


def _session_name(name: str, sources: Sources) -> str | None:
    """Several clients may run one extension, and only one session can have a name."""
    if not shelf.is_name(name):
        return None
    try:
        names.Claim(journals.folder_of(sources.folders), name).release()
    except Refused:
        return f"{name}-{os.getpid()}"
    except OSError:
        pass  # no journal has been made yet
    return name
