"""The cgroup of one pen: one folder in each tree that holds a controller which it needs."""

from __future__ import annotations

import os
import time

from goosepen.backends.linux.cgroups import controllers, folders, placement, systemd, unified
from goosepen.backends.linux.cgroups.controllers import CONTROLLERS
from goosepen.backends.linux.cgroups.hierarchy import Unavailable
from goosepen.base.errors import Refused, reason
from goosepen.base.messages import debug

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from goosepen.policy.model import Limits

_REMOVAL_PAUSES = (0.001, 0.01, 0.1, 1)  # seconds; the last processes may still be exiting


class Cgroup:
    """Made by `create`. A process joins it by writing 0 to each of its descriptors.

    The kernel judges that move by who opened them, so it needs no rights.
    """

    def __init__(self) -> None:
        self.descriptors: tuple[int, ...] = ()
        self.folders: dict[str, str] = {}  # where the processes are, by the name of the limit
        self._limits: list[tuple[str, float, str, int]] = []
        self.trees: list[str] = []  # the caller's own cgroups, in which it was made
        self._made: list[str] = []
        self._locks: list[int] = []
        self._stepped_down: str | None = None
        self._reached: list[str] = []

    def reached(self) -> list[str]:
        """What the limits did to the pen."""
        try:
            self._reached = [
                sentence for limit in self._limits if (sentence := controllers.reached(*limit))
            ]
        except OSError:
            pass
        return self._reached

    def remove(self) -> None:
        """Leave things as they were."""
        self.reached()
        for folder in self._made:
            for pause in _REMOVAL_PAUSES:
                if folders.remove(folder):
                    break
                time.sleep(pause)
        for fd in (*self.descriptors, *self._locks):
            os.close(fd)
        self.descriptors, self._locks = (), []
        if self._stepped_down and not systemd.is_our_scope(self._stepped_down):
            try:
                unified.step_back(self._stepped_down)
            except OSError as error:
                debug(f"staying in a leaf of {self._stepped_down}: {reason(error)}")

    def _add(self, place: placement.Place, amounts: dict[str, float]) -> None:
        """Make the folder in one tree, with the limits that belong to that tree."""
        if place.version == 1:
            folder = self._make(place.folder)
            entrance = "tasks"  # moving one thread spares the wait for a machine-wide lock
        else:
            names = [CONTROLLERS[limit] for limit in amounts]
            self._stepped_down = place.folder
            unified.step_down(place.folder)
            unified.pass_on(place.folder, names)
            pen = self._make(place.folder)
            unified.pass_on(pen, names)
            folder, entrance = f"{pen}/{folders.LEAF}", "cgroup.procs"
            os.mkdir(folder, 0o755)
        for limit, amount in amounts.items():
            controllers.apply(limit, amount, folder, place.version)
            self._limits.append((limit, amount, folder, place.version))
            self.folders[limit] = folder
        self.descriptors += (os.open(f"{folder}/{entrance}", os.O_WRONLY),)
        debug(f"{_flags(amounts)}: cgroup v{place.version} {folder}")

    def _make(self, parent: str) -> str:
        self.trees.append(parent)
        folders.sweep(parent)
        folder, lock = folders.make(parent)
        self._made.append(folder)
        self._locks.append(lock)
        return folder


def first_of(choices: Sequence[Limits], monitor: int) -> Cgroup:
    """For the first limits that can be enforced. All that descends from `monitor` may be moved."""
    unified.leader = monitor
    for limits in choices[:-1]:
        try:
            return create(limits)
        except Refused as error:
            debug(str(error))
    return create(choices[-1])


def create(limits: Limits) -> Cgroup:
    """A cgroup that enforces `limits`. This may move the caller; see `unified` and `systemd`."""
    cgroup = Cgroup()
    amounts = {name: value for name in CONTROLLERS if (value := getattr(limits, name)) is not None}
    at_hand = amounts  # what a failure would be about
    try:
        places = {}
        for limit, amount in amounts.items():
            at_hand = {limit: amount}
            places[CONTROLLERS[limit]] = placement.choose(CONTROLLERS[limit])
        at_hand = amounts
        places = placement.settle(places)
        for place in dict.fromkeys(places.values()):
            at_hand = {
                limit: amount
                for limit, amount in amounts.items()
                if places[CONTROLLERS[limit]] == place
            }
            cgroup._add(place, at_hand)
    except BaseException as error:
        cgroup.remove()
        if isinstance(error, OSError | Unavailable):
            raise Refused(f"{_flags(at_hand)} cannot be enforced: {reason(error)}") from None
        raise
    return cgroup


def describe() -> dict[str, str]:
    """How each limit would be enforced here, or "unavailable: " and why. Changes nothing."""
    return {limit: _describe(limit) for limit in CONTROLLERS}


def _describe(limit: str) -> str:
    try:
        place = placement.choose(CONTROLLERS[limit])
        if place.manager:
            return f"cgroup v{place.version}, in a scope from {place.manager.name}"
        if place.version == 1:  # the root of v2 lacks the files that its children will have
            controllers.check(limit, place.folder, place.version)
        return f"cgroup v{place.version}, below {place.folder}"
    except (OSError, Unavailable) as error:
        return f"unavailable: {reason(error)}"


def _flags(amounts: dict[str, float]) -> str:
    return " and ".join(f"--{limit}" for limit in amounts)
