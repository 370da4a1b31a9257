"""What the guard is given, and what it asks of the process that runs it. All is plain data."""

from __future__ import annotations

from goosepen.base.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from goosepen.backends.interface import Means
    from goosepen.policy.folders import Folders
    from goosepen.policy.model import Policy, Rule, Survey
    from goosepen.policy.plans import Cover


PORT_MARK = "@goosepen-port@"  # what stands in a plan for the port of a pen's gate
STEPS_SWITCH = "GOOSEPEN_STEPS"  # see `steps`


class Authorities(Record):
    """Two files that are empty in a plan. The guard fills them, with the gate's authority first."""

    bundle: str  # its path in the pen
    java_store: str
    files: tuple[str, ...]  # of the user's authorities, as PEM
    java_stores: tuple[str, ...]  # those that the user's Java trusts as well


class Order(Record):
    """The job of the guard's process."""

    policy: Policy  # less its rules, and the user's own variables
    command: tuple[str, ...]
    means: Means
    mounts: bool
    scratch: str  # how the path of the pen's scratch folder begins, if it has one
    separates_links: bool
    kept_paths: tuple[str, ...]  # what it may still write once the pen runs
    authorities: Authorities | None = None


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
    if policy.survey.git_folders:
        environment[STEPS_SWITCH] = "1"
    if lent and (count := environment.get("GIT_CONFIG_COUNT") or "0").isdecimal():
        environment |= {
            "GIT_CONFIG_COUNT": str(int(count) + 1),
            f"GIT_CONFIG_KEY_{int(count)}": "include.path",
            f"GIT_CONFIG_VALUE_{int(count)}": lent,
        }
    return policy.replace(rules=rules, environment=environment)


class Outcome(Record):
    """Of one check."""

    next_check: float  # in seconds
    covers: Sequence[Cover] = ()
    folders: Sequence[str] = ()  # in which a change is worth a check at once
    notes: Sequence[str] = ()
    failure: str | None = None  # why the pen must be ended
