"""The host's side of a `landlock` pen."""

from __future__ import annotations

import os

from goosepen.backends import OFF, flat, guarantees, instead_of, scratch
from goosepen.backends.interface import NOTE
from goosepen.backends.landlock import access
from goosepen.backends.landlock import pen as processes
from goosepen.backends.linux import aliases, landlock
from goosepen.backends.linux.launch import LinuxPen
from goosepen.backends.linux.method import of_old_landlock
from goosepen.backends.linux.plan import Plan
from goosepen.base.errors import Refused
from goosepen.helpers.guard.interface import Means

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.backends.interface import Method, Pen, Start
    from goosepen.helpers.guard import Guard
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


class _Landlock:
    name, mounts, traces = "landlock", False, False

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
        policy = aliases.hidden_everywhere(policy.replace(method=self.name))
        grants = access.grants(flat.flatten(policy, (), _name_scratch(policy)).policy)
        return policy, [f"{access.WORDS[grants[path]]:10} {path}" for path in sorted(grants)]

    def start(self, start: Start) -> Pen:
        return _LandlockPen(start)


class _LandlockPen(LinuxPen):
    means = Means(protects=False, pins_links=False)

    def _launch(self, start: Start, guard: Guard) -> None:
        policy = aliases.hidden_everywhere(start.policy)
        self._scratch = _name_scratch(policy)
        flattened = flat.flatten(policy, start.command, self._scratch)
        self._grants = access.grants(flattened.policy)
        scratch.fill(self._scratch, flattened)
        try:
            super()._launch(
                start.replace(policy=flattened.policy, command=flattened.command), guard
            )
        except BaseException:
            scratch.remove(self._scratch)
            raise

    def _prepare(self, policy: Policy, guard: Guard) -> tuple[Policy, Plan]:
        return policy, Plan((), {})

    def _keep(self) -> None:
        processes.keep(self._setup, self._grants, self._scratch)

    def close(self) -> list[tuple[str, str]]:
        reports = super().close()
        return reports + [(NOTE, note) for note in scratch.remove(self._scratch)]


def _name_scratch(policy: Policy) -> str:
    """Not in /tmp, which is granted to pens whose programs insist on it."""
    temporary = "/var/tmp" if os.access("/var/tmp", os.W_OK) else "/tmp"
    return scratch.name(policy.folders, temporary, _LONGEST_SCRATCH)
