"""Which path a flag should name: enough for the job, and never a folder that holds everything."""

import os
from collections.abc import Iterable

from goosepen.backends import events
from goosepen.base.paths import ancestors, follow, parent, within
from goosepen.helpers.denials.denial import NEW_FILE, NEW_FOLDER, Grant
from goosepen.policy.folders import XDG, absolute
from goosepen.policy.model import Policy

READ, WRITE, SOCKET, ENV = "--allow-read", "--allow-write", "--allow-socket", "--allow-env"
MANY = 4  # this many entries of one folder stand for the folder

_SHARED = """
    /dev/shm /etc /home /media /mnt /opt /proc /run /srv /sys /tmp /usr/local /usr/lib /usr/share
    /var/cache /var/lib /var/log /var/tmp"""


class Places:
    def __init__(self, policy: Policy) -> None:
        folders = policy.folders
        wide = [*_SHARED.split(), folders.config, folders.data, folders.state, folders.cache]
        wide += [f"{home}/{name}" for home in folders.homes for name in XDG.values()]
        wide += filter(None, [absolute(policy.given, "XDG_RUNTIME_DIR")])
        real = [*wide, *(follow(path)[0] for path in wide), parent(policy.project)]
        self._wide = {above for path in real for above in (path, *ancestors(path))}

    def is_wide(self, path: str) -> bool:
        """Whether a folder holds the home, the project, or the files of many programs."""
        return path in self._wide or parent(path) in ("/home", "/Users", "/run/user")

    def to_write(self, action: str, path: str, inside: str = "/") -> Grant | None:
        """The least that allows `action` on a real path. The grant does not go above `inside`."""

        def fits(place: str) -> bool:
            return within(place, inside) and not self.is_wide(place)

        # A push writes all over a bare repository, and git stops at the first refusal.
        for folder in filter(fits, ancestors(path)):
            if _is_bare_repository(folder):
                return Grant(WRITE, folder)
        missing = [p for p in (path, *ancestors(path)) if not os.path.lexists(p)]
        if not missing and action not in (events.ADD, events.REMOVE):
            return Grant(WRITE, path) if fits(path) else None
        if fits(folder := parent(missing[-1] if missing else path)):
            return Grant(WRITE, folder)
        for place in filter(fits, reversed(missing)):
            if place != path or action == events.MAKE:
                return Grant(WRITE, place, NEW_FOLDER)
            if action == events.WRITE:
                return Grant(WRITE, place, NEW_FILE)
        return None

    def collapse(self, paths: Iterable[str], inside: str = "/") -> list[str]:
        """Few paths that cover them all. None is below another, or above `inside`."""
        kept = set(outermost(paths))
        for depth in range(max((path.count("/") for path in kept), default=0), 1, -1):
            counts: dict[str, int] = {}
            for path in kept:
                if path.count("/") == depth:
                    counts[parent(path)] = counts.get(parent(path), 0) + 1
            kept.update(
                folder
                for folder, count in counts.items()
                if count >= MANY and within(folder, inside) and not self.is_wide(folder)
            )
        return outermost(kept)


def _is_bare_repository(folder: str) -> bool:
    parts = (f"{folder}/{name}" for name in ("HEAD", "objects", "refs"))
    return os.path.basename(folder) != ".git" and all(map(os.path.exists, parts))


def outermost(paths: Iterable[str]) -> list[str]:
    unique = set(paths)
    return sorted(path for path in unique if unique.isdisjoint(ancestors(path)))
