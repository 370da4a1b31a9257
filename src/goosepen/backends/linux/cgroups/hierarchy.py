"""Which cgroup this process is in, for one controller, and where that is mounted."""

import os

from goosepen.backends.linux.cgroups.files import read
from goosepen.base.paths import within
from goosepen.base.record import Record


class Unavailable(Exception):
    """No cgroup can be had. The message gives the cause, then the way to get one."""


class Position(Record):
    version: int
    mount: str  # the highest cgroup that can be seen
    folder: str  # this process's own


def position(controller: str) -> Position:
    return locate(controller, read("/proc/self/cgroup"), read("/proc/self/mountinfo"))


def is_above_unit(controller: str, memberships: str) -> bool:
    """Whether systemd, on v1, has so far left this process's unit out of a controller's tree."""
    if ":name=systemd:" not in memberships:
        return False
    path, unit = (_membership(name, memberships)[1] for name in (controller, "name=systemd"))
    return path != unit and within(unit, path)


def locate(controller: str, memberships: str, mountinfo: str) -> Position:
    version, path = _membership(controller, memberships)
    for line in reversed(mountinfo.split("\n")):  # a later mount covers an earlier one
        mount, _, filesystem = (half.split(" ") for half in line.partition(" - "))
        if version == 1:
            matches = filesystem[0] == "cgroup" and controller in filesystem[-1].split(",")
        else:
            matches = filesystem[0] == "cgroup2"
        if not matches:
            continue
        top, point = _unescape(mount[3]), _unescape(mount[4])
        below = path[len(top.rstrip("/")) :].rstrip("/")
        # A path climbs with ".." when the process is outside its cgroup namespace.
        if within(path, top) and ".." not in below.split("/") and os.path.isdir(point + below):
            return Position(version, point, point + below)
    raise Unavailable(
        f"the {controller} cgroup that goosepen is in is not mounted here; "
        "mount the cgroup file system, writable, at /sys/fs/cgroup"
    )


def _membership(controller: str, memberships: str) -> tuple[int, str]:
    """A controller belongs to the v2 tree unless a v1 tree has taken it."""
    unified = None
    for line in memberships.split("\n"):
        number, _, rest = line.partition(":")
        controllers, _, path = rest.partition(":")
        if controller in controllers.split(","):
            return 1, path
        if number == "0":
            unified = path
    if unified is None:
        raise Unavailable(
            f"this kernel has no {controller} controller in use; "
            f"boot one that has, without cgroup_disable={controller}"
        )
    return 2, unified


def _unescape(field: str) -> str:
    first, *escaped = field.split("\\")
    return first + "".join(chr(int(part[:3], 8)) + part[3:] for part in escaped)
