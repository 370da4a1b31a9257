"""The paths that the user named, checked and turned into rules."""

from __future__ import annotations

import os
import stat

from goosepen.base.errors import Refused
from goosepen.base.paths import ancestors, within
from goosepen.policy import watched
from goosepen.policy.model import HIDE, READ, SOCKET, USERS, WRITE, Rule
from goosepen.policy.rules import expand, named

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.policy.sources import Sources

_FIELDS = (
    (READ, "read", "--allow-read"),
    (WRITE, "write", "--allow-write"),
    (SOCKET, "sockets", "--allow-socket"),
    (HIDE, "hide", "--hide"),
)
# How the names of dot-files end, where those of dot-folders do not.
_ENDINGS_OF_FILES = ("rc", "gitconfig", "profile", "history", "env", "ignore", "credentials")


def asked_for(sources: Sources) -> list[Rule]:
    """Every source's rules, reads before writes, so that the last one for a path is the widest."""
    rules = []
    for kind, field, flag in _FIELDS:
        for layer in reversed(sources.layers):
            origin = layer.origin(flag)
            home = sources.folders.home
            for text in getattr(layer.options, field):
                path = expand(text, origin, start=layer.start, home=home, project=layer.project)
                rule = named(kind, path, origin, USERS).replace(file=layer.file)
                # Settings serve many projects and days: what they hide need not be there yet.
                optional = (
                    kind == HIDE and not layer.typed and not any(mark in text for mark in "*?")
                )
                if not optional and not (kind == WRITE and watched.is_listed(rule.path)):
                    rule = checked(rule, text)
                rules.append(rule)
    writable = [sources.project, *(rule.path for rule in rules if rule.kind == WRITE)]
    for rule in rules:
        if rule.kind != HIDE:
            _check_links(rule, writable)
        check_not_own(rule)
    return rules


def check_not_own(rule: Rule) -> None:
    if within(rule.path, "/proc") or rule.path == "/dev":
        raise Refused(f"{rule.origin}: a pen has its own {rule.path}; name a device in /dev")


def checked(rule: Rule, text: str) -> Rule:
    """What is granted must exist, except a folder to write, which is made as the pen starts."""
    rule = rule.replace(asked=True)
    if rule.kind != WRITE or os.path.lexists(rule.path) or within(rule.path, "/dev"):
        _check_exists(rule, text)
        return rule
    nearest = next(filter(os.path.lexists, ancestors(rule.path)))
    if any(mark in text for mark in "*?") or not os.access(f"{nearest}/.", os.W_OK):
        _check_exists(rule, text)
    name = os.path.basename(rule.path)
    is_file = "." in name[1:] or (name.startswith(".") and name.endswith(_ENDINGS_OF_FILES))
    if is_file and not text.endswith("/"):
        raise Refused(
            f"{rule.origin}: {text}: does not exist. Make the file first, or end the name with / "
            "to have a folder made"
        )
    return rule.replace(to_make=True)


def _check_exists(rule: Rule, text: str) -> None:
    try:
        mode = os.stat(rule.path).st_mode
    except OSError as error:
        problem = "does not exist" if isinstance(error, FileNotFoundError) else error.strerror
        hint = "; patterns are not expanded" if any(mark in text for mark in "*?") else ""
        raise Refused(f"{rule.origin}: {text}: {problem}{hint}") from None
    if rule.kind == SOCKET and not stat.S_ISSOCK(mode):
        raise Refused(f"{rule.origin}: {text} is not a unix socket")


def _check_links(rule: Rule, writable: list[str]) -> None:
    """An earlier pen may have made any link in a folder that it could write."""
    for link in rule.links:
        if any(within(link, folder) for folder in writable):
            raise Refused(
                f"{rule.origin}: {link} is a link that a pen can change, and it leads to "
                f"{rule.path}. If you mean that path, name it directly"
            )
