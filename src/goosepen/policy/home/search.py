"""Searching what a pen is shown of the home folder, and hiding or blanking the secrets there.

A search lists only the folders that have changed since the last one, and the new ones below them.
It follows no link to a folder, and stays out of what another rule decides, such as the project.
What it cannot search is hidden.
"""

from __future__ import annotations

import os
import stat
import sys

from goosepen.base.paths import entries, follow, parent, within
from goosepen.policy.home import index, stamps, ways
from goosepen.policy.model import CACHE, COPY, FOUND, HIDE, READ, UNSEARCHED, Rule, rule_for
from goosepen.policy.toolchains import SYSTEM_FOLDERS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container

    from goosepen.policy.home.index import Index

DEPTH = 6  # folders between the home folder and a file
DEPTH_IN_SETTINGS = 4
MOST_FOLDERS = 100_000  # below one folder of the home folder
MOST_FOUND = 100  # in one folder, which is then hidden in their place

BLANKED = "settings, less the secrets in them"

_EXAMINED = (ways.KEY, ways.DATA, ways.SETTINGS, ways.SHELL, ways.VALUES, ways.UNKNOWN)
_REMOTE = ("fuse", "nfs", "cifs", "smb", "9p", "afs", "ceph", "davfs", "autofs", "virtiofs")
_LOCAL = ("fuseblk", "fuse.gocryptfs", "fuse.encfs", "fuse.cryfs", "fuse.fuse-overlayfs")


class Search:
    """Adds to `rules`. What the user `named` stays as it is."""

    def __init__(self, rules: dict[str, Rule], named: Container[str], known: Index) -> None:
        self._rules, self._named, self._index = rules, named, known
        # What start-up files read in turn, and links among settings, with how to examine each.
        self.leads: list[tuple[str, str]] = []
        self.notes: list[str] = []

    def folder(self, top: str, how: str, depth: int) -> None:
        """Search the real folder `top`, and `depth` levels of folders below it."""
        search = (top, how, depth)
        ours, changed = rule_for(top, self._rules), self._index.changed_in(search)
        if changed := [path for path in changed if rule_for(path, self._rules) is ours]:
            self._list_again(search, changed)
        for folder, suspects in self._index.tree(search)[2].items():
            self._suspects(folder, suspects, how)

    def top_of_home(self, home: str) -> None:
        """Each folder in it has a bound of its own."""
        self.folder(home, ways.DOCUMENTS, 0)
        for entry in entries(home):
            if entry.path not in self._rules and entry.is_dir(follow_symlinks=False):
                self.folder(entry.path, ways.DOCUMENTS, DEPTH - 1)

    def _list_again(self, search: index.Search, waiting: list[str]) -> None:
        from goosepen.policy.home import kinds

        top, how, depth = search
        paths, known, suspects = self._index.tree(search)
        folders = dict(zip(paths.split("\0"), known, strict=True))
        deepest, ours, too_many = top.count("/") + depth, rule_for(top, self._rules), False
        while waiting:
            folder = waiting.pop()
            folders[folder] = stamps.NONE  # whatever is passed over is tried again next time
            suspects.pop(folder, None)
            try:
                if not stat.S_ISDIR((info := os.lstat(folder)).st_mode):
                    raise NotADirectoryError
                if rule_for(folder, self._rules) is not ours:
                    continue
                if too_many := too_many or len(folders) > MOST_FOLDERS:
                    continue
                if how == ways.DOCUMENTS and depth and _is_remote(folder, info):
                    self._give_up(folder, "it is on a remote file system")
                    continue
                below, found = kinds.listing(folder, how)
            except (FileNotFoundError, NotADirectoryError):
                del folders[folder]
                continue
            except OSError:
                if os.access(folder, os.X_OK):  # else a pen cannot get in either
                    origin = "not searched for secrets: it cannot be listed"
                    self._hide(follow(folder)[0], origin, UNSEARCHED)
                continue
            folders[folder] = self._index.stamp(info)
            if found:
                suspects[folder] = found
            for path in (f"{folder}/{name}" for name in below if folder.count("/") < deepest):
                if path not in folders:
                    folders[path] = stamps.NONE
                    waiting.append(path)
        self._index.keep(search, folders, suspects)
        if too_many:
            self._give_up(top, f"it has more than {MOST_FOLDERS:,} folders")

    def file(self, path: str, how: str, *, trusted: bool = True) -> None:
        """Examine the file at the real `path`, if the pen is shown it.

        Among documents none is `trusted` to lead to others, since an earlier pen may have made it.
        """
        if self._is_ours(path):
            _, kind, edits, paths = self._index.reading(path, how)
            if trusted:
                self.leads += [(word, ways.SHELL) for word in paths]
            if kind or (edits and not self.blank(path, how)):
                self._hide(path, f"secret by kind: {kind or 'settings with a login'}")

    def blank(self, path: str, how: str) -> bool:
        """Show a copy of the file without its secrets. Returns whether one could be made."""
        content = self._index.edited(path, how)
        if content is not None:
            links = self._rules[path].links if path in self._rules else ()
            copy = Rule(COPY, path, BLANKED, links, content=content, cause=FOUND, examined=how)
            self._rules[path] = copy
        return content is not None

    def _suspects(self, folder: str, suspects: index.Suspects, how: str) -> None:
        found = []
        for name, kind in suspects:
            path = f"{folder}/{name}"
            if kind == ways.LINK:
                self.leads.append((path, how))
                continue
            if kind in _EXAMINED:
                _, secret, edits, paths = self._index.reading(path, kind)
                if not (secret or edits or paths):
                    continue
            found.append((follow(path)[0], kind))
        if len(found) > MOST_FOUND and how == ways.DOCUMENTS and folder not in self._rules:
            self._hide(
                follow(folder)[0], f"secret by kind: a folder of more than {MOST_FOUND} secrets"
            )
            return
        for path, kind in found:
            if not within(path, folder) and not _may_be_a_secret(path):
                continue
            if kind in _EXAMINED:
                self.file(path, kind, trusted=how != ways.DOCUMENTS)
            else:
                self._hide(path, f"secret by kind: {kind}")

    def _is_ours(self, path: str) -> bool:
        """Whether it is the search's to decide: the pen only reads it, and nobody named it."""
        rule = rule_for(path, self._rules)
        return rule is not None and rule.kind in (READ, CACHE) and path not in self._named

    def _hide(self, path: str, origin: str, purpose: str | None = None) -> None:
        if self._is_ours(path):
            self._rules[path] = Rule(HIDE, path, origin, cause=FOUND, purpose=purpose)

    def _give_up(self, folder: str, reason: str) -> None:
        if folder in self._named:
            self.notes.append(f"{folder} was not wholly searched for secrets, since {reason}")
        else:
            self._hide(folder, f"not searched for secrets: {reason}", UNSEARCHED)


def of_system(path: str) -> bool:
    return path.startswith(("/usr/", "/etc/", "/nix/", "/gnu/", "/dev/")) or path in SYSTEM_FOLDERS


def _may_be_a_secret(target: str) -> bool:
    """For where a link with the name of one leads, such as `.env` to `.env.example`."""
    is_example = target.endswith((".example", ".sample"))
    return os.path.isfile(target) and not is_example and not of_system(target)


def _is_remote(folder: str, info: os.stat_result) -> bool:
    """A search there could take hours, and its change times are not to be relied on."""
    if info.st_dev == os.lstat(parent(folder)).st_dev:
        return False
    if sys.platform != "linux":
        return True
    point = os.fsencode(folder).replace(b"\\", b"\\134").replace(b" ", b"\\040")
    with open("/proc/self/mounts", "rb") as file:
        kinds = [os.fsdecode(row[2]) for row in map(bytes.split, file) if row[1] == point]
    return bool(kinds) and kinds[-1].startswith(_REMOTE) and kinds[-1] not in _LOCAL
