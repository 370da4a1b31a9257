"""Whether the engine did as it was told. This runs in the container, before the command.

Engines follow links in paths, and ignore with a warning a limit that they cannot set.
"""

from __future__ import annotations

import os

from goosepen.backends.container import ACCOUNTS, OWN, view
from goosepen.backends.linux import aliases, kernel, landlock
from goosepen.base.errors import Refused, reason
from goosepen.base.paths import ancestors, follow, within

TYPE_CHECKING = False
if TYPE_CHECKING:
    from goosepen.backends.container.handover import Mount
    from goosepen.policy.model import Limits

_CGROUPS = "/sys/fs/cgroup"
_PINS = f"{OWN}/pins/"


def privilege() -> None:
    with open("/proc/self/status") as file:
        status = dict(line.split(":", 1) for line in file)
    if os.getpid() != 1:
        raise Refused("the engine's settings put the pen among other processes")
    if int(status["CapBnd"], 16) or int(status["CapPrm"], 16):
        raise Refused("the engine's settings gave the pen capabilities")
    if not os.statvfs("/").f_flag & os.ST_RDONLY:
        raise Refused("the engine's settings left the image writable")


def own_network() -> None:
    with open("/proc/net/route") as file:
        if any(not line.startswith(("Iface", "lo\t")) for line in file):
            raise Refused("the engine's settings gave a closed pen a network")


def mounts(wanted: list[Mount], ruleset: landlock.Ruleset) -> None:
    """Give Landlock each mount that is what the launcher saw."""
    # Some images keep that file elsewhere, and it is only a convenience.
    wanted = [m.replace(path=follow(ACCOUNTS)[0]) if m.path == ACCOUNTS else m for m in wanted]
    by_path = {mount.path: mount for mount in wanted}
    with open("/proc/self/mountinfo", "rb") as file:
        made = {point: (top, kind) for _, top, point, kind in aliases.parse(file.read())}
    for mount in wanted:
        if mount.path not in made:
            raise Refused(_misplaced(mount.path, "it is not mounted"))
        if not mount.path.startswith(_PINS):
            _take(mount, ruleset)
    if os.access(_PINS, os.X_OK):
        raise Refused("the engine's settings let the pen into a locked folder")
    for point, (top, kind) in made.items():
        nearest = next((by_path[p] for p in (point, *ancestors(point)) if p in by_path), None)
        if not (nearest or _is_the_engines(point, top)):
            raise Refused(f"the engine's settings mount {point} in the pen; take that out of them")
        if nearest and nearest.rights != landlock.WRITE and kind != "autofs" and _writable(point):
            raise Refused(f"the engine left {point} writable; keep it out with --hide")


def _is_the_engines(point: str, top: str) -> bool:
    """Its files in system folders, or the new volume that Docker makes for an image's VOLUME."""
    if point == "/" or within(point, "/dev") or within(point, "/proc") or view.of_the_image(point):
        return True
    volume = top.rpartition("/volumes/")[2]
    return volume[64:] == "/_data" and not volume[:64].strip("0123456789abcdef")


def _take(mount: Mount, ruleset: landlock.Ruleset) -> None:
    try:
        fd = kernel.open_exactly(mount.path)
    except PermissionError:
        locked = next(folder for folder in ancestors(mount.path) if os.path.lexists(folder))
        if os.lstat(locked).st_uid == os.geteuid() and _writable(locked):
            raise Refused(f"cannot check {mount.path}: {locked} may not be entered") from None
        return  # the command cannot unlock that folder either
    except OSError as error:
        raise Refused(_misplaced(mount.path, reason(error))) from None
    info = os.fstat(fd)
    if (info.st_dev, info.st_ino) != mount.identity:
        raise Refused(_misplaced(mount.path, "something else is there"))
    ruleset.allow(fd, mount.rights)
    os.close(fd)


def _misplaced(path: str, why: str) -> str:
    return (
        f"cannot put {path} in the pen ({why}): it was replaced while the pen was being made, or "
        "the image has a link on the way to it"
    )


def _writable(path: str) -> bool:
    try:
        return not os.statvfs(path).f_flag & os.ST_RDONLY
    except OSError:
        return False


def limits(wanted: Limits) -> list[tuple[str, float, str, int]]:
    """Each limit with its amount, its cgroup and that one's version."""
    version = 2 if os.path.exists(f"{_CGROUPS}/cgroup.controllers") else 1
    held = []
    for name, controller in (("memory", "memory"), ("pids", "pids"), ("cpus", "cpu")):
        if (amount := getattr(wanted, name)) is None:
            continue
        folder = _CGROUPS if version == 2 else f"{_CGROUPS}/{controller}"
        try:
            holds = 0 < _amount(name, folder, version) <= amount * 1.0001
        except (OSError, ValueError):
            holds = False
        if not holds:
            raise Refused(
                f"--{name} cannot be enforced: the engine did not set it. A rootless engine needs "
                f"cgroup v2, with the {controller} controller delegated to the user"
            )
        held.append((name, amount, folder, version))
    return held


def _amount(name: str, folder: str, version: int) -> float:
    if name == "pids":
        return int(_read(f"{folder}/pids.max"))
    if name == "cpus" and version == 2:
        quota, period = _read(f"{folder}/cpu.max").split()
        return int(quota) / int(period)
    if name == "cpus":
        return int(_read(f"{folder}/cpu.cfs_quota_us")) / int(_read(f"{folder}/cpu.cfs_period_us"))
    swapping = os.path.exists("/proc/swaps") and "\n" in _read("/proc/swaps")
    if version == 1:
        return int(_read(f"{folder}/{'memory.memsw' if swapping else 'memory'}.limit_in_bytes"))
    swap = int(_read(f"{folder}/memory.swap.max")) if swapping else 0
    return int(_read(f"{folder}/memory.max")) + swap


def _read(path: str) -> str:
    with open(path) as file:
        return file.read().strip()
