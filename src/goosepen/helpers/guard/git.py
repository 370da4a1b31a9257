"""Which changes to git's config, hooks and pointers can run nothing."""

from __future__ import annotations

import os

from goosepen.base.paths import follow, parent, within
from goosepen.base.record import Record
from goosepen.policy import gitconfig
from goosepen.policy.gitconfig import Setting
from goosepen.policy.model import Rule, is_writable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterable, Mapping

    from goosepen.helpers.guard.files import Entry
    from goosepen.policy.folders import Folders

# The hook only calls the user's own git-lfs. Its versions differ in the words of the complaint.
_LFS_HOOK = (
    rb"#!/bin/sh\n"
    rb'(command -v git-lfs >/dev/null 2>&1 \|\| \{ (echo|printf) >&2( "[^"`$\\\n]*+'
    rb'(\\n[^"`$\\\n]*+)*+")+; exit 2; \}\n)?'
    rb'git lfs (pre-push|post-checkout|post-commit|post-merge) "\$@"\n?'
)


_ADDRESSES = ("remote.url", "remote.pushurl", "submodule.url")
_REMOTE_NAMES = (
    "remote.pushdefault",
    "branch.remote",
    "branch.pushremote",
    "extensions.partialclone",
)
_ROUTES = (*_REMOTE_NAMES[:3], *_ADDRESSES[:2])  # all that says where a branch is pushed to
_OF_APPLY = (
    *("--whitespace=", "--ignore-", "--directory=", "--exclude=", "--include=", "--reject"),
    *("-C", "-p", "-q"),
)
_STRATEGIES = ("", "ort", "recursive", "resolve", "octopus", "ours", "subtree")


class Reach(Record):
    """Where pens can write."""

    rules: Mapping[str, Rule]
    folders: Folders

    def writable(self, path: str) -> bool:
        return is_writable(path, self.rules)

    def can_swap(self, path: str) -> bool:
        """Whether some pen could put a thing of its own at this path, now or later."""
        real, links = follow(path)
        own = (follow(self.folders.own_state)[0], follow(self.folders.own_data)[0], "/proc")
        places = (real, *links)
        return any(self.writable(parent(p)) or any(within(p, top) for top in own) for p in places)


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
    reach: Reach,
    had: Collection[Setting] = (),
    *,
    is_users: bool = True,
) -> tuple[Change, Change]:
    """The harmless part of a change to the config at `path`, and the rest.

    A repository that a pen has made may have any remote, unlike one that `is_users`.
    """

    def harmless(setting: Setting) -> bool:
        if setting.name == "core.worktree":
            return reach.writable(follow(setting.value or ".", parent(path))[0])
        return setting.inert

    before, after = dict.fromkeys(settings(old)), dict.fromkeys(settings(new))
    added = [setting for setting in after if setting not in before]
    names_given = (each.subsection or "" for each in after if _kind(each) == "remote.url")
    remotes = {".", *filter(gitconfig.is_plain_remote_name, names_given)}
    known = {each.value for each in (*before, *had) if _kind(each) in _ADDRESSES}

    def misleads(setting: Setting) -> bool:
        kind = _kind(setting)
        if kind in _ADDRESSES or (kind in _REMOTE_NAMES and setting.value not in remotes):
            address = setting.value or ""  # git takes any other name of a remote for an address
            if _is_on_a_network(address):  # a submodule's is only a copy of what .gitmodules says
                return kind != "submodule.url" and address not in known
            return _leads_to_a_pens(address, path, reach)
        return _overwrites_branches(setting)

    held = [
        setting
        for setting in added
        if setting not in had
        if not harmless(setting) or (is_users and misleads(setting))
    ]
    # A setting whose new value is held keeps its old one. One that names a program may be a
    # restraint, such as a filter that encrypts.
    names = {setting.name for setting in held}
    replaced = {setting.name for setting in added if setting in had} - names
    removed = [setting for setting in before if setting not in after]
    kept = [s for s in removed if s.name in names or not (harmless(s) or s.name in replaced)]
    if is_users:
        result = [*kept, *_without(list(after), held)]
        held += _rerouting(_without(added, held), list(before), result)
        kept += _rerouting(_without(removed, kept), list(before), result)
    rest = Change(tuple(held), tuple(kept))
    return Change(_without(added, held), _without(removed, kept)), rest


def _rerouting(
    changed: Iterable[Setting], before: list[Setting], after: list[Setting]
) -> list[Setting]:
    """Those by which a plain push of the user's would go to another of their remotes."""
    old, new = _destinations(before), _destinations(after)
    moved = {branch for branch in old.keys() & new.keys() if old[branch] != new[branch]}
    return [
        each
        for each in changed
        if moved and _kind(each) in _ROUTES
        if each.section == "remote" or each.subsection in moved
    ]


def _destinations(config: list[Setting]) -> dict[str | None, set[str | None]]:
    """The addresses that each branch is pushed to. None stands for a branch with no settings."""
    values: dict[str, list[str | None]] = {}
    for each in config:
        values.setdefault(each.name, []).append(each.value)
    remotes = {each.subsection for each in config if _kind(each) == "remote.url"}
    usual = [*remotes] if len(remotes) == 1 else ["origin"]
    found = {}
    for branch in {None, *(each.subsection for each in config if each.section == "branch")}:
        names = (f"branch.{branch}.pushremote", "remote.pushdefault", f"branch.{branch}.remote")
        remote = next((values[name] for name in names if name in values), usual)[-1]
        addresses = values.get(f"remote.{remote}.pushurl") or values.get(f"remote.{remote}.url")
        if addresses:
            found[branch] = set(addresses)
    return found


def _is_on_a_network(address: str) -> bool:
    """The user's push would send their work there, and their pull would trust what it brings."""
    return ":" in address.partition("/")[0] and not address.startswith("file://")


def _overwrites_branches(setting: Setting) -> bool:
    """Whether a plain push or fetch could then replace or delete branches."""
    if _kind(setting) == "remote.fetch":
        target = (setting.value or "").partition(":")[2]
        one_tag = target.startswith("refs/tags/") and "*" not in target  # as a shallow clone has
        return bool(target) and not (one_tag or target.startswith("refs/remotes/"))
    return _kind(setting) in ("remote.push", "remote.mirror")


def _leads_to_a_pens(address: str, config: str, reach: Reach) -> bool:
    """Whether it is a local repository that could be a pen's, whose hooks a push would run."""
    if address.startswith("file://"):
        address = "/" + address.removeprefix("file://").partition("/")[2]
    below = address
    while below.startswith("../"):
        below = below.removeprefix("../")
    if "%" in address or address.startswith("~") or ".." in below.split("/"):
        return True
    start = parent(config).partition("/.git/")[0].removesuffix("/.git")
    return reach.can_swap(os.path.join(start, address))


def _kind(setting: Setting) -> str:
    return f"{setting.section}.{setting.key}"


def _without(some: list[Setting], others: list[Setting]) -> tuple[Setting, ...]:
    left_out = set(others)
    return tuple(setting for setting in some if setting not in left_out)


def is_lfs_hook(name: str, content: bytes) -> bool:
    import re

    return re.fullmatch(_LFS_HOOK, content) is not None and f" {name} ".encode() in content


def has_plain_options(name: str, content: bytes) -> bool:
    """For a strategy, git runs `git-merge-NAME`. One option of `git apply` writes any file."""
    if name == "apply-opt":
        import shlex

        return all(word.startswith(_OF_APPLY) for word in shlex.split(os.fsdecode(content)))
    if name == "strategy":
        return os.fsdecode(content).removesuffix("\n") in _STRATEGIES
    return all(each.value in _STRATEGIES for each in settings(content) if each.key == "strategy")


def pointer_objection(path: str, entry: Entry, reach: Reach) -> str | None:
    """What it leads to is judged in its own turn, but only in a writable folder."""
    if not entry.whole:  # git follows no file of that size, and would hang on a FIFO
        in_use = path.endswith(("/.git", "/commondir"))
        return "it is too large, or cannot be read" if in_use else None
    text = os.fsdecode(entry.content)
    if not entry.is_link:
        text = text.partition("\0")[0].rstrip("\r\n")
    if not path.endswith("/commondir") and not entry.is_link:
        if not text.startswith("gitdir: "):
            return None  # git would not follow it either
        text = text.removeprefix("gitdir: ")
    if not path.endswith(("/.git", "/commondir")):
        return "git could take it for a remote"
    target = follow(text, parent(path))[0]
    if not reach.writable(target):
        return "it leads git out of the project"
    if path.endswith("/commondir"):
        if entry.is_link or parent(parent(path)) != f"{target}/worktrees":
            return "it leads git to another config"
    return None


def listed(names: Iterable[str]) -> str:
    found = sorted({name[:60] for name in names})
    return ", ".join(found[:5]) + (f" and {len(found) - 5} more" if len(found) > 5 else "")
