"""Adding a path to the cover of a session that is running.

The helper is confined to its cover, so a successor takes over from it. Each new path becomes a root
of its own, even inside or above an older root, and the outer of the two leaves the inner one out.
No pen of the session could write there before, so the path's present state is added to every
earlier checkpoint. The record then reads as if the path had been covered from the start.
"""

from collections.abc import Iterable, Mapping

from goosepen.base.paths import within
from goosepen.helpers.checkpoints import sessions
from goosepen.helpers.checkpoints.messages import PROJECT, Cover
from goosepen.helpers.checkpoints.store import Store
from goosepen.policy.model import HIDE, Rule


def wider(cover: Cover, paths: Iterable[str], rules: Mapping[str, Rule]) -> Cover:
    """`rules` are those of the pen that can write `paths`. They say what is hidden there."""
    hidden = [rule.path for rule in rules.values() if rule.kind == HIDE]
    for path in sorted(paths):
        if within(path, "/dev") and not within(path, "/dev/shm"):
            continue
        if _covers(cover, root := _name(cover, path)):
            continue
        inner = [each for each in (*cover.paths(), *hidden) if _is_below(each, path)]
        left_out = {*cover.left_out, *(root + each[len(path) :] for each in inner)}
        cover = cover.replace(
            roots=(*cover.roots, root),
            bounded=cover.bounded if root == PROJECT else (*cover.bounded, root),
            left_out=tuple(sorted(left_out)),
        )
    return cover


def backdate(store: Store, name: str, cover: Cover, tree: str) -> str:
    """Give each of a session's checkpoints the new roots in `tree`. Returns the last one's hash."""
    session = sessions.read(store, name)
    added = {root: entry for root, entry in store.tree(tree).items() if root not in session.roots}
    checkpoints = [
        each.replace(tree=store.put_tree({**store.tree(each.tree), **added}))
        for each in session.checkpoints
    ]
    sessions.rewrite(store, name, cover, session.command, checkpoints)
    return checkpoints[-1].tree


def _name(cover: Cover, path: str) -> str:
    if PROJECT in cover.roots and within(path, cover.project):
        return PROJECT + path[len(cover.project.rstrip("/")) :]
    is_apart = not any(within(each, path) or within(path, each) for each in cover.paths())
    return PROJECT if path == cover.project and is_apart else path


def _covers(cover: Cover, name: str) -> bool:
    above = [each for each in (*cover.roots, *cover.left_out) if within(name, each)]
    return bool(above) and max(above, key=len) in cover.roots


def _is_below(path: str, folder: str) -> bool:
    return path != folder and within(path, folder)
