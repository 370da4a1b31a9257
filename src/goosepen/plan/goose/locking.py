"""The lock's part for what is loaded: the user's own files, and those of the current project.

Each entry has all its files, so a plugin that arrives later is a change too. What is newly locked
gets an entry of its own, such as EXTRAS, so that a lock which lacks it still holds as it is.
"""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache, partial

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
HINTS = "subfolder-hints"
EXTRAS = "project-extras"  # other agents' rules, and what those, PROJECT and HINTS lead to
NOT_LOCKED = "not locked"  # and that is no difference, since no lock speaks of them

_ONLY_TEXT = (".md", ".txt", *loaded.HINTS)
# Each user has their own, and the hash of a short secret gives it away.
_PRIVATE = re.compile(r"(?:^|/)\.git/|\.(?:env|envrc|local)(?:\.[^/]*)?$")

# Given paths in the project, it returns those of the scripts and texts that they lead to.
Follow = Callable[[Sequence[str], Sources], list[str]]


def take(
    places: Places, against: Sequence[Lock], only: Collection[str], reached_from: Follow
) -> Iterator[Item]:
    hints = cache(partial(loaded.hints_below, places.sources.project))
    measures: dict[str, Callable[[Places], Locked]] = {
        OWN: _of_user,
        PROJECT: _of_project,
        HINTS: lambda places: _in_project(hints(), places),
        EXTRAS: lambda places: _extras(places, hints(), reached_from),
    }
    for name in (name for name in measures if not only or name in only):
        keys = [(lock, key) for lock in against if (key := key_in(lock.path, name, places))]
        if not keys:
            continue
        known = {k.path: k.parts[LOADED][key] for k, key in keys if key in k.parts.get(LOADED, {})}
        try:
            now = measures[name](places)
        except (Refused, OSError) as error:
            state = census.UNLOCKABLE if name in (HINTS, EXTRAS) and not known else census.UNREAD
            yield Item(LOADED, name, None, state, reason(error))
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
    return _in_project(filter(_is_shared, loaded.of_project(places.sources.project)), places)


def _extras(places: Places, hints: list[str], reached_from: Follow) -> Locked:
    project = places.sources.project
    own = loaded.of_project(project)
    locked = {*own, *hints}
    first = [*filter(_is_shared, [*own, *loaded.rules_of_project(project)]), *hints]
    reached = [path for path in reached_from(first, places.sources) if not _PRIVATE.search(path)]
    names = loaded.outermost([*first, *reached])
    return _in_project((name for name in names if name not in locked), places)


def _is_shared(name: str) -> bool:
    """Each user has their own of the others."""
    return not (".local." in name or "-local" in name or name.endswith("/.env"))


def _in_project(names: Iterable[str], places: Places) -> Locked:
    """A link that leads out of the project is never followed, since it could lead to a secret."""
    project, roots, links = places.sources.project, dict[str, str](), {}
    for name in names:
        real = follow(f"{project}/{name}")[0]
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
