"""The user's home folder, the XDG folders, and goosepen's own."""

from __future__ import annotations

import os
import pwd

from goosepen.base.errors import Refused
from goosepen.base.paths import follow
from goosepen.base.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping


class Folders(Record):
    """Absolute paths as the environment names them, symbolic links and all."""

    home: str
    config: str
    data: str
    state: str
    cache: str
    homes: tuple[str, ...]  # `home`, and the account's own where HOME points elsewhere

    @property
    def own_config(self) -> str:
        return f"{self.config}/goosepen"

    @property
    def own_data(self) -> str:
        return f"{self.data}/goosepen"

    @property
    def own_state(self) -> str:
        return f"{self.state}/goosepen"


XDG = {
    "XDG_CONFIG_HOME": ".config",
    "XDG_DATA_HOME": ".local/share",
    "XDG_STATE_HOME": ".local/state",
    "XDG_CACHE_HOME": ".cache",
}
_account: list[pwd.struct_passwd | None] = []


def find(environment: Mapping[str, str]) -> Folders:
    own = _account_home()
    home = absolute(environment, "HOME") or own
    if home is None:
        raise Refused("cannot tell where your home folder is; set HOME to its absolute path")
    config, data, state, cache = (
        absolute(environment, variable) or os.path.join(home, default)
        for variable, default in XDG.items()
    )
    if own is None or follow(own)[0] == follow(home)[0]:
        return Folders(home, config, data, state, cache, (home,))
    return Folders(home, config, data, state, cache, (home, own))


def absolute(environment: Mapping[str, str], variable: str) -> str | None:
    """The path in a variable. As in the XDG specification, a relative one does not count."""
    value = environment.get(variable, "")
    return (value.rstrip("/") or "/") if value.startswith("/") else None


def account() -> pwd.struct_passwd | None:
    """Asked once, since the planner cannot reach a name service."""
    if not _account:
        try:
            _account.append(pwd.getpwuid(os.geteuid()))
        except KeyError:
            _account.append(None)
    return _account[0]


def _account_home() -> str | None:
    home = user.pw_dir if (user := account()) else ""
    return home if home.startswith("/") and os.path.isdir(home) else None
