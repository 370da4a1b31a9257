"""What a policy says about one path or host, in words."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

from goosepen.base.errors import Refused
from goosepen.base.paths import ancestors, follow
from goosepen.policy import hosts, model, stores, watched
from goosepen.policy.home import dotfiles
from goosepen.policy.model import Policy, Rule, rule_above, rule_for
from goosepen.policy.rules import Namer
from goosepen.policy.sockets import is_socket

MEANINGS = {
    model.WRITE: "writable",
    model.READ: "read-only",
    model.PROTECT: "protected",
    model.CACHE: "private copy",
    model.TEMP: "private",
    model.OWN: "the pen's own",
    model.SOCKET: "can connect",
    model.COPY: "edited copy",
    model.HIDE: "hidden",
}
_DETAILS = {
    model.WRITE: "the pen can read and change it",
    model.READ: "the pen can read it, but not change it",
    model.PROTECT: "read-only if it exists; held if it does not and the pen makes it",
    model.CACHE: "the pen can read it; its changes never reach yours",
    model.TEMP: "the pen has an empty folder of its own there, and does not see yours",
    model.OWN: "the pen has its own version, and does not see yours",
    model.SOCKET: "the pen can connect to it",
    model.COPY: "the pen reads a changed copy, and cannot change it",
    model.HIDE: "the pen cannot read it",
}


@dataclass(frozen=True)
class Verdict:
    path: str  # the real one
    verdict: str
    detail: str
    read: bool  # whether the pen can read, and change, the user's own file
    write: bool
    rule: str | None  # the path of the rule that decides
    origin: str
    allow: tuple[str, ...]  # the flags that would give more


def on(path: str, policy: Policy) -> Verdict:
    real = follow(path)[0]
    rule = deciding(real, policy)
    kind = rule.kind if rule else model.HIDE
    origin = rule.origin if rule else f"the profile {policy.profile.name} does not list it"
    read, write = kind in model.SHOWN, kind == model.WRITE
    allow = [] if read else ["--allow-read"]
    allow += [] if write else ["--allow-write"]
    detail = _DETAILS[kind]
    if rule and rule.store:
        detail += "; what it writes there is kept for this project's pens"
    if is_socket(real) and kind != model.SOCKET:
        detail, allow = "the pen cannot connect to an outside socket", ["--allow-socket"]
    if write and (watch := watched.covering(real, policy)):
        detail = "the pen can change it, but a change that could run a program is held"
        return Verdict(real, "watched", detail, True, False, real, watch.origin, ("--allow-write",))
    final = kind == model.HIDE and rule and rule.purpose in (model.USERS, model.OWN_FOLDER)
    if final or kind == model.SOCKET or real.startswith("/proc/"):
        allow = []
    where = rule.path if rule else None
    return Verdict(real, MEANINGS[kind], detail, read, write, where, origin, tuple(allow))


def deciding(path: str, policy: Policy, *, to_write: bool = False) -> Rule | None:
    """As `rule_for`, but an absent dot-file, which needs no rule, has the one that it would get.

    Where a pen is `to_write` the folder of a new program, there is no secret to keep from it yet.
    """
    rule = rule_for(path, policy.rules)
    if rule is None or os.path.lexists(path):
        return rule
    dotted = tuple(f"{follow(home)[0]}/." for home in policy.folders.homes)
    is_new = (
        rule.kind == model.READ and path.startswith(dotted) and not rule.path.startswith(dotted)
    )
    if is_new or rule.cause == model.UNLISTED:
        known = stores.in_usual_places(policy.folders, policy.given, Namer())
        if store := rule_for(path, {each.path: each for each in known}):
            return store
    if rule.cause == model.UNLISTED and to_write:
        if next(filter(os.path.lexists, ancestors(path))) in dotfiles.shared_folders(
            policy.folders
        ):
            return rule_above(rule.path, policy.rules)
    if is_new and not (to_write or dotfiles.is_listed(path, policy.folders)):
        return Rule(model.HIDE, path, dotfiles.ORIGIN, cause=model.UNLISTED)
    return rule


def names_a_host(word: str, folder: str, policy: Policy) -> bool:
    if "://" in word:
        return True
    path = os.path.join(folder, word)
    if "/" in word or word.startswith((".", "~", "$")) or os.path.lexists(path):
        return False
    return path not in policy.rules and ("." in word or ":" in word or word == "localhost")


def on_rules(target: str, rules: Iterable[hosts.HostRule]) -> tuple[bool, str, str | None]:
    """Whether HOST[:PORT] or a URL is granted, why, and the flag that would grant it."""
    rules = tuple(rules)
    scheme, slashes, rest = target.partition("://")
    usual = {"http": 80, "ws": 80, "ssh": 22, "git": 9418}.get(scheme.lower(), 443)
    text = rest.partition("/")[0].rpartition("@")[2] if slashes else target
    try:
        wanted = hosts.parse_target(text, usual if slashes else 443)
    except hosts.BadHost as error:
        return False, str(error), None
    if not hosts.granting(wanted, rules):
        return False, f"{wanted}: {hosts.why_not(wanted, rules)}", wanted.flag
    own = [each for each in rules if each.grants(wanted)]
    if all(each.is_narrow for each in own) and slashes:
        from goosepen.policy import scopes

        fitting, why, offer = scopes.explain(own, "/" + rest.partition("/")[2], wanted)
        if not fitting:
            return False, f"{wanted}: {why}", hosts.flag(offer or wanted.rule)
        own = fitting
    if whole := [each for each in own if not each.is_narrow]:
        own = whole[:1]
    by = " and ".join(f"{each} ({each.origin})" for each in own)
    by = f"by {by}" if whole else f"for some requests only, by {by}"
    named = not hosts.is_address(wanted.host) and wanted.host != hosts.LOCALHOST
    proviso = ", if it leads to a public address or a granted one" if named else ""
    return True, f"{wanted} is granted {by}{proviso}", None


def on_host(target: str, policy: Policy) -> tuple[bool, str, str | None]:
    """Whether a pen can reach it, why, and the flag that would allow it. Nothing is looked up."""
    allowed, reason, flag = on_rules(target, policy.hosts or ())
    if not allowed and flag is None:
        raise Refused(f"explain: {reason}; for a file, begin its name with ./")
    if policy.ceiling and policy.ceiling.hosts is not None:
        if not on_rules(target, policy.ceiling.hosts)[0]:
            return False, policy.ceiling.forbids, None
        if policy.any_host:
            return True, f"the profile is open, and {policy.ceiling.name} lists it", None
    if policy.shares_network:
        return True, f"the profile {policy.profile.name} reaches every host", None
    if policy.hosts is None:
        reason = f"the profile {policy.profile.name} reaches no host"
    return allowed, reason, flag
