"""Taking turns with the other guards of a project, and with `goosepen approve`."""

import fcntl
import os
import time

_PATIENCE_SECONDS = 10  # whoever has the turn may have been stopped


class Turn:
    def __init__(self, project_state: str | None) -> None:
        self._folder, self._fd = project_state, -1

    def __enter__(self) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self._folder and time.monotonic() < deadline:
            try:
                if self._fd < 0:
                    self._fd = os.open(self._folder, os.O_RDONLY | os.O_DIRECTORY)
                fcntl.flock(self._fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return
            except BlockingIOError:
                time.sleep(0.002)
            except OSError:
                return  # the folder is gone, or its file system has no locks

    def __exit__(self, *_: object) -> None:
        if self._fd >= 0:
            os.close(self._fd)
            self._fd = -1
