"""Which files are the user's word, and which a pen or a project may have written."""

import os

from goosepen.base.errors import Refused
from goosepen.base.paths import ancestors, follow, within
from goosepen.plan.goose import settings
from goosepen.plan.goose.places import Places
from goosepen.policy.model import HIDE, PROTECT, WRITE, Policy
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


def ignored(why: str) -> str:
    return (
        f"{why}, so it cannot choose the keys or hosts that Goose gets; name them with"
        " --provider NAME, --allow-env NAME and --allow-host HOST"
    )


def check_restraints(sources: Sources, places: Places, policy: Policy) -> None:
    """To hide a file is to narrow, unless that file is what holds Goose back."""
    unapproved = {layer.file for layer in sources.layers if layer.only_narrows}
    files = {file for file in unapproved if file and file.endswith(f"/{PROJECT_FILE}")}
    hiding = [rule for rule in policy.of_kind(HIDE) if rule.file in files]
    if not hiding:
        return
    *others, own = settings.files(places.config, sources.environment)
    others += [f"{places.config}/{name}" for name in _RESTRAINTS]
    others += [f"{top}/plugins" for top in (places.agents, f"{places.home}/.agents")]  # hooks
    for path in (own, *filter(os.path.exists, others)):
        folder, name = os.path.split(os.path.join(sources.folder, path))
        for place in (f"{follow(folder)[0]}/{name}", follow(f"{folder}/{name}")[0]):
            for rule in hiding:
                if within(place, rule.path) or within(rule.path, place):
                    raise Refused(
                        f"{rule.origin} hides {rule.path}, and Goose would then run without your "
                        f"settings in {path}. Take that path out; if you mean it, pass --hide"
                    )
