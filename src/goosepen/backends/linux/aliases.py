"""Other ways to the same files: second mounts of a folder, and second mounts of /proc."""

from __future__ import annotations

import os

from goosepen.base.paths import within
from goosepen.policy.model import COPY, HIDE, READ, Policy, Rule, kind_at

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    Mount = tuple[str, str, str, str]  # device, folder of the device, mount point, type

_OF_OUTSIDE_PROCESSES = ("proc", "mqueue", "devpts")


def hidden_everywhere(policy: Policy) -> Policy:
    with open("/proc/self/mountinfo", "rb") as file:
        mounts = parse(file.read())
    extra = [r for r in _aliases(policy, mounts) if kind_at(r.path, policy.rules) == READ]
    return policy.with_rules(rule for rule in extra if rule.path not in policy.rules)


def parse(mountinfo: bytes) -> list[Mount]:
    """The mounts that are not covered by a later one at the same place."""
    mounts = {}
    for line in mountinfo.split(b"\n")[:-1]:
        fields = line.split(b" ")
        kind = fields[fields.index(b"-", 6) + 1]
        device, folder, point = (_unescape(field) for field in fields[2:5])
        mounts[point] = (device, folder, point, os.fsdecode(kind))
    return list(mounts.values())


def _aliases(policy: Policy, mounts: list[Mount]) -> Iterator[Rule]:
    by_device: dict[str, list[Mount]] = {}
    for mount in mounts:
        by_device.setdefault(mount[0], []).append(mount)
        if mount[3] in _OF_OUTSIDE_PROCESSES:
            yield Rule(HIDE, mount[2], "shows outside processes")
    repeated = [mount for mount in mounts if len(by_device[mount[0]]) > 1]
    if not repeated:
        return
    deepest_first = sorted(mounts, key=lambda mount: -len(mount[2]))
    for rule in policy.of_kind(HIDE, COPY):
        home = next((mount for mount in deepest_first if within(rule.path, mount[2])), None)
        if home is None or rule.path == "/run":
            continue
        on_device = _moved(rule.path, home[2], home[1])
        for other in by_device[home[0]]:
            if other is not home and within(on_device, other[1]):
                yield rule.derived(HIDE, _moved(on_device, other[1], other[2]))
            elif other is not home and within(other[1], on_device):
                yield rule.derived(HIDE, other[2])


def _moved(path: str, old: str, new: str) -> str:
    return (new.rstrip("/") + path[len(old.rstrip("/")) :]).rstrip("/") or "/"


def _unescape(field: bytes) -> str:
    for code in (b"040", b"011", b"012", b"134"):
        field = field.replace(b"\\" + code, bytes([int(code, 8)]))
    return os.fsdecode(field)
