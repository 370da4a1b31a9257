"""What a session's flow guard is told beforehand."""

from goosepen.helpers.flows.order import Order, Reach
from goosepen.policy import allowed, gitconfig, repositories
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


def remotes(project: str) -> tuple[str, ...]:
    """Their hosts and repositories, with no login. A remote that a pen adds is a held change."""
    settings = gitconfig.read_if_possible(f"{repositories.checkout_at(project).common}/config")
    urls = (s.value for s in settings if s.section == "remote" and s.key in ("url", "pushurl"))
    if not (remote := [url for url in urls if url and ":" in url]):
        return ()
    from goosepen.helpers.flows import addresses

    found = (each for url in remote for each in addresses.find(url)[:1])
    return tuple(part for each in found for part in (each.host, each.place) if part)


def reach(policy: Policy) -> Reach:
    is_offline = not (policy.shares_network or policy.hosts or policy.of_kind(SOCKET))
    granted = (r.path for r in policy.of_kind(READ, WRITE) if r.asked and r.source is None)
    return Reach(is_offline, tuple(granted), policy.checkpoints)
