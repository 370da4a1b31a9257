"""The lock's part for what is loaded: the user's own files, and those of the current project.

Each of the two is one entry with all its files, so a plugin that arrives later is a change too.
"""

import os
from collections.abc import Collection, Iterator, Sequence

from goosepen.base.errors import Refused, reason
from goosepen.base.paths import follow, parent, within
from goosepen.plan.extensions import census, locks
from goosepen.plan.extensions.census import Item
from goosepen.plan.extensions.places import Places
from goosepen.plan.goose import loaded
from goosepen.plan.supply import lockfile
from goosepen.plan.supply.digests import Digests
from goosepen.plan.supply.lockfile import LOADED, Change, Lock, Locked
from goosepen.plan.supply.trees import Tree, is_cached
from goosepen.policy.sources import Sources

OWN, PROJECT = "own-files", "project-files"
NOT_LOCKED = "not locked"  # and that is no difference, since no lock speaks of them

_ONLY_TEXT = (".md", ".txt", *loaded.HINTS)


def take(places: Places, against: Sequence[Lock], only: Collection[str] = ()) -> Iterator[Item]:
    for name in (name for name in (OWN, PROJECT) if not only or name in only):
        keys = [(lock, key) for lock in against if (key := key_in(lock.path, name, places))]
        if not keys:
            continue
        known = {k.path: k.parts[LOADED][key] for k, key in keys if key in k.parts.get(LOADED, {})}
        try:
            now = _of_user(places) if name == OWN else _of_project(places)
        except (Refused, OSError) as error:
            yield Item(LOADED, name, None, census.UNREAD, reason(error))
            continue
        changes = [(path, c) for path, old in known.items() for c in lockfile.changes(old, now)]
        state = census.CHANGED if changes else census.SAME if known else NOT_LOCKED
        yield Item(LOADED, name, now, state, changes=tuple(changes))


def key_in(lock: str, name: str, places: Places) -> str | None:
    """None if that lock does not hold them. A team's lock has nothing of one user's."""
    project, is_users = places.sources.project, lock == locks.users(places.sources)
    if name == OWN:
        return name if is_users else None
    if not places.has_project:
        return None
    if is_users:
        return f"{name} of {places.short(project)}"
    return None if within(parent(project), parent(lock)) else name


def mismatch(name: str, program: str, sources: Sources) -> tuple[str, str] | None:
    """As `locks.mismatch`, for the agent and what it loads."""
    if changes := changed_programs(Places(sources)):
        return (
            f"what it loads differs from the lock {locks.users(sources)}: {locks.told(changes)}",
            f"See `goosepen verify`; if you trust it, run `goosepen lock {OWN}`",
        )
    return locks.mismatch(name, program, sources)


def changed_programs(places: Places) -> list[Change]:
    """Of the user's own. To edit hints or a skill's text stops nothing."""
    path = locks.users(places.sources)
    locked = lockfile.read(path).parts.get(LOADED, {}).get(OWN) if os.path.exists(path) else None
    changes = lockfile.changes(locked, _of_user(places)) if locked else []
    return [c for c in changes if c.how != lockfile.REMOVED and not c.what.endswith(_ONLY_TEXT)]


def _of_user(places: Places) -> Locked:
    paths = loaded.of_user(places.sources.folders, places.sources.environment)
    return _measured({follow(path)[0]: places.short(path) for path in paths}, "/", places)


def _of_project(places: Places) -> Locked:
    """A link that leads out of the project is never followed, since it could lead to a secret."""
    project, roots, links = places.sources.project, dict[str, str](), {}
    for name in loaded.of_project(project):
        real = follow(f"{project}/{name}")[0]
        if ".local." in name or "-local" in name or name.endswith("/.env"):
            continue  # each user has their own
        if within(real, project) and os.path.exists(real) and real not in roots:
            roots[real] = name
        else:
            links[name] = f"link to {roots.get(real, 'something outside the lock')}"
    return Locked({**_measured(roots, project, places).files, **links})


def _measured(roots: dict[str, str], top: str, places: Places) -> Locked:
    try:
        tree = Tree(
            roots,
            Digests(LOADED, places.sources.folders, afresh=True),
            is_safe=lambda path, size: False,
            is_runtime=lambda path: False,
            is_wide=lambda path: places.is_wide(path) or not within(path, top),
        )
    except OSError as error:
        raise Refused(f"cannot read {reason(error)}") from None
    kept = (name for name in tree.files if not is_cached(name) and "/.git/" not in name)
    return Locked({name: tree.files[name] for name in kept if not name.endswith("/.env")})
