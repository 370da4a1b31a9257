"""The cgroup of one pen: one folder in each tree that holds a controller which it needs."""

from __future__ import annotations

import _thread
import os
import resource
import time

from goosepen.backends.linux.cgroups import controllers, folders, placement, systemd, unified
from goosepen.backends.linux.cgroups.controllers import CONTROLLERS
from goosepen.backends.linux.cgroups.hierarchy import Unavailable
from goosepen.base.errors import Refused, reason
from goosepen.base.messages import debug

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.policy.model import Limits

_REMOVAL_PAUSES = (0.001, 0.01, 0.1, 1)  # seconds; the last processes may still be exiting

# A move takes every thread of this process along, so only one at a time may plan on where it is.
_moving = _thread.allocate_lock()


class Cgroup:
    """Made by `create`. Only what calls `join`, and its descendants, are ever in it."""

    def __init__(self) -> None:
        self.descriptors: tuple[int, ...] = ()  # to be kept open until `join`
        self.folders: dict[str, str] = {}  # where the processes are, by the name of the limit
        self._limits: list[tuple[str, float, str, int]] = []
        self._made: list[str] = []
        self._locks: list[int] = []
        self._stepped_down: str | None = None
        self._host = os.getpid()
        self._reached: list[str] = []

    def join(self) -> None:
        """Enter the cgroup, from a process with one thread.

        The kernel judges the move by who opened the descriptors, so this needs no rights.
        """
        for fd in self.descriptors:
            os.write(fd, b"0")
        if "cpus" in self.folders:  # a quota does not bind a real-time process
            resource.setrlimit(resource.RLIMIT_RTPRIO, (0, 0))
            if os.sched_getparam(0).sched_priority:
                os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))

    def reached(self) -> list[str]:
        """What the limits did to the pen. After `remove`, only the remover still knows."""
        try:
            self._reached = [
                sentence for limit in self._limits if (sentence := controllers.reached(*limit))
            ]
        except OSError:
            pass
        return self._reached

    def remove(self) -> None:
        """Leave things as they were. The host may call this, and any fork of it, in any order."""
        self.reached()
        for folder in self._made:
            for pause in _REMOVAL_PAUSES:
                if folders.remove(folder):
                    break
                time.sleep(pause)
        if os.getpid() == self._host:  # a fork may have closed these and reused their numbers
            for fd in (*self.descriptors, *self._locks):
                os.close(fd)
            self.descriptors, self._locks = (), []
            with _moving:
                self._step_back()
        elif os.getppid() != self._host:  # a living host may be making another pen
            self._step_back()

    def _step_back(self) -> None:
        if self._stepped_down and not systemd.is_our_scope(self._stepped_down):
            try:
                unified.step_back(self._stepped_down, self._host)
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
        folders.sweep(parent)
        folder, lock = folders.make(parent)
        self._made.append(folder)
        self._locks.append(lock)
        return folder


def create(limits: Limits) -> Cgroup:
    """A cgroup that enforces `limits`. This may move the caller; see `unified` and `systemd`."""
    cgroup = Cgroup()
    amounts = {name: value for name in CONTROLLERS if (value := getattr(limits, name)) is not None}
    at_hand = amounts  # what a failure would be about
    try:
        with _moving:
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
