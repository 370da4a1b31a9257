"""Limits for an extension whose manifest names none, so that a flood ends only that extension."""

from __future__ import annotations

import os
import sys

from goosepen.base.errors import Refused
from goosepen.base.messages import debug
from goosepen.policy.model import Limits

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.policy.model import Policy

USUAL = Limits(memory=2 << 30, pids=512)
ORIGIN = "the default for an extension"
_FIRST_TO_GO = b"1000"


def contain(policy: Policy) -> Policy:
    """A limit that a manifest names is enforced or refused; these apply where they can.

    The pen inherits the fallbacks from the calling process, which must serve only this extension.
    """
    if sys.platform == "darwin":  # it has no cgroups, and its RLIMIT_DATA counts reserved space
        return policy
    _be_first_to_go()
    missing = {
        name: value
        for name, value in vars(USUAL).items()
        if value is not None and getattr(policy.limits, name) is None
    }
    if missing and _have_cgroup(Limits(**missing)):
        origins = {**policy.origins, **dict.fromkeys(missing, ORIGIN)}
        return policy.replace(limits=policy.limits.replace(**missing), origins=origins)
    if "memory" in missing:
        import resource

        soft, _ = resource.getrlimit(resource.RLIMIT_DATA)
        if not 0 <= soft <= missing["memory"]:
            resource.setrlimit(resource.RLIMIT_DATA, (missing["memory"],) * 2)
    return policy


def _have_cgroup(limits: Limits) -> bool:
    from goosepen.backends.linux import cgroups

    try:
        cgroups.create(limits).remove()
    except (Refused, OSError) as error:
        debug(f"no cgroup for the default limits: {error}")
        return False
    return True


def _be_first_to_go() -> None:
    """If the machine runs out of memory, the kernel ends an extension before the user's work."""
    try:
        fd = os.open("/proc/self/oom_score_adj", os.O_WRONLY)
        try:
            os.write(fd, _FIRST_TO_GO)
        finally:
            os.close(fd)
    except OSError:
        pass  # only a preference
