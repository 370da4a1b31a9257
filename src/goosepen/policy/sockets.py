"""Outside sockets: the words that name one, and the variables that lead programs to it."""

from __future__ import annotations

import os
import stat

from goosepen.base.errors import Refused
from goosepen.base.paths import follow
from goosepen.policy.folders import absolute
from goosepen.policy.model import SOCKET, Rule
from goosepen.policy.variables import looks_secret

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

SSH, SIGNING = "@ssh", "@signing"  # see `key_agents`
PRESETS = (SSH, SIGNING)
GNUPG_HOME = "/run/goosepen/gnupg"

_IN_PATHS = ("SSH_AUTH_SOCK", "XDG_RUNTIME_DIR")  # their values change from one login to the next


class Absent(Refused):
    """What a grant names is not there now. Settings do without it; a flag or a manifest cannot."""


def is_socket(path: str) -> bool:
    try:
        return stat.S_ISSOCK(os.stat(path).st_mode)
    except OSError:
        return False


def is_word(text: str) -> bool:
    """Whether a grant is a preset, or begins with a variable that `filled_in` knows."""
    return text.startswith("@") or _variable_of(text) is not None


def filled_in(text: str, origin: str, environment: Mapping[str, str]) -> str:
    if (name := _variable_of(text)) is None:
        return text
    if (start := absolute(environment, name)) is None:
        raise Absent(f"{origin}: {name} is not set to a path")
    _, slash, rest = text.partition("/")
    return start + slash + rest


def _variable_of(text: str) -> str | None:
    first = text.partition("/")[0]
    return next((name for name in _IN_PATHS if first in (f"${name}", f"${{{name}}}")), None)


def named_in(value: str) -> str | None:
    """The real path in a variable such as /a/b, unix:///a/b or unix:path=/a/b,guid=1."""
    path = _path_in(value)
    return follow(path)[0] if path.startswith("/") else None


def _path_in(value: str) -> str:
    path = value.removeprefix("unix://").removeprefix("unix:").removeprefix("path=")
    return path.partition(",")[0].partition(":")[0]


def variables(environment: Mapping[str, str], rules: Mapping[str, Rule]) -> dict[str, str]:
    """Those that lead to a granted socket, by its real path, since a link may be out of sight."""
    found: dict[str, str] = {}
    if not any(rule.kind == SOCKET for rule in rules.values()):
        return found
    if f"{GNUPG_HOME}/S.gpg-agent" in rules:
        found["GNUPGHOME"] = GNUPG_HOME
    for name, value in environment.items():
        real = named_in(value)
        if real and real in rules and rules[real].kind == SOCKET:
            path = _path_in(value)
            if not looks_secret("", value.replace(path, "", 1)):
                found[name] = value.replace(path, real, 1)
    return found
