"""Planning a `podman` or `docker` pen."""

import os

from goosepen.backends import guarantees, scratch
from goosepen.backends.container import engine, runtime, view
from goosepen.backends.container.layout import Layout
from goosepen.backends.interface import Means, Method, Setup
from goosepen.backends.linux import forks, landlock
from goosepen.backends.linux import method as linux
from goosepen.base.paths import ancestors
from goosepen.policy.model import READ, TEMP, TOOL_CACHE, WRITE, Policy, kind_above


def method(name: str) -> Method:
    engine.require(name)
    return _Container(name)


class _Container(Method):
    means = Means(pins_links=False, mounts_hooks=True)  # no engine mounts a link, or on one
    ending_seconds = 70  # the engine is waited for, and then told to remove it

    def __init__(self, name: str) -> None:
        self.name = name

    def lacks(self, policy: Policy | None) -> dict[str, str]:
        lacks = {}
        if policy is None or any(r.purpose == TOOL_CACHE for r in policy.rules.values()):
            lacks[guarantees.SCRATCH] = "tool caches start without your content"
        if policy is None or _has_links(policy) or policy.survey.changes_git:
            lacks[guarantees.PROTECTED] = (
                "git's config or a protected link can change until it is put back"
            )
        if policy is None or _shows_in_private_folder(policy):
            lacks[guarantees.FIFOS] = "a FIFO can be written in a folder shown below a private one"
        return lacks | linux.method("linux").lacks(policy)

    def plan(self, policy: Policy) -> tuple[Policy, list[str]]:
        self.scratch(policy)
        policy = view.adapted(self.setup(policy.replace(method=self.name)).policy)
        steps = Layout(policy, runtime.prepare(policy)[0]).steps
        return policy, [f"{'image':10} {policy.image}", *(step.describe() for step in steps)]

    def default_pids(self) -> int | None:
        return forks.default(self.name)

    def setup(self, policy: Policy) -> Setup:
        found = engine.find(self.name, policy)
        if os.geteuid() and "pids" in policy.default_limits:  # a rootless engine may set none
            policy = policy.replace(limits=policy.limits.replace(pids=None))
        return Setup(
            view.without_engines(policy), landlock.abi(), forks.amount(policy), engine=found
        )

    def scratch(self, policy: Policy) -> str:
        """It holds the launcher's socket, and the other side of the pen's read-only files."""
        return scratch.out_of_reach(policy, "a pen's own files")


def _has_links(policy: Policy) -> bool:
    return any(
        kind_above(path, policy.rules) == WRITE and os.path.islink(path)
        for rule in policy.rules.values()
        for path in (rule.path, *rule.links)
    )


def _shows_in_private_folder(policy: Policy) -> bool:
    """Landlock's leave to write a private folder reaches all that is mounted below it."""
    rules = list(map(view.uncached, policy.rules.values()))
    private = {rule.path for rule in rules if rule.kind == TEMP}
    return any(
        not private.isdisjoint(ancestors(rule.path)) and os.path.isdir(rule.source or rule.path)
        for rule in rules
        if rule.kind == READ
    )
