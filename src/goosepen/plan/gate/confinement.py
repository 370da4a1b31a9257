"""What the gate gives up before it reads a byte from a pen, by platform."""

from __future__ import annotations

import resource
import sys

from goosepen.helpers.gate import limits

if sys.platform == "darwin":
    from goosepen.backends.seatbelt.confinement import confine_gate as confine
    from goosepen.backends.seatbelt.confinement import withdraw
else:
    from goosepen.backends.linux.confinement import confine, withdraw

# `withdraw` comes before the secrets arrive, and `confine` while the process has one thread.
__all__ = ["confine", "most_descriptors", "withdraw"]

_MOST_ON_MACOS = 10240  # whatever the hard limit says


def most_descriptors() -> int:
    """Raise the limit as far as is needed and allowed, and return it."""
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    most = min(hard, 4 * limits.CONNECTIONS, _MOST_ON_MACOS if sys.platform == "darwin" else hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    return most
