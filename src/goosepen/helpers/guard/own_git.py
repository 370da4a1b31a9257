"""The pens' own copy of a repository's config and hooks, and keeping it in step with the real ones.

    git/NAME/hooks/                    mounted over .git/hooks
    git/NAME/hooks/.goosepen-config    the config
    git/NAME/link                      mounted over .git/config; it leads to the line above
    git/NAME/base                      the real ones, as they were at the last merge

git saves its config by a rename, which fails on a mounted file but works behind a link. Each merge
has three sides. What the user changed goes to the copy. What a pen changed goes to the real files
if it is harmless, and otherwise stays in the copy, where it works, until it is approved or dropped.
"""

from __future__ import annotations

import marshal
import os

from goosepen.base.erasing import erase
from goosepen.base.errors import Refused
from goosepen.base.files import read_if_possible, write_atomically
from goosepen.base.paths import within
from goosepen.base.record import Record
from goosepen.helpers.guard import files, git
from goosepen.helpers.guard.files import Entry
from goosepen.helpers.guard.scanner import OWN_CONFIG, everything_in
from goosepen.policy.watched import GIT_HOOK

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

VERSION = 1


class Side(Record):
    config: Entry | None
    hooks: Mapping[str, Entry]


class Kept(Record):
    """What stays in the copy alone."""

    change: git.Change
    hooks: Mapping[str, Entry | None]

    def __bool__(self) -> bool:
        return bool(self.change or self.hooks)


class BusyError(Exception):
    """git is saving a config just now."""


class OwnGit:
    """Use it under the project's lock. Its methods raise OSError."""

    def __init__(self, project_state: str, project: str, git_folder: str) -> None:
        from _blake2 import blake2b  # hashlib would bring in 4 MiB of OpenSSL

        name = git_folder.removeprefix(project) if within(git_folder, project) else git_folder + "/"
        self._top = f"{project_state}/git/{blake2b(os.fsencode(name), digest_size=8).hexdigest()}"
        self.real, self.hooks, self.link = git_folder, f"{self._top}/hooks", f"{self._top}/link"

    def make(self) -> bool:
        """Returns whether the copy can stand in for the real files."""
        if not os.path.lexists(f"{self.real}/hooks"):
            os.mkdir(f"{self.real}/hooks")  # there must be something to mount on
        try:
            everything_in(self.hooks, GIT_HOOK)
        except Refused:  # a pen has filled it, so it starts afresh
            files.set_aside(self.hooks)
            self.drop(None)
        os.makedirs(self.hooks, mode=0o700, exist_ok=True)
        if not os.path.islink(self.link):
            os.symlink(f"hooks/{OWN_CONFIG}", self.link)
        real = self.sides()[0]
        plain = bool(real.config and real.config.is_file) and not os.path.islink(
            f"{self.real}/hooks"
        )
        can_run = not os.statvfs(self.hooks).f_flag & getattr(os, "ST_NOEXEC", 0)
        return plain and can_run and all(hook.whole for hook in real.hooks.values())

    def sides(self) -> tuple[Side, Side]:
        """The real files, and the copy."""
        own = everything_in(self.hooks, GIT_HOOK)
        config = own.pop(OWN_CONFIG, None)
        own.pop(f"{OWN_CONFIG}.lock", None)
        real = everything_in(f"{self.real}/hooks", GIT_HOOK)
        real.pop(OWN_CONFIG, None)
        return Side(files.read_at(f"{self.real}/config"), real), Side(config, own)

    def merge(self, reach: git.Reach, *, alone: bool) -> Kept:
        """`alone` is whether no pen runs that could be halfway through a change."""
        real, own = self.sides()
        base = self._base()
        if not os.path.lexists(f"{self.real}/HEAD"):  # the repository is being removed
            if alone:
                self.drop(None)
            return Kept(git.Change(), {})
        if alone:
            files.replace(f"{self.hooks}/{OWN_CONFIG}.lock", None)  # a killed git's
        config, change = self._merge_config(base and base[0], real, own, reach, alone)
        hooks, kept = self._merge_hooks(base[1] if base else None, real.hooks, own.hooks)
        if base != (config, hooks):
            write_atomically(f"{self._top}/base", marshal.dumps((VERSION, config, hooks)))
        return Kept(change, kept)

    def drop(self, path: str | None) -> None:
        """Make the copy of this real path the same as that again. None is for all of them."""
        if path is None:
            files.replace(f"{self._top}/base", None)
        elif path == f"{self.real}/config" and os.path.isdir(self.hooks):
            files.replace(f"{self.hooks}/{OWN_CONFIG}", files.read_at(path))
        elif within(path, f"{self.real}/hooks") and os.path.isdir(self.hooks):
            files.replace(self._top + path.removeprefix(self.real), files.read_at(path))

    def _base(self) -> tuple[bytes, dict[str, bytes]] | None:
        try:
            version, config, hooks = marshal.loads(  # no pen can reach this file
                read_if_possible(f"{self._top}/base", 1 << 30) or b""
            )
        except (EOFError, ValueError, TypeError):
            return None
        return (config, hooks) if version == VERSION else None

    def _merge_config(
        self,
        base: bytes | None,
        real: Side,
        own: Side,
        reach: git.Reach,
        alone: bool,
    ) -> tuple[bytes, git.Change]:
        """The new base, and the change that is kept."""
        real_path, own_path = f"{self.real}/config", f"{self.hooks}/{OWN_CONFIG}"
        if real.config is None or not real.config.is_file:
            return base or b"", git.Change()
        theirs = real.config.content
        if base is None or own.config is None or not own.config.is_file:
            self._put(own_path, files.regular(theirs))
            return theirs, git.Change()
        if own.config.content == base == theirs:
            return base, git.Change()
        try:
            harmless, kept = git.sort_change(real_path, base, own.config.content, reach)
            merged = harmless.applied_to(theirs)
            kept = kept.still_to_make(merged)
            copy = kept.applied_to(merged)
        except ValueError:
            if not alone:
                return base, git.Change()
            self._put(own_path, files.regular(theirs))  # else git would work in no later pen
            return theirs, git.Change()
        if merged != theirs:
            _save(real_path, theirs, lambda: files.rewrite(real_path, merged))
        if theirs != base:
            _save(own_path, own.config.content, lambda: self._put(own_path, files.regular(copy)))
        return merged, kept

    def _merge_hooks(
        self, base: Mapping[str, bytes] | None, real: Mapping[str, Entry], own: Mapping[str, Entry]
    ) -> tuple[dict[str, bytes], dict[str, Entry | None]]:
        """The new base, and the hooks that are kept."""
        merged, kept = dict(real), {}
        for name in sorted({*real, *own}, key=lambda name: name in real):  # removals first
            theirs, ours = real.get(name), own.get(name)
            if _essence(ours) == _essence(theirs):
                continue
            if base is None or _essence(ours) == base.get(name):
                if theirs is None or theirs.whole:
                    self._put(f"{self.hooks}/{name}", theirs)
            elif _is_lfs(name, ours) and (theirs is None or _is_lfs(name, theirs)) and ours:
                files.replace(f"{self.real}/hooks/{name}", ours)
                merged[name] = ours
            else:
                kept[name] = ours
        return {name: hook.essence for name, hook in merged.items()}, kept

    @staticmethod
    def _put(path: str, entry: Entry | None) -> None:
        if entry and os.path.isdir(path) and (aside := files.set_aside(path)):
            erase(aside)
        files.replace(path, entry)


def apply(path: str, change: git.Change) -> None:
    """Make a change to a config. Raises BusyError, OSError and ValueError."""
    if not change:
        return
    if (found := files.read_at(path)) is None or not found.is_file:
        raise BusyError
    changed = change.applied_to(found.content)
    _save(path, found.content, lambda: files.rewrite(path, changed))


def _save(path: str, expected: bytes, write: Callable[[], None]) -> None:
    """Under git's own lock, and only if nobody has saved it meanwhile."""
    folder, lock = files.open_folder(os.path.dirname(path)), f"{os.path.basename(path)}.lock"
    try:
        try:
            os.close(os.open(lock, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder))
        except FileExistsError:
            raise BusyError from None
        try:
            if (found := files.read_at(path)) is None or found.content != expected:
                raise BusyError
            write()
        finally:
            os.unlink(lock, dir_fd=folder)
    finally:
        os.close(folder)


def _essence(entry: Entry | None) -> bytes | None:
    return entry.essence if entry else None


def _is_lfs(name: str, hook: Entry | None) -> bool:
    return hook is not None and hook.is_file and git.is_lfs_hook(name, hook.content)
