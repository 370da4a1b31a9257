"""Where Goose keeps things."""

from __future__ import annotations

from goosepen.base.record import Record
from goosepen.policy.folders import absolute

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

    from goosepen.policy.folders import Folders

ROOT_SETTING = "GOOSE_PATH_ROOT"


class Places(Record):
    """Absolute paths as Goose names them, symbolic links and all."""

    home: str
    config: str
    data: str
    state: str
    agents: str


def find(folders: Folders, environment: Mapping[str, str]) -> Places:
    home = folders.home
    if root := absolute(environment, ROOT_SETTING):
        return Places(home, f"{root}/config", f"{root}/data", f"{root}/state", f"{root}/.agents")
    config, data, state = (f"{top}/goose" for top in (folders.config, folders.data, folders.state))
    return Places(home, config, data, state, f"{home}/.agents")
