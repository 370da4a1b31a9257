"""The `linux` method: namespaces, Landlock and seccomp."""

from __future__ import annotations

from goosepen.backends import guarantees
from goosepen.backends.linux import landlock, launch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.backends.interface import Method, Pen, Start
    from goosepen.policy.model import Policy


def method(name: str) -> Method:
    return _Linux()


def of_old_landlock(abi: int) -> dict[str, str]:
    if abi == 1:
        return {guarantees.ORDINARY: "a file cannot be renamed or linked into another folder"}
    return {}


class _Linux:
    name, mounts, traces = "linux", True, True

    def lacks(self, policy: Policy | None) -> dict[str, str]:
        if (abi := landlock.abi()) == 0:
            gate = ", and the gate is not kept from reading files" * (
                policy is None or policy.hosts is not None
            )
            return {guarantees.FIFOS: f"with no Landlock, outside FIFOs can be written{gate}"}
        return of_old_landlock(abi)

    def plan(self, policy: Policy) -> tuple[Policy, list[str]]:
        policy, plan = launch.prepare(policy)
        steps = [step.describe() for step in plan.steps]
        return policy, steps + [f"{'pinned':10} {p}" for paths in plan.pins.values() for p in paths]

    def start(self, start: Start) -> Pen:
        return launch.LinuxPen(start)
