"""What a session's flow guard is told beforehand."""

from goosepen.helpers.flows.calls import Reach
from goosepen.helpers.flows.order import Order
from goosepen.policy import allowed, repositories
from goosepen.policy.model import OFF, READ, SOCKET, WRITE, Policy
from goosepen.policy.sources import Sources


def order(sources: Sources, default: str) -> Order | None:
    if (mode := sources.flows(default)) == OFF:
        return None
    always = allowed.read(sources.folders).get(allowed.project(sources.project), ())
    known = tuple(value for flag, value in always if flag == allowed.DESTINATION)
    return Order(mode, known=known)


def branch(project: str) -> str:
    """Empty if there is none."""
    head = repositories.pointer(f"{repositories.git_folder_of(project)}/HEAD", "ref: ") or ""
    return head.partition("refs/heads/")[2]


def reach(policy: Policy) -> Reach:
    is_offline = not (policy.shares_network or policy.hosts or policy.of_kind(SOCKET))
    granted = (r.path for r in policy.of_kind(READ, WRITE) if r.asked and r.source is None)
    return Reach(is_offline, tuple(granted), policy.checkpoints)
