"""Telling the model that the policy refuses a call of one of Goose's own file tools.

A hook cannot add to a tool's result, but it can stop a call and give a reason. So a call is judged
before it runs, by the rules of Goose's pen, and is stopped only if it is bound to fail. In doubt
it runs, and the kernel decides. The words must be the same whether or not a hidden file exists.
"""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING

from goosepen.base.messages import quoted
from goosepen.base.paths import follow, parent, within
from goosepen.base.record import Record
from goosepen.policy import model
from goosepen.policy.model import Policy

if TYPE_CHECKING:  # that package is loaded only once something is refused
    from goosepen.helpers.denials.denial import Denial

READ, WRITE = "read", "write"
# By tool: what it does, and the argument that names the path.
TOOLS = {
    "write": (WRITE, "path"),
    "edit": (WRITE, "path"),
    "read": (READ, "path"),  # of another agent
    "tree": (READ, "path"),
    "read_image": (READ, "source"),
    "delegate": (READ, "source"),  # the name of a recipe
}
_LONGEST_PATH = 1024


class OwnPen(Record):
    """Goose's own."""

    policy: Policy
    mounts: bool
    scratch: str  # how the path of its scratch folder begins, if it has one
    approved: tuple[str, ...] = ()  # the digests of the project's approved recipes


@dataclass(frozen=True)
class Refusal:
    what: str  # READ or WRITE
    path: str
    reason: str  # for the user alone, since it can name a hidden file's rule
    to_allow: str  # the path that the model may ask for, if there is one
    forbidden: str = ""  # says so, if the administrator's policy is the cause

    def denial(self) -> "Denial":
        from goosepen.helpers.denials.denial import Denial, Grant

        grant = Grant(f"--allow-{self.what}", self.to_allow) if self.to_allow else None
        return Denial(self.what, "path", self.path, self.reason, grant)

    def for_the_model(self) -> str:
        """Goose puts a full stop after it."""
        text = (
            f"the goosepen sandbox refused to {self.what} {quoted(self.path)}, because that is "
            f"outside what this tool may {self.what}. "
        )
        if self.forbidden:
            return f"{text}Do not look for a way round it, since {self.forbidden}"
        if not self.to_allow:
            return (
                f"{text}That place cannot be asked for. Use another, or tell the user what you need"
            )
        request = f"goosepen request --allow-{self.what} {quoted(self.to_allow)}"
        return (
            f"{text}The user can allow it. To ask, run `{request}` as a shell command of its own. "
            "Once it is allowed, use the shell for that path: a new grant reaches only the shell, "
            "and this tool stays refused"
        )


class OfRecipe(Refusal):
    def for_the_model(self) -> str:
        return (
            f"the recipe {quoted(self.path)} starts programs, and the user has not approved it as "
            "it is now. They can do that with `goosepen approve`, for their next session"
        )


def judge(tool: str, named: str, pen: OwnPen) -> Refusal | None:
    """`named` is absolute."""
    from goosepen.policy import verdict

    if len(named) > _LONGEST_PATH or "\0" in named:
        return None
    if tool == "delegate":
        from goosepen.helpers.goose.delegating import unapproved

        recipe = unapproved(named, pen.approved)
        why = "a recipe that is not approved; see `goosepen approve`"
        return OfRecipe(READ, recipe, why, "") if recipe else None
    what, (path, shown) = TOOLS[tool][0], _reached(named, pen)
    rule = verdict.deciding(path, pen.policy)
    if _may_work(what, path, rule, pen):
        return None
    found = verdict.on(path, pen.policy)
    reason = f"{found.verdict} ({found.origin})"
    if (limit := pen.policy.ceiling) and not limit.allows(f"--allow-{what}", shown, pen.policy):
        return Refusal(what, shown, f"{reason}; {limit.forbids}", "", limit.forbids)
    return Refusal(what, shown, reason, _to_allow(tool, path, pen.policy) if shown == path else "")


def _reached(named: str, pen: OwnPen) -> tuple[str, str]:
    """Where the pen arrives, and a name for it that tells nothing of a hidden link."""
    real, links = follow(named)
    given = {link for rule in pen.policy.rules.values() for link in rule.links}
    for link in links:
        rule = model.rule_for(link, pen.policy.rules)
        if link not in given and (not rule or rule.kind not in model.SHOWN or rule.source):
            as_named = os.path.normpath(named) if link == links[0] else link
            return as_named if pen.mounts else real, as_named
    return real, real


def _may_work(what: str, path: str, rule: model.Rule | None, pen: OwnPen) -> bool:
    policy, kind = pen.policy, rule.kind if rule else model.HIDE
    if not pen.mounts:
        if _is_private(path, pen):
            return True
        kind = {model.TEMP: model.HIDE, model.CACHE: model.READ}.get(kind, kind)
    if kind in (model.WRITE, model.CACHE, model.TEMP, model.OWN, model.SOCKET):
        return True
    if what == WRITE:
        return kind == model.PROTECT and not os.path.lexists(path)  # it is held afterwards
    if kind != model.HIDE or (rule and rule.cause == model.FOUND):
        return True  # such a rule is there only if the file is
    if policy.method in model.CONTAINERS and not any(within(path, h) for h in policy.folders.homes):
        return True  # the image may have it
    below = (each for each in policy.rules.values() if each.kind != model.HIDE)
    return pen.mounts and any(within(p, path) for each in below for p in (each.path, *each.links))


def _is_private(path: str, pen: OwnPen) -> bool:
    """Where nothing can be mounted, a pen's private folders go by their real paths."""
    own = (pen.policy.folders.own_state, pen.policy.folders.own_data)
    in_scratch = bool(pen.scratch) and path.startswith(pen.scratch)
    return in_scratch or any(within(path, follow(folder)[0]) for folder in own)


def _to_allow(tool: str, path: str, policy: Policy) -> str:
    from goosepen.helpers.denials import offers
    from goosepen.policy.home import kinds

    is_seen = model.kind_at(path, policy.rules) in model.SHOWN
    if not is_seen and kinds.has_secret_name(path):
        return ""  # `offers` would say so only if the file exists
    takes_folder = tool == "write" and not (is_seen and os.path.exists(path))
    wanted, flag = parent(path) if takes_folder else path, f"--allow-{TOOLS[tool][0]}"
    return "" if any(offers.why_not_offered(flag, p, policy) for p in {path, wanted}) else wanted
