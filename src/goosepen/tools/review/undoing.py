"""Working out what to restore and what to leave. Nothing here changes the project.

Each path has a trail: what the pen found there, and each version that it left. The path is restored
only if it is now one of those versions, so later work is never overwritten, and an undo that was
interrupted can simply be run again. Nothing that the store does not hold is ever removed, so redo
can reverse all of it. A redo is planned in the same way, from the changes that the undo made.
"""

import os
from collections.abc import Collection, Iterable, Mapping

from goosepen.base.paths import open_folder, parent
from goosepen.helpers.checkpoints import overview, scanner, trees
from goosepen.helpers.checkpoints.changes import Trail
from goosepen.helpers.checkpoints.store import Damaged
from goosepen.helpers.checkpoints.trees import Change, Entry, alike, is_folder, is_opaque
from goosepen.tools.review import repositories, watching
from goosepen.tools.review.opening import Opened
from goosepen.tools.review.plans import Plan, Wish

LATER = "it was changed afterwards"
_HAS_LATER = "it holds later work"
_IN_THE_WAY = "something that was made afterwards is in the way"
REBUILD = "checkpoints skip it; install or build it again"
_NOT_HELD = "the checkpoint does not hold it"
_NO_COPY = "checkpoints hold no copy of what is there now"
_DAMAGED = "its copy in the store is damaged"
FAILURES = (_NOT_HELD, _NO_COPY, _DAMAGED)
_MOST_TO_REMOVE = (200_000, 2 << 30)  # entries and bytes, of a rebuildable folder that a pen made


def plan(opened: Opened, wish: Wish, only: Collection[str] | None = None) -> Plan:
    """The caller holds the store. `only` are the paths that the user has agreed to."""
    store, trails = opened.store, dict(wish.trails)
    skipped = [path for path, trail in trails.items() if _was_left_skipped(trail)]
    hold = {path for path in skipped if _is_untouched(path, opened.project, wish.ended)}
    found = Plan(opened.now(hold))
    for path in hold:
        now = trees.look_up(store.tree, found.now, path)
        target = trails[path].versions[0]
        trails = {p: trail for p, trail in trails.items() if not f"{p}/".startswith(f"{path}/")}
        for change in trees.compare(store.tree, path, target, now):
            trails[change.path] = Trail(change.old)
            trails[change.path].versions.append(change.new)

    places = overview.Places(store, (wish.before, wish.after, found.now))
    repositories.allow_for_refreshes(store, trails, wish.after, found.now)
    for path, trail in sorted(trails.items()):
        now, target = trees.look_up(store.tree, found.now, path), trail.versions[0]
        is_the_pens = any(alike(now, version) for version in trail.versions)
        if alike(now, target) or (alike(target, trail.versions[-1]) and not is_the_pens):
            continue
        if why := _why_not(opened, path, trail, now, _is_free(path, trail, now, wish)):
            found.left[path] = why
        elif only is None or path in only:
            found.changes[path] = Change(path, now, target)
    repositories.keep_sound(store, found, wish, places)
    doubtful = [] if wish.was_there else watching.in_doubt(opened, found.changes.values())
    for path, why in watching.objections(opened, doubtful, wish.before).items():
        del found.changes[path]
        found.left[path] = why
    _keep_folders_whole(opened, found)
    found.doubtful = [change for change in doubtful if change.path in found.changes]
    found.left = dict(_collapsed(found.left, places, trails))
    return found


def _was_left_skipped(trail: Trail) -> bool:
    first, last = trail.versions[0], trail.versions[-1]
    return last is not None and last.kind == trees.SKIPPED and not is_opaque(first)


def _is_untouched(path: str, project: str, since: int) -> bool:
    real = trees.real_path(path, project)
    try:
        above = open_folder(parent(real))
    except OSError:
        return False
    try:
        return scanner.is_within(_MOST_TO_REMOVE, above, os.path.basename(real), since)
    finally:
        os.close(above)


def _is_free(path: str, trail: Trail, now: Entry | None, wish: Wish) -> bool:
    """A kill can leave a name empty, or a folder with another mode than it was to have."""
    if now is None:
        return path in wish.even_if_gone or path in wish.begun
    return path in wish.begun and is_folder(now) and any(map(is_folder, trail.versions))


def _why_not(opened: Opened, path: str, trail: Trail, now: Entry | None, free: bool) -> str | None:
    target = trail.versions[0]
    if target and target.kind == trees.SKIPPED:
        return REBUILD
    if is_opaque(target):
        return _DAMAGED if target == trees.DAMAGED else _NOT_HELD
    if is_opaque(now):
        return _HAS_LATER if now and now.kind == trees.SKIPPED else _NO_COPY
    as_left = any(alike(now, version) for version in trail.versions)
    as_left = as_left or _is_as_stamped(trail.versions[-1], path, opened.project)
    if not free and (trail.overtaken or not as_left):
        return LATER
    if target and target.kind in (trees.FILE, trees.LINK):
        try:
            for _ in opened.store.chunks(target.ref):
                pass
        except Damaged:
            return _DAMAGED
    return None


def _is_as_stamped(entry: Entry | None, path: str, project: str) -> bool:
    """For a file that there was no room for when the session ended."""
    try:
        return entry == scanner.unheld(os.lstat(trees.real_path(path, project)))
    except OSError:
        return False


def _keep_folders_whole(opened: Opened, found: Plan) -> None:
    """A folder goes only with all that is in it, and a file comes back only into a folder."""
    load = opened.store.tree
    for path, change in sorted(found.changes.items(), reverse=True):
        if change.old and is_folder(change.old) and not is_folder(change.new):
            inside = [f"{path}/{name}" for name in load(change.old.ref)]
            staying = [p for p in inside if p not in found.changes or found.changes[p].new]
            if staying:
                del found.changes[path]
                if change.new or not any(each in found.left for each in staying):
                    found.left[path] = _HAS_LATER
    blocked: set[str] = set()
    for path, change in sorted(found.changes.items()):
        if change.new is None or path in opened.cover.roots:
            continue
        above = path.rpartition("/")[0]
        missing = []
        while above not in found.changes and above not in blocked and above:
            if (there := trees.look_up(load, found.now, above)) is not None:
                break
            missing.append(above)
            above = above.rpartition("/")[0]
        else:
            there = found.changes[above].new if above in found.changes else None
        if is_folder(there):
            made = Entry((trees.FOLDER, 0o755, 0, ""))
            found.changes |= {folder: Change(folder, None, made) for folder in missing}
        else:
            blocked.add(path)
            del found.changes[path]
            if above not in blocked:
                found.left[path] = _IN_THE_WAY


def _collapsed(
    left: Mapping[str, str], places: overview.Places, trails: Mapping[str, Trail]
) -> Iterable[tuple[str, str]]:
    """One line for a rebuildable folder, and none for git's own records, which have notes."""
    for path, why in sorted(left.items()):
        versions = trails[path].versions if path in trails else [None]
        built, git = places.of(Change(path, versions[0], versions[-1]))
        if why in FAILURES or not (git and overview.is_record(path[len(git) + 1 :])):
            yield built or path, why
