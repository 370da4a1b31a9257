"""Unpacking into a new, private folder. Only plain files are made, and none can be run."""

import contextlib
import os
from collections.abc import Iterator

from goosepen.base.errors import Refused, reason

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class Folder:
    """No link is followed in it: it may be where a pen that still runs can write."""

    def __init__(self, path: str) -> None:
        self._path, self._top = os.path.abspath(path), -1
        self.left_out: list[str] = []
        if os.path.lexists(self._path):
            os.close(self._open())

    def take(self, name: str, size: int, content: Iterator[bytes]) -> None:
        """The reader has checked `name`."""
        umask = os.umask(0o077)
        try:
            if self._top < 0:
                self._top = self._open()
                os.fchmod(self._top, 0o700)
            disk = os.fstatvfs(self._top)
            if size > disk.f_bavail * disk.f_frsize:
                self.left_out.append(f"{name}: the disk has no room for its {size} bytes")
                return
            with open(self._create(name), "wb") as file:
                file.writelines(content)
        except OSError as error:
            self.left_out.append(f"{name}: {error.strerror}")
        finally:
            os.umask(umask)

    def _open(self) -> int:
        refusal = Refused(f"--to {self._path}: name a new folder, or an empty one of your own")
        try:
            with contextlib.suppress(FileExistsError):
                os.makedirs(self._path)
        except OSError as error:
            raise Refused(f"--to: {reason(error)}") from None
        try:
            top = os.open(self._path, _FOLDER)
        except OSError:
            raise refusal from None
        if os.listdir(top) or os.fstat(top).st_uid != os.geteuid():
            os.close(top)
            raise refusal
        return top

    def _create(self, name: str) -> int:
        *parts, last = name.split("/")
        folder = os.dup(self._top)
        try:
            for part in parts:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(part, dir_fd=folder)
                above, folder = folder, os.open(part, _FOLDER, dir_fd=folder)
                os.close(above)
            return os.open(last, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
        finally:
            os.close(folder)
