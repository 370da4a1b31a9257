"""Which changes to git's config, hooks and pointers can run nothing."""

from __future__ import annotations

import os

from goosepen.base.paths import follow, parent
from goosepen.base.record import Record
from goosepen.policy import gitconfig
from goosepen.policy.gitconfig import Setting

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Iterable

    from goosepen.helpers.guard.files import Entry

# The hook only calls the user's own git-lfs. Its versions differ in the words of the complaint.
_LFS_HOOK = (
    rb"#!/bin/sh\n"
    rb'(command -v git-lfs >/dev/null 2>&1 \|\| \{ (echo|printf) >&2( "[^"`$\\\n]*+'
    rb'(\\n[^"`$\\\n]*+)*+")+; exit 2; \}\n)?'
    rb'git lfs (pre-push|post-checkout|post-commit|post-merge) "\$@"\n?'
)


class Change(Record):
    """Of a git config."""

    added: tuple[Setting, ...] = ()
    removed: tuple[Setting, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.added or self.removed)

    def still_to_make(self, content: bytes) -> Change:
        present = set(settings(content))
        added = tuple(setting for setting in self.added if setting not in present)
        return Change(added, tuple(setting for setting in self.removed if setting in present))

    def applied_to(self, content: bytes) -> bytes:
        if not (rest := self.still_to_make(content)):
            return content
        return os.fsencode(gitconfig.edit(os.fsdecode(content), rest.added, set(rest.removed)))

    def objection(self) -> str:
        parts = (("sets", self.added), ("takes away", self.removed))
        said = (f"{verb} {listed(each.name for each in some)}" for verb, some in parts if some)
        return f"it {' and '.join(said)}"


def settings(content: bytes) -> list[Setting]:
    """Raises ValueError for what git would not read either."""
    if len(content) > gitconfig.MAX_BYTES:
        raise ValueError("too large")
    return gitconfig.parse(os.fsdecode(content))


def sort_change(
    path: str,
    old: bytes,
    new: bytes,
    writable: Callable[[str], bool],
    had: Collection[Setting] = (),
) -> tuple[Change, Change]:
    """The harmless part of a change to the config at `path`, and the rest."""

    def harmless(setting: Setting) -> bool:
        if setting.name == "core.worktree":
            return writable(follow(setting.value or ".", parent(path))[0])
        return setting.inert

    before, after = dict.fromkeys(settings(old)), dict.fromkeys(settings(new))
    added = [setting for setting in after if setting not in before]
    held = [setting for setting in added if not harmless(setting) and setting not in had]
    # A setting whose new value is held keeps its old one. One that names a program may be a
    # restraint, such as a filter that encrypts.
    names = {setting.name for setting in held}
    replaced = {setting.name for setting in added if setting in had} - names
    removed = [setting for setting in before if setting not in after]
    kept = [s for s in removed if s.name in names or not (harmless(s) or s.name in replaced)]
    rest = Change(tuple(held), tuple(kept))
    return Change(_without(added, held), _without(removed, kept)), rest


def _without(some: list[Setting], others: list[Setting]) -> tuple[Setting, ...]:
    left_out = set(others)
    return tuple(setting for setting in some if setting not in left_out)


def is_lfs_hook(name: str, content: bytes) -> bool:
    import re

    return re.fullmatch(_LFS_HOOK, content) is not None and f" {name} ".encode() in content


def pointer_objection(path: str, entry: Entry, writable: Callable[[str], bool]) -> str | None:
    """What it leads to is judged in its own turn, but only in a writable folder."""
    if not entry.whole:
        return "it is too large, or cannot be read"
    text = os.fsdecode(entry.content)
    if not entry.is_link:
        text = text.partition("\0")[0].rstrip("\r\n")
    if path.endswith("/.git") and not entry.is_link:
        if not text.startswith("gitdir: "):
            return None  # git would not follow it either
        text = text.removeprefix("gitdir: ")
    target = follow(text, parent(path))[0]
    if not writable(target):
        return "it leads git out of the project"
    if path.endswith("/commondir"):
        if entry.is_link or parent(parent(path)) != f"{target}/worktrees":
            return "it leads git to another config"
    return None


def listed(names: Iterable[str]) -> str:
    found = sorted({name[:60] for name in names})
    return ", ".join(found[:5]) + (f" and {len(found) - 5} more" if len(found) > 5 else "")
