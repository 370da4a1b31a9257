"""The `linux` method: namespaces, Landlock and seccomp."""

from goosepen.backends import guarantees
from goosepen.backends.interface import Means, Method, Setup
from goosepen.backends.linux import aliases, forks, landlock
from goosepen.policy.model import Limits, Policy


def method(name: str) -> Method:
    return Linux()


def of_old_landlock(abi: int) -> dict[str, str]:
    if abi == 1:
        return {guarantees.ORDINARY: "a file cannot be renamed or linked into another folder"}
    return {}


class Linux(Method):
    name, traces = "linux", True
    means = Means(mounts_hooks=True, mounts_config=True)

    def lacks(self, policy: Policy | None) -> dict[str, str]:
        if (abi := landlock.abi()) == 0:
            has_gate = policy is None or policy.hosts is not None
            gate = ", and the gate is not kept from reading files" if has_gate else ""
            return {guarantees.FIFOS: f"with no Landlock, outside FIFOs can be written{gate}"}
        return of_old_landlock(abi)

    def plan(self, policy: Policy) -> tuple[Policy, list[str]]:
        from goosepen.backends.linux import plan

        made = plan.make(policy := aliases.hidden_everywhere(policy))
        steps = [step.describe() for step in made.steps]
        return policy, steps + [f"{'pinned':10} {p}" for paths in made.pins.values() for p in paths]

    def setup(self, policy: Policy) -> Setup:
        return Setup(aliases.hidden_everywhere(policy), landlock.abi(), forks.amount(policy))

    def default_pids(self) -> int | None:
        return forks.default(self.name)

    def cgroups(self, policy: Policy) -> tuple[Limits, ...]:
        return forks.cgroups(policy)
