"""Which files are the user's word, and which a pen or a project may have written."""

import os
from collections.abc import Iterable, Mapping, Sequence

from goosepen.base.errors import Refused
from goosepen.base.messages import quoted
from goosepen.base.paths import ancestors, entries, follow, within
from goosepen.helpers.goose.brought import RECIPE, Item
from goosepen.plan.goose import settings
from goosepen.plan.goose.places import Places
from goosepen.policy import approvals
from goosepen.policy.folders import Folders
from goosepen.policy.model import (
    HIDE,
    PROTECT,
    READ,
    SHOWN,
    UNLISTED,
    WRITE,
    Policy,
    Rule,
    kind_at,
    rule_for,
)
from goosepen.policy.rules import named
from goosepen.policy.sources import PROJECT_FILE, Sources

# In its config folder. Without one of these, Goose asks less and allows more.
_RESTRAINTS = ("permission.yaml", "adversary.md", "settings.json")


def in_reach(path: str, policy: Policy) -> bool:
    """Whether `path`, or a link on the way to it, is in the project or another writable place."""
    real, links = follow(path, policy.folder)
    # Any rule above counts: that a file is hidden now does not say who wrote it.
    above = (each for place in (real, *links) for each in (place, *ancestors(place)))
    return any(
        each in policy.rules and policy.rules[each].kind in (WRITE, PROTECT) for each in above
    )


def is_shown(real: str, policy: Policy) -> bool:
    """Only such a file may be copied for a pen."""
    return kind_at(real, policy.rules) in SHOWN


def readable(paths: Iterable[str], homes: Iterable[str], policy: Policy, origin: str) -> list[Rule]:
    """Rules to read each path, and what the links directly inside it lead to."""
    openable, found = {follow(home)[0] for home in homes}, []
    for path in dict.fromkeys(paths):
        if not path.startswith("/") or not os.path.exists(path) or in_reach(path, policy):
            continue
        itself = os.path.join(follow(os.path.dirname(path))[0], os.path.basename(path))
        for each in (path, *(entry.path for entry in entries(path) if entry.is_symlink())):
            rule = named(READ, each, origin)
            above = rule_for(rule.path, policy.rules)
            # Only the hiding of an agent's whole folder gives way, and not to a link.
            opens = above is not None and above.path in openable and within(rule.path, itself)
            if above is not None and above.kind == HIDE and not (opens or above.cause == UNLISTED):
                continue
            if os.path.exists(each) and not in_reach(each, policy):
                found.append(rule)
    return found


def search_path(environment: Mapping[str, str], policy: Policy) -> str:
    """PATH, less each folder in which a pen could put a program."""
    folders = environment.get("PATH", os.defpath).split(":")
    safe = [each for each in folders if each.startswith("/") and not in_reach(each, policy)]
    return ":".join(safe) or os.defpath


def may_load(item: Item, folders: Folders) -> bool:
    """One that starts no program needs no approval."""
    if item.problem:
        return False
    return not item.programs or approvals.is_approved(folders, item.path, item.content)


def not_loaded(items: Sequence[Item]) -> str:
    """One message for all of them."""
    sentences = [f"{i.path} is not loaded: {i.problem}" for i in items if i.problem]
    if waiting := [item for item in items if not item.problem]:
        names = ", ".join(f"{item.kind} {item.name}" for item in waiting[:5])
        names += " and more" if len(waiting) > 5 else ""
        operands = [quoted(item.path) for item in waiting if item.kind == RECIPE]
        command = " ".join(["goosepen approve", *operands])
        sentences.append(
            f"not loaded from this project: {names}. That would start programs, and you have not"
            f" approved it as it is now. To see them and decide, run `{command}`"
        )
    return "; ".join(sentences)


def ignored(why: str) -> str:
    return (
        f"{why}, so it cannot choose the keys or hosts that Goose gets; name them with"
        " --provider NAME, --allow-env NAME and --allow-host HOST"
    )


def check_restraints(sources: Sources, places: Places, policy: Policy) -> None:
    *others, own = settings.files(places.config, sources.environment)
    others += [f"{places.config}/{name}" for name in _RESTRAINTS]
    others += [f"{top}/plugins" for top in (places.agents, f"{places.home}/.agents")]  # hooks
    refuse_hiding([own, *filter(os.path.exists, others)], "Goose", sources, policy)


def refuse_hiding(paths: Iterable[str], agent: str, sources: Sources, policy: Policy) -> None:
    """To hide a file is to narrow, unless that file is what holds the agent back."""
    unapproved = {layer.file for layer in sources.layers if layer.only_narrows}
    files = {file for file in unapproved if file and file.endswith(f"/{PROJECT_FILE}")}
    hiding = [rule for rule in policy.of_kind(HIDE) if rule.file in files]
    for path in paths if hiding else ():
        folder, name = os.path.split(os.path.join(sources.folder, path))
        for place in (f"{follow(folder)[0]}/{name}", follow(f"{folder}/{name}")[0]):
            for rule in hiding:
                if within(place, rule.path) or within(rule.path, place):
                    raise Refused(
                        f"{rule.origin} hides {rule.path}, and {agent} would then run without your "
                        f"settings in {path}. Take that path out; if you mean it, pass --hide"
                    )
