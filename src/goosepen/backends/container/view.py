"""The policy, with the image's folders in place of this machine's."""

from __future__ import annotations

import os

from goosepen.backends.linux import aliases
from goosepen.base.errors import Refused
from goosepen.base.paths import entries, follow, within
from goosepen.policy.model import (
    CACHE,
    FOR_PROGRAMS,
    HIDE,
    READ,
    SHOWN,
    TEMP,
    TOOL_CACHE,
    Policy,
    Rule,
    kind_at,
)

MERGED = ("/", "/opt", "/var")  # these hold both the image's entries and this machine's
_OF_THE_IMAGE = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/sys", "/boot"),
    *("/run", "/snap", "/var/lib", "/var/cache", "/var/log", "/var/spool", "/var/backups"),
    *("/var/local", "/var/mail", "/var/opt", "/var/snap", "/var/empty", "/var/crash"),
)
_NAME_SETTINGS = (
    *("DOCKER_CONFIG", "CONTAINERS_CONF", "CONTAINERS_CONF_OVERRIDE", "CONTAINERS_STORAGE_CONF"),
    *("CONTAINERS_REGISTRIES_CONF", "CONTAINERS_HELPER_BINARY_DIR"),
)
_ENGINE = "the container engine's settings or storage"


def of_the_image(path: str) -> bool:
    return any(within(path, folder) for folder in _OF_THE_IMAGE)


def adapted(policy: Policy) -> Policy:
    policy = aliases.hidden_everywhere(policy)
    rules = {
        path: uncached(rule)
        for path, rule in policy.rules.items()
        if not (rule.kind == READ and rule.purpose == FOR_PROGRAMS and of_the_image(path))
    }
    for folder in MERGED:
        if folder in rules and rules[folder].kind == READ:
            whole = rules.pop(folder)
            for entry in entries(folder):
                path = entry.path
                if entry.is_dir(follow_symlinks=False) and os.access(path, os.X_OK):
                    if not of_the_image(path):
                        rules.setdefault(path, whole.derived(READ, path))
    home = follow(policy.folders.home)[0]  # a service's may be in /var/lib
    if policy.profile.reads_anywhere and of_the_image(home) and home not in _OF_THE_IMAGE:
        if kind_at(home, policy.rules) == READ and os.path.isdir(home):
            rules.setdefault(home, Rule(READ, home, f"the profile {policy.profile.name}"))
    if "/" in rules:
        raise Refused(f"{rules['/'].origin}: a container's / is its image's; name folders in it")
    for path in filter(os.path.isdir, _OF_THE_IMAGE):
        if path not in rules and kind_at(path, rules) == HIDE and not os.path.islink(path):
            rules[path] = Rule(HIDE, path, "the pen finds the image's there")
    return policy.replace(rules=rules)


def accounts(policy: Policy) -> bytes:
    """An /etc/passwd that names the user. ssh, whoami and Node's `userInfo` fail without."""
    import pwd

    uid, home = os.geteuid(), policy.folders.home
    try:
        name = pwd.getpwuid(uid).pw_name
    except KeyError:
        name = "user"
    home = home if home.isprintable() and ":" not in home else "/"
    ids = (f"{name}:x:{uid}:{os.getegid()}", "root:x:0:0")  # under a rootless engine, the second
    return os.fsencode("".join(f"{each}::{home}:/bin/sh\n" for each in ids))


def uncached(rule: Rule) -> Rule:
    """No engine lays a private layer over a folder, less its hidden files."""
    if rule.kind != CACHE:
        return rule
    if rule.purpose == TOOL_CACHE:
        return rule.replace(kind=TEMP)
    return rule.replace(kind=READ, source=None)


def without_engines(policy: Policy) -> Policy:
    """Whoever writes these decides what the next container is, and they hold other containers."""
    folders, rules = policy.folders, policy.rules
    places = [f"{folders.config}/containers", f"{folders.home}/.docker"]
    places += [f"{folders.data}/containers", f"{folders.data}/docker"]
    places += [
        path
        for name in _NAME_SETTINGS
        if (path := policy.given.get(name, "")).startswith("/") and not within(path, "/dev")
    ]
    return policy.with_rules(
        Rule(HIDE, path, _ENGINE, tuple(links), guarded=True)
        for path, links in map(follow, places)
        if path not in rules and kind_at(path, rules) in SHOWN
    )
