"""The cgroup v2 freezer. Each process goes into a frozen child of the cgroup that it is in.

So its limits go on holding, and the way back needs no record.
"""

import os

from goosepen.backends.linux.cgroups.files import read, write
from goosepen.backends.linux.cgroups.hierarchy import Unavailable, locate
from goosepen.base.paths import parent
from goosepen.tools.incident.linux import procfs


class FrozenGroups:
    def __init__(self, key: str) -> None:
        self._name = f"goosepen-frozen-{key}"
        self._folders: dict[str, str | None] = {}  # by membership; None where none can be made

    def add(self, pid: int) -> bool:
        try:
            lines = os.fsdecode(procfs.read(f"/proc/{pid}/cgroup")).splitlines()
            membership = next((line for line in lines if line.startswith("0::")), "")
            if membership not in self._folders:
                self._folders[membership] = None
                self._folders[membership] = self._make(membership)
            if folder := self._folders[membership]:
                write(f"{folder}/cgroup.procs", pid)
            return bool(folder)
        except (OSError, Unavailable):
            return False

    def are_frozen(self) -> bool:
        return all("frozen 1" in read(f"{folder}/cgroup.events") for folder in self._made())

    def remove(self) -> None:
        """A process thaws as it leaves."""
        for folder in self._made():
            for pid in read(f"{folder}/cgroup.procs").split():
                try:
                    write(f"{parent(folder)}/cgroup.procs", pid)
                except OSError:
                    pass  # it has ended, or else thaws where it is
            try:
                write(f"{folder}/cgroup.freeze", 0)
                os.rmdir(folder)
            except OSError:
                continue
            self._folders = {key: kept for key, kept in self._folders.items() if kept != folder}

    def _made(self) -> set[str]:
        return set(filter(None, self._folders.values()))

    def _make(self, membership: str) -> str:
        own = locate("freezer", membership, read("/proc/self/mountinfo")).folder
        folder = own if own.endswith(f"/{self._name}") else f"{own}/{self._name}"
        os.makedirs(folder, 0o755, exist_ok=True)
        try:
            write(f"{folder}/cgroup.freeze", 1)
        except OSError:
            os.rmdir(folder)
            raise
        return folder
