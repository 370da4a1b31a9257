"""The pen in which a command is watched: the usual one, but with a gate, and with overlays.

An overlay takes the writes outside the project and ends with the pen. One cannot be made over a
folder that has mounts below it, and it cannot change anything below a folder of another user's.
So each goes on a topmost folder that the user can write and that holds no mount.
"""

import os
from collections.abc import Iterator

from goosepen.backends.linux import aliases
from goosepen.base.paths import ancestors, entries, follow, parent, within
from goosepen.policy.model import CACHE, READ, THROWN_AWAY, Policy, Rule, kind_at

_ORIGIN = "learn throws these writes away"
MAX_OVERLAYS = 200

_SEARCH_DEPTH = 2  # below a mount, for folders such as /srv/site
_MAX_ENTRIES = 500  # of a folder that is searched
# An overlay on one of these would be empty, or of no use.
_NO_LAYER = ("vfat", "exfat", "msdos", "autofs", "proc", "sysfs", "devtmpfs", "squashfs", "iso9660")
_MAY_HANG = ("nfs", "cifs", "smb", "ceph", "9p", "fuse")  # left alone, unless the user works there
_NOT_SEARCHED = ("/dev", "/sys", "/nix", "/gnu")


def policy_for(policy: Policy) -> Policy:
    # First, since a second mount of a credential store is looked for only in read-only folders.
    policy = aliases.hidden_everywhere(policy)
    overlays = [
        Rule(
            CACHE,
            path,
            _ORIGIN,
            policy.rules[path].links if path in policy.rules else (),
            purpose=THROWN_AWAY,
        )
        for path in list(dict.fromkeys(_Search(policy).folders()))[:MAX_OVERLAYS]
    ]
    return policy.with_rules(overlays).replace(
        hosts=policy.hosts or (), asks=False, trace="everything"
    )


class _Search:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        with open("/proc/self/mountinfo", "rb") as file:
            self._mounts = {mount[2]: mount[3] for mount in aliases.parse(file.read())}
        self._hold_mounts = {folder for point in self._mounts for folder in ancestors(point)}
        self._homes = [follow(home)[0] for home in policy.folders.homes]
        tops = (policy.project, *self._homes)
        self._in_use = {path for top in tops for path in (top, *ancestors(top))}
        self._on_the_way = self._in_use | self._hold_mounts | self._mounts.keys()

    def folders(self) -> Iterator[str]:
        """The likeliest first."""
        for start in (*self._homes, *(rule.path for rule in self._policy.of_kind(READ))):
            yield from self._below(start, _SEARCH_DEPTH if start == "/" else 0)

    def _below(self, folder: str, depth: int) -> Iterator[str]:
        point = next((p for p in (folder, *ancestors(folder)) if p in self._mounts), "/")
        system = self._mounts.get(point, "")
        if kind_at(folder, self._policy.rules) != READ or system in _NO_LAYER:
            return
        if system.startswith(_MAY_HANG) and point not in self._in_use:
            return
        if any(within(folder, top) for top in _NOT_SEARCHED) or not os.path.isdir(folder):
            return
        if folder != "/" and folder not in self._hold_mounts and os.access(folder, os.W_OK):
            yield folder
            return
        if folder in self._mounts or folder in self._homes:
            depth = _SEARCH_DEPTH
        found = entries(folder)[:_MAX_ENTRIES] if depth > 0 else []
        inside = {entry.path for entry in found if entry.is_dir(follow_symlinks=False)}
        for path in sorted(inside | {p for p in self._on_the_way if parent(p) == folder} - {"/"}):
            yield from self._below(path, depth - 1)
