"""The name of the extension that a client's server becomes. Rights go by that name."""

import hashlib
import itertools
import os
import re
from collections.abc import Callable, Hashable, Iterator

from goosepen.base.errors import Refused
from goosepen.plan.clients.servers import Server
from goosepen.plan.extensions import shelf
from goosepen.policy.folders import Folders
from goosepen.policy.manifest import Manifest

_LONGEST_STEM = 32  # leaves room for a project's mark and a number


def mark_of(project: str) -> str:
    """Ends the name of each of a project's servers, and of nobody else's."""
    digest = hashlib.sha256(os.fsencode(project)).hexdigest()
    return shelf.PROJECT_MARK + digest[: shelf.MARK_DIGITS]


def candidates(name: str, client: str, project: str | None) -> Iterator[str]:
    plain = shelf.is_name(name) and not (project or shelf.is_projects(name))
    stem = re.sub(r"[^A-Za-z0-9_-]+", "-", name).strip("-_")[:_LONGEST_STEM] or "server"
    mark = mark_of(project) if project else ""
    yield name if plain else stem + mark
    if not project:
        yield f"{stem}.{client}"
    yield from (f"{stem}-{number}{mark}" for number in itertools.count(2))


class Names:
    """Two servers share a name, and so their rights, only if they are the same server."""

    def __init__(self, folders: Folders) -> None:
        self._folders = folders
        self._held: dict[str, Hashable] = {}

    def hold(self, name: str, identity: Hashable) -> None:
        self._held.setdefault(name.lower(), identity)  # macOS folds the case of a file's name

    def manifest(self, name: str) -> Manifest | None:
        return shelf.load(name, self._folders)[0] if shelf.has(name, self._folders) else None

    def choose(
        self, server: Server, identity: Hashable, is_for: Callable[[str, Manifest], bool]
    ) -> str:
        def is_free(name: str) -> bool:
            if self._held.get(name.lower(), identity) != identity:
                return False
            try:
                return (manifest := self.manifest(name)) is None or is_for(name, manifest)
            except Refused:
                return False

        config = server.config
        name = next(filter(is_free, candidates(server.name, config.client, config.project)))
        self.hold(name, identity)
        return name
