"""What the paths in a manifest mean in one session, and where pens can have left links."""

from __future__ import annotations

import os
from collections.abc import Iterator

from goosepen.base.errors import Refused
from goosepen.base.paths import ancestors, follow, parent, within
from goosepen.policy import project as projects
from goosepen.policy.manifest import Manifest
from goosepen.policy.rules import expand
from goosepen.policy.sources import Layer, Sources
from goosepen.policy.toolchains import SYSTEM_FOLDERS

PROJECT = ("$PROJECT", "${PROJECT}")
NOWHERE = "/nonexistent"  # in place of a project
_HOME = ("~", "$HOME", "${HOME}")


class Places:
    def __init__(self, sources: Sources) -> None:
        self.sources, folders = sources, sources.folders
        self.homes = [follow(home)[0] for home in folders.homes]
        shared = [*self.homes, *SYSTEM_FOLDERS, "/tmp", "/var/tmp", "/usr/local"]
        xdg = (folders.config, folders.data, folders.state, folders.cache)
        shared += [follow(path)[0] for path in xdg]
        self._wide = {above for path in shared for above in (path, *ancestors(path))}
        # A desktop client starts its servers in / or the home folder, which is no project.
        self.has_project = sources.project_is_named or not (
            sources.project in SYSTEM_FOLDERS or any(within(h, sources.project) for h in self.homes)
        )
        self._writable = [sources.project] if self.has_project else []
        self._writable += self.of_session("write")

    def as_in_a_project(self) -> Places:
        """For reading a manifest where there is none, with something in place of $PROJECT."""
        if self.has_project:
            return self
        return Places(self.sources.replace(project=NOWHERE))

    def of_session(self, field: str) -> Iterator[str]:
        """The real paths in one list of the session's flags and settings."""
        return (follow(path)[0] for path, _ in self.named_by_session(field))

    def named_by_session(self, field: str) -> Iterator[tuple[str, Layer]]:
        """The same, unresolved, each with the layer that names it."""
        home = self.sources.folders.home
        for layer in self.sources.layers:
            origin = layer.options.origin
            for text in getattr(layer.options, field):
                path = expand(text, origin, start=layer.start, home=home, project=layer.project)
                yield path, layer

    def add_writable(self, manifest: Manifest) -> None:
        origin = manifest.origin("files.write")
        self._writable += [follow(self.expand(text, origin))[0] for text in manifest.options.write]

    def expand(self, text: str, origin: str) -> str:
        """`text` with a leading `~`, `$HOME` or `$PROJECT` filled in."""
        first, slash, rest = text.partition("/")
        if first in PROJECT and not self.has_project:
            raise Refused(
                f"{origin}: $PROJECT would be {self.sources.project}, which holds far more than a "
                "project. Start it in a project, pass --project, or name a folder in the manifest"
            )
        if first in PROJECT:
            return self.sources.project + slash + rest
        return self.sources.folders.home + slash + rest if first in _HOME else text

    def is_wide(self, path: str) -> bool:
        """Whether a real folder holds a home, the project, or the files of many programs."""
        return path in self._wide or within(self.sources.project, path)

    def is_changeable(self, path: str) -> bool:
        """Whether a pen of this session, or the extension itself, can write a real path."""
        return any(within(path, folder) for folder in self._writable)

    def reach_of(self, path: str) -> str | None:
        """What a pen that wrote this real path, in any session, could write too.

        None where no project lies: in a folder that is not the user's, in the home folder itself,
        and in its hidden folders and `bin`.
        """
        if writable := [folder for folder in self._writable if within(path, folder)]:
            return min(writable, key=len)
        folder = parent(path)
        for home in self.homes:
            top = folder.removeprefix(home + "/").partition("/")[0] if within(folder, home) else ""
            if top.startswith(".") or top == "bin":
                return None
        system = any(within(folder, top) for top in SYSTEM_FOLDERS)
        if folder in self._wide or not os.access(folder, os.W_OK):
            return None
        tree, why = projects.find(folder)
        if why == projects.WORK_TREE and tree not in self._wide:
            return None if system and os.path.isdir(f"{tree}/Cellar") else tree  # Homebrew's
        return None if system else folder

    def is_bent(self, path: str) -> bool:
        """Whether `path` goes through a link that such a pen could have made."""
        return any(map(self.is_changeable, follow(path)[1]))

    def is_steady(self, link: str) -> bool:
        """Whether a link lies where no pen of any session writes without being told to."""
        folder = parent(link)
        shared = os.stat(folder).st_mode & 0o002
        system = any(within(link, top) for top in ("/etc", "/usr", "/dev", "/sys", "/nix"))
        return (folder in self._wide or system) and not shared and not self.is_changeable(link)

    def short(self, path: str) -> str:
        """As a manifest would have it."""
        home = self.sources.folders.home
        return "~" + path[len(home) :] if home != "/" and within(path, home) else path
