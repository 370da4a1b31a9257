"""Where a pen's cgroup goes: below the caller's own, or else in a new scope from systemd."""

import os

from goosepen.backends.linux.cgroups import systemd, unified
from goosepen.backends.linux.cgroups.files import read
from goosepen.backends.linux.cgroups.hierarchy import Position, Unavailable, is_above_unit, position
from goosepen.base.record import Record


class Place(Record):
    version: int
    folder: str  # the caller's own cgroup
    manager: systemd.Manager | None = None  # who must first be asked for a better one


def choose(controller: str) -> Place:
    """The place for one controller. Changes nothing."""
    here = position(controller)
    return _on_v1(here, controller) if here.version == 1 else _on_v2(here, controller)


def is_at_hand(controller: str) -> bool:
    """Whether a cgroup can be made with no help from systemd, and without moving this process."""
    try:
        here = position(controller)
        if here.version == 2 and not unified.is_root(here.folder):
            return False
        return choose(controller).manager is None
    except (OSError, Unavailable):
        return False


def settle(places: dict[str, Place]) -> dict[str, Place]:
    """The places for these controllers, after moving to a scope if any of them needs that."""
    managers = [place.manager for place in places.values() if place.manager]
    if not managers:
        return places
    systemd.enter_scope(managers[0], list(places))
    places = {controller: choose(controller) for controller in places}
    for controller, place in places.items():
        if place.manager:
            raise Unavailable(
                f"systemd did not delegate the {controller} controller to {place.folder}; "
                "start goosepen alone in a cgroup that has it"
            )
    return places


def _on_v1(here: Position, controller: str) -> Place:
    if not os.access(here.folder, os.W_OK):
        raise Unavailable(f"{_unwritable(here.folder)}; {_by_hand(here)}")
    if os.geteuid() == 0 and is_above_unit(controller, read("/proc/self/cgroup")):
        # When systemd comes to use this controller for the unit, it gathers all of the unit's
        # processes into a new cgroup, and so would take them out of the pen's.
        return Place(1, here.folder, systemd.manager(here.mount, controller))
    return Place(1, here.folder)


def _on_v2(here: Position, controller: str) -> Place:
    if controller not in unified.offered(here.mount):
        raise Unavailable(
            f"{here.mount} has no {controller} controller; boot with cgroup_enable={controller} "
            "or, in a container, have the controller delegated to it"
        )
    folder = unified.home(here.folder)
    obstacle = _obstacle(folder, controller)
    if obstacle is None:
        return Place(2, folder, _instead_of_scope(here) if controller == "memory" else None)
    try:
        manager = systemd.manager(here.mount, controller)
    except Unavailable as error:
        raise Unavailable(f"{obstacle}, and {error}") from None
    if manager is None:
        raise Unavailable(f"{obstacle}, and systemd is not running; {_by_hand(here)}")
    return Place(2, folder, manager)


def _instead_of_scope(here: Position) -> systemd.Manager | None:
    """Who to ask for a new scope, if the caller's is one that systemd has not delegated.

    systemd stops such a scope as soon as one process in it is killed for lack of memory. In a
    service that is the administrator's OOMPolicy, but a terminal's scope has it only by default.
    """
    if not here.folder.endswith(".scope") or systemd.is_our_scope(here.folder):
        return None
    try:
        manager = systemd.manager(here.mount, "memory")
    except Unavailable:
        return None  # the limit holds all the same
    return manager if manager and systemd.keeps_own_scope(manager) else None


def _obstacle(folder: str, controller: str) -> str | None:
    needed = (folder, f"{folder}/cgroup.procs", f"{folder}/cgroup.subtree_control")
    if not all(os.access(path, os.W_OK) for path in needed):
        return _unwritable(folder)
    if controller not in unified.offered(folder):
        return f"the cgroup {folder} has not been given the {controller} controller"
    if unified.is_shared(folder):
        return f"goosepen shares the cgroup {folder} with other processes"
    return None


def _unwritable(folder: str) -> str:
    if os.statvfs(folder).f_flag & os.ST_RDONLY:
        return f"the cgroup {folder} is mounted read-only"
    return f"user {os.geteuid()} may not make cgroups in {folder}"


def _by_hand(here: Position) -> str:
    if os.statvfs(here.folder).f_flag & os.ST_RDONLY:
        return "mount it writable, or set the limit on the container or pen that goosepen is in"
    uid = os.geteuid()
    if here.version == 1:
        new = _quoted(f"{here.folder}/user-{uid}")
        return (
            f"to give this shell a cgroup, run: sudo install -d -o {uid} {new} && "
            f"echo $$ | sudo tee {new}/cgroup.procs"
        )
    new = _quoted(f"{here.mount}/user-{uid}")
    return (
        f"as root, empty {here.mount} of processes if it is a container's, write `+cpu +memory "
        f"+pids` to its cgroup.subtree_control, run `mkdir {new} && chown -R {uid} {new}`, and "
        "start goosepen as the only process in that cgroup"
    )


def _quoted(path: str) -> str:
    return "'" + path.replace("'", "'\\''") + "'"
