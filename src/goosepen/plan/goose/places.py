"""Where Goose keeps things."""

from collections.abc import Mapping
from dataclasses import dataclass

from goosepen.policy.folders import Folders, absolute

ROOT_SETTING = "GOOSE_PATH_ROOT"
DATABASE = "sessions/sessions.db"  # in the data folder


@dataclass(frozen=True)
class Places:
    """Absolute paths as Goose names them, symbolic links and all."""

    home: str
    config: str
    data: str
    state: str
    agents: str
    plugin_settings: str  # the file that disables plugins by name, whatever XDG says


def find(folders: Folders, environment: Mapping[str, str]) -> Places:
    home = folders.home
    settings = ".config/goose/settings.json"
    if root := absolute(environment, ROOT_SETTING):
        names = ("config", "data", "state", ".agents", settings)
        return Places(home, *(f"{root}/{name}" for name in names))
    config, data, state = (f"{top}/goose" for top in (folders.config, folders.data, folders.state))
    return Places(home, config, data, state, f"{home}/.agents", f"{home}/{settings}")
