"""What an extension's broker and masker are told."""

import re

from goosepen.base import wire
from goosepen.base.messages import quoted
from goosepen.helpers.broker import settings
from goosepen.helpers.journal import masking
from goosepen.helpers.journal.brokers import Brokered
from goosepen.helpers.masker import spellings
from goosepen.plan.extensions.model import Launch
from goosepen.plan.extensions.places import Places
from goosepen.policy.model import Policy
from goosepen.policy.plans import Job
from goosepen.policy.variables import looks_secret

_MOST_TOLD = 5
_PLAIN = re.compile(r"https?://(?:[\w-]{1,24}\.)*[\w-]{1,24}(?::\d+)?/?|true|false")
_LONGEST_COMMAND = 8192


def brokered(launch: Launch, places: Places, policy: Policy) -> tuple[Brokered, list[str]]:
    """With what to tell the user.

    `launch` has the command from before any install, so that pins outlast a new version.
    """
    given, command = settings.Settings(launch.name), ""
    if launch.manifest:
        given = settings.of_manifest(launch.name, launch.manifest, places.expand)
    else:
        words = [launch.url] if launch.url else launch.command
        mask = masking.Mask(policy.given, launch.secrets)
        command = " ".join(map(quoted, mask.words(words, _LONGEST_COMMAND)))
    secrets, unmasked = _secrets_of(launch, policy)
    notes = [
        f"extension {launch.name}: the value of {name} is too short or too common to mask"
        for name in unmasked[:_MOST_TOLD]
    ]
    whole = tuple(rule for rule in policy.hosts or () if not rule.is_narrow)  # apps pass no gate
    given = given.replace(caller=launch.caller, hosts=whole)
    return Brokered(given, command, secrets), notes


def filters(of: Brokered) -> tuple[Job, ...]:
    """The masker knows the secrets, which the broker must not. So it stands outside that."""
    masker = Job("masker", wire.dumps([of.secrets, of.settings.protocol != "mcp"]))
    return (masker, Job("broker")) if of.secrets else (Job("broker"),)


def widened(of: Brokered, launch: Launch, policy: Policy) -> tuple[Job, ...]:
    """The first two filters outlast a restart, so new secrets get a masker behind them."""
    secrets = _secrets_of(launch, policy)[0]
    if new := tuple(set(secrets) - set(of.secrets)):
        return (*filters(of.replace(secrets=secrets)), filters(of.replace(secrets=new))[0])
    return filters(of)


def _secrets_of(launch: Launch, policy: Policy) -> tuple[tuple[str, ...], list[str]]:
    """The values, and the names of those that cannot be masked.

    Those that the gate swaps in count too, since a server can send one back.
    """
    named = {*launch.secrets, *(launch.manifest.revealed if launch.manifest else ())}
    # Goose keeps every variable as a secret. A result would be wrong with its site's name masked.
    named = {name for name in named if not _PLAIN.fullmatch(policy.environment.get(name, ""))}
    named |= policy.allowed.keys() if launch.url else set()
    found = {
        name: value
        for name, value in policy.environment.items()
        if name in named or looks_secret(name, value)
    }
    found |= {rule.name: policy.given.get(rule.name, "") for rule in policy.secrets}
    unmasked = [
        name for name in sorted(named & found.keys()) if not spellings.can_mask(found[name])
    ]
    parts = (part for each in found.items() for part in masking.parts(*each))
    return tuple(set(filter(spellings.can_mask, parts))), unmasked
