"""Commands take turns by locking a folder. A suspect with no sandbox can lock it too."""

import fcntl
import os
import time

_PATIENCE_SECONDS = 2


def take(folder: str) -> int:
    """A descriptor to close at the end of the turn. If no turn comes, this goes on without one."""
    os.makedirs(folder, mode=0o700, exist_ok=True)
    lock, deadline = os.open(folder, os.O_RDONLY), time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            break
        except BlockingIOError:
            time.sleep(0.01)
    return lock
