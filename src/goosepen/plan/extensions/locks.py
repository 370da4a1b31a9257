"""Refusing to start what has changed since it was locked.

Every lock that names something must agree with it. So a project's lock can add a condition, and
can lift none of the user's. With no lock, nothing slow is imported.
"""

import os
from collections.abc import Sequence

from goosepen.base import errands, wire
from goosepen.base.errors import Refused
from goosepen.base.messages import quoted
from goosepen.base.paths import ancestors, child
from goosepen.helpers.journal.interface import Report
from goosepen.plan.extensions.model import Launch
from goosepen.plan.extensions.places import Places
from goosepen.plan.pens import Recorded
from goosepen.policy.model import Policy
from goosepen.policy.plans import Job
from goosepen.policy.sources import LOCK_FILE, Sources, ceiling, is_users

FILE = LOCK_FILE
_MOST_TOLD = 3
_ASK = "Only the administrator can add it"
_UNAPPROVED = (
    "its manifest, its locked code or your approval has changed since the session began",
    "Run `goosepen approve`, and start a new session",
)


def users(sources: Sources) -> str:
    return f"{sources.folders.own_config}/{FILE}"


def required() -> str | None:
    """The administrator's. It has to name every extension that is a program."""
    return limit.lock if (limit := ceiling()) else None


def in_force(sources: Sources) -> list[str]:
    """One above the project counts too, or a pen could shed it by making a repository."""
    above = filter(is_users, (child(folder, FILE) for folder in ancestors(sources.project)))
    paths = (users(sources), child(sources.project, FILE), *above)
    return list(dict.fromkeys(filter(None, (required(), *filter(_exists, paths)))))


def check_extension(launch: Launch, places: Places, policy: Policy) -> None:
    """Raises `Recorded`, with an alarm, unless every lock agrees."""
    if in_force(places.sources):
        if found := errands.run("lock", launch.name, launch, places.sources):
            raise Recorded(". ".join(found), _alarm(launch.name, found[0], policy, launch.command))


def check_agent(name: str, program: str, sources: Sources, policy: Policy) -> None:
    if in_force(sources) and (found := errands.run("agent's lock", name, program, sources)):
        why = f"{program} was not started: {'. '.join(found)}"
        raise Recorded(why, _alarm(name, found[0], policy, (program,)))


def check_at_start(launch: Launch, sources: Sources) -> Job | None:
    """An agent may ask for its extension long after the plan was made, and may edit it first."""
    if not (launch.approval or in_force(sources)):
        return None
    return Job(
        "lock", wire.dumps([launch, sources]), ("/",), (f"{sources.folders.own_state}/digests/",)
    )


def main(monitor: wire.Channel, job: tuple[Launch, Sources], fds: list[int]) -> None:
    """The helper for that."""
    launch, sources = job
    found = mismatch(launch.name, launch, sources, use_pen=False)
    if launch.approval and not found:  # last, so that a pull cannot come between the two
        from goosepen.plan.extensions import team

        if not team.is_still_approved(launch.name, sources, launch.approval):
            found = _UNAPPROVED
    monitor.send("checked", launch.name, *(found or ("", "")))


def mismatch(
    name: str, subject: Launch | str, sources: Sources, *, use_pen: bool = True
) -> tuple[str, str] | None:
    """For an extension, or an agent's program: the reason, and how to accept the change."""
    from goosepen.plan.extensions import measuring, shelf, team  # slow, and only for a lock
    from goosepen.plan.supply import lockfile

    paths, places = in_force(sources), Places(sources)
    part = lockfile.AGENTS if isinstance(subject, str) else lockfile.EXTENSIONS

    def measure(known: list[lockfile.Locked]) -> lockfile.Locked:
        if isinstance(subject, str):
            return measuring.agent(name, subject, places)
        if subject.manifest:
            places.add_writable(subject.manifest)
        return measuring.extension(subject, places, known, use_pen=use_pen)

    def entry_in(path: str) -> lockfile.Locked | None:
        """The administrator's entry for an extension also vouches for a project's of that name."""
        listed = lockfile.read(path).parts[part]
        plain = name.removesuffix(shelf.team_of(name)) if path == required() else name
        return listed.get(team.key_in(path, name, sources), listed.get(plain))

    entries = ((path, entry_in(path)) for path in paths)
    known = {path: locked for path, locked in entries if locked}
    is_program = not (isinstance(subject, str) or subject.url)
    if is_program and (path := required()) and path not in known:
        return f"it is not in {path}, the lock that the administrator's policy requires", _ASK
    if not known:
        return None
    try:
        now = measure(list(known.values()))
    except Refused as error:
        return f"it is locked in {next(iter(known))}, but {error}", "See `goosepen verify`"
    for path, locked in known.items():
        if changes := lockfile.changes(locked, now):
            words = quoted(name) + (f" --lock {quoted(path)}" if path != users(sources) else "")
            mend = f"run `goosepen verify --install {words}` for the locked versions"
            see = f"See `goosepen verify`, or {mend}" if locked.package else "See `goosepen verify`"
            differs = f"it differs from the lock {path}: {told(changes)}"
            if path == required():
                return differs, f"{see}; the administrator's policy requires that lock"
            return differs, f"{see}; if you trust it, run `goosepen lock {words}`"
    return None


def told(changes: Sequence[object]) -> str:
    more = len(changes) - _MOST_TOLD
    return ", ".join(map(str, changes[:_MOST_TOLD])) + (f" and {more} more" if more > 0 else "")


def _alarm(name: str, why: str, policy: Policy, command: tuple[str, ...]) -> Report:
    alarm = ("alarm", {"what": "lock", "extension": name, "reason": why})
    return Report("", policy.replace(freeze_on_alarm=False), command, records=(alarm,))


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
