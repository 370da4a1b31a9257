"""Tells at once when something changes in a folder."""

import os
import struct

from goosepen.backends.linux import kernel

# Written, given another mode, moved from, moved to, created, deleted.
_CHANGES = 0x8 | 0x4 | 0x40 | 0x80 | 0x100 | 0x200
_ONLY_REAL_FOLDERS = 0x01000000 | 0x02000000
_EVENT = struct.Struct("iIII")


class Watcher:
    """`fd` is negative if the user has no watches left. The guard also looks by the clock."""

    def __init__(self) -> None:
        self.fd: int = kernel.libc.inotify_init1(os.O_CLOEXEC | os.O_NONBLOCK)
        self._folders: dict[int, str] = {}

    def watch(self, folder: str) -> bool:
        """Returns whether it was not being watched."""
        mask = _CHANGES | _ONLY_REAL_FOLDERS
        number = kernel.libc.inotify_add_watch(self.fd, os.fsencode(folder), mask)
        new = number >= 0 and number not in self._folders
        self._folders[number] = folder
        return new

    def changes(self) -> list[tuple[str, str]]:
        """Folder and name. The name is empty where changes were lost or a folder is gone."""
        try:
            data = os.read(self.fd, 1 << 16)
        except OSError:
            return []
        found, at = [], 0
        while at < len(data):
            number, _, _, length = _EVENT.unpack_from(data, at)
            at += _EVENT.size + length
            name = os.fsdecode(data[at - length : at].rstrip(b"\0"))
            found.append((self._folders.get(number, ""), name))
        return found
