"""The stores in which a pen's private files outlast it: caches, and the homes of extensions.

A rule names its store, and `InUse` makes that store and points the rule into it as the pen starts.
A store is a plain folder that the pens share as programs share any cache, with their own locks.
Only where a pen must also find the user's content does it get a layer, which `layers` explains.

    STORE.lock        held, shared, by each pen that uses the store; its time is that of last use
    STORE.size        a link that notes what `upkeep` last measured
    STORE/1/METHOD/   the caches as one method's pens see them, since what is cached names paths
    STORE/1/files/    an extension's home, for every method
    STORE/1/changes/  and `layers/`: see `layers`

A pen writes only what is below `home` or `root` in METHOD or `files`. Those are entered only
through `base.beneath`, or opened through no link.
"""

from __future__ import annotations

import fcntl
import os
import time

from goosepen.base import beneath, projects
from goosepen.base.disks import free_bytes
from goosepen.base.errors import Refused, reason
from goosepen.base.paths import ancestors, follow, parent, within
from goosepen.policy.model import CACHE, Policy, Rule
from goosepen.policy.toolchains import is_lock

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from goosepen.helpers.storage.layers import Layers

VERSION = "1"
_MEASURE_AFTER_SECONDS, _MEASURE_AFTER_BYTES = 24 * 3600, 1 << 30


def hold(store: str) -> int:
    """Make a store if it is new, and keep it from being freed until the descriptor is closed."""
    os.makedirs(parent(store), mode=0o700, exist_ok=True)
    lock = os.open(f"{store}.lock", os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(lock, fcntl.LOCK_SH)
        os.utime(lock)
        os.makedirs(store, mode=0o700, exist_ok=True)
    except OSError:
        os.close(lock)
        raise
    return lock


class InUse:
    """A policy's store, from before its pen starts until after it has ended."""

    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell = tell
        self._lock: int | None = None
        self._layers: Layers | None = None
        self._caches: tuple[str, str] | None = None  # goosepen's state folder, and the store

    def open(self, policy: Policy) -> Policy:
        rules = [rule for rule in policy.rules.values() if rule.store]
        if not rules:
            return policy
        name = rules[0].store or ""
        try:
            return self._open(policy, name, rules)
        except OSError as error:
            if name.startswith("/"):
                raise Refused(f"cannot make the extension's home: {reason(error)}") from None
            self._tell(f"tool caches cannot be kept, and will end with this pen: {reason(error)}")
            locks = [rule.path for rule in rules if is_lock(rule.path)]
            return policy.replace(rules={p: r for p, r in policy.rules.items() if p not in locks})

    def close(self) -> None:
        try:
            if self._layers:
                self._layers.keep()
        except OSError as error:
            self._tell(f"cannot keep all that the pen cached: {reason(error)}")
        if self._lock is not None:
            os.utime(self._lock)
            os.close(self._lock)
        if self._caches and _is_due(self._caches[1]):
            from goosepen.helpers.storage import upkeep

            for note in upkeep.bound(*self._caches):
                self._tell(note)
        self._lock = self._layers = self._caches = None

    def _open(self, policy: Policy, name: str, rules: list[Rule]) -> Policy:
        own_state, home = policy.folders.own_state, follow(policy.folders.home)[0]
        is_home = name.startswith("/")
        store = name if is_home else f"{projects.claim(own_state, policy.project)}/{name}"
        self._lock = hold(store)
        self._caches = None if is_home else (own_state, store)
        part = f"{VERSION}/{'files' if is_home else policy.method}"
        layered = [rule.path for rule in rules if _has_layer(rule, policy)]
        shared = {r.path for r in rules if r.path != home and r.path not in layered}
        found = dict(policy.rules)
        top = os.open(store, beneath.FOLDER)
        try:
            for rule in rules:
                if rule.path in shared and not shared.isdisjoint(ancestors(rule.path)):
                    del found[rule.path]  # it lies in another, and lasts with that
                    continue
                inside = within(rule.path, home) and home != "/"
                place = (
                    f"{part}/home{rule.path[len(home) :]}" if inside else f"{part}/root{rule.path}"
                )
                found[rule.path] = rule.replace(source=f"{store}/{place}")
                if is_lock(rule.path):
                    beneath.make_file(top, place)
                else:
                    os.close(beneath.make_folder(top, place))
        finally:
            os.close(top)
        if layered:
            from goosepen.helpers.storage.layers import Layers

            self._layers = Layers(f"{store}/{VERSION}")
            for path, layer in self._layers.make(layered).items():
                found[path] = found[path].replace(layer=layer)
        return policy.replace(rules=found)


def _has_layer(rule: Rule, policy: Policy) -> bool:
    return policy.method == "linux" and rule.kind == CACHE and os.path.isdir(rule.path)


def _is_due(store: str) -> bool:
    """Measuring takes a walk of the store. So it waits for a day, or for the disk to fill."""
    try:
        try:
            free_then = int(os.readlink(f"{store}.size").split()[1])
        except FileNotFoundError:
            os.symlink(f"0 {free_bytes(store)}", f"{store}.size")
            return True
        age = time.time() - os.lstat(f"{store}.size").st_mtime
        return age > _MEASURE_AFTER_SECONDS or free_then - free_bytes(store) > _MEASURE_AFTER_BYTES
    except OSError:
        return False  # it was freed, or another pen is measuring it
