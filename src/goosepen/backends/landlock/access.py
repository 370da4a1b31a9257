"""From a flat policy to Landlock's rules. Nothing here changes anything.

Landlock can only add rights to a folder and all below it. So a folder that holds something hidden
gets none itself, and each of its other entries gets a rule. What is made there later stays hidden.
"""

from __future__ import annotations

import os

from goosepen.backends.linux import kernel, landlock
from goosepen.backends.linux.plan import DRAFTS, STEADY
from goosepen.base.errors import Refused
from goosepen.base.paths import ancestors, entries, follow, parent, within
from goosepen.policy.model import HIDE, OWN, READ, SOCKET, WRITE, Policy, is_writable, rule_above

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

WORDS = {
    landlock.READ: "read-only",
    landlock.LIST: "listed",
    landlock.WRITE: "writable",
    landlock.USE: "device",
    landlock.CONNECT: "socket",
}
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx")


def grants(policy: Policy) -> dict[str, int]:
    """The rights of each path."""
    split, unlisted = _split(policy)
    found = {follow(f"/dev/{name}")[0]: landlock.USE for name in _DEVICES}
    found["/proc"] = landlock.READ
    for rule in policy.rules.values():
        if rule.kind == WRITE and rule.path != "/" and is_writable(parent(rule.path), policy.rules):
            continue  # it only lifts a protection, and need not exist
        if rule.kind == WRITE:
            is_device = within(rule.path, "/dev") and not within(rule.path, "/dev/shm")
            found[rule.path] = (
                landlock.USE if is_device or rule.purpose == DRAFTS else landlock.WRITE
            )
        elif rule.kind == SOCKET:
            found[rule.path] = landlock.CONNECT
    waiting = [rule.path for rule in policy.of_kind(READ)]
    while waiting:
        path = waiting.pop()
        if path not in split:
            found.setdefault(path, landlock.READ)
            continue
        if path not in unlisted:
            found.setdefault(path, landlock.LIST)
        for entry in entries(path):
            if entry.path not in policy.rules and (
                entry.is_dir(follow_symlinks=False) or entry.is_file(follow_symlinks=False)
            ):
                waiting.append(entry.path)
    return found


def granted_files(policy: Policy) -> list[str]:
    """The files that the user made writable by themselves; see `saving`."""
    return [
        rule.path
        for rule in policy.of_kind(WRITE)
        if rule.asked
        and os.path.isfile(rule.path)
        and not within(rule.path, "/dev")
        and not is_writable(parent(rule.path), policy.rules)
    ]


def _split(policy: Policy) -> tuple[set[str], set[str]]:
    """The folders that hold something hidden, and those that hold a hidden folder.

    Leave to list a folder would reach the names in that one.
    """
    split: set[str] = set()
    unlisted: set[str] = set()
    writable = tuple(f"{rule.path.rstrip('/')}/" for rule in policy.of_kind(WRITE))
    homes = tuple(follow(home)[0] + "/" for home in policy.folders.homes)
    for rule in policy.of_kind(HIDE, OWN):
        path = rule.path
        if path.startswith(writable) and os.path.lexists(path):
            above = next(folder for folder in writable if path.startswith(folder))
            raise Refused(
                f"the landlock method cannot hide {path} ({rule.origin}), since it is in the "
                f"writable {above}. Move it out of there, or use --sandbox=linux; `goosepen "
                "doctor` says how to get that"
            )
        if parent(path) in unlisted:
            continue  # it would add nothing
        there = os.access(path, os.F_OK)
        steady = path.startswith(STEADY) and not path.startswith(homes)
        if steady and not (there and _could_be_read(path)):
            continue
        if not there and (above_it := rule_above(path, policy.rules)) and above_it.kind == HIDE:
            continue
        if parent(path) not in split:
            split.update(ancestors(path))
        if there and os.path.isdir(path):
            unlisted.update(ancestors(path))
    return split, unlisted


def _could_be_read(path: str) -> bool:
    """An empty folder of settings counts as absent, so that most machines keep /etc in one rule.

    Else a resolv.conf that is replaced during the run could no longer be read.
    """
    if not os.access(path, os.R_OK):
        return os.access(path, os.X_OK)
    return not (path.startswith(("/etc/", "/sys/")) and os.path.isdir(path) and not entries(path))


def allow(ruleset: landlock.Ruleset, wanted: Mapping[str, int]) -> None:
    """Each path is opened through no link, since another pen may be changing the project."""
    folders: dict[str, int] = {}  # most paths share theirs with many others
    try:
        for path, rights in wanted.items():
            above, _, name = path.rpartition("/")
            try:
                if above not in folders:
                    folders[above] = kernel.open_exactly(above or "/")
                fd = os.open(name or ".", os.O_PATH | os.O_NOFOLLOW, dir_fd=folders[above])
                try:
                    ruleset.allow(fd, rights)
                finally:
                    os.close(fd)
            except OSError as error:  # for one that is gone by now, no rule is safe
                if rights == landlock.WRITE:
                    raise Refused(
                        f"cannot make {path} writable in the pen: {error.strerror}"
                    ) from None
    finally:
        for fd in folders.values():
            os.close(fd)
