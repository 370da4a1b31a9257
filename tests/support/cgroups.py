"""Cgroups below the test's own, delegated to the user of a box as an administrator would."""

import os
from contextlib import contextmanager
from pathlib import Path

from goosepen.backends.linux import cgroups
from goosepen.backends.linux.cgroups import placement, unified
from goosepen.backends.linux.cgroups.hierarchy import position
from support.sandbox import need, wait_for

CONTROLLERS = ["memory", "pids", "cpu"]


def need_cgroups():
    missing = [how for how in cgroups.describe().values() if how.startswith("unavailable")]
    need(not missing, f"a cgroup to make others in ({missing})")


def version(controller):
    return position(controller).version


class Delegation:
    """One cgroup for each controller. Give `enter` to `subprocess` as its `preexec_fn`."""

    def __init__(self):
        self.folders, self.entrances = {}, {}

    def make(self, uid):
        name = f"test-{os.urandom(6).hex()}"
        places = placement.settle({each: placement.choose(each) for each in CONTROLLERS})
        for controller, place in places.items():
            if place.version == 2:
                unified.step_down(place.folder)
                unified.pass_on(place.folder, [controller])
            self.folders[controller] = folder = Path(place.folder, name)
            if folder not in self.entrances:
                folder.mkdir()
                self.entrances[folder] = os.open(folder / "cgroup.procs", os.O_WRONLY)
                for file in (".", "tasks", "cgroup.procs", "cgroup.subtree_control"):
                    if (folder / file).exists():
                        os.chown(folder / file, uid, -1 if uid == os.geteuid() else uid)

    def enter(self):
        for fd in self.entrances.values():
            os.write(fd, b"0")

    def children(self):
        """Every cgroup that has been made in these, parents first."""
        found = (Path(path) for top in self.entrances for path, _, _ in os.walk(top))
        return sorted(path for path in found if path not in self.entrances)

    def holding(self, controller):
        """The cgroup of the one pen that is running here."""
        (pen,) = self.folders[controller].glob("goosepen-" + "[0-9a-f]" * 16)
        return pen / "command" if version(controller) == 2 else pen

    def remove(self):
        for folder in [*reversed(self.children()), *self.entrances]:
            wait_for(lambda folder=folder: _removed(folder))
        for fd in self.entrances.values():
            os.close(fd)


def _removed(folder):
    try:
        folder.rmdir()
    except OSError:
        pass
    return not folder.exists()


@contextmanager
def delegated(box, owner=None):
    """Cgroups that belong to the box's user, or to `owner`. Ends whatever the box has started."""
    need_cgroups()
    delegation = Delegation()
    try:
        delegation.make(box.uid if owner is None else owner)
        yield delegation
    finally:
        for process in box.started:
            process.kill()
            process.wait()
        delegation.remove()


def numbers(file):
    """A control file of `key number` lines."""
    return {key: int(number) for key, number in map(str.split, file.read_text().splitlines())}
