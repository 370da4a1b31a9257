"""Keeping an undo from bringing back what the guard holds, or would hold.

A checkpoint in the middle of a session can have a pen's version of a watched file, which the guard
took away a moment later or never saw. Written back by an undo, it would count as the user's. So
such a version comes back only if the guard accepted it at the time, or finds it harmless now.
"""

import os
import stat
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from goosepen.base.paths import ancestors, child, follow, within
from goosepen.helpers.checkpoints import overview, trees
from goosepen.helpers.checkpoints.trees import Change, Entry
from goosepen.helpers.guard import files, holding
from goosepen.helpers.guard import store as guards
from goosepen.helpers.guard.git import Reach
from goosepen.policy import watched
from goosepen.policy.model import WRITE, Rule
from goosepen.policy.watched import Watch
from goosepen.tools.review.opening import Opened


def in_doubt(opened: Opened, changes: Iterable[Change]) -> list[Change]:
    """Those that bring back a file or a link that a pen may have written."""
    session = opened.session
    first = session.checkpoints[0].tree
    overlapped = any(o.started < session.started < o.checkpoints[-1].time for o in opened.others())
    return [
        change
        for change in changes
        if change.new
        and change.new.kind in (trees.FILE, trees.LINK)
        and (overlapped or change.new != trees.look_up(opened.store.tree, first, change.path))
    ]


def objections(opened: Opened, doubtful: Sequence[Change], checkpoint: str) -> dict[str, str]:
    """Why each must stay away, by path. `checkpoint` is what the undo goes back to."""
    if not doubtful:
        return {}
    accepted = guards.Store(opened.state, opened.project)
    rules = {root: Rule(WRITE, root, "") for root in opened.cover.folders()}
    judge = holding.Quarantine(None, opened.project, Reach(rules, opened.folders), {})
    watches, found = _watches(opened, doubtful, checkpoint), {}
    for change in doubtful:
        assert change.new
        path = trees.real_path(change.path, opened.project)
        if (watch := _covering(path, change.new, watches)) is None:
            continue
        wanted = _as_guards(opened, change.new)
        if any(version.essence == wanted.essence for version in accepted.had(path)):
            continue
        if ruling := judge.rule(holding.Change(path, watch, files.read_at(path), wanted)):
            found[change.path] = f"a pen wrote that version ({watch.origin}), and {ruling.why}"
    return found


def _watches(opened: Opened, doubtful: Sequence[Change], checkpoint: str) -> dict[str, Watch]:
    """By the path as it is written, and as its links lead."""
    project, load = opened.project, opened.store.tree
    places = overview.Places(opened.store, [checkpoint])
    git_folders = {git for change in doubtful if (git := places.of(change)[1])}
    above = {change.path.rpartition("/")[0] for change in doubtful}
    above |= {path[:at] for path in above for at, c in enumerate(path) if c == "/"}
    work_trees = [
        trees.real_path(folder, project)
        for folder in above - {""}
        if trees.look_up(load, checkpoint, f"{folder}/.git")
        or os.path.lexists(child(trees.real_path(folder, project), ".git"))
    ]
    every = watched.find(
        [project, *work_trees],
        work_trees,
        [trees.real_path(folder, project) for folder in git_folders],
        {root: Rule(WRITE, root, "") for root in opened.cover.folders()},
        opened.folders,
    )
    return {path: watch for watch in every for path in (watch.path, follow(watch.path)[0])}


def _covering(path: str, entry: Entry, watches: dict[str, Watch]) -> Watch | None:
    for each in (path, *ancestors(path)):
        watch = watches.get(each)
        if watch and (watch.form != watched.GIT_POINTER or each == path):
            is_sample = watch.form == watched.GIT_HOOK and path.endswith(".sample")
            return None if is_sample else watch
    for place, watch in watches.items():
        if "*" in place and fnmatchcase(path, place):
            return watch
        if entry.kind == trees.LINK and within(place, path):
            return watch.replace(form=watched.PROGRAM)
    return None


def _as_guards(opened: Opened, entry: Entry) -> files.Entry:
    kind = stat.S_IFLNK if entry.kind == trees.LINK else stat.S_IFREG
    if entry.size > files.MAX_BYTES:
        return files.Entry(kind | entry.mode, entry.ref.encode(), whole=False)
    return files.Entry(kind | entry.mode, opened.store.get(entry.ref))
