"""Which paths are credential stores, by their names alone."""

import posixpath
import re
from functools import cache

from goosepen.base.paths import within
from goosepen.policy.stores import usual_places

HOME = re.compile(r"(?:~|\$HOME|\$\{HOME\}|/root|(?:/home|/Users|[A-Za-z]:/Users)/[^/]+)(?=/|$)")

_LONGEST = 200  # no store has a longer path
_OTHERS = {
    "goosepen's own settings and secrets": """
        ~/.config/goosepen,~/.local/share/goosepen,~/.local/state/goosepen""",
    "keyrings and password managers": "~/Library/Keychains",
    "browser and chat profiles": """
        ~/Library/Application Support/Google/Chrome,~/Library/Application Support/Firefox,
        ~/Library/Application Support/BraveSoftware,~/Library/Cookies,
        ~/AppData/Local/Google/Chrome/User Data,~/AppData/Roaming/Mozilla""",
    "agents' secrets": "~/Library/Application Support/Claude,~/AppData/Roaming/Claude",
}


@cache
def places() -> dict[str, str]:
    others = {path.strip(): what for what, paths in _OTHERS.items() for path in paths.split(",")}
    return usual_places() | others


def usual(path: str) -> str:
    """With `~` for anyone's home folder, and with no `.` or `..` that can be taken out."""
    path = re.sub(r"[\\/]+", "/", path)
    if path.startswith("/"):
        path = posixpath.normpath(path)
    home = HOME.match(path)
    if not home:
        return path
    rest = posixpath.normpath("." + path[home.end() :])
    return "~" if rest == "." else f"~/{rest}"


def store_at(path: str) -> str | None:
    """The store that a `usual` path is, or lies in."""
    path = path[:_LONGEST].lower()  # macOS finds a file in any letter case
    while "/" in path:
        if path in _by_lower_case():
            return _by_lower_case()[path]
        path = path.rpartition("/")[0]
    return None


def holds_a_store(path: str) -> bool:
    return any(within(store, path.lower()) for store in _by_lower_case())


@cache
def _by_lower_case() -> dict[str, str]:
    return {path.lower(): path for path in places()}
