"""Keeping a repository sound when part of it is restored.

If nobody has used a repository since the session, its files are restored like any others, and it
comes back byte for byte. Otherwise they cannot be judged one by one: a later commit may need
objects that the pen wrote, and HEAD, the index and the current branch belong together.
"""

import os
from collections.abc import Mapping

from dulwich.refs import Ref, check_ref_format

from goosepen.helpers.checkpoints import history, overview, trees
from goosepen.helpers.checkpoints.changes import Trail
from goosepen.helpers.checkpoints.repository import Repository
from goosepen.helpers.checkpoints.store import Store
from goosepen.tools.review.plans import Plan, Wish, is_refresh
from goosepen.tools.review.restoring import DRAFT

_CONTENT = ("objects", "lfs", "shallow")
_OF_THE_CHECKOUT = ("HEAD", "index", "logs/HEAD", "rebase-merge", "rebase-apply", "sequencer")


def allow_for_refreshes(store: Store, trails: Mapping[str, Trail], after: str, now: str) -> None:
    for path, trail in trails.items():
        if path.endswith("/index") and (there := trees.look_up(store.tree, now, path)):
            if there not in trail.versions and is_refresh(store, path, after, now):
                trail.versions.append(there)


def keep_sound(store: Store, plan: Plan, wish: Wish, places: overview.Places) -> None:
    """Take out of `plan` what would break a repository that has been used since."""
    folders = {git for change in plan.changes.values() if (git := places.of(change)[1])}
    if not folders:
        return
    later = set(wish.outside)
    for change in trees.compare_checkpoints(store.tree, wish.after, plan.now):
        versions = wish.trails[change.path].versions if change.path in wish.trails else ()
        if not any(trees.alike(change.new, version) for version in versions):
            if not is_refresh(store, change.path, wish.after, plan.now):
                later.add(change.path)
    for folder in sorted(folders):
        used = {path[len(folder) + 1 :] for path in later if path.startswith(f"{folder}/")}
        if used := {name for name in used if not name.endswith(DRAFT)}:
            _keep(store, plan, wish, folder, used)


def _keep(store: Store, plan: Plan, wish: Wish, folder: str, used: set[str]) -> None:
    before, after, now = (Repository(store, c, folder) for c in (wish.before, wish.after, plan.now))
    current = now.refs.get("HEAD", "").removeprefix("ref: ")
    moved = {name for name in now.refs | after.refs if now.refs.get(name) != after.refs.get(name)}
    moved |= used & now.refs.keys()
    checked_out = "index" in used or not moved.isdisjoint(("HEAD", current))
    in_tables = any(name.startswith("reftable/") for name in used)

    def stays(name: str, change: trees.Change) -> bool:
        top = name.partition("/")[0]
        if not before.exists or (top in _CONTENT and change.new is None):
            return True
        if top == "reftable":
            return in_tables
        if name.removeprefix("logs/") in moved:
            return True
        if checked_out and name == current and change.new is None:
            return True
        return (
            checked_out and change.old is not None and not {name, top}.isdisjoint(_OF_THE_CHECKOUT)
        )

    for path, change in list(plan.changes.items()):
        if f"{path}/".startswith(f"{folder}/") and stays(path[len(folder) + 1 :], change):
            del plan.changes[path]
    if checked_out and f"{folder}/packed-refs" in plan.changes and current not in before.refs:
        _unpack(store, plan, folder, current, now.refs.get(current))
    shown = overview.shown(folder)
    if not before.exists:
        plan.notes.append(f"The repository {shown} stays, since it has been used since.")
        return
    for name, value in before.refs.items():
        if (name in moved or in_tables) and value not in (after.refs.get(name), now.refs.get(name)):
            was = value.removeprefix("ref: refs/heads/")
            what = f"In {shown}, {history.in_words(name)}"
            why = "has moved since, and stays"
            if name not in moved:
                why = "cannot be put back, since it shares a reftable with your later work"
            plan.notes.append(f"{what} {why}. Before, it was at {was}.")
    if checked_out:
        plan.notes.append(f"In {shown}, HEAD and the index stay, since you have used them since.")


def _unpack(store: Store, plan: Plan, folder: str, branch: str, value: str | None) -> None:
    """Give a branch that must stay a file of its own, since `packed-refs` goes back."""
    path = f"{folder}/{branch}"
    is_branch = branch.startswith("refs/heads/") and check_ref_format(Ref(os.fsencode(branch)))
    if value and is_branch and trees.look_up(store.tree, plan.now, path) is None:
        content = os.fsencode(f"{value}\n")
        entry = trees.Entry((trees.FILE, 0o644, len(content), store.put(content)))
        plan.changes[path] = trees.Change(path, None, entry)
