"""The paths that the user named, checked and turned into rules."""

from __future__ import annotations

import os
import stat

from goosepen.base.errors import Refused
from goosepen.base.messages import quoted
from goosepen.base.paths import ancestors, within
from goosepen.policy import watched
from goosepen.policy.model import COPY, HIDE, READ, SOCKET, TEMP, USERS, WRITE, Rule, kind_above
from goosepen.policy.rules import expand, named
from goosepen.policy.sockets import PRESETS, Absent, filled_in
from goosepen.policy.sources import ceiling

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    from goosepen.policy.sources import Layer, Sources

MOST_NAMED = 4  # paths in a note

_FIELDS = (
    (READ, "read", "--allow-read"),
    (WRITE, "write", "--allow-write"),
    (SOCKET, "sockets", "--allow-socket"),
    (HIDE, "hide", "--hide"),
)
_FLAGS = {kind: flag for kind, _, flag in _FIELDS}
# How the names of dot-files end, where those of dot-folders do not.
_ENDINGS_OF_FILES = ("rc", "gitconfig", "profile", "history", "env", "ignore", "credentials")


def asked_for(sources: Sources, absent: list[str] | None = None) -> list[Rule]:
    """Every source's rules, reads before writes, so that the last one for a path is the widest.

    Settings serve many projects and days, so what they name need not be there. Each grant that is
    left out for that reason is described in `absent`.
    """
    rules = []
    for kind, field, flag in _FIELDS:
        for layer in reversed(sources.layers):
            for text in getattr(layer.options, field):
                try:
                    rules += _rules_for(kind, text, layer.origin(flag), layer, sources)
                except Absent as error:
                    if layer.typed:
                        raise
                    if absent is not None:
                        absent.append(str(error))
    writable = [sources.project, *(rule.path for rule in rules if rule.kind == WRITE)]
    whole = [rule.path for rule in rules if rule.asked and rule.kind in (READ, WRITE)]
    # A preset does without a file that was granted as it is, or that a pen could have chosen.
    rules = [
        rule
        for rule in rules
        if rule.kind == SOCKET
        or rule.purpose not in PRESETS
        or not (rule.path in whole or _bent(rule, writable))
    ]
    for rule in rules:
        if rule.kind != HIDE and (link := _bent(rule, writable)):
            raise Refused(
                f"{rule.origin}: {link} is a link that a pen can change, and it leads to "
                f"{rule.path}. If you mean that path, name it directly"
            )
        check_not_own(rule)
    return rules


def _rules_for(kind: str, text: str, origin: str, layer: Layer, sources: Sources) -> list[Rule]:
    limit = ceiling()
    if kind == SOCKET and text.startswith("@"):
        if limit and not limit.allows(_FLAGS[kind], text, sources):
            raise Absent(f"{origin}: {text}: {limit.forbids}")
        return [rule.replace(file=layer.file) for rule in of_preset(text, origin, sources)]
    path = filled_in(text, origin, sources.environment) if kind == SOCKET else text
    path = expand(path, origin, start=layer.start, home=sources.folders.home, project=layer.project)
    rule = named(kind, path, origin, USERS).replace(file=layer.file)
    if limit and not limit.allows(_FLAGS[kind], rule.path, sources):
        raise Absent(f"{origin}: {text}: {limit.forbids}")
    if kind == HIDE and not layer.typed and not _is_pattern(text):
        return [rule]
    return [rule if kind == WRITE and watched.is_listed(rule.path) else checked(rule, text)]


def of_preset(text: str, origin: str, sources: Sources) -> list[Rule]:
    from goosepen.policy import key_agents  # slow to load

    return key_agents.rules(text, origin, sources.folders, sources.environment, sources.project)


def still_hidden(asked: Iterable[Rule], rules: Mapping[str, Rule]) -> list[str]:
    """A note for each named folder in which the pen will not find all of the user's files."""
    notes = []
    for folder in {rule.path: rule for rule in asked if rule.kind in (READ, WRITE)}.values():
        start, paths = folder.path.rstrip("/") + "/", []
        for rule in rules.values() if folder.asked else ():
            if rule.kind in (HIDE, COPY, TEMP) and rule.purpose not in (USERS, *PRESETS):
                inside = [path for path in (rule.path, *rule.links) if path.startswith(start)]
                # A pen's copy of git's list of ignored files lacks nothing.
                if inside and os.path.exists(rule.path) and not rule.path.endswith("/info/exclude"):
                    if rule.links or kind_above(rule.path, rules) != HIDE:
                        paths.append(inside[0][len(start) :])
        if paths:
            names = ", ".join(map(quoted, sorted(paths)[:MOST_NAMED]))
            more = f" and {len(paths) - MOST_NAMED} more" if len(paths) > MOST_NAMED else ""
            notes.append(
                f"in {quoted(folder.path)}, these stay hidden or lose their secrets: {names}{more}"
                " (see `goosepen explain`)"
            )
    return notes


def _is_pattern(text: str) -> bool:
    return "*" in text or "?" in text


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
    if _is_pattern(text) or not os.access(f"{nearest}/.", os.W_OK):
        _check_exists(rule, text)
    name = os.path.basename(rule.path)
    is_file = "." in name[1:] or (name.startswith(".") and name.endswith(_ENDINGS_OF_FILES))
    if is_file and not text.endswith("/"):
        raise Absent(
            f"{rule.origin}: {text}: does not exist. Make the file first, or end the name with / "
            "to have a folder made"
        )
    return rule.replace(to_make=True)


def _check_exists(rule: Rule, text: str) -> None:
    try:
        mode = os.stat(rule.path).st_mode
    except OSError as error:
        problem = "does not exist" if isinstance(error, FileNotFoundError) else error.strerror
        if _is_pattern(text):
            raise Refused(f"{rule.origin}: {text}: {problem}; patterns are not expanded") from None
        fault = Absent if isinstance(error, FileNotFoundError) else Refused
        raise fault(f"{rule.origin}: {text}: {problem}") from None
    if rule.kind == SOCKET and not stat.S_ISSOCK(mode):
        raise Refused(f"{rule.origin}: {text} is not a unix socket")
    if rule.kind in (READ, WRITE) and stat.S_ISSOCK(mode):
        raise Refused(
            f"{rule.origin}: {text} is a socket; grant it with --allow-socket, or network.sockets"
        )


def _bent(rule: Rule, writable: list[str]) -> str | None:
    """An earlier pen may have made any link in a folder that it could write."""
    return next((link for link in rule.links if any(within(link, top) for top in writable)), None)
