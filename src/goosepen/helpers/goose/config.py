"""The folder that a pen finds in place of Goose's config folder. It lasts one session.

Goose ends its session if it cannot save a setting or a tool permission, so the folder has to be
writable; an unsandboxed Goose obeys what is in it, so it cannot be the real one.
"""

import json
import os
from collections.abc import Mapping
from dataclasses import astuple

from goosepen.base import leftovers
from goosepen.base.erasing import erase
from goosepen.base.errors import Refused, reason
from goosepen.base.messages import say
from goosepen.base.paths import entries, follow
from goosepen.helpers.goose import changes, document, memory, tokens
from goosepen.helpers.goose.changes import Change
from goosepen.helpers.goose.document import Document
from goosepen.policy.folders import Folders

# Secrets lie beside these, and the next Goose may add more, so what is not listed is not seen.
IN_CONFIG = (
    ".goosehints",
    "AGENTS.md",
    "adversary.md",
    "agents",
    "checks",
    "prompts",
    "recipes",
    "settings.json",
    "skills",
)
SETTINGS = (changes.CONFIG, changes.PERMISSIONS)
XDG_CONFIG = "xdg"  # in the root
_MOST_NAMED, _LONGEST_NAME = 8, 60


class ConfigCopy:
    def __init__(self, folders: Folders, config_folder: str) -> None:
        self._config = config_folder
        self._parent = f"{follow(folders.own_state)[0]}/goose-config"
        self.folder = f"{self._parent}/{leftovers.unique()}"
        self.root = f"{self.folder}-root"  # lasts as long, and no pen can write it
        self._files: Mapping[str, bytes] = {}
        self._lent: Mapping[str, bytes] = {}
        self._kept_memory, self._memories = memory.store(folders), memory.Memories()

    def fill(
        self,
        files: Mapping[str, bytes],
        lent: Mapping[str, bytes],
        *,
        mounts: bool,
        with_memory: bool,
    ) -> None:
        """`lent` are the files of token caches."""
        os.makedirs(self._parent, mode=0o700, exist_ok=True)
        leftovers.sweep(self._parent)
        for folder in (self.folder, self.root):
            os.mkdir(folder, 0o700)
        self._files, self._lent = files, lent
        own = memory.read(f"{self._config}/{memory.FOLDER}") if with_memory else {}
        self._memories = memory.recalled(own, self._kept_memory) if with_memory else {}
        for name, content in {**files, **lent, **memory.files(self._memories)}.items():
            self._put(name, content)
        for name in IN_CONFIG:
            self._make_room(name, mounts)

    def make_root(self, store: str, settings: str) -> None:
        """Where nothing can be mounted, a folder of links is named to Goose as its root.

        Its memory goes by XDG instead, so XDG_CONFIG stands for the user's folder of `settings`.
        """
        led_to = {"config": self.folder, "data": f"{store}/data", "state": f"{store}/state"}
        led_to |= {f"{XDG_CONFIG}/{entry.name}": entry.path for entry in entries(settings)}
        led_to[f"{XDG_CONFIG}/goose"] = self.folder
        os.mkdir(f"{self.root}/{XDG_CONFIG}")
        for name, place in led_to.items():
            os.symlink(place, f"{self.root}/{name}")

    def close(self, offers: int | None) -> None:
        """Keep the tokens that Goose renewed, and offer its settings. The pen must have ended."""
        for name, content in self._lent.items():
            try:
                if tokens.take_back(name, content, self.folder, self._config):
                    say(f"saved the renewed sign-in to {self._config}/{name}")
            except OSError as error:
                say(f"cannot save the renewed sign-in, so you may have to sign in: {reason(error)}")
        self._name_sign_ins()
        self._keep_memory()
        self._offer(offers)
        _remove(self.folder)
        _remove(self.root)

    def _name_sign_ins(self) -> None:
        """As by Desktop's settings. A pen could have made one for an account of its own."""
        given = {name.partition("/")[0] for name in self._lent}
        made = {entry.name for entry in entries(self.folder)} - given
        if names := sorted(made.intersection(tokens.STORES)):
            say(
                f"a key or sign-in that Goose saved ({', '.join(names)}) ended with the sandbox."
                " To keep one, run `goosepen goose configure --sandbox=false`"
            )

    def _keep_memory(self) -> None:
        folder = f"{self.folder}/{memory.FOLDER}"
        if os.path.islink(folder) or not self._files:  # the second: nothing was ever made
            return
        try:
            if changed := memory.keep(self._memories, memory.read(folder), self._kept_memory):
                listed = ", ".join(name[:_LONGEST_NAME] for name in changed[:_MOST_NAMED])
                say(
                    f"Goose changed its global memory ({listed}). That is kept in"
                    f" {self._kept_memory}, for sandboxed sessions in every project"
                )
        except (Refused, OSError) as error:
            say(f"the changes to Goose's global memory could not be kept: {reason(error)}")

    def _offer(self, pipe: int | None) -> None:
        """Whatever is not passed on to be offered is named."""
        found = [change for name in SETTINGS for change in self._changes(name)]
        offered = [change for change in found if change.is_harmless][: changes.MOST]
        try:
            if offered and pipe is not None:
                os.write(pipe, json.dumps([astuple(change) for change in offered]).encode())
                found = [change for change in found if change not in offered]
        except OSError:
            pass  # goosepen has been killed
        if names := [change.name[:_LONGEST_NAME] for change in found]:
            more = " and more" if len(names) > _MOST_NAMED else ""
            listed = ", ".join(names[:_MOST_NAMED]) + more
            say(f"changes to Goose's settings that cannot be kept ended with the sandbox: {listed}")

    def _changes(self, name: str) -> list[Change]:
        path, given = f"{self.folder}/{name}", self._files.get(name, b"")
        try:
            if not os.path.islink(path) and (copy := document.read(path)) not in (None, given):
                before, after = Document(name, given), Document(name, copy or b"")
                return list(changes.between(name, before.table, after.table))
        except Refused:
            return [Change(name, name, "", "")]
        return []

    def _put(self, name: str, content: bytes) -> None:
        path = f"{self.folder}/{name}"
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(content)

    def _make_room(self, name: str, mounts: bool) -> None:
        """Make the mount point for a read-only entry; else a link to it, or a copy."""
        real = f"{self._config}/{name}"
        if os.path.islink(real) or (not mounts and os.path.isdir(real)):
            os.symlink(follow(real)[0], f"{self.folder}/{name}")
        elif os.path.isdir(real):
            os.mkdir(f"{self.folder}/{name}")
        elif os.path.exists(real):  # Goose ignores hints that a link leads out of this folder
            self._put(name, b"" if mounts else document.read(real) or b"")


def _remove(folder: str) -> None:
    try:
        erase(folder)
    except OSError as error:
        say(f"cannot remove {folder}: {reason(error)}")
