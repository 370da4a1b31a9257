"""The rules about paths. Seatbelt sees a file's real path at the moment that it is used.

So a rule covers what is made later, and holds when a file is replaced. But a file leaves its rule
when a folder above it is renamed, linked or cloned, and each of those is refused here.
"""

from __future__ import annotations

import os

from goosepen.backends.seatbelt.language import Profile, unix
from goosepen.base.paths import ancestors, parent, within
from goosepen.policy.model import (
    HIDE,
    PROTECT,
    READ,
    SOCKET,
    UNLISTED,
    WRITE,
    Rule,
    is_writable,
    kind_above,
    kind_at,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping


FIND = "file-read-metadata file-test-existence"
# `file-clone` is asked of the original, and `file-write-create` of the copy.
_READ = "file-read* file-test-existence file-map-executable process-exec* file-clone"
_WRITE = "file-write* file-link"
# At one depth the narrowest comes last, since two spellings of a name may be the same file.
_ORDER = (WRITE, READ, HIDE)
_ACCESS = {WRITE: WRITE, READ: READ, PROTECT: READ}  # any other kind shows nothing


def add(profile: Profile, rules: Mapping[str, Rule], homes: Iterable[str] = ()) -> None:
    """Each rule says how it differs from the one above it, and comes after that one."""
    # The homes whose dot-files are hidden but for those with a rule, even if they are made later.
    closed = [home for home in homes if kind_at(home, rules) == READ and _has_unlisted(home, rules)]
    dotted = tuple(f"{home}/." for home in closed)
    groups: dict[tuple[int, int, int], list[str]] = {}
    for path, rule in rules.items():
        now, before = _access(rule.kind), _access(kind_above(path, rules))
        if now == before == READ and path.startswith(dotted):
            before = HIDE
        if now != before:
            key = (_depth(path), _ORDER.index(now), _ORDER.index(before))
            groups.setdefault(key, []).append(path)
    waiting = sorted(closed, key=_depth)
    for key, paths in sorted(groups.items()):
        while waiting and _depth(waiting[0]) < key[0]:
            profile.deny(_READ, _dot_files(profile, waiting.pop(0)))
        _change(profile, profile.below(sorted(paths)), _ORDER[key[1]], _ORDER[key[2]])
    # Programs look for settings of all kinds there, and many stop at any answer but "not found".
    for home in closed:
        profile.allow("file-test-existence", _dot_files(profile, home))
    unlisted = [rule.path for rule in rules.values() if rule.cause == UNLISTED]
    profile.allow("file-test-existence", profile.below(unlisted))

    links = {link for rule in rules.values() for link in rule.links if is_writable(link, rules)}
    profile.deny(_WRITE, profile.at(sorted(links)))
    profile.deny("file-write-unlink", profile.at(_pinned(rules, links)))
    profile.deny("file-clone", ["(vnode-type DIRECTORY)"])
    profile.deny("file-write-setugid")

    sockets = [rule.path for rule in rules.values() if rule.kind == SOCKET]
    profile.allow("network-outbound", unix("remote", profile.at(sockets)))
    shown = [rule for rule in rules.values() if rule.kind in (*_ACCESS, SOCKET)]
    ways = on_the_way(path for rule in shown for path in (rule.path, *rule.links))
    unseen = [
        path
        for path in ways
        if _access(kind_at(path, rules)) == HIDE or (path.startswith(dotted) and path not in rules)
    ]
    profile.allow(FIND, profile.at(unseen))
    through_links(profile, sorted({link for rule in shown for link in rule.links} & set(unseen)))


def through_links(profile: Profile, links: Iterable[str]) -> None:
    """A path's existence is asked about as it is spelled, and again as it really is."""
    profile.allow("file-test-existence", profile.below(links))


def on_the_way(paths: Iterable[str]) -> list[str]:
    """These, and the folders above them: `realpath` and `mkdir -p` look at each."""
    return sorted({step for path in paths for step in (path, *ancestors(path))})


def _has_unlisted(home: str, rules: Mapping[str, Rule]) -> bool:
    return any(rule.cause == UNLISTED and within(path, home) for path, rule in rules.items())


def _dot_files(profile: Profile, home: str) -> list[str]:
    """A profile's text holds no path, so the pattern only counts the folders above."""
    pattern = "^" + "/[^/]+" * _depth(home) + "/[.]"
    return [f'(require-all {profile.below([home])[0]} (regex #"{pattern}"))']


def _change(profile: Profile, where: list[str], now: str, before: str) -> None:
    if HIDE in (now, before):
        (profile.deny if now == HIDE else profile.allow)(_READ, where)
    if WRITE in (now, before):
        decide = profile.allow if now == WRITE else profile.deny
        decide(_WRITE, where)
        decide("network-bind network-inbound", unix("local", where))
        decide("network-outbound", unix("remote", where))


def _pinned(rules: Mapping[str, Rule], links: Iterable[str]) -> list[str]:
    """What can be neither renamed nor removed."""
    held, pinned = list(links), set()
    for path, rule in rules.items():
        if rule.kind == WRITE:
            if not is_writable(parent(path), rules):  # a link there would mislead a later run
                pinned.add(path)
        elif rule.kind != PROTECT or os.path.lexists(path):
            held.append(path)
    above = {folder for path in held for folder in ancestors(path)}
    return sorted(pinned | {folder for folder in above if is_writable(folder, rules)})


def _access(kind: str) -> str:
    return _ACCESS.get(kind, HIDE)


def _depth(path: str) -> int:
    return path.rstrip("/").count("/")
