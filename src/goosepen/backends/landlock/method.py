"""Planning a `landlock` pen."""

import os

from goosepen.backends import guarantees, scratch
from goosepen.backends.choice import OFF, instead_of
from goosepen.backends.interface import Means, Method
from goosepen.backends.linux import aliases, landlock
from goosepen.backends.linux.method import Linux, of_old_landlock
from goosepen.base.errors import Refused
from goosepen.policy.model import Policy

# A socket's address holds 107 bytes, and Chromium's takes 49 below the scratch folder.
_LONGEST_SCRATCH = 58


def method(name: str) -> Method:
    if not landlock.abi():
        raise Refused(
            "the landlock method needs Linux 5.13 or later, with `landlock` in the lsm= boot "
            f"option; `goosepen doctor` says more. {instead_of(name)}. {OFF}"
        )
    return _Landlock()


class _Landlock(Linux):
    name, mounts, traces = "landlock", False, False
    means = Means(protects=False, pins_links=False)

    def lacks(self, policy: Policy | None) -> dict[str, str]:
        lacks = {
            guarantees.SCRATCH: "temporary files belong in $TMPDIR, not /tmp",
            guarantees.PROCESSES: "outside command lines show",
            guarantees.NAMES: "so do hidden files' names and sizes",
        }
        if policy is None or policy.survey.started:
            lacks[guarantees.PROTECTED] = "protected files can change until they are put back"
        if policy is None or not policy.shares_network:
            lacks[guarantees.LOOPBACK] = "local programs can reach its servers"
        if policy is None or policy.hosts is not None:
            from goosepen.backends.landlock.loopback import can_seal

            lacks[guarantees.LOOPBACK] += "" if can_seal() else " and its gate"
        return lacks | of_old_landlock(landlock.abi())

    def plan(self, policy: Policy) -> tuple[Policy, list[str]]:
        from goosepen.backends import flat
        from goosepen.backends.landlock import access

        policy = flat.without_inner_caches(policy.replace(method=self.name))
        policy = aliases.hidden_everywhere(policy)
        grants = access.grants(flat.flatten(policy, (), scratch.name(self.scratch(policy))).policy)
        return policy, [f"{access.WORDS[grants[path]]:10} {path}" for path in sorted(grants)]

    def scratch(self, policy: Policy) -> str:
        """Not in /tmp, which is granted to pens whose programs insist on it."""
        temporary = "/var/tmp" if os.access("/var/tmp", os.W_OK) else "/tmp"
        return scratch.start(policy.folders, temporary, _LONGEST_SCRATCH)
