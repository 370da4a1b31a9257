"""The folder that a pen finds in place of Goose's config folder. It lasts one session.

Goose ends its session if it cannot save a setting or a tool permission, so the folder has to be
writable; an unsandboxed Goose obeys what is in it, so it cannot be the real one.
"""

from __future__ import annotations

import os

from goosepen.base import leftovers
from goosepen.base.erasing import erase
from goosepen.base.errors import Refused, reason
from goosepen.base.messages import say
from goosepen.base.paths import follow
from goosepen.helpers.goose import document, tokens
from goosepen.plan.goose.library import IN_CONFIG
from goosepen.policy.model import READ, WRITE, Rule
from goosepen.policy.rules import named

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    from goosepen.policy.folders import Folders

SETTINGS = ("config.yaml", "permission.yaml")


class StandIn:
    def __init__(self, folders: Folders, config_folder: str, *, mounts: bool) -> None:
        self._config, self._mounts = config_folder, mounts
        self._parent = f"{follow(folders.own_state)[0]}/goose-config"
        self.folder = f"{self._parent}/{leftovers.unique()}"
        self._root = f"{self.folder}-root"
        self._files: Mapping[str, bytes] = {}
        self._lent: dict[str, bytes] = {}

    def fill(self, files: Mapping[str, bytes], caches: Iterable[str]) -> Rule:
        """Make the folder, with `files` and copies of the token `caches` in it."""
        os.makedirs(self._parent, mode=0o700, exist_ok=True)
        leftovers.sweep(self._parent)
        os.mkdir(self.folder, 0o700)
        self._files = files
        for cache in caches:
            self._lent |= tokens.read_cache(self._config, cache)
        for name, content in {**files, **self._lent}.items():
            self._put(name, content)
        for name in IN_CONFIG:
            self._make_room(name)
        rule = named(WRITE, self._config, "Goose's config folder, for this session only")
        return rule.replace(source=self.folder)

    def as_root(self, store: str, agents: str | None) -> Rule:
        """Where nothing can be mounted, a folder of links is named to Goose as its root.

        With no `agents`, the caller makes `.agents` there.
        """
        root = self._root
        os.makedirs(root, 0o700, exist_ok=True)
        led_to = {"config": self.folder} | ({".agents": agents} if agents else {})
        for name, place in (led_to | {n: f"{store}/{n}" for n in ("data", "state")}).items():
            os.symlink(place, f"{root}/{name}")
        return named(READ, root, "Goose's folders, for this session only")

    def spare(self) -> str:
        """A folder that lasts as long, and that no pen can write."""
        os.makedirs(self._root, 0o700, exist_ok=True)
        return self._root

    def close(self) -> None:
        """Keep the tokens that Goose renewed, and nothing else. The pen must have ended."""
        for name, content in self._lent.items():
            try:
                if tokens.take_back(name, content, self.folder, self._config):
                    say(f"saved the renewed sign-in to {self._config}/{name}")
            except OSError as error:
                say(f"cannot save the renewed sign-in, so you may have to sign in: {reason(error)}")
        if os.isatty(2) and any(map(self._changed, SETTINGS)):
            say("Goose's changes to its settings and tool permissions ended with the sandbox")
        _remove(self.folder)
        _remove(self._root)

    def _changed(self, name: str) -> bool:
        try:
            copy = document.read(f"{self.folder}/{name}")
        except Refused:
            return True
        return copy is not None and copy != self._files.get(name)

    def _put(self, name: str, content: bytes) -> None:
        path = f"{self.folder}/{name}"
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(content)

    def _make_room(self, name: str) -> None:
        """Make the mount point for a read-only entry; else a link to it, or a copy."""
        real = f"{self._config}/{name}"
        if os.path.islink(real) or (not self._mounts and os.path.isdir(real)):
            os.symlink(follow(real)[0], f"{self.folder}/{name}")
        elif os.path.isdir(real):
            os.mkdir(f"{self.folder}/{name}")
        elif os.path.exists(real):  # Goose ignores hints that a link leads out of this folder
            self._put(name, b"" if self._mounts else document.read(real) or b"")


def _remove(folder: str) -> None:
    try:
        erase(folder)
    except OSError as error:
        say(f"cannot remove {folder}: {reason(error)}")
