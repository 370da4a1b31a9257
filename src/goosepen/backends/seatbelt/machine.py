"""What a Mac adds to a policy, and what Seatbelt cannot enforce."""

import os

from goosepen.backends.seatbelt import system
from goosepen.base.errors import Refused
from goosepen.base.paths import child, entries, parent, within
from goosepen.policy.model import HIDE, READ, SHOWN, SOCKET, WRITE, Policy, Rule, kind_at, rule_for
from goosepen.policy.rules import named

_SYSTEM_FOLDERS = """
    /System /Library/Apple /Library/Developer /Library/Fonts /Library/Frameworks /Library/Java
    /Library/Perl /Library/Python /Library/Ruby /Library/Preferences/com.apple.dt.Xcode.plist
    /var/db/timezone /var/db/xcode_select_link /var/select
    /var/db/DarwinDirectory/local/recordStore.data"""
_DATA_VOLUME = "/System/Volumes/Data"
_UNSEEN = {
    "/System/Volumes": "a second way to every file",
    "/.vol": "a second way to every file",
    "/var/folders": "outside programs' temporary files",
    "/var/vm": "outside programs' memory",
    "/cores": "outside programs' memory",
}
_SHARED_LIBRARIES = "/System/Volumes/Preboot/Cryptexes"
# Their tools would write to ~/Library/Caches.
_CACHES = ("GOCACHE", "PIP_CACHE_DIR", "YARN_CACHE_FOLDER", "CLANG_MODULE_CACHE_PATH")


def adapted(policy: Policy) -> Policy:
    """Raises Refused if Seatbelt cannot do as it asks."""
    _check_limits(policy)
    rules = dict(policy.rules)
    for rule in policy.of_kind(READ, WRITE, SOCKET):
        _check_spelling(rule, policy)
    for rule in policy.of_kind(HIDE):
        if within(parent(rule.path), _DATA_VOLUME):  # Seatbelt may know it by its shorter name
            short = rule.path.removeprefix(_DATA_VOLUME)
            rules[short] = rule.replace(path=short)
    xcodes = [e.path for e in entries("/Applications") if e.name.startswith("Xcode")]
    for path in (*_SYSTEM_FOLDERS.split(), *xcodes):
        rule = named(READ, path, "system folder")
        if os.path.exists(rule.path) and not rule_for(rule.path, policy.rules):
            rules[rule.path] = rule
    for path, origin in _UNSEEN.items():
        rule = named(HIDE, path, origin)
        if kind_at(rule.path, rules) == READ:
            rules.setdefault(rule.path, rule)
    rules.setdefault(_SHARED_LIBRARIES, Rule(READ, _SHARED_LIBRARIES, "system folder"))
    return policy.replace(rules=rules)


def add_variables(found: dict[str, str], flat: Policy) -> None:
    if temporary := found.get("TMPDIR"):
        found["TMPPREFIX"] = f"{temporary}/zsh"  # for its here-documents
        # Apple's git, python3 and cc are stubs that look the real one up, and keep a cache of that.
        found["xcrun_db"] = f"{temporary}/xcrun_db"
    if (cache := found.get("XDG_CACHE_HOME")) and kind_at(cache, flat.rules) == WRITE:
        for name in _CACHES:
            found.setdefault(name, f"{cache}/{name.lower()}")


def _check_limits(policy: Policy) -> None:
    for name in ("memory", "pids", "cpus"):
        if getattr(policy.limits, name) is not None:
            raise Refused(
                f"the seatbelt method cannot limit {name} ({policy.origins.get(name, name)}). "
                "Only --timeout works on macOS; leave that limit out"
            )
    for port in policy.published:
        raise Refused(
            f"{port.origin}: the seatbelt method cannot keep a pen's server to the loopback, so "
            "a pen with no open network may not listen. Use an open profile with no host list"
        )


def _check_spelling(rule: Rule, policy: Policy) -> None:
    """A Mac finds a file by names that differ in case, accents or volume. Rules compare text."""
    if rule.source or within(rule.path, "/dev"):
        return
    real = _spelled(rule.path)
    if real != rule.path:
        known = rule_for(real, policy.rules)
        if rule.kind == WRITE or (known and known.kind not in SHOWN):
            raise Refused(f"{rule.origin}: macOS knows {rule.path} as {real}; name it that way")


def _spelled(path: str) -> str:
    try:
        fd = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    except OSError:  # a file is not opened: it may be a device, or have several names
        folder, name = _spelled(parent(path)) if path != "/" else "/", os.path.basename(path)
        alike = [e.name for e in entries(folder) if e.name.casefold() == name.casefold()]
        return child(folder, alike[0] if alike and name not in alike else name)
    try:
        return system.path_of(fd) or path
    finally:
        os.close(fd)
