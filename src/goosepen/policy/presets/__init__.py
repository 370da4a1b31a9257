"""`@pypi` and its kin: the hosts of a package registry, or of the user's mirrors of it.

There is one module for each registry. Its `registries` yields those that the user's tools would
ask, after each tool's own precedence. The hosts are granted for installing, unless the preset is
written as in `@npm:publish`.
"""

import sys
from collections.abc import Mapping, Sequence

from goosepen.base.errors import Refused
from goosepen.policy.folders import Folders
from goosepen.policy.hosts import AUDIT, CLONE, PUBLISH, READ, BadHost, HostRule
from goosepen.policy.presets import cargo, go, maven, npm, public, pypi, rubygems
from goosepen.policy.presets.user import User
from goosepen.policy.urls import rule_for_url

PRESETS = {
    "pypi": pypi.registries,
    "npm": npm.registries,
    "cargo": cargo.registries,
    "go": go.registries,
    "maven": maven.registries,
    "rubygems": rubygems.registries,
}
_TO_INSTALL = {"npm": (READ, AUDIT), "cargo": (READ, CLONE)}  # the others only read
_UNREADABLE = ("ssh", "git")  # schemes


def expand(
    text: str,
    origin: str,
    folders: Folders,
    environment: Mapping[str, str],
    writable: Sequence[str] = (),
) -> list[HostRule]:
    """No settings are believed that lie in, or are linked through, the `writable` real paths."""
    name, colon, word = text.strip().lower().removeprefix("@").partition(":")
    if name not in PRESETS:
        shown = f" @{name}" if name.isalnum() and len(name) < 16 else ""  # it may be a secret
        known = ", ".join(f"@{each}" for each in PRESETS)
        raise Refused(f"{origin}: there is no preset{shown}; the presets are {known}")
    if colon and word != PUBLISH:
        raise Refused(f"{origin}: write @{name} for installing, or @{name}:{PUBLISH}")
    origin = f"{origin} @{name}{colon}{word}"
    user = User(folders, environment, writable, origin)
    rules, replaced = [], False
    for registry in PRESETS[name](user):
        replaced |= registry.replaces
        try:
            rule = rule_for_url(registry.url, f"{origin}, from {registry.where}")
        except BadHost as error:
            raise user.refusal(f"cannot use a URL in {registry.where}: {error}") from None
        scheme = registry.url.strip().lower().partition("://")[0].rpartition("+")[2]
        if rule and (word or scheme not in _UNREADABLE):
            rules.append(rule)
    if not replaced or any(rule.host in public.HOSTS[name] for rule in rules):
        ignored = "".join(f"; a pen can write {path}, so it is ignored" for path in user.ignored)
        why = f"{origin}, the public registry{ignored}"
        rules += [HostRule(host, None, why) for host in public.HOSTS[name]]
        rules += [HostRule(host, None, why) for host in public.UPLOADS.get(name, ()) if word]
    if not word:
        rules = [_for_installing(rule, name) for rule in rules]
    first: dict[str, HostRule] = {}
    for rule in rules:
        first.setdefault(str(rule), rule)
    return list(first.values())


def _for_installing(rule: HostRule, name: str) -> HostRule:
    # Go on macOS trusts only the keychain, and its public hosts have no way to publish.
    if sys.platform == "darwin" and rule.host in public.HOSTS["go"] + public.HOSTS["go checksums"]:
        return rule
    return rule.replace(access=_TO_INSTALL.get(name, (READ,)), preset=f"@{name}")
