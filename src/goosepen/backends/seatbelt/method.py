"""Planning a `seatbelt` pen."""

import os

from goosepen.backends import flat, guarantees, scratch
from goosepen.backends.interface import Means, Method, Setup
from goosepen.backends.seatbelt import listeners, machine, profile
from goosepen.policy.model import WRITE, Policy


def method(name: str) -> Method:
    return _Seatbelt()


class _Seatbelt(Method):
    name, mounts, means = "seatbelt", False, Means()

    def lacks(self, policy: Policy | None) -> dict[str, str]:
        lacks = {
            guarantees.SCRATCH: "temporary files belong in $TMPDIR, not /tmp",
            guarantees.NAMES: "hidden files' names show",
            guarantees.LIFETIME: "a process that forks without pause may outlive it",
        }
        if policy is None or policy.spawn:
            lacks[guarantees.PROCESSES] = "outside processes' names show"
            lacks[guarantees.IPC] = "Python's shared memory outside can be opened by its name"
        if policy is None or policy.of_kind(WRITE):
            lacks[guarantees.SOCKETS] = "outside sockets in its writable folders can be reached"
        if policy is None or policy.survey.changes_git:
            lacks[guarantees.PROTECTED] = (
                "git's config and hooks can change until they are put back"
            )
        if policy is None or not policy.shares_network:
            has_gate = policy is None or policy.hosts is not None
            gate = ", and local programs can find its gate" if has_gate else ""
            lacks[guarantees.LOOPBACK] = f"nothing can listen on a port{gate}"
        if policy and policy.system_trust and policy.hosts is not None and not policy.any_host:
            lacks[guarantees.NETWORK] = "macOS may fetch, for the agent, a URL in a certificate"
        if os.geteuid() == 0:
            lacks[guarantees.PRIVILEGE] = "root keeps its power over other users' files"
        return lacks

    def plan(self, policy: Policy) -> tuple[Policy, list[str]]:
        """The gate's port is chosen at the start, and so is not in it."""
        policy = flat.without_inner_caches(machine.adapted(policy.replace(method=self.name)))
        around = profile.Surroundings("goosepen.pen", listeners.direct_ports(policy))
        place = scratch.name(self.scratch(policy))
        made = profile.make(flat.flatten(policy, (), place).policy, around)
        defined = [f"-D {name}={value}" for name, value in made.parameters.items()]
        return policy, made.text.splitlines() + defined

    def setup(self, policy: Policy) -> Setup:
        return Setup(machine.adapted(policy), direct_ports=listeners.direct_ports(policy))

    def scratch(self, policy: Policy) -> str:
        return scratch.out_of_reach(policy, "a pen's own files")
