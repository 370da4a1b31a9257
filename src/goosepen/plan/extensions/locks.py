"""Refusing to start what has changed since it was locked.

Every lock that names something must agree with it. So a project's lock can add a condition, and
can lift none of the user's. With no lock, nothing slow is imported.
"""

from __future__ import annotations

import os

from goosepen.base.errors import Refused
from goosepen.base.paths import ancestors, child, parent

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from goosepen.host.siblings.link import Link
    from goosepen.plan.extensions.launch import Launch
    from goosepen.plan.extensions.places import Places
    from goosepen.plan.supply.lockfile import Locked
    from goosepen.policy.model import Policy
    from goosepen.policy.sources import Sources

FILE = "goosepen.lock"
_MOST_TOLD = 3


def users(sources: Sources) -> str:
    return f"{sources.folders.own_config}/{FILE}"


def in_force(sources: Sources) -> list[str]:
    """One above the project counts too, or a pen could shed it by making a repository."""
    above = filter(_is_users, (child(folder, FILE) for folder in ancestors(sources.project)))
    paths = (users(sources), child(sources.project, FILE), *above)
    return list(dict.fromkeys(filter(_exists, paths)))


def check_extension(launch: Launch, places: Places, policy: Policy, link: Link | None) -> None:
    """Raises `Refused`, and records an alarm, unless every lock agrees."""
    if paths := in_force(places.sources):
        from goosepen.plan.extensions import measuring
        from goosepen.plan.supply.lockfile import EXTENSIONS

        def measure(known: list[Locked]) -> Locked:
            return measuring.extension(launch, places, known)

        if found := _mismatch(paths, EXTENSIONS, launch.name, measure, places.sources):
            _alarm(launch.name, found[0], policy, launch.command, link)
            raise Refused(". ".join(found))


def check_agent(name: str, program: str, sources: Sources, policy: Policy) -> None:
    if paths := in_force(sources):
        from goosepen.plan.extensions import measuring
        from goosepen.plan.extensions.places import Places
        from goosepen.plan.supply.lockfile import AGENTS

        def measure(_: list[Locked]) -> Locked:
            return measuring.agent(name, program, Places(sources))

        if found := _mismatch(paths, AGENTS, name, measure, sources):
            _alarm(name, found[0], policy, [program], None)
            raise Refused(f"{program} was not started: {'. '.join(found)}")


def _mismatch(
    paths: list[str],
    part: str,
    name: str,
    measure: Callable[[list[Locked]], Locked],
    sources: Sources,
) -> tuple[str, str] | None:
    """The reason, and how to accept the change."""
    from goosepen.base.messages import quoted
    from goosepen.plan.supply import lockfile

    entries = ((path, lockfile.read(path).parts[part].get(name)) for path in paths)
    known = {path: locked for path, locked in entries if locked}
    if not known:
        return None
    try:
        now = measure(list(known.values()))
    except Refused as error:
        return f"it is locked in {next(iter(known))}, but {error}", "See `goosepen verify`"
    for path, locked in known.items():
        if changes := lockfile.changes(locked, now):
            told = ", ".join(map(str, changes[:_MOST_TOLD]))
            more = len(changes) - _MOST_TOLD
            words = quoted(name) + f" --lock {quoted(path)}" * (path != users(sources))
            mend = f"run `goosepen verify --install {words}` for the locked versions"
            see = f"See `goosepen verify`, or {mend}" if locked.package else "See `goosepen verify`"
            return (
                f"it differs from the lock {path}: {told}" + f" and {more} more" * (more > 0),
                f"{see}; if you trust it, run `goosepen lock {words}`",
            )
    return None


def _alarm(name: str, why: str, policy: Policy, command: Sequence[str], link: Link | None) -> None:
    fields = {"what": "lock", "extension": name, "reason": why}
    if link:
        link.record("alarm", fields)
        return
    from goosepen.base.version import __version__
    from goosepen.helpers.journal.writer import Journal

    journal = Journal(policy, command, None, __version__)
    journal.record("alarm", fields)
    journal.record("failure", {"reason": why})
    journal.close()


def _exists(path: str) -> bool:
    """An error is not taken for absence, except in a folder that is another user's."""
    try:
        os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError:
        nearest = next(folder for folder in ancestors(path) if os.path.exists(folder))
        return os.stat(nearest).st_uid == os.geteuid()
    return True


def _is_users(path: str) -> bool:
    try:
        return os.lstat(path).st_uid in (os.geteuid(), os.stat(parent(path)).st_uid)
    except OSError:
        return False
