"""Outside sockets: the presets that name an agent's, and the variables that lead to one."""

from __future__ import annotations

import os
import stat

from goosepen.base.paths import follow

SSH, SIGNING = "@ssh", "@signing"
PRESETS = (SSH, SIGNING)


def is_socket(path: str) -> bool:
    try:
        return stat.S_ISSOCK(os.stat(path).st_mode)
    except OSError:
        return False


def named_in(value: str) -> str | None:
    """The real path in a variable such as /a/b, unix:///a/b or unix:path=/a/b,guid=1."""
    path = value.removeprefix("unix:").removeprefix("path=").partition(",")[0]
    return follow(path)[0] if path.startswith("/") else None
