"""Rules made from paths as people and programs name them."""

import os

from goosepen.base.errors import Refused
from goosepen.base.paths import child, follow
from goosepen.policy.model import Rule


def named(kind: str, path: str, origin: str, purpose: str | None = None) -> Rule:
    """The rule for wherever the absolute `path` really leads."""
    real, links = follow(path)
    return Rule(kind, real, origin, tuple(links), purpose=purpose)


class Namer:
    """`named` for long lists of mostly absent paths: each folder is resolved and listed once."""

    def __init__(self) -> None:
        self._folders: dict[str, tuple[str, tuple[str, ...], frozenset[str] | None]] = {}

    def __call__(self, kind: str, path: str, origin: str, purpose: str | None = None) -> Rule:
        real, links, _ = self.find(path)
        return Rule(kind, real, origin, links, purpose=purpose)

    def exists(self, path: str) -> bool:
        real, _, possible = self.find(path)
        return possible and os.access(real, os.F_OK)

    def find(self, path: str) -> tuple[str, tuple[str, ...], bool]:
        """The real path, the links on the way, and False if it is known not to exist."""
        folder, _, name = path.rpartition("/")
        if name in ("", ".", ".."):
            real, more = follow(path)
            return real, tuple(more), True
        real, links, names = self._folders.get(folder) or self._list(folder)
        if names is not None and name.lower() not in names:
            return child(real, name), links, False
        real, more = follow(name, real)
        return real, (*links, *more), True

    def _list(self, folder: str) -> tuple[str, tuple[str, ...], frozenset[str] | None]:
        real, links, possible = self.find(folder) if folder else ("/", (), True)
        names: frozenset[str] | None = None
        if not possible:
            names = frozenset()
        elif folder.count("/") > 1 or folder == "/root":  # /tmp and /home can be huge
            try:  # lower case, since the file system may ignore case
                names = frozenset("/".join(os.listdir(real)).lower().split("/"))
            except OSError:
                pass
        self._folders[folder] = found = (real, links, names)
        return found


def expand(text: str, origin: str, *, start: str, home: str, project: str) -> str:
    """An absolute path for one that may begin with `~`, `$HOME` or `$PROJECT`, or be relative."""
    first, slash, rest = text.partition("/")
    places = {"~": home, "$HOME": home, "${HOME}": home}
    places |= {"$PROJECT": project, "${PROJECT}": project}
    if first in places:
        return places[first] + slash + rest
    path = os.path.join(start, text)
    if first.startswith(("$", "~")) and not os.path.lexists(path):
        raise Refused(f"{origin}: cannot expand {first!r}; only ~, $HOME and $PROJECT are known")
    return path
