"""Letting held git settings and hooks work in pens, in a repository that has no copy mounted.

A pen's environment has git include `lent/config`, which pens can read and nobody else does. For
each repository with something held, that includes a file of the held settings. Held hooks lie in a
folder that those settings name, beside links to the real hooks. Pens can write that folder, since
an installer puts its hooks wherever git says, and what they write there is held too.
"""

import os
import stat
from collections.abc import Iterable, Iterator
from hashlib import blake2b

from goosepen.base.erasing import erase
from goosepen.base.files import write_atomically
from goosepen.base.paths import entries, parent
from goosepen.helpers.guard import files
from goosepen.helpers.guard.files import Entry
from goosepen.helpers.guard.store import Held, Store
from goosepen.policy import gitconfig
from goosepen.policy.gitconfig import Setting
from goosepen.policy.watched import GIT_HOOK

MAX_HOOKS = 200  # in one folder

# A link waits for each of these, so that an installer can still write the real one through it.
_HOOKS = """
    applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit prepare-commit-msg
    commit-msg post-commit pre-rebase post-checkout post-merge pre-push pre-receive update
    post-receive post-update post-rewrite pre-auto-gc reference-transaction push-to-checkout"""


def lend(store: Store, project_state: str) -> None:
    """Bring `lent/` in line with what is held. Raises OSError."""
    top = f"{project_state}/lent"
    if not os.path.isdir(top):
        return
    settings: dict[str, list[Setting]] = {}
    hooks: dict[str, dict[str, Entry]] = {}
    for held in (each for each in store.held() if not each.in_copy):
        folder, name = os.path.split(held.path)
        if held.change and name == "config":
            added = (each for each in held.change.added if each.name != "core.worktree")
            settings.setdefault(folder, []).extend(_in_effect(added, held.change.removed))
        elif held.origin == GIT_HOOK and folder.endswith("/hooks") and held.mode:
            if stat.S_ISREG(held.mode) and (hook := store.entry_of(held)):
                hooks.setdefault(parent(folder), {})[name] = hook
    includes, wanted = [], {f"{top}/config", f"{top}/hooks"}
    for folder in sorted(settings.keys() | hooks.keys()):
        name = _name(folder)
        own = settings.get(folder, [])
        real = gitconfig.read_if_possible(f"{folder}/config")
        if folder in hooks and not any(each.name == "core.hookspath" for each in (*own, *real)):
            _fill(lent := f"{top}/hooks/{name}", f"{folder}/hooks", hooks[folder])
            own.append(Setting("core", None, "hookspath", lent))
            wanted.add(lent)
        write_atomically(f"{top}/{name}", os.fsencode(gitconfig.render(own)))
        wanted.add(f"{top}/{name}")
        pattern = "".join(f"\\{each}" if each in "\\*?[" else each for each in folder)
        for place in (pattern, f"{pattern}/worktrees/*"):
            includes.append(Setting("includeif", f"gitdir:{place}", "path", name))
    write_atomically(f"{top}/config", os.fsencode(gitconfig.render(includes)))
    for entry in (*entries(top), *entries(f"{top}/hooks")):
        if entry.path not in wanted:
            erase(entry.path)


def collect(store: Store, project_state: str) -> list[Held]:
    """Hold the hooks that pens have written among the lent ones. Raises OSError."""
    held = [each for each in store.held() if each.origin == GIT_HOOK and not each.in_copy]
    known = {(each.path, entry.essence) for each in held if (entry := store.entry_of(each))}
    new = []
    for folder in {parent(each.path) for each in held}:
        for found in entries(f"{project_state}/lent/hooks/{_name(parent(folder))}")[:MAX_HOOKS]:
            path, hook = f"{folder}/{found.name}", files.read_at(found.path)
            if hook and hook.is_file and hook.content and (path, hook.essence) not in known:
                if (real := files.read_at(path)) is None or real.essence != hook.essence:
                    new.append(Held(path, GIT_HOOK, "it can run a program"))
                    store.hold(new[-1], hook)
    return new


def _in_effect(added: Iterable[Setting], removed: Iterable[Setting]) -> Iterator[Setting]:
    """A second address would not replace a remote's first, so git is told to rewrite that."""
    old = {each.name: each.value for each in removed if each.section == "remote"}
    for each in added:
        if each.key in ("url", "pushurl") and each.name in old:
            yield Setting("url", each.value, "insteadof", old[each.name])
        else:
            yield each


def _name(git_folder: str) -> str:
    return blake2b(os.fsencode(git_folder), digest_size=8).hexdigest()


def _fill(folder: str, real: str, held: dict[str, Entry]) -> None:
    present = (each.name for each in (*entries(real), *entries(folder)) if not each.is_dir())
    for name in {*_HOOKS.split(), *held, *present}:
        link = files.Entry(stat.S_IFLNK | 0o777, os.fsencode(f"{real}/{name}"))
        files.replace(f"{folder}/{name}", held.get(name, link))
