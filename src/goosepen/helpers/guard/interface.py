"""What the guard is given, and what it asks of the process that runs it. All is plain data."""

from __future__ import annotations

from goosepen.base.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from goosepen.policy.folders import Folders
    from goosepen.policy.model import Policy, Rule, Survey


class Means(Record):
    """What the method can do by itself."""

    protects: bool = True  # keep a pen from a protected or hidden path
    pins_links: bool = True  # keep a pen from replacing a link
    mounts_hooks: bool = False  # show the pen's own copy of git's hooks
    mounts_config: bool = False  # and of git's config, through a link


class Brief(Record):
    project: str
    folder: str
    rules: Mapping[str, Rule]
    survey: Survey
    folders: Folders
    method: str
    means: Means
    session: str
    role: str


def brief(policy: Policy, means: Means) -> Brief:
    places = (policy.project, policy.folder, policy.rules, policy.survey, policy.folders)
    return Brief(*places, policy.method, means, policy.session, policy.role)


def adapted(policy: Policy, rules: Mapping[str, Rule], lent: str | None) -> Policy:
    """The policy to enforce, given the guard's `rules` and `lent`."""
    environment = dict(policy.environment)
    if lent and (count := environment.get("GIT_CONFIG_COUNT") or "0").isdecimal():
        environment |= {
            "GIT_CONFIG_COUNT": str(int(count) + 1),
            f"GIT_CONFIG_KEY_{int(count)}": "include.path",
            f"GIT_CONFIG_VALUE_{int(count)}": lent,
        }
    return policy.replace(rules=rules, environment=environment)


class Cover(Record):
    """A path in the running pen that may have lost its mount."""

    path: str
    inode: int
    hide: bool = False  # else it is to be read-only, unless there is a source
    source: str | None = None  # the pen's own copy, or the link to it, to be mounted there
    note: str | None = None  # what to say if the mount was indeed gone


class Outcome(Record):
    """Of one check."""

    next_check: float  # in seconds
    covers: Sequence[Cover] = ()
    folders: Sequence[str] = ()  # in which a change is worth a check at once
    notes: Sequence[str] = ()
    failure: str | None = None  # why the pen must be ended
